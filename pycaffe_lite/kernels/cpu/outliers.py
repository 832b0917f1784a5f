"""Finds the tiles that Winograd's method must not take whole.

It mixes all of a tile's pixels into each output, and relies on the unwanted ones cancelling. A NaN, an infinity or a
raster's huge no-data value does not cancel, and would spoil outputs whose windows do not hold it.
"""

import math

from pycaffe_lite.kernels.cpu.compiler import inline
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, distance, first_lane, load, splat, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES

LARGE = 512.0  # a pixel's length, beyond any 8-bit picture's. Shorter ones leave errors below about 1e-3
OUTLIER = 256.0  # how many times longer than another pixel of its tile a large one may be


@inline
def has_large_values(transformed: Floats, plane: int, size: int, channels: int) -> bool:
    """A quick first test. Between them, nine of a transformed tile's positions depend on all of its pixels."""
    total = splat(0)
    for c in range(0, channels, LANES):
        for i in 0, 1, size - 1:
            start, lanes = transformed + i * size * plane, channels - c
            first, second = load(start, c, lanes), load(start, plane + c, lanes)
            last = load(start, (size - 1) * plane + c, lanes)
            total += first * first + second * second + last * last
    return not first_lane(sum_of_lanes(total)) < LARGE * LARGE


@inline
def has_outlier(corner: Floats, offsets: Ints, pixels: int, channels: int, outside: Floats) -> bool:
    smallest, largest = math.inf, 0.0
    for p in range(pixels):
        if offsets[p] == distance(corner, outside):
            continue
        squares = splat(0)
        for c in range(0, channels, LANES):
            value = load(corner, offsets[p] + c, channels - c)
            squares += value * value
        length = first_lane(sum_of_lanes(squares))
        if not length < math.inf:
            return True
        smallest, largest = min(smallest, length), max(largest, length)
    return largest > max(LARGE * LARGE, OUTLIER * OUTLIER * smallest)
