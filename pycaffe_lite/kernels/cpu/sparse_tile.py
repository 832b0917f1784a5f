"""The tile that skips zeros, which a ReLU leaves in half or more of a product's input.

The dense tile shares each row of B among several rows of A. This one takes one row of A across several panels, and
reads B from the first-level cache, a chunk of its rows at a time. It adds the same terms in the same order, so with
finite weights both tiles give the same sums, and which one runs is only a matter of speed.
"""

import functools

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Routine, inline
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, given, prefetch, primitive, splat
from pycaffe_lite.kernels.cpu.target import LANES, SPARSE_VECTORS

CHUNK = 64  # rows of B: a bit of a mask for each
SAMPLED_ROWS = 8


def panels_together(width: int) -> int:
    return ceil_div(SPARSE_VECTORS * LANES, width)


@primitive(int, Floats, int)
def nonzeros(builder: Builder, values: Code, count: Code) -> Code:
    """A bit for each of up to CHUNK values. NaN is not zero."""
    bits = I64(0)
    for start in range(0, CHUNK, LANES):
        vector = emit.load(builder, values, start, builder.sub(count, I64(start)))
        mask = builder.bitcast(emit.compare(builder, "!=", vector, emit.constant(0)), ir.IntType(LANES))
        bits = builder.or_(bits, builder.shl(builder.zext(mask, I64), I64(start)))
    return bits


@primitive(int, int)
def count_bits(builder: Builder, bits: Code) -> Code:
    return builder.ctpop(bits)


@inline
def density(a: Floats, a_rows: Ints, a_pitch: int, rows: int, middle_tap: int, depth: int) -> float:
    """The fraction of a sample of A that is not zero."""
    found = seen = 0
    for i in range(SAMPLED_ROWS):
        start = (2 * i + 1) * depth // (2 * SAMPLED_ROWS) // CHUNK * CHUNK
        row = a + (a_rows[(2 * i + 1) * rows // (2 * SAMPLED_ROWS)] * a_pitch + middle_tap)
        found += count_bits(nonzeros(row + start, depth - start))
        seen += min(CHUNK, depth - start)
    return found / seen


def add_nonzero_terms(
    builder: Builder, sums: Code, bits: Code, a: Code, a_step: Code, b: Code, panel_floats: Code, width: int
) -> Code:
    """Writes the loop that adds a[k * a_step] times row k of each of B's panels to the sums, for each bit k."""
    totals = [emit.variable(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
    left, vectors = emit.variable(builder, bits), width // LANES
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("!=", bits, I64(0)), body, done)
    builder.position_at_end(body)
    k = builder.cttz(bits := builder.load(left), ir.IntType(1)(1))
    x = emit.splat(builder, builder.load(builder.gep(a, [builder.mul(k, a_step)])))
    for panel in range(len(totals) // vectors):
        start = builder.gep(b, [builder.mul(I64(panel), panel_floats)])
        # One register for the row's address: an indexed operand would cost each multiply-add a second operation.
        row = emit.opaque(builder, builder.gep(start, [builder.mul(k, I64(width))]))
        for v, total in enumerate(totals[panel * vectors : (panel + 1) * vectors]):
            builder.store(emit.multiply_add(builder, x, emit.load(builder, row, v * LANES), builder.load(total)), total)
    builder.store(bits := builder.and_(bits, builder.sub(bits, I64(1))), left)
    builder.cbranch(builder.icmp_signed("!=", bits, I64(0)), body, done)
    builder.position_at_end(done)
    return cgutils.pack_array(builder, [builder.load(total) for total in totals])


@functools.cache
def sparse_tile(width: int) -> Routine:
    """`multiply_panel` for `panels_together(width)` whole panels, whose columns in C follow each other."""
    panels = panels_together(width)
    columns = panels * width
    Sums = types.UniTuple(Vector, columns // LANES)

    @primitive(Sums, Floats)
    def load_sums(builder: Builder, row: Code) -> Code:
        return cgutils.pack_array(builder, [emit.load(builder, row, j) for j in range(0, columns, LANES)])

    @primitive(None, Floats, Sums)
    def store_sums(builder: Builder, row: Code, sums: Code) -> None:
        for v, total in enumerate(cgutils.unpack_tuple(builder, sums)):
            emit.store(builder, row, v * LANES, total)

    @primitive(Sums, Sums, int, Floats, Floats, int)
    def add_terms(builder: Builder, sums: Code, bits: Code, a: Code, b: Code, panel_floats: Code) -> Code:
        return add_nonzero_terms(builder, sums, bits, a, I64(1), b, panel_floats, width)

    @primitive(Sums, Sums, Sums)
    def plus(builder: Builder, sums: Code, others: Code) -> Code:
        pairs = zip(cgutils.unpack_tuple(builder, sums), cgutils.unpack_tuple(builder, others))
        return cgutils.pack_array(builder, [builder.fadd(*pair) for pair in pairs])

    @primitive(Sums, Sums, Vector, Vector)
    def rectified(builder: Builder, sums: Code, slope: Code, ceiling: Code) -> Code:
        totals = cgutils.unpack_tuple(builder, sums)
        return cgutils.pack_array(builder, [emit.rectify(builder, total, slope, ceiling) for total in totals])

    def multiply_sparse(
        rows: int, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, depth: int, b: Floats,
        c: Floats, c_rows: Ints, c_pitch: int, first_sums: Floats, addend: Floats, addend_pitch: int,
        slope: float, ceiling: float, partial_sums: Floats,
    ) -> None:  # fmt: skip
        slopes, ceilings, panel_floats = splat(slope), splat(ceiling), tap_count * depth * width
        # Each row fetches its part of B's next chunk, which after the last one is in the next panels.
        lines = (CHUNK * width // 16 + rows - 1) // rows
        for t in range(tap_count):
            for k in range(0, depth, CHUNK):
                count, values, chunk = depth - k, a + (taps[t] + k), b + (t * depth + k) * width
                is_first, is_last = t == 0 and k == 0, t == tap_count - 1 and count <= CHUNK
                ahead = b + panels * panel_floats if is_last else chunk + min(count, CHUNK) * width
                next_bits = nonzeros(values + a_rows[0] * a_pitch, count)
                for r in range(rows):
                    bits, next_bits = next_bits, nonzeros(values + a_rows[min(r + 1, rows - 1)] * a_pitch, count)
                    for line in range(r * lines, (r + 1) * lines):
                        for panel in range(panels):
                            prefetch(ahead + (panel * panel_floats + 16 * line))
                    if is_last and given(addend):
                        for j in range(0, columns, 16):
                            prefetch(addend + (c_rows[min(r + 2, rows - 1)] * addend_pitch + j))
                    sums = load_sums(first_sums if is_first else partial_sums + r * columns)
                    sums = add_terms(sums, bits, values + a_rows[r] * a_pitch, chunk, panel_floats)
                    if not is_last:
                        store_sums(partial_sums + r * columns, sums)
                        continue
                    if given(addend):
                        sums = plus(sums, load_sums(addend + c_rows[r] * addend_pitch))
                    store_sums(c + c_rows[r] * c_pitch, rectified(sums, slopes, ceilings))

    return Routine(multiply_sparse, width)
