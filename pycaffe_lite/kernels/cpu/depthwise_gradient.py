"""The weight gradient of a depthwise convolution."""

import functools
import itertools
import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, temporary
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.depthwise import axis_taps, row_table, tap_entry
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, load, prefetch, splat, store
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.geometry import Window


@functools.lru_cache(256)
def _runs(width: int, x_width: int, window: Window) -> np.ndarray:
    """For each run of columns that use the same taps: its first column, its length, and that column's taps."""
    runs, columns = [], [(j, axis_taps(j, x_width, window, 1, False)) for j in range(width)]
    for _, group in itertools.groupby(columns, key=lambda column: [tap[1] for tap in column[1]]):
        (first, taps), *others = group
        runs.append([first, 1 + len(others), *tap_entry(taps, window.size[1])])
    return table(runs)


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
    rows, runs = row_table(height, x.shape[1], window, False), _runs(width, x.shape[2], window)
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
