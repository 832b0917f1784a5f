"""Depthwise convolution with a small window, whose weights all stay in registers while it slides along a row."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div, pitch, steps
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.integer_tile import limited
from pycaffe_lite.kernels.cpu.matmul import split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Bytes,
    Floats,
    Ints,
    Vector,
    given,
    load,
    offset_if_given,
    pointer_to,
    primitive,
    splat,
)
from pycaffe_lite.kernels.cpu.target import CACHED_IMAGE_FLOATS, JOB_ELEMENTS, LANES, REGISTERS, THREADS
from pycaffe_lite.kernels.geometry import Finish, Window

SIZES = [(side, side) for side in (3, 5) if side * side < REGISTERS]
JOB_ROWS = 8  # that one load of the weights serves
FETCHED_FLOATS = 1 << 15  # the most of an image in memory that one job draws into the cache for the next


def can_slide(window: Window) -> bool:
    """Each size and stride is a kernel to compile, so only the usual ones are."""
    stride, dilation = window.stride[1], window.dilation[1]
    return window.size in SIZES and (stride == 1 or (stride, dilation) == (2, 1))


class Source(NamedTuple):
    """A vector of an image's channels. The first window's row and column start `top` and `left` elements in."""

    image: Code
    size: Code
    row_size: Code
    blank_row: Code  # stands in for rows of padding
    top: Code
    row_step: Code
    left: Code
    column_step: Code
    lanes: Code


class Slider:
    """Writes the reads of a window that slides. Each turn brings `stride` new columns."""

    def __init__(self, builder: Builder, x: Source, size: tuple[int, ...], stride: int) -> None:
        self.builder, self.x, self.width, self.stride, self.rows = builder, x, size[1], stride, []
        for i in range(size[0]):
            start = builder.add(x.top, builder.mul(I64(i), x.row_step))
            is_inside = builder.icmp_unsigned("<", start, x.size)
            self.rows.append(builder.select(is_inside, builder.gep(x.image, [start]), x.blank_row))
        self.column = emit.variable(builder, x.left)
        self.lag = ceil_div(self.width, stride) - 1  # turns from an output's first column to its last

    def values(self) -> Iterator[tuple[Code, range]]:
        """Each new value, and its tap for each output that it serves, the newest first. Padding is skipped."""
        builder, x = self.builder, self.x
        for phase in range(self.stride):
            place = emit.opaque(builder, emit.advance(builder, self.column, x.column_step))
            with cgutils.if_likely(builder, builder.icmp_unsigned("<", place, x.row_size)):
                for i, row in enumerate(self.rows):
                    taps = range(i * self.width + phase, (i + 1) * self.width, self.stride)
                    yield emit.load(builder, row, place, x.lanes), taps

    def shift(self, outputs: list[Code], newest: Code) -> None:
        for variable, value in zip(outputs, [newest, *map(self.builder.load, outputs[:-1])]):
            self.builder.store(value, variable)

    def fetch(self, x_ahead: Code, y_ahead: Code, turn: Code) -> None:
        """The next job's rows, from end to end, since the processor cannot foresee them from these hops."""
        builder = self.builder
        for start, elements in (x_ahead, self.stride**2 * LANES), (y_ahead, LANES):
            part = builder.gep(start, [builder.mul(turn, I64(elements))])
            for offset in range(0, elements, 16):
                emit.prefetch(builder, builder.gep(part, [I64(offset)]))


class _Target(NamedTuple):
    row: Code
    step: Code
    count: Code
    gain: Code
    bias: Code
    addend: Code
    addend_step: Code
    slope: Code
    ceiling: Code
    limits: Code


def _finish(builder: Builder, total: Code, output: Code, y: _Target, lanes: Code, is_quantized: bool) -> None:
    if is_quantized:
        builder.store(emit.multiply_add(builder, builder.load(total), y.gain, y.bias), total)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, y.addend)):
        extra = emit.load(builder, y.addend, builder.mul(output, y.addend_step), lanes)
        builder.store(builder.fadd(builder.load(total), extra), total)
    if is_quantized:
        (value,) = limited(builder, [total], y.limits, y.row)
    else:
        value = emit.rectify(builder, builder.load(total), y.slope, y.ceiling)
    emit.store(builder, y.row, builder.mul(output, y.step), value, lanes)


@functools.cache
def tap_loader(taps: int) -> Any:
    """`load(start, step)` gives a tuple of that many vectors."""

    @primitive(types.UniTuple(Vector, taps), Floats, int)
    def load_taps(builder: Builder, start: Code, step: Code) -> Code:
        places = (builder.mul(I64(tap), step) for tap in range(taps))
        return cgutils.pack_array(builder, [emit.load(builder, start, place) for place in places])

    return load_taps


@functools.cache
def _kernel(size: tuple[int, ...], stride: int, Inputs: Any, Results: Any, has_zero: bool, fetches: bool) -> Kernel:
    """Bytes are multiplied as floats, in which their sums are exact."""
    is_quantized, Filters = Inputs == Bytes, types.UniTuple(Vector, math.prod(size))
    load_filters = tap_loader(len(Filters))

    @primitive(
        None, Filters, Vector, Inputs, Results, Inputs, int, int, Inputs, int, int, int, int, int,
        Results, int, int, Vector, Vector, Floats, int, Vector, Vector, Floats,
    )  # fmt: skip
    def slide(builder: Builder, packed: Code, zero: Code, x_ahead: Code, y_ahead: Code, *operands: Code) -> None:
        x, y = Source(*operands[: len(Source._fields)]), _Target(*operands[len(Source._fields) :])
        filters, window = cgutils.unpack_tuple(builder, packed), Slider(builder, x, size, stride)
        first, lag = emit.constant(0) if is_quantized else y.bias, I64(window.lag)
        sums = [emit.variable(builder, first) for _ in range(window.lag + 1)]
        with emit.loop(builder, builder.add(y.count, lag)) as turn:
            window.shift(sums, first)
            for stored, taps in window.values():
                value = builder.fsub(stored, zero) if has_zero else stored
                for total, tap in zip(sums, taps):
                    builder.store(emit.multiply_add(builder, value, filters[tap], builder.load(total)), total)
            with cgutils.if_likely(builder, builder.icmp_signed(">=", turn, lag)):
                _finish(builder, sums[-1], builder.sub(turn, lag), y, x.lanes, is_quantized)
            if fetches:
                window.fetch(x_ahead, y_ahead, turn)

    def sliding(
        job: int, scratch: Floats, jobs: Ints, tops: Ints, left: int, dilation_y: int, dilation_x: int,
        x: Inputs, x_height: int, x_width: int, x_pitch: int, blank_row: Inputs, weights: Floats, tap_step: int,
        y: Results, height: int, width: int, y_pitch: int,
        bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, epilogue: Ints,
        gain: Floats, zero: int, limits: Floats,
    ) -> None:  # fmt: skip
        j, x_row = jobs + 4 * job, x_width * x_pitch
        first, last, first_channel, last_channel = j[0], j[1], j[2], j[3]
        x_ahead, y_ahead = x + (last * x_height // height + 1) * x_row, y + last * width * y_pitch
        for c in range(first_channel, last_channel, LANES):
            lanes, filters = last_channel - c, load_filters(weights + c, tap_step)
            gains = load(gain, c, lanes) if is_quantized else splat(1)
            biases = load(bias, c, lanes) if given(bias) else splat(0)
            for phase in range(min(dilation_x, width)):  # outputs this far apart share their columns
                count = (width - phase + dilation_x - 1) // dilation_x
                for line in range(first, last):
                    pixel, image, top = line * width + phase, x + (tops[2 * line] * x_row + c), tops[2 * line + 1]
                    slide(
                        filters, splat(zero), x_ahead, y_ahead, image, x_height * x_row, x_row, blank_row,
                        top * x_row, dilation_y * x_row, (phase - left) * x_pitch, dilation_x * x_pitch, lanes,
                        y + (pixel * y_pitch + c), dilation_x * y_pitch, count, gains, biases,
                        offset_if_given(addend, pixel * addend_pitch + c), dilation_x * addend_pitch,
                        splat(slope), splat(ceiling), limits,
                    )  # fmt: skip
                    x_ahead, y_ahead = x_ahead + count * stride * stride * LANES, y_ahead + count * LANES
        if given(epilogue):
            run_loop(epilogue, first * width, (last - first) * width, first_channel, last_channel - first_channel)

    return Kernel(sliding, (size, stride, str(Inputs), str(Results), has_zero, fetches))


def rows_at_a_time(x: np.ndarray, y: np.ndarray) -> int:
    return min(JOB_ROWS, ceil_div(FETCHED_FLOATS * y.shape[1], max(1, x[0].size)))


@functools.lru_cache(256)
def _jobs(lines: int, width: int, channels: int, fetched_rows: int) -> np.ndarray:
    """Ranges of rows and of channels. Jobs that fetch rows take all of their channels."""
    rows = max(fetched_rows or JOB_ROWS, JOB_ELEMENTS // (4 * width * channels))
    blocks = ceil_div(lines, rows)
    groups = 1 if fetched_rows else min(ceil_div(rows * width * channels, JOB_ELEMENTS), ceil_div(channels, 64))
    if lines >= 4 * THREADS:
        blocks += -blocks % THREADS
    return table([(*block, *group) for block in split(lines, blocks) for group in split(channels, groups, 16)])


@functools.lru_cache(256)
def _tops(images: int, height: int, x_height: int, stride: int, pad: int) -> np.ndarray:
    """For each row of results: the row at which its image starts, and its window's first row in that image."""
    image, row = np.divmod(np.arange(images * height), height)
    return table(np.column_stack([image * x_height, row * stride - pad]))


@functools.cache
def _blank_row(bits: int, dtype: np.dtype, value: int) -> np.ndarray:
    return np.full(1 << bits, value, dtype)


def source_arguments(x: np.ndarray, y: np.ndarray, window: Window, zero: int = 0) -> tuple[object, ...]:
    """A kernel's arguments from `tops` to `blank_row`."""
    tops = _tops(*y.shape[:2], x.shape[1], window.stride[0], window.pad[0])
    blank_row = _blank_row((x.shape[2] * pitch(x) + LANES).bit_length(), x.dtype, zero)
    return tops, window.pad[1], *window.dilation, x, *x.shape[1:3], pitch(x), blank_row


def run(
    y: np.ndarray, x: np.ndarray, filters: np.ndarray, window: Window, finish: Finish, zero: int,
    limits: np.ndarray | None,
) -> None:  # fmt: skip
    """The arguments are those of `depthwise.run`, for a window that `can_slide`."""
    images, height, width, channels = y.shape
    fetches = x.nbytes + y.nbytes > 4 * CACHED_IMAGE_FLOATS
    jobs = _jobs(images * height, width, channels, rows_at_a_time(x, y) if fetches else 0)
    epilogue, held = epilogue_loop(finish)
    launch(
        _kernel(window.size, window.stride[1], pointer_to(x), pointer_to(y), bool(zero), fetches), len(jobs), jobs,
        *source_arguments(x, y, window, zero), filters, steps(filters)[0], y, height, width, pitch(y),
        finish.bias, finish.addend, 0 if finish.addend is None else pitch(finish.addend), *finish.rectifier,
        epilogue, finish.gain, zero, limits, holding=held,
    )  # fmt: skip
