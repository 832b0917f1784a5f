"""Writing the layers that normalise."""

import math

import numpy as np

from pycaffe_lite.interchange.rewrites.folding import statistics
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import BatchNorm
from pycaffe_lite.layers.normalization import LayerNorm
from pycaffe_lite.ncnn.codes import MOST_AXES
from pycaffe_lite.ncnn.listing import ALONG_THE_BATCH, Listing, writes


@writes("BatchNorm BN")
def batch_norm(out: Listing, layer: BatchNorm) -> str:
    out.require(layer.frozen, "it uses each batch's statistics")
    mean, variance, gain, bias = statistics(layer)
    return out.same("BatchNorm", {0: len(mean), 1: float(layer.eps)}, gain, mean, variance, bias)


@writes("Normalize")
def normalize(out: Listing, layer: Layer) -> str:
    """To ncnn, a blob of one or two axes is a single channel."""
    param, shape = out.param.norm_param, out.without_batch(out.old)
    shape += (1,) * (3 - len(shape))
    settings = {0: param.across_spatial, 1: param.channel_shared, 2: param.eps, 3: out.arrays[0].size, 4: 1}
    return out.shaped(out.add("Normalize", out.view(out.sources[0], shape), settings, *out.arrays), shape)


@writes("Standardize")
def standardize(out: Listing, layer: Layer) -> str:
    param = out.param.standardize_param
    axis = out.node.bottom[0].axis(param.axis)
    if axis == 1 and out.has_batch(out.old):
        return out.same("GroupNorm", {0: param.group, 1: out.old[1], 2: param.eps, 3: 0})
    if axis == 2 and len(out.old) == 4 and param.group == 1 and out.has_batch(out.old):
        return out.same("InstanceNorm", {0: out.old[1], 1: param.eps, 2: 0})
    out.require(axis, ALONG_THE_BATCH)
    count = math.prod(out.old[axis:]) // param.group
    rows = out.view(out.sources[0], (math.prod(out.sample(out.old)) // count, count))
    return out.like(rows, out.add("LayerNorm", rows, {0: count, 1: param.eps, 2: 0}))


@writes("LayerNorm")
def layer_norm(out: Listing, layer: LayerNorm) -> str:
    """ncnn's works along the last axis, so the normalised axes are merged, moved there, and moved back."""
    out.require(layer.axes[0], ALONG_THE_BATCH)
    before, count, after = out.sample(out.old[: layer.axes[0]]), math.prod(layer.sizes), out.old[layer.axes[-1] + 1 :]
    if len(before) + 1 + len(after) > MOST_AXES:
        before, after = (math.prod(before),), (math.prod(after),) if after else ()
    shape, axis = (*before, count, *after), len(before)
    order = [*range(axis), *range(axis + 1, len(shape)), axis]
    x = out.permute(out.view(out.sources[0], shape), shape, order)
    settings = {0: count, 1: out.param.layer_norm_param.eps, 2: bool(out.arrays)}
    y = out.like(x, out.add("LayerNorm", x, settings, *out.arrays))
    return out.permute(y, out.shapes[y], np.argsort(order).tolist())


@writes("LRN")
def lrn(out: Listing, layer: Layer) -> str:
    param = out.param.lrn_param
    bias = 1.0 if param.norm_region else param.k
    return out.same("LRN", dict(enumerate([param.norm_region, param.local_size, param.alpha, param.beta, bias])))


@writes("Softmax")
def softmax(out: Listing, layer: Layer) -> str:
    axis = out.node.bottom[0].axis(out.param.softmax_param.axis)
    return out.add("Softmax", out.aligned(needed=[axis] if axis else []), {0: out.axis(axis), 1: 1})
