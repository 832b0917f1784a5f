"""Marking SSD's detections as hits and misses, from which the solver works out average precision."""

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data import boxes
from pycaffe_lite.data.label_maps import read_names_and_sizes
from pycaffe_lite.data.precision import first_finds
from pycaffe_lite.data.resizing import Resizing, to_pixels
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.detection.ssd import BoxLayer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.tensor import Shape, check_fits

IMAGE, LABEL, SIDES = 0, 1, slice(3, 7)  # columns of both detections and objects
SCORE, DIFFICULT = 2, 7


def require_rows(layer: Layer, blob: Blob, width: int, source: str) -> None:
    fits = len(blob.shape) == 4 and blob.shape[:2] == (1, 1) and blob.width == width
    layer.require(fits, f"bottom {blob} must be (1, 1, rows, {width}), as {source} gives.")


def read_objects(layer: Layer, blob: Blob, classes: int | None, background: int) -> np.ndarray:
    """The rows of a label blob that hold an object, once their labels are known to be classes."""
    rows = blob.read().reshape(-1, 8)
    rows = rows[rows[:, IMAGE] != -1]
    layer.require(np.isfinite(rows).all(), f"bottom {blob.name!r} holds a value that is not finite.")
    labels = rows[:, LABEL]
    hint = "Give the background a label of its own in the label map, and count it in num_classes."
    layer.require((labels != background).all(), f"an object has the background's label, {background}.", hint)
    if classes is not None and (wrong := labels[(labels < 0) | (labels >= classes)]).size:
        raise layer.error(f"label {wrong[0]:g} in bottom {blob.name!r} is outside 0 to {classes - 1}.", hint)
    return rows


@register()
class DetectionEvaluate(BoxLayer):
    """Compares DetectionOutput's rows with AnnotatedData's. A test reports the mean average precision of its top.

    That has a row of -1, label, number of objects, -1 and -1 for each class, and then a row of image, label, score, hit
    and miss for each detection. One that finds an object too difficult to count is neither.
    """

    bottoms = 2, 2
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.detection_evaluate_param
        self.require(param.num_classes, "it needs num_classes.")
        check_fits(20 * param.num_classes, f"a table of {param.num_classes:,} classes")
        self.require(param.overlap_threshold > 0, f"overlap_threshold {param.overlap_threshold:g} must be positive.")
        self.sizes: list[Shape] = []
        if param.name_size_file:
            _, self.sizes = read_names_and_sizes(self.find(param.name_size_file, "name_size_file"))
        self.to_pixels = Resizing(param.resize_param).to_pixels if param.HasField("resize_param") else to_pixels
        self.batch_size = 0
        has_background = param.background_label_id < param.num_classes
        top[0].reshape(1, 1, param.num_classes - 1 if has_background else param.num_classes, 5)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        require_rows(self, bottom[0], 7, "DetectionOutput")
        require_rows(self, bottom[1], 8, "AnnotatedData")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.settings
        objects = read_objects(self, bottom[1], param.num_classes, param.background_label_id)
        found = bottom[0].read().reshape(-1, 7)
        self.require(np.isfinite(found[:, :SCORE]).all(), f"bottom {bottom[0].name!r} must start with image and label.")
        # Rows that a script fills in show the batch's size only by the highest image number so far.
        highest = int(np.concatenate([found[:, IMAGE], objects[:, IMAGE]]).max(initial=0))
        self.batch_size = bottom[0].images or bottom[1].images or max(self.batch_size, highest + 1)
        found = found[(found[:, IMAGE] != -1) & (found[:, LABEL] != -1)]
        found = found[np.lexsort((-found[:, SCORE], found[:, LABEL], found[:, IMAGE]))]

        is_counted = (objects[:, DIFFICULT] == 0) | param.evaluate_difficult_gt
        counts = np.full((param.num_classes, 5), -1)
        counts[:, 1] = np.arange(param.num_classes)
        counts[:, 2] = np.bincount(objects[is_counted, LABEL].astype(int), minlength=param.num_classes)
        rows = [counts[counts[:, 1] != param.background_label_id]]
        for image in np.unique(found[:, IMAGE]):
            own, is_here = found[found[:, IMAGE] == image], objects[:, IMAGE] == image
            verdicts = _verdicts(self._overlaps(own, objects[is_here]), is_counted[is_here], param.overlap_threshold)
            rows.append(np.column_stack([own[:, :3], *verdicts]))
        top[0].reshape(1, 1, sum(map(len, rows)), 5)
        top[0].write(np.concatenate(rows))

    @np.errstate(all="ignore")  # an untrained net's boxes overflow
    def _overlaps(self, found: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Of one image's detections with its objects, or -1 where their classes differ."""
        pair = [found[:, SIDES].T, objects[:, SIDES].T]
        if self.sizes:  # VOC's rule: in pixels, with both ends counted
            size = self.sizes[(self.passes * self.batch_size + int(found[0, IMAGE])) % len(self.sizes)]
            overlaps = boxes.region_overlaps(*(self.to_pixels(sides, size) for sides in pair))
        else:
            overlaps = boxes.iou(*pair[0][..., None], *pair[1])
        return np.where(found[:, LABEL, None] == objects[:, LABEL], np.nan_to_num(overlaps), -1)


def _verdicts(overlaps: np.ndarray, is_counted: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are hits, and which are misses. The first to find an object takes it."""
    if not overlaps.size:
        return np.zeros(len(overlaps), bool), np.ones(len(overlaps), bool)
    nearest, is_close = overlaps.argmax(1), overlaps.max(1) >= np.float32(threshold)
    is_hit = first_finds(nearest, is_close & is_counted[nearest])
    return is_hit, ~is_hit & (is_counted[nearest] | ~is_close)
