"""SSD's prior boxes, and the detections made from them."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data import boxes
from pycaffe_lite.data.detection_files import DetectionFiles
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import warn_once

MOST_SETTINGS = 256  # sizes or ratios in one layer


def write_ranked(top: Blob, found: list[np.ndarray]) -> None:
    """Each image's rows of label, score and box, best first, as ncnn gives them. Rows of -1 even out a batch."""
    ranked = np.full((len(found), max(map(len, found), default=0), 6), -1, np.float32)
    for target, rows in zip(ranked, found):
        target[: len(rows)] = rows[np.argsort(-rows[:, 1], kind="stable")]
    top.reshape(*ranked.shape)
    top.write(ranked)


def count_priors(layer: Layer, bottom: Blobs, box_sets: int, classes: int) -> int:
    """Checks that the first three bottoms are offsets, scores and priors that belong together."""
    offsets, scores, priors = bottom[:3]
    fits = priors.count and priors.shape[1:2] == (2,) and priors.count_from(2) % 4 == 0
    layer.require(fits, f"bottom {priors} must be (1, 2, 4 * priors), as PriorBox gives.")
    count = priors.count_from(2) // 4
    same_batch = offsets.shape[:1] == scores.shape[:1] != ()
    layer.require(same_batch, f"bottoms {offsets} and {scores} must have the same number of images.")
    for blob, each in (offsets, 4 * box_sets), (scores, classes):
        message = f"bottom {blob} needs {each} values an image for each of the {count} priors in {priors.name!r}."
        hint = "Check num_classes, and that each PriorBox makes as many boxes a cell as its convolutions predict."
        layer.require(blob.count_from(1) == count * each, message, hint)
    return count


class BoxLayer(Layer):
    """Makes boxes, and has no gradient."""

    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def positive(self, param: object, field: str, required: bool = False) -> list[float]:
        """The values of a repeated field."""
        values = list(getattr(param, field))
        self.require(values or not required, f"it needs at least one {field}.")
        self.require(len(values) <= MOST_SETTINGS, f"it has more than {MOST_SETTINGS} values of {field}.")
        self.require(all(0 < value < math.inf for value in values), f"each {field} must be positive, not {values}.")
        return values


@register()
class PriorBox(BoxLayer):
    """SSD's default boxes for each cell of the first bottom, as fractions of the second, and their variances."""

    bottoms = 2, 2

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.prior_box_param
        smallest, largest = self.positive(param, "min_size", required=True), self.positive(param, "max_size")
        self.require(len(largest) in (0, len(smallest)), "it needs a max_size for each min_size, or none.")
        self.variances = self.positive(param, "variance") or [0.1]
        self.require(len(self.variances) in (1, 4), f"it needs one variance or four, and has {len(self.variances)}.")
        ratios = [1.0]
        for ratio in self.positive(param, "aspect_ratio"):
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if param.flip else [ratio]
        self.anchors = boxes.ssd_anchors(smallest, largest, ratios[1:])
        self.image = param.img_w or param.img_size, param.img_h or param.img_size
        self.steps = param.step_w or param.step, param.step_h or param.step
        self.require(all(0 <= step < math.inf for step in self.steps), f"its steps {self.steps} must be positive.")
        self.require(math.isfinite(param.offset), f"offset {param.offset} must be finite.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom:
            self.require_axes(blob, 4)
            self.require(blob.count_from(2), f"bottom {blob} has no pixels.")
        top[0].reshape(1, 2, bottom[0].count_from(2) * self.anchors.size)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        # This runs once for each set of shapes. A pass replays only the copies.
        self.kernels.copy(top[0].values, self.kernels.constant(self.priors(bottom)))

    def priors(self, bottom: Blobs) -> np.ndarray:
        param, cells = self.param.prior_box_param, (bottom[0].width, bottom[0].height)
        image = self.image[0] or bottom[1].width, self.image[1] or bottom[1].height
        steps = [step or size / count for step, size, count in zip(self.steps, image, cells)]
        centers = [(np.arange(count) + param.offset) * step for count, step in zip(cells, steps)]
        priors = boxes.on_grid(self.anchors, *centers) / np.array(image * 2, np.float32)[:, None]
        if param.clip:
            boxes.clip(priors, 1, 1)
        rows = np.stack([priors.T, np.broadcast_to(self.variances, priors.T.shape)], dtype=np.float32)
        return rows.reshape(1, 2, -1)


@register()
class DetectionOutput(BoxLayer):
    """SSD's detections from offsets, scores and priors: rows of image, label, score, xmin, ymin, xmax and ymax.

    Their number changes with each pass. If there are none, each image has a row of its index and six -1.
    """

    bottoms = 3, 4
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.detection_output_param
        nms = param.nms_param
        self.require(param.num_classes, "it needs num_classes.")
        self.require(nms.nms_threshold >= 0, f"nms_threshold {nms.nms_threshold:g} cannot be negative.")
        self.require(0 < nms.eta <= 1, f"eta {nms.eta:g} must be above 0 and at most 1.")
        self.floor = param.confidence_threshold if param.HasField("confidence_threshold") else -math.inf
        self.candidates = nms.top_k if nms.HasField("top_k") else -1
        self.box_sets = 1 if param.share_location else param.num_classes
        top[0].reshape(*(1, 0, 6) if param.ranked_rows else (1, 1, 1, 7))
        self.writes_files = bool(param.save_output_param.output_directory)
        self.files: DetectionFiles | None = None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        count_priors(self, bottom, self.box_sets, self.settings.num_classes)
        top[0].images = bottom[0].shape[0]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.settings
        priors, variances = np.ascontiguousarray(bottom[2].read()[0].reshape(2, 1, -1, 4).transpose(0, 3, 1, 2))
        labels = np.flatnonzero(np.arange(param.num_classes) != param.background_label_id)
        found = [np.empty((0, 7))]
        for image, (offsets, scores) in enumerate(zip(bottom[0].read(), bottom[1].read())):
            offsets = np.ascontiguousarray(offsets.reshape(-1, self.box_sets, 4).T)
            decoded = self._decode(priors, variances, offsets if param.share_location else offsets[:, labels])
            found.append(self._detect(image, labels, decoded, scores.reshape(-1, param.num_classes).T[labels]))
        if self.writes_files:
            self._save(labels, found[1:])
        if param.ranked_rows:
            write_ranked(top[0], [rows[:, 1:] for rows in found[1:]])
            return
        rows = np.concatenate(found)
        if not len(rows):
            rows = np.full((bottom[0].shape[0], 7), -1)
            rows[:, 0] = np.arange(len(rows))
        top[0].reshape(1, 1, *rows.shape)
        top[0].write(rows)

    def _save(self, labels: np.ndarray, found: list[np.ndarray]) -> None:
        """Published deploy nets name files on their authors' machines, so a failure here stops nothing else."""
        try:
            self.files = self.files or DetectionFiles(self.settings.save_output_param, labels.tolist(), self.folders)
            for position, rows in enumerate(found, self.passes * len(found)):
                self.files.add(position, rows[:, 1:])
        except CaffeError as error:
            warn_once(f"{self.label}: its detections are not saved: {error}")
            self.writes_files = self.files is not None

    @np.errstate(all="ignore")  # an untrained net's offsets overflow
    def _decode(self, priors: np.ndarray, variances: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if not self.settings.variance_encoded_in_target:
            offsets = offsets * variances
        if self.settings.code_type == caffe_pb2.PriorBoxParameter.CENTER_SIZE:
            return boxes.decode_centers(priors, offsets)
        if self.settings.code_type == caffe_pb2.PriorBoxParameter.CORNER_SIZE:
            return boxes.decode_corners(priors, offsets)
        return priors + offsets

    def _detect(self, image: int, labels: np.ndarray, decoded: np.ndarray, scores: np.ndarray) -> np.ndarray:
        nms, limit = self.settings.nms_param, self.settings.keep_top_k
        groups, indices = boxes.suppress(
            decoded, scores, nms.nms_threshold, floor=self.floor, candidates=self.candidates, limit=limit, eta=nms.eta
        )
        if 0 <= limit < len(indices):
            best = np.sort(np.argsort(-scores[groups, indices], kind="stable")[:limit])
            groups, indices = groups[best], indices[best]
        sides = decoded[:, 0 if self.settings.share_location else groups, indices]
        return np.column_stack([np.full(len(groups), image), labels[groups], scores[groups, indices], *sides])
