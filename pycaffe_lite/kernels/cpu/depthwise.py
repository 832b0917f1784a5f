"""2-D convolution in which each channel has a filter of its own, or one over a group of a few channels.

Images are (N, H, W, C) with a pitch, and weights (C, height, width, members of a group). A vector holds whole groups,
and is permuted once for each member, so that every lane has that member of its own group. The commonest windows go
to `sliding` instead.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, pitch
from pycaffe_lite.kernels.cpu import emit, sliding
from pycaffe_lite.kernels.cpu.compiler import Kernel, inline
from pycaffe_lite.kernels.cpu.direct import with_gain
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.integer_tile import limited
from pycaffe_lite.kernels.cpu.layout import copy
from pycaffe_lite.kernels.cpu.matmul import split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Bytes,
    Floats,
    Ints,
    Vector,
    given,
    load,
    pointer_to,
    prefetch,
    primitive,
    splat,
)
from pycaffe_lite.kernels.cpu.target import CACHED_IMAGE_FLOATS, LANES
from pycaffe_lite.kernels.geometry import Finish, Window

BLOCK, LONGEST_SPAN = 8, 7  # outputs of a row, and taps of a row, that are in registers together
BLOCK_WORDS = 5
Taps = tuple[tuple[int, int], ...]  # (source index, tap number)


def _row_taps(target: int, sources: int, window: Window, turned: bool) -> Taps:
    """The rows that one row reads. Turned round, an input row reads the outputs whose windows hold it."""
    size, stride, pad, dilation = (values[0] for values in window)
    if turned:
        found = [(divmod(target + pad - k * dilation, stride), k) for k in range(size)]
        return tuple((source, k) for (source, rest), k in found if not rest and 0 <= source < sources)
    indices = [(target * stride - pad + k * dilation, k) for k in range(size)]
    return tuple((source, k) for source, k in indices if 0 <= source < sources)


@functools.lru_cache(256)
def row_table(height: int, x_height: int, window: Window, turned: bool) -> np.ndarray:
    """For each row: the count of its taps, then the taps, padded to the most that there can be."""
    rows = (_row_taps(i, x_height, window, turned) for i in range(height))
    return table([[len(taps), *itertools.chain(*taps), *[0, 0] * (window.size[0] - len(taps))] for taps in rows])


@functools.cache
def member_lanes(members: int) -> np.ndarray:
    """For each member, the lane from which each lane takes it: integers, passed as floats."""
    return (np.arange(LANES) // members * members + np.arange(members)[:, None]).astype(np.int32).view(np.float32)


class Walk(NamedTuple):
    """A row, as blocks of outputs `spacing` apart. Each reads columns `gap` apart, from `stride` of them on."""

    blocks: np.ndarray  # for each: its first output, their count, its first column, its first tap and its count of taps
    spacing: int
    gap: int
    stride: int
    tap_step: int
    span: int


@functools.lru_cache(256)
def walk_of(width: int, window: Window, turned: bool) -> Walk:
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
        span = min(LONGEST_SPAN, ceil_div(size, stride // common))
        return Walk(table(blocks), spacing, dilation // common, 1, -stride // common, span)
    return Walk(table(blocks), spacing, dilation, stride // common, 1, min(LONGEST_SPAN, size))


@inline
def fetch(start: Floats, floats: int) -> Floats:
    """Windows hop between rows, which hides from the processor that the next row will be read from end to end."""
    for i in range(0, floats, 16):
        prefetch(start + i)
    return start + floats


def each_input(
    builder: Builder, span: int, stride: int, row: Code, at: Code, step: Code, end: Code, lanes: Code,
    picks: Code | None, zero: Code | None = None,
) -> Iterator[tuple[Code, list[tuple[int, int]]]]:  # fmt: skip
    """Each input that a block reads from a row, with the outputs and taps that use it.

    Inputs lie `step` apart from row[at] on. Those outside 0 to `end` are padding, and the caller's code is skipped.
    """
    order = picks and builder.bitcast(emit.load(builder, picks, 0), emit.INTEGERS)
    for column in sorted({output * stride + t for output in range(BLOCK) for t in range(span)}):
        place = builder.add(at, builder.mul(I64(column), step))
        with cgutils.if_likely(builder, builder.icmp_unsigned("<", place, end)):
            x = emit.load(builder, row, place, lanes)
            x = x if zero is None else builder.fsub(x, zero)
            uses = [(output, column - output * stride) for output in range(BLOCK)]
            yield emit.permute(builder, x, order) if order else x, [use for use in uses if 0 <= use[1] < span]


@functools.cache
def _kernel(span: int, stride: int, is_grouped: bool, Inputs: Any, Results: Any, has_zero: bool) -> Kernel:
    """A block's sums stay in registers, and each input is loaded once for all of the `span` taps that use it.

    Bytes are multiplied as floats, in which their sums are exact.
    """
    is_quantized = Inputs == Bytes
    Sums = types.UniTuple(Vector, BLOCK)

    @primitive(Sums, Vector)
    def start(builder: Builder, bias: Code) -> Code:
        return cgutils.pack_array(builder, [bias] * BLOCK)

    @primitive(Sums, Sums, Inputs, int, int, int, Floats, Floats, int, int, int, Vector)
    def add_row(
        builder: Builder, sums: Code, row: Code, at: Code, step: Code, end: Code, picks: Code,
        weights: Code, weight_step: Code, taps: Code, lanes: Code, zero: Code,
    ) -> Code:  # fmt: skip
        totals = [emit.variable(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
        filters = emit.load_some(builder, weights, weight_step, span, taps, lanes)
        options = picks if is_grouped else None, zero if has_zero else None
        for x, uses in each_input(builder, span, stride, row, at, step, end, lanes, *options):
            for output, t in uses:
                builder.store(emit.multiply_add(builder, x, filters[t], builder.load(totals[output])), totals[output])
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    @primitive(Sums, Sums, Floats, int, int, int)
    def add_pixels(builder: Builder, sums: Code, addend: Code, step: Code, count: Code, lanes: Code) -> Code:
        pixels = emit.load_some(builder, addend, step, BLOCK, count, lanes)
        return cgutils.pack_array(builder, list(map(builder.fadd, cgutils.unpack_tuple(builder, sums), pixels)))

    @primitive(Sums, Sums, Vector, Vector)
    def scaled(builder: Builder, sums: Code, gain: Code, bias: Code) -> Code:
        totals = cgutils.unpack_tuple(builder, sums)
        return cgutils.pack_array(builder, [emit.multiply_add(builder, total, gain, bias) for total in totals])

    @primitive(None, Sums, Results, int, int, int, Vector, Vector, Floats)
    def finish(
        builder: Builder, sums: Code, y: Code, step: Code, count: Code, lanes: Code, slope: Code, ceiling: Code,
        limits: Code,
    ) -> None:  # fmt: skip
        totals = cgutils.unpack_tuple(builder, sums)
        if is_quantized:
            totals = limited(builder, [emit.variable(builder, total) for total in totals], limits, y)
        for i, total in enumerate(totals):
            with cgutils.if_likely(builder, builder.icmp_signed("<", I64(i), count)):
                value = total if is_quantized else emit.rectify(builder, total, slope, ceiling)
                emit.store(builder, y, builder.mul(I64(i), step), value, lanes)

    def depthwise(
        job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, blocks: Ints, block_count: int,
        spacing: int, gap: int, tap_step: int, size_y: int, size_x: int, members: int, picks: Floats,
        x: Inputs, x_height: int, x_width: int, x_pitch: int, weights: Floats, channels: int,
        y: Results, height: int, width: int, y_pitch: int,
        bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, epilogue: Ints,
        x_ahead: int, y_ahead: int, gain: Floats, zero: int, limits: Floats,
    ) -> None:  # fmt: skip
        slopes, ceilings, x_row = splat(slope), splat(ceiling), x_width * x_pitch
        zeros = splat(zero)
        padded = (channels + LANES - 1) // LANES * LANES
        for line in range(job * job_lines, min(lines, (job + 1) * job_lines)):
            row, image = rows + line % height * (1 + 2 * size_y), x + line // height * x_height * x_row
            x_next, y_next = x + (line + 2) * x_height * x_width // height * x_pitch, y + (line + 1) * width * y_pitch
            for b in range(block_count):
                block = blocks + BLOCK_WORDS * b
                pixel, count, column, first_tap, taps = line * width + block[0], block[1], block[2], block[3], block[4]
                for c in range(0, channels, LANES):
                    lanes = channels - c
                    x_next, y_next = fetch(x_next, x_ahead), fetch(y_next, y_ahead)
                    sums = start(load(bias, c, lanes) if given(bias) and not is_quantized else splat(0))
                    for t in range(0, taps, span):
                        for i in range(row[0]):
                            tap = row[2 + 2 * i] * size_x + first_tap + t * tap_step
                            for j in range(members if is_grouped else 1):
                                sums = add_row(
                                    sums, image + (row[1 + 2 * i] * x_row + c), (column + t * gap) * x_pitch,
                                    gap * x_pitch, x_row, picks + j * LANES,
                                    weights + ((tap * members + j) * padded + c), tap_step * members * padded,
                                    taps - t, lanes, zeros,
                                )  # fmt: skip
                    if is_quantized:
                        sums = scaled(sums, load(gain, c, lanes), load(bias, c, lanes))
                    if given(addend):
                        sums = add_pixels(
                            sums, addend + (pixel * addend_pitch + c), spacing * addend_pitch, count, lanes
                        )
                    finish(sums, y + (pixel * y_pitch + c), spacing * y_pitch, count, lanes, slopes, ceilings, limits)
            if given(epilogue):
                run_loop(epilogue, line * width, width, 0, channels)

    return Kernel(depthwise, (span, stride, is_grouped, str(Inputs), str(Results), has_zero))


def by_tap(allocator: Allocator, weights: np.ndarray, gain: np.ndarray | None, turned: bool) -> np.ndarray:
    """As (tap, member, channel). Turned round, each group's inputs and outputs change places."""
    channels, members = len(weights), weights.shape[-1]
    result = allocator((weights[0].size // members, members, ceil_div(channels, LANES) * LANES))
    by_group = with_gain(weights, gain).reshape(-1, members, len(result), members)
    target = result[..., :channels].reshape(len(result), members, -1, members)
    copy(target, by_group.transpose(2, 1, 0, 3) if turned else by_group.transpose(2, 3, 0, 1))
    return result


def run(
    y: np.ndarray, x: np.ndarray, filters: np.ndarray, window: Window, finish: Finish, turned: bool, zero: int = 0,
    limits: np.ndarray | None = None,
) -> None:  # fmt: skip
    """`filters` come from `by_tap`. Bytes have a `zero`, and take the integer tile's `limits` and a gain at the end."""
    (images, height, width, channels), members = y.shape, filters.shape[1]
    if members == 1 and sliding.can_slide(window) and not (turned and window.stride != (1, 1)):
        if turned:
            filters = filters[::-1]
            window = window._replace(pad=tuple(extent - 1 - pad for extent, pad in zip(window.extent, window.pad)))
        sliding.run(y, x, filters, window, finish, zero, limits)
        return
    walk = walk_of(width, window, turned)
    epilogue, held = epilogue_loop(finish)
    job_lines = ceil_div(4096, width * channels)
    each_block = width * LANES // len(walk.blocks) if x.nbytes + y.nbytes > 4 * CACHED_IMAGE_FLOATS else 0
    launch(
        _kernel(walk.span, walk.stride, members > 1, pointer_to(x), pointer_to(y), bool(zero)),
        ceil_div(images * height, job_lines), images * height, job_lines,
        row_table(height, x.shape[1], window, turned), walk.blocks, len(walk.blocks), walk.spacing, walk.gap,
        walk.tap_step, *window.size, members, member_lanes(members), x, *x.shape[1:3], pitch(x), filters, channels,
        y, height, width, pitch(y),
        finish.bias, finish.addend, 0 if finish.addend is None else pitch(finish.addend), *finish.rectifier,
        epilogue, each_block * x.size // y.size, each_block, finish.gain, zero, limits, holding=held,
    )  # fmt: skip


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, finish: Finish) -> None:
    run(y, x, derive(by_tap, weights, finish.gain, False), window, finish, False)


def backward_data(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, accumulate: bool) -> None:
    run(dx, dy, derive(by_tap, weights, None, True), window, Finish(addend=dx if accumulate else None), True)
