"""Arithmetic on several blobs, element by element: Eltwise, Binary and Axpy."""

import math

import numpy as np

from pycaffe_lite.kernels.formulas import add, multiply, multiply_add, nearest
from pycaffe_lite.kernels.scalar import Formula, Value, log, maximum, minimum, where
from pycaffe_lite.layers.activations import raised
from pycaffe_lite.layers.base import MANY, Blobs, Layer
from pycaffe_lite.layers.elementwise import Elementwise, Values
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

PROD, SUM, MAX = (caffe_pb2.EltwiseParameter.EltwiseOp.Value(name) for name in ("PROD", "SUM", "MAX"))


def _winner(operands: Values) -> tuple[Value, Value]:
    """The largest, and its number. A tie goes to the second, and never to a later one."""
    best, winner = operands[1], 1
    for number, x in [(0, operands[0]), *enumerate(operands[2:], 2)]:
        best, winner = where(x > best, x, best), where(x > best, number, winner)
    return best, winner


@register()
class Eltwise(Elementwise):
    """The sum, product or maximum of its bottoms."""

    bottoms = 2, MANY
    in_place = keeps_channels = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.eltwise_param
        self.operation, self.weights = param.operation, list(param.coeff) or [1.0] * len(bottom)
        self.require(len(self.weights) == len(bottom), f"it has {len(bottom)} bottoms and {len(param.coeff)} coeffs.")
        self.require(self.operation != PROD or not param.coeff, "a product takes no coeff.")
        self.needs_bottom, self.is_sum = self.operation != SUM, self.operation == SUM and self.weights == [1, 1]
        self.arguments = self.weights

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_same_shapes(bottom)
        top[0].reshape(*bottom[0].shape)

    def value(self, operands: Values, constants: Values) -> Value:
        if self.operation == SUM:
            return sum(map(multiply, operands, constants))
        return math.prod(operands) if self.operation == PROD else _winner(operands)[0]

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        if self.operation == SUM:
            return [dy * weight for weight in constants]
        if self.operation == PROD:
            return [dy * math.prod([*operands[:i], *operands[i + 1 :]]) for i in range(len(operands))]
        winner = _winner(operands)[1]
        return [where(winner == i, dy, 0) for i in range(len(operands))]


def subtract(a: Value, b: Value) -> Value:
    return a - b


def divide(a: Value, b: Value) -> Value:
    return a / b


def greater(a: Value, b: Value) -> Value:
    return maximum(a, b)


def lesser(a: Value, b: Value) -> Value:
    return minimum(a, b)


def power(a: Value, b: Value) -> Value:
    half = abs(b) / 2
    excess = abs(half - nearest(half))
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


OPERATIONS: dict[str, tuple[Formula, ...]] = {  # the result, then each operand's gradient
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
class Binary(Elementwise):
    """Adds, subtracts, multiplies, divides, compares or raises two bottoms, or one and a scalar, as numpy does."""

    bottoms = 1, 2

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.binary_param
        self.function, *gradients = OPERATIONS[param.Operation.Name(param.operation)]
        self.order = slice(None, None, -1 if param.reverse else 1)
        self.derivatives, self.arguments = gradients[self.order], [param.scalar]
        self.needs_bottom = param.operation not in (param.ADD, param.SUB)
        self.is_sum = param.operation == param.ADD and len(bottom) == 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        longest = max((blob.shape for blob in bottom), key=len)
        self.shapes = [self._padded(blob.shape, longest) for blob in bottom]
        top[0].reshape(*broadcast_shape(self, bottom, self.shapes))

    def _padded(self, shape: Shape, longest: Shape) -> Shape:
        ones = (1,) * (len(longest) - len(shape))
        if not self.param.binary_param.align_first:
            return ones + shape
        return (shape[0], *ones, shape[1]) if len(shape) == 2 and shape[1] != longest[1] else shape + ones

    def aligned(self, index: int, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.shapes[index])

    def value(self, operands: Values, constants: Values) -> Value:
        return self.function(*[*operands, *constants][:2][self.order])

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        a, b = [*operands, *constants][:2]
        return self.derivatives[0](dy, a, b), self.derivatives[1](dy, b, a)


@register()
class Axpy(Elementwise):
    """a * x + y, for bottoms a, x and y, where a has one value for each channel of each sample. From SENet."""

    bottoms = 3, 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        a, x, _ = bottom
        self.require_same_shapes(bottom[1:])
        self.gain_shape = (*x.shape[:2], *[1] * (len(x.shape) - 2))
        fits = a.shape[:2] == x.shape[:2] and a.count_from(2) == 1
        self.require(fits, f"bottom {a} must be {self.gain_shape}, to weigh the channels of {x}.")
        top[0].reshape(*x.shape)

    def aligned(self, index: int, array: np.ndarray) -> np.ndarray:
        return array if index else array.reshape(self.gain_shape)

    def value(self, operands: Values, constants: Values) -> Value:
        return multiply_add(*operands)

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return dy * operands[1], dy * operands[0], dy
