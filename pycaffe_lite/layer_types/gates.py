"""Pointwise layers that newer frameworks have and Caffe lacks."""

from collections.abc import Callable, Sequence

import numpy as np

from pycaffe_lite.kernels.formulas import sigmoid, sign
from pycaffe_lite.kernels.scalar import Value, exp, formula, maximum, minimum, where
from pycaffe_lite.layer_types.activations import Pointwise
from pycaffe_lite.layer_types.base import Blobs, Flags
from pycaffe_lite.layer_types.registry import register


@formula
def tanh_of_softplus(x: Value) -> Value:
    grown = exp(minimum(20, x))
    product = grown * (grown + 2)
    return product / (product + 2)


@register()
class Mish(Pointwise):
    """x * tanh(log(1 + exp(x)))"""

    @staticmethod
    def function(x: Value) -> Value:
        return x * tanh_of_softplus(x)

    @staticmethod
    def gradient(x: Value, dy: Value) -> Value:
        gate = tanh_of_softplus(x)
        return dy * (gate + x * (1 - gate * gate) * sigmoid(x))


@formula
def hard_sigmoid(x: Value, alpha: Value, beta: Value) -> Value:
    return maximum(0, minimum(1, alpha * x + beta))


@register()
class HardSigmoid(Pointwise):
    """alpha * x + beta, kept between 0 and 1."""

    function, from_output = hard_sigmoid, True

    def constants(self) -> Sequence[float]:
        return self.param.hard_sigmoid_param.alpha, self.param.hard_sigmoid_param.beta

    @staticmethod
    def gradient(y: Value, dy: Value, alpha: Value, beta: Value) -> Value:
        return where((y > 0) & (y < 1), dy * alpha, 0)


@register()
class HardSwish(Pointwise):
    """x times its HardSigmoid."""

    def constants(self) -> Sequence[float]:
        return self.param.hard_sigmoid_param.alpha, self.param.hard_sigmoid_param.beta

    @staticmethod
    def function(x: Value, alpha: Value, beta: Value) -> Value:
        return x * hard_sigmoid(x, alpha, beta)

    @staticmethod
    def gradient(x: Value, dy: Value, alpha: Value, beta: Value) -> Value:
        gate = hard_sigmoid(x, alpha, beta)
        return dy * (gate + where((gate > 0) & (gate < 1), alpha * x, 0))


@formula
def normal_share(x: Value) -> Value:
    """The standard normal distribution's share below x, within 1e-7: Abramowitz and Stegun, 26.2.17."""
    t = 1 / (1 + 0.2316419 * abs(x))
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804 * exp(-0.5 * x * x) * series
    return where(x > 0, 1 - tail, tail)


def gelu(x: Value) -> Value:
    return x * normal_share(x)


def gelu_gradient(x: Value, dy: Value) -> Value:
    return dy * (normal_share(x) + x * 0.3989422804 * exp(-0.5 * x * x))


def tanh_gelu(x: Value) -> Value:
    return x * sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x))


def tanh_gelu_gradient(x: Value, dy: Value) -> Value:
    gate = sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x))
    return dy * gate * (1 + x * (1 - gate) * 1.5957691216 * (1 + 3 * 0.044715 * x * x))


@register()
class GELU(Pointwise):
    """x times the standard normal distribution's share below x."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.apply(tanh_gelu if self.param.gelu_param.approximate else gelu, top[0].values, bottom[0].values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        gradient = tanh_gelu_gradient if self.param.gelu_param.approximate else gelu_gradient
        self.kernels.apply(gradient, bottom[0].grads, bottom[0].values, top[0].grads)


@register()
class Quantize(Pointwise):
    """scale * x, rounded to a whole number from -127 to 127, halves away from zero. It has no gradient."""

    def constants(self) -> Sequence[float]:
        return [self.param.quantize_param.scale]

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    @staticmethod
    def function(x: Value, scale: Value) -> Value:
        size = minimum(127, abs(x * scale))
        # Floats from 2^23 on are whole. The maximum keeps a compiler from cancelling the two terms.
        nearest = maximum(8388608, size + 8388608) - 8388608
        return sign(x * scale) * where(size - nearest >= 0.5, nearest + 1, nearest)


FUNCTIONS: dict[str, tuple[Callable[..., Value], Callable[..., Value]]] = {  # each with its derivative
    "FLOOR": (np.floor, np.zeros_like),
    "CEIL": (np.ceil, np.zeros_like),
    "ROUND": (np.rint, np.zeros_like),
    "TRUNC": (np.trunc, np.zeros_like),
    "SIN": (np.sin, np.cos),
    "COS": (np.cos, lambda x: -np.sin(x)),
    "TAN": (np.tan, lambda x: np.cos(x) ** -2),
    "ASIN": (np.arcsin, lambda x: (1 - x * x) ** -0.5),
    "ACOS": (np.arccos, lambda x: -((1 - x * x) ** -0.5)),
    "ATAN": (np.arctan, lambda x: 1 / (1 + x * x)),
}


@register()
class Function(Pointwise):
    """A rounding or trigonometric function, computed by numpy."""

    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.function_param
        self.compute, self.derivative = FUNCTIONS[param.Name.Name(param.name)]

    @np.errstate(all="ignore")
    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].write(self.compute(bottom[0].read()))

    @np.errstate(all="ignore")
    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        bottom[0].write_diff(top[0].read_diff() * self.derivative(bottom[0].read()))
