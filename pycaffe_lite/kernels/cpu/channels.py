"""Kernels that work across the channels of each pixel, which are the last axis."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch
from pycaffe_lite.kernels.cpu.compiler import Kernel, kernel
from pycaffe_lite.kernels.cpu.emit import LOWEST
from pycaffe_lite.kernels.cpu.layout import as_pixels, writing
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, first_lanes, given, load, max_of_lanes, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import exp, maximum, sqrt, where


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
def _layer_norm(
    job: int, scratch: Floats, pixels: int, job_pixels: int, channels: int, y: Floats, y_pitch: int,
    x: Floats, x_pitch: int, gain: Floats, bias: Floats, eps: float,
) -> None:  # fmt: skip
    # Each step runs over all the job's pixels, so that the long waits of their sums and roots overlap.
    first, weight = job * job_pixels, splat(1 / channels)
    count, scales = min(job_pixels, pixels - first), scratch + job_pixels * LANES
    for p in range(count):
        source, total = x + (first + p) * x_pitch, splat(0)
        for c in range(0, channels, LANES):
            total += load(source, c, channels - c)
        store(scratch, p * LANES, sum_of_lanes(total) * weight)
    for p in range(count):
        source, mean, total = x + (first + p) * x_pitch, load(scratch, p * LANES), splat(0)
        for c in range(0, channels, LANES):
            centred = where(first_lanes(channels - c), load(source, c, channels - c) - mean, 0)
            total += centred * centred
        store(scales, p * LANES, 1 / sqrt(sum_of_lanes(total) * weight + eps))
    for p in range(count):
        source, target = x + (first + p) * x_pitch, y + (first + p) * y_pitch
        mean, scale = load(scratch, p * LANES), load(scales, p * LANES)
        for c in range(0, channels, LANES):
            lanes = channels - c
            value = (load(source, c, lanes) - mean) * scale
            if given(gain):
                value = value * load(gain, c, lanes) + load(bias, c, lanes)
            store(target, c, value, lanes)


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


def _by_pixel(function: Kernel, y: np.ndarray, x: np.ndarray, *args: object, margin: int = 0) -> None:
    if not y.size:
        return
    x, channels, pixels = as_pixels(x), x.shape[-1], math.prod(x.shape[:-1])
    row = channels + margin + 2 * LANES
    job_pixels = ceil_div(4096, row)
    with writing(y) as y:
        launch(
            function, ceil_div(pixels, job_pixels), pixels, job_pixels, channels, y, pitch(y), x, pitch(x), *args,
            scratch=(job_pixels + 2) * row,
        )  # fmt: skip


def softmax(y: np.ndarray, x: np.ndarray) -> None:
    _by_pixel(_softmax, y, x)


def layer_norm(y: np.ndarray, x: np.ndarray, gain: np.ndarray | None, bias: np.ndarray | None, eps: float) -> None:
    """(x - mean) / sqrt(variance + eps) * gain + bias. The gain and the bias are dense vectors, or both None."""
    _by_pixel(_layer_norm, y, x, gain, bias, eps)


def neighbour_sums(y: np.ndarray, x: np.ndarray, size: int) -> None:
    """Each channel's sum with the `size // 2` on either side of it."""
    size = min(size, 2 * x.shape[-1] + 1)
    _by_pixel(_neighbour_sums, y, x, size, margin=size)
