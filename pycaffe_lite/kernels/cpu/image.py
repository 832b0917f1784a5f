"""Resizing 8-bit pictures, in the fixed-point arithmetic that gives OpenCV's values."""

import functools

import numpy as np

from pycaffe_lite.kernels.cpu.compiler import inline, kernel
from pycaffe_lite.kernels.cpu.program import run_here, table
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints, as_ints
from pycaffe_lite.kernels.pixel_grid import pixel_centres

ONE = 1 << 11  # a weight of 1
FIELD = 21  # bits for a byte times a weight


@inline
def _pixel(at: Bytes, second: int, third: int) -> int:
    return np.int64(at[0]) | np.int64(at[second]) << FIELD | np.int64(at[third]) << 2 * FIELD  # type: ignore[return-value]


@inline
def _blend_across(sums: Ints, row: Bytes, second: int, third: int, columns: Ints, width: int) -> None:
    for x in range(width):
        left, right = _pixel(row + columns[3 * x], second, third), _pixel(row + columns[3 * x + 1], second, third)
        sums[x] = left * ONE + (right - left) * columns[3 * x + 2]


@kernel
def _resize(
    job: int, scratch: Floats, target: Bytes, source: Bytes, planes: int, plane_step: int,
    rows: Ints, height: int, columns: Ints, width: int,
) -> None:  # fmt: skip
    """Up to three planes, whose sums share a word, so that one multiplication serves them all."""
    second, third = min(1, planes - 1) * plane_step, min(2, planes - 1) * plane_step
    upper, lower = as_ints(scratch), as_ints(scratch) + width
    for y in range(height):
        if y and rows[3 * y] == rows[3 * y - 2]:  # the last lower row is this one's upper
            upper, lower = lower, upper
        else:
            _blend_across(upper, source + rows[3 * y], second, third, columns, width)
        _blend_across(lower, source + rows[3 * y + 1], second, third, columns, width)
        down = np.int32(rows[3 * y + 2])
        for plane in range(planes):
            out, shift = target + (plane * height + y) * width, plane * FIELD + 4
            for x in range(width):
                top, bottom = upper[x] >> shift & 0x7FFF, lower[x] >> shift & 0x7FFF
                out[x] = ((top * (ONE - down) >> 16) + (bottom * down >> 16) + 2) >> 2


@functools.lru_cache(64)
def _taps(old: int, new: int, step: int) -> np.ndarray:
    """For each new pixel: the offsets of the two old ones round its centre, and the weight of the second."""
    centres = pixel_centres(old, new).astype(np.float32)
    first = np.floor(centres)
    neighbours = np.clip(first.astype(np.int64)[:, None] + (0, 1), 0, old - 1)
    return table(np.column_stack([neighbours * step, np.rint((centres - first) * ONE)]))


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Half-pixel bilinear, for a uint8 (channels, height, width) array of any strides. Runs on the calling thread."""
    if image.dtype != np.uint8 or not image.size:
        raise ValueError(f"cannot resize a {image.dtype} image of shape {image.shape}")
    result = np.empty((len(image), height, width), np.uint8)
    rows, columns = _taps(image.shape[1], height, image.strides[1]), _taps(image.shape[2], width, image.strides[2])
    for first in range(0, len(image), 3):
        planes = image[first : first + 3]
        source = planes, len(planes), planes.strides[0]
        run_here(_resize, 1, result[first:], *source, rows, height, columns, width, scratch=4 * width)
    return result
