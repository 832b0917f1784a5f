"""RetinaNet's losses. Each anchor has a label: its class from 1, 0 for the background, or -1 to be ignored."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.formulas import softplus
from pycaffe_lite.kernels.scalar import Value, exp, formula, where
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.detection.smooth_l1 import smooth_l1, smooth_l1_gradient
from pycaffe_lite.layers.labels import check_indices
from pycaffe_lite.layers.losses import Loss
from pycaffe_lite.layers.registry import register


class AnchorLoss(Loss):
    """Its first bottom has some channels for each anchor. The last two are the labels, and what to divide by."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        x, labels, divisor = bottom[0], bottom[-2], bottom[-1]
        for blob in x, labels:
            self.require_axes(blob, 4)
        fits = labels.channels and x.channels % labels.channels == 0
        fits = fits and labels.shape == (x.num, labels.channels, *x.shape[2:])
        self.require(fits, f"bottom {labels} needs a label for each anchor of {x}.")
        self.require(divisor.count == 1, f"bottom {divisor} must be one number.")
        self.anchors = labels.channels

    def by_anchor(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(len(array), self.anchors, array.shape[1] // self.anchors, *array.shape[2:])

    def divisor(self, blob: Blob) -> np.ndarray:
        return blob.values.reshape(())


@formula
def _focal_parts(x: Value, label: Value, class_number: Value, alpha: Value, gamma: Value) -> tuple[Value, Value, Value]:
    """The logit's sign when it is wrong, the cross-entropy, and the factor on that."""
    is_own = label == class_number
    sign = where(is_own, -1, 1)
    entropy = softplus(sign * x)
    weight = where(label < 0, 0, where(is_own, alpha, 1 - alpha))
    return sign, entropy, weight * exp(gamma * (sign * x - entropy))  # the probability's error, to the power gamma


def focal_loss(x: Value, label: Value, class_number: Value, alpha: Value, gamma: Value) -> Value:
    _, entropy, weight = _focal_parts(x, label, class_number, alpha, gamma)
    return weight * entropy


def focal_gradient(x: Value, label: Value, class_number: Value, alpha: Value, gamma: Value, factor: Value) -> Value:
    sign, entropy, weight = _focal_parts(x, label, class_number, alpha, gamma)
    return factor * sign * weight * (exp(sign * x - entropy) + gamma * exp(-entropy) * entropy)


@register()
class SigmoidFocalLoss(AnchorLoss):
    """RetinaNet's cross-entropy, in which easy anchors count less, from logits, labels and what to divide by."""

    bottoms = 3, 3

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.sigmoid_focal_loss_param
        self.require(0 <= param.alpha <= 1 and 0 <= param.gamma < math.inf, "alpha or gamma is out of range.")

    def _terms(self, bottom: Blobs) -> list[np.ndarray | float]:
        param, logits = self.param.sigmoid_focal_loss_param, self.by_anchor(bottom[0].values)
        numbers = self.kernels.constant(np.arange(1, logits.shape[2] + 1).reshape(-1, 1, 1))
        return [logits, self.by_anchor(bottom[1].values), numbers, param.alpha, param.gamma]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], self.divisor(bottom[2]), focal_loss, *self._terms(bottom))
        classes = 1 + bottom[0].channels // self.anchors  # the background has no logit
        recording.on_host(lambda: check_indices(self, bottom[1], classes, "class", ignored=-1))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        factor = self.factor(top[0], self.divisor(bottom[2]))
        self.kernels.apply(focal_gradient, self.by_anchor(bottom[0].grads), *self._terms(bottom), factor)


def selected_smooth_l1(x: Value, target: Value, label: Value, sharpness: Value) -> Value:
    return where(label > 0, smooth_l1(x, target, 1, 1, sharpness), 0)


def selected_smooth_l1_gradient(x: Value, target: Value, label: Value, sharpness: Value, factor: Value) -> Value:
    return where(label > 0, smooth_l1_gradient(x, target, 1, 1, sharpness, factor), 0)


@register()
class SelectSmoothL1Loss(AnchorLoss):
    """SmoothL1Loss of the foreground anchors, from offsets, their targets, labels and what to divide by."""

    bottoms = 4, 4

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.require_same_shapes(bottom[:2])
        self.require(1e-18 < self.param.smooth_l1_loss_param.sigma < 1e18, "sigma is out of range.")

    def _terms(self, bottom: Blobs) -> list[np.ndarray | float]:
        return [*(self.by_anchor(blob.values) for blob in bottom[:3]), self.param.smooth_l1_loss_param.sigma**2]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], self.divisor(bottom[3]), selected_smooth_l1, *self._terms(bottom))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        factor = self.factor(top[0], self.divisor(bottom[3]))
        self.kernels.apply(selected_smooth_l1_gradient, self.by_anchor(bottom[0].grads), *self._terms(bottom), factor)
