"""The register tile for unsigned bytes times signed bytes.

Sums have 32 bits and never saturate, so every instruction set gives the same integers.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Routine
from pycaffe_lite.kernels.cpu.emit import I32, I64, INTEGERS, VECTOR, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints, offset_if_given, primitive
from pycaffe_lite.kernels.cpu.target import LANES, TILE_ROWS
from pycaffe_lite.kernels.cpu.tile import row_starts

QUAD = 4  # terms, whose bytes share a lane
# What is known of each column of a panel, as three rows of the panel's width. The first holds integers.
FIRST_SUM, GAIN, BIAS, COLUMN_TERMS = range(4)
_ROWS = tuple(TILE_ROWS.values())


def _as_is(builder: Builder, quads: Code) -> list[Code]:
    return [quads]


class Method(NamedTuple):
    """An instruction set's way to add the dot products of quads. Each operand is first made ready, once for a tile."""

    add: Callable[[Builder, Code, list[Code], list[Code]], Code]
    ready_input: Callable[[Builder, Code], list[Code]] = _as_is
    ready_weights: Callable[[Builder, Code], list[Code]] = _as_is
    offset: int = 0  # what it takes from each input


def _fields(builder: Builder, quads: Code, lane_bits: int, signed: bool) -> list[Code]:
    """Each byte of a lane of that many bits, widened to the whole lane."""
    kind = ir.VectorType(ir.IntType(lane_bits), 32 * LANES // lane_bits)
    lanes, shift_down = builder.bitcast(quads, kind), builder.ashr if signed else builder.lshr
    raised = (builder.shl(lanes, kind([lane_bits - 8 - bit] * kind.count)) for bit in range(0, lane_bits, 8))
    return [shift_down(each, kind([lane_bits - 8] * kind.count)) for each in raised]


def _widened(lane_bits: int, multiply: Callable[[Builder, Code, Code], Code]) -> Method:
    def add(builder: Builder, total: Code, inputs: list[Code], weights: list[Code]) -> Code:
        return functools.reduce(builder.add, (multiply(builder, *pair) for pair in zip(inputs, weights)), total)

    fields = functools.partial(_fields, lane_bits=lane_bits)
    return Method(add, functools.partial(fields, signed=False), functools.partial(fields, signed=True))


def _add_by_vnni(builder: Builder, total: Code, inputs: list[Code], weights: list[Code]) -> Code:
    return emit.call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTEGERS, total, *inputs, *weights)


def _multiply_pairs(builder: Builder, a: Code, b: Code) -> Code:
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[LANES]
    return emit.call(builder, f"llvm.x86.{name}", INTEGERS, a, b)


def _add_by_sdot(builder: Builder, total: Code, inputs: list[Code], weights: list[Code]) -> Code:
    operands = (builder.bitcast(each, ir.VectorType(ir.IntType(8), 16)) for each in (*inputs, *weights))
    return emit.call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", INTEGERS, total, *operands)


def _made_signed(builder: Builder, quads: Code) -> list[Code]:
    return [builder.xor(quads, emit.constant(0x80808080, INTEGERS))]


METHODS = {
    "vnni": Method(_add_by_vnni),
    "pairs": _widened(16, _multiply_pairs),  # x86's instruction for bytes themselves would saturate
    "sdot": Method(_add_by_sdot, _made_signed, offset=128),
    "portable": _widened(32, Builder.mul),
}


class _Operands(NamedTuple):
    a: Code
    a_rows: Code
    a_pitch: Code
    taps: Code
    tap_count: Code
    quads: Code
    b: Code
    b_step: Code
    terms: Code
    ahead: Code
    ahead_step: Code
    c: Code
    c_pitch: Code
    width: Code
    addend: Code
    byte_addend: Code
    addend_pitch: Code
    limits: Code


# The floats of `limits`: result = min(HIGH, max(LOW, sum, sum * SLOPE)), after the addend times ADDEND_GAIN.
# For bytes, that is rounded and ZERO is added.
ADDEND_GAIN, SLOPE, LOW, HIGH, ZERO = range(5)


def limited(builder: Builder, totals: list[Code], limits: Code, target: Code) -> list[Code]:
    """The values of these variables, ready to be stored at `target`."""

    def limit(number: int) -> Code:
        return builder.load(builder.gep(limits, [I64(number)]))

    with builder.if_then(builder.fcmp_ordered("!=", limit(SLOPE), emit.FLOAT(1))):
        slope = emit.splat(builder, limit(SLOPE))
        for total in totals:
            value = builder.load(total)
            builder.store(emit.maximum(builder, builder.fmul(value, slope), value), total)
    low, high = emit.splat(builder, limit(LOW)), emit.splat(builder, limit(HIGH))
    values = [emit.minimum(builder, high, emit.maximum(builder, low, builder.load(total))) for total in totals]
    if target.type.pointee != emit.I8:
        return values
    zero = emit.splat(builder, builder.fptosi(limit(ZERO), I32))
    return [builder.add(emit.rounded(builder, value), zero) for value in values]


def _emit_tile(builder: Builder, method: Method, rows: int, vectors: int, o: _Operands) -> None:
    def term(number: int, v: int) -> Code:
        return emit.load(builder, o.terms, builder.add(builder.mul(I64(number), o.b_step), I64(v * LANES)))

    firsts = [builder.bitcast(term(FIRST_SUM, v), INTEGERS) for v in range(vectors)]
    sums = [[emit.variable(builder, first) for first in firsts] for _ in range(rows)]
    a_rows = row_starts(builder, o.a, o.a_rows, o.a_pitch, rows)
    b, ahead = emit.variable(builder, o.b), emit.variable(builder, o.ahead)
    with emit.loop(builder, o.tap_count) as tap:
        k = emit.variable(builder, builder.load(builder.gep(o.taps, [tap])))
        with emit.loop(builder, o.quads):
            b_row, index = emit.advance(builder, b, o.b_step), emit.opaque(builder, emit.advance(builder, k, I64(QUAD)))
            emit.prefetch(builder, emit.advance(builder, ahead, o.ahead_step))
            loaded = (builder.bitcast(emit.load(builder, b_row, v * LANES), INTEGERS) for v in range(vectors))
            weights = [method.ready_weights(builder, each) for each in loaded]
            for a_row, totals in zip(a_rows, sums):
                quad = builder.load(builder.bitcast(builder.gep(a_row, [index]), I32.as_pointer()), align=1)
                inputs = method.ready_input(builder, emit.splat(builder, quad))
                for weight, total in zip(weights, totals):
                    builder.store(method.add(builder, builder.load(total), inputs, weight), total)

    cells, last_count = [], builder.sub(o.width, I64((vectors - 1) * LANES))
    for row, totals in enumerate(sums):
        for v, total in enumerate(totals):
            value = builder.sitofp(builder.load(total), VECTOR)
            value = emit.multiply_add(builder, value, term(GAIN, v), term(BIAS, v))
            cells.append((row, v * LANES, last_count if v == vectors - 1 else None, emit.variable(builder, value)))

    def place(row: int, column: int, pitch: Code) -> Code:
        return builder.add(builder.mul(I64(row), pitch), I64(column))

    for addend in o.addend, o.byte_addend:
        with builder.if_then(cgutils.is_not_null(builder, addend)):
            gain = emit.splat(builder, builder.load(builder.gep(o.limits, [I64(ADDEND_GAIN)])))
            for row, column, count, total in cells:
                extra = emit.load(builder, addend, place(row, column, o.addend_pitch), count)
                builder.store(emit.multiply_add(builder, extra, gain, builder.load(total)), total)
    for (row, column, count, _), value in zip(cells, limited(builder, [cell[-1] for cell in cells], o.limits, o.c)):
        emit.store(builder, o.c, place(row, column, o.c_pitch), value, count)


@functools.cache
def integer_tile(method: str, Results: Any) -> Routine:
    @primitive(
        None, int, int, Bytes, Ints, int, Ints, int, int, Floats, int, Floats, Floats, int,
        Results, int, int, Floats, Bytes, int, Floats,
    )  # fmt: skip
    def tile(builder: Builder, rows: Code, vectors: Code, *operands: Code) -> None:
        for row_count, vector_count in emit.cases(builder, rows, vectors, TILE_ROWS):
            _emit_tile(builder, METHODS[method], row_count, vector_count, _Operands(*operands))

    def multiply_integers(
        rows: int, a: Bytes, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, quads: int, b: Floats,
        b_step: int, terms: Floats, c: Results, c_pitch: int, width: int,
        addend: Floats, byte_addend: Bytes, addend_pitch: int, limits: Floats, ahead: Floats, ahead_floats: int,
    ) -> None:  # fmt: skip
        """As `multiply_panel`, but C's rows follow each other, and each float of `b` is a quad of weights."""
        vectors, depth = (width + LANES - 1) // LANES, tap_count * quads
        tiles = (rows + _ROWS[vectors - 1] - 1) // _ROWS[vectors - 1]
        height, taller, first = rows // tiles, rows % tiles, 0
        ahead_step = min(16, (ahead_floats + tiles * depth - 1) // (tiles * depth))
        for number in range(tiles):
            count, at = height + (number < taller), first * addend_pitch
            tile(
                count, vectors, a, a_rows + first, a_pitch, taps, tap_count, quads, b, b_step, terms,
                ahead + number * depth * ahead_step, ahead_step, c + first * c_pitch, c_pitch, width,
                offset_if_given(addend, at), offset_if_given(byte_addend, at), addend_pitch, limits,
            )  # fmt: skip
            first += count

    return Routine(multiply_integers, (method, str(Results)))
