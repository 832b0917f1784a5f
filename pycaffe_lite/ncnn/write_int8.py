"""Writing quantised nets. ncnn's int8 lines round their own input, to whole numbers from -127 to 127."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.kernels.arrays import weight_levels
from pycaffe_lite.layers.convolution import Filtering
from pycaffe_lite.layers.quantization import FakeQuantize, Quantize
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.ncnn.codes import BINARY, FUNCTIONS, MOST_LEVEL, REQUANTIZES
from pycaffe_lite.ncnn.listing import Int8Input, Listing, writes
from pycaffe_lite.ncnn.param import Line, Settings
from pycaffe_lite.ncnn.storage import INT8, encode

ROUND = next(number for number, name in FUNCTIONS.items() if name == "ROUND")  # halves go to the even number
JUST_ABOVE_ONE = 1 + 2.0**-23
CONVOLUTIONS = "Convolution", "ConvolutionDepthWise"


def _with_scalar(operation: str, value: float) -> tuple[str, Settings]:
    return "BinaryOp", {0: BINARY.index(operation), 1: 1, 2: float(value)}


@writes("FakeQuantize Quantize")
def rounding(out: Listing, layer: FakeQuantize | Quantize) -> str:
    """In float lines, which are dropped again if only int8 lines need the result."""
    assert layer.grid
    step, zero, low, high = layer.grid
    limits = float(low - zero), float(high - zero)
    to_level: list[tuple[str, Settings]] = [("Clip", dict(enumerate(limits))), ("UnaryOp", {0: ROUND})]
    if isinstance(layer, Quantize):  # its halves go away from zero
        scale = out.param.quantize_param.scale
        lines = [_with_scalar("MUL", scale), _with_scalar("MUL", JUST_ABOVE_ONE), *to_level]
    else:
        scale = 1 / step
        lines = [_with_scalar("DIV", step), *to_level, _with_scalar("MUL", step)]
    y = out.sources[0]
    for kind, settings in lines:
        y = out.like(y, out.add(kind, y, settings))
        out.rounding_lines.add(out.lines[-1].name)
    if limits == (-MOST_LEVEL, MOST_LEVEL):
        out.unrounded[y] = Int8Input(out.sources[0], scale)
    return y


def fits_int8(layer: Product) -> bool:
    grid = layer.input_grid
    return grid is not None and max(grid.zero - grid.low, grid.high - grid.zero) <= MOST_LEVEL


def product_source(out: Listing, layer: Product, index: int = 0) -> str:
    """The blob that a product's line reads: for an int8 line, the one before the rounding."""
    name = out.sources[index]
    return out.unrounded[name].blob if fits_int8(layer) and name in out.unrounded else name


def product_line(
    out: Listing, layer: Product, kind: str, x: str, settings: Settings, weights: np.ndarray, index: int = 0
) -> str:
    """In int8 if it can be. `x` is a view of `product_source`, and the outputs are the weights' first axis."""
    bias, grid = out.arrays[1:], layer.input_grid
    if grid is None:
        out.tagged(weights)
        return out.add(kind, x, settings, *bias)
    steps = layer.weight_steps.astype(float)
    levels = weight_levels(weights.reshape(layer.outputs, -1), steps)
    if not fits_int8(layer):
        out.tagged(levels * steps[:, None])
        return out.add(kind, x, settings, *bias)
    source = out.sources[index]
    scale = out.unrounded[source].scale if source in out.unrounded else 1 / grid.step
    gains = steps * grid.step * scale  # what ncnn multiplies a sum by, once it has divided it by the input's scale
    if not isinstance(layer, Filtering) or layer.groups == 1:
        return _int8_line(out, kind, x, {**settings, 8: 2}, levels, gains, bias, scale)
    by_group = gains.reshape(layer.groups, -1)
    if (by_group == by_group[:, :1]).all():
        return _int8_line(out, kind, x, {**settings, 8: 1}, levels, by_group[:, 0], bias, scale)
    # ncnn has one scale for each group, so each output gets its own from a Scale.
    y = _int8_line(out, kind, x, {**settings, 5: 0, 8: 1}, levels, np.ones(len(by_group)), [], scale)
    return out.add("Scale", y, {0: layer.outputs, 1: len(bias)}, gains, *bias)


def _int8_line(
    out: Listing, kind: str, x: str, settings: Settings, levels: np.ndarray, gains: np.ndarray,
    bias: Sequence[np.ndarray], scale: float,
) -> str:  # fmt: skip
    out.chunks.append(encode(levels, INT8))
    y = out.add(kind, x, settings, *bias, _reciprocal(gains), np.array([scale]))
    out.input_scale_chunks[out.lines[-1].name] = len(out.chunks) - 1
    return y


def _reciprocal(values: np.ndarray) -> np.ndarray:
    """Zero for zero, which is how ncnn marks an output with no weights."""
    return np.divide(1, values, np.zeros_like(values), where=values != 0)


def drop_unused_rounding(out: Listing) -> None:
    needed, kept = set(out.outputs), []
    for line in reversed(out.lines):
        if line.name not in out.rounding_lines or line.outputs[0] in needed:
            needed.update(line.inputs)
            kept.append(line)
    out.lines = kept[::-1]


def requantize(out: Listing) -> None:
    """An int8 convolution writes bytes if only others read it, all with one scale."""

    def input_scale(line: Line) -> bytes | None:
        is_int8 = line.type in CONVOLUTIONS and line.name in out.input_scale_chunks
        return out.chunks[out.input_scale_chunks[line.name]] if is_int8 else None

    wanted = defaultdict[str, set[bytes | None]](set)
    for line in out.lines:
        for name in line.inputs:
            wanted[name].add(input_scale(line))
    for line in filter(input_scale, out.lines):
        scales = wanted[line.outputs[0]]
        if len(scales) == 1 and (scale := scales.pop()):
            line.settings[8] = line.whole(8) + REQUANTIZES
            out.chunks[out.input_scale_chunks[line.name]] += scale
