"""Kernels that treat each element alone: formulas, copies and random numbers."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycaffe_lite.kernels.arrays import address, as_list, dense_by, merged_axes, require_type, writing_by
from pycaffe_lite.kernels.cuda.device import Kernel
from pycaffe_lite.kernels.cuda.language import cuda, device_function, unrolled
from pycaffe_lite.kernels.cuda.program import blocks_for, launch
from pycaffe_lite.kernels.expression import trace
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.random import random_bits, random_uniform
from pycaffe_lite.kernels.scalar import Arrays, Formula, Value

Axes = list[tuple[int, list[int]]]  # innermost first: a size, and each array's step


def walk(axes: Axes, arrays: int) -> tuple[int, tuple[tuple[int, ...], ...]]:
    """The number of elements, and the axes as `offsets_of` takes them."""
    return math.prod(size for size, _ in axes), tuple((size, *steps) for size, steps in axes or [(1, [0] * arrays)])


def offsets_of(axes: Value, index: Value) -> tuple:
    """Where element number `index` lies in each array."""
    positions = []
    for axis in axes[:-1]:
        index, position = divmod(index, axis[0])
        positions.append(position)
    positions.append(index)
    return tuple(sum(at * axis[i] for at, axis in zip(positions, axes)) for i in range(1, len(axes[0])))


locate = unrolled(offsets_of)


class Call(NamedTuple):
    """A formula's results are `stores` to store and then `sums` to sum. Its inputs are arrays or else numbers."""

    formula: Formula
    stores: int
    sums: int
    is_array: tuple[bool, ...]

    @property
    def variant(self) -> tuple[object, ...]:
        return trace(self.formula, len(self.is_array)), self.stores, self.sums, self.is_array

    def evaluate(self, arrays: Value, numbers: Value, offsets: Value) -> tuple:
        """Stores one element's results, and gives those to sum. The arrays are the results', then the inputs'."""
        first = self.stores + self.sums
        places, constants = zip(arrays[first:], offsets[first:]), iter(numbers)
        loaded = (array[offset] for array, offset in places)
        results = self.formula(*(next(loaded if is_array else constants) for is_array in self.is_array))
        results = results if isinstance(results, tuple) else (results,)
        for array, offset, result in zip(arrays[: self.stores], offsets, results):
            array[offset] = result
        return results[self.stores :]


def prepare(
    formula: Formula, stored: Arrays, totals: Arrays, inputs: Sequence[np.ndarray | float]
) -> tuple[Call, tuple[np.ndarray, ...], tuple[float, ...]]:
    stored, totals = as_list(stored), as_list(totals)
    is_array = tuple(isinstance(x, np.ndarray) for x in inputs)
    arrays = *stored, *totals, *(x for x in inputs if isinstance(x, np.ndarray))
    require_type(np.float32, *arrays)
    numbers = tuple(float(x) for x in inputs if not isinstance(x, np.ndarray))
    return Call(formula, len(stored), len(totals), is_array), arrays, numbers or (0.0,)


@functools.cache
def _kernel(call: Call) -> Kernel:
    @unrolled
    def evaluate(arrays: Value, numbers: Value, axes: Value, index: Value) -> None:
        call.evaluate(arrays, numbers, offsets_of(axes, index))

    def elementwise(arrays: Value, numbers: Value, count: int, axes: Value) -> None:
        for index in range(cuda.grid(1), count, cuda.gridsize(1)):
            evaluate(arrays, numbers, axes, index)

    return Kernel(elementwise, call.variant)


def apply(formula: Formula, outputs: Arrays, *inputs: np.ndarray | float) -> None:
    call, arrays, numbers = prepare(formula, outputs, (), inputs)
    if all(array.size for array in arrays):
        count, axes = walk(merged_axes(arrays), len(arrays))
        launch(_kernel(call), blocks_for(count), arrays, numbers, count, axes, writes=arrays[: call.stores])


def fill(array: np.ndarray, value: float) -> None:
    apply(identity, array, value)


def copy(target: np.ndarray, source: np.ndarray) -> None:
    if address(target) != address(source) or any(a != b for _, (a, b) in merged_axes([target, source])):
        apply(identity, target, source)


dense, writing = functools.partial(dense_by, copy), functools.partial(writing_by, copy)


device_function(random_bits)
device_function(random_uniform)


def _uniform(target: Value, counters: Value, count: int, axes: Value) -> None:
    key, first = random_bits(counters[0], 0), counters[1] * count
    for index in range(cuda.grid(1), count, cuda.gridsize(1)):
        offset, number = locate(axes, index)
        target[offset] = random_uniform(key, first + number)


def uniform(target: np.ndarray, counters: np.ndarray) -> None:
    # Offsets in a C-ordered array, whose memory is never touched, number the elements.
    count, axes = walk(merged_axes([target, np.empty(target.shape, np.float32)]), 2)
    launch(Kernel(_uniform), blocks_for(count), target, counters, count, axes, writes=[target], refreshes=[counters])
