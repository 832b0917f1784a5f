"""Choosing the levels that stand for a blob's values, and for a layer's weights."""

import numpy as np

from pycaffe_lite.kernels.geometry import Grid

DROPPED_BITS = 17  # of a float. The rest name its bin, so bins are under 2% wide at any size and no range is needed.
BINS = 1 << (32 - DROPPED_BITS)
FRACTIONS = np.geomspace(1, 1 / 32, 48)  # of the extreme values, to try as the ends of a range
MOST_WEIGHT = 127


def histogram(values: np.ndarray) -> np.ndarray:
    return np.bincount(values.ravel("K").view(np.uint32) >> DROPPED_BITS, minlength=BINS)


def grid_between(low: float, high: float, symmetric: bool) -> Grid:
    if symmetric:
        return Grid(float(np.float32(max(-low, high) / 127)), 128, 1, 255)
    step = float(np.float32((high - low) / 255))
    return Grid(step, round(-low / step))


def best_grid(counts: np.ndarray, symmetric: bool) -> Grid:
    """The one with the least squared error, from rounding and from clipping, on a histogram's values."""
    bins = np.flatnonzero(counts)
    values = ((bins << DROPPED_BITS) | 1 << (DROPPED_BITS - 1)).astype(np.uint32).view(np.float32).astype(float)
    values[np.abs(values) < 1e-20] = 0
    low, high, weights = values.min(initial=0), values.max(initial=0), counts[bins]
    if low == high:
        return grid_between(0, 1, symmetric)

    def error(ends: tuple[float, float]) -> float:
        step, zero, lowest, highest = grid_between(*ends, symmetric)
        clipped = values.clip(step * (lowest - zero), step * (highest - zero))
        return weights @ ((values - clipped) ** 2 + np.minimum(values**2, step**2 / 12))

    ends = min(((low * fraction, high * fraction) for fraction in FRACTIONS), key=error)
    ends = min(((low * fraction, ends[1]) for fraction in FRACTIONS), key=error)
    ends = min(((ends[0], high * fraction) for fraction in FRACTIONS), key=error)
    return grid_between(*ends, symmetric)


def rounded_weights(by_output: np.ndarray, least_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a matrix, each on a grid of its own, and the steps of those grids."""
    steps = np.maximum(np.abs(by_output).max(axis=1) / MOST_WEIGHT, least_steps).astype(np.float32)
    return np.rint(by_output / steps[:, None]) * steps[:, None], steps


def rounded(values: np.ndarray, grid: Grid) -> np.ndarray:
    return np.rint(values / grid.step).clip(grid.low - grid.zero, grid.high - grid.zero) * grid.step
