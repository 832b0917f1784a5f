"""Max and average pooling over (N, C, H, W) arrays."""

import functools
import math
from typing import Any

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, to_last
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.emit import LOWEST
from pycaffe_lite.kernels.cpu.layout import as_pixels, writing
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, load, pointer_to, prefetch, splat, store
from pycaffe_lite.kernels.cpu.target import JOB_ELEMENTS, LANES, THREADS
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.kernels.scalar import maximum, where

AVERAGE, MAX, MAX_AND_PLACE = range(3)


@functools.lru_cache(256)
def _spans(size: int, count: int, window: Window, axis: int) -> np.ndarray:
    """For each output index: its window's first and last index in the image, and its length in the padded image."""
    pad = window.pad[axis]
    starts = np.arange(count) * window.stride[axis] - pad
    ends = np.minimum(starts + window.size[axis], size + pad)
    return table(np.stack([starts.clip(0, size), ends.clip(0, size), np.maximum(ends - starts, 1)], 1))


@functools.cache
def _forward(mode: int, Values: Any) -> Kernel:
    def pool(
        job: int, scratch: Floats, lines: int, job_lines: int, rows: Ints, columns: Ints, channels: int,
        job_channels: int,
        x: Values, x_height: int, x_width: int, x_pitch: int, y: Values, height: int, width: int, y_pitch: int,
        places: Floats, places_pitch: int,
    ) -> None:  # fmt: skip
        slices = (channels + job_channels - 1) // job_channels
        first_line, first = job // slices * job_lines, job % slices * job_channels
        for line in range(first_line, min(lines, first_line + job_lines)):
            row, image = rows + line % height * 3, x + line // height * x_height * x_width * x_pitch
            top, bottom = row[0], row[1]
            ahead = (bottom - top) * x_width * x_pitch
            for j in range(width):
                left, right, pixel = columns[3 * j], columns[3 * j + 1], line * width + j
                empty = top >= bottom or left >= right
                for c in range(first, min(channels, first + job_channels), LANES):
                    lanes, result, place = channels - c, splat(0 if mode == AVERAGE or empty else LOWEST), splat(-1)
                    for i in range(top, bottom):
                        for at in range(i * x_width + left, i * x_width + right):
                            prefetch(image + (at * x_pitch + c + ahead))
                            value = load(image, at * x_pitch + c, lanes)
                            if mode == MAX_AND_PLACE:
                                place = where(value > result, at, place)
                            result = result + value if mode == AVERAGE else maximum(value, result)
                    if mode == AVERAGE:
                        result /= row[2] * columns[3 * j + 2]
                    store(y, pixel * y_pitch + c, result, lanes)
                    if mode == MAX_AND_PLACE:
                        store(places, pixel * places_pitch + c, place, lanes)

    return Kernel(pool, (mode, str(Values)))


@functools.cache
def _backward(mode: int) -> Kernel:
    def unpool(
        job: int, scratch: Floats, bands: int, rows: Ints, columns: Ints, channels: int,
        dx: Floats, x_height: int, x_width: int, x_pitch: int, dy: Floats, height: int, width: int, y_pitch: int,
        places: Floats, places_pitch: int,
    ) -> None:  # fmt: skip
        # A job owns a band of dx's rows. It clears each just before the first window that adds to it.
        n, band = job // bands, job % bands
        cleared, end = x_height * band // bands, x_height * (band + 1) // bands
        start, image = cleared, dx + n * x_height * x_width * x_pitch
        for i in range(height + 1):
            top, bottom = (max(start, rows[3 * i]), min(end, rows[3 * i + 1])) if i < height else (end, end)
            for at in range(cleared * x_width, bottom * x_width):
                for c in range(0, channels, LANES):
                    store(image, at * x_pitch + c, splat(0), channels - c)
            cleared = max(cleared, bottom)
            for j in range(width if top < bottom else 0):
                left, right, pixel = columns[3 * j], columns[3 * j + 1], (n * height + i) * width + j
                for c in range(0, channels, LANES):
                    lanes = channels - c
                    gradient = place = load(dy, pixel * y_pitch + c, lanes)
                    if mode == AVERAGE:
                        gradient /= rows[3 * i + 2] * columns[3 * j + 2]
                    else:
                        place = load(places, pixel * places_pitch + c, lanes)
                    for row in range(top, bottom):
                        for at in range(row * x_width + left, row * x_width + right):
                            part = gradient if mode == AVERAGE else where(place == at, gradient, 0)
                            store(image, at * x_pitch + c, load(image, at * x_pitch + c, lanes) + part, lanes)

    return Kernel(unpool, mode)


def _geometry(x: np.ndarray, y: np.ndarray, window: Window) -> list[np.ndarray]:
    return [_spans(x.shape[1 + axis], y.shape[1 + axis], window, axis) for axis in (0, 1)]


def _pool(mode: int, y: np.ndarray, x: np.ndarray, window: Window, places: np.ndarray | None = None) -> None:
    if not y.size:
        return
    x = as_pixels(to_last(x))
    with writing(to_last(y)) as y:
        images, height, width, channels = y.shape
        lines, line_size = images * height, width * channels * window.size[0] * window.size[1]
        job_lines, job_channels = ceil_div(JOB_ELEMENTS, line_size), channels
        if lines < 2 * THREADS and line_size > JOB_ELEMENTS:
            job_channels = ceil_div(channels, 2 * THREADS * LANES) * LANES
        launch(
            _forward(mode, pointer_to(x)), ceil_div(lines, job_lines) * ceil_div(channels, job_channels),
            lines, job_lines,
            *_geometry(x, y, window), channels, job_channels, x, *x.shape[1:3], pitch(x), y, height, width, pitch(y),
            places, 0 if places is None else pitch(places),
        )  # fmt: skip


def _unpool(mode: int, dx: np.ndarray, dy: np.ndarray, window: Window, places: np.ndarray | None = None) -> None:
    dy = as_pixels(to_last(dy))
    with writing(to_last(dx)) as dx:
        bands = min(dx.shape[1], ceil_div(4 * THREADS, max(1, len(dx))))
        launch(
            _backward(mode), len(dx) * bands, bands, *_geometry(dx, dy, window), dx.shape[3],
            dx, *dx.shape[1:3], pitch(dx), dy, *dy.shape[1:3], pitch(dy), places,
            0 if places is None else pitch(places),
        )  # fmt: skip


def max_pool(y: np.ndarray, x: np.ndarray, window: Window, places: np.ndarray | None = None) -> None:
    """`places` takes row * width + column of each maximum: the first one, on a tie. A window outside gives 0."""
    if places is None:
        _pool(MAX, y, x, window)
        return
    with writing(to_last(places)) as places:
        _pool(MAX_AND_PLACE, y, x, window, places)


def max_pool_backward(dx: np.ndarray, dy: np.ndarray, window: Window, places: np.ndarray) -> None:
    _unpool(MAX_AND_PLACE, dx, dy, window, as_pixels(to_last(places)))


def average_pool(y: np.ndarray, x: np.ndarray, window: Window) -> None:
    """Divides by the window's area within the padded image."""
    if y.shape[2:] == (1, 1) and window.size == x.shape[2:] and not any(window.pad):  # this reads x in its own order
        fill(y, 0)
        add_sums(multiply, y, x, 1 / math.prod(window.size))
    else:
        _pool(AVERAGE, y, x, window)


def average_pool_backward(dx: np.ndarray, dy: np.ndarray, window: Window) -> None:
    _unpool(AVERAGE, dx, dy, window)
