"""The loss with which detectors learn their boxes."""

import numpy as np

from pycaffe_lite.kernels.scalar import Value, maximum, minimum, where
from pycaffe_lite.layers.base import Blobs, Flags
from pycaffe_lite.layers.losses import PairLoss
from pycaffe_lite.layers.registry import register


def smooth_l1(a: Value, b: Value, inside: Value, outside: Value, sharpness: Value) -> Value:
    x = abs(inside * (a - b))
    return outside * where(x * sharpness < 1, 0.5 * sharpness * x * x, x - 0.5 / sharpness)


def smooth_l1_gradient(a: Value, b: Value, inside: Value, outside: Value, sharpness: Value, factor: Value) -> Value:
    return factor * inside * outside * minimum(1, maximum(-1, sharpness * inside * (a - b)))


@register()
class SmoothL1Loss(PairLoss):
    """Quadratic in the difference of two bottoms near zero and linear beyond, averaged over the batch. From Fast R-CNN.

    A third bottom weighs the differences, and a fourth the losses.
    """

    bottoms = 2, 4

    def sigma(self) -> float:
        return self.param.smooth_l1_loss_param.sigma

    def sum_divisor(self, bottom: Blobs) -> float:
        return bottom[0].shape[0]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        sigma = self.sigma()
        self.require(1e-18 < sigma < 1e18, f"sigma {sigma:g} must be positive, with a square that float32 can hold.")
        for weights in bottom[2:]:
            self.require(weights.count == bottom[0].count, f"bottom {weights} needs a value for each of {bottom[0]}.")

    def terms(self, bottom: Blobs, index: int) -> list[np.ndarray | float]:
        """The formulas' inputs, in the shape of bottom `index`, which comes first."""
        arrays = [self.like(blob, bottom[index]) for blob in (bottom[index], bottom[1 - index], *bottom[2:])]
        return [*arrays, *[1.0] * (4 - len(arrays)), self.sigma() ** 2]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.total(top[0], self.sum_divisor(bottom), smooth_l1, *self.terms(bottom, 0))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        factor = self.factor(top[0], self.sum_divisor(bottom))
        for index in 0, 1:
            if propagate_down[index]:
                self.kernels.apply(smooth_l1_gradient, bottom[index].grads, *self.terms(bottom, index), factor)
