"""Detectron's layers that draw the anchors and the regions to learn from.

True boxes are rows of image, x1, y1, x2, y2 and class, in the pixels of the image before it was resized.
"""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data import boxes
from pycaffe_lite.data.batches import Draw, generator
from pycaffe_lite.layers.base import MANY, Blobs
from pycaffe_lite.layers.detection.fpn import ImageBoxLayer
from pycaffe_lite.layers.detection.rcnn import read_regions
from pycaffe_lite.layers.registry import register

TRUTHS_AT_A_TIME = 16  # bounds the table of their overlaps with all anchors

REGIONS_AT_A_TIME = 1024

MOST_TRUTHS = 1 << 14  # in one image: each is compared with all the others


class Sampling(ImageBoxLayer):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.box_sampling_param
        self.require(param.batch_size and 0 <= param.fg_fraction <= 1, "batch_size or fg_fraction is out of range.")

    def truths(self, blob: Blob, images: int) -> list[np.ndarray]:
        """Each image's, as (5, count)."""
        self.require(blob.shape[1:] == (6,), f"bottom {blob} must hold rows of image, x1, y1, x2, y2 and class.")
        rows = read_regions(self, blob, images)
        self.require((rows[:, 3:5] >= rows[:, 1:3]).all(), f"a box in bottom {blob.name!r} ends before it starts.")
        most = np.bincount(rows[:, 0].astype(int)).max(initial=0)
        self.require(
            most <= MOST_TRUTHS, f"an image has {most:,} true boxes, which is past the limit of {MOST_TRUTHS:,}."
        )
        return [rows[rows[:, 0] == image, 1:].T for image in range(images)]


def _some(rng: np.random.Generator, is_candidate: np.ndarray, most: int) -> np.ndarray:
    return rng.permutation(np.flatnonzero(is_candidate))[:most]


def _best_matches(truths: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each region, its best IoU and that true box. Without any true box, these are zeros."""
    if not truths.shape[1]:
        return np.zeros(regions.shape[1], np.float32), np.zeros((len(truths), regions.shape[1]), np.float32)
    parts = np.array_split(regions, 1 + regions.shape[1] // REGIONS_AT_A_TIME, 1)
    tables = (boxes.region_overlaps(truths[:4], part) for part in parts)
    best, numbers = map(np.concatenate, zip(*((table.max(0), table.argmax(0)) for table in tables)))
    return best, truths[:, numbers]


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
        self.require_axes(bottom[2], 4)
        self.cells = [[math.ceil(side / stride) for side in bottom[2].shape[2:]] for stride in self.strides]
        for i, blob in enumerate(top):
            blob.reshape(bottom[0].num, len(self.ratios) * (4 if i % 4 else 1), *self.cells[i // 4])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        sizes, rng = self.image_sizes(bottom[0]), generator(self.seed, Draw.ROWS, self.passes)
        levels = [
            boxes.on_grid(anchors, np.arange(across) * stride, np.arange(down) * stride)
            for anchors, stride, (down, across) in zip(self.anchors, self.strides, self.cells)
        ]
        anchors = np.concatenate(levels, 1)
        labels = np.full((len(sizes), anchors.shape[1]), -1, np.float32)
        offsets, inside, outside = np.zeros((3, *labels.shape, 4), np.float32)
        for image, ((height, width, scale), truths) in enumerate(zip(sizes, self.truths(bottom[1], len(sizes)))):
            truths = truths[:4] * scale
            positive, negative = self._draw(anchors, truths, height, width, rng)
            _, matches = _best_matches(truths, anchors[:, positive])
            offsets[image, positive] = boxes.encode_regions(anchors[:, positive], matches).T
            labels[image, positive], labels[image, negative] = 1, 0
            drawn = np.union1d(positive, negative)
            inside[image, drawn], outside[image, drawn] = labels[image, drawn, None], 1 / max(1, len(drawn))
        ends = np.cumsum([level.shape[1] for level in levels])
        for i, array in enumerate((labels, offsets, inside, outside)):
            for blob, part in zip(top[i::4], np.split(array, ends, 1)):
                blob.write(part.reshape(blob.num, *blob.shape[2:], blob.channels).transpose(0, 3, 1, 2))

    def _draw(
        self, anchors: np.ndarray, truths: np.ndarray, height: float, width: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positive and the negative anchors. As in Detectron, a weak best match may be among both."""
        param = self.settings
        slack = param.straddle_thresh if param.straddle_thresh >= 0 else np.inf
        is_inside = (anchors[:2].min(0) >= -slack) & (anchors[2] < width + slack) & (anchors[3] < height + slack)
        numbers, anchors = np.flatnonzero(is_inside), anchors.compress(is_inside, 1)
        best, is_best = np.zeros(len(numbers), np.float32), np.zeros(len(numbers), bool)
        for first in range(0, truths.shape[1], TRUTHS_AT_A_TIME):
            overlaps = boxes.region_overlaps(truths[:, first : first + TRUTHS_AT_A_TIME], anchors)
            is_best |= (overlaps == overlaps.max(1, initial=1e-30, keepdims=True)).any(0)
            np.maximum(best, overlaps.max(0), out=best)
        positive = _some(
            rng, is_best | ((best >= param.fg_thresh) & (best > 0)), int(param.fg_fraction * param.batch_size)
        )
        negative, wanted = np.flatnonzero(best < param.bg_thresh_hi), param.batch_size - len(positive)
        return numbers[positive], numbers[rng.choice(negative, wanted) if len(negative) > wanted else negative]


@register()
class RoITargets(Sampling):
    """The regions that a box head learns from, given images' (height, width, scale), true boxes and proposals.

    The tops are the regions, their classes, their offsets with four columns a class, and those columns' weights.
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
        sizes, rng = self.image_sizes(bottom[0]), generator(self.seed, Draw.ROWS, self.passes)
        proposals, drawn = read_regions(self, bottom[2], len(sizes)), [np.empty((0, 11), np.float32)]
        for image, (scale, truths) in enumerate(zip(sizes[:, 2], self.truths(bottom[1], len(sizes)))):
            is_class = (truths[4] >= 1) & (truths[4] < self.settings.num_classes)
            self.require(is_class.all(), f"a true box's class must be from 1 to {self.settings.num_classes - 1}.")
            candidates = np.concatenate([truths[:4], proposals[proposals[:, 0] == image, 1:].T / scale], 1)
            regions, *rest = self._draw(candidates, truths, rng)
            drawn.append(np.vstack([np.full(regions.shape[1], image), regions * scale, *rest]).T)
        rows = np.concatenate(drawn)
        self._reshape_tops(top, len(rows))
        offsets, weights = np.zeros((2, len(rows), top[2].shape[1] // 4, 4), np.float32)
        learning = np.flatnonzero(rows[:, 6])
        columns = 1 if self.settings.class_agnostic else rows[learning, 6].astype(int)
        offsets[learning, columns], weights[learning, columns] = rows[learning, 7:] * self.weights, 1
        for blob, values in zip(top, (rows[:, :5], rows[:, 5], offsets, weights)):
            blob.write(values.reshape(blob.shape))

    @np.errstate(all="ignore")  # offsets that no class uses
    def _draw(self, candidates: np.ndarray, truths: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The regions, their classes, the classes whose offsets they learn (or 0), and those offsets."""
        param, (best, matches) = self.settings, _best_matches(truths, candidates)
        foreground = _some(rng, best >= param.fg_thresh, round(param.fg_fraction * param.batch_size))
        is_background = (best >= param.bg_thresh_lo) & (best < param.bg_thresh_hi)
        drawn = np.concatenate([foreground, _some(rng, is_background, param.batch_size - len(foreground))])
        regions, matches = candidates[:, drawn], matches[:, drawn]
        classes = matches[4] * (np.arange(len(drawn)) < len(foreground))
        learned = matches[4] * (best[drawn] >= param.bbox_thresh)
        return [regions, classes, learned, boxes.encode_regions(regions, matches[:4])]
