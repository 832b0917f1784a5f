"""Readies packed weights for the tiles that skip zeros and that pair terms."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.paired_tile import COLUMN_FACTS, CORRECTION, GAIN, LEAST_RESULT, ROUND, SMALL
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, first_lane, load, power_of_two, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import maximum, sqrt, where

TINY = 2.0**-100  # smaller columns are not scaled all the way, which would overflow


@kernel
def _balance(job: int, scratch: Floats, panels: Floats, depth: int, width: int, all_facts: Floats) -> None:
    panel, facts = panels + job * depth * width, all_facts + job * (COLUMN_FACTS * width + LANES)
    faults = splat(0)
    for j in range(0, width, LANES):
        column, largest, squares, pairs = panel + j, splat(0), splat(0), splat(0)
        for k in range(depth):
            largest = maximum(abs(load(column, k * width)), largest)
        rough = power_of_two(maximum(largest, TINY))
        scale = 1 / rough
        for k in range(depth):
            value = load(column, k * width) * scale
            squares += value * value
        is_finite = squares < math.inf
        gain = where(is_finite, maximum(power_of_two(sqrt(squares * (2 / depth))) * rough, TINY), 1)
        scale = 1 / gain
        for k in range(depth):
            store(column, k * width, load(column, k * width) * scale)
        for k in range(0, depth - ROUND + 1, ROUND):
            row = column + k * width
            pairs += load(row, 0) * load(row, width) - load(row, 3 * width) * load(row, 4 * width)
        store(facts, GAIN * width + j, where(squares == 0, 0, gain))
        store(facts, CORRECTION * width + j, -pairs)
        store(facts, LEAST_RESULT * width + j, where(squares == 0, 0, SMALL * sqrt(splat(depth))))
        faults += where(is_finite, 0, 1)
    facts[COLUMN_FACTS * width] = first_lane(sum_of_lanes(faults))


def balance(panels: np.ndarray, allocator: Allocator) -> np.ndarray:
    """Scales each column of (..., depth, width) by a power of two. Returns the facts of each panel's columns.

    After them comes the count of columns that are not finite, whose products with zero must not be skipped.
    """
    *stack, depth, width = panels.shape
    facts = allocator((math.prod(stack), COLUMN_FACTS * width + LANES))
    launch(_balance, len(facts), panels, depth, width, facts)
    return facts
