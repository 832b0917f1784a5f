"""The losses of Darknet's yolo and region heads.

Darknet defines them by a "delta": the step that it wants for the head's input. That is not the gradient of the figure
that it logs, nor, for the IoU variants, of anything. Boxes here are x, y, width and height on the first axis.
"""

import math

import numpy as np

from pycaffe_lite.data import boxes
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.detection.yolo import HeadLayer, activate
from pycaffe_lite.layers.registry import register

IOU_LOSSES = "mse", "iou", "giou", "diou", "ciou"

WARM_UP_IMAGES = 12800  # for so long, a region head pulls every box towards its anchor


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return boxes.iou(*boxes.from_centers(a[:2], a[2:]), *boxes.from_centers(b[:2], b[2:]))


def size_overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of boxes with one centre, from their widths and heights."""
    shared = np.minimum(a, b).prod(0)
    return shared / (a.prod(0) + b.prod(0) - shared)


def iou_delta(kind: str, box: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """AlexeyAB's step for (4, count) boxes, with its departures from the true gradient."""
    box, truth = box.astype(np.float64), truth.astype(np.float64)
    (low, high), (true_low, true_high) = ((b[:2] - b[2:] / 2, b[:2] + b[2:] / 2) for b in (box, truth))
    common = np.minimum(high, true_high) - np.maximum(low, true_low)
    hull = np.maximum(high, true_high) - np.minimum(low, true_low)
    shared, hull_area, apart = common.prod(0), hull.prod(0), (common <= 0).any(0)
    union = box[2:].prod(0) + truth[2:].prod(0) - shared

    # Derivatives by the low edges and by the high edges: (2, 2, count).
    outward = np.array([-1, 1])[:, None, None]
    d_shared = outward * np.stack([low > true_low, high < true_high]) * common[::-1]
    d_union = outward * box[:1:-1] - d_shared
    d_hull = outward * np.stack([low < true_low, high > true_high])
    edges = np.where((union > 0) & ~(apart & (kind != "iou")), (union * d_shared - shared * d_union) / union**2, 0)
    if kind == "giou":
        edges += (hull_area * d_union - union * d_hull * hull[::-1]) / hull_area**2
    centre, size = edges[1] + edges[0], edges[1] - edges[0]

    if kind in ("diou", "ciou"):
        offset = truth[:2] - box[:2]
        distance, diagonal = np.square(offset).sum(0), np.square(hull).sum(0)
        centre += (2 * offset * diagonal - 2 * distance * hull * d_hull.sum(0)) / diagonal**2
        size += distance * hull * (d_hull[1] - d_hull[0]) / diagonal**2
    if kind == "ciou":
        angle = np.arctan2(*truth[2:]) - np.arctan2(*box[2:])
        mismatch = 4 * angle**2 / math.pi**2
        size += 8 * angle / math.pi**2 * mismatch / (1 - shared / union + mismatch + 1e-6) * np.stack([box[3], -box[2]])
    return np.concatenate([centre, size])


@register()
class YoloLoss(HeadLayer):
    """The loss of a Yolo layer. Bottoms: that layer's input, the truths, and the net's input, for its size.

    Truths are (images, count, 5): x, y, width and height as fractions of the image, and the class. Rows of no size
    are padding. The gradient is Darknet's delta, negated and divided by the batch, and the top sums its squares.
    """

    bottoms = 3, 3
    is_loss = on_host = True
    seen = 0  # the images trained on so far; the solver sets it

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.settings = p = self.param.yolo_param
        self.require(p.iou_loss in IOU_LOSSES, f"iou_loss {p.iou_loss!r} is not one of {', '.join(IOU_LOSSES)}.")
        self.require(not p.gaussian, "a Gaussian head cannot be trained.")
        self.require(not (p.region and p.mask), "a region head takes no mask.")
        self.delta = np.zeros(0, np.float32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.require_axes(bottom[2], 4)
        fits = bottom[1].shape[::2] == (bottom[0].num, 5) and len(bottom[1].shape) == 3
        self.require(fits, f"the truths {bottom[1]} must be ({bottom[0].num}, count, 5).")
        top[0].reshape()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        head, truths = self.head, bottom[1].read()
        images, rows = np.nonzero((truths[..., 2:4] > 0).all(-1))
        truth, labels = truths[images, rows, :4].T, truths[images, rows, 4]
        fits = ((labels >= 0) & (labels < self.settings.classes)).all() and ((truth >= 0) & (truth <= 1.001)).all()
        self.require(fits, f"a truth is outside the image, or its class is not below {self.settings.classes}.")
        with np.errstate(all="ignore"):  # a run that diverges shows in the loss
            output = head.by_anchor(activate(bottom[0].read(), *head.terms()))
            if self.settings.softmax:
                powers = np.exp(output[:, :, 5:] - output[:, :, 5:].max(2, keepdims=True))
                output[:, :, 5:] = powers / powers.sum(2, keepdims=True)
            rule = self._region if self.settings.region else self._yolo
            delta = rule(Match(self, output, bottom[2].shape[2:], images, truth), labels.astype(np.intp))
            self.delta = delta.reshape(bottom[0].shape)
            top[0].write(np.square(delta).sum() / len(delta))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.require(self.delta.shape == bottom[0].shape, "backward needs a forward pass of the same shape first.")
        bottom[0].write_diff(self.delta * (-top[0].read_diff() / len(self.delta)))

    def _yolo(self, match: "Match", labels: np.ndarray) -> np.ndarray:
        p, output, delta = self.settings, match.output, np.zeros_like(match.output)
        objectness, best = output[:, :, 4], match.best_overlaps()
        ignored = (best > p.ignore_thresh) & (p.pjreddie or output[:, :, 5:].max(2) > 0.25)
        delta[:, :, 4] = p.obj_normalizer * np.where(ignored, (best - objectness) * p.objectness_smooth, -objectness)

        fits = size_overlap(match.truth[2:, :, None], match.anchors.T[:, None])
        chosen = (fits > p.iou_thresh) | (fits.argmax(1)[:, None] == np.arange(len(match.anchors)))
        truths, slots = np.nonzero(chosen[:, self.head.mask])
        at, truth = match.places(truths, slots), match.truth[:, truths]
        if p.iou_loss == "mse":
            step = match.box_errors(truths, slots)
        else:
            step = iou_delta(p.iou_loss, match.boxes_at(at), truth)
            step[2:] *= 1 if p.new_coords else np.exp(match.cells[at][:, 2:4].T)
        step = np.nan_to_num(step * p.iou_normalizer, posinf=0, neginf=0)
        if p.iou_loss != "mse" and p.max_delta:
            step = step.clip(-p.max_delta, p.max_delta)

        cells, wanted = np.moveaxis(delta, 2, -1), match.cells[at]
        if p.pjreddie:
            cells[..., :4][at] = step.T
        else:
            np.add.at(cells[..., :4], at, step.T)
        found, old = p.obj_normalizer * (1 - wanted[:, 4]), cells[..., 4][at]
        cells[..., 4][at] = np.where(old == 0, found, old) if p.objectness_smooth else found
        cells[..., 5:][at] = p.label_smooth_eps / 2 - wanted[:, 5:]
        cells[*at, 5 + labels[truths]] = 1 - p.label_smooth_eps / 2 - match.cells[*at, 5 + labels[truths]]
        if p.iou_thresh < 1:
            cells[..., :4][at] /= np.maximum(1, (cells[at][:, 5:] > 0).sum(1, keepdims=True))
        return delta

    def _region(self, match: "Match", labels: np.ndarray) -> np.ndarray:
        p, output, delta = self.settings, match.output, np.zeros_like(match.output)
        delta[:, :, 4] = np.where(match.best_overlaps() > p.ignore_thresh, 0, -p.noobject_scale * output[:, :, 4])
        if self.seen < WARM_UP_IMAGES:
            delta[:, :, :2], delta[:, :, 2:4] = 0.01 * (0.5 - output[:, :, :2]), -0.01 * output[:, :, 2:4]

        truths = np.arange(len(labels))
        guesses = np.moveaxis(match.boxes, 2, -1)[2:, match.images, match.rows, match.columns]
        slots = size_overlap(match.truth[2:, :, None], match.anchors.T[:, None] if p.bias_match else guesses).argmax(1)
        at = match.places(truths, slots)
        cells, wanted = np.moveaxis(delta, 2, -1), match.cells[at]
        cells[..., :4][at] = p.coord_scale * match.box_errors(truths, slots).T
        target = overlap(match.boxes_at(at), match.truth) if p.rescore else 1
        cells[..., 4][at] = p.object_scale * (target - wanted[:, 4])
        cells[..., 5:][at] = p.class_scale * ((labels[:, None] == np.arange(p.classes)) - wanted[:, 5:])
        return delta


class Match:
    """A head's output beside a batch's truths, each of which belongs to an image and to a cell."""

    def __init__(
        self, layer: HeadLayer, output: np.ndarray, input_size: tuple[int, ...], images: np.ndarray, truth: np.ndarray
    ) -> None:
        self.head, self.output, self.images, self.truth = layer.head, output, images, truth
        self.cells = np.moveaxis(output, 2, -1)
        self.boxes = self.head.boxes(output, input_size)
        self.anchors = self.head.anchor_sizes(output.shape[3:], input_size)
        grid = np.array(output.shape[:2:-1])[:, None]
        position = truth[:2] * grid.astype(np.float32)
        self.columns, self.rows = cell = np.minimum(position.astype(np.intp), grid - 1)
        self.offsets = position - cell

    def places(self, truths: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, ...]:
        """The index into `cells` of each of these truths, at one of the head's anchors."""
        return self.images[truths], slots, self.rows[truths], self.columns[truths]

    def boxes_at(self, places: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.moveaxis(self.boxes, 0, -1)[places].T

    def best_overlaps(self) -> np.ndarray:
        """Each box's largest IoU with a truth of its image."""
        best = np.zeros(self.boxes.shape[1:], np.float32)
        for image in np.unique(self.images):
            truth = self.truth[:, self.images == image, None]
            best[image].flat[:] = overlap(self.boxes[:, image].reshape(4, 1, -1), truth).max(0)
        return best

    def box_errors(self, truths: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The outputs that would give these truths, less the actual ones. Small boxes weigh more."""
        sizes = self.truth[2:, truths]
        ratios = sizes / self.anchors[self.head.mask][slots].T
        targets = [self.offsets[:, truths], np.sqrt(ratios / 4) if self.head.param.new_coords else np.log(ratios)]
        return (2 - sizes.prod(0)) * (np.concatenate(targets) - self.cells[self.places(truths, slots)][:, :4].T)
