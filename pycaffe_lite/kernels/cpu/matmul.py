"""Matrix products on all cores: the loops round the register tile."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, pitch, temporary
from pycaffe_lite.kernels.cpu.compiler import inline, kernel
from pycaffe_lite.kernels.cpu.elementwise import add_sums, fill
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.layout import copy
from pycaffe_lite.kernels.cpu.paired_tile import COLUMN_FACTS, multiply_paired, pack_rows, packed_pitch, pair_signs
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    absent,
    as_ints,
    call,
    given,
    load,
    offset_if_given,
    splat,
    store,
)
from pycaffe_lite.kernels.cpu.sparse_tile import (
    CHUNK,
    density,
    find_nonzeros,
    highest_density,
    panels_together,
    sparse_tile,
)
from pycaffe_lite.kernels.cpu.target import (
    CACHED_OPERAND_FLOATS,
    JOB_PRODUCTS,
    LANES,
    PAIRS_TERMS,
    THREADS,
)
from pycaffe_lite.kernels.cpu.tile import multiply_panel, panel_width
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.geometry import PLAIN, Finish

QUICKER_DEPTH, QUICKER_COLUMNS = 40, 64  # the least for which another tile than the plain one can pay
PAIRED_ROWS, PAIRED_COLUMNS = 20, 96  # the least that repay the packing of rows
SHORTEST_BLOCK, LONGEST_BLOCK = 48, 200  # rows of a job that prepares them
ONE_TAP = table([0])


@functools.cache
def _counting(bits: int) -> np.ndarray:
    return np.arange(1 << bits, dtype=np.int64)


def counting(count: int) -> np.ndarray:
    """The table of rows that simply follow each other."""
    return _counting(max(12, count.bit_length()))[:count]


class Rows(NamedTuple):
    """A matrix whose row r is made of the `depth` floats at nth[r] * pitch + tap, for each tap."""

    array: np.ndarray
    pitch: int
    nth: np.ndarray
    depth: int
    taps: np.ndarray = ONE_TAP


def rows_of(pixels: np.ndarray) -> Rows:
    """An (..., C) array that has a pitch, as a matrix."""
    return Rows(pixels, pitch(pixels), counting(math.prod(pixels.shape[:-1])), pixels.shape[-1])


def pack(matrices: np.ndarray, allocator: Allocator) -> np.ndarray:
    """(..., depth, columns) as panels (..., panel, depth, width), which the tile reads in order."""
    *batch, depth, columns = matrices.shape
    width = panel_width(columns)
    panels = allocator((*batch, ceil_div(columns, width), depth, width))
    fill_panels(panels, matrices)
    return panels


def fill_panels(panels: np.ndarray, matrices: np.ndarray) -> None:
    (*batch, depth, columns), width = matrices.shape, panels.shape[-1]
    whole, rest = divmod(columns, width)
    by_panel = matrices[..., : whole * width].reshape(*batch, depth, whole, width)
    copy(panels[..., :whole, :, :], by_panel.swapaxes(-2, -3))
    if rest:
        copy(panels[..., whole, :, :rest], matrices[..., whole * width :])
        fill(panels[..., whole, :, rest:], 0)


@inline
def _can_skip(panels: Ints, facts: Floats, facts_step: int, together: int, span: int) -> bool:
    """Whether these panels are whole, finite, and side by side in C."""
    for p in range(together):
        if facts[(p + 1) * facts_step - LANES]:
            return False
    last = panels + 3 * (together - 1)
    return last[1] + last[2] == panels[1] + span


@kernel
def _multiply(
    job: int, scratch: Floats, jobs: Ints, tile: int, sparse_tile: int, together: int, sparse_density: float,
    pack_rows: int, paired_tile: int, signs: Floats,
    a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int, depth: int,
    b: Floats, b_step: int, all_facts: Floats, panels: Ints, c: Floats, c_rows: Ints, c_pitch: int,
    bias: Floats, addend: Floats, addend_pitch: int, slope: float, ceiling: float, epilogue: Ints, weights_ahead: int,
) -> None:  # fmt: skip
    first, last, first_panel, last_panel = jobs[4 * job], jobs[4 * job + 1], jobs[4 * job + 2], jobs[4 * job + 3]
    rows, a_rows, c_rows = last - first, a_rows + first, c_rows + first
    panel_floats, span, facts_step = tap_count * depth * b_step, together * b_step, COLUMN_FACTS * b_step + LANES
    zeros, gains, sums = scratch, scratch + span, scratch + 2 * span
    masks = as_ints(sums + rows * span)
    is_sparse = sparse_tile and density(a, a_rows, a_pitch, rows, taps[tap_count // 2], depth) < sparse_density
    is_paired = paired_tile and not is_sparse and (last_panel - first_panel) * b_step >= PAIRED_COLUMNS
    if is_sparse:
        find_nonzeros(masks, rows, a, a_rows, a_pitch, taps, tap_count, depth)
    if is_paired:
        call(pack_rows, scratch, rows, a, a_rows, a_pitch, taps, tap_count, depth, signs)
    # While it multiplies, the tile fetches the next panel or, if B stays in the cache, the next rows of A.
    next_rows = a + (a_rows[rows - 1] * a_pitch + taps[tap_count - 1] + depth)
    part = (a_rows[rows - 1] + 1 - a_rows[0]) * a_pitch // (last_panel - first_panel)
    p = first_panel
    while p < last_panel:
        a_start, column, width, panel = panels[3 * p], panels[3 * p + 1], panels[3 * p + 2], b + p * panel_floats
        facts, shift = offset_if_given(all_facts, p * facts_step), offset_if_given(bias, column)
        extra = offset_if_given(addend, column)
        ahead = (panel + panel_floats, panel_floats) if weights_ahead else (next_rows + (p - first_panel) * part, part)
        if is_sparse and p + together <= last_panel and _can_skip(panels + 3 * p, facts, facts_step, together, span):
            for j in range(0, span, LANES):
                store(zeros, j, splat(0))
                store(gains, j, load(facts, j // b_step * facts_step + j % b_step))
            call(
                sparse_tile, rows, masks, a, a_rows, a_pitch, taps, tap_count, depth, panel, panel_floats,
                c + column, c_rows, c_pitch, gains, shift, extra, addend_pitch, slope, ceiling, zeros, sums,
            )  # fmt: skip
            p, width = p + together - 1, span
        elif is_paired and not facts[facts_step - LANES]:
            call(
                paired_tile, tile, rows, scratch, a, a_rows, a_pitch, taps, tap_count, depth, panel, b_step,
                c + column, c_rows, c_pitch, width, facts, shift, extra, addend_pitch, slope, ceiling,
                ahead[0], ahead[1],
            )  # fmt: skip
        else:
            call(
                tile, rows, a + a_start, a_rows, a_pitch, 1, taps, tap_count, depth, panel, b_step,
                c + column, c_rows, c_pitch, width, facts, shift, extra, addend_pitch, slope, ceiling,
                ahead[0], ahead[1],
            )  # fmt: skip
        if given(epilogue):
            run_loop(epilogue, first, rows, column, width)
        p += 1


def split(count: int, parts: int, multiple: int = 1) -> list[tuple[int, int]]:
    """At most `parts` nearly equal ranges, which start at multiples."""
    units = ceil_div(count, multiple)
    parts = max(1, min(parts, units))
    edges = [min(count, units * part // parts * multiple) for part in range(parts + 1)]
    return list(itertools.pairwise(edges))


@functools.lru_cache(256)
def _jobs(rows: int, depth: int, panels: int, width: int) -> np.ndarray:
    """Rectangles of rows and panels. Their order has threads divide the rows, unless those are very few."""
    wanted = min(8 * THREADS, 1 + rows * depth * panels * width // JOB_PRODUCTS)
    if depth * panels * width <= CACHED_OPERAND_FLOATS and rows >= 24 * wanted:  # all of B stays in the cache
        blocks = max(wanted, ceil_div(rows, 96))
        return table([(*block, 0, panels) for block in split(rows, blocks, 24)])
    blocks = max(
        ceil_div(rows, max(48, CACHED_OPERAND_FLOATS // depth)),
        min(ceil_div(wanted, panels), rows // 12),
    )
    # Threads that keep their rows find them in their own caches, where weights can be fetched ahead from anywhere.
    by_rows = 8 * rows > panels * width or panels % THREADS
    if by_rows and blocks < 4 * THREADS and rows >= 12 * THREADS and wanted > 1:
        blocks += -blocks % THREADS
    row_blocks, panel_blocks = split(rows, blocks, 6), split(panels, wanted)
    if by_rows:
        return table([(*block, *group) for block in row_blocks for group in panel_blocks])
    halves = [panel_blocks[start:end] for start, end in split(len(panel_blocks), THREADS)]
    return table([(*block, *group) for half in halves for block in row_blocks for group in half])


@functools.lru_cache(256)
def _long_jobs(rows: int, depth: int, panels: int, width: int, together: int) -> np.ndarray:
    """For tiles that first prepare a job's rows: as many panels in each job as keep the threads even."""
    threads = min(THREADS, 1 + rows * depth * panels * width // JOB_PRODUCTS)
    longest = min(LONGEST_BLOCK, max(SHORTEST_BLOCK, CACHED_OPERAND_FLOATS // depth))
    blocks, groups = ceil_div(rows, longest), 1
    even = blocks + -blocks % threads
    if rows >= even * SHORTEST_BLOCK or panels < threads * together:
        blocks = even
    elif blocks < 4 * threads:
        groups = threads // math.gcd(blocks, threads)
    return table([(*block, *group) for group in split(panels, groups, together) for block in split(rows, blocks)])


def has_quicker_tiles(depth: int, columns: int) -> bool:
    """Whether it pays to `balance` the weights."""
    return depth >= QUICKER_DEPTH and columns >= QUICKER_COLUMNS


def multiply(
    c: Rows, a: Rows, b: np.ndarray, columns: np.ndarray, finish: Finish = PLAIN, jobs: np.ndarray | None = None,
    facts: np.ndarray | None = None,
) -> None:  # fmt: skip
    """C = finish(A B), where B is packed. For each panel, `columns` has where A's and C's rows start, and its width.

    A job is a range of rows and a range of panels. Given the `facts` of a balanced B, each job picks the quickest tile
    for its rows. All panels must then read A from the start of its rows.
    """
    *_, terms, width = b.shape
    if not len(a.nth):
        return
    sparse, paired, together, scratch = None, (None, None, None), 1, 0
    if facts is not None:
        together = panels_together(width, int(columns[: b.shape[-3], 2].sum()))
        sparse = sparse_tile(width, together)
        if PAIRS_TERMS and len(a.nth) >= PAIRED_ROWS:
            paired = pack_rows, multiply_paired, pair_signs(terms)
    if jobs is None:
        sizes = len(a.nth), terms, len(columns), width
        jobs = _jobs(*sizes) if facts is None else _long_jobs(*sizes, together)
    if facts is not None:
        masks = 2 * len(a.taps) * ceil_div(a.depth, CHUNK)
        scratch = (2 + max((last - first for first, last, *_ in jobs.tolist()), default=0)) * max(
            together * width + masks, packed_pitch(terms)
        )
    addend_pitch = 0 if finish.addend is None else pitch(finish.addend)
    epilogue, held = epilogue_loop(finish)
    ahead = b.size > CACHED_OPERAND_FLOATS or len(a.nth) < 1024
    launch(
        _multiply, len(jobs), jobs, multiply_panel, sparse, together, highest_density(together * width), *paired,
        a.array, a.nth, a.pitch, a.taps, len(a.taps), a.depth, b, width, facts, columns, c.array, c.nth, c.pitch,
        finish.bias, finish.addend, addend_pitch, *finish.rectifier, epilogue, ahead, scratch=scratch, holding=held,
    )  # fmt: skip


@functools.lru_cache(256)
def panel_columns(columns: int, starts: tuple[tuple[int, int], ...] = ((0, 0),)) -> np.ndarray:
    """The table for `multiply`, where B is one packed matrix for each pair of starts in A's and C's rows."""
    width = panel_width(columns)
    return table([(a, c + j, min(width, columns - j)) for a, c in starts for j in range(0, columns, width)])


@kernel
def _outer_products(
    job: int, scratch: Floats, tile: int, jobs: Ints, count: Ints, a: Floats, a_pitch: int,
    b: Floats, b_rows: Ints, b_pitch: int, reach: int, pieces: Ints,
    c: Floats, c_pitch: int, chunk: int, width: int, add: int,
) -> None:  # fmt: skip
    j = jobs + 9 * job
    first, last, a_start, rows, b_start, first_piece, last_piece = j[0], j[1], j[2], j[3], j[4], j[5], j[6]
    target, columns = c + j[7], j[8]
    # Both operands are copied a chunk at a time, to pitches that do not collide in the cache.
    a_step, panel_floats = (rows + 15) // 32 * 32 + 16, chunk * width + 16
    packed = scratch + chunk * a_step
    for start in range(first, last, chunk):
        depth = min(chunk, last - start)
        for p in range(depth):
            source, to = a + ((start + p) * a_pitch + a_start), scratch + p * a_step
            for i in range(0, rows, LANES):
                store(to, i, load(source, i, rows - i))
            source, to = b + (b_rows[start + p] * b_pitch + b_start), packed + p * width
            for piece in range(3 * first_piece, 3 * last_piece, 3):
                store(to, pieces[piece + 1], load(source, pieces[piece], pieces[piece + 2]))
        # Each half of the rows fetches a share of one operand's next chunk, unless most of that would go unused.
        panels, half, final = (columns + width - 1) // width, (rows + 11) // 12 * 6, b_rows[start + depth - 1]
        a_share = depth * a_pitch // panels if a_pitch <= 2 * rows else 0
        b_share = (final + 1 - b_rows[start]) * b_pitch // panels if b_pitch <= 2 * columns else 0
        a_next, b_next = a + (start + depth) * a_pitch, b + ((final + 1) * b_pitch + reach)
        for p in range(panels):
            for top in range(0, rows, half):
                to, ahead = (
                    target + p * width,
                    (b_next + p * b_share, b_share) if top else (a_next + p * a_share, a_share),
                )
                call(
                    tile, min(half, rows - top), scratch, count + top, 1, a_step, count, 1, depth,
                    packed + p * panel_floats, width, to, count + top, c_pitch, min(width, columns - p * width),
                    absent(), absent(), to if add or start > first else absent(), c_pitch, 1.0, math.inf,
                    ahead[0], ahead[1],
                )  # fmt: skip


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


def outer_products(c: np.ndarray, a: np.ndarray, b: Rows, add: bool, groups: int = 1) -> None:
    """C = Aᵀ B, or with `add` C += Aᵀ B: a weight gradient. C is a contiguous matrix, and A has a pitch.

    Group g pairs its share of A's columns with B's rows moved along by g * b.depth.
    """
    count, rows, columns = len(b.nth), len(c) // groups, c.shape[1]
    if not count:
        if not add:
            fill(c, 0)
        return
    width, chunk = panel_width(columns), min(count, 128)
    block = width * ceil_div(ceil_div(columns, width), ceil_div(columns, 384 if count > 64 and rows > 64 else 1024))
    pieces, firsts = _pieces(tuple(b.taps.tolist()), b.depth, block, width, chunk)
    row_blocks = split(rows, ceil_div(rows, 288), 6)
    blocks = groups * len(row_blocks) * (len(firsts) - 1)
    # Few blocks would leave cores idle, so the sum itself is split, while its partial results stay small.
    parts = 1 if blocks >= 8 * THREADS or blocks % THREADS == 0 else THREADS
    ranges = split(count, min(parts * max(1, 4 // blocks), 1 + count // 256))
    partials, add_to_partials = partial_sums(c, len(ranges), add)
    jobs = [
        (*span, g * rows + top, bottom - top, g * b.depth, *moves,
         part * c.size + (g * rows + top) * columns + i * block, min(block, columns - i * block))
        for part, span in enumerate(ranges)
        for g in range(groups)
        for top, bottom in row_blocks
        for i, moves in enumerate(itertools.pairwise(firsts))
    ]  # fmt: skip
    launch(
        _outer_products, len(jobs), multiply_panel, table(jobs), counting(rows), a, pitch(a), b.array, b.nth, b.pitch,
        int(b.taps[-1]), pieces, partials, columns, chunk, width, add_to_partials,
        scratch=(chunk + 1) * (block + 512),
    )  # fmt: skip
    merge_sums(c, partials, add)
