"""Readies packed weights for the tiles that skip zeros and that pair terms."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator
from pycaffe_lite.kernels.cpu.compiler import kernel, routine
from pycaffe_lite.kernels.cpu.paired_tile import COLUMN_FACTS, CORRECTION, GAIN, LEAST_RESULT, ROUND, SMALL
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, call, first_lane, load, power_of_two, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import formula, maximum, minimum, sqrt, where

TINY, HUGE = 2.0**-100, 2.0**100  # the range of gains, which neither they nor their reciprocals overflow in


@formula
def facts_floats(width: int) -> int:
    """After the facts of a panel's columns comes the count of those that are not finite."""
    return COLUMN_FACTS * width + LANES


@routine
def balance_panel(panel: Floats, depth: int, width: int, facts: Floats) -> None:
    """Scales each column by a power of two, to a mean square near 1."""
    faults, root, whole = splat(0), sqrt(splat(depth)), depth - depth % ROUND
    for j in range(0, width, LANES):
        column, largest, squares, pairs = panel + j, splat(0), splat(0), splat(0)
        for k in range(0, depth, 2):
            first, second = load(column, k * width), load(column, (k + 1) * width, (depth - k - 1) * LANES)
            largest = maximum(maximum(abs(first), abs(second)), largest)
            squares += first * first + second * second
        is_finite = (squares == squares) & (largest < math.inf)
        # The largest value bounds the mean square, whose own sum may have overflowed or vanished.
        typical = minimum(largest, maximum(largest, sqrt(squares)) / root)
        gain = where(is_finite, power_of_two(minimum(HUGE, maximum(TINY, typical * math.sqrt(2)))), 1)
        scale = 1 / gain
        for k in range(0, whole, ROUND // 2):
            row = column + k * width
            first, second, third = load(row, 0) * scale, load(row, width) * scale, load(row, 2 * width) * scale
            store(row, 0, first)
            store(row, width, second)
            store(row, 2 * width, third)
            pairs = first * second - pairs  # the signs alternate, and the last is negative
        for k in range(whole, depth):
            store(column, k * width, load(column, k * width) * scale)
        is_zero = is_finite & (largest == 0)
        store(facts, GAIN * width + j, where(is_zero, 0, gain))
        store(facts, CORRECTION * width + j, pairs)
        store(facts, LEAST_RESULT * width + j, where(is_zero, 0, SMALL * root))
        faults += where(is_finite, 0, 1)
    facts[COLUMN_FACTS * width] = first_lane(sum_of_lanes(faults))


@kernel
def _balance(job: int, scratch: Floats, routine: int, panels: Floats, depth: int, width: int, facts: Floats) -> None:
    call(routine, panels + job * depth * width, depth, width, facts + job * facts_floats(width))


def balance(panels: np.ndarray, allocator: Allocator) -> np.ndarray:
    """Balances each of (..., depth, width), and returns their facts."""
    *stack, depth, width = panels.shape
    facts = allocator((math.prod(stack), facts_floats(width)))
    launch(_balance, len(facts), balance_panel, panels, depth, width, facts)
    return facts
