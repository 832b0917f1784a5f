"""Readies packed weights for the tiles that skip zeros and that pair terms."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator
from pycaffe_lite.kernels.cpu.compiler import inline, kernel, routine
from pycaffe_lite.kernels.cpu.paired_tile import COLUMN_FACTS, CORRECTION, GAIN, LEAST_RESULT, ROUND, SMALL
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, call, first_lane, load, power_of_two, splat, store, sum_of_lanes
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.scalar import formula, maximum, minimum, sqrt, where

TINY, HUGE = 2.0**-100, 2.0**100  # the range of gains, which neither they nor their reciprocals overflow in


@formula
def facts_floats(width: int) -> int:
    """After the facts of a panel's columns comes a row that marks those that are not finite."""
    return (COLUMN_FACTS + 1) * width


@inline
def is_finite(facts: Floats, width: int) -> bool:
    faults = splat(0)
    for j in range(0, width, LANES):
        faults += load(facts, COLUMN_FACTS * width + j)
    return first_lane(sum_of_lanes(faults)) == 0


@routine
def balance_columns(panel: Floats, depth: int, width: int, facts: Floats, start: int, end: int) -> None:
    """Scales each column by a power of two, to a mean square near 1."""
    root, whole = sqrt(splat(depth)), depth - depth % ROUND
    for j in range(start, end, LANES):
        column, largest, squares, pairs = panel + j, splat(0), splat(0), splat(0)
        for k in range(0, depth, 2):
            first, second = load(column, k * width), load(column, (k + 1) * width, (depth - k - 1) * LANES)
            largest = maximum(maximum(abs(first), abs(second)), largest)
            squares += first * first + second * second
        finite = (squares == squares) & (largest < math.inf)
        # The largest value bounds the mean square, whose own sum may have overflowed or vanished.
        typical = minimum(largest, maximum(largest, sqrt(squares)) / root)
        gain = where(finite, power_of_two(minimum(HUGE, maximum(TINY, typical * math.sqrt(2)))), 1)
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
        is_zero = finite & (largest == 0)
        store(facts, GAIN * width + j, where(is_zero, 0, gain))
        store(facts, CORRECTION * width + j, pairs)
        store(facts, LEAST_RESULT * width + j, where(is_zero, 0, SMALL * root))
        store(facts, COLUMN_FACTS * width + j, where(finite, 0, 1))


@kernel
def _balance(
    job: int, scratch: Floats, routine: int, panels: Floats, depth: int, width: int, facts: Floats, parts: int
) -> None:
    panel, start = job // parts, job % parts * width // parts
    columns, to = panels + panel * depth * width, facts + panel * facts_floats(width)
    call(routine, columns, depth, width, to, start, start + width // parts)


def balance(panels: np.ndarray, allocator: Allocator) -> np.ndarray:
    """Balances each of (..., depth, width), and returns their facts."""
    *stack, depth, width = panels.shape
    facts = allocator((math.prod(stack), facts_floats(width)))
    parts = width // LANES if len(facts) < THREADS else 1
    launch(_balance, len(facts) * parts, balance_columns, panels, depth, width, facts, parts)
    return facts
