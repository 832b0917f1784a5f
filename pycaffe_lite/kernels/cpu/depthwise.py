"""2-D convolution in which each channel has a filter of its own. Images are (N, H, W, C) with a pitch."""

import functools
import itertools
import math

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, address, ceil_div, derive, pitch, temporary
from pycaffe_lite.kernels.cpu.compiler import inline, kernel
from pycaffe_lite.kernels.cpu.direct import with_gain
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.layout import copy
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_ints, given, load, prefetch, rectify, splat, store
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.geometry import Finish, Window

CACHED_FLOATS = 1 << 19  # images smaller than this need no prefetching
Taps = tuple[tuple[int, int], ...]  # (source index, tap number)


def _taps(target: int, sources: int, window: Window, axis: int, turned: bool) -> Taps:
    """What one index along an axis reads. Turned round, an input index reads the outputs whose windows hold it."""
    stride, pad, dilation = window.stride[axis], window.pad[axis], window.dilation[axis]
    if turned:
        found = [(divmod(target + pad - k * dilation, stride), k) for k in range(window.size[axis])]
        return tuple((source, k) for (source, rest), k in found if not rest and 0 <= source < sources)
    indices = [(target * stride - pad + k * dilation, k) for k in range(window.size[axis])]
    return tuple((source, k) for source, k in indices if 0 <= source < sources)


@functools.lru_cache(256)
def _tables(target: tuple[int, int], source: tuple[int, int], window: Window, turned: bool) -> tuple[np.ndarray, ...]:
    """For each row: its count of taps, then the taps. For each run of columns that treat their taps alike: its first
    column, its length, its count of taps, then the first column's taps. No kernel then tests for an edge."""

    def entry(taps: Taps, axis: int) -> list[int]:
        return [len(taps), *itertools.chain(*taps), *[0, 0] * (window.size[axis] - len(taps))]

    rows = [entry(_taps(i, source[0], window, 0, turned), 0) for i in range(target[0])]
    runs, spacing = [], window.stride[1] if turned else 1
    for phase in range(spacing):
        columns = [(j, _taps(j, source[1], window, 1, turned)) for j in range(phase, target[1], spacing)]
        for _, group in itertools.groupby(columns, key=lambda column: [tap[1] for tap in column[1]]):
            (first, taps), *others = group
            runs.append([first, 1 + len(others), *entry(taps, 1)])
    return table(rows), table(runs)


@inline
def _fetch(start: Floats, floats: int) -> Floats:
    """Windows hop between rows, which hides from the processor that the next row will be read from end to end."""
    for i in range(0, floats, 16):
        prefetch(start + i)
    return start + floats


@kernel
def _filter(
    job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, runs: Ints, run_count: int,
    size_y: int, size_x: int,
    x: Floats, x_height: int, x_width: int, x_pitch: int, x_spacing: int, weights: Floats, channels: int,
    y: Floats, height: int, width: int, y_pitch: int, y_spacing: int,
    bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, x_ahead: int, y_ahead: int,
) -> None:  # fmt: skip
    taps, slopes, ceilings = as_ints(scratch), splat(slope), splat(ceiling)
    step, stride = x_spacing * x_pitch, (channels + LANES - 1) // LANES * LANES
    for line in range(job * job_lines, min(lines, (job + 1) * job_lines)):
        row, image = rows + line % height * (1 + 2 * size_y), x + line // height * x_height * x_width * x_pitch
        x_next, y_next = x + (line + 2) * x_height * x_width // height * x_pitch, y + (line + 1) * width * y_pitch
        for r in range(run_count):
            run, count = runs + r * (3 + 2 * size_x), 0
            for i in range(row[0]):
                for j in range(run[2]):
                    taps[count] = (row[1 + 2 * i] * x_width + run[3 + 2 * j]) * x_pitch
                    taps[count + 1] = (row[2 + 2 * i] * size_x + run[4 + 2 * j]) * stride
                    count += 2
            # Four pixels share each load of the weights. At a run's end, the spare ones repeat its last.
            for p in range(0, run[1], 4):
                last = run[1] - 1 - p
                p1, p2, p3, pixel = min(1, last), min(2, last), min(3, last), line * width + run[0] + p * y_spacing
                for c in range(0, channels, LANES):
                    lanes, source = channels - c, image + (p * step + c)
                    x_next, y_next = _fetch(x_next, x_ahead), _fetch(y_next, y_ahead)
                    s0 = s1 = s2 = s3 = load(bias, c, lanes) if given(bias) else splat(0)
                    for t in range(0, count, 2):
                        at, weight = source + taps[t], load(weights, taps[t + 1] + c)
                        s0 += weight * load(at, 0, lanes)
                        s1 += weight * load(at, p1 * step, lanes)
                        s2 += weight * load(at, p2 * step, lanes)
                        s3 += weight * load(at, p3 * step, lanes)
                    if given(addend):
                        at, gap = addend + (pixel * addend_pitch + c), y_spacing * addend_pitch
                        s0, s1 = s0 + load(at, 0, lanes), s1 + load(at, p1 * gap, lanes)
                        s2, s3 = s2 + load(at, p2 * gap, lanes), s3 + load(at, p3 * gap, lanes)
                    at, gap = y + (pixel * y_pitch + c), y_spacing * y_pitch
                    store(at, 0, rectify(s0, slopes, ceilings), lanes)
                    store(at, p1 * gap, rectify(s1, slopes, ceilings), lanes)
                    store(at, p2 * gap, rectify(s2, slopes, ceilings), lanes)
                    store(at, p3 * gap, rectify(s3, slopes, ceilings), lanes)


def _run(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, finish: Finish, turned: bool) -> None:
    images, height, width, channels = y.shape

    def by_tap(allocator: Allocator) -> np.ndarray:
        result = allocator((math.prod(window.size), ceil_div(channels, LANES) * LANES))
        copy(result[:, :channels], with_gain(weights, finish.gain).reshape(channels, -1).T)
        return result

    rows, runs = _tables((height, width), x.shape[1:3], window, turned)
    x_spacing, y_spacing = (1, window.stride[1]) if turned else (window.stride[1], 1)
    filters = derive(("depthwise", address(weights)), by_tap)
    job_lines = ceil_div(4096, width * channels)
    launch(
        _filter, ceil_div(images * height, job_lines), images * height, job_lines, rows, runs, len(runs), *window.size,
        x, *x.shape[1:3], pitch(x), x_spacing, filters, channels,
        y, height, width, pitch(y), y_spacing,
        finish.bias, finish.addend, 0 if finish.addend is None else pitch(finish.addend), *finish.rectifier,
        *(4 * LANES * each.size // y.size * (x.size + y.size > CACHED_FLOATS) for each in (x, y)),
        scratch=4 * math.prod(window.size),
    )  # fmt: skip


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, finish: Finish) -> None:
    _run(y, x, weights, window, finish, turned=False)


def backward_data(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, accumulate: bool) -> None:
    _run(dx, dy, weights, window, Finish(addend=dx if accumulate else None), turned=True)


@kernel
def _correlate(
    job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, runs: Ints, run_count: int,
    size_y: int, size_x: int,
    x: Floats, x_height: int, x_width: int, x_pitch: int, x_spacing: int, sums: Floats, channels: int,
    dy: Floats, height: int, width: int, dy_pitch: int,
) -> None:  # fmt: skip
    dy_ahead = (LANES + size_x - 1) // size_x
    x_ahead = min(16, dy_ahead * x_spacing * x_spacing)
    step, totals = x_spacing * x_pitch, sums + job * size_y * size_x * channels
    for line in range(job * job_lines, min(lines, (job + 1) * job_lines)):
        row, image = rows + line % height * (1 + 2 * size_y), x + line // height * x_height * x_width * x_pitch
        x_next, dy_next = x + (line + 2) * x_height * x_width // height * x_pitch, dy + (line + 1) * width * dy_pitch
        for r in range(run_count):
            run = runs + r * (3 + 2 * size_x)
            # Three rows of taps share each load of dy. Spare ones repeat the last, and store the same sum again.
            for i in range(0, row[0], 3):
                r0, r1, r2 = row + 2 * i, row + 2 * min(i + 1, row[0] - 1), row + 2 * min(i + 2, row[0] - 1)
                x0, x1, x2 = r0[1] * x_width * x_pitch, r1[1] * x_width * x_pitch, r2[1] * x_width * x_pitch
                t0, t1, t2 = r0[2] * size_x * channels, r1[2] * size_x * channels, r2[2] * size_x * channels
                for c in range(0, channels, LANES):
                    for j in range(run[2]):
                        lanes, total = channels - c, totals + (run[4 + 2 * j] * channels + c)
                        at, gradients = (
                            image + (run[3 + 2 * j] * x_pitch + c),
                            dy + ((line * width + run[0]) * dy_pitch + c),
                        )
                        s0 = s1 = s2 = splat(0)
                        for p in range(run[1]):
                            prefetch(x_next)
                            prefetch(dy_next)
                            x_next, dy_next = x_next + x_ahead, dy_next + dy_ahead
                            gradient = load(gradients, p * dy_pitch, lanes)
                            s0 += gradient * load(at, x0 + p * step, lanes)
                            s1 += gradient * load(at, x1 + p * step, lanes)
                            s2 += gradient * load(at, x2 + p * step, lanes)
                        s0, s1, s2 = (
                            s0 + load(total, t0, lanes),
                            s1 + load(total, t1, lanes),
                            s2 + load(total, t2, lanes),
                        )
                        store(total, t0, s0, lanes)
                        store(total, t1, s1, lanes)
                        store(total, t2, s2, lanes)


def backward_weights(dw: np.ndarray, dy: np.ndarray, x: np.ndarray, window: Window, add: bool) -> None:
    images, height, width, channels = dy.shape
    rows, runs = _tables((height, width), x.shape[1:3], window, False)
    job_lines = ceil_div(images * height, 4 * THREADS)
    sums = temporary((ceil_div(images * height, job_lines), math.prod(window.size), channels))
    fill(sums, 0)
    launch(
        _correlate, len(sums), images * height, job_lines, rows, runs, len(runs), *window.size,
        x, *x.shape[1:3], pitch(x), window.stride[1], sums, channels, dy, height, width, pitch(dy),
    )  # fmt: skip
    if not add:
        fill(dw, 0)
    add_sums(identity, dw.reshape(channels, -1).T, sums)
