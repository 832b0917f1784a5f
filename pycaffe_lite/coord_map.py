"""Relates positions in one top of a NetSpec to positions in another, so that fully convolutional nets can crop.

A map is (axis, scale, shift): position x on the axes after `axis` goes to scale * x + shift. An axis of None fits any.
"""

from collections.abc import Iterator

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net_spec import Function, Top, layers

Map = tuple[int | None, np.ndarray | float, np.ndarray | float]

PASS_THROUGH_LAYERS = [
    *("AbsVal", "BNLL", "Clip", "ELU", "Exp", "Log", "Power", "PReLU", "ReLU", "ReLU6", "Sigmoid", "Swish", "TanH"),
    *("BatchNorm", "Bias", "Dropout", "Eltwise", "LRN", "MVN", "Scale", "Split", "Threshold"),
]
_WINDOWED_LAYERS = ("Convolution", "ConvolutionDepthwise", "DepthwiseConvolution", "Im2col", "Pooling")
_IDENTITY: Map = (None, 1, 0)


class UndefinedMapException(CaffeError):
    """A layer's positions do not follow from its bottoms'."""


class AxisMismatchException(CaffeError):
    """Two maps start at different axes."""


class AlignmentError(CaffeError, RuntimeError, AssertionError):
    """Two tops cannot be lined up. Scripts catch the built-in types that pycaffe raises."""


def conv_params(fn: Function) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The axis, stride, dilated kernel size and pad of a convolution or pooling layer."""
    params = fn.params | fn.params.get("convolution_param", {}) | fn.params.get("pooling_param", {})

    def setting(name: str, default: int) -> np.ndarray:
        pair = [f"{name.removesuffix('_size')}_{side}" for side in "hw"]
        if any(key in params for key in pair):
            return np.array([params.get(key, default) for key in pair])
        return np.array(params.get(name, default), ndmin=1)

    if not setting("kernel_size", 0).all():
        raise UndefinedMapException(f"this {fn.type_name} layer has no fixed kernel size.")
    extent = (setting("kernel_size", 0) - 1) * setting("dilation", 1) + 1
    return params.get("axis", 1), setting("stride", 1), extent, setting("pad", 0)


def crop_params(fn: Function) -> tuple[int, np.ndarray]:
    """The axis and offsets of a Crop layer."""
    params = fn.params | fn.params.get("crop_param", {})
    return params.get("axis", 2), np.array(params.get("offset", 0), ndmin=1)


def coord_map(fn: Function) -> Map:
    """The map from a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if fn.type_name in (*_WINDOWED_LAYERS, "Deconvolution"):
        axis, stride, extent, pad = conv_params(fn)
        window_centre = (axis, stride, (extent - 1) / 2 - pad)
        return window_centre if fn.type_name == "Deconvolution" else inverse(window_centre)
    raise UndefinedMapException(f"positions cannot be followed through a {fn.type_name} layer.")


def compose(base_map: Map, next_map: Map) -> Map:
    """The map x -> base_map(next_map(x))."""
    (axis, scale, shift), (next_axis, next_scale, next_shift) = base_map, next_map
    if None not in (axis, next_axis) and axis != next_axis:
        raise AxisMismatchException(f"one map starts after axis {axis} and the other after axis {next_axis}.")
    return next_axis if axis is None else axis, scale * next_scale, scale * next_shift + shift


def inverse(coord_map: Map) -> Map:
    axis, scale, shift = coord_map
    return axis, 1 / scale, -shift / scale


def _ancestors(top: Top) -> Iterator[tuple[Top, Map]]:
    """The tops whose positions lead to this one's, nearest first, each with its map to this one."""
    maps, queue = {top: _IDENTITY}, [top]
    for current in queue:
        yield current, maps[current]
        try:
            step = coord_map(current.fn)
        except UndefinedMapException:
            continue
        bottoms = current.fn.inputs
        if current.fn.type_name == "Crop":  # it takes only a size from its second bottom
            bottoms = bottoms[:1]
        for bottom in bottoms:
            if bottom not in maps:
                maps[bottom] = compose(maps[current], step)
                queue.append(bottom)


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """The map from positions in one top to those in another, by way of an ancestor of both."""
    into_from = dict(_ancestors(top_from))
    for ancestor, into_to in _ancestors(top_to):
        if ancestor in into_from:
            return compose(into_to, inverse(into_from[ancestor]))
    raise AlignmentError(f"{top_from} and {top_to} are not connected by layers that keep positions.")


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts from `top_from` the part that lines up with `top_to`."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offset = np.array(-shift, ndmin=1)
    whole = np.round(offset).astype(int)
    if not np.allclose(scale, 1):
        raise AlignmentError(f"cannot crop: the tops differ in scale by {scale}.", hint="Make their strides agree.")
    if (whole < 0).any():
        raise AlignmentError(f"cannot crop at the negative offset {offset}.", hint="Pad an earlier layer more.")
    if not np.allclose(offset, whole, rtol=0):
        raise AlignmentError(f"cannot crop at the fractional offset {offset}.", hint="Change a kernel size by 1.")
    settings = {"axis": 2 if axis is None else axis + 1, "offset": whole.tolist()}
    return layers.Crop(top_from, top_to, crop_param=settings)
