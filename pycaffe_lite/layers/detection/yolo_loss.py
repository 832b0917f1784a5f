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

Places = tuple[np.ndarray, ...]  # images, anchors, rows and columns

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


def focal_factor(p: np.ndarray) -> np.ndarray:
    """For the true class's probability: the derivative of 0.5 (1 - p)² log p, over that of log p."""
    return 0.5 * (1 - p) * (1 - p - 2 * p * np.log(p + 1e-15))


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
        self.require(len(p.class_weights) in (0, p.classes), "class_weights needs a value for each class.")
        self.class_weights = np.array(p.class_weights or [1] * p.classes, np.float32)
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
        objectness, (best, nearest) = output[:, :, 4], match.best_overlaps()
        ignored = (best > p.ignore_thresh) & (p.pjreddie or output[:, :, 5:].max(2) > 0.25)
        delta[:, :, 4] = p.obj_normalizer * np.where(ignored, (best - objectness) * p.objectness_smooth, -objectness)

        cells = np.moveaxis(delta, 2, -1)
        if p.truth_thresh < 1:
            at = np.nonzero(best > max(0, p.truth_thresh))
            own, target = labels[nearest[at]], np.square(best[at]) if p.objectness_smooth else 1
            self._train_matches(cells, match, nearest[at], at, own)
            cells[..., 4][at] = p.obj_normalizer * (target - objectness[at])
            if p.objectness_smooth:
                cells[*at, 5 + own] = self.class_weights[own] * (target - match.cells[*at, 5 + own])

        fits = size_overlap(match.truth[2:, :, None], match.anchors.T[:, None])
        chosen = (fits > p.iou_thresh) | (fits.argmax(1)[:, None] == np.arange(len(match.anchors)))
        truths, slots = np.nonzero(chosen[:, self.head.mask])
        at = match.places(truths, slots)
        self._train_matches(cells, match, truths, at, labels[truths])
        found, old = self.class_weights[labels[truths]] * p.obj_normalizer * (1 - objectness[at]), cells[..., 4][at]
        cells[..., 4][at] = np.where(old == 0, found, old) if p.objectness_smooth else found
        if p.iou_thresh < 1:
            at = np.nonzero(cells[..., :4].any(-1))
            cells[..., :4][at] /= np.maximum(1, (cells[at][:, 5:] > 0).sum(1, keepdims=True))
        return delta

    def _train_matches(
        self, cells: np.ndarray, match: "Match", truths: np.ndarray, at: Places, labels: np.ndarray
    ) -> None:
        """Sets the deltas of the box and the classes at each place, for its truth."""
        p, weights = self.settings, self.class_weights[labels]
        if p.iou_loss == "mse":
            step = match.box_errors(truths, at)
        else:
            step = iou_delta(p.iou_loss, match.boxes_at(at), match.truth[:, truths])
            step[2:] *= 1 if p.new_coords else np.exp(match.cells[at][:, 2:4].T)
        step = np.nan_to_num(step * p.iou_normalizer * weights, posinf=0, neginf=0)
        if p.iou_loss != "mse" and p.max_delta:
            step = step.clip(-p.max_delta, p.max_delta)
        if p.pjreddie:
            cells[..., :4][at] = step.T
        else:
            np.add.at(cells[..., :4], at, step.T)

        # A place's first match sets every class, and a later one only its own.
        classes, is_own = match.cells[at][:, 5:], labels[:, None] == np.arange(p.classes)
        own = weights * (1 - p.label_smooth_eps / 2 - classes[is_own])
        if p.focal_loss:
            whole = (is_own - classes) * focal_factor(classes[is_own])[:, None]
        else:
            whole = p.label_smooth_eps / 2 - classes
            whole[is_own] = own * (p.cls_normalizer if p.class_weights else 1)
        is_first = np.zeros(len(labels), bool)
        is_first[np.unique(np.ravel_multi_index(at, cells.shape[:4]), return_index=True)[1]] = True
        is_first &= ~cells[at][:, 5:].any(1)
        places = np.array(at)
        cells[*places[:, is_first], 5:] = whole[is_first]
        cells[*places[:, ~is_first], 5 + labels[~is_first]] = own[~is_first]

    def _region(self, match: "Match", labels: np.ndarray) -> np.ndarray:
        p, output, delta = self.settings, match.output, np.zeros_like(match.output)
        delta[:, :, 4] = np.where(match.best_overlaps()[0] > p.ignore_thresh, 0, -p.noobject_scale * output[:, :, 4])
        if self.seen < WARM_UP_IMAGES:
            delta[:, :, :2], delta[:, :, 2:4] = 0.01 * (0.5 - output[:, :, :2]), -0.01 * output[:, :, 2:4]

        truths = np.arange(len(labels))
        guesses = np.moveaxis(match.boxes, 2, -1)[2:, match.images, match.rows, match.columns]
        slots = size_overlap(match.truth[2:, :, None], match.anchors.T[:, None] if p.bias_match else guesses).argmax(1)
        at = match.places(truths, slots)
        cells, wanted = np.moveaxis(delta, 2, -1), match.cells[at]
        cells[..., :4][at] = p.coord_scale * match.box_errors(truths, at).T
        target = overlap(match.boxes_at(at), match.truth) if p.rescore else 1
        cells[..., 4][at] = p.object_scale * (target - wanted[:, 4])
        focus = focal_factor(wanted[truths, 5 + labels, None]) if p.focal_loss else 1
        cells[..., 5:][at] = p.class_scale * focus * ((labels[:, None] == np.arange(p.classes)) - wanted[:, 5:])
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
        self.positions = truth[:2] * grid.astype(np.float32)  # in cells
        self.columns, self.rows = np.minimum(self.positions.astype(np.intp), grid - 1)

    def places(self, truths: np.ndarray, slots: np.ndarray) -> Places:
        """The index into `cells` of each of these truths, at one of the head's anchors."""
        return self.images[truths], slots, self.rows[truths], self.columns[truths]

    def boxes_at(self, places: Places) -> np.ndarray:
        return np.moveaxis(self.boxes, 0, -1)[places].T

    def best_overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each box's largest IoU with a truth of its image, and that truth's index."""
        best, nearest = np.zeros(self.boxes.shape[1:], np.float32), np.zeros(self.boxes.shape[1:], np.intp)
        for image in np.unique(self.images):
            truths = np.flatnonzero(self.images == image)
            overlaps = overlap(self.boxes[:, image].reshape(4, 1, -1), self.truth[:, truths, None])
            best[image].flat[:], nearest[image].flat[:] = overlaps.max(0), truths[overlaps.argmax(0)]
        return best, nearest

    def box_errors(self, truths: np.ndarray, places: Places) -> np.ndarray:
        """The outputs that would give these truths, less the actual ones. Small boxes weigh more."""
        sizes, (_, slots, rows, columns) = self.truth[2:, truths], places
        ratios = sizes / self.anchors[self.head.mask][slots].T
        offsets = self.positions[:, truths] - np.stack([columns, rows])
        targets = [offsets, np.sqrt(ratios / 4) if self.head.param.new_coords else np.log(ratios)]
        return (2 - sizes.prod(0)) * (np.concatenate(targets) - self.cells[places][:, :4].T)
