"""Convolutions and other products, in ONNX's operators."""

from collections.abc import Callable

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.interchange.rewrites.stock_rewrites import picking_filters
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.convolution import Convolution, Im2col, Sliding
from pycaffe_lite.layers.embed import Embed
from pycaffe_lite.layers.locally_connected import LocallyConnected
from pycaffe_lite.layers.products import Attention, InnerProduct
from pycaffe_lite.onnx.builder import Graph, Node, writes
from pycaffe_lite.onnx.write_quantized import on_grid, product_input, product_weights


def _slide(
    g: Graph, node: Node[Sliding], operator: Callable[..., str], x: str, *weights: str | np.ndarray, group: int
) -> str:
    """ONNX has one axis before the channels, and at least one after them."""
    layer = node.layer
    layer.require(layer.rank, "it has no spatial axes.")
    if layer.axis != 1:
        x = g.Reshape(x, [-1, *node.bottom[0].shape[layer.axis :]])
    size, stride, pad, dilation = layer.window
    more = {"output_padding": layer.output_pad} if layer.type == "Deconvolution" and any(layer.output_pad) else {}
    y = operator(
        x,
        *weights,
        group=group,
        kernel_shape=size,
        strides=stride,
        pads=pad + layer.pad_end,
        dilations=dilation,
        **more,
    )
    return y if layer.axis == 1 else g.shaped_as(y, node.top[0])


@writes("Convolution", "DepthwiseConvolution", "ConvolutionDepthwise", "Deconvolution")
def convolution(g: Graph, node: Node[Convolution], *xs: str) -> list[str]:
    operator = g.ConvTranspose if node.layer.type == "Deconvolution" else g.Conv
    weights = product_weights(g, node.layer)
    return [_slide(g, node, operator, product_input(g, node, x), *weights, group=node.layer.groups) for x in xs]


@writes("Im2col")
def im2col(g: Graph, node: Node[Im2col], x: str) -> str:
    size, channels = node.layer.window.size, node.layer.channels
    node.layer.require(channels, "its bottom is empty.")  # ONNX Runtime would divide by the count of groups
    picks = picking_filters(channels, size)
    if picks is None:
        raise node.layer.error("its filters would take more than 256 MiB.")
    return _slide(g, node, g.Conv, x, picks, group=channels)


@writes("InnerProduct")
def inner_product(g: Graph, node: Node[InnerProduct], x: str) -> str:
    param, blob = node.layer.param.inner_product_param, node.bottom[0]
    axis = blob.axis(param.axis)
    if (axis, len(blob.shape)) != (1, 2):
        x = g.Flatten(x, axis=axis)
        x = on_grid(g, x, node.layer.input_grid) if node.layer.input_grid else x
    weights = product_weights(g, node.layer, output_axis=int(param.transpose))
    y = g.Gemm(product_input(g, node, x), *weights, transB=int(not param.transpose))
    return y if axis == 1 else g.shaped_as(y, node.top[0])


@writes("LocallyConnected")
def locally_connected(g: Graph, node: Node[LocallyConnected], x: str) -> str:
    channels, height, width = node.layer.sample_shape
    node.layer.require(node.layer.weight.count, "its bottom is empty.")  # ONNX Runtime's Einsum would divide by zero
    weight = node.layer.weight.read().reshape(height, width, -1, channels)
    y = g.Einsum(x, weight, equation="nchw,hwoc->nohw")
    return g.Add(y, node.layer.bias) if node.layer.bias else y


@writes("Embed")
def embed(g: Graph, node: Node[Embed], x: str) -> str:
    vectors = g.Gather(node.layer.weight, g.integers(x))
    return g.Add(vectors, node.layer.bias) if node.layer.bias else vectors


def _transposed(g: Graph, x: str, blob: Blob) -> str:
    rank = len(blob.shape)
    return g.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


@writes("MatMul")
def mat_mul(g: Graph, node: Node[Layer], *xs: str) -> str:
    param = node.layer.param.mat_mul_param
    operands = zip(xs, node.bottom, (param.transpose_a, param.transpose_b))
    return g.MatMul(*(_transposed(g, x, blob) if transposes else x for x, blob, transposes in operands))


@writes("Attention")
def attention(g: Graph, node: Node[Attention], q: str, k: str, v: str, mask: str | None = None) -> str:
    scores = g.affine(g.MatMul(q, _transposed(g, k, node.bottom[1])), node.layer.scale)
    return g.MatMul(g.Softmax(g.Add(scores, mask) if mask else scores, axis=-1), v)
