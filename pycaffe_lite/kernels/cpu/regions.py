"""Pooling over the bins of regions of (N, C, H, W) arrays: the maximum, or R-FCN's position-sensitive average."""

import functools
from typing import Any

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, to_last
from pycaffe_lite.kernels.cpu.compiler import Kernel, inline
from pycaffe_lite.kernels.cpu.elementwise import fill
from pycaffe_lite.kernels.cpu.layout import as_pixels, copy, writing
from pycaffe_lite.kernels.cpu.memory import ALIGNMENT
from pycaffe_lite.kernels.cpu.pooling import LOWEST
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, load, splat, store
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import maximum, where

# Each region's image (R,), and the first and past-the-last row (R, h, 2) and column (R, w, 2) of its bins.
Bins = tuple[np.ndarray, np.ndarray, np.ndarray]


@functools.cache
def _forward(averages: bool) -> Kernel:
    def pool_regions(
        job: int, scratch: Floats, images: Ints, rows: Ints, columns: Ints, height: int, width: int, channels: int,
        y: Floats, y_pitch: int, x: Floats, x_pixels: int, x_width: int, x_pitch: int,
    ) -> None:  # fmt: skip
        # A job is one row of one region's bins. For averages, each bin of the grid has an image of its own.
        region, top, bottom = job // height, rows[2 * job], rows[2 * job + 1]
        for j in range(width):
            left, right = columns[2 * (region * width + j)], columns[2 * (region * width + j) + 1]
            n = (images[region] * height + job % height) * width + j if averages else images[region]
            image, area = x + n * x_pixels * x_pitch, (bottom - top) * (right - left)
            # Channels run innermost, so that memory is read in order.
            for c in range(0, channels, LANES):
                store(scratch, c, splat(0 if averages or area == 0 else LOWEST))
            for row in range(top, bottom):
                for at in range(row * x_width + left, row * x_width + right):
                    for c in range(0, channels, LANES):
                        value, so_far = load(image, at * x_pitch + c, channels - c), load(scratch, c)
                        store(scratch, c, so_far + value if averages else maximum(value, so_far))
            for c in range(0, channels, LANES):
                result = load(scratch, c) / max(area, 1) if averages else load(scratch, c)
                store(y, (job * width + j) * y_pitch + c, result, channels - c)

    return Kernel(pool_regions, averages)


@inline
def _place_of_maximum(
    x: Floats, x_width: int, x_pitch: int, lanes: int, top: int, bottom: int, left: int, right: int
) -> Vector:
    largest, place = splat(LOWEST), splat(-1)
    for row in range(top, bottom):
        for at in range(row * x_width + left, row * x_width + right):
            value = load(x, at * x_pitch, lanes)
            place, largest = where(value > largest, at, place), maximum(value, largest)
    return place


@functools.cache
def _backward(averages: bool) -> Kernel:
    def unpool_regions(
        job: int, scratch: Floats, images: Ints, rows: Ints, columns: Ints, height: int, width: int, channels: int,
        dy: Floats, y_pitch: int, dx: Floats, x_pixels: int, x_width: int, dx_pitch: int,
        regions: int, x: Floats, x_pitch: int,
    ) -> None:  # fmt: skip
        # Regions overlap, so a job owns some channels or, for averages, the images of one bin of the grid.
        first, last = (0, channels) if averages else (job * ALIGNMENT, min(channels, (job + 1) * ALIGNMENT))
        first_bin, last_bin = (job, job + 1) if averages else (0, height * width)
        for region in range(regions):
            for cell in range(first_bin, last_bin):
                i, j = region * height + cell // width, region * width + cell % width
                top, bottom, left, right = rows[2 * i], rows[2 * i + 1], columns[2 * j], columns[2 * j + 1]
                n = images[region] * height * width + cell if averages else images[region]
                image, gradients = dx + n * x_pixels * dx_pitch, dy + (region * height * width + cell) * y_pitch
                for c in range(first, last, LANES):
                    lanes = min(LANES, last - c)
                    if averages:
                        share = load(gradients, c, lanes) / ((bottom - top) * (right - left))
                        for row in range(top, bottom):
                            for at in range(row * x_width + left, row * x_width + right):
                                store(image, at * dx_pitch + c, load(image, at * dx_pitch + c, lanes) + share, lanes)
                    else:
                        source = x + (n * x_pixels * x_pitch + c)
                        store(scratch, 0, _place_of_maximum(source, x_width, x_pitch, lanes, top, bottom, left, right))
                        for lane in range(lanes):
                            if scratch[lane] >= 0:
                                image[int(scratch[lane]) * dx_pitch + c + lane] += gradients[c + lane]

    return Kernel(unpool_regions, averages)


def _arguments(bins: Bins, y: np.ndarray, x: np.ndarray) -> list[Any]:
    return [*map(table, bins), *y.shape[1:], y, pitch(y), x, x.shape[-3] * x.shape[-2], x.shape[-2], pitch(x)]


def _pool(averages: bool, y: np.ndarray, pixels: np.ndarray, bins: Bins) -> None:
    with writing(to_last(y)) as y:
        launch(_forward(averages), len(y) * y.shape[1], *_arguments(bins, y, pixels), scratch=y.shape[3] + LANES)


def _by_bin(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(N, C * h * w, H, W) seen as (N, h, w, H, W, C)."""
    return x.reshape(len(x), *y.shape[1:], *x.shape[2:]).transpose(0, 2, 3, 4, 5, 1)


def max_pool_regions(y: np.ndarray, x: np.ndarray, bins: Bins) -> None:
    """An empty bin gives 0."""
    _pool(False, y, as_pixels(to_last(x)), bins)


def max_pool_regions_backward(dx: np.ndarray, dy: np.ndarray, x: np.ndarray, bins: Bins) -> None:
    """Each bin's gradient goes to its first maximum."""
    dy, x = as_pixels(to_last(dy)), as_pixels(to_last(x))
    with writing(to_last(dx)) as dx:
        fill(dx, 0)
        jobs = ceil_div(dx.shape[3], ALIGNMENT)
        launch(_backward(False), jobs, *_arguments(bins, dy, dx), len(dy), x, pitch(x), scratch=LANES)


def average_pool_regions(y: np.ndarray, x: np.ndarray, bins: Bins) -> None:
    """Bin (i, j) of channel c is taken from x's channel (c * h + i) * w + j. An empty bin gives 0."""
    images = np.empty(_by_bin(x, y).shape, np.float32)
    copy(images, _by_bin(x, y))
    _pool(True, y, images, bins)


def average_pool_regions_backward(dx: np.ndarray, dy: np.ndarray, bins: Bins) -> None:
    images, pixels = np.zeros(_by_bin(dx, dy).shape, np.float32), as_pixels(to_last(dy))
    launch(_backward(True), dy.shape[2] * dy.shape[3], *_arguments(bins, pixels, images), len(dy), None, 0)
    copy(_by_bin(dx, dy), images)
