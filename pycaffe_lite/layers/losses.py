"""What all losses share, and those that compare two blobs of one size."""

import math
from collections.abc import Callable

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import sigmoid, softplus
from pycaffe_lite.kernels.scalar import Value, formula, maximum, sqrt, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register

DISTANCE_EPS = 1e-4  # Caffe adds it to the distance that ContrastiveLoss's gradient divides by


def divide(total: Value, divisor: Value) -> Value:
    return total / maximum(divisor, 1)


@formula
def one_if_counted(label: Value, ignored: Value) -> Value:
    return where(label == ignored, 0, 1)


class Loss(Layer):
    """Compares a prediction with labels, and gives one number whose loss weight is 1 unless the net says otherwise."""

    bottoms = 2, 2
    is_loss = True
    needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom[:2]:
            blob.axis(0)
        top[0].reshape()

    def require_same_samples(self, bottom: Blobs) -> None:
        """The first two bottoms hold as many samples of as many values, in whatever shapes."""
        a, b = bottom[:2]
        self.require((a.shape[0], a.count) == (b.shape[0], b.count), f"bottoms {a} and {b} must be of one size.")

    def like(self, blob: Blob, model: Blob) -> np.ndarray:
        """`blob`'s values in `model`'s shape."""
        return blob.values if blob.shape == model.shape else self.kernels.dense(blob.values).reshape(model.shape)

    def total(
        self, top: Blob, divisor: np.ndarray | float, formula: Callable[..., Value], *inputs: np.ndarray | float
    ) -> None:
        """top = the sum of formula(*inputs), over a divisor of at least 1."""
        total = self.zeros()
        self.kernels.add_sums(formula, total, *inputs)
        self.kernels.apply(divide, top.values, total, divisor)

    def factor(self, top: Blob, divisor: np.ndarray | float) -> np.ndarray:
        """The gradient of the sum in `total`."""
        factor = self.temporary()
        self.kernels.apply(divide, factor, top.grads, divisor)
        return factor


class NormalizedLoss(Loss):
    """A loss that obeys `loss_param`."""

    default_normalization = "VALID"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.loss_param
        self.ignored = param.ignore_label if param.HasField("ignore_label") else math.nan
        if param.HasField("normalization"):
            self.normalization = param.NormalizationMode.Name(param.normalization)
        elif param.HasField("normalize"):
            self.normalization = "VALID" if param.normalize else "BATCH_SIZE"
        else:
            self.normalization = self.default_normalization

    def divisor(self, labels: np.ndarray, samples: int) -> np.ndarray | float:
        if self.normalization == "VALID" and not math.isnan(self.ignored):
            counted = self.zeros()
            self.kernels.add_sums(one_if_counted, counted, labels, self.ignored)
            return counted
        return self.fixed_divisor(labels.size, samples)

    def fixed_divisor(self, positions: int, samples: int) -> float:
        """That for a batch in which every position counts."""
        divisors = {"BATCH_SIZE": samples, "NONE": 1, "PRE_FIXED": self.param.loss_param.pre_fixed_normalizer}
        return divisors.get(self.normalization, positions)


def half_squared_difference(a: Value, b: Value) -> Value:
    return 0.5 * (a - b) * (a - b)


def scaled_difference(a: Value, b: Value, factor: Value) -> Value:
    return (a - b) * factor


class PairLoss(Loss):
    """A loss on the difference between its first two bottoms, which both get a gradient."""

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index < 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.require_same_samples(bottom)

    def backward_difference(self, bottom: Blobs, propagate_down: Flags, factor: np.ndarray) -> None:
        """Gives each bottom `factor` times its difference from the other. The factor may differ between samples."""
        for blob, other, propagate in zip(bottom, (bottom[1], bottom[0]), propagate_down):
            if propagate:
                by_sample = factor.reshape(-1, *[1] * (len(blob.shape) - 1))
                self.kernels.apply(scaled_difference, blob.grads, blob.values, self.like(other, blob), by_sample)


@register()
class EuclideanLoss(PairLoss):
    """Half the squared distance between its bottoms, averaged over the batch."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, b = bottom
        self.total(top[0], a.shape[0], half_squared_difference, a.values, self.like(b, a))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.backward_difference(bottom, propagate_down, self.factor(top[0], bottom[0].shape[0]))


def contrastive_loss(half_square: Value, similar: Value, margin: Value, legacy: Value) -> Value:
    gap = maximum(0, margin - where(legacy > 0, 2 * half_square, sqrt(2 * half_square)))
    return where(abs(similar) >= 1, half_square, 0.5 * where(legacy > 0, gap, gap * gap))


def contrastive_loss_gradient(half_square: Value, similar: Value, margin: Value, legacy: Value, factor: Value) -> Value:
    distance = sqrt(2 * half_square)
    gap = margin - where(legacy > 0, 2 * half_square, distance)
    push = where(gap > 0, where(legacy > 0, -1, -gap / (distance + DISTANCE_EPS)), 0)
    return factor * where(abs(similar) >= 1, 1, push)


@register()
class ContrastiveLoss(PairLoss):
    """Draws pairs labelled 1 together, and pushes pairs labelled 0 at least `margin` apart."""

    bottoms = 3, 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        pairs, labels = bottom[0], bottom[2]
        self.require(labels.count == pairs.shape[0], f"bottom {labels} needs a label for each of {pairs}.")

    def _terms(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray, float, float]:
        (a, b, similar), param = bottom, self.param.contrastive_loss_param
        half_squares = self.zeros(a.shape[0])
        by_sample = half_squares.reshape(-1, *[1] * (len(a.shape) - 1))
        self.kernels.add_sums(half_squared_difference, by_sample, a.values, self.like(b, a))
        return half_squares, self.kernels.dense(similar.values).reshape(-1), param.margin, param.legacy_version

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], bottom[0].shape[0], contrastive_loss, *self._terms(bottom))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        factors = self.temporary(bottom[0].shape[0])
        self.kernels.apply(contrastive_loss_gradient, factors, *self._terms(bottom), self.factor(top[0], len(factors)))
        self.backward_difference(bottom, propagate_down, factors)


def cross_entropy(x: Value, target: Value, ignored: Value) -> Value:
    return where(target == ignored, 0, softplus(x) - x * target)


def cross_entropy_gradient(x: Value, target: Value, ignored: Value, factor: Value) -> Value:
    return where(target == ignored, 0, (sigmoid(x) - target) * factor)


@register()
class SigmoidCrossEntropyLoss(NormalizedLoss):
    """The cross-entropy between sigmoid(x) and targets from 0 to 1."""

    default_normalization = "BATCH_SIZE"

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.require_same_samples(bottom)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, targets = bottom[0].values, self.like(bottom[1], bottom[0])
        self.total(top[0], self.divisor(targets, len(x)), cross_entropy, x, targets, self.ignored)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x, targets = bottom[0].values, self.like(bottom[1], bottom[0])
        factor = self.factor(top[0], self.divisor(targets, len(x)))
        self.kernels.apply(cross_entropy_gradient, bottom[0].grads, x, targets, self.ignored, factor)
