"""Detectron's layers that draw the anchors and the regions to learn from, with `portable` kernels.

True boxes are rows of image, x1, y1, x2, y2 and class, in the pixels of the image before it was resized.
"""

import math
from typing import NamedTuple

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.arrays import temporary_of, to_last
from pycaffe_lite.kernels.portable import Array, barrier, group_sum, is_leader, my_share
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.kernels.selection import NEVER, choose_largest
from pycaffe_lite.layers.base import MANY, Blobs
from pycaffe_lite.layers.detection.fpn import ImageBoxLayer
from pycaffe_lite.layers.detection.matching import (
    Matches,
    Truths,
    match,
    one_if_close,
    require_few_truths,
    write_offsets,
)
from pycaffe_lite.layers.detection.rcnn import read_regions
from pycaffe_lite.layers.registry import register


class Rules(NamedTuple):
    """A BoxSamplingParameter, for kernels."""

    batch_size: int
    most_foreground: int
    fg_thresh: float
    bg_thresh_lo: float
    bg_thresh_hi: float
    bbox_thresh: float


class Sampling(ImageBoxLayer):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.box_sampling_param
        self.require(param.batch_size and 0 <= param.fg_fraction <= 1, "batch_size or fg_fraction is out of range.")

    def truths(self, blob: Blob, scales: Array) -> Truths:
        """Each image's corners are multiplied by its scale."""
        self.require(blob.shape[1:] == (6,), f"bottom {blob} must hold rows of image, x1, y1, x2, y2 and class.")
        rows = read_regions(self, blob, len(scales))
        self.require((rows[:, 3:5] >= rows[:, 1:3]).all(), f"a box in bottom {blob.name!r} ends before it starts.")
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        starts = np.searchsorted(rows[:, 0], np.arange(len(scales) + 1))
        require_few_truths(self, np.diff(starts))
        rows[:, 1:5] *= scales[rows[:, :1].astype(int)]
        return Truths(rows, starts)

    def rules(self, most_foreground: int, candidates: int) -> Rules:
        param = self.settings
        counts = min(param.batch_size, 2 * candidates), min(most_foreground, candidates)  # one may be drawn as both
        return Rules(*counts, param.fg_thresh, param.bg_thresh_lo, param.bg_thresh_hi, param.bbox_thresh)

    def noise(self, images: int, candidates: int) -> Array:
        """Two uniform numbers for each candidate."""
        noise = self.dense_temporary(images, 2, candidates)
        self.kernels.uniform(noise, self.counters)
        return noise


def _is_inside(x1: Value, y1: Value, x2: Value, y2: Value, height: Value, width: Value, slack: Value) -> Value:
    return where((x1 >= -slack) & (y1 >= -slack) & (x2 < width + slack) & (y2 < height + slack), 1, 0)


def _draw_anchors(
    image: int, all_labels: Array, offsets: Array, drawn_counts: Array, noise: Array, all_chosen: Array,
    anchors: Array, usable: Array, matches: Matches, truths: Truths, rules: Rules,
) -> None:  # fmt: skip
    """As in Detectron, a weak best match may be drawn as a negative too, and a negative may be drawn twice."""
    labels, overlap, keys, chosen = all_labels[image], matches.overlap[image], noise[image, 0], all_chosen[image]
    for i in my_share(len(keys)):
        is_close = one_if_close(overlap[i], matches.is_best[image, i], rules.fg_thresh) > 0
        labels[i], keys[i] = -1, keys[i] if is_close & (usable[image, i] > 0) else NEVER
    positives = choose_largest(chosen, keys, rules.most_foreground)
    for n in my_share(positives):
        labels[chosen[n]] = 1
        write_offsets(offsets[image, chosen[n]], anchors, chosen[n], truths.rows[matches.truth[image, chosen[n]]])
    barrier()

    for i in my_share(len(keys)):
        keys[i] = 0 if (overlap[i] < rules.bg_thresh_hi) & (usable[image, i] > 0) else NEVER
    negatives, wanted = choose_largest(chosen, keys, len(keys)), rules.batch_size - positives
    for n in my_share(min(negatives, wanted)):
        labels[chosen[int(np.float64(noise[image, 1, n]) * negatives) if negatives > wanted else n]] = 0
    barrier()

    drawn = 0
    for i in my_share(len(labels)):
        drawn += int(labels[i] >= 0)
    total = group_sum(drawn)
    if is_leader():
        drawn_counts[image] = max(1, total)


def _loss_weights(label: Value, drawn: Value) -> tuple[Value, Value]:
    return where(label > 0, 1, 0), where(label >= 0, 1 / drawn, 0)


@register()
class RPNTargets(Sampling):
    """What anchors should predict, from images' (height, width, scale), their true boxes and the padded images.

    Each level has four tops: labels (1, 0, or -1 to ignore), offsets, and SmoothL1Loss's inside and outside weights.
    """

    bottoms, tops = (3, 3), (4, MANY)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.set_up_anchors()
        self.require(len(top) == 4 * len(self.strides), f"it needs four tops for each of {self.strides}.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.cells = self.cells_of(bottom[2])
        for i, blob in enumerate(top):
            blob.reshape(bottom[0].num, self.anchors_a_cell * (4 if i % 4 else 1), *self.cells[i // 4])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        sizes = self.image_sizes(bottom[0])
        truths = self.truths(bottom[1], sizes[:, 2])
        self.run_kernels(lambda: self._write_targets(top, *self._draw(sizes, truths)))

    def _draw(self, sizes: Array, truths: Truths) -> tuple[Array, Array, Array]:
        """All levels' labels and offsets, and how many anchors each image has drawn."""
        k, param, anchors = self.kernels, self.settings, self.lay_anchors(self.cells)
        shape = images, count = len(sizes), anchors.shape[1]
        slack = float(param.straddle_thresh) if param.straddle_thresh >= 0 else math.inf
        k.apply(_is_inside, usable := self.dense_temporary(*shape), *anchors, *k.constant(sizes.T[:2, :, None]), slack)
        matches = match(np.broadcast_to(anchors, (images, 4, count)), usable, truths)
        labels, offsets, drawn = self.dense_temporary(*shape), self.zeros(*shape, 4), self.dense_temporary(images)
        rules = self.rules(int(param.fg_fraction * param.batch_size), count)
        results = [labels, offsets, drawn, self.noise(*shape), temporary_of(np.int32, shape)]
        k.for_each_group(_draw_anchors, images, results, anchors, usable, matches, truths, rules)
        return labels, offsets, drawn

    def _write_targets(self, top: Blobs, labels: Array, offsets: Array, drawn: Array) -> None:
        k, start = self.kernels, 0
        for level in range(len(self.strides)):
            level_labels, *by_side = (to_last(blob.values) for blob in top[4 * level : 4 * level + 4])
            shape, end = level_labels.shape, start + top[4 * level].count_from(1)
            level_offsets, *weights = (array.reshape(*shape, 4) for array in by_side)
            k.copy(level_labels, labels[:, start:end].reshape(shape))
            k.copy(level_offsets, offsets[:, start:end].reshape(*shape, 4))
            k.apply(_loss_weights, weights, level_labels[..., None], drawn.reshape(-1, 1, 1, 1, 1))
            start = end


def _draw_regions(
    image: int, picks: Array, counts: Array, noise: Array, usable: Array, matches: Matches, rules: Rules
) -> None:
    """`picks` gets the foreground and then the background. `counts` gets the number of the first, and of both."""
    overlap, keys = matches.overlap[image], noise[image]
    for i in my_share(len(overlap)):
        is_background = rules.bg_thresh_lo <= overlap[i] < rules.bg_thresh_hi
        keys[0, i] = keys[0, i] if usable[image, i] > 0 and overlap[i] >= rules.fg_thresh else NEVER
        keys[1, i] = keys[1, i] if usable[image, i] > 0 and is_background else NEVER
    foreground = choose_largest(picks[image], keys[0], rules.most_foreground)
    background = choose_largest(picks[image, foreground:], keys[1], rules.batch_size - foreground)
    if is_leader():
        counts[image, 0], counts[image, 1] = foreground, foreground + background


def _write_regions(
    image: int, regions: Array, classes: Array, offsets: Array, weights: Array, picks: Array, counts: Array,
    candidates: Array, scales: Array, matches: Matches, truths: Truths, offset_weights: Array, rules: Rules,
) -> None:  # fmt: skip
    first = 0
    for earlier in range(image):
        first += counts[earlier, 1]
    for n in my_share(counts[image, 1]):
        row, pick = first + n, picks[image, n]
        regions[row, 0], classes[row], truth = image, 0, matches.truth[image, pick]
        for side in range(4):
            regions[row, 1 + side] = candidates[image, side, pick] * scales[image]
        if truth >= 0 and n < counts[image, 0]:
            classes[row] = truths.rows[truth, 5]
        if truth >= 0 and matches.overlap[image, pick] >= rules.bbox_thresh:
            column = min(int(truths.rows[truth, 5]), offsets.shape[1] - 1)  # the last, if all classes share it
            write_offsets(offsets[row, column], candidates[image], pick, truths.rows[truth])
            for side in range(4):
                offsets[row, column, side] *= offset_weights[side]
                weights[row, column, side] = 1


@register()
class RoITargets(Sampling):
    """The regions that a box head learns from, given images' (height, width, scale), true boxes and proposals.

    The tops are the regions, their classes, their offsets with four columns a class, and those columns' weights. Rows
    are in the order of the images, with each one's foreground first.
    """

    bottoms, tops = (3, 3), (4, 4)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.weights = np.array(self.positive(self.settings, "offset_weight") or [1] * 4, np.float32)
        self.require(len(self.weights) == 4 and self.settings.num_classes > 1, "it needs classes and 4 offset weights.")
        self._reshape_tops(top, bottom[0].num * self.settings.batch_size)

    def _reshape_tops(self, top: Blobs, count: int) -> None:
        columns = 4 * (2 if self.settings.class_agnostic else self.settings.num_classes)
        for blob, shape in zip(top, [(5,), (), (columns,), (columns,)]):
            blob.reshape(count, *shape)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require(bottom[2].shape[1:] == (5,), f"bottom {bottom[2]} must hold rows of image, x1, y1, x2 and y2.")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param, scales = self.settings, self.image_sizes(bottom[0])[:, 2].copy()
        truths = self.truths(bottom[1], np.ones_like(scales))
        is_class = (truths.rows[:, 5] >= 1) & (truths.rows[:, 5] < param.num_classes)
        self.require(is_class.all(), f"a true box's class must be from 1 to {param.num_classes - 1}.")
        candidates, usable = _candidates(truths, read_regions(self, bottom[2], len(scales)), scales)
        rules = self.rules(round(param.fg_fraction * param.batch_size), usable.shape[1])
        self._reshape_tops(top, len(scales) * rules.batch_size)
        counts = self.run_kernels(lambda: self._draw(top, candidates, usable, scales, truths, rules))
        kernels.fetch(counts, top[0].values, top[1].values)  # later layers check the tops, and need not wait again
        self._reshape_tops(top, counts[:, 1].sum())

    def _draw(self, top: Blobs, candidates: Array, usable: Array, scales: Array, truths: Truths, rules: Rules) -> Array:
        k, images, matches = self.kernels, len(scales), match(candidates, usable, truths)
        picks, counts = temporary_of(np.int32, (images, rules.batch_size)), np.zeros((images, 2), np.int32)
        k.for_each_group(_draw_regions, images, [picks, counts, self.noise(*usable.shape)], usable, matches, rules)
        by_class = [blob.values.reshape(blob.num, blob.channels // 4, 4) for blob in top[2:]]
        for array in by_class:
            k.fill(array, 0)
        inputs = picks, counts, candidates, scales, matches, truths, self.weights, rules
        k.for_each_group(_write_regions, images, [top[0].values, top[1].values, *by_class], *inputs)
        return counts


def _candidates(truths: Truths, proposals: Array, scales: Array) -> tuple[Array, Array]:
    """Each image's true boxes and proposals as (images, 4, count), and which of those places are filled."""
    own = [
        np.concatenate([rows[:, 1:5], proposals[proposals[:, 0] == image, 1:] / scale])
        for image, (rows, scale) in enumerate(zip(np.split(truths.rows, truths.starts[1:-1]), scales))
    ]
    table = np.zeros((len(scales), 5, max(map(len, own), default=0)), np.float32)
    for image, corners in enumerate(own):
        table[image, :4, : len(corners)], table[image, 4, : len(corners)] = corners.T, 1
    return table[:, :4], table[:, 4]
