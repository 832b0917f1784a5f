"""The layers with which Mask R-CNN learns its masks."""

import math

import numpy as np

from pycaffe_lite.data.boxes import iou
from pycaffe_lite.data.masks import EDGE_COLUMNS
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.formulas import sigmoid, softplus
from pycaffe_lite.kernels.portable import Array
from pycaffe_lite.kernels.scalar import Value, formula, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.detection.fpn import ImageBoxLayer
from pycaffe_lite.layers.detection.rcnn import read_regions
from pycaffe_lite.layers.labels import check_indices, one_hot
from pycaffe_lite.layers.losses import Loss
from pycaffe_lite.layers.registry import register

ROWS_AT_A_TIME = 8  # each count of rows has its own recorded program
OBJECT_COLUMNS = 7
IGNORED = -1


def _best_object(objects: Array, image: Value, x1: Value, y1: Value, x2: Value, y2: Value) -> int:
    best, most = -1, -1.0
    for i in range(len(objects)):
        if objects[i, 0] == image:
            overlap = iou(x1, y1, x2 + 1, y2 + 1, objects[i, 1], objects[i, 2], objects[i, 3] + 1, objects[i, 4] + 1)
            if overlap > most:
                best, most = i, overlap
    return best


def _fill_column(cells: Array, edges: Array, x: Value, top: Value, cell_height: Value) -> None:
    """Each edge that crosses x flips the cells below it between 0 and 1. A part's last edge fixes those at 1 as 2."""
    for i in range(len(edges)):
        x1, y1, x2, y2 = edges[i, 0], edges[i, 1], edges[i, 2], edges[i, 3]
        if (x1 <= x) != (x2 <= x):
            crossing = (y1 + (y2 - y1) * (x - x1) / (x2 - x1) - top) / cell_height
            for y in range(len(cells)):
                if y + 0.5 >= crossing and cells[y] < 2:
                    cells[y] = 1 - cells[y]
        if edges[i, 4] > 0:
            for y in range(len(cells)):
                cells[y] = 2 if cells[y] > 0 else 0
    for y in range(len(cells)):
        cells[y] = min(cells[y], 1)


def _cut_column(item: int, masks: Array, regions: Array, scales: Array, objects: Array, edges: Array) -> None:
    side = masks.shape[1]
    region, column = regions[item // side], item % side
    cells, scale = masks[item // side, :, column], scales[int(region[0])]
    x1, y1, x2, y2 = region[1] / scale, region[2] / scale, region[3] / scale, region[4] / scale
    best = _best_object(objects, region[0], x1, y1, x2, y2)
    has_mask = best >= 0 and 0 <= objects[best, 5] < objects[best, 6] <= len(edges)
    for y in range(side):
        cells[y] = 0 if has_mask else IGNORED
    if has_mask:
        width, height = max(x2 - x1, 1), max(y2 - y1, 1)  # without the last pixel, as in Detectron
        outline = edges[int(objects[best, 5]) : int(objects[best, 6])]
        _fill_column(cells, outline, x1 + (column + 0.5) * width / side, y1, height / side)


@register()
class MaskTargets(ImageBoxLayer):
    """For each region, the mask of the object that it overlaps most, from images' sizes, objects, edges and regions.

    An object is a row of image, x1, y1, x2, y2, and the start and the end of its edges. One without edges gives a
    mask of -1. An edge is a row of x1, y1, x2, y2, and 1 if it is a polygon's last.
    """

    bottoms = 4, 4

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        side = self.param.mask_target_param.resolution
        for blob, columns in zip(bottom, (3, OBJECT_COLUMNS, EDGE_COLUMNS, 5)):
            self.require(blob.shape[1:] == (columns,), f"bottom {blob} must hold rows of {columns} values.")
        self.require(side, "resolution must be positive.")
        top[0].reshape(bottom[3].num, 1, side, side)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        scales, masks = self.image_sizes(bottom[0])[:, 2], top[0].values[:, 0]
        inputs = read_regions(self, bottom[3], len(scales)), scales, bottom[1].values, bottom[2].values
        self.run_kernels(lambda: self.kernels.for_each(_cut_column, len(masks) * masks.shape[1], masks, *inputs))


def rounded_rows(count: int) -> int:
    return max(1, math.ceil(count / ROWS_AT_A_TIME)) * ROWS_AT_A_TIME


@register()
class ForegroundRows(Layer):
    """The rows of the second bottom whose class, in the first, is above 0. Rows of zeros make them a multiple of 8."""

    bottoms = 2, 2
    on_host = True
    needs_bottom = needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self._given = -1

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        labels, x = bottom
        self.require(x.shape and labels.shape == x.shape[:1], f"bottom {labels} needs a class for each row of {x}.")
        if x.shape[0] != self._given:  # until a pass, it has the most rows that there can be
            self._given, self._count = x.shape[0], min(x.shape[0], self.param.mask_target_param.foreground)
            self._runs: list[tuple[slice, slice]] = []  # in the bottom, and in the top
        top[0].reshape(rounded_rows(self._count), *x.shape[1:])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self._runs, self._count = [], 0
        for start, end in np.flatnonzero(np.diff(bottom[0].read() > 0, prepend=0, append=0)).reshape(-1, 2).tolist():
            self._runs.append((slice(start, end), slice(self._count, self._count + end - start)))
            self._count += end - start
        self.reshape(bottom, top)
        if len(bottom[1].shape) <= 2:  # regions and classes, which later layers read on the host
            rows = np.zeros(top[0].shape, np.float32)
            rows[: self._count] = bottom[1].read()[bottom[0].read() > 0]
            top[0].write(rows)
        else:
            self.run_kernels(lambda: self._gather(top[0].values, bottom[1].values))

    def _gather(self, y: np.ndarray, x: np.ndarray) -> None:
        self.kernels.fill(y[self._count :], 0)
        for source, target in self._runs:
            self.kernels.copy(y[target], x[source])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        def scatter() -> None:
            self.kernels.fill(bottom[1].grads, 0)
            for source, target in self._runs:
                self.kernels.copy(bottom[1].grads[source], top[0].grads[target])

        self.run_kernels(scatter)


@formula
def one_if_learned(target: Value, label: Value) -> Value:
    return where((target >= 0) & (label > 0), 1, 0)


def mask_loss(x: Value, target: Value, label: Value, channel: Value) -> Value:
    return where(one_if_learned(target, label) * one_hot(label, channel) > 0, softplus(x) - x * target, 0)


def mask_loss_gradient(x: Value, target: Value, label: Value, channel: Value, factor: Value) -> Value:
    return where(one_if_learned(target, label) * one_hot(label, channel) > 0, (sigmoid(x) - target) * factor, 0)


@register()
class MaskLoss(Loss):
    """The mean sigmoid cross-entropy of regions' masks, from their logits, their true masks and their classes.

    Only the channel of a region's class counts, unless there is just one. Class 0 and cells of -1 are ignored.
    """

    bottoms = 3, 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        logits, masks, labels = bottom
        self.require_axes(logits, 4)
        for blob, shape in (masks, (logits.num, 1, *logits.shape[2:])), (labels, (logits.num,)):
            self.require(blob.shape == shape, f"bottom {blob} must be {shape}, for logits {logits}.")

    def _terms(self, bottom: Blobs) -> tuple[np.ndarray, list[np.ndarray]]:
        """The count of cells, and the formulas' inputs."""
        logits, masks, labels = bottom[0].values, bottom[1].values, bottom[2].values.reshape(-1, 1, 1, 1)
        channels = bottom[0].channels
        numbers = self.kernels.constant(np.arange(channels).reshape(-1, 1, 1)) if channels > 1 else labels
        self.kernels.add_sums(one_if_learned, count := self.zeros(), masks, labels)
        return count, [logits, masks, labels, numbers]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        count, terms = self._terms(bottom)
        self.total(top[0], count, mask_loss, *terms)
        if bottom[0].channels > 1:
            recording.on_host(lambda: check_indices(self, bottom[2], bottom[0].channels, "class", ignored=IGNORED))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        count, terms = self._terms(bottom)
        self.kernels.apply(mask_loss_gradient, bottom[0].grads, *terms, self.factor(top[0], count))
