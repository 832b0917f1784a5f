"""The register tile, which does all matrix work."""

from typing import NamedTuple

from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import routine
from pycaffe_lite.kernels.cpu.emit import I64, VECTOR, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, given, prefetch, primitive
from pycaffe_lite.kernels.cpu.target import LANES, TILE_ROWS, TILE_VECTORS

_ROWS = tuple(TILE_ROWS.values())


def panel_width(columns: int) -> int:
    """B is cut into the fewest panels that the tile can take, as nearly equal as whole vectors allow."""
    vectors = ceil_div(columns, LANES)
    return ceil_div(vectors, ceil_div(vectors, TILE_VECTORS)) * LANES


class _Operands(NamedTuple):
    first: Code
    a: Code
    a_rows: Code
    a_pitch: Code
    a_step: Code
    taps: Code
    tap_count: Code
    depth: Code
    b: Code
    b_step: Code
    c: Code
    c_rows: Code
    c_pitch: Code
    width: Code
    bias: Code
    addend: Code
    addend_pitch: Code
    slope: Code
    ceiling: Code
    ahead: Code
    ahead_step: Code


def _look_up(builder: Builder, table: Code, index: Code) -> Code:
    return builder.load(builder.gep(table, [index]))


def _emit_tile(builder: Builder, rows: int, vectors: int, o: _Operands) -> None:
    def row_starts(matrix: Code, table: Code, pitch: Code) -> list[Code]:
        numbers = (_look_up(builder, table, builder.add(o.first, I64(row))) for row in range(rows))
        return [builder.gep(matrix, [builder.mul(number, pitch)]) for number in numbers]

    def advance(variable: Code, step: Code) -> Code:
        value = builder.load(variable)
        builder.store(builder.add(value, step) if value.type == I64 else builder.gep(value, [step]), variable)
        return value

    counts = [None] * (vectors - 1) + [builder.sub(o.width, I64((vectors - 1) * LANES))]
    sums = [[cgutils.alloca_once(builder, VECTOR) for _ in counts] for _ in range(rows)]
    cells = [(row, v * LANES, counts[v], sums[row][v]) for row in range(rows) for v in range(vectors)]
    for *_, total in cells:
        builder.store(emit.constant(0), total)
    with builder.if_then(cgutils.is_not_null(builder, o.bias)):
        biases = {v * LANES: emit.load(builder, o.bias, v * LANES, count) for v, count in enumerate(counts)}
        for _, column, _, total in cells:
            builder.store(biases[column], total)

    a_rows = row_starts(o.a, o.a_rows, o.a_pitch)
    b, ahead = cgutils.alloca_once_value(builder, o.b), cgutils.alloca_once_value(builder, o.ahead)
    with cgutils.for_range(builder, o.tap_count) as tap:
        k = cgutils.alloca_once_value(builder, _look_up(builder, o.taps, tap.index))
        with cgutils.for_range(builder, o.depth):
            b_row, index = advance(b, o.b_step), emit.opaque(builder, advance(k, o.a_step))
            emit.prefetch(builder, advance(ahead, o.ahead_step))
            weights = [emit.load(builder, b_row, v * LANES) for v in range(vectors)]
            for a_row, row_sums in zip(a_rows, sums):
                x = emit.splat(builder, builder.load(builder.gep(a_row, [index])))
                for weight, total in zip(weights, row_sums):
                    builder.store(emit.multiply_add(builder, x, weight, builder.load(total)), total)

    slope, ceiling = (emit.splat(builder, builder.fptrunc(x, emit.FLOAT)) for x in (o.slope, o.ceiling))
    c_rows = row_starts(o.c, o.c_rows, o.c_pitch)
    with builder.if_else(cgutils.is_not_null(builder, o.addend)) as (adding, otherwise):
        with adding:  # each row is stored before the next is read, since a transposed convolution's rows overlap
            addend_rows = row_starts(o.addend, o.c_rows, o.addend_pitch)
            for row, column, count, total in cells:
                value = builder.fadd(builder.load(total), emit.load(builder, addend_rows[row], column, count))
                emit.store(builder, c_rows[row], column, emit.rectify(builder, value, slope, ceiling), count)
        with otherwise:
            with builder.if_then(builder.fcmp_ordered("!=", o.slope, o.slope.type(1))):
                for *_, total in cells:
                    builder.store(emit.rectify(builder, builder.load(total), slope, ceiling), total)
            for row, column, count, total in cells:
                emit.store(builder, c_rows[row], column, builder.load(total), count)


@primitive(
    None, int, int, int, Floats, Ints, int, int, Ints, int, int, Floats, int, Floats, Ints, int, int,
    Floats, Floats, int, float, float, Floats, int,
)  # fmt: skip
def _tile(builder: Builder, rows: Code, vectors: Code, *operands: Code) -> None:
    """Jumps to the code for this many rows and vectors."""
    done = builder.append_basic_block("done")
    switch = builder.switch(builder.add(builder.mul(vectors, I64(16)), rows), done)
    for vector_count, most_rows in TILE_ROWS.items():
        for row_count in range(1, most_rows + 1):
            builder.position_at_end(case := builder.append_basic_block("tile"))
            switch.add_case(I64(vector_count * 16 + row_count), case)
            _emit_tile(builder, row_count, vector_count, _Operands(*operands))
            builder.branch(done)
    builder.position_at_end(done)


@routine
def multiply_panel(
    rows: int, a: Floats, a_rows: Ints, a_pitch: int, a_step: int, taps: Ints, tap_count: int, depth: int,
    b: Floats, b_step: int, c: Floats, c_rows: Ints, c_pitch: int, width: int,
    bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, ahead: Floats, ahead_floats: int,
) -> None:  # fmt: skip
    """For r < rows and j < width ≤ TILE_VECTORS * LANES, with t over the taps and k < depth:

        c[c_rows[r] * c_pitch + j] = rectify(bias[j] + addend[c_rows[r] * addend_pitch + j]
            + Σ a[a_rows[r] * a_pitch + taps[t] + k * a_step] * b[(t * depth + k) * b_step + j])

    The tables let a row be any pixel and a tap any offset from it, so convolution needs no im2col copy. `bias` and
    `addend` may be absent, and `b` is read in whole vectors. Meanwhile
    `ahead_floats` from `ahead` on are drawn into the cache for the next call.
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
            count, vectors, first, a, a_rows, a_pitch, a_step, taps, tap_count, depth, b, b_step, c, c_rows, c_pitch,
            width, bias, addend, addend_pitch, slope, ceiling,
            ahead + tile * tap_count * depth * ahead_step, ahead_step,
        )  # fmt: skip
        first += count
