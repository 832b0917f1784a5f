"""Folding BatchNorm, Scale and Bias into the weights of the layer before them."""

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.interchange.builder import LayerAndWeights
from pycaffe_lite.interchange.rewrites.parts import assemble, take_apart
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import BatchNorm, Normalization
from pycaffe_lite.layers.convolution import Deconvolution, Filtering
from pycaffe_lite.layers.products import InnerProduct
from pycaffe_lite.net import Net


def statistics(layer: Normalization) -> list[np.ndarray]:
    """Each channel's stored mean and variance, and the layer's own gain and bias, in whichever fork's layout."""
    arrays = [blob.read().ravel().astype(np.float64) for blob in layer.blobs]
    zeros, ones = np.zeros(layer.channels), np.ones(layer.channels)
    if not isinstance(layer, BatchNorm):
        return [*(arrays[2:] or (zeros, ones)), *arrays[:2]]
    if layer.affine:
        return [*arrays[:2], *arrays[3:]]
    factor = 1 / arrays[2] if arrays[2].any() else 0
    return [arrays[0] * factor, arrays[1] * factor, ones, zeros]


def fold_batchnorm(net: Net, only_quantized: bool = False) -> Net:
    """A new net. A layer is folded only if it alone reads a convolution's or an inner product's top."""
    parts: list[LayerAndWeights] = []
    makers: dict[Blob, tuple[Layer, LayerAndWeights]] = {}
    for node, part in take_apart(net):
        sources = [makers.pop(blob, None) for blob in node.bottom]  # once read, a top cannot be changed
        if part is None:
            continue
        if node.layer.is_channel_affine and sources[0] and len(node.top) == 1:
            layer, target = makers[node.top[0]] = sources[0]
            _fold(layer, target, *_gain_and_bias(node.layer))
            target.param.top[:] = part.param.top
            continue
        parts.append(part)
        if only_quantized and not part.param.HasField("weight_scale_param"):
            continue
        is_filtering = isinstance(node.layer, Filtering) and len(node.top) == 1 and node.layer.axis == 1
        if is_filtering or (isinstance(node.layer, InnerProduct) and len(node.top[0].shape) == 2):
            makers[node.top[0]] = node.layer, part
    return assemble(net.name, parts)


def _gain_and_bias(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(layer, Normalization):
        mean, variance, gain, bias = statistics(layer)
        gain = gain / np.sqrt(variance + layer.eps)
        return gain, bias - mean * gain
    first, *others = (blob.read() for blob in layer.blobs)
    return (np.ones_like(first), first) if layer.type == "Bias" else (first, sum(others, np.zeros_like(first)))


def _fold(layer: Layer, part: LayerAndWeights, gain: np.ndarray, bias: np.ndarray) -> None:
    weight, *old_bias = part.arrays
    is_dense = isinstance(layer, InnerProduct)
    settings = part.param.inner_product_param if is_dense else part.param.convolution_param
    if is_dense and part.param.inner_product_param.transpose:
        folded = weight * gain
    elif isinstance(layer, Deconvolution):
        by_group = weight.reshape(layer.groups, -1, weight.shape[1], weight[0, 0].size)
        folded = by_group * gain.reshape(layer.groups, 1, -1, 1)
    else:
        folded = weight.reshape(len(gain), -1) * gain[:, None]
    part.arrays[:] = [each.astype(np.float32) for each in (folded.reshape(weight.shape), sum(old_bias) * gain + bias)]
    if part.param.HasField("weight_scale_param"):  # the levels stay as they are, and their steps take the gain
        steps = (part.param.weight_scale_param.scale * np.where(gain == 0, 1, gain)).astype(np.float32)
        part.param.weight_scale_param.scale[:] = steps.tolist()
    settings.bias_term = True
    part.param.ClearField("param")  # its weights are no longer another layer's
