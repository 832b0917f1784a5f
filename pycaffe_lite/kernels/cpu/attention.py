"""Attention, a block of queries at a time, so that the scores never leave the cache."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, steps
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.emit import LOWEST
from pycaffe_lite.kernels.cpu.layout import transpose_block, writing
from pycaffe_lite.kernels.cpu.linear import matrix_starts, with_dense_rows
from pycaffe_lite.kernels.cpu.matmul import counting, split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    absent,
    call,
    first_lanes,
    given,
    load,
    max_of_lanes,
    prefetch,
    splat,
    store,
    sum_of_lanes,
)
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.cpu.tile import multiply_panel, panel_width
from pycaffe_lite.kernels.scalar import exp, maximum, where

QUERIES = 36  # whose scores are in the cache together
JOB_WORDS = 7


@kernel
def _attend(
    job: int, scratch: Floats, tile: int, jobs: Ints, count: Ints, keys: int, depth: int, width: int, scale: float,
    key_panel: int, value_panel: int, y: Floats, y_step: int, q: Floats, q_step: int, k: Floats, k_step: int,
    v: Floats, v_step: int, mask: Floats, mask_step: int, mask_per_key: int,
) -> None:  # fmt: skip
    j = jobs + JOB_WORDS * job
    first, last, y, q, k, v = j[0], j[1], y + j[2], q + j[3], k + j[4], v + j[5]
    row, value_row = (keys + key_panel - 1) // key_panel * key_panel, (width + LANES - 1) // LANES * LANES
    largest, scores = scratch, scratch + QUERIES * LANES
    packed_keys = scores + QUERIES * row
    packed_values = packed_keys + depth * row
    for key in range(keys):  # rows lie far apart, where the processor would wait for each in turn
        for c in range(0, depth, 16):
            prefetch(k + (key * k_step + c))
        for c in range(0, width, 16):
            prefetch(v + (key * v_step + c))
    for r in range(first, last):
        for c in range(0, depth, 16):
            prefetch(q + (r * q_step + c))
    for key in range(0, keys, LANES):  # lanes past the last key keep old values, whose scores are never used
        panel = packed_keys + (key // key_panel * depth * key_panel + key % key_panel)
        for d in range(0, depth, LANES):
            transpose_block(panel + d * key_panel, key_panel, k + (key * k_step + d), k_step, keys - key, depth - d)
    for key in range(keys):
        for c in range(0, width, LANES):
            store(packed_values, key * value_row + c, load(v, key * v_step + c, width - c))

    blocks = (last - first + QUERIES - 1) // QUERIES
    height = (last - first + blocks - 1) // blocks
    for top in range(first, last, height):
        rows = min(height, last - top)
        for key in range(0, keys, key_panel):
            call(
                tile, rows, q + top * q_step, count, q_step, 1, count, 1, depth, packed_keys + key * depth, key_panel,
                scores + key, count, row, min(key_panel, (keys - key + LANES - 1) // LANES * LANES),
                absent(), absent(), absent(), 0, 1.0, math.inf, q + (top + rows) * q_step, 0,
            )  # fmt: skip
        for r in range(rows):
            best = splat(LOWEST)
            for key in range(0, keys, LANES):
                score = load(scores, r * row + key) * scale
                if given(mask):
                    mask_row = mask + (j[6] + (top + r) * mask_step)
                    score += load(mask_row, key, keys - key) if mask_per_key else splat(mask_row[0])
                score = where(first_lanes(keys - key), score, -math.inf)
                store(scores, r * row + key, score)
                best = maximum(score, best)
            store(largest, r * LANES, max_of_lanes(best))
        for r in range(rows):
            best, total = load(largest, r * LANES), splat(0)
            for key in range(0, keys, LANES):
                power = exp(load(scores, r * row + key) - best)
                store(scores, r * row + key, power)
                total += power
            store(largest, r * LANES, 1 / sum_of_lanes(total))
        for c in range(0, width, value_panel):
            call(
                tile, rows, scores, count, row, 1, count, 1, keys, packed_values + c, value_row,
                y + (top * y_step + c), count, y_step, min(value_panel, width - c),
                absent(), absent(), absent(), 0, 1.0, math.inf, q, 0,
            )  # fmt: skip
        for r in range(rows):
            result = y + (top + r) * y_step
            for c in range(0, width, LANES):
                store(result, c, load(result, c, width - c) * load(largest, r * LANES), width - c)


def attend(y: np.ndarray, q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | None, scale: float) -> None:
    """y = softmax(scale * q kᵀ + mask) v, over the last two axes. The others broadcast to y's."""
    stack, (queries, depth), (keys, width) = y.shape[:-2], q.shape[-2:], v.shape[-2:]
    q, k, v = (np.broadcast_to(with_dense_rows(each), (*stack, *each.shape[-2:])) for each in (q, k, v))
    mask_per_key = mask is not None and mask.shape[-1:] == (keys,)
    if mask is not None:
        mask = np.broadcast_to(with_dense_rows(mask) if mask_per_key else mask, (*stack, queries, keys))
    # Each job packs the keys and values for itself, so a matrix is divided only to keep the threads even.
    matrices = math.prod(stack)
    spans = split(queries, 1 if matrices >= 8 * THREADS else THREADS // math.gcd(matrices, THREADS), 6)
    key_panel = panel_width(keys)
    row = ceil_div(keys, key_panel) * key_panel
    with writing(y, contiguous=True) as y:
        starts = zip(*map(matrix_starts, (y, q, k, v, q if mask is None else mask)))
        jobs = table([(*span, *start) for start in starts for span in spans])
        launch(
            _attend, len(jobs), multiply_panel, jobs, counting(QUERIES), keys, depth, width, scale,
            key_panel, panel_width(width), y, width, q, steps(q)[-2], k, steps(k)[-2], v, steps(v)[-2],
            mask, 0 if mask is None else steps(mask)[-2], int(mask_per_key),
            scratch=QUERIES * (LANES + row) + depth * row + keys * (width + LANES),
        )  # fmt: skip
