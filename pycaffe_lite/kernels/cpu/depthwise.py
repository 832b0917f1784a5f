"""2-D convolution in which each channel has a filter of its own. Images are (N, H, W, C) with a pitch."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, pitch
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Kernel, inline
from pycaffe_lite.kernels.cpu.direct import with_gain
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.layout import copy
from pycaffe_lite.kernels.cpu.matmul import split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, given, load, prefetch, primitive, splat
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.geometry import Finish, Window

BLOCK, LONGEST_SPAN = 8, 7  # outputs of a row, and taps of a row, that are in registers together
CACHED_FLOATS = 1 << 19  # images smaller than this need no prefetching
Taps = tuple[tuple[int, int], ...]  # (source index, tap number)


def axis_taps(target: int, sources: int, window: Window, axis: int, turned: bool) -> Taps:
    """What one index along an axis reads. Turned round, an input index reads the outputs whose windows hold it."""
    stride, pad, dilation = window.stride[axis], window.pad[axis], window.dilation[axis]
    if turned:
        found = [(divmod(target + pad - k * dilation, stride), k) for k in range(window.size[axis])]
        return tuple((source, k) for (source, rest), k in found if not rest and 0 <= source < sources)
    indices = [(target * stride - pad + k * dilation, k) for k in range(window.size[axis])]
    return tuple((source, k) for source, k in indices if 0 <= source < sources)


def tap_entry(taps: Taps, size: int) -> list[int]:
    """Their count, then the taps, padded to the most that there can be."""
    return [len(taps), *itertools.chain(*taps), *[0, 0] * (size - len(taps))]


@functools.lru_cache(256)
def row_table(height: int, x_height: int, window: Window, turned: bool) -> np.ndarray:
    return table([tap_entry(axis_taps(i, x_height, window, 0, turned), window.size[0]) for i in range(height)])


class Walk(NamedTuple):
    """A row, as blocks of outputs `spacing` apart. Each reads columns `gap` apart, from `stride` of them on."""

    blocks: np.ndarray  # for each: its first output, their count, its first column, its first tap and its count of taps
    spacing: int
    gap: int
    stride: int
    tap_step: int


@functools.lru_cache(256)
def _walk(width: int, window: Window, turned: bool) -> Walk:
    size, stride, pad, dilation = (values[1] for values in window)
    common, blocks = math.gcd(stride, dilation), []
    spacing = dilation // common * (stride if turned else 1)
    for phase in range(min(spacing, width)):
        taps = [k for k in range(size)[::-1] if (phase + pad - k * dilation) % stride == 0] if turned else range(size)
        outputs, tap = range(phase, width, spacing), taps[0] if taps else 0
        for start, end in split(len(outputs), ceil_div(len(outputs), BLOCK)):
            first = outputs[start]
            column = (first + pad - tap * dilation) // stride if turned else first * stride - pad
            blocks.append((first, end - start, column, tap, len(taps)))
    if turned:
        return Walk(table(blocks), spacing, dilation // common, 1, -stride // common)
    return Walk(table(blocks), spacing, dilation, stride // common, 1)


@inline
def _fetch(start: Floats, floats: int) -> Floats:
    """Windows hop between rows, which hides from the processor that the next row will be read from end to end."""
    for i in range(0, floats, 16):
        prefetch(start + i)
    return start + floats


@functools.cache
def _kernel(span: int, stride: int) -> Kernel:
    """A block's sums stay in registers, and each input is loaded once for all of the `span` taps that use it."""
    Sums = types.UniTuple(Vector, BLOCK)

    @primitive(Sums, Vector)
    def start(builder: Builder, bias: Code) -> Code:
        return cgutils.pack_array(builder, [bias] * BLOCK)

    @primitive(Sums, Sums, Floats, int, int, int, Floats, int, int, int)
    def add_row(
        builder: Builder, sums: Code, row: Code, at: Code, step: Code, end: Code,
        weights: Code, weight_step: Code, taps: Code, lanes: Code,
    ) -> Code:  # fmt: skip
        """Inputs lie `step` apart from row[at] on. Those outside 0 to `end` are padding."""
        totals = [cgutils.alloca_once_value(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
        counts = (builder.select(builder.icmp_signed("<", I64(t), taps), lanes, I64(0)) for t in range(span))
        filters = [emit.load(builder, weights, builder.mul(I64(t), weight_step), n) for t, n in enumerate(counts)]
        for column in sorted({output * stride + t for output in range(BLOCK) for t in range(span)}):
            place = builder.add(at, builder.mul(I64(column), step))
            with cgutils.if_likely(builder, builder.icmp_unsigned("<", place, end)):
                x = emit.load(builder, row, place, lanes)
                for output, total in enumerate(totals):
                    if 0 <= (t := column - output * stride) < span:
                        builder.store(emit.multiply_add(builder, x, filters[t], builder.load(total)), total)
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    @primitive(Sums, Sums, Floats, int, int, int)
    def add_pixels(builder: Builder, sums: Code, addend: Code, step: Code, count: Code, lanes: Code) -> Code:
        counts = (builder.select(builder.icmp_signed("<", I64(i), count), lanes, I64(0)) for i in range(BLOCK))
        pixels = (emit.load(builder, addend, builder.mul(I64(i), step), n) for i, n in enumerate(counts))
        return cgutils.pack_array(builder, list(map(builder.fadd, cgutils.unpack_tuple(builder, sums), pixels)))

    @primitive(None, Sums, Floats, int, int, int, Vector, Vector)
    def finish(
        builder: Builder, sums: Code, y: Code, step: Code, count: Code, lanes: Code, slope: Code, ceiling: Code
    ) -> None:
        for i, total in enumerate(cgutils.unpack_tuple(builder, sums)):
            with cgutils.if_likely(builder, builder.icmp_signed("<", I64(i), count)):
                emit.store(builder, y, builder.mul(I64(i), step), emit.rectify(builder, total, slope, ceiling), lanes)

    def depthwise(
        job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, blocks: Ints, block_count: int,
        spacing: int, gap: int, tap_step: int, size_y: int, size_x: int,
        x: Floats, x_height: int, x_width: int, x_pitch: int, weights: Floats, channels: int,
        y: Floats, height: int, width: int, y_pitch: int,
        bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, epilogue: Ints,
        x_ahead: int, y_ahead: int,
    ) -> None:  # fmt: skip
        slopes, ceilings, x_row = splat(slope), splat(ceiling), x_width * x_pitch
        padded = (channels + LANES - 1) // LANES * LANES
        for line in range(job * job_lines, min(lines, (job + 1) * job_lines)):
            row, image = rows + line % height * (1 + 2 * size_y), x + line // height * x_height * x_row
            x_next, y_next = x + (line + 2) * x_height * x_width // height * x_pitch, y + (line + 1) * width * y_pitch
            for b in range(block_count):
                block = blocks + 5 * b
                pixel, count, column, first_tap, taps = line * width + block[0], block[1], block[2], block[3], block[4]
                for c in range(0, channels, LANES):
                    lanes = channels - c
                    x_next, y_next = _fetch(x_next, x_ahead), _fetch(y_next, y_ahead)
                    sums = start(load(bias, c, lanes) if given(bias) else splat(0))
                    for t in range(0, taps, span):
                        for i in range(row[0]):
                            filters = weights + ((row[2 + 2 * i] * size_x + first_tap + t * tap_step) * padded + c)
                            sums = add_row(
                                sums, image + (row[1 + 2 * i] * x_row + c), (column + t * gap) * x_pitch,
                                gap * x_pitch, x_row, filters, tap_step * padded, taps - t, lanes,
                            )  # fmt: skip
                    if given(addend):
                        sums = add_pixels(
                            sums, addend + (pixel * addend_pitch + c), spacing * addend_pitch, count, lanes
                        )
                    finish(sums, y + (pixel * y_pitch + c), spacing * y_pitch, count, lanes, slopes, ceilings)
            if given(epilogue):
                run_loop(epilogue, line * width, width, 0, channels)

    return Kernel(depthwise, (span, stride))


def _by_tap(allocator: Allocator, weights: np.ndarray, gain: np.ndarray | None) -> np.ndarray:
    result = allocator((weights[0].size, ceil_div(len(weights), LANES) * LANES))
    copy(result[:, : len(weights)], with_gain(weights, gain).reshape(len(weights), -1).T)
    return result


def _run(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, finish: Finish, turned: bool) -> None:
    images, height, width, channels = y.shape
    walk, filters = _walk(width, window, turned), derive(_by_tap, weights, finish.gain)
    epilogue, held = epilogue_loop(finish)
    span, job_lines = min(LONGEST_SPAN, ceil_div(window.size[1], abs(walk.tap_step))), ceil_div(4096, width * channels)
    each_block = width * LANES // len(walk.blocks) * (x.size + y.size > CACHED_FLOATS)
    launch(
        _kernel(span, walk.stride), ceil_div(images * height, job_lines), images * height, job_lines,
        row_table(height, x.shape[1], window, turned), walk.blocks, len(walk.blocks), walk.spacing, walk.gap,
        walk.tap_step, *window.size, x, *x.shape[1:3], pitch(x), filters, channels, y, height, width, pitch(y),
        finish.bias, finish.addend, 0 if finish.addend is None else pitch(finish.addend), *finish.rectifier,
        epilogue, each_block * x.size // y.size, each_block, holding=held,
    )  # fmt: skip


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, finish: Finish) -> None:
    _run(y, x, weights, window, finish, turned=False)


def backward_data(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, accumulate: bool) -> None:
    _run(dx, dy, weights, window, Finish(addend=dx if accumulate else None), turned=True)
