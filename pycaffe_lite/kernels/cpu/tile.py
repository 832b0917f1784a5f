"""The register tile, which does all matrix work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import routine
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, given, prefetch, primitive
from pycaffe_lite.kernels.cpu.target import LANES, TILE_ROWS, TILE_VECTORS

_ROWS = tuple(TILE_ROWS.values())


def panel_width(columns: int) -> int:
    """B is cut into the fewest panels that the tile can take, as nearly equal as whole vectors allow."""
    vectors = ceil_div(columns, LANES)
    return ceil_div(vectors, ceil_div(vectors, TILE_VECTORS)) * LANES


class Results(NamedTuple):
    """Where a tile's sums go, and what is done to them on the way. See `multiply_panel`."""

    c: Code
    rows: Code
    pitch: Code
    width: Code
    gain: Code
    bias: Code
    addend: Code
    addend_pitch: Code
    slope: Code
    ceiling: Code


class _Factors(NamedTuple):
    a: Code
    a_rows: Code
    a_pitch: Code
    a_step: Code
    taps: Code
    tap_count: Code
    depth: Code
    b: Code
    b_step: Code
    ahead: Code
    ahead_step: Code


def row_starts(builder: Builder, matrix: Code, table: Code, pitch: Code, rows: int) -> list[Code]:
    numbers = (builder.load(builder.gep(table, [I64(row)])) for row in range(rows))
    return [builder.gep(matrix, [builder.mul(number, pitch)]) for number in numbers]


def store_results(builder: Builder, sums: list[list[Code]], o: Results) -> None:
    """`sums` are variables, by row and vector."""
    last = len(sums[0]) - 1
    counts = [*[None] * last, builder.sub(o.width, I64(last * LANES))]
    cells = [(row, v * LANES, counts[v], total) for row, totals in enumerate(sums) for v, total in enumerate(totals)]

    def update(new_value: Callable[[Code, int], Code]) -> None:
        for _, column, _, total in cells:
            builder.store(new_value(builder.load(total), column), total)

    def by_column(vector: Code, otherwise: float) -> dict[int, Code]:
        values = {v * LANES: emit.variable(builder, emit.constant(otherwise)) for v in range(last + 1)}
        with builder.if_then(cgutils.is_not_null(builder, vector)):
            for (column, value), count in zip(values.items(), counts):
                builder.store(emit.load(builder, vector, column, count), value)
        return {column: builder.load(value) for column, value in values.items()}

    def store_all(rectified: Callable[[Code], Code], addend_rows: Sequence[Code] = ()) -> None:
        for row, column, count, total in cells:
            value = builder.load(total)
            if addend_rows:  # each row is stored before the next is read, since a transposed convolution's rows overlap
                value = builder.fadd(value, emit.load(builder, addend_rows[row], column, count))
            emit.store(builder, c_rows[row], column, rectified(value), count)

    biases = by_column(o.bias, 0)
    with builder.if_else(cgutils.is_not_null(builder, o.gain)) as (scaling, otherwise):
        with scaling:
            gains = by_column(o.gain, 1)
            update(lambda total, column: emit.multiply_add(builder, total, gains[column], biases[column]))
        with otherwise, builder.if_then(cgutils.is_not_null(builder, o.bias)):
            update(lambda total, column: builder.fadd(total, biases[column]))
    slope, ceiling = (emit.splat(builder, builder.fptrunc(x, emit.FLOAT)) for x in (o.slope, o.ceiling))
    c_rows = row_starts(builder, o.c, o.rows, o.pitch, len(sums))
    with builder.if_else(cgutils.is_not_null(builder, o.addend)) as (adding, otherwise):
        with adding:
            addend_rows = row_starts(builder, o.addend, o.rows, o.addend_pitch, len(sums))
            store_all(lambda value: emit.rectify(builder, value, slope, ceiling), addend_rows)
        with otherwise:
            # A ReLU has its own branch: after a short sum, each further operation on the results counts.
            with builder.if_else(builder.fcmp_ordered("==", o.slope, o.slope.type(0))) as (plain, leaky):
                with plain:
                    update(
                        lambda total, _: emit.minimum(builder, ceiling, emit.maximum(builder, emit.constant(0), total))
                    )
                with leaky, builder.if_then(builder.fcmp_ordered("!=", o.slope, o.slope.type(1))):
                    update(lambda total, _: emit.rectify(builder, total, slope, ceiling))
            store_all(lambda value: value)


def _emit_tile(builder: Builder, rows: int, vectors: int, o: _Factors, results: Results) -> None:
    sums = [[emit.variable(builder, emit.constant(0)) for _ in range(vectors)] for _ in range(rows)]
    a_rows = row_starts(builder, o.a, o.a_rows, o.a_pitch, rows)
    b, ahead = emit.variable(builder, o.b), emit.variable(builder, o.ahead)
    with cgutils.for_range(builder, o.tap_count) as tap:
        k = emit.variable(builder, builder.load(builder.gep(o.taps, [tap.index])))
        with cgutils.for_range(builder, o.depth):
            b_row, index = emit.advance(builder, b, o.b_step), emit.opaque(builder, emit.advance(builder, k, o.a_step))
            emit.prefetch(builder, emit.advance(builder, ahead, o.ahead_step))
            weights = [emit.load(builder, b_row, v * LANES) for v in range(vectors)]
            for a_row, row_sums in zip(a_rows, sums):
                x = emit.splat(builder, builder.load(builder.gep(a_row, [index])))
                for weight, total in zip(weights, row_sums):
                    builder.store(emit.multiply_add(builder, x, weight, builder.load(total)), total)
    store_results(builder, sums, results)


@primitive(
    None, int, int, Floats, Ints, int, int, Ints, int, int, Floats, int, Floats, int,
    Floats, Ints, int, int, Floats, Floats, Floats, int, float, float,
)  # fmt: skip
def _tile(builder: Builder, rows: Code, vectors: Code, *operands: Code) -> None:
    """Jumps to the code for this many rows and vectors."""
    count = len(_Factors._fields)
    for row_count, vector_count in emit.cases(builder, rows, vectors, TILE_ROWS):
        _emit_tile(builder, row_count, vector_count, _Factors(*operands[:count]), Results(*operands[count:]))


@routine
def multiply_panel(
    rows: int, a: Floats, a_rows: Ints, a_pitch: int, a_step: int, taps: Ints, tap_count: int, depth: int,
    b: Floats, b_step: int, c: Floats, c_rows: Ints, c_pitch: int, width: int, gain: Floats,
    bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, ahead: Floats, ahead_floats: int,
) -> None:  # fmt: skip
    """For r < rows and j < width ≤ TILE_VECTORS * LANES, with t over the taps and k < depth:

        c[c_rows[r] * c_pitch + j] = rectify(bias[j] + addend[c_rows[r] * addend_pitch + j]
            + gain[j] * Σ a[a_rows[r] * a_pitch + taps[t] + k * a_step] * b[(t * depth + k) * b_step + j])

    The tables let a row be any pixel and a tap any offset from it, so convolution needs no im2col copy. `gain`,
    `bias` and `addend` may be absent, and `b` is read in whole vectors. Meanwhile `ahead_floats` from `ahead` on are
    drawn into the cache for the next call.
    """
    vectors = (width + LANES - 1) // LANES
    tiles = (rows + _ROWS[vectors - 1] - 1) // _ROWS[vectors - 1]
    height, taller = rows // tiles, rows % tiles  # even heights, since a tile of one or two rows is slow
    ahead_step = min(16, (ahead_floats + tiles * tap_count * depth - 1) // (tiles * tap_count * depth))
    first = 0
    for tile in range(tiles):
        count = height + (tile < taller)
        if given(addend):
            for row in range(first, first + count):
                for column in range(0, width, 16):
                    prefetch(addend + (c_rows[row] * addend_pitch + column))
        _tile(
            count, vectors, a, a_rows + first, a_pitch, a_step, taps, tap_count, depth, b, b_step,
            ahead + tile * tap_count * depth * ahead_step, ahead_step,
            c, c_rows + first, c_pitch, width, gain, bias, addend, addend_pitch, slope, ceiling,
        )  # fmt: skip
        first += count
