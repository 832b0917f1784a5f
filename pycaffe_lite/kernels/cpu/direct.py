"""Convolution of any rank, stride, dilation and grouping, as matrix products over tables of pixel offsets.

Images are (N, ..., C) with a pitch, and weights (outputs, ..., inputs / groups).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, pitch, temporary
from pycaffe_lite.kernels.cpu import matmul
from pycaffe_lite.kernels.cpu.balance import balance
from pycaffe_lite.kernels.cpu.block import has_quicker_tiles
from pycaffe_lite.kernels.cpu.elementwise import apply, fill
from pycaffe_lite.kernels.cpu.layout import copy, dense, padded
from pycaffe_lite.kernels.cpu.matmul import Rows, pack, panel_columns, rows_of, split
from pycaffe_lite.kernels.cpu.outer_products import outer_products
from pycaffe_lite.kernels.cpu.program import table
from pycaffe_lite.kernels.cpu.target import THREADS
from pycaffe_lite.kernels.formulas import add, multiply
from pycaffe_lite.kernels.geometry import Finish, Window

Sizes = tuple[int, ...]


def with_gain(weights: np.ndarray, gain: np.ndarray | None) -> np.ndarray:
    """Contiguous weights, each output's multiplied by its gain."""
    if gain is None:
        return dense(weights)
    scaled = temporary(weights.shape)
    apply(multiply, scaled, weights, gain.reshape(-1, *[1] * (weights.ndim - 1)))
    return scaled


@functools.lru_cache(256)
def _grid(image: Sizes, counts: Sizes, strides: Sizes) -> np.ndarray:
    """The numbers, in an image of this size, of the pixels of an evenly spaced grid."""
    if counts == image and set(strides) <= {1}:
        return matmul.counting(math.prod(image))
    numbers = np.zeros(1, np.int64)
    for size, count, stride in zip(image, counts, strides):
        numbers = (numbers[:, None] * size + np.arange(count) * stride).ravel()
    return numbers


def _padded_size(x: np.ndarray, y: np.ndarray, window: Window) -> Sizes:
    """The size of an image that holds x after its leading pad, and every window of y."""
    axes = zip(x.shape[1:-1], y.shape[1:-1], window.stride, window.pad, window.extent)
    return tuple(max(size + pad, (count - 1) * stride + extent) for size, count, stride, pad, extent in axes)


def windows_of(x: np.ndarray, y: np.ndarray, window: Window, depth: int) -> Rows:
    """The matrix with a row for each pixel of y: `depth` channels of each pixel in its window on x, already padded."""
    image, step = x.shape[1:-1], pitch(x)
    pixels = _grid(x.shape[:-1], y.shape[:-1], (1, *window.stride))
    taps = _grid(image, window.size, window.dilation)
    if window.size and step == depth and window.dilation[-1] == 1:  # neighbours make one longer tap
        taps, depth = taps[:: window.size[-1]], depth * window.size[-1]
    return Rows(x, step, pixels, depth, taps * step)


def padded_for(x: np.ndarray, y: np.ndarray, window: Window, value: float = 0) -> np.ndarray:
    size = _padded_size(x, y, window)
    return x if size == x.shape[1:-1] else padded(x, window.pad, size, value)


class Packed(NamedTuple):
    panels: np.ndarray
    facts: np.ndarray | None  # if they are balanced


def _with_facts(allocator: Allocator, matrices: np.ndarray) -> Packed:
    """From (groups, ..., depth, columns)."""
    panels, is_balanced = pack(matrices, allocator), len(matrices) == 1 and has_quicker_tiles(*matrices.shape[-2:])
    return Packed(panels, balance(panels, allocator) if is_balanced else None)


def _packed(allocator: Allocator, weights: np.ndarray, gain: np.ndarray | None, groups: int) -> Packed:
    return _with_facts(allocator, with_gain(weights, gain).reshape(groups, len(weights) // groups, -1).swapaxes(1, 2))


def _packed_by_tap(allocator: Allocator, weights: np.ndarray, groups: int, taps: int) -> Packed:
    return _with_facts(allocator, dense(weights).reshape(groups, len(weights) // groups, taps, -1).swapaxes(1, 2))


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, window: Window, groups: int, finish: Finish) -> None:
    outputs, inputs = len(weights) // groups, weights.shape[-1]
    columns = panel_columns(outputs, tuple((g * inputs, g * outputs) for g in range(groups)))
    windows = windows_of(padded_for(x, y, window), y, window, inputs)
    panels, facts = derive(_packed, weights, finish.gain, groups)
    matmul.multiply(rows_of(y), windows, panels, columns, finish, None, facts)


def backward_weights(dw: np.ndarray, dy: np.ndarray, x: np.ndarray, window: Window, groups: int, add: bool) -> None:
    windows = windows_of(padded_for(x, dy, window), dy, window, dw.shape[-1])
    outer_products(dw.reshape(len(dw), -1), dy, windows, add, groups)


def backward_data(
    dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, window: Window, groups: int, accumulate: bool
) -> None:
    """The forward product transposed: each pixel of dy adds a row to its window on dx."""
    outputs, inputs = len(weights) // groups, weights.shape[-1]
    size = _padded_size(dx, dy, window)
    target = dx if size == dx.shape[1:-1] else temporary((len(dx), *size, dx.shape[-1]))
    windows = windows_of(target, dy, window, inputs)
    taps = windows.taps.tolist()
    a, (b, facts) = rows_of(dy)._replace(depth=outputs), derive(_packed_by_tap, weights, groups, len(taps))
    columns = panel_columns(windows.depth, tuple((g * outputs, g * inputs + t) for g in range(groups) for t in taps))
    overlap = any(extent > stride for extent, stride in zip(window.extent, window.stride))
    covered = not overlap and len(a.nth) * math.prod(window.size) == math.prod(target.shape[:-1])
    keep = accumulate and target is dx
    if not (covered or keep):
        fill(target, 0)
    finish = Finish(addend=target if overlap or keep else None)
    for jobs in _bands(dy.shape[:-1], window, len(columns)) if overlap else [None]:
        matmul.multiply(windows, a, b, columns, finish, jobs, facts)
    if target is not dx:
        inside = target[(slice(None), *(slice(pad, pad + n) for pad, n in zip(window.pad, dx.shape[1:])))]
        if accumulate:
            apply(add, dx, dx, inside)
        else:
            copy(dx, inside)


@functools.lru_cache(256)
def _bands(shape: Sizes, window: Window, panels: int) -> list[np.ndarray]:
    """Launches in which no two jobs add to the same pixel: whole images, or else the even bands of rows and the odd."""
    images, height, row = shape[0], shape[1], math.prod(shape[2:])
    if images >= 2 * THREADS and height * row <= 1024:
        groups = split(images, max(2 * THREADS, images * height * row // 192))
        return [table([(first * height * row, last * height * row, 0, panels) for first, last in groups])]
    least = ceil_div(window.extent[0], window.stride[0])
    count = max(2 * THREADS, images * height * row // 192)
    bands = split(images * height, min(count + -count % (2 * THREADS), images * height // least))
    jobs = [(first * row, last * row, 0, panels) for first, last in bands]
    return [table(jobs[0::2]), table(jobs[1::2])]
