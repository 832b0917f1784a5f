"""Generates the vector code for M X Mᵀ, where M is one of Winograd's small constant matrices."""

import functools
import math
from collections.abc import Sequence

from numba.core import cgutils

from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Routine, inline
from pycaffe_lite.kernels.cpu.emit import FUSE, I64, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, absent, call, primitive, splat
from pycaffe_lite.kernels.cpu.target import HAS_CHEAP_MASKS, LANES
from pycaffe_lite.kernels.winograd_matrices import Matrix


def _combine(builder: Builder, coefficients: Sequence[float], values: Sequence[Code]) -> Code:
    terms = sorted(((c, v) for c, v in zip(coefficients, values) if c), key=lambda term: term[0] != 1)
    (first, total), rest = terms[0], terms[1:]
    if first != 1:
        total = builder.fmul(emit.constant(first), total, flags=FUSE)
    for coefficient, value in rest:
        if abs(coefficient) == 1:
            total = (builder.fadd if coefficient > 0 else builder.fsub)(total, value, flags=FUSE)
        else:
            total = emit.multiply_add(builder, emit.constant(coefficient), value, total)
    return total


def _times(builder: Builder, matrix: Matrix, values: Sequence[Code]) -> list[Code]:
    """M x. The points ±p give neighbouring rows, or columns, that differ only in signs, and those share their work."""
    rows, values = [list(row) for row in matrix], list(values)
    if len(rows) < len(values):
        for j in range(1, len(values) - 1, 2):
            values[j : j + 2] = builder.fadd(*values[j : j + 2]), builder.fsub(*values[j : j + 2])
            for row in rows:
                row[j : j + 2] = (row[j], 0) if row[j] == row[j + 1] else (0, row[j])
        return [_combine(builder, row, values) for row in rows]
    results = [_combine(builder, rows[0], values)]
    for plus, minus in zip(rows[1:-1:2], rows[2::2]):
        same = _combine(builder, [a * (a == b) for a, b in zip(plus, minus)], values)
        opposite = _combine(builder, [a * (a != b) for a, b in zip(plus, minus)], values)
        results += builder.fadd(same, opposite, flags=FUSE), builder.fsub(same, opposite, flags=FUSE)
    return [*results, _combine(builder, rows[-1], values)]


@functools.cache
def transform(matrix: Matrix, finishing: bool = False) -> Routine:
    """A routine that transforms one square of pixels, on all its channels. Tables give each pixel's offset.

    A finishing one also adds a bias and an addend, where given, and rectifies.
    """
    size, new_size = len(matrix[0]), len(matrix)

    @primitive(None, Floats, Ints, Floats, Ints, Floats, Floats, Ints, Vector, Vector, int)
    @primitive(None, Floats, Ints, Floats, Ints, Floats, Floats, Ints, Vector, Vector, int, int)
    def one_vector(
        builder: Builder, source: Code, sources: Code, target: Code, targets: Code,
        bias: Code, addend: Code, addends: Code, slope: Code, ceiling: Code, channel: Code, count: Code = None,
    ) -> None:  # fmt: skip
        def offset(table: Code, index: int) -> Code:
            return builder.load(builder.gep(table, [I64(index)]))

        source, target = builder.gep(source, [channel]), builder.gep(target, [channel])
        if finishing:
            shift = cgutils.alloca_once_value(builder, emit.constant(0))
            with builder.if_then(cgutils.is_not_null(builder, bias)):
                builder.store(emit.load(builder, bias, channel, count), shift)
        columns = []
        for j in range(size):
            column = [emit.load(builder, source, offset(sources, i * size + j), count) for i in range(size)]
            columns.append(_times(builder, matrix, column))
        for i, row in enumerate(zip(*columns)):
            values = _times(builder, matrix, row)
            if finishing:
                sums = [cgutils.alloca_once_value(builder, builder.fadd(v, builder.load(shift))) for v in values]
                with builder.if_then(cgutils.is_not_null(builder, addend)):
                    for j, total in enumerate(sums, i * new_size):
                        extra = emit.load(builder, addend, builder.add(offset(addends, j), channel), count)
                        builder.store(builder.fadd(builder.load(total), extra), total)
                values = [emit.rectify(builder, builder.load(total), slope, ceiling) for total in sums]
            for j, value in enumerate(values, i * new_size):
                emit.store(builder, target, offset(targets, j), value, count)

    def winograd_transform(
        channels: int, source: Floats, sources: Ints, target: Floats, targets: Ints,
        bias: Floats, addend: Floats, addends: Ints, slope: float, ceiling: float,
    ) -> None:  # fmt: skip
        slopes, ceilings = splat(slope), splat(ceiling)
        for c in range(0, channels, LANES):
            if HAS_CHEAP_MASKS or channels - c < LANES:
                one_vector(source, sources, target, targets, bias, addend, addends, slopes, ceilings, c, channels - c)
            else:
                one_vector(source, sources, target, targets, bias, addend, addends, slopes, ceilings, c)

    return Routine(winograd_transform, (matrix, finishing))


@inline
def call_transform(routine: int, channels: int, source: Floats, sources: Ints, target: Floats, targets: Ints) -> None:
    """For a transform that is not a finishing one."""
    call(routine, channels, source, sources, target, targets, absent(), absent(), targets, 1.0, math.inf)
