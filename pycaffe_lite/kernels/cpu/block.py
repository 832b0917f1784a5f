"""Multiplies some rows by some panels, with whichever of the three tiles is quickest for those rows."""

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu.balance import facts_floats, is_finite
from pycaffe_lite.kernels.cpu.compiler import inline, routine
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.paired_tile import multiply_paired, pack_rows, packed_pitch
from pycaffe_lite.kernels.cpu.program import table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_ints, call, given, load, offset_if_given, splat, store
from pycaffe_lite.kernels.cpu.sparse_tile import (
    CHUNK,
    density,
    find_nonzeros,
    highest_density,
    panels_together,
    sparse_tile,
)
from pycaffe_lite.kernels.cpu.target import LANES, PAIRS_TERMS
from pycaffe_lite.kernels.cpu.tile import multiply_panel

QUICKER_DEPTH, QUICKER_COLUMNS = 40, 64  # the least for which another tile than the plain one can pay
PAIRED_ROWS, PAIRED_COLUMNS = 20, 96  # the least that repay the packing of rows

# A table of tiles: their addresses, or 0, and how many panels the sparse one takes, below what density in percent.
PLAIN_TILE, SPARSE_TILE, TOGETHER, DENSITY, PACK_ROWS, PAIRED_TILE = range(6)


def has_quicker_tiles(depth: int, columns: int) -> bool:
    """Whether it pays to balance B."""
    return depth >= QUICKER_DEPTH and columns >= QUICKER_COLUMNS


def plain_tiles() -> np.ndarray:
    return table([multiply_panel.address, 0, 1, 0, 0, 0])


def all_tiles(rows: int, columns: int, width: int) -> np.ndarray:
    """For a balanced B, all of whose panels read A from the start of its rows."""
    together = panels_together(width, columns)
    sparse = sparse_tile(width, together).address, together, int(100 * highest_density(together * width))
    paired = (pack_rows.address, multiply_paired.address) if PAIRS_TERMS and rows >= PAIRED_ROWS else (0, 0)
    return table([multiply_panel.address, *sparse, *paired])


def scratch_floats(tiles: np.ndarray, rows: int, taps: int, depth: int, width: int) -> int:
    if not tiles[SPARSE_TILE]:
        return 0
    sparse_row = int(tiles[TOGETHER]) * width + 2 * taps * ceil_div(depth, CHUNK)
    return (rows + 2) * max(sparse_row, packed_pitch(taps * depth))


@inline
def _can_skip(panels: Ints, facts: Floats, width: int, together: int) -> bool:
    """Whether these panels are whole, finite, and side by side in C."""
    for p in range(together):
        if not is_finite(facts + p * facts_floats(width), width):
            return False
    last = panels + 3 * (together - 1)
    return last[1] + last[2] == panels[1] + together * width


@routine
def multiply_block(
    scratch: Floats, tiles: Ints, rows: int, a: Floats, a_rows: Ints, a_pitch: int, taps: Ints, tap_count: int,
    depth: int, b: Floats, b_step: int, panel_floats: int, all_facts: Floats, panels: Ints, panel_count: int,
    c: Floats, c_rows: Ints, c_pitch: int, bias: Floats, addend: Floats, addend_pitch: int, slope: float,
    ceiling: float, epilogue: Ints, ahead: Floats, ahead_floats: int,
) -> None:  # fmt: skip
    """`multiply_panel` for each of `panels`, which has where A's and C's rows start, and the width.

    Each panel fetches the next `ahead_floats` from `ahead` on.
    """
    together, span = tiles[TOGETHER], tiles[TOGETHER] * b_step
    zeros, gains, sums = scratch, scratch + span, scratch + 2 * span
    masks = as_ints(sums + rows * span)
    is_sparse = (
        tiles[SPARSE_TILE] and 100 * density(a, a_rows, a_pitch, rows, taps[tap_count // 2], depth) < tiles[DENSITY]
    )
    is_paired = tiles[PAIRED_TILE] and not is_sparse and panel_count * b_step >= PAIRED_COLUMNS
    if is_sparse:
        find_nonzeros(masks, rows, a, a_rows, a_pitch, taps, tap_count, depth)
    if is_paired:
        call(tiles[PACK_ROWS], scratch, rows, a, a_rows, a_pitch, taps, tap_count, depth)
    p = 0
    while p < panel_count:
        a_start, column, width, panel = panels[3 * p], panels[3 * p + 1], panels[3 * p + 2], b + p * panel_floats
        facts, upcoming = offset_if_given(all_facts, p * facts_floats(b_step)), ahead + p * ahead_floats
        shift, extra = offset_if_given(bias, column), offset_if_given(addend, column)
        if is_sparse and p + together <= panel_count and _can_skip(panels + 3 * p, facts, b_step, together):
            for j in range(0, span, LANES):
                store(zeros, j, splat(0))
                store(gains, j, load(facts, j // b_step * facts_floats(b_step) + j % b_step))
            call(
                tiles[SPARSE_TILE], rows, masks, a, a_rows, a_pitch, taps, tap_count, depth, panel, panel_floats,
                c + column, c_rows, c_pitch, gains, shift, extra, addend_pitch, slope, ceiling, zeros, sums,
            )  # fmt: skip
            p, width = p + together - 1, span
        elif is_paired and is_finite(facts, b_step):
            call(
                tiles[PAIRED_TILE], tiles[PLAIN_TILE], rows, scratch, a, a_rows, a_pitch, taps, tap_count, depth,
                panel, b_step, c + column, c_rows, c_pitch, width, facts, shift, extra, addend_pitch, slope, ceiling,
                upcoming, ahead_floats,
            )  # fmt: skip
        else:
            call(
                tiles[PLAIN_TILE], rows, a + a_start, a_rows, a_pitch, 1, taps, tap_count, depth, panel, b_step,
                c + column, c_rows, c_pitch, width, facts, shift, extra, addend_pitch, slope, ceiling,
                upcoming, ahead_floats,
            )  # fmt: skip
        if given(epilogue):
            run_loop(epilogue, c_rows[0], rows, column, width)
        p += 1
