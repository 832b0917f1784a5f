"""Layers that sum, average or take extremes over axes."""

import math
from collections.abc import Callable

import numpy as np

from pycaffe_lite.kernels.formulas import multiply, sign
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.arithmetic import greater, lesser
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


def term(x: Value, plain: Value, absolute: Value, squared: Value) -> Value:
    """At most one of the three weights is not zero. The others must not meet an infinity."""
    return where(squared != 0, squared * x * x, where(absolute != 0, absolute * abs(x), plain * x))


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


FOLDS: dict[str, Callable[..., Value]] = {"MAX": greater, "MIN": lesser, "PROD": multiply}


def equal(a: Value, b: Value) -> Value:
    return where(a == b, 1, 0)


def shared_among_ties(x: Value, dy: Value, best: Value, ties: Value, coeff: Value) -> Value:
    return where(x == best, coeff * dy / ties, 0)


def one_for_zero(x: Value) -> Value:
    return where(x == 0, 1, x)


def product_gradient(x: Value, dy: Value, nonzero_product: Value, zeros: Value, coeff: Value) -> Value:
    return coeff * dy * nonzero_product * where(zeros == 0, 1 / x, where((zeros == 1) & (x == 0), 1, 0))


@register()
class Reduce(Layer):
    """`coeff` times the sum, sum of magnitudes or squares, mean, maximum, minimum or product over any axes."""

    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, shape = self.param.reduce_param, bottom[0].shape
        self.axes = sorted({bottom[0].axis(axis) for axis in param.axis} or range(len(shape)))
        self.operation, count = param.Operation.Name(param.operation), math.prod(shape[axis] for axis in self.axes)
        self.require(count, f"bottom {bottom[0]} has nothing to reduce.")
        coeff = param.coeff / count if self.operation == "MEAN" else param.coeff
        self.weights = [coeff * (self.operation in names) for names in (("SUM", "MEAN"), ("ASUM",), ("SUMSQ",))]
        self.kept = [1 if axis in self.axes else size for axis, size in enumerate(shape)]
        top[0].reshape(*(size for axis, size in enumerate(self.kept) if param.keep_dims or axis not in self.axes))

    def _fold(self, x: np.ndarray) -> np.ndarray:
        """Combines each axis's two halves until one cell is left."""
        self.kernels.copy(rest := self.temporary(*x.shape), x)
        for axis in self.axes:
            rest = rest.swapaxes(0, axis)
            while half := len(rest) // 2:
                self.kernels.apply(FOLDS[self.operation], rest[:half], rest[:half], rest[-half:])
                rest = rest[:-half]
            rest = rest.swapaxes(0, axis)
        return rest

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, x, y = self.kernels, bottom[0].values, top[0].values.reshape(self.kept)
        if self.operation in FOLDS:
            k.apply(multiply, y, self._fold(x), self.param.reduce_param.coeff)
        else:
            k.fill(y, 0)
            k.add_sums(term, y, x, *self.weights)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, x, dx, dy = self.kernels, bottom[0].values, bottom[0].grads, top[0].grads.reshape(self.kept)
        coeff = self.param.reduce_param.coeff
        if self.operation not in FOLDS:
            k.apply(term_gradient, dx, x, dy, *self.weights)
        elif self.operation == "PROD":
            k.add_sums(equal, zeros := self.zeros(*self.kept), x, 0)
            k.apply(one_for_zero, dx, x)
            k.apply(product_gradient, dx, x, dy, self._fold(dx), zeros, coeff)
        else:
            k.add_sums(equal, ties := self.zeros(*self.kept), x, best := self._fold(x))
            k.apply(shared_among_ties, dx, x, dy, best, ties, coeff)
