"""Losses on the scores of classes."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.formats.blobs import read_blob_file
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.scalar import Formula, Value, formula, log, maximum, where
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.labels import check_indices, label_shape, lined_up, one_hot
from pycaffe_lite.layers.losses import Loss, NormalizedLoss, one_if_counted, scaled_difference
from pycaffe_lite.layers.registry import register
from pycaffe_lite.layers.softmax import softmax
from pycaffe_lite.support.log import warn_once

# Caffe's floors under a probability, before its logarithm is taken. They set the largest loss, so both are kept.
SOFTMAX_LOG_FLOOR = float(np.finfo(np.float32).tiny)  # SoftmaxWithLoss
LOG_FLOOR = 1e-20  # InfogainLoss and MultinomialLogisticLoss


class ClassLoss(NormalizedLoss):
    """A loss on scores with one axis of classes, and a label for each position along the others."""

    def reshape_for_classes(self, bottom: Blobs, axis: int) -> None:
        self.axis = bottom[0].axis(axis)
        self.classes, self.samples = bottom[0].shape[self.axis], math.prod(bottom[0].shape[: self.axis])
        self.label_shape = label_shape(self, bottom[0], bottom[1], self.axis)

    def labels(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the class indices, both lined up with the scores."""
        return lined_up(self, bottom[0], bottom[1], self.axis)

    def check_labels(self, bottom: Blobs) -> None:
        recording.on_host(lambda: check_indices(self, bottom[1], self.classes, ignored=self.ignored))


def softmax_loss(probability: Value, label: Value, class_index: Value, ignored: Value) -> Value:
    return -log(maximum(SOFTMAX_LOG_FLOOR, probability)) * one_hot(label, class_index) * one_if_counted(label, ignored)


def softmax_loss_gradient(probability: Value, label: Value, class_index: Value, ignored: Value, factor: Value) -> Value:
    return (probability - one_hot(label, class_index)) * one_if_counted(label, ignored) * factor


def weighted_softmax_loss(probability: Value, label: Value, class_index: Value, ignored: Value, weight: Value) -> Value:
    return softmax_loss(probability, label, class_index, ignored) * weight


def weight_of_label(label: Value, class_index: Value, weight: Value, factor: Value) -> Value:
    return one_hot(label, class_index) * weight * factor


@register("SoftmaxWithLoss", "SoftmaxWithLossOHEM")
class SoftmaxWithLoss(ClassLoss):
    """The mean of -log(softmax of the right class). A second top takes the probabilities.

    As in R-FCN, a third takes each position's loss. As in SegNet, each class can have a weight.
    """

    tops = 1, 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.reshape_for_classes(bottom, self.param.softmax_param.axis)
        param = self.param.loss_param
        weights = len(param.class_weighting)
        if param.weight_by_label_freqs:
            self.require(
                weights == self.classes, f"it has {weights} class_weighting values for {self.classes} classes."
            )
        elif weights:
            warn_once(f"{self.label}: as in SegNet, class_weighting is ignored without weight_by_label_freqs: true.")
        for blob, model in zip(top[1:], bottom):
            blob.reshape(*model.shape)

    def _class_weights(self, class_indices: np.ndarray) -> np.ndarray | None:
        param = self.param.loss_param
        if not param.weight_by_label_freqs:
            return None
        return self.kernels.constant(np.reshape(param.class_weighting, class_indices.shape))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        probabilities = self.saved("probabilities", bottom[0].shape)
        labels, class_indices = self.labels(bottom)
        softmax(self, probabilities, bottom[0].values, self.axis)
        loss: Formula = softmax_loss
        terms: list[np.ndarray | float] = [probabilities, labels, class_indices, self.ignored]
        if (weights := self._class_weights(class_indices)) is not None:
            loss, terms = weighted_softmax_loss, [*terms, weights]
        self.total(top[0], self.divisor(labels, self.samples), loss, *terms)
        for blob in top[1:2]:
            self.kernels.copy(blob.values, probabilities)
        for blob in top[2:]:
            with self.kernels.writing(blob.values, contiguous=True) as losses:
                self.kernels.fill(losses, 0)
                self.kernels.add_sums(loss, losses.reshape(self.label_shape), *terms)
        self.check_labels(bottom)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        probabilities = self.saved("probabilities", bottom[0].shape)
        labels, class_indices = self.labels(bottom)
        factor = self.factor(top[0], self.divisor(labels, self.samples))
        if (weights := self._class_weights(class_indices)) is not None:
            factors = self.zeros(*self.label_shape)
            self.kernels.add_sums(weight_of_label, factors, labels, class_indices, weights, factor)
            factor = factors
        self.kernels.apply(
            softmax_loss_gradient, bottom[0].grads, probabilities, labels, class_indices, self.ignored, factor
        )


@formula
def weighted_log_loss(probability: Value, weight: Value) -> Value:
    return -weight * log(maximum(LOG_FLOOR, probability))


def counted_one_hot(label: Value, class_index: Value, ignored: Value) -> Value:
    return one_hot(label, class_index) * one_if_counted(label, ignored)


def infogain_gradient(probability: Value, weight: Value, total: Value, factor: Value) -> Value:
    return (probability * total - weight) * factor


@register()
class InfogainLoss(ClassLoss):
    """SoftmaxWithLoss, with row `label` of a matrix, from a file or a third bottom, in place of the one-hot label."""

    bottoms, tops = (2, 3), (1, 2)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if len(bottom) == 2:
            source = self.param.infogain_loss_param.source
            self.require(source, "it needs a third bottom, or infogain_loss_param.source.")
            values = read_blob_file(self.find(source))
            self.matrix = Blob(source, values.shape)
            self.matrix.data_tensor.fill_with(lambda shape: values)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.reshape_for_classes(bottom, self.param.infogain_loss_param.axis)
        matrix = bottom[2] if len(bottom) == 3 else self.matrix
        self.require(matrix.count == self.classes**2, f"matrix {matrix} must be {self.classes} x {self.classes}.")
        for blob in top[1:]:
            blob.reshape(*bottom[0].shape)

    def _weights(self, bottom: Blobs) -> np.ndarray:
        """Each label's row of the matrix, lined up with the scores."""
        k, shape, matrix = self.kernels, bottom[0].shape, bottom[2] if len(bottom) == 3 else self.matrix
        one_hots, rows = k.temporary((2, *shape[: self.axis], *shape[self.axis + 1 :], self.classes))
        k.apply(counted_one_hot, np.moveaxis(one_hots, -1, self.axis), *self.labels(bottom), self.ignored)
        c, a, b = (each.reshape(-1, self.classes) for each in (rows, one_hots, k.dense(matrix.values)))
        k.matrix_product(c, a, b)
        return np.moveaxis(rows, -1, self.axis)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        probabilities = self.saved("probabilities", bottom[0].shape)
        softmax(self, probabilities, bottom[0].values, self.axis)
        divisor = self.divisor(self.labels(bottom)[0], self.samples)
        self.total(top[0], divisor, weighted_log_loss, probabilities, self._weights(bottom))
        for blob in top[1:]:
            self.kernels.copy(blob.values, probabilities)
        self.check_labels(bottom)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        weights, totals = self._weights(bottom), self.zeros(*self.label_shape)
        self.kernels.add_sums(identity, totals, weights)
        factor = self.factor(top[0], self.divisor(self.labels(bottom)[0], self.samples))
        probabilities = self.saved("probabilities", bottom[0].shape)
        self.kernels.apply(infogain_gradient, bottom[0].grads, probabilities, weights, totals, factor)


class SampleLoss(ClassLoss):
    """One label a sample, and all the sample's values as its classes."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.ignored = math.nan

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.samples, self.classes = bottom[0].shape[0], bottom[0].count_from(1)
        self.require(bottom[1].count == self.samples, f"bottom {bottom[1]} needs a label for each of {bottom[0]}.")

    def labels(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray]:
        labels = self.kernels.dense(bottom[1].values).reshape(-1, *[1] * (len(bottom[0].shape) - 1))
        return labels, self.kernels.constant(np.arange(self.classes).reshape(bottom[0].shape[1:]))


def multinomial_loss(probability: Value, label: Value, class_index: Value) -> Value:
    return weighted_log_loss(probability, one_hot(label, class_index))


def multinomial_loss_gradient(probability: Value, label: Value, class_index: Value, factor: Value) -> Value:
    return -one_hot(label, class_index) * factor / maximum(LOG_FLOOR, probability)


@register()
class MultinomialLogisticLoss(SampleLoss):
    """The mean of -log(probability of the right class), for a bottom that already holds probabilities."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], self.samples, multinomial_loss, bottom[0].values, *self.labels(bottom))
        self.check_labels(bottom)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        terms = bottom[0].values, *self.labels(bottom), self.factor(top[0], self.samples)
        self.kernels.apply(multinomial_loss_gradient, bottom[0].grads, *terms)


@formula
def margin_violation(x: Value, label: Value, class_index: Value) -> Value:
    return maximum(0, 1 + x * (1 - 2 * one_hot(label, class_index)))


def hinge(x: Value, label: Value, class_index: Value, squared: Value) -> Value:
    gap = margin_violation(x, label, class_index)
    return where(squared > 0, gap * gap, gap)


def hinge_gradient(x: Value, label: Value, class_index: Value, squared: Value, factor: Value) -> Value:
    gap = margin_violation(x, label, class_index)
    return where(squared > 0, 2 * gap, where(gap > 0, 1, 0)) * (1 - 2 * one_hot(label, class_index)) * factor


@register()
class HingeLoss(SampleLoss):
    """The one-against-all hinge loss, or its square."""

    def _terms(self, bottom: Blobs) -> tuple[np.ndarray | bool, ...]:
        param = self.param.hinge_loss_param
        return bottom[0].values, *self.labels(bottom), param.norm == param.L2

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], self.samples, hinge, *self._terms(bottom))
        self.check_labels(bottom)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.apply(hinge_gradient, bottom[0].grads, *self._terms(bottom), self.factor(top[0], self.samples))


def soft_cross_entropy(probability: Value, share: Value) -> Value:
    return -log(maximum(SOFTMAX_LOG_FLOOR, probability)) * share


@register()
class SoftmaxWithSoftLabels(Loss):
    """The mean cross-entropy of each row's softmax with a row of the classes' shares, which must sum to 1."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.require_axes(bottom[0], 2)
        self.require_same_shapes(bottom)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        softmax(self, probabilities := self.saved("probabilities", bottom[0].shape), bottom[0].values, 1)
        self.total(top[0], float(bottom[0].num), soft_cross_entropy, probabilities, bottom[1].values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        probabilities, factor = self.saved("probabilities", bottom[0].shape), self.factor(top[0], float(bottom[0].num))
        self.kernels.apply(scaled_difference, bottom[0].grads, probabilities, bottom[1].values, factor)
