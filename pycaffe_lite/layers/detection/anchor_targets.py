"""What each of RetinaNet's anchors should predict."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.data.boxes import rcnn_anchors
from pycaffe_lite.kernels.arrays import to_last
from pycaffe_lite.kernels.portable import Array
from pycaffe_lite.layers.base import MANY, Blobs
from pycaffe_lite.layers.detection.box_targets import Sampling
from pycaffe_lite.layers.detection.matching import Matches, Truths, match, one_if_close, write_offsets
from pycaffe_lite.layers.registry import register


def retinanet_anchors(stride: float, ratios: Sequence[float], sizes: Sequence[float]) -> np.ndarray:
    """(4, A), inclusive: each size at each ratio."""
    return np.hstack([rcnn_anchors(stride, ratios, [size / stride], np.rint) for size in sizes])


def _label_cell(
    item: int, labels: Array, offsets: Array, first: int, anchors: Array, matches: Matches, truths: Truths,
    bg_thresh: float, fg_thresh: float,
) -> None:  # fmt: skip
    """`labels` are one level's (images, cells, anchors), and `first` is the number of its first anchor."""
    image, cell = item // labels.shape[1], item % labels.shape[1]
    for kind in range(labels.shape[2]):
        index = first + cell * labels.shape[2] + kind
        overlap = matches.overlap[image, index]
        labels[image, cell, kind] = 0 if overlap < bg_thresh else -1
        if overlap >= bg_thresh and one_if_close(overlap, matches.is_best[image, index], fg_thresh) > 0:
            truth = truths.rows[matches.truth[image, index]]
            labels[image, cell, kind] = truth[5]
            write_offsets(offsets[image, cell, kind], anchors, index, truth)


@register()
class RetinaNetTargets(Sampling):
    """What anchors should predict, from images' (height, width, scale), their true boxes and the padded images.

    The first top counts the foreground anchors, plus one for each image. Each level then has two: labels (a class, 0
    or -1) and offsets. As in Detectron, a true box's best anchor is counted even if it is too poor to be foreground.
    """

    bottoms, tops = (3, 3), (3, MANY)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.set_up_anchors()
        self.require(len(top) == 1 + 2 * len(self.strides), f"it needs a top, and two for each of {self.strides}.")
        by_level = np.reshape(self.param.pyramid_anchor_param.size, (len(self.strides), -1)).tolist()
        self.anchors = [retinanet_anchors(stride, self.ratios, own) for stride, own in zip(self.strides, by_level)]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.cells = self.cells_of(bottom[2])
        top[0].reshape()
        for cells, labels, offsets in zip(self.cells, top[1::2], top[2::2]):
            labels.reshape(bottom[0].num, self.anchors_a_cell, *cells)
            offsets.reshape(bottom[0].num, 4 * self.anchors_a_cell, *cells)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        truths = self.truths(bottom[1], self.image_sizes(bottom[0])[:, 2])
        self.require((truths.rows[:, 5] >= 1).all(), "a true box's class must be at least 1: 0 is the background.")
        self.run_kernels(lambda: self._write_targets(top, bottom[0].num, truths))

    def _write_targets(self, top: Blobs, images: int, truths: Truths) -> None:
        k, param, anchors, first = self.kernels, self.settings, self.lay_anchors(self.cells), 0
        k.fill(usable := self.dense_temporary(images, anchors.shape[1]), 1)
        matches = match(np.broadcast_to(anchors, (images, *anchors.shape)), usable, truths)
        k.fill(top[0].values, images)
        k.add_sums(one_if_close, top[0].values, matches.overlap, matches.is_best, param.fg_thresh)
        for (down, across), labels, offsets in zip(self.cells, top[1::2], top[2::2]):
            shape = images, down * across, self.anchors_a_cell
            k.fill(offsets.values, 0)
            results = [to_last(labels.values).reshape(shape), to_last(offsets.values).reshape(*shape, 4)]
            inputs = first, anchors, matches, truths, param.bg_thresh_hi, param.fg_thresh
            k.for_each(_label_cell, images * down * across, results, *inputs)
            first += labels.count_from(1)
