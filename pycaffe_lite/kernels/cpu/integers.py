"""Convolution of quantised images by quantised weights. Images are (N, ..., C) with a pitch."""

import functools
import math
from typing import Any

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, pitch, temporary, temporary_of, weight_levels
from pycaffe_lite.kernels.cpu import depthwise, target
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.direct import padded_for, windows_of
from pycaffe_lite.kernels.cpu.elementwise import apply
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.integer_tile import (
    ADDEND_GAIN,
    BIAS,
    COLUMN_TERMS,
    FIRST_SUM,
    GAIN,
    METHODS,
    QUAD,
    integer_tile,
)
from pycaffe_lite.kernels.cpu.matmul import panel_columns, plain_jobs
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints, call, given, offset_if_given, pointer_to
from pycaffe_lite.kernels.cpu.tile import panel_width
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.geometry import Finish, Grid, Window
from pycaffe_lite.kernels.recording import on_host
from pycaffe_lite.kernels.scalar import Value, maximum, minimum

FLOATS = Grid(1.0, 0, -math.inf, math.inf)


@functools.cache
def _kernel(Results: Any) -> Kernel:
    def multiply_bytes(
        job: int, scratch: Floats, jobs: Ints, tile: int,
        a: Bytes, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, quads: int,
        b: Floats, b_step: int, terms: Floats, panels: Ints, c: Results, c_pitch: int,
        addend: Floats, byte_addend: Bytes, addend_pitch: int, limits: Floats, epilogue: Ints,
    ) -> None:  # fmt: skip
        first, last, panel_floats = jobs[4 * job], jobs[4 * job + 1], tap_count * quads * b_step
        for p in range(jobs[4 * job + 2], jobs[4 * job + 3]):
            a_start, column, width, panel = panels[3 * p], panels[3 * p + 1], panels[3 * p + 2], b + p * panel_floats
            at = first * addend_pitch + column
            call(
                tile, last - first, a + a_start, a_rows + first, a_pitch, taps, tap_count, quads, panel, b_step,
                terms + p * COLUMN_TERMS * b_step, c + (first * c_pitch + column), c_pitch, width,
                offset_if_given(addend, at), offset_if_given(byte_addend, at), addend_pitch, limits,
                panel + panel_floats, panel_floats,
            )  # fmt: skip
            if given(epilogue):
                run_loop(epilogue, first, last - first, column, width)

    return Kernel(multiply_bytes, str(Results))


def _gains_and_biases(
    steps: np.ndarray, gain: np.ndarray | None, bias: np.ndarray | None, factor: float, shift: float, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those that take a sum to a count of the result's steps, which are `unit`. The input's are `factor`."""
    gains = steps.astype(float) * factor / unit * (1 if gain is None else gain)
    return gains, np.zeros(len(steps)) + shift + (0 if bias is None else bias / unit)


def _packed(
    allocate: Allocator, weights: np.ndarray, groups: int, taps: int, zero: int, steps: np.ndarray, *scaling: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Panels of quads, and the terms of their columns."""
    outputs, depth = len(weights) // groups, weights[0].size // taps
    width, quads = panel_width(outputs), ceil_div(depth, QUAD)
    count = ceil_div(outputs, width)
    panels, terms = allocate((groups, count, taps * quads, width)), allocate((groups, count, COLUMN_TERMS, width))

    def by_panel(values: np.ndarray) -> np.ndarray:
        """From a value for each output."""
        padded = np.zeros((groups, count * width, *values.shape[1:]), values.dtype)
        padded[:, :outputs] = values.reshape(groups, outputs, *values.shape[1:])
        return padded.reshape(groups, count, width, *values.shape[1:])

    def fill() -> None:
        levels = np.zeros((len(weights), taps, quads * QUAD), np.int8)
        levels[..., :depth] = weight_levels(weights, steps).reshape(len(weights), taps, depth)
        panels.view(np.int32)[...] = by_panel(levels.reshape(len(weights), -1).view(np.int32)).swapaxes(2, 3)
        terms.view(np.int32)[:, :, FIRST_SUM] = by_panel(-zero * levels.sum((1, 2), np.int32))
        terms[:, :, GAIN], terms[:, :, BIAS] = map(by_panel, _gains_and_biases(steps, *scaling))

    on_host(fill)
    return panels, terms


def _by_tap(allocate: Allocator, weights: np.ndarray, steps: np.ndarray, *scaling: Any) -> tuple[np.ndarray, ...]:
    levels, terms = temporary(weights.shape), allocate((2, len(weights)))

    def fill() -> None:
        levels[...], terms[...] = weight_levels(weights, steps), _gains_and_biases(steps, *scaling)

    on_host(fill)
    return depthwise.by_tap(allocate, levels, None, False), *terms


def _level(x: Value, per_step: Value, zero: Value, low: Value, high: Value) -> Value:
    return minimum(high, maximum(low, x * per_step + zero))


def as_bytes(x: np.ndarray, grid: Grid) -> np.ndarray:
    if x.dtype == np.uint8:
        return x
    apply(_level, levels := temporary_of(np.uint8, x.shape), x, 1 / grid.step, *grid[1:])
    return levels


def _limits(finish: Finish, result: Grid, addend: Grid) -> np.ndarray:
    slope, ceiling = finish.rectifier
    low, high = result.low - result.zero, min(result.high - result.zero, ceiling / result.step)
    if not slope:  # the lower limit is all of the ReLU
        slope, low = 1, 0
    return np.array(
        [addend.step / result.step, slope, low, max(high, result.low - result.zero), result.zero], np.float32
    )


def convolve(
    y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, groups: int, finish: Finish, by_channel: bool
) -> None:
    """`x` holds the bytes of `finish.integers`. With `by_channel`, the depthwise kernel takes it."""
    assert finish.integers
    source, steps, result, addend = finish.integers
    result, addend, extra = result or FLOATS, addend or FLOATS, finish.addend
    limits, shift = _limits(finish, result, addend), -addend.zero * addend.step / result.step
    scaling = steps, finish.gain, finish.bias, source.step, shift, result.step
    if by_channel:
        if finish.addend is not None:
            apply(multiply, extra := temporary(y.shape), finish.addend, float(limits[ADDEND_GAIN]))
        filters, gains, biases = derive(_by_tap, weights, *scaling)
        finish = finish._replace(gain=gains, bias=biases, addend=extra)
        depthwise.run(y, x, filters, window, finish, False, source.zero, limits)
        return
    outputs, inputs = len(weights) // groups, weights.shape[-1]
    a = windows_of(padded_for(x, y, window, source.zero), y, window, inputs)
    zero = source.zero - METHODS[target.INTEGER_METHOD].offset
    panels, terms = derive(_packed, weights, groups, len(a.taps), zero, *scaling)
    columns = panel_columns(outputs, tuple((g * inputs, g * outputs) for g in range(groups)))
    *_, depth, width = panels.shape
    jobs = plain_jobs(len(a.nth), depth, len(columns), width)
    addends = (None, extra) if extra is not None and extra.dtype == np.uint8 else (extra, None)
    epilogue, held = epilogue_loop(finish)
    launch(
        _kernel(pointer_to(y)), len(jobs), jobs, integer_tile(target.INTEGER_METHOD, pointer_to(y)),
        a.array, a.nth, a.pitch, a.taps, len(a.taps), depth // len(a.taps), panels, width, terms, columns, y, pitch(y),
        *addends, 0 if extra is None else pitch(extra), limits, epilogue, holding=held,
    )  # fmt: skip
