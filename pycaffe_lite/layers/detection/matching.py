"""Matching anchors or regions with true boxes, on the device. Boxes are inclusive, as in Detectron."""

from typing import NamedTuple

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.data.boxes import iou, span_offsets
from pycaffe_lite.kernels.arrays import ceil_div, temporary, temporary_of
from pycaffe_lite.kernels.portable import Array, group_max, is_leader, my_share
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Layer

MOST_TRUTHS = 1 << 14  # in one image: each is compared with all the others
CANDIDATES_AN_ITEM = 1024
ONE = np.float32(1)
# Two kernels work out each overlap, and a compiler may round them differently.
ALMOST_ALL = np.float32(1 - 3e-7)


class Truths(NamedTuple):
    """True boxes, in the order of their images."""

    rows: Array  # of image, x1, y1, x2, y2 and class
    starts: Array  # each image's first row, and then the number of rows


class Matches(NamedTuple):
    """Each is (images, candidates)."""

    overlap: Array  # the best IoU with a true box
    truth: Array  # that box's row, or -1 in an image that has none
    is_best: Array  # whether no other candidate overlaps some true box more


def require_few_truths(layer: Layer, counts: np.ndarray) -> None:
    """`counts` has each image's number of true boxes."""
    most = counts.max(initial=0)
    layer.require(most <= MOST_TRUTHS, f"an image has {most:,} true boxes, which is past the limit of {MOST_TRUTHS:,}.")


def _overlap(truth: Array, sides: Array, index: int) -> Value:
    left, top, right, bottom = sides[0, index], sides[1, index], sides[2, index] + ONE, sides[3, index] + ONE
    return iou(truth[1], truth[2], truth[3] + ONE, truth[4] + ONE, left, top, right, bottom)


def _find_peak(row: int, peaks: Array, candidates: Array, usable: Array, truths: Truths) -> None:
    truth = truths.rows[row]
    sides, flags = candidates[int(truth[0])], usable[int(truth[0])]
    bits = np.int32(0)  # these order as the floats do, and their maximum can be taken in vectors
    for index in my_share(len(flags)):
        bits = max(bits, np.float32(_overlap(truth, sides, index) * flags[index]).view(np.int32))
    bits = np.int32(group_max(bits))
    if is_leader():
        peaks[row] = bits


def _match_some(
    item: int, overlap: Array, matched: Array, is_best: Array, candidates: Array, truths: Truths, peaks: Array
) -> None:
    image, first = item % len(overlap), item // len(overlap) * CANDIDATES_AN_ITEM
    last = first + CANDIDATES_AN_ITEM
    sides, best = candidates[image, :, first:last], overlap[image, first:last]
    rows, flags = matched[image, first:last], is_best[image, first:last]
    start, end = truths.starts[image], truths.starts[image + 1]
    for index in my_share(len(best)):
        best[index], rows[index], flags[index] = 0, start if start < end else -1, 0
    for row in range(start, end):
        truth, peak = truths.rows[row], peaks[row] * ALMOST_ALL if peaks[row] > 0 else np.float32(2)
        for index in my_share(len(best)):
            found = _overlap(truth, sides, index)
            rows[index] = np.int32(row) if found > best[index] else rows[index]
            flags[index] = ONE if found >= peak else flags[index]
            best[index] = found if found > best[index] else best[index]


def match(candidates: Array, usable: Array, truths: Truths) -> Matches:
    """For `candidates` (images, 4, count). `usable` (images, count) is 0 for those that must not count, and else 1.

    What is said of those that do not count means nothing.
    """
    k, shape = kernels.backend(), usable.shape
    matches = Matches(temporary(shape), temporary_of(np.int32, shape), temporary(shape))
    peaks = temporary((len(truths.rows),))
    k.for_each_group(_find_peak, len(peaks), peaks.view(np.int32), candidates, usable, truths)
    items = shape[0] * ceil_div(shape[1], CANDIDATES_AN_ITEM)
    k.for_each_group(_match_some, items, list(matches), candidates, truths, peaks)
    return matches


def one_if_close(overlap: Value, is_best: Value, threshold: Value) -> Value:
    """A formula: whether an anchor's match is good enough to learn from."""
    return where((is_best > 0) | ((overlap >= threshold) & (overlap > 0)), 1, 0)


def write_offsets(offsets: Array, sides: Array, index: int, truth: Array) -> None:
    """For portable kernels: the four offsets that lead one of the (4, count) boxes to a true box's row."""
    for axis in range(2):
        start, end = sides[axis, index], sides[2 + axis, index]
        offsets[axis], offsets[2 + axis] = span_offsets(start, end, truth[1 + axis], truth[3 + axis])
