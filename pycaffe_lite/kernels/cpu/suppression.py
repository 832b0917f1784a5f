"""Greedy non-maximum suppression."""

import functools

import numpy as np

from pycaffe_lite.kernels.arrays import steps
from pycaffe_lite.kernels.cpu.compiler import Kernel, inline
from pycaffe_lite.kernels.cpu.emit import Builder, Code
from pycaffe_lite.kernels.cpu.formula_loop import evaluate
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, Vector, as_ints, load, max_of_lanes, primitive, splat, store
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.expression import Expression, trace
from pycaffe_lite.kernels.scalar import Formula, maximum

LAST_INDEX = (1 << 32) - 1


@inline
def _key(score: float, index: int) -> int:
    """An integer that orders by score, and then puts the lower index higher."""
    bits = np.int64(np.float32(score + 0.0).view(np.int32))
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | LAST_INDEX - index  # type: ignore[return-value]


@inline
def _sink(heap: Ints, size: int, at: int, key: int) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] < key:
            break
        heap[at], at = heap[child], child
    heap[at] = key


@functools.cache
def _kernel(expression: Expression) -> Kernel:
    @primitive(Vector, *[Vector] * 8)
    def overlap(builder: Builder, *sides: Code) -> Code:
        return evaluate(builder, expression, dict(enumerate(sides)))[0]

    def suppress(
        job: int, scratch: Floats, kept: Ints, limit: int, count: int, boxes: Floats, boxes_step: int, side_step: int,
        scores: Floats, scores_step: int, score_step: int, floor: float, candidates: int, threshold: float, eta: float,
    ) -> None:  # fmt: skip
        # A heap yields the best boxes in turn, so those that are never reached are never sorted.
        heap, size = as_ints(scratch + LANES), 0
        for i in range(count):
            score = scores[job * scores_step + i * score_step]
            if score > floor:
                heap[size] = _key(score, i)
                size += 1
        for at in range(size // 2 - 1, -1, -1):
            _sink(heap, size, at, heap[at])
        sides, found = scratch + (LANES + 2 * count), 0  # a row for each side of the boxes kept
        for _ in range(min(size, candidates)):
            if found == limit:
                break
            index = LAST_INDEX - (heap[0] & LAST_INDEX)
            size -= 1
            _sink(heap, size, 0, heap[size])
            box, worst = boxes + (job * boxes_step + index), splat(0)
            x1, y1, x2, y2 = splat(box[0]), splat(box[side_step]), splat(box[2 * side_step]), splat(box[3 * side_step])
            for k in range(0, found, LANES):
                left, top = load(sides, k, found - k), load(sides, limit + k, found - k)
                right, bottom = load(sides, 2 * limit + k, found - k), load(sides, 3 * limit + k, found - k)
                worst = maximum(overlap(x1, y1, x2, y2, left, top, right, bottom), worst)
            store(scratch, 0, max_of_lanes(worst))
            if scratch[0] <= np.float32(threshold):
                for side in range(4):
                    sides[side * limit + found] = box[side * side_step]
                kept[job * limit + found] = index
                found += 1
                if threshold > 0.5:
                    threshold *= eta

    return Kernel(suppress, expression)


def greedy_suppression(
    overlap: Formula, boxes: np.ndarray, scores: np.ndarray, floor: float, candidates: int, limit: int,
    threshold: float, eta: float,
) -> np.ndarray:  # fmt: skip
    """For each row of `scores` (groups, count): the indices of up to `limit` of `boxes` (4, groups, count), then -1.

    The boxes' last axis is dense. `overlap` takes the four sides of two boxes, and gives 0 if the second is all zeros.
    """
    (groups, count), (side_step, boxes_step, _) = scores.shape, steps(boxes)
    kept = np.full((groups, limit), -1, np.int64)
    launch(
        _kernel(trace(overlap, 8)), groups, kept, limit, count, boxes, boxes_step, side_step, scores,
        *steps(scores), floor, candidates, threshold, eta, scratch=2 * LANES + 2 * count + 4 * limit,
    )  # fmt: skip
    return kept
