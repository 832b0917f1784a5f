"""Resizing arrays of floats with splines, to the values that scikit-image and SciPy give."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from pycaffe_lite.kernels.pixel_grid import pixel_centres

ROWS_AT_A_TIME = 8  # of a resized picture, whose sources then stay in the cache

# For each new row, the old rows that it is a weighted sum of, and their weights.
Taps = tuple[np.ndarray, np.ndarray]


def resize_planes(
    x: np.ndarray, size: Sequence[int], taps: Callable[[int, int, int], Taps], order: int, beyond: float
) -> np.ndarray:
    """For float32 (height, width, channels). The weight that a row's taps lack goes to the value `beyond` the edges."""
    for length in size:
        indices, weights = taps(len(x), length, order)
        rows, flat = np.empty((length, x[0].size), np.float32), x.reshape(len(x), -1)
        for part in (slice(first, first + ROWS_AT_A_TIME) for first in range(0, length, ROWS_AT_A_TIME)):
            np.einsum("rt,rtc->rc", weights[part].astype(np.float32), flat[indices[part]], out=rows[part])
        rows += (beyond * (1 - weights.sum(1, keepdims=True))).astype(np.float32)
        x = _swap_rows_and_columns(rows.reshape(length, *x.shape[1:]))
    return x


def apply_taps(x: np.ndarray, axis: int, taps: Taps, mode: str, cval: float) -> np.ndarray:
    indices, weights = taps
    before, after = max(0, -indices.min()), max(0, indices.max() + 1 - x.shape[axis])
    widths, fill = [(0, 0)] * (x.ndim - 1) + [(before, after)], {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(np.moveaxis(x, axis, -1), widths, mode, **fill)  # type: ignore[call-overload]
    if indices.shape[1] == 1:  # the nearest value, in any type
        return np.moveaxis(padded[..., indices[:, 0] + before], -1, axis)
    total = sum(padded[..., index + before] * weight for index, weight in zip(indices.T, weights.T))
    return np.moveaxis(np.asarray(total, x.dtype), -1, axis)


def _swap_rows_and_columns(x: np.ndarray) -> np.ndarray:
    """Moves whole pixels, which numpy does far sooner than their channels one by one."""
    pixels = x.view(f"V{x.itemsize * x.shape[2]}")
    return np.ascontiguousarray(pixels.swapaxes(0, 1)).view(x.dtype)


@functools.lru_cache(64)
def centre_taps(old: int, new: int, order: int) -> Taps:
    def inside(indices: np.ndarray, weights: np.ndarray) -> Taps:
        return indices, weights * ((indices >= 0) & (indices < old))

    indices, weights = inside(*interpolation_taps(pixel_centres(old, new), order))
    if old > new:
        indices, weights = inside(*_after_filter(indices, weights, _gaussian((old / new - 1) / 2)))
    return indices.clip(0, old - 1), weights


def smoothing_taps(length: int, sigma: float) -> Taps:
    return _after_filter(*_spline_taps(np.arange(length, dtype=float), 0), _gaussian(sigma))


def _gaussian(sigma: float) -> np.ndarray:
    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def corner_taps(old: int, new: int, order: int) -> Taps:
    indices, weights = interpolation_taps(np.linspace(0, old - 1, new), order)
    indices %= max(2 * (old - 1), 1)  # mirrored about the first and the last row
    return np.minimum(indices, 2 * (old - 1) - indices), weights


def interpolation_taps(positions: np.ndarray, order: int) -> Taps:
    taps = _spline_taps(positions, order)
    if order < 2:
        return taps
    # A higher spline blurs the samples, so its inverse comes first. That has died away 32 samples out.
    blur = _spline_taps(np.zeros(1), order)[1][0]
    return _after_filter(*taps, np.fft.fftshift(np.fft.irfft(1 / np.abs(np.fft.rfft(blur, 65)), 65)))


def _spline_taps(positions: np.ndarray, order: int) -> Taps:
    """The B-spline's values, by Cox and de Boor's recursion."""
    first, fraction = np.divmod(positions[:, None] + (1 - order) / 2, 1)
    weights = np.ones_like(fraction)
    for degree in range(1, order + 1):
        tap, padded = np.arange(degree + 1), np.pad(weights, [(0, 0), (1, 1)])
        weights = ((fraction + degree - tap) * padded[:, :-1] + (tap + 1 - fraction) * padded[:, 1:]) / degree
    return first.astype(int) + np.arange(order + 1), weights


def _after_filter(indices: np.ndarray, weights: np.ndarray, kernel: np.ndarray) -> Taps:
    """The taps that do the same as filtering with a symmetric kernel first."""
    weights = np.array([np.convolve(row, kernel) for row in weights])
    return indices[:, :1] - len(kernel) // 2 + np.arange(weights.shape[1]), weights
