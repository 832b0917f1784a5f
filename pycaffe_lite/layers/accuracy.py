"""How often scores pick the right class: for samples, and for the pixels of a segmentation."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.labels import check_indices, label_shape, lined_up, one_hot
from pycaffe_lite.layers.losses import divide, one_if_counted
from pycaffe_lite.layers.registry import register

COUNT_DIGIT = 1 << 20  # running counts are kept as two digits in this base, each of which float32 holds exactly


def _score_of_label(score: Value, label: Value, class_index: Value) -> Value:
    return where(one_hot(label, class_index) > 0, score, 0)


def _beats_label(score: Value, own_score: Value, label: Value, class_index: Value) -> Value:
    """As in Caffe 1.0, a tie goes to the higher class."""
    return where(class_index > label, where(score < own_score, 0, 1), where(score > own_score, 1, 0))


def _never_if_void(beaten_by: Value, label: Value, void: Value) -> Value:
    return where(label == void, math.inf, beaten_by)


def _hit_and_count(
    own_score: Value, beaten_by: Value, label: Value, ignored: Value, top_k: Value
) -> tuple[Value, Value]:
    """A score that is NaN never counts as right."""
    counted = one_if_counted(label, ignored)
    return where((beaten_by < top_k) & (own_score == own_score), counted, 0), counted


def _hit_and_count_by_class(
    class_index: Value, own_score: Value, beaten_by: Value, label: Value, ignored: Value, top_k: Value
) -> tuple[Value, Value]:
    hit, counted = _hit_and_count(own_score, beaten_by, label, ignored, top_k)
    return hit * one_hot(label, class_index), counted * one_hot(label, class_index)


@register()
class Accuracy(Layer):
    """The fraction of labels that are among the `top_k` best scores. A second top has it for each class."""

    bottoms, tops = (2, 2), (1, 2)

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.accuracy_param
        self.axis = bottom[0].axis(param.axis)
        self.classes = bottom[0].shape[self.axis]
        label_shape(self, bottom[0], bottom[1], self.axis)
        self.require(param.top_k <= self.classes, f"top_k {param.top_k} is more than the classes of {bottom[0]}.")
        for blob, shape in zip(top, [(), (self.classes,)]):
            blob.reshape(*shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.accuracy_param
        ignored = param.ignore_label if param.HasField("ignore_label") else math.nan
        k, scores = self.kernels, bottom[0].values
        labels, classes = lined_up(self, bottom[0], bottom[1], self.axis)
        own_scores, beaten_by = self.zeros(*labels.shape), self.zeros(*labels.shape)
        k.add_sums(_score_of_label, own_scores, scores, labels, classes)
        k.add_sums(_beats_label, beaten_by, scores, own_scores, labels, classes)
        allowed_outside = ignored
        if param.HasField("void_label") and math.isnan(ignored) and not 0 <= param.void_label < self.classes:
            allowed_outside = param.void_label
            k.apply(_never_if_void, beaten_by, beaten_by, labels, float(param.void_label))
        judged = own_scores, beaten_by, labels, float(ignored), float(param.top_k)
        k.add_sums(_hit_and_count, totals := [self.zeros(), self.zeros()], *judged)
        k.apply(divide, top[0].values, *totals)
        for blob in top[1:]:
            totals = [self.zeros(*classes.shape), self.zeros(*classes.shape)]
            k.add_sums(_hit_and_count_by_class, totals, classes, *judged)
            k.apply(divide, blob.values, *(total.reshape(self.classes) for total in totals))
        recording.on_host(lambda: check_indices(self, bottom[1], self.classes, ignored=allowed_outside))


@register()
class SegAccuracy(Layer):
    """Three scores: the fraction of pixels that are right, the classes' mean recall, and their mean IoU. From DeepLab.

    As there, a class that is neither present nor predicted has an IoU of 1, and a tie goes to the higher class.
    """

    bottoms = 2, 2
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.classes = bottom[0].shape[bottom[0].axis(1)]
        if not self.param.seg_accuracy_param.reset:
            self.state = [Blob("counts", (2, 3, self.classes))]

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require(bottom[0].shape[1:2] == (self.classes,), f"bottom {bottom[0]} needs {self.classes} channels.")
        label_shape(self, bottom[0], bottom[1], 1)
        top[0].reshape(1, 1, 1, 3)

    def _counts(self, scores: Blob, given: Blob) -> np.ndarray:
        """For each class, the pixels that have it, that are predicted to, and both."""
        labels, predicted = given.read().ravel(), self.classes - 1 - scores.read()[:, ::-1].argmax(1).ravel()
        counted = ~np.isin(labels, list(self.param.seg_accuracy_param.ignore_label))
        labels, predicted = labels[counted], predicted[counted]
        if (wrong := labels[~((labels >= 0) & (labels < self.classes))]).size:
            message = f"label {wrong[0]:g} in bottom {given.name!r} is outside 0 to {self.classes - 1}."
            raise self.error(message, "To skip a label, list it as an ignore_label in seg_accuracy_param.")
        labels = labels.astype(np.intp)
        groups = labels, predicted, labels[labels == predicted]
        return np.stack([np.bincount(group, minlength=self.classes) for group in groups])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        counts = self._counts(*bottom)
        for digits in self.state:
            high, low = digits.read().astype(np.int64)
            counts += high * COUNT_DIGIT + low
            digits.write(np.divmod(counts, COUNT_DIGIT))
        present, predicted, right = counts
        unions = present + predicted - right
        recall = (right / present.clip(1)).sum() / max(1, np.count_nonzero(present))
        top[0].write([right.sum() / max(1, present.sum()), recall, np.where(unions, right / unions.clip(1), 1).mean()])
