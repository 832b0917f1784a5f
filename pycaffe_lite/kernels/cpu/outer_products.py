"""Sums of outer products over many rows, as weight gradients are."""

import functools
import itertools
import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, temporary
from pycaffe_lite.kernels.cpu.balance import balance_columns, facts_floats
from pycaffe_lite.kernels.cpu.block import (
    PLAIN_TILE,
    SPARSE_TILE,
    all_tiles,
    multiply_block,
    plain_tiles,
    scratch_floats,
)
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.layout import transpose_block
from pycaffe_lite.kernels.cpu.matmul import Rows, counting, split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    absent,
    as_ints,
    call,
    load,
    offset_if_given,
    splat,
    store,
)
from pycaffe_lite.kernels.cpu.target import (
    LANES,
    THREADS,
)
from pycaffe_lite.kernels.cpu.tile import panel_width
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.scalar import formula

CHUNK, LONG_CHUNK = 128, 192  # terms that are packed at a time, for the plain tile and for the quicker ones
MOST_ROWS = 288  # of a job
FEW_PARTS = 8  # of a sum: merging this many costs little, and evens out the threads
QUICKER_REUSE = 64  # how often each packed value must be used, to repay preparing it for a quicker tile
PACKING_COST, MERGING_COST = 40, 24  # in multiplications, for each float of an operand and of a partial result
JOB_WORDS = 9


@kernel
def _outer_products(
    job: int, scratch: Floats, jobs: Ints, block: int, balance: int, tiles: Ints, count: Ints, a: Floats, a_pitch: int,
    b: Floats, b_rows: Ints, b_pitch: int, reach: int, pieces: Ints,
    c: Floats, c_pitch: int, chunk: int, width: int, add: int,
) -> None:  # fmt: skip
    j = jobs + JOB_WORDS * job
    first, last, a_start, rows, b_start, first_piece, last_piece = j[0], j[1], j[2], j[3], j[4], j[5], j[6]
    target, columns = c + j[7], j[8]
    # Both operands are copied a chunk at a time, to pitches that do not collide in the cache.
    panels, panel_floats = (columns + width - 1) // width, chunk * width + 16
    a_step, row_step = _odd_lines(rows), _odd_lines(chunk)
    packed = scratch + max(chunk * a_step, rows * row_step)
    facts = packed + panels * panel_floats
    starts = as_ints(facts + panels * facts_floats(width))
    spare = facts + panels * (facts_floats(width) + 16)
    for p in range(panels):
        starts[3 * p], starts[3 * p + 1], starts[3 * p + 2] = 0, p * width, min(width, columns - p * width)
    chunks = (last - first + chunk - 1) // chunk
    even_chunk = (last - first + chunks - 1) // chunks
    for start in range(first, last, even_chunk):
        depth, a_chunk = min(even_chunk, last - start), a + (start * a_pitch + a_start)
        for p in range(depth):
            source, to = b + (b_rows[start + p] * b_pitch + b_start), packed + p * width
            for i in range(0, width if columns % width else 0, LANES):
                store(to, (panels - 1) * panel_floats + i, splat(0))
            for piece in range(3 * first_piece, 3 * last_piece, 3):
                store(to, pieces[piece + 1], load(source, pieces[piece], pieces[piece + 2]))
            for i in range(0, 0 if tiles[SPARSE_TILE] else rows, LANES):
                store(scratch, p * a_step + i, load(a_chunk, p * a_pitch + i, rows - i))
        # Each half of the rows fetches a part of one operand's next chunk, unless most of that would go unused.
        half, final = (rows + 11) // 12 * 6, b_rows[start + depth - 1]
        a_part = depth * a_pitch // panels if a_pitch <= 2 * rows else 0
        b_part = (final + 1 - b_rows[start]) * b_pitch // panels if b_pitch <= 2 * columns else 0
        a_next, b_next = a + (start + depth) * a_pitch, b + ((final + 1) * b_pitch + reach)
        addend = target if add or start > first else absent()
        if tiles[SPARSE_TILE]:
            for p in range(0, depth, LANES):
                for i in range(0, rows, LANES):
                    to, source = scratch + (i * row_step + p), a_chunk + (p * a_pitch + i)
                    transpose_block(to, row_step, source, a_pitch, depth - p, rows - i)
            for p in range(panels):
                call(balance, packed + p * panel_floats, depth, width, facts + p * facts_floats(width), 0, width)
        for top in range(0, rows, half):
            height, (ahead, part) = min(half, rows - top), (b_next, b_part) if top else (a_next, a_part)
            if tiles[SPARSE_TILE]:
                call(
                    block, spare, tiles, height, scratch, count + top, row_step, count, 1, depth, packed, width,
                    panel_floats, facts, starts, panels, target, count + top, c_pitch, absent(), addend, c_pitch,
                    1.0, math.inf, as_ints(absent()), ahead, part,
                )  # fmt: skip
                continue
            for p in range(panels):
                call(
                    tiles[PLAIN_TILE], height, scratch, count + top, 1, a_step, count, 1, depth,
                    packed + p * panel_floats, width, target + p * width, count + top, c_pitch, starts[3 * p + 2],
                    absent(), absent(), offset_if_given(addend, p * width), c_pitch, 1.0, math.inf,
                    ahead + p * part, part,
                )  # fmt: skip


@formula
def _odd_lines(floats: int) -> int:
    """Room for them, in an odd number of cache lines."""
    return (floats + 15) // 32 * 32 + 16


@functools.lru_cache(256)
def _pieces(taps: tuple[int, ...], depth: int, block: int, width: int, chunk: int) -> tuple[np.ndarray, list[int]]:
    """Moves of up to a vector (from, to, count) that pack one row of B, and the first move of each block of columns."""
    moves: list[tuple[int, int, int]] = []
    firsts, column = [], 0
    while column < len(taps) * depth:
        (tap, k), (panel, j) = divmod(column, depth), divmod(column % block, width)
        if column % block == 0:
            firsts.append(len(moves))
        count = min(LANES, depth - k, width - j)
        moves.append((taps[tap] + k, panel * (chunk * width + 16) + j, count))
        column += count
    return table(moves), [*firsts, len(moves)]


def partial_sums(total: np.ndarray, parts: int, add: bool) -> tuple[np.ndarray, bool]:
    """Where `parts` jobs each put a version of `total`, and whether they add to what is there. See `merge_sums`."""
    return (total[None], add) if parts == 1 else (temporary((parts, *total.shape)), False)


def merge_sums(total: np.ndarray, partials: np.ndarray, add: bool) -> None:
    if len(partials) > 1:
        if not add:
            fill(total, 0)
        add_sums(identity, total, partials)


@functools.lru_cache(256)
def _grid(count: int, rows: int, columns: int, groups: int) -> tuple[int, int, int]:
    """How many blocks of rows, the width of a block of columns, and how many parts of the sum.

    Blocks that suit the cache may be too few for the threads. Smaller ones pack their operands more often, and
    parts of the sum must be merged.
    """
    width = panel_width(columns)
    panels, most_parts = ceil_div(columns, width), 1 + count // 192
    fewest_down, fewest_across = ceil_div(rows, MOST_ROWS), ceil_div(columns, 512 if min(count, rows) > 64 else 1024)
    costs = {}
    for down, across in itertools.product(*(range(n, 2 * n + 1) for n in (fewest_down, fewest_across))):
        height, block = ceil_div(rows, down), width * ceil_div(panels, across)
        blocks = groups * down * ceil_div(columns, block)
        parts = 1 if blocks >= 8 * THREADS else THREADS // math.gcd(blocks, THREADS)
        parts = min(parts * max(1, min(4 // blocks, FEW_PARTS // parts)), most_parts)
        job = count / parts * (height * block + PACKING_COST * (height + block))
        merging = MERGING_COST * parts * groups * rows * columns / THREADS if parts > 1 else 0
        costs[down, block, parts] = ceil_div(blocks * parts, THREADS) * job + merging
        if blocks >= 8 * THREADS:
            break
    return min(costs, key=costs.__getitem__)


def outer_products(c: np.ndarray, a: np.ndarray, b: Rows, add: bool, groups: int = 1) -> None:
    """C = Aᵀ B, or with `add` C += Aᵀ B: a weight gradient. C is a contiguous matrix, and A has a pitch.

    Group g pairs its share of A's columns with B's rows moved along by g * b.depth.
    """
    count, rows, columns = len(b.nth), len(c) // groups, c.shape[1]
    if not count:
        if not add:
            fill(c, 0)
        return
    width, (down, block, parts) = panel_width(columns), _grid(count, rows, columns, groups)
    row_blocks, ranges = split(rows, down, 6), split(count, parts)
    height = max(bottom - top for top, bottom in row_blocks)
    tiles, chunk = plain_tiles(), min(count, CHUNK)
    if count >= CHUNK and height * block >= QUICKER_REUSE * (height + block):
        tiles, chunk = all_tiles(height // 2, block, width), min(count, LONG_CHUNK)
    pieces, firsts = _pieces(tuple(b.taps.tolist()), b.depth, block, width, chunk)
    partials, add_to_partials = partial_sums(c, len(ranges), add)
    jobs = [
        (*span, g * rows + top, bottom - top, g * b.depth, *moves,
         part * c.size + (g * rows + top) * columns + i * block, min(block, columns - i * block))
        for part, span in enumerate(ranges)
        for g in range(groups)
        for top, bottom in row_blocks
        for i, moves in enumerate(itertools.pairwise(firsts))
    ]  # fmt: skip
    packed = (chunk + 32) * (height + 32) + block // width * (chunk * width + facts_floats(width) + 32)
    launch(
        _outer_products, len(jobs), table(jobs), multiply_block, balance_columns if tiles[SPARSE_TILE] else None, tiles,
        counting(rows), a, pitch(a), b.array, b.nth, b.pitch, int(b.taps[-1]), pieces, partials, columns, chunk, width,
        add_to_partials, scratch=packed + scratch_floats(tiles, height, 1, chunk, width),
    )  # fmt: skip
    merge_sums(c, partials, add)
