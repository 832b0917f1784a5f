"""One kernel that applies a formula to arrays of any strides, with broadcasting, and stores or sums its results."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import address, ceil_div, merged_axes, temporary
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.emit import I32, I64, Builder, Code
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, as_ints, primitive
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.formulas import identity

Formula = Callable[..., Any]
Arrays = np.ndarray | Sequence[np.ndarray]

JOB_SIZE = 1 << 14  # elements
# How an operand moves along the innermost axis.
FIXED, DENSE, STRIDED = range(3)
# A row of the table of axes. Then come each operand's step from element to element, and from job to job.
SIZE, CHUNK, STEPS = range(3)


def _each_lane(builder: Builder, count: Code) -> Iterator[Code]:
    """Straight code for a whole vector, and a loop for part of one."""
    if count is None:
        yield from map(I64, range(LANES))
    else:
        with cgutils.for_range(builder, count) as loop:
            yield loop.index


def _read(builder: Builder, mode: int, row: Code, step: Code, column: Code, count: Code) -> Code:
    if mode == FIXED:
        return emit.splat(builder, builder.load(row))
    if mode == DENSE:
        return emit.load(builder, row, column, count)
    lanes = cgutils.alloca_once_value(builder, emit.constant(0))
    for lane in _each_lane(builder, count):
        value = builder.load(builder.gep(row, [builder.mul(builder.add(column, lane), step)]))
        builder.store(builder.insert_element(builder.load(lanes), value, lane), lanes)
    return builder.load(lanes)


def _write(builder: Builder, mode: int, row: Code, step: Code, column: Code, count: Code, value: Code) -> None:
    if mode == FIXED:
        builder.store(builder.extract_element(value, I32(0)), row)
    elif mode == DENSE:
        emit.store(builder, row, column, value, count)
    else:
        for lane in _each_lane(builder, count):
            target = builder.gep(row, [builder.mul(builder.add(column, lane), step)])
            builder.store(builder.extract_element(value, lane), target)


def _add(builder: Builder, mode: int, row: Code, step: Code, column: Code, count: Code, value: Code) -> None:
    if mode == FIXED:
        if count is not None:
            value = builder.select(emit.first_lanes(builder, count), value, emit.constant(0))
        value = emit.across(builder, value, builder.fadd)
    _write(builder, mode, row, step, column, count, builder.fadd(_read(builder, mode, row, step, column, count), value))


@functools.cache
def _kernel(formula: Formula, modes: tuple[int, ...], stores: int, sums: int) -> Kernel:
    """Operands come in the order: results to store, results to sum, inputs."""
    operands, results = len(modes), stores + sums
    width = STEPS + 2 * operands
    Words, Inputs = types.UniTuple(types.int64, operands), types.UniTuple(Vector, operands - results)
    Results = types.UniTuple(Vector, results) if results > 1 else Vector

    @primitive(Words, Ints)
    def words(builder: Builder, pointer: Code) -> Code:
        return cgutils.pack_array(builder, [builder.load(builder.gep(pointer, [I64(i)])) for i in range(operands)])

    @primitive(Words, Words, Words, int)
    def advance(builder: Builder, addresses: Code, steps: Code, times: Code) -> Code:
        pairs = zip(cgutils.unpack_tuple(builder, addresses), cgutils.unpack_tuple(builder, steps))
        bytes_a_step = builder.mul(times, I64(4))
        return cgutils.pack_array(builder, [builder.add(at, builder.mul(step, bytes_a_step)) for at, step in pairs])

    def places(builder: Builder, rows: Code, steps: Code) -> list[tuple[int, Code, Code]]:
        pointers = [builder.inttoptr(at, emit.FLOAT.as_pointer()) for at in cgutils.unpack_tuple(builder, rows)]
        return list(zip(modes, pointers, cgutils.unpack_tuple(builder, steps)))

    @primitive(Inputs, Words, Words, int)
    @primitive(Inputs, Words, Words, int, int)
    def read(builder: Builder, rows: Code, steps: Code, column: Code, count: Code = None) -> Code:
        values = [_read(builder, *place, column, count) for place in places(builder, rows, steps)[results:]]
        return cgutils.pack_array(builder, values)

    @primitive(None, Results, Words, Words, int)
    @primitive(None, Results, Words, Words, int, int)
    def write(builder: Builder, values: Code, rows: Code, steps: Code, column: Code, count: Code = None) -> None:
        values = cgutils.unpack_tuple(builder, values) if results > 1 else [values]
        for i, (place, value) in enumerate(zip(places(builder, rows, steps), values)):
            (_write if i < stores else _add)(builder, *place, column, count, value)

    def elementwise(job: int, scratch: Floats, addresses: Ints, axes: Ints, rank: int) -> None:
        # Axes run from the innermost out. The job's number picks one chunk of each.
        corner, extents, planes = words(addresses), as_ints(scratch), 1
        for i in range(rank):
            axis = axes + i * width
            chunks = (axis[SIZE] + axis[CHUNK] - 1) // axis[CHUNK]
            chunk, job = job % chunks, job // chunks
            corner = advance(corner, words(axis + STEPS + operands), chunk)
            extents[i] = min(axis[CHUNK], axis[SIZE] - chunk * axis[CHUNK])
            planes *= extents[i] if i > 1 else 1
        columns, steps, row_steps = extents[0], words(axes + STEPS), words(axes + width + STEPS)
        whole = columns - columns % LANES
        for plane in range(planes):
            rows, rest = corner, plane
            for i in range(2, rank):
                rows = advance(rows, words(axes + i * width + STEPS), rest % extents[i])
                rest //= extents[i]
            for _ in range(extents[1]):
                for column in range(0, whole, LANES):
                    write(formula(*read(rows, steps, column)), rows, steps, column)
                if whole < columns:
                    write(formula(*read(rows, steps, whole, columns - whole)), rows, steps, whole, columns - whole)
                rows = advance(rows, row_steps, 1)

    return Kernel(elementwise, (modes, stores, sums), [formula])


def _chunks(sizes: list[int], summed: list[bool], split_sums: bool) -> list[int]:
    """How much of each axis one job takes. Threads play no part, so that sums do not depend on their number."""
    chunks, room = [], JOB_SIZE
    for size, is_summed in zip(sizes, summed):
        least = (64 if split_sums else size) if is_summed else 1
        chunks.append(min(size, max(room, least)))
        room //= chunks[-1]
    return chunks


def _apply(
    formula: Formula, stored: list[np.ndarray], totals: list[np.ndarray], inputs: Sequence[Any], split_sums: bool = True
) -> None:
    arrays = [*stored, *totals, *(x if isinstance(x, np.ndarray) else np.array(x, np.float32) for x in inputs)]
    if not all(array.size for array in arrays):
        return
    axes = merged_axes(arrays)
    if not totals and _is_narrow(axes):
        _apply_to_wider_rows(formula, len(stored), arrays, axes)
        return
    axes += [(1, [0 if array.ndim == 0 else 1 for array in arrays])] * (2 - len(axes))
    first_total, sizes = len(stored), [size for size, _ in axes]
    summed = [bool(totals) and steps[first_total] == 0 for _, steps in axes]
    chunks = _chunks(sizes, summed, split_sums)
    counts = [ceil_div(size, chunk) for size, chunk in zip(sizes, chunks)]
    steps = [list(axis_steps) for _, axis_steps in axes]
    job_steps = [[step * chunk for step in axis_steps] for axis_steps, chunk in zip(steps, chunks)]

    # Jobs that would add to the same total get one each, and a second launch adds those up.
    partials = []
    if any(is_summed and count > 1 for is_summed, count in zip(summed, counts)):
        shape = [count if is_summed else size for size, count, is_summed in zip(sizes, counts, summed)]
        block = temporary((len(totals), *reversed(shape)))
        fill(block, 0)
        for i, total in enumerate(totals, first_total):
            kept = [1 if is_summed else size for size, is_summed in zip(sizes, summed)]
            arrays[i] = partial = block[i - first_total]
            partials.append(
                (np.lib.stride_tricks.as_strided(total, kept[::-1], [4 * s[i] for _, s in axes[::-1]]), partial)
            )
            for axis, stride in enumerate(reversed(partial.strides)):
                steps[axis][i] = 0 if summed[axis] else stride // 4
                job_steps[axis][i] = stride // 4 * (1 if summed[axis] else chunks[axis])

    modes = tuple(FIXED if step == 0 else DENSE if step == 1 else STRIDED for step in steps[0])
    rows = table([[size, chunk, *a, *b] for size, chunk, a, b in zip(sizes, chunks, steps, job_steps)])
    addresses = table([address(array) for array in arrays])
    kernel = _kernel(formula, modes, len(stored), len(totals))
    launch(kernel, math.prod(counts), addresses, rows, len(rows), scratch=2 * len(rows), holding=arrays)
    for total, partial in partials:
        _apply(identity, [], [total], [partial], split_sums=False)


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
        matrix = np.lib.stride_tricks.as_strided(array, (rows, columns), (4 * row_step, 4 * column_step))
        rest.append(matrix[whole:])
        if column_step and not row_step:
            apply(identity, repeated := temporary((LANES, columns)), matrix[0])
            wide.append(repeated.reshape(-1))
        else:
            wide.append(matrix[:whole].reshape(-1, LANES * columns) if row_step else matrix[0, 0, ...])
    for part in wide, rest:
        _apply(formula, part[:stores], [], part[stores:])


def _as_list(arrays: Arrays) -> list[np.ndarray]:
    return [arrays] if isinstance(arrays, np.ndarray) else list(arrays)


def apply(formula: Formula, outputs: Arrays, *inputs: np.ndarray | float) -> None:
    """outputs = formula(*inputs). Inputs broadcast to the outputs' shape, and an output may be an input too."""
    _apply(formula, _as_list(outputs), [], inputs)


def add_sums(formula: Formula, totals: Arrays, *inputs: np.ndarray | float, outputs: Arrays = ()) -> None:
    """Adds formula(*inputs) to `totals`, summed over the axes along which they broadcast. All totals have one shape.

    With `outputs`, the formula's first results are stored there in the same pass, and the rest are summed.
    """
    _apply(formula, _as_list(outputs), _as_list(totals), inputs)


def fill(array: np.ndarray, value: float) -> None:
    apply(identity, array, value)
