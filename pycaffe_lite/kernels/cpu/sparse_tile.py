"""The tile that skips zeros, which a ReLU leaves in half or more of a product's input.

The plain tile shares each row of B among several rows of A. This one takes one row of A across several panels, and
reads B from the first-level cache, a chunk of its rows at a time. It adds the same terms in the same order, so with
finite weights it gives the plain tile's sums.
"""

import functools

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import Routine, inline
from pycaffe_lite.kernels.cpu.emit import I64, Builder, Code
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, given, prefetch, primitive
from pycaffe_lite.kernels.cpu.target import LANES, SPARSE_DENSITY, SPARSE_VECTORS
from pycaffe_lite.kernels.cpu.tile import Results, store_results

CHUNK = 64  # rows of B: a bit of a mask for each
SAMPLED_ROWS = 8


def panels_together(width: int, columns: int) -> int:
    return max(1, min(ceil_div(SPARSE_VECTORS * LANES, width), columns // width))


def highest_density(columns: int) -> float:
    """Fewer vectors leave the multipliers waiting for their own results."""
    return SPARSE_DENSITY * min(1, (columns / LANES + 1) / SPARSE_VECTORS)


@primitive(int, Floats, int)
def nonzeros(builder: Builder, values: Code, count: Code) -> Code:
    """A bit for each of up to CHUNK values. NaN is not zero."""
    bits = I64(0)
    for start in range(0, CHUNK, LANES):
        vector = emit.load(builder, values, start, builder.sub(count, I64(start)))
        mask = emit.mask_bits(builder, emit.compare(builder, "!=", vector, emit.constant(0)))
        bits = builder.or_(bits, builder.shl(mask, I64(start)))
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


@inline
def find_nonzeros(
    masks: Ints, rows: int, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, count: int, depth: int
) -> None:
    """A mask for each chunk and row."""
    chunks = (depth + CHUNK - 1) // CHUNK
    for r in range(rows):
        for t in range(count):
            row = a + (a_rows[r] * a_pitch + taps[t])
            for chunk in range(chunks):
                masks[(t * chunks + chunk) * rows + r] = nonzeros(row + chunk * CHUNK, depth - chunk * CHUNK)


def add_nonzero_terms(
    builder: Builder, sums: Code, bits: Code, a: Code, b: Code, panel_floats: Code, width: int
) -> Code:
    """Writes the loop that adds a[k] times row k of each of B's panels to the sums, for each bit k."""
    totals = [emit.variable(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
    left, vectors = emit.variable(builder, bits), width // LANES
    body, done = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("!=", bits, I64(0)), body, done)
    builder.position_at_end(body)
    k = builder.cttz(bits := builder.load(left), ir.IntType(1)(1))
    x = emit.splat(builder, builder.load(builder.gep(a, [k])))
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
def sparse_tile(width: int, panels: int) -> Routine:
    """`multiply_panel` for several whole panels, whose columns in C follow each other."""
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
        return add_nonzero_terms(builder, sums, bits, a, b, panel_floats, width)

    @primitive(None, Sums, Floats, Ints, int, int, Floats, Floats, Floats, int, float, float)
    def finish(builder: Builder, sums: Code, *results: Code) -> None:
        totals = [emit.variable(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
        store_results(builder, [totals], Results(*results))

    @primitive(None, Floats, int)
    def fetch_lines(builder: Builder, line: Code, panel_floats: Code) -> None:
        for panel in range(panels):
            emit.prefetch(builder, builder.gep(line, [builder.mul(I64(panel), panel_floats)]))

    def multiply_sparse(
        rows: int, masks: Ints, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, depth: int,
        b: Floats, panel_floats: int, c: Floats, c_rows: Ints, c_pitch: int, gain: Floats, bias: Floats,
        addend: Floats, addend_pitch: int, slope: float, ceiling: float, zeros: Floats, partial_sums: Floats,
    ) -> None:  # fmt: skip
        # Each row fetches its part of B's next chunk, which after the last one is in the next panels.
        lines = (CHUNK * width // 16 + rows - 1) // rows
        for t in range(tap_count):
            for k in range(0, depth, CHUNK):
                values, chunk = a + (taps[t] + k), b + (t * depth + k) * width
                is_first, is_last = t == 0 and k == 0, t == tap_count - 1 and depth - k <= CHUNK
                ahead = b + panels * panel_floats if is_last else chunk + min(depth - k, CHUNK) * width
                for r in range(rows):
                    for line in range(r * lines, (r + 1) * lines):
                        fetch_lines(ahead + 16 * line, panel_floats)
                    sums = load_sums(zeros if is_first else partial_sums + r * columns)
                    if is_last and given(addend):
                        for j in range(0, columns, 16):
                            prefetch(addend + (c_rows[min(r + 2, rows - 1)] * addend_pitch + j))
                    sums = add_terms(sums, masks[r], values + a_rows[r] * a_pitch, chunk, panel_floats)
                    if is_last:
                        finish(sums, c, c_rows + r, c_pitch, columns, gain, bias, addend, addend_pitch, slope, ceiling)
                    else:
                        store_sums(partial_sums + r * columns, sums)
                masks = masks + rows

    return Routine(multiply_sparse, (width, panels))
