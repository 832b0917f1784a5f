"""Kernels whose threads pool their results. There are no atomics, so every run gives the same bits.

A block is rows of `lanes` threads. Each lane works on one result, and its rows share out the terms.
"""

import functools

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, merged_axes, steps, temporary
from pycaffe_lite.kernels.cuda.device import Device, Kernel
from pycaffe_lite.kernels.cuda.elementwise import Axes, Call, apply, fill, locate, offsets_of, prepare, walk
from pycaffe_lite.kernels.cuda.language import ZERO, cuda, device_function, shared_floats, unrolled
from pycaffe_lite.kernels.cuda.memory import device
from pycaffe_lite.kernels.cuda.program import launch
from pycaffe_lite.kernels.formulas import multiply, weighted_square
from pycaffe_lite.kernels.scalar import Arrays, Formula, Value, exp, sqrt

LOWEST = np.finfo(np.float32).min
WARP = 32
_shared, _exp, _divide = shared_floats(Device.threads), unrolled(exp), unrolled(divmod)


@device_function
def _across_rows(cells: Value, value: Value, lanes: int, largest: bool) -> Value:
    """Gives every thread the sum, or the largest, of its lane's values."""
    thread, half = cuda.threadIdx.x, cuda.blockDim.x >> 1
    cells[thread] = value
    cuda.syncthreads()
    while half >= lanes:
        if thread < half:
            ours, theirs = cells[thread], cells[thread + half]
            cells[thread] = max(ours, theirs) if largest else ours + theirs
        cuda.syncthreads()
        half >>= 1
    value = cells[thread & (lanes - 1)]
    cuda.syncthreads()
    return value


def _lanes(results: int, terms: int, results_are_adjacent: bool) -> int:
    """Neighbouring threads should read neighbouring memory, and few should be idle."""
    threads, least = device().threads, min(WARP, _power_of_two(results)) if results_are_adjacent else 1
    return min(threads, max(least, threads // _power_of_two(terms)))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@functools.cache
def _kernel(call: Call) -> Kernel:
    stores, sums, zeros = call.stores, call.sums, (ZERO,) * call.sums

    @unrolled
    def add_term(totals: Value, arrays: Value, numbers: Value, starts: Value, axes: Value, index: Value) -> tuple:
        offsets = [start + offset for start, offset in zip(starts, offsets_of(axes, index))]
        return tuple(total + term for total, term in zip(totals, call.evaluate(arrays, numbers, offsets)))

    def add_up(
        arrays: Value, numbers: Value, results: int, kept: Value, terms: int, summed: Value, lanes: int, splits: int
    ) -> None:
        cells, (row, lane), (rows, _) = _shared(), _divide(cuda.threadIdx.x, lanes), _divide(cuda.blockDim.x, lanes)
        for job in range(cuda.blockIdx.x, (results + lanes - 1) // lanes * splits, cuda.gridDim.x):
            group, split = _divide(job, splits)
            result, totals = group * lanes + lane, zeros
            starts = locate(kept, result)
            if result < results:
                for term in range(split * rows + row, terms, splits * rows):
                    totals = add_term(totals, arrays, numbers, starts, summed, term)
            for i in range(sums):
                total = _across_rows(cells, totals[i], lanes, False)
                if row == 0 and result < results:
                    array, offset = arrays[stores + i], starts[stores + i] + split * results
                    array[offset] = total if splits > 1 else array[offset] + total

    return Kernel(add_up, call.variant)


def _unchanged(*values: Value) -> tuple:
    return values


def _add_up(call: Call, arrays: tuple[np.ndarray, ...], numbers: tuple[float, ...], axes: Axes) -> None:
    first, last = call.stores, call.stores + call.sums
    kept, summed = ([axis for axis in axes if bool(axis[1][first]) is flag] for flag in (True, False))
    (results, _), (terms, summed_axes) = walk(kept, len(arrays)), walk(summed, len(arrays))
    lanes = _lanes(results, terms, kept[:1] == axes[:1])
    groups, rows = ceil_div(results, lanes), device().threads // lanes
    splits = min(device().blocks // groups, terms // (16 * rows))
    totals, second_axes = arrays[first:last], []
    if splits < 8:
        splits = 1
    else:  # each split stores sums of its own, and a second launch adds those up
        partials, step = tuple(temporary((call.sums, splits, results))), 1
        arrays = *arrays[:first], *partials, *arrays[last:]
        for i, (size, old) in enumerate(kept):
            second_axes.append((size, old[first:last] + [step] * call.sums))
            kept[i], step = (size, old[:first] + [step] * call.sums + old[last:]), step * size
        second_axes.append((splits, [0] * call.sums + [results] * call.sums))
    arguments = arrays, numbers, *walk(kept, len(arrays)), terms, summed_axes, lanes, splits
    launch(_kernel(call), min(groups * splits, device().blocks), *arguments, writes=arrays[:last])
    if splits > 1:
        _add_up(*prepare(_unchanged, (), totals, partials), second_axes)


def add_sums(formula: Formula, totals: Arrays, *inputs: np.ndarray | float, outputs: Arrays = ()) -> None:
    call, arrays, numbers = prepare(formula, outputs, totals, inputs)
    if all(array.size for array in arrays):
        _add_up(call, arrays, numbers, merged_axes(arrays))


def _softmax(y: Value, x: Value, pixels: int, axes: Value, channels: int, y_step: int, x_step: int, lanes: int) -> None:
    cells, (row, lane), (rows, _) = _shared(), _divide(cuda.threadIdx.x, lanes), _divide(cuda.blockDim.x, lanes)
    for first in range(cuda.blockIdx.x * lanes, pixels, cuda.gridDim.x * lanes):
        target, source = locate(axes, first + lane)
        end, largest, total = channels if first + lane < pixels else 0, LOWEST, ZERO
        for c in range(row, end, rows):
            largest = max(largest, x[source + c * x_step])
        largest = _across_rows(cells, largest, lanes, True)
        for c in range(row, end, rows):
            total += _exp(x[source + c * x_step] - largest)
        total = _across_rows(cells, total, lanes, False)
        for c in range(row, end, rows):
            y[target + c * y_step] = _exp(x[source + c * x_step] - largest) / total


def softmax(y: np.ndarray, x: np.ndarray) -> None:
    if y.size:
        (pixels, axes), channels = walk(merged_axes([y[..., 0], x[..., 0]]), 2), y.shape[-1]
        lanes = _lanes(pixels, channels, steps(x)[-1] != 1)
        blocks = min(ceil_div(pixels, lanes), device().blocks)
        launch(Kernel(_softmax), blocks, y, x, pixels, axes, channels, steps(y)[-1], steps(x)[-1], lanes, writes=[y])


def _normalized(x: Value, mean: Value, variance: Value, gain: Value, bias: Value, eps: Value) -> Value:
    return (x - mean) / sqrt(variance + eps) * gain + bias


def layer_norm(y: np.ndarray, x: np.ndarray, gain: np.ndarray | None, bias: np.ndarray | None, eps: float) -> None:
    fill(statistics := temporary((2, *x.shape[:-1], 1)), 0)
    (mean, variance), weight = statistics, 1 / max(1, x.shape[-1])
    add_sums(multiply, mean, x, weight)
    add_sums(weighted_square, variance, x, mean, weight)
    apply(_normalized, y, x, mean, variance, 1.0 if gain is None else gain, 0.0 if bias is None else bias, eps)
