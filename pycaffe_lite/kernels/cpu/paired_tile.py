"""The tile for processors whose adders would otherwise idle beside their multipliers.

By Winograd's identity of 1968, a₁b₁ + a₂b₂ = (a₁ + b₂)(a₂ + b₁) - a₁a₂ - b₁b₂. The last two terms belong to a row of A
and a column of B alone, so a pair of terms takes one multiplication and two additions. Two of every three terms go
that way, which loads both kinds of unit evenly. Every other pair uses (a₁ - b₂)(b₁ - a₂), so that the sum of the a₁a₂
does not grow where A is positive.

Rounding errors are relative to the lengths of the row and the column, so both are first scaled by powers of two to a
mean square near 1. Where results are too small for that to be harmless, or not finite, the plain tile takes over.
"""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import inline, routine
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    Vector,
    call,
    given,
    load,
    power_of_two,
    prefetch,
    primitive,
    splat,
    store,
    sum_of_lanes,
)
from pycaffe_lite.kernels.cpu.target import LANES, PAIRED_ROWS
from pycaffe_lite.kernels.cpu.tile import Results, store_results
from pycaffe_lite.kernels.scalar import sqrt

ROUND = 6  # terms: a pair, a single one, a pair of the other sign, and a single one
SMALL = 1 / 32  # of a typical result. A row of a tile may have at most a quarter of its results below this.
# What is known of each column of a panel, as three rows of the panel's width.
GAIN, CORRECTION, LEAST_RESULT, COLUMN_FACTS = range(4)
_ROWS = tuple(PAIRED_ROWS.get(vectors, 0) for vectors in range(max(PAIRED_ROWS) + 1))


@primitive(Vector, int)
def _pair_signs(builder: Builder, start: Code) -> Code:
    """The signs, in the correction, of the products of each term from `start` on and the next. Pairs alone count."""
    signs = ir.Constant(ir.ArrayType(emit.FLOAT, LANES + ROUND), ([1, 0, 0, -1, 0, 0] * LANES)[: LANES + ROUND])
    first = builder.bitcast(cgutils.global_constant(builder.module, "pair_signs", signs), emit.FLOAT.as_pointer())
    return emit.load(builder, first, builder.urem(start, I64(ROUND)))


@inline
def packed_pitch(terms: int) -> int:
    """A packed row's terms are followed by its correction and its gain. Rows do not collide in the cache."""
    return (terms + 2 * LANES + 31) // 32 * 32 + 16


@routine
def pack_rows(
    packed: Floats, rows: int, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, depth: int
) -> None:
    terms = tap_count * depth
    pitch, paired = packed_pitch(terms), terms - terms % ROUND
    for r in range(rows):
        source, row, squares = a + a_rows[r] * a_pitch, packed + r * pitch, splat(0)
        for t in range(tap_count):
            for k in range(0, depth, LANES):
                value = load(source, taps[t] + k, depth - k)
                store(row, t * depth + k, value)
                squares += value * value
        store(row, pitch - LANES, power_of_two(sqrt(sum_of_lanes(squares) * (2 / terms))))
    for r in range(rows):
        row, total = packed + r * pitch, splat(0)
        scale = 1 / load(row, pitch - LANES)
        for k in range(0, terms, LANES):
            value, following = load(row, k) * scale, load(row, k + 1, paired - k - 1) * scale
            store(row, k, value)
            total += value * following * _pair_signs(k)
        store(row, pitch - 2 * LANES, sum_of_lanes(total))


def _emit_tile(
    builder: Builder, rows: int, vectors: int, a: Code, pitch: Code, terms: Code, b: Code, b_step: Code, facts: Code,
    ahead: Code, ahead_step: Code, results: Results,
) -> Code:  # fmt: skip
    """Returns whether the results were good, and so stored."""
    a_rows = [builder.gep(a, [builder.mul(I64(row), pitch)]) for row in range(rows)]

    def fact(number: int, v: int) -> Code:
        return emit.load(builder, facts, builder.add(builder.mul(I64(number), b_step), I64(v * LANES)))

    sums = [[emit.variable(builder, fact(CORRECTION, v)) for v in range(vectors)] for _ in range(rows)]

    b, ahead = emit.variable(builder, b), emit.variable(builder, ahead)

    def next_weights() -> list[Code]:
        emit.prefetch(builder, emit.opaque(builder, emit.advance(builder, ahead, ahead_step)))
        start = emit.opaque(builder, emit.advance(builder, b, b_step))
        return [emit.in_order(builder, emit.load(builder, start, v * LANES)) for v in range(vectors)]

    def term(row: Code, k: Code) -> Code:
        return emit.in_order(builder, emit.splat(builder, builder.load(builder.gep(row, [k]))))

    def add_single(k: Code) -> None:
        weights = next_weights()
        for row, totals in zip(a_rows, sums):
            x = term(row, k)
            for weight, total in zip(weights, totals):
                emit.add_product(builder, total, x, weight)

    def add_pair(k: Code, combine: Callable[[Code, Code], Code]) -> None:
        firsts, seconds = next_weights(), next_weights()
        for row, totals in zip(a_rows, sums):
            x1, x2 = term(row, k), term(row, builder.add(k, I64(1)))
            for b1, b2, total in zip(firsts, seconds, totals):
                emit.add_product(builder, total, combine(x1, b2), combine(b1, x2))

    rest = builder.urem(terms, I64(ROUND))
    paired = builder.sub(terms, rest)
    with emit.loop(builder, paired, ROUND) as k:
        k = emit.opaque(builder, k)
        for start, combine in (0, builder.fadd), (3, builder.fsub):
            add_pair(builder.add(k, I64(start)), combine)
            add_single(builder.add(k, I64(start + 2)))
    with emit.loop(builder, rest) as k:
        add_single(builder.add(paired, k))

    most_small = I64(0)
    for row, totals in zip(a_rows, sums):
        correction, gain = (term(row, builder.sub(pitch, I64(back * LANES))) for back in (2, 1))
        small = I64(0)
        for v, total in enumerate(totals):
            value = builder.fsub(builder.load(total), correction)
            is_small = builder.fcmp_unordered("<", emit.FUNCTIONS["absolute"](builder, value), fact(LEAST_RESULT, v))
            small = builder.add(small, builder.ctpop(emit.mask_bits(builder, is_small)))
            builder.store(builder.fmul(value, gain), total)
        most_small = emit.call(builder, "llvm.smax.i64", I64, most_small, small)
    with builder.if_then(is_good := builder.icmp_signed("<=", most_small, I64(vectors * LANES // 4)), likely=True):
        store_results(builder, sums, results)
    return is_good


@primitive(
    types.boolean, int, int, Floats, int, int, Floats, int, Floats, int,
    Floats, Ints, int, int, Floats, Floats, Floats, int, float, float,
)  # fmt: skip
def _tile(
    builder: Builder, rows: Code, vectors: Code, a: Code, pitch: Code, terms: Code, b: Code, b_step: Code,
    ahead: Code, ahead_step: Code, *rest: Code,
) -> Code:  # fmt: skip
    """Jumps to the code for this many rows and vectors. Returns false if there is none, or its results were bad."""
    is_good, results = emit.variable(builder, ir.IntType(1)(0)), Results(*rest)
    operands = a, pitch, terms, b, b_step, results.gain, ahead, ahead_step, results
    for row_count, vector_count in emit.cases(builder, rows, vectors, PAIRED_ROWS, heights=2):
        builder.store(_emit_tile(builder, row_count, vector_count, *operands), is_good)
    return builder.load(is_good)


@routine
def multiply_paired(
    plain_tile: int, rows: int, packed: Floats, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int,
    depth: int, b: Floats, b_step: int, c: Floats, c_rows: Ints, c_pitch: int, width: int, facts: Floats,
    bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, ahead: Floats, ahead_floats: int,
) -> None:  # fmt: skip
    """`multiply_panel`, given A's rows from `pack_rows` too, and the facts of B's columns for its gain."""
    terms, vectors = tap_count * depth, (width + LANES - 1) // LANES
    tiles = (rows + _ROWS[vectors] - 1) // _ROWS[vectors] if _ROWS[vectors] else 0
    ahead_step = min(16, (ahead_floats + tiles * terms - 1) // max(1, tiles * terms))
    first, pitch = 0, packed_pitch(terms)
    for tile in range(tiles):
        count = rows // tiles + (tile < rows % tiles)
        if given(addend):
            for row in range(first, first + count):
                for column in range(0, width, 16):
                    prefetch(addend + (c_rows[row] * addend_pitch + column))
        if not _tile(
            count, vectors, packed + first * pitch, pitch, terms, b, b_step, ahead + tile * terms * ahead_step,
            ahead_step, c, c_rows + first, c_pitch, width, facts, bias, addend, addend_pitch, slope, ceiling,
        ):  # fmt: skip
            break
        first += count
    if first < rows:
        call(
            plain_tile, rows - first, a, a_rows + first, a_pitch, 1, taps, tap_count, depth, b, b_step,
            c, c_rows + first, c_pitch, width, facts, bias, addend, addend_pitch, slope, ceiling, ahead, ahead_floats,
        )  # fmt: skip
