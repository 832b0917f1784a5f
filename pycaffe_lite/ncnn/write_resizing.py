"""Writing the layers that pool, resize or reduce."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.pooling import MAX, STOCHASTIC, AdaptivePooling, Pooling
from pycaffe_lite.layers.reduction import Reduce
from pycaffe_lite.layers.resizing import Resample, Upsample
from pycaffe_lite.ncnn.codes import MOST_EXACT_REPEATS, REDUCTIONS, pads_are_never_negative
from pycaffe_lite.ncnn.listing import Listing, writes
from pycaffe_lite.ncnn.param import Settings
from pycaffe_lite.proto import caffe_pb2


@writes("Pooling")
def pooling(out: Listing, layer: Pooling) -> str:
    param, x = out.param.pooling_param, out.inputs()[0]
    out.require(layer.method != STOCHASTIC and len(out.node.top) == 1, "ncnn lacks stochastic pooling, and places")
    if param.global_pooling:
        return out.shaped(out.add("Pooling", x, {0: layer.method, 4: 1}), out.new[1:2])
    kernel, stride, before, after = *np.array(layer.window[:3]), np.array(layer.pad_end)
    image, counts = np.array(out.old[2:]), np.array(out.new[2:])
    last = (counts - 1) * stride - before
    out.require((last < image).all() or (layer.method == MAX and param.keep_last_window), "its last window is empty")
    is_padded, mode = before.any() or after.any(), int(not layer.rounds_up)
    # Caffe drops a last window that starts in the pad. Where that can happen, the pads suit only this input's size.
    is_fitted = is_padded and layer.rounds_up and not param.keep_last_window and (after + stride > kernel).any()
    counts_pad = param.divisor == param.KERNEL or (param.divisor == param.PADDED_IMAGE and not layer.rounds_up)
    if layer.method != MAX and param.divisor == param.PADDED_IMAGE and layer.rounds_up and is_padded:
        x = out.add("Padding", x, dict(zip((0, 2, 1, 3), [*before.tolist(), *after.tolist()])))
        image, before, after = image + after, 0 * before, 0 * after  # the pad counts, and what lies past it does not
    if is_fitted:
        mode, after = 1, (last + kernel - image).clip(0)
    elif param.same_pad and pads_are_never_negative(layer.window) and (layer.method == MAX or counts_pad):
        mode, before, after = 1 + param.same_pad, 0 * before, 0 * after
    settings = dict(zip((11, 1, 12, 2, 13, 3, 15, 14), np.concatenate([kernel, stride, before, after]).tolist()))
    return out.add("Pooling", x, settings | {0: layer.method, 5: mode, 6: counts_pad})


@writes("AdaptivePooling")
def adaptive_pooling(out: Listing, layer: AdaptivePooling) -> str:
    return out.same("Pooling", {0: layer.method, 7: 1, 8: out.node.top[0].width, 18: out.node.top[0].height})


def _reduce(out: Listing, operation: str, axes: Sequence[int], coeff: float, keeps: bool) -> str:
    x = out.aligned(needed=[axis for axis in axes if axis])
    reduced = [out.axis(axis) for axis in axes]
    y = out.add("Reduction", x, {0: REDUCTIONS.index(operation), 1: 0, 2: coeff, 3: reduced, 4: keeps, 5: 1})
    sizes = enumerate(out.visible(out.old))
    return out.shaped(y, [1 if i in reduced else size for i, size in sizes if keeps or i not in reduced] or [1])


@writes("Reduce")
def reduce(out: Listing, layer: Reduce) -> str:
    param = out.param.reduce_param
    out.require((name := param.Operation.Name(param.operation)) in REDUCTIONS, f"ncnn lacks {name}")
    return _reduce(out, name, layer.axes, param.coeff, param.keep_dims)


@writes("Reduction")
def reduction(out: Listing, layer: Layer) -> str:
    param = out.param.reduction_param
    axes = range(out.node.bottom[0].axis(param.axis), len(out.old))
    return _reduce(out, param.ReductionOp.Name(param.operation), axes, param.coeff, keeps=False)


@writes("Upsample")
def upsample(out: Listing, layer: Upsample) -> str:
    out.require(not layer.unpools, "ncnn has no un-pooling")
    out.require(max(layer.scales) <= MOST_EXACT_REPEATS, "ncnn places the pixels differently")
    return out.same("Interp", {0: 1, 1: float(layer.scales[0]), 2: float(layer.scales[1])})


def _target_size(out: Listing) -> Settings:
    return {5: 1} if len(out.sources) == 2 else {3: out.new[2], 4: out.new[3]}


@writes("Interp")
def interp(out: Listing, layer: Layer) -> str:
    out.require(not (out.param.interp_param.pad_beg or out.param.interp_param.pad_end), "ncnn's does not crop")
    return out.same("Interp", {0: 2, **_target_size(out), 6: 1})


def _places_alike(out: Listing, layer: Resample, is_scaled: bool) -> bool:
    """Whether ncnn reads the same pixels with the same weights, when it is given the scales, or else the size."""
    theirs = caffe_pb2.LayerParameter(type="Resample", resample_param=out.param.resample_param)
    param = theirs.resample_param
    param.float_step, param.exact_scale, param.rounding = True, is_scaled, param.FLOOR
    if not is_scaled:
        param.height, param.width = out.new[2:]
    if param.method == param.NEAREST:
        param.grid = param.ASYMMETRIC
    elif param.grid != param.ALIGNED:
        param.grid = param.HALF_PIXEL
    twin = Resample(theirs, caffe_pb2.TEST)
    twin.top_size(out.node.bottom[:1])
    return all(
        np.allclose(
            _resized_patterns(layer, old, new, axis), _resized_patterns(twin, old, new, axis), rtol=1e-6, atol=1e-5
        )
        for axis, (old, new) in enumerate(zip(out.old[2:], out.new[2:]))
    )


def _resized_patterns(layer: Resample, old: int, new: int, axis: int) -> np.ndarray:
    """What resizing makes of a ramp and of stripes, which tell where each pixel is read from, and how."""
    pixels, weights = layer.taps(old, new, axis)
    return np.stack([(pixels * weights).sum(0), (pixels % 2 * weights).sum(0)])


@writes("Resample DynamicResample")
def resample(out: Listing, layer: Resample) -> str:
    param = out.param.resample_param
    has_scales = len(out.sources) == 1 and not (param.height or param.width)
    settings = {0: param.method + 1, 6: param.grid == param.ALIGNED and param.method != param.NEAREST}
    if has_scales and _places_alike(out, layer, is_scaled=True):
        return out.same("Interp", {**settings, 1: param.scale_h, 2: param.scale_w})
    out.require(_places_alike(out, layer, is_scaled=False), "ncnn places the pixels differently")
    if layer.type == "DynamicResample":
        return out.dynamic("Interp", {9: out.param.dynamic_param.size[::-1]}, settings)
    return out.same("Interp", {**settings, **_target_size(out)})
