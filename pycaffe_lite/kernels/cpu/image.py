"""Resizing 8-bit pictures, in the fixed-point arithmetic that gives OpenCV's values."""

import functools

import numpy as np

from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.program import run_here, table
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints, as_ints
from pycaffe_lite.kernels.pixel_grid import pixel_centres

ONE = 1 << 11  # a weight of 1


@kernel
def _resize_row(
    job: int, scratch: Floats, target: Bytes, source: Bytes, planes: int, plane_step: int,
    rows: Ints, height: int, columns: Ints, width: int,
) -> None:  # fmt: skip
    """A row of every plane, since a decoded picture has its colours side by side and may not fit the cache."""
    row = rows + 3 * job
    upper, lower, down = source + row[0], source + row[1], np.int32(row[2])
    # Both rows' sums share a word, so one multiplication serves them. The second loop then runs in vectors.
    sums = as_ints(scratch)
    for plane in range(planes):
        above, below = upper + plane * plane_step, lower + plane * plane_step
        for x in range(width):
            left, right, across = columns[3 * x], columns[3 * x + 1], columns[3 * x + 2]
            first = np.int64(above[left]) | np.int64(below[left]) << 32
            second = np.int64(above[right]) | np.int64(below[right]) << 32
            sums[x] = first * ONE + (second - first) * across
        out = target + (plane * height + job) * width
        for x in range(width):
            top, bottom = (sums[x] & 0xFFFFFFFF) >> 4, sums[x] >> 36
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
    run_here(
        _resize_row,
        height,
        result,
        image,
        len(image),
        image.strides[0],
        rows,
        height,
        columns,
        width,
        scratch=2 * width,
    )
    return result
