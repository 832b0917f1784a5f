"""Arithmetic on two blobs whose shapes broadcast."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pycaffe_lite.kernels.formulas import add, multiply
from pycaffe_lite.kernels.scalar import Value, formula, log, maximum, minimum, where
from pycaffe_lite.layer_types.activations import raised
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register
from pycaffe_lite.tensor import Shape

MOST_PRODUCTS = 1 << 14  # MatMul makes a kernel call for each


def subtract(a: Value, b: Value) -> Value:
    return a - b


def divide(a: Value, b: Value) -> Value:
    return a / b


def greater(a: Value, b: Value) -> Value:
    return maximum(a, b)


def lesser(a: Value, b: Value) -> Value:
    return minimum(a, b)


@formula
def power(a: Value, b: Value) -> Value:
    # Adding 2^23 rounds to a whole number. The maximum keeps a compiler from cancelling the two terms.
    half = abs(b) / 2
    excess = abs(half - (maximum(8388608, half + 8388608) - 8388608))
    return raised(a, b, where(excess == 0, 1, where(excess == 0.5, -1, log(-excess))))


def passed(dy: Value, own: Value, other: Value) -> Value:
    return dy


def negated(dy: Value, own: Value, other: Value) -> Value:
    return -dy


def factor_gradient(dy: Value, own: Value, other: Value) -> Value:
    return dy * other


def dividend_gradient(dy: Value, own: Value, other: Value) -> Value:
    return dy / other


def divisor_gradient(dy: Value, own: Value, other: Value) -> Value:
    return -dy * other / (own * own)


def if_greater(dy: Value, own: Value, other: Value) -> Value:
    return where(own > other, dy, where(own == other, dy / 2, 0))


def if_lesser(dy: Value, own: Value, other: Value) -> Value:
    return where(own < other, dy, where(own == other, dy / 2, 0))


def base_gradient(dy: Value, own: Value, other: Value) -> Value:
    return where(other == 0, 0, dy * other * power(own, other - 1))


def exponent_gradient(dy: Value, own: Value, other: Value) -> Value:
    return where(other == 0, 0, dy * power(other, own) * log(other))


OPERATIONS: dict[str, tuple[Callable[..., Value], ...]] = {  # the result, then each operand's gradient
    "ADD": (add, passed, passed),
    "SUB": (subtract, passed, negated),
    "MUL": (multiply, factor_gradient, factor_gradient),
    "DIV": (divide, dividend_gradient, divisor_gradient),
    "MAX": (greater, if_greater, if_greater),
    "MIN": (lesser, if_lesser, if_lesser),
    "POW": (power, base_gradient, exponent_gradient),
}


def _broadcast(layer: Layer, bottom: Blobs, shapes: list[Shape]) -> Shape:
    rank = max(map(len, shapes))
    sizes = [set(each) - {1} for each in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))]
    fits = all(len(each) < 2 for each in sizes)
    layer.require(fits, f"bottoms {bottom[0]} and {bottom[-1]} do not broadcast together.")
    return tuple(max(each, default=1) for each in sizes)


@register()
class Binary(Layer):
    """Adds, subtracts, multiplies, divides, compares or raises two bottoms, or one and a scalar, as numpy does."""

    bottoms = 1, 2
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.binary_param
        self.function, *gradients = OPERATIONS[param.Operation.Name(param.operation)]
        self.order = slice(None, None, -1 if param.reverse else 1)
        self.gradients = gradients[self.order]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        longest = max((blob.shape for blob in bottom), key=len)
        self.shapes = [self._aligned(blob.shape, longest) for blob in bottom]
        top[0].reshape(*_broadcast(self, bottom, self.shapes))

    def _aligned(self, shape: Shape, longest: Shape) -> Shape:
        ones = (1,) * (len(longest) - len(shape))
        if not self.param.binary_param.align_first:
            return ones + shape
        return (shape[0], *ones, shape[1]) if len(shape) == 2 and shape[1] != longest[1] else shape + ones

    def _operands(self, bottom: Blobs) -> list[Any]:
        arrays = [blob.values.reshape(shape) for blob, shape in zip(bottom, self.shapes)]
        return [*arrays, self.param.binary_param.scalar][:2]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.apply(self.function, top[0].values, *self._operands(bottom)[self.order])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, operands, dy = self.kernels, self._operands(bottom), top[0].grads
        for i in (i for i, wanted in enumerate(propagate_down) if wanted):
            dx = bottom[i].grads.reshape(self.shapes[i])
            if dx.shape != dy.shape:
                k.fill(dx, 0)
            (k.apply if dx.shape == dy.shape else k.add_sums)(self.gradients[i], dx, dy, operands[i], operands[1 - i])


@register()
class MatMul(Layer):
    """Matrix products over the last two axes of two bottoms, whose other axes broadcast."""

    bottoms = 2, 2
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.mat_mul_param
        self.transposed = param.transpose_a, param.transpose_b
        self.require(all(len(blob.shape) > 1 and blob.count for blob in bottom), "each bottom must hold matrices.")
        (rows, self.depth), (depth, columns) = (
            blob.shape[-2:][:: -1 if flag else 1] for blob, flag in zip(bottom, self.transposed)
        )
        self.require(depth == self.depth, f"the matrices of {bottom[0]} and {bottom[1]} cannot be multiplied.")
        self.stack = _broadcast(self, bottom, [blob.shape[:-2] for blob in bottom])
        self.require(math.prod(self.stack) <= MOST_PRODUCTS, f"it has more than {MOST_PRODUCTS:,} pairs of matrices.")
        top[0].reshape(*self.stack, rows, columns)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return top[0].count * self.depth

    def _matrices(self, array: np.ndarray, transposed: bool = False) -> list[np.ndarray]:
        """The one for each product."""
        array = array.swapaxes(-1, -2) if transposed else array
        array = array[(None,) * (len(self.stack) + 2 - array.ndim)]
        return [array[tuple(i % size for i, size in zip(at, array.shape))] for at in np.ndindex(*self.stack)]

    def _factors(self, bottom: Blobs) -> list[list[np.ndarray]]:
        return [self._matrices(self.kernels.dense(blob.values), flag) for blob, flag in zip(bottom, self.transposed)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        with self.kernels.writing(top[0].values, contiguous=True) as y:
            for matrices in zip(self._matrices(y), *self._factors(bottom)):
                self.kernels.matrix_product(*matrices)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (left, right), gradients = (
            self.kernels,
            self._factors(bottom),
            self._matrices(self.kernels.dense(top[0].grads)),
        )
        for i in (i for i, wanted in enumerate(propagate_down) if wanted):
            with k.writing(bottom[i].grads, contiguous=True) as dx:
                k.fill(dx, 0)
                for total, dy, a, b in zip(self._matrices(dx, self.transposed[i]), gradients, left, right):
                    k.matrix_product(total, *(a.T, dy) if i else (dy, b.T), add=True)
