"""Layers that sum over axes."""

import math

import numpy as np

from pycaffe_lite.kernels.formulas import multiply, sign
from pycaffe_lite.kernels.scalar import Value, sqrt, where
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register


def term(x: Value, plain: Value, absolute: Value, squared: Value) -> Value:
    return plain * x + absolute * abs(x) + where(squared == 0, 0, squared * x * x)


def term_gradient(x: Value, dy: Value, plain: Value, absolute: Value, squared: Value) -> Value:
    return dy * (plain + absolute * sign(x) + 2 * squared * x)


@register()
class Reduction(Layer):
    """`coeff` times the sum, mean, sum of magnitudes or sum of squares over the axes from `axis` on."""

    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.reduction_param
        axis, operation = bottom[0].axis(param.axis), param.ReductionOp.Name(param.operation)
        coeff = param.coeff / max(1, bottom[0].count_from(axis)) if operation == "MEAN" else param.coeff
        self.weights = [coeff * (operation in names) for names in (("SUM", "MEAN"), ("ASUM",), ("SUMSQ",))]
        self.spread = (..., *[None] * (len(bottom[0].shape) - axis))
        top[0].reshape(*bottom[0].shape[:axis])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.fill(top[0].values, 0)
        self.kernels.add_sums(term, top[0].values[self.spread], bottom[0].values, *self.weights)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.apply(term_gradient, bottom[0].grads, bottom[0].values, top[0].grads[self.spread], *self.weights)


def centre(x: Value, mean: Value) -> Value:
    return x - mean


def centre_and_square(x: Value, mean: Value, share: Value) -> tuple[Value, Value]:
    return x - mean, (x - mean) * (x - mean) * share


def standardize(centred: Value, variance: Value, eps: Value) -> Value:
    return centred / (sqrt(variance) + eps)


def gradient_means(dy: Value, y: Value, share: Value) -> tuple[Value, Value]:
    return dy * share, dy * y * share


def standardize_gradient(dy: Value, y: Value, mean: Value, overlap: Value, variance: Value, eps: Value) -> Value:
    return (dy - mean) / (sqrt(variance) + eps) - where(variance > 0, y * overlap / sqrt(variance), 0)


@register()
class MVN(Layer):
    """Gives each channel of each sample, or each whole sample, a mean of 0 and perhaps a variance of 1."""

    in_place = keeps_channels = True
    needs_bottom = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, kept = bottom[0].shape, 1 if self.param.mvn_param.across_channels else 2
        self.groups = (*shape[:kept], *[1] * (len(shape) - kept))
        self.share = 1 / max(1, math.prod(shape[kept:]))
        top[0].reshape(*shape)

    def _mean(self, array: np.ndarray) -> np.ndarray:
        mean = self.zeros(*self.groups)
        self.kernels.add_sums(multiply, mean, array, self.share)
        return mean

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, param, x, y = self.kernels, self.param.mvn_param, bottom[0].values, top[0].values
        if not param.normalize_variance:
            k.apply(centre, y, x, self._mean(x))
            return
        variance = self.saved("variance", self.groups)
        k.fill(variance, 0)
        k.add_sums(centre_and_square, variance, x, self._mean(x), self.share, outputs=y)
        k.apply(standardize, y, y, variance, param.eps)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, param, y, dy = self.kernels, self.param.mvn_param, top[0].values, top[0].grads
        if not param.normalize_variance:
            k.apply(centre, bottom[0].grads, dy, self._mean(dy))
            return
        means = self.zeros(*self.groups), self.zeros(*self.groups)
        k.add_sums(gradient_means, means, dy, y, self.share)
        k.apply(standardize_gradient, bottom[0].grads, dy, y, *means, self.saved("variance", self.groups), param.eps)
