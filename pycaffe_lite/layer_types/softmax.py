"""Softmax, and the layers that judge class scores against labels."""

import math

import numpy as np

from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.scalar import Value, formula, log, maximum, where
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.labels import as_indices, check_indices, label_shape
from pycaffe_lite.layer_types.loss import NormalizedLoss, one_if_counted
from pycaffe_lite.layer_types.registry import register

SMALLEST = float(np.finfo(np.float32).tiny)


def softmax_gradient(y: Value, dy: Value, mean: Value) -> Value:
    return y * (dy - mean)


def softmax(layer: Layer, y: np.ndarray, x: np.ndarray, axis: int) -> None:
    layer.kernels.softmax(np.moveaxis(y, axis, -1), np.moveaxis(x, axis, -1))


@register()
class Softmax(Layer):
    """exp(x), scaled to sum to 1 along `axis`."""

    in_place = keeps_channels = True
    needs_bottom = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.param.softmax_param.axis)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        softmax(self, top[0].values, bottom[0].values, self.axis)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        y, dy = top[0].values, top[0].grads
        mean = self.zeros(*y.shape[: self.axis], 1, *y.shape[self.axis + 1 :])
        self.kernels.add_sums(multiply, mean, y, dy)
        self.kernels.apply(softmax_gradient, bottom[0].grads, y, dy, mean)


@formula
def one_hot(label: Value, number: Value) -> Value:
    """Like Caffe, this drops a label's fraction."""
    return where((label >= number) & (label < number + 1), 1, 0)


def log_loss(probability: Value, label: Value, number: Value, ignored: Value) -> Value:
    return -log(maximum(SMALLEST, probability)) * one_hot(label, number) * one_if_counted(label, ignored)


def log_loss_gradient(probability: Value, label: Value, number: Value, ignored: Value, factor: Value) -> Value:
    return (probability - one_hot(label, number)) * one_if_counted(label, ignored) * factor


class ClassLoss(NormalizedLoss):
    """A loss on scores with one axis of classes, and a label for each position along the others."""

    def reshape_for_classes(self, bottom: Blobs, axis: int) -> None:
        self.axis = bottom[0].axis(axis)
        self.classes, self.samples = bottom[0].shape[self.axis], math.prod(bottom[0].shape[: self.axis])
        self.label_shape = label_shape(self, bottom[0], bottom[1], self.axis)

    def labels(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the class numbers, both lined up with the scores."""
        numbers = np.arange(self.classes).reshape(-1, *[1] * len(self.label_shape[self.axis + 1 :]))
        return self.kernels.dense(bottom[1].values).reshape(self.label_shape), self.kernels.constant(numbers)

    def check_labels(self, bottom: Blobs) -> None:
        recording.on_host(lambda: check_indices(self, bottom[1], self.classes, ignored=self.ignored))


@register()
class SoftmaxWithLoss(ClassLoss):
    """The mean of -log(softmax of the right class). A second top takes the probabilities."""

    tops = 1, 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.reshape_for_classes(bottom, self.param.softmax_param.axis)
        for blob in top[1:]:
            blob.reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        probabilities, (labels, numbers) = self.saved("probabilities", bottom[0].shape), self.labels(bottom)
        softmax(self, probabilities, bottom[0].values, self.axis)
        self.total(top[0], self.divisor(labels, self.samples), log_loss, probabilities, labels, numbers, self.ignored)
        for blob in top[1:]:
            self.kernels.copy(blob.values, probabilities)
        self.check_labels(bottom)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        probabilities, (labels, numbers) = self.saved("probabilities", bottom[0].shape), self.labels(bottom)
        factor = self.factor(top[0], self.divisor(labels, self.samples))
        self.kernels.apply(log_loss_gradient, bottom[0].grads, probabilities, labels, numbers, self.ignored, factor)


@register()
class Accuracy(Layer):
    """The share of labels that are among the `top_k` best scores. A second top has it for each class."""

    bottoms, tops = (2, 2), (1, 2)
    on_host = True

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
        labels = as_indices(self, bottom[1], self.classes, ignored=ignored).ravel()
        counted = labels != ignored
        scores = np.moveaxis(bottom[0].read(), self.axis, -1).reshape(-1, self.classes)[counted]
        labels = labels[counted]
        right = scores[np.arange(len(labels)), labels][:, None]
        # As in Caffe 1.0, a tie goes to the higher class. A score that is NaN never counts as right.
        beaten_by = np.where(np.arange(self.classes) > labels[:, None], ~(scores < right), scores > right).sum(1)
        hits = (beaten_by < param.top_k) & ~np.isnan(right[:, 0])
        top[0].write(hits.sum() / max(1, len(hits)))
        for blob in top[1:]:
            blob.write(np.bincount(labels, hits, self.classes) / np.bincount(labels, None, self.classes).clip(1))
