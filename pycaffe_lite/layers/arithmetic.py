"""Arithmetic on several blobs, element by element: Eltwise, Binary and Axpy."""

from collections.abc import Callable
from typing import Any

from pycaffe_lite.kernels.formulas import add, multiply, multiply_add
from pycaffe_lite.kernels.scalar import Value, log, maximum, minimum, where
from pycaffe_lite.layers.activations import raised
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

PROD, SUM, MAX = (caffe_pb2.EltwiseParameter.EltwiseOp.Value(name) for name in ("PROD", "SUM", "MAX"))


def weighted_sum(a: Value, a_weight: Value, b: Value, b_weight: Value) -> Value:
    return a * a_weight + b * b_weight


def larger(best: Value, best_number: Value, x: Value, number: Value) -> tuple[Value, Value]:
    return where(x > best, x, best), where(x > best, number, best_number)


def if_chosen(dy: Value, chosen: Value, number: Value) -> Value:
    return where(chosen == number, dy, 0)


@register()
class Eltwise(Layer):
    """The sum, product or maximum of its bottoms."""

    bottoms = 2, MANY
    in_place = keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.eltwise_param
        self.operation, self.weights = param.operation, list(param.coeff) or [1.0] * len(bottom)
        self.require(len(self.weights) == len(bottom), f"it has {len(bottom)} bottoms and {len(param.coeff)} coeffs.")
        self.require(self.operation != PROD or not param.coeff, "a product takes no coeff.")
        self.needs_bottom, self.is_sum = self.operation == PROD, self.operation == SUM and self.weights == [1, 1]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_same_shapes(bottom)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, y, (first, second, *rest) = self.kernels, top[0].values, [blob.values for blob in bottom]
        if self.operation == SUM:
            k.apply(weighted_sum, y, first, self.weights[0], second, self.weights[1])
            for x, weight in zip(rest, self.weights[2:]):
                k.apply(weighted_sum, y, y, 1.0, x, weight)
        elif self.operation == PROD:
            for i, x in enumerate([second, *rest]):
                k.apply(multiply, y, y if i else first, x)
        else:  # a tie goes to the second bottom, and never to a later one
            chosen = self.saved("chosen", y.shape)
            k.apply(larger, (y, chosen), second, 1, first, 0)
            for number, x in enumerate(rest, 2):
                k.apply(larger, (y, chosen), y, chosen, x, number)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, dy = self.kernels, top[0].grads
        for i in reversed([i for i, wanted in enumerate(propagate_down) if wanted]):  # in place, the first's diff is dy
            dx = bottom[i].grads
            if self.operation == MAX:
                k.apply(if_chosen, dx, dy, self.saved("chosen", dy.shape), i)
            elif self.operation == PROD:
                for j, other in enumerate(bottom[:i] + bottom[i + 1 :]):
                    k.apply(multiply, dx, dx if j else dy, other.values)
            else:
                k.apply(multiply, dx, dy, self.weights[i])


def subtract(a: Value, b: Value) -> Value:
    return a - b


def divide(a: Value, b: Value) -> Value:
    return a / b


def greater(a: Value, b: Value) -> Value:
    return maximum(a, b)


def lesser(a: Value, b: Value) -> Value:
    return minimum(a, b)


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


def broadcast_shape(layer: Layer, bottom: Blobs, shapes: list[Shape]) -> Shape:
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
        top[0].reshape(*broadcast_shape(self, bottom, self.shapes))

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
class Axpy(Layer):
    """a * x + y, for bottoms a, x and y, where a has one value for each channel of each sample. From SENet."""

    bottoms = 3, 3
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        a, x, _ = bottom
        self.require_same_shapes(bottom[1:])
        self.gain_shape = (*x.shape[:2], *[1] * (len(x.shape) - 2))
        fits = a.shape[:2] == x.shape[:2] and a.count_from(2) == 1
        self.require(fits, f"bottom {a} must be {self.gain_shape}, to weigh the channels of {x}.")
        top[0].reshape(*x.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, x, y = (blob.values for blob in bottom)
        self.kernels.apply(multiply_add, top[0].values, a.reshape(self.gain_shape), x, y)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (a, x, y), gradient = self.kernels, bottom, top[0].grads
        if propagate_down[0]:
            k.fill(a.grads, 0)
            k.add_sums(multiply, a.grads.reshape(self.gain_shape), gradient, x.values)
        if propagate_down[1]:
            k.apply(multiply, x.grads, gradient, a.values.reshape(self.gain_shape))
        if propagate_down[2]:
            k.copy(y.grads, gradient)
