"""Kernels that work across the channels of each pixel, which are the last axis."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch
from pycaffe_lite.kernels.cpu.compiler import Kernel, kernel
from pycaffe_lite.kernels.cpu.layout import as_pixels, writing
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, first_lanes, load, max_of_lanes, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import exp, maximum, where

LOWEST = float(np.finfo(np.float32).min)


@kernel
def _softmax(
    job: int, scratch: Floats, pixels: int, job_pixels: int, channels: int, y: Floats, y_pitch: int,
    x: Floats, x_pitch: int
) -> None:  # fmt: skip
    for pixel in range(job * job_pixels, min(pixels, (job + 1) * job_pixels)):
        source, target = x + pixel * x_pitch, y + pixel * y_pitch
        largest, total = splat(LOWEST), splat(0)
        for c in range(0, channels, LANES):
            largest = maximum(where(first_lanes(channels - c), load(source, c, channels - c), LOWEST), largest)
        largest = max_of_lanes(largest)
        for c in range(0, channels, LANES):
            power = where(first_lanes(channels - c), exp(load(source, c, channels - c) - largest), 0)
            store(scratch, c, power)
            total += power
        total = sum_of_lanes(total)
        for c in range(0, channels, LANES):
            store(target, c, load(scratch, c) / total, channels - c)


@kernel
def _neighbour_sums(
    job: int, scratch: Floats, pixels: int, job_pixels: int, channels: int, y: Floats, y_pitch: int,
    x: Floats, x_pitch: int,
    size: int,
) -> None:  # fmt: skip
    # Rows are first copied between zeros. Reading one straight after writing it would stall on the unaligned loads.
    first, row = job * job_pixels, channels + size + LANES
    count = min(job_pixels, pixels - first)
    for i in range(0, count * row + size, LANES):
        store(scratch, i, splat(0))
    for p in range(count):
        for c in range(0, channels, LANES):
            store(scratch, p * row + size // 2 + c, load(x, (first + p) * x_pitch + c, channels - c))
    for p in range(count):
        for c in range(0, channels, LANES):
            total = splat(0)
            for k in range(size):
                total += load(scratch, p * row + c + k)
            store(y, (first + p) * y_pitch + c, total, channels - c)


def _by_pixel(function: Kernel, y: np.ndarray, x: np.ndarray, *args: int) -> None:
    if not y.size:
        return
    x, channels, pixels = as_pixels(x), x.shape[-1], math.prod(x.shape[:-1])
    row = channels + sum(args) + LANES
    job_pixels = ceil_div(4096, row)
    with writing(y) as y:
        launch(
            function, ceil_div(pixels, job_pixels), pixels, job_pixels, channels, y, pitch(y), x, pitch(x), *args,
            scratch=(job_pixels + 2) * row,
        )  # fmt: skip


def softmax(y: np.ndarray, x: np.ndarray) -> None:
    _by_pixel(_softmax, y, x)


def neighbour_sums(y: np.ndarray, x: np.ndarray, size: int) -> None:
    """Each channel's sum with the `size // 2` on either side of it."""
    _by_pixel(_neighbour_sums, y, x, min(size, 2 * x.shape[-1] + 1))
