"""Layers that Caffe 1.0 lacks, in those that it has.

A function takes the builder, a layer, its node and its bottoms' names. It returns the top's name, or None if it cannot.
"""

import math
from collections.abc import Callable, Sequence
from typing import Final

import numpy as np

from pycaffe_lite.interchange.builder import NetBuilder, pairs, window_fields
from pycaffe_lite.interchange.rewrites.folding import statistics
from pycaffe_lite.interchange.rewrites.linear_maps import repeats, side_matrix, window_areas
from pycaffe_lite.layers.arithmetic import Binary
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import Normalization
from pycaffe_lite.layers.convolution import Deconvolution, Filtering
from pycaffe_lite.layers.cropping import Cut, Pad
from pycaffe_lite.layers.detection.yolo import Yolo
from pycaffe_lite.layers.normalization import LayerNorm, Normalize, Standardize
from pycaffe_lite.layers.pooling import AVE, AdaptivePooling, Pooling, pooled_size
from pycaffe_lite.layers.reduction import Reduce
from pycaffe_lite.layers.reshaping import DarknetReorg, Permute, ShuffleChannel
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.tensor import Shape

LONGEST_MATRIX = 2048  # the side of a dense matrix that stands in for a cheaper operation
MOST_PICKS = 2**26  # the weights of a convolution that only trades pixels for channels
FAR = 1e30  # a limit beyond this is no limit
LARGEST_PAD_VALUE = 1e3  # a larger one would swamp the data that it is added to
_PAD_MODES: Final = "constant", "edge", "reflect"  # numpy's names
Rewrite = Callable[..., str | None]

REWRITES: dict[str, Rewrite] = {
    "Clip": lambda s, layer, node, x: _clip(s, x, *layer.arguments),
    "Dropout": lambda s, layer, node, x: s.affine(x, layer.scale),
    "HardSigmoid": lambda s, layer, node, x: _clip(s, s.affine(x, *layer.arguments), 0, 1),
    "HardSwish": lambda s, layer, node, x: _combine(s, "PROD", x, _clip(s, s.affine(x, *layer.arguments), 0, 1)),
    "Mish": lambda s, layer, node, x: _combine(s, "PROD", x, s.add("TanH", s.add("BNLL", x))),
    "ReLU6": lambda s, layer, node, x: _at_most(s, s.add("ReLU", x, relu={"negative_slope": layer.arguments[0]}), 6),
    "Swish": lambda s, layer, node, x: _combine(s, "PROD", x, s.add("Sigmoid", s.affine(x, *layer.arguments))),
    "Axpy": lambda s, layer, node, a, x, y: _combine(s, "SUM", _broadcast(s, "Scale", x, a, layer.gain_shape), y),
}


def rewrites(*types: str) -> Callable[[Rewrite], Rewrite]:
    def add(function: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(types, function))
        return function

    return add


def _combine(s: NetBuilder, operation: str, *xs: str) -> str:
    return s.add("Eltwise", *xs, eltwise={"operation": operation})


def _at_least(s: NetBuilder, x: str, low: float) -> str:
    return s.affine(s.add("ReLU", s.affine(x, 1, -low)), 1, low) if low else s.add("ReLU", x)


def _at_most(s: NetBuilder, x: str, high: float) -> str:
    return s.affine(s.add("ReLU", s.affine(x, -1, high)), -1, high)


def _clip(s: NetBuilder, x: str, low: float, high: float) -> str:
    x = _at_least(s, x, low) if low > -FAR else x
    return _at_most(s, x, max(low, high)) if high < FAR else x


def _trim(s: NetBuilder, x: str, starts: Sequence[int], sizes: Sequence[int]) -> str:
    """Keeps these parts of the last axes."""
    for axis, start, size in zip(range(len(s.shapes[x]) - len(sizes), len(s.shapes[x])), starts, sizes):
        if points := [point for point in (start, start + size) if 0 < point < s.shapes[x][axis]]:
            parts = s.add("Slice", x, tops=len(points) + 1, slice={"axis": axis, "slice_point": points})
            x = parts.pop(1 if start else 0)
            _silence(s, parts)
    return x


def _silence(s: NetBuilder, blobs: Sequence[str]) -> None:
    """Keeps blobs that nothing reads any more from becoming outputs."""
    if blobs:
        s.add("Silence", *blobs, tops=0)


def _scale(s: NetBuilder, x: str, *arrays: np.ndarray, axis: int = 1) -> str:
    return s.add(
        "Scale", x, arrays=arrays, scale={"axis": axis, "num_axes": arrays[0].ndim, "bias_term": len(arrays) > 1}
    )


def _filter(s: NetBuilder, kind: str, x: str, weight: np.ndarray, group: int = 1, **window: Sequence[int]) -> str:
    """A Convolution or a Deconvolution with fixed weights."""
    outputs = len(weight) if kind == "Convolution" else weight.shape[1] * group
    settings = {"num_output": outputs, "group": group, "bias_term": False}
    return s.frozen(
        s.add(kind, x, arrays=[weight], convolution=settings | window_fields(kernel=weight.shape[2:], **window))
    )


def _along(s: NetBuilder, x: str, axis: int, matrix: np.ndarray) -> str:
    """Multiplies one axis by a (new, old) matrix."""
    shape = s.shapes[x]
    if (axis, len(shape)) != (1, 4):
        x = s.reshape(x, [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), 1])
    y = _filter(s, "Convolution", x, matrix[..., None, None])
    return s.reshape(y, [*shape[:axis], len(matrix), *shape[axis + 1 :]])


@rewrites("Convolution", "DepthwiseConvolution", "ConvolutionDepthwise", "Deconvolution")
def convolution(s: NetBuilder, layer: Filtering, node: Node, x: str) -> str:
    """Uneven pads become even ones that give more than is wanted, and the rest is cut off."""
    window, sizes = layer.window, node.top[0].shape[layer.axis + 1 :]
    arrays, kernel = [blob.read() for blob in layer.blobs], window.size
    if isinstance(layer, Deconvolution):
        pad = [
            max(0, min(before, end - more)) for before, end, more in zip(window.pad, layer.pad_end, layer.output_pad)
        ]
        starts = [before - even for before, even in zip(window.pad, pad)]
        zeros = [
            max(0, -((end - more) // step)) for end, more, step in zip(layer.pad_end, layer.output_pad, window.dilation)
        ]
        arrays[0] = np.pad(arrays[0], [(0, 0), (0, 0), *((0, count) for count in zeros)])
        kernel = arrays[0].shape[2:]
    else:
        starts = [
            max(0, -((before - end) // step)) for before, end, step in zip(window.pad, layer.pad_end, window.stride)
        ]
        pad = [before + start * step for before, start, step in zip(window.pad, starts, window.stride)]
    settings = {"num_output": layer.outputs, "group": layer.groups, "bias_term": len(arrays) > 1}
    settings |= window_fields(kernel=kernel, stride=window.stride, pad=pad, dilation=window.dilation)
    if layer.axis != 1:
        settings["axis"] = layer.axis
    kind = "Deconvolution" if layer.type == "Deconvolution" else "Convolution"
    return _trim(s, s.add(kind, x, arrays=arrays, convolution=settings), starts, sizes)


@rewrites("Pooling")
def pooling(s: NetBuilder, layer: Pooling, node: Node, x: str) -> str | None:
    """Caffe 1.0 rounds up and pads evenly. A pad longer by whole strides gives windows to spare, which are cut off."""
    image, sizes, param = node.bottom[0].shape[2:], node.top[0].shape[2:], layer.param.pooling_param
    if param.global_pooling:
        return s.add("Pooling", x, pooling={"pool": param.pool, "global_pooling": True})
    window, starts = layer.window, np.zeros(2, int)
    while all(pad < kernel for pad, kernel in zip(window.pad, window.size)):
        counts = tuple(pooled_size(image, window))
        if (short := counts < starts + sizes).any():
            starts += short
            window = window._replace(pad=tuple((layer.window.pad + starts * window.stride).tolist()))
            continue
        fields = pairs(kernel=window.size, stride=window.stride, pad=window.pad)
        y = _trim(s, s.add("Pooling", x, pooling={"pool": param.pool} | fields), starts.tolist(), sizes)
        areas = window_areas(window, image, counts, window.pad)[starts[0] :, starts[1] :][: sizes[0], : sizes[1]]
        factors = areas / window_areas(layer.window, image, sizes, layer.pad_end, param.divisor)
        return s.frozen(_scale(s, y, factors, axis=2)) if layer.method == AVE and (factors != 1).any() else y
    return None


@rewrites("BatchNorm", "BN")
def batch_norm(s: NetBuilder, layer: Normalization, node: Node, x: str) -> str:
    mean, variance, gain, bias = statistics(layer)
    settings = {"eps": layer.eps, "use_global_stats": layer.frozen}
    normalized = s.add("BatchNorm", x, arrays=[mean, variance, [1]], batch_norm=settings)
    if len(s.shapes[x]) < 2:  # it is one channel, with no axis for a Scale
        return s.affine(normalized, gain[0], bias[0])
    return _scale(s, normalized, gain, bias)


@rewrites("GELU")
def gelu(s: NetBuilder, layer: Layer, node: Node, x: str) -> str:
    """x * sigmoid(x * a polynomial in x²): the formula with tanh, or a fit within 1e-4 of the exact one."""
    is_tanh = layer.param.gelu_param.approximate
    *lower, highest = (1.5957691216, 0.0713548163) if is_tanh else (1.5950157, 0.0740113, -0.00070303)
    near = _clip(s, x, -6, 6)  # beyond which the sigmoid is 0 or 1
    square = s.affine(near, power=2)
    series = s.affine(square, highest, lower.pop())
    if lower:
        series = s.affine(_combine(s, "PROD", series, square), 1, lower.pop())
    return _combine(s, "PROD", x, s.add("Sigmoid", _combine(s, "PROD", series, near)))


@rewrites("Function")
def function(s: NetBuilder, layer: Layer, node: Node, x: str) -> str | None:
    """Only erf, by Abramowitz and Stegun's 7.1.28, which is within 3e-7. A steep tanh gives the sign."""
    if layer.param.function_param.name != layer.param.function_param.ERF:
        return None
    size = s.add("AbsVal", x)
    series = s.affine(size, 0.0000430638)
    for coefficient in 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784:
        series = _combine(s, "PROD", s.affine(series, shift=coefficient), size)
    magnitude = s.affine(s.affine(series, shift=1, power=-16), -1, 1)
    return _combine(s, "PROD", magnitude, s.add("TanH", s.affine(x, 1e8)))


def _tiled(s: NetBuilder, x: str, aligned: Shape, shape: Shape) -> str:
    x = s.reshape(x, aligned)
    for axis, (old, new) in enumerate(zip(aligned, shape)):
        x = x if old == new else s.add("Tile", x, tile={"axis": axis, "tiles": new})
    return x


@rewrites("BatchTile")
def batch_tile(s: NetBuilder, layer: Layer, node: Node, x: str, batch: str) -> str:
    """For the present batch size only."""
    _silence(s, [batch])
    return s.add("Tile", x, tile={"axis": layer.param.batch_tile_param.axis, "tiles": s.shapes[batch][0]})


def _broadcast(s: NetBuilder, kind: str, x: str, operand: str, aligned: Shape, has_batch: bool = True) -> str:
    """A Scale or a Bias with two bottoms. `aligned` is the operand's shape on the axes of `x`."""
    shape = s.shapes[x]
    used = [axis for axis, size in enumerate(aligned) if size != 1 or (has_batch and axis == 0)]
    first, end = (used[0], used[-1] + 1) if used else (0, 0)  # an operand with no axes fits any batch
    block = _tiled(s, operand, aligned[first:end], shape[first:end])
    if kind == "Bias":
        return s.add(kind, x, block, bias={"axis": first})
    return s.add(kind, x, block, scale={"axis": first})


@rewrites("Binary")
def binary(s: NetBuilder, layer: Binary, node: Node, *xs: str) -> str | None:
    param, shape = layer.param.binary_param, node.top[0].shape
    name = param.Operation.Name(param.operation)
    if len(xs) == 1:
        return _with_scalar(s, name, xs[0], param.scalar, param.reverse)
    if name == "POW":
        return None
    constants = {part.param.top[0] for part in s.layers if part.param.type == "Parameter"}
    (a, a_shape, a_varies), (b, b_shape, b_varies) = [
        (x, aligned, x not in constants) for x, aligned in zip(xs, layer.shapes)
    ][layer.order]
    b = s.affine(b, -1) if name in ("SUB", "MIN") else s.affine(b, power=-1) if name == "DIV" else b
    if name in ("MAX", "MIN"):
        a = _tiled(s, s.affine(a, -1) if name == "MIN" else a, a_shape, shape)
        y = _combine(s, "MAX", a, _tiled(s, b, b_shape, shape))
        return s.affine(y, -1) if name == "MIN" else y
    is_sum = name in ("ADD", "SUB")
    if a_shape == b_shape and a_varies == b_varies:
        return _combine(s, "SUM" if is_sum else "PROD", s.reshape(a, shape), s.reshape(b, shape))
    if (b_varies, b_shape == shape) > (a_varies, a_shape == shape):
        a, a_shape, b, b_shape, b_varies = b, b_shape, a, a_shape, a_varies
    return _broadcast(s, "Bias" if is_sum else "Scale", _tiled(s, a, a_shape, shape), b, b_shape, b_varies)


def _with_scalar(s: NetBuilder, name: str, x: str, scalar: float, reverse: bool) -> str | None:
    if name in ("ADD", "MUL"):
        return s.affine(x, 1, scalar) if name == "ADD" else s.affine(x, scalar)
    if name == "SUB":
        return s.affine(x, -1, scalar) if reverse else s.affine(x, 1, -scalar)
    if name in ("MAX", "MIN"):
        return _clip(s, x, scalar, FAR) if name == "MAX" else _clip(s, x, -FAR, scalar)
    if name == "DIV":
        return s.affine(x, 1 / scalar, power=-1 if reverse else 1) if scalar else None
    if reverse:
        return s.add("Exp", x, exp={"base": scalar}) if scalar > 0 and scalar != 1 else None
    return s.affine(x, power=scalar)


@rewrites("Reduce")
def reduce(s: NetBuilder, layer: Reduce, node: Node, x: str) -> str | None:
    """Each axis is pooled in turn."""
    shape = list(node.bottom[0].shape)
    if layer.operation == "PROD":
        return None
    sign = -1 if layer.operation == "MIN" else 1
    if layer.operation == "ASUM":
        x = s.add("AbsVal", x)
    elif layer.operation == "SUMSQ":
        x = s.affine(x, power=2)
    elif layer.operation == "MIN":
        x = s.affine(x, -1)
    is_extreme, factor = layer.operation in ("MAX", "MIN"), sign * layer.param.reduce_param.coeff
    for axis in layer.axes:
        x = s.reshape(x, [math.prod(shape[:axis]), 1, shape[axis], math.prod(shape[axis + 1 :])])
        x = s.add("Pooling", x, pooling={"pool": "MAX" if is_extreme else "AVE"} | pairs(kernel=(shape[axis], 1)))
        factor *= 1 if is_extreme or layer.operation == "MEAN" else shape[axis]
        shape[axis] = 1
    return s.reshape(x if factor == 1 else s.affine(x, factor), node.top[0].shape)


def _unit(s: NetBuilder, x: str, eps: float, scale: float = 1) -> str:
    """x / sqrt(eps + scale * the mean of x²), over all but the first axis."""
    squares = s.add("Reduction", s.affine(x, power=2), reduction={"operation": "MEAN", "axis": 1})
    return s.add("Scale", x, s.affine(squares, scale, eps, -0.5), scale={"axis": 0})


@rewrites("Standardize")
def standardize(s: NetBuilder, layer: Standardize, node: Node, x: str) -> str:
    groups = math.prod(layer.groups)
    rows = s.add("MVN", s.reshape(x, [groups, 1, node.top[0].count // groups, 1]), mvn={"normalize_variance": False})
    return s.reshape(_unit(s, rows, layer.param.standardize_param.eps), node.top[0].shape)


@rewrites("LayerNorm")
def layer_norm(s: NetBuilder, layer: LayerNorm, node: Node, x: str) -> str:
    """The normalised axes become channels, which a 1 x 1 filter averages."""
    shape, first, count = node.top[0].shape, layer.axes.start, math.prod(layer.sizes)
    grouped = math.prod(shape[:first]), count, math.prod(shape[layer.axes.stop :]), 1

    def spread(values: str) -> str:
        return _tiled(s, values, s.shapes[values], grouped)

    x, averages = s.reshape(x, grouped), np.full((1, count), 1 / count)
    centred = _combine(s, "SUM", x, spread(_along(s, x, 1, -averages)))
    variance = _along(s, s.affine(centred, power=2), 1, averages)
    inverse = s.affine(variance, 1, layer.param.layer_norm_param.eps, -0.5)
    y = s.reshape(_combine(s, "PROD", centred, spread(inverse)), shape)
    return _scale(s, y, *(blob.read() for blob in layer.blobs), axis=first) if layer.blobs else y


@rewrites("Normalize")
def normalize(s: NetBuilder, layer: Normalize, node: Node, x: str) -> str:
    param, shape = layer.param.norm_param, node.top[0].shape
    if param.across_spatial:
        y = _unit(s, x, param.eps, node.top[0].count_from(1))
    else:
        inverse = s.affine(_along(s, s.affine(x, power=2), 1, np.ones((1, shape[1]))), 1, param.eps, -0.5)
        y = _combine(s, "PROD", x, _tiled(s, inverse, s.shapes[inverse], shape))
    return _scale(s, y, np.broadcast_to(layer.gain.read(), shape[1]))


@rewrites("ShuffleChannel")
def shuffle_channel(s: NetBuilder, layer: ShuffleChannel, node: Node, x: str) -> str | None:
    channels = node.top[0].shape[1]
    order = np.arange(channels).reshape(layer.groups, -1).T.ravel()
    return _along(s, x, 1, np.eye(channels, dtype=np.float32)[order]) if channels <= LONGEST_MATRIX else None


@rewrites("Permute", "Transpose")
def permute(s: NetBuilder, layer: Permute, node: Node, x: str) -> str | None:
    order, shape = layer.order, node.bottom[0].shape
    long_axes = [axis for axis in order if shape[axis] != 1 or axis == 0]
    if long_axes == sorted(long_axes):
        return s.reshape(x, node.top[0].shape)
    moved = [i for i, axis in enumerate(order) if i != axis]
    first, end = moved[0], moved[-1] + 1
    if not first or (count := math.prod(shape[first:end])) > LONGEST_MATRIX:
        return None
    places = np.arange(count).reshape(shape[first:end]).transpose([axis - first for axis in order[first:end]]).ravel()
    images = s.reshape(x, [math.prod(shape[:first]), count, math.prod(shape[end:]), 1])
    return s.reshape(_along(s, images, 1, np.eye(count, dtype=np.float32)[places]), node.top[0].shape)


@rewrites("DynamicReshape")
def dynamic_reshape(s: NetBuilder, layer: Layer, node: Node, x: str, *sized_like: str) -> str:
    _silence(s, sized_like)
    return s.reshape(x, node.top[0].shape)


@rewrites("Cut", "DynamicCut", "Reverse")
def cut(s: NetBuilder, layer: Cut, node: Node, x: str, *sized_like: str) -> str | None:
    _silence(s, sized_like)
    kept = [range(size)[part] for size, part in zip(node.bottom[0].shape, layer.region)]
    if not all(kept):
        return None
    lows = [min(part[0], part[-1]) for part in kept]
    x = _trim(s, x, lows, [abs(part[-1] - part[0]) + 1 for part in kept])
    steps = [part.step if len(part) > 1 else 1 for part in kept]
    if len(kept) == 4 and steps[:2] == [1, 1] and min(steps) > 0 and max(steps) > 1:
        return s.add("Pooling", x, pooling=pairs(kernel=(1, 1), stride=steps[2:]))
    for axis, step in enumerate(steps):
        if step != 1 and s.shapes[x][axis] > LONGEST_MATRIX:
            return None
        x = x if step == 1 else _along(s, x, axis, np.eye(s.shapes[x][axis], dtype=np.float32)[::step])
    return x


@rewrites("Pad")
def pad(s: NetBuilder, layer: Pad, node: Node, x: str) -> str | None:
    param, pads, shape = layer.param.pad_param, layer.pads, node.bottom[0].shape
    value = param.value if param.mode == param.CONSTANT else 0
    if abs(value) > LARGEST_PAD_VALUE or any(pads[0]):
        return None
    x = s.affine(x, 1, -value) if value else x
    if param.mode == param.CONSTANT and len(shape) == 4 and not any(pads[1]):
        even = [max(each) for each in pads[2:]]
        x = _filter(s, "Convolution", x, np.ones((shape[1], 1, 1, 1)), shape[1], pad=even)
        x = _trim(s, x, [size - before for size, (before, _) in zip(even, pads[2:])], node.top[0].shape[2:])
    else:
        for axis in (axis for axis, each in enumerate(pads) if any(each)):
            if shape[axis] > LONGEST_MATRIX:
                return None
            rows = np.eye(shape[axis], dtype=np.float32)
            x = _along(s, x, axis, np.pad(rows, [pads[axis], (0, 0)], _PAD_MODES[param.mode]))
    return s.affine(x, 1, value) if value else x


@rewrites("Upsample", "Resample", "DynamicResample", "Interp", "Resize")
def resize(s: NetBuilder, layer: Layer, node: Node, x: str, *sized_like: str) -> str | None:
    _silence(s, sized_like)
    if counts := repeats(node):
        channels = s.shapes[x][1]
        return _filter(s, "Deconvolution", x, np.ones((channels, 1, *counts)), channels, stride=counts)
    return None if layer.type == "Upsample" else _by_side_matrices(s, node, x)


@rewrites("AdaptivePooling")
def adaptive_pooling(s: NetBuilder, layer: AdaptivePooling, node: Node, x: str) -> str | None:
    old, new = node.bottom[0].shape[2:], node.top[0].shape[2:]
    if any(size % count for size, count in zip(old, new)):
        return _by_side_matrices(s, node, x) if layer.method == AVE else None
    kernel = [size // count for size, count in zip(old, new)]
    return s.add("Pooling", x, pooling={"pool": layer.method} | pairs(kernel=kernel, stride=kernel))


def _by_side_matrices(s: NetBuilder, node: Node, x: str) -> str | None:
    if max(*node.bottom[0].shape[2:], *node.top[0].shape[2:]) > LONGEST_MATRIX:
        return None
    return _along(s, _along(s, x, 3, side_matrix(node, 3)), 2, side_matrix(node, 2))


def picking_filters(groups: int, window: Shape) -> np.ndarray | None:
    """For each group, one filter for each place in the window. None if they would be too large."""
    places = math.prod(window)
    if groups * places**2 > MOST_PICKS:
        return None
    return np.tile(np.eye(places, dtype=np.float32), (groups, 1)).reshape(-1, 1, *window)


def _blocks(s: NetBuilder, x: str, side: int, to_depth: bool, blocks_first: bool) -> str | None:
    """Trades `side` x `side` pixels for channels, with filters that each pick one value."""
    channels = s.shapes[x][1] // (1 if to_depth else side**2)
    groups = 1 if blocks_first else channels
    picks = picking_filters(groups, (side, side, channels) if blocks_first else (side, side))
    if picks is None:
        return None
    if blocks_first:
        picks = picks[:, 0].transpose(0, 3, 1, 2)
    kind = "Convolution" if to_depth else "Deconvolution"
    return _filter(s, kind, x, picks, groups, stride=(side, side))


@rewrites("PixelShuffle")
def pixel_shuffle(s: NetBuilder, layer: Layer, node: Node, x: str) -> str | None:
    param = layer.param.pixel_shuffle_param
    return _blocks(s, x, param.factor, param.inverse, param.blocks_first)


@rewrites("DarknetReorg", "Reorg")
def reorg(s: NetBuilder, layer: DarknetReorg, node: Node, x: str) -> str | None:
    images, channels, height, side, width, _ = layer.split
    x = s.reshape(x, (images, channels, height * side, width * side))
    y = _blocks(s, x, side, to_depth=True, blocks_first=True)
    return None if y is None else s.reshape(y, node.top[0].shape)


@rewrites("Yolo")
def yolo(s: NetBuilder, layer: Yolo, node: Node, x: str) -> str:
    head, (images, _, rows, columns) = layer.head, node.top[0].shape
    squashes, gain, bias = head.terms().reshape(3, -1)
    squashed = s.frozen(_scale(s, s.add("Sigmoid", x), squashes * gain, bias))
    y = _combine(s, "SUM", squashed, s.frozen(_scale(s, x, (1 - squashes) * gain)))
    if not head.param.softmax:
        return y
    by_anchor = s.reshape(y, (images, len(head.mask), head.entries, rows * columns))
    boxes, classes = s.add("Slice", by_anchor, tops=2, slice={"axis": 2, "slice_point": [head.objectness + 1]})
    joined = s.add("Concat", boxes, s.add("Softmax", classes, softmax={"axis": 2}), concat={"axis": 2})
    return s.reshape(joined, node.top[0].shape)
