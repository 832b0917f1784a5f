"""One kernel that applies a formula to arrays of any strides, with broadcasting, and stores or sums its results."""

import math
import operator
from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pycaffe_lite.kernels.arrays import as_list, ceil_div, merged_axes, steps, temporary
from pycaffe_lite.kernels.cpu.compiler import inline, kernel
from pycaffe_lite.kernels.cpu.formula_loop import ADDRESS, OPERAND_WORDS, Operand, loop_table, run_loop
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_ints
from pycaffe_lite.kernels.cpu.target import JOB_ELEMENTS, LANES
from pycaffe_lite.kernels.expression import trace
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.scalar import Arrays, Formula, Value

# A pass is a table: these words, a row for each axis, and the formula's loop.
OPERANDS, RANK, LENGTH, AXES = range(4)
# An axis's row. Then come each operand's bytes from element to element, and from job to job.
SIZE, CHUNK, STEPS = range(3)

PARTIAL_SUMS, FEWEST_TERMS = 128, 48  # of a total, and of each partial sum. Merging them costs a pass of its own
# The narrowest part of a row that a job takes. Merging has short ones, since only its rows can be divided.
LONG_ROW, SHORT_ROW = 512, 32

_ZERO = np.zeros((), np.float32)


@inline
def _run_pass(job: int, scratch: Floats, words: Ints) -> None:
    """Axes run from the innermost out, and the job's number picks one chunk of each. The loop takes the first two."""
    operands, rank, axes = words[OPERANDS], words[RANK], words + AXES
    width, planes, extents = STEPS + 2 * operands, 1, as_ints(scratch)
    loop, corners, moved = axes + rank * width, extents + rank, extents + (rank + operands)
    for i in range(1 + operands * OPERAND_WORDS):
        moved[i] = loop[i]
    for k in range(operands):
        corners[k] = loop[1 + k * OPERAND_WORDS + ADDRESS]
    for i in range(rank):
        axis = axes + i * width
        chunks = (axis[SIZE] + axis[CHUNK] - 1) // axis[CHUNK]
        chunk, job = job % chunks, job // chunks
        for k in range(operands):
            corners[k] += chunk * axis[STEPS + operands + k]
        extents[i] = min(axis[CHUNK], axis[SIZE] - chunk * axis[CHUNK])
        planes *= extents[i] if i > 1 else 1
    for plane in range(planes):
        for k in range(operands):
            moved[1 + k * OPERAND_WORDS + ADDRESS] = corners[k]
        rest = plane
        for i in range(2, rank):
            position, rest = rest % extents[i], rest // extents[i]
            for k in range(operands):
                moved[1 + k * OPERAND_WORDS + ADDRESS] += position * axes[i * width + STEPS + k]
        run_loop(moved, 0, extents[1], 0, extents[0])


@kernel
def _elementwise(job: int, scratch: Floats, passes: Ints, count: int) -> None:
    for _ in range(count):
        _run_pass(job, scratch, passes)
        passes = passes + passes[LENGTH]


class _Axis(NamedTuple):
    """Steps are each operand's, in elements."""

    size: int
    chunk: int
    steps: list[int]
    job_steps: list[int]

    @property
    def jobs(self) -> int:
        return ceil_div(self.size, self.chunk)


def _pass(formula: Formula, arrays: list[np.ndarray], results: int, stores: int, axes: list[_Axis]) -> list[int]:
    operands = list(map(Operand, arrays, axes[0].steps, axes[1].steps))
    sizes = [array.itemsize for array in arrays] * 2
    words: list[int] = []
    for axis in axes:
        words += axis.size, axis.chunk, *map(operator.mul, axis.steps + axis.job_steps, sizes)
    words += loop_table(trace(formula, len(arrays) - results), operands, stores).tolist()
    return [len(arrays), len(axes), AXES + len(words), *words]


def _power_of_two(count: int) -> int:
    """The largest that is no more than the count, or 1."""
    return 1 << max(1, count).bit_length() - 1


def _chunks(sizes: list[int], summed: list[bool], split_sums: bool) -> list[int]:
    """How much of each axis one job takes.

    Threads play no part, so that sums do not depend on their number. A power of two of jobs suits most processors.
    """
    elements = JOB_ELEMENTS if split_sums else JOB_ELEMENTS // 8  # partial sums lie in other cores' caches
    jobs, terms = _power_of_two(3 * math.prod(sizes) // (2 * elements)), math.prod(compress(sizes, summed))
    most_parts = max(PARTIAL_SUMS, _power_of_two(math.isqrt(terms) // 2))  # rounding grows with a sum's length
    parts = min(most_parts, _power_of_two(terms // FEWEST_TERMS)) if split_sums else 1
    if parts == most_parts:
        jobs = min(jobs, parts)
    chunks = list(sizes)
    for i in reversed(range(len(sizes))):
        wanted = min(jobs, parts) if summed[i] else jobs
        chunk = ceil_div(sizes[i], wanted)
        if i == 0:
            chunk = max(chunk + -chunk % 16, LONG_ROW if split_sums else SHORT_ROW)
        chunks[i] = min(sizes[i], chunk)
        count = min(wanted, sizes[i])  # an axis that is too short leaves the rest of the jobs to the inner ones
        jobs = ceil_div(jobs, count)
        if summed[i]:
            parts = max(1, parts // count)
    return chunks


def _copies(*values: Value) -> tuple[Value, ...]:
    return values


def _apply(
    formula: Formula,
    stored: list[np.ndarray],
    totals: list[np.ndarray],
    inputs: Sequence[np.ndarray | float],
    split_sums: bool = True,
) -> None:
    arrays = [*stored, *totals, *(x if isinstance(x, np.ndarray) else np.array(x, np.float32) for x in inputs)]
    if not all(array.size for array in arrays):
        return
    merged = merged_axes(arrays)
    if not totals and _is_narrow(merged):
        _apply_to_wider_rows(formula, len(stored), arrays, merged)
        return
    merged += [(1, [0 if array.ndim == 0 else 1 for array in arrays])] * (2 - len(merged))
    first, results = len(stored), len(stored) + len(totals)
    summed = [bool(totals) and moves[first] == 0 for _, moves in merged]
    chunks = _chunks([size for size, _ in merged], summed, split_sums)
    axes = [_Axis(size, n, moves, [step * n for step in moves]) for (size, moves), n in zip(merged, chunks)]
    if all(axis.jobs == 1 for axis in compress(axes, summed)):
        _launch(axes, [_pass(formula, arrays, results, first, axes)], arrays)
    else:
        _sum_in_parts(formula, arrays, first, results, axes, summed)


def _sum_in_parts(
    formula: Formula, arrays: list[np.ndarray], first: int, end: int, axes: list[_Axis], summed: list[bool]
) -> None:
    """Jobs that would add to the same total each clear one of their own, and a second launch adds those up.

    The totals are `arrays[first:end]`.
    """
    kept = [1 if is_summed else axis.size for axis, is_summed in zip(axes, summed)]
    totals = [as_strided(arrays[i], kept[::-1], [4 * axis.steps[i] for axis in axes[::-1]]) for i in range(first, end)]
    shape = [axis.jobs if is_summed else axis.size for axis, is_summed in zip(axes, summed)]
    partials, clearing = temporary((len(totals), *reversed(shape))), []
    arrays[first:end] = partials
    for axis, is_summed, size, step in zip(axes, summed, shape, reversed(steps(partials))):
        chunk = 1 if is_summed else axis.chunk
        axis.steps[first:end] = [0 if is_summed else step] * len(totals)
        axis.job_steps[first:end] = [step * chunk] * len(totals)
        clearing.append(_Axis(size, chunk, [step, 0], [step * chunk, 0]))
    clearing.append(_Axis(len(totals), len(totals), [partials[0].size, 0], [0, 0]))
    passes = [_pass(identity, [partials, _ZERO], 1, 1, clearing), _pass(formula, arrays, end, first, axes)]
    _launch(axes, passes, arrays)
    _apply(_copies, [], totals, list(partials), split_sums=False)


def _launch(axes: list[_Axis], passes: list[list[int]], arrays: list[np.ndarray]) -> None:
    words, jobs = table(list(chain(*passes))), math.prod(axis.jobs for axis in axes)
    launch(_elementwise, jobs, words, len(passes), scratch=2 * len(words), holding=arrays)


def _is_narrow(axes: list[tuple[int, list[int]]]) -> bool:
    """Whether these are many dense rows that leave most lanes idle, such as a colour image's, and per-column values."""
    if len(axes) != 2 or axes[0][0] > LANES // 2 or axes[1][0] < 64 * LANES:
        return False
    return set(zip(axes[0][1], axes[1][1])) <= {(0, 0), (1, 0), (1, axes[0][0])}


def _apply_to_wider_rows(
    formula: Formula, stores: int, arrays: list[np.ndarray], axes: list[tuple[int, list[int]]]
) -> None:
    """Takes LANES rows as one, with the per-column values repeated to match, and then the rows that are left."""
    (columns, column_steps), (rows, row_steps) = axes
    whole, wide, rest = rows - rows % LANES, [], []
    for array, column_step, row_step in zip(arrays, column_steps, row_steps):
        strides = row_step * array.itemsize, column_step * array.itemsize
        matrix = as_strided(array, (rows, columns), strides)
        rest.append(matrix[whole:])
        if column_step and not row_step:
            apply(identity, repeated := temporary((LANES, columns)), matrix[0])
            wide.append(repeated.reshape(-1))
        else:
            wide.append(matrix[:whole].reshape(-1, LANES * columns) if row_step else matrix[0, 0, ...])
    for part in wide, rest:
        _apply(formula, part[:stores], [], part[stores:])


def apply(formula: Formula, outputs: Arrays, *inputs: np.ndarray | float) -> None:
    """outputs = formula(*inputs). Inputs broadcast to the outputs' shape, and an output may be an input too."""
    _apply(formula, as_list(outputs), [], inputs)


def add_sums(formula: Formula, totals: Arrays, *inputs: np.ndarray | float, outputs: Arrays = ()) -> None:
    """Adds formula(*inputs) to `totals`, summed over the axes along which they broadcast. All totals have one shape.

    With `outputs`, the formula's first results are stored there in the same pass, and the rest are summed.
    """
    _apply(formula, as_list(outputs), as_list(totals), inputs)


def fill(array: np.ndarray, value: float) -> None:
    apply(identity, array, value)
