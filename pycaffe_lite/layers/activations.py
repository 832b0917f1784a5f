"""Pointwise layers. Each is a formula and its gradient."""

import math
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.kernels.formulas import rectify, rectify_gradient, sigmoid, sign, softplus, tanh
from pycaffe_lite.kernels.geometry import Rectifier
from pycaffe_lite.kernels.scalar import Formula, Value, exp, log, maximum, minimum, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.elementwise import Elementwise, Values
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2


class Pointwise(Elementwise):
    """y = function(x, *constants), and dx = gradient(x, dy, *constants)."""

    in_place = keeps_channels = True
    function: Formula
    gradient: Formula
    from_output = False  # the gradient takes y in place of x, so a layer in place need not keep its input

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.arguments = self.constants()
        self.needs_bottom, self.needs_top = not self.from_output, self.from_output

    def constants(self) -> Sequence[float]:
        return ()

    def value(self, operands: Values, constants: Values) -> Value:
        return type(self).function(operands[0], *constants)

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return [type(self).gradient(y if self.from_output else operands[0], dy, *constants)]


@register()
class ReLU(Pointwise):
    """max(0, x) + negative_slope * min(0, x)"""

    function, gradient = rectify, rectify_gradient
    ceiling = math.inf

    def constants(self) -> Sequence[float]:
        rectifier = Rectifier(self.param.relu_param.negative_slope, self.ceiling)
        self.from_output = rectifier.slope >= 0
        self.rectifier = rectifier if 0 <= rectifier.slope < 1 else None
        return rectifier


@register()
class ReLU6(ReLU):
    """min(max(0, x), 6), from the MobileNet forks."""

    ceiling = 6


def sigmoid_gradient(y: Value, dy: Value) -> Value:
    return dy * y * (1 - y)


@register()
class Sigmoid(Pointwise):
    """1 / (1 + exp(-x))"""

    function, gradient, from_output = sigmoid, sigmoid_gradient, True


def tanh_gradient(y: Value, dy: Value) -> Value:
    return dy * (1 - y * y)


@register()
class TanH(Pointwise):
    """tanh(x)"""

    function, gradient, from_output = tanh, tanh_gradient, True


@register()
class AbsVal(Pointwise):
    """|x|"""

    @staticmethod
    def function(x: Value) -> Value:
        return abs(x)

    @staticmethod
    def gradient(x: Value, dy: Value) -> Value:
        return dy * sign(x)


@register()
class BNLL(Pointwise):
    """log(1 + exp(x))"""

    function = softplus

    @staticmethod
    def gradient(x: Value, dy: Value) -> Value:
        return dy * sigmoid(x)


@register()
class ELU(Pointwise):
    """x above zero, and alpha * (exp(x) - 1) below."""

    def constants(self) -> Sequence[float]:
        return [self.param.elu_param.alpha]

    @staticmethod
    def function(x: Value, alpha: Value) -> Value:
        return where(x > 0, x, alpha * (exp(x) - 1))

    @staticmethod
    def gradient(x: Value, dy: Value, alpha: Value) -> Value:
        return dy * where(x > 0, 1, alpha * exp(x))


@register()
class Swish(Pointwise):
    """x * sigmoid(beta * x)"""

    def constants(self) -> Sequence[float]:
        return [self.param.swish_param.beta]

    @staticmethod
    def function(x: Value, beta: Value) -> Value:
        return x * sigmoid(beta * x)

    @staticmethod
    def gradient(x: Value, dy: Value, beta: Value) -> Value:
        gate = sigmoid(beta * x)
        return dy * gate * (1 + beta * x * (1 - gate))


@register()
class Clip(Pointwise):
    """x, kept between min and max."""

    def constants(self) -> Sequence[float]:
        self.require(self.param.HasField("clip_param"), "it needs a clip_param with min and max.")
        return self.param.clip_param.min, self.param.clip_param.max

    @staticmethod
    def function(x: Value, low: Value, high: Value) -> Value:
        return maximum(low, minimum(high, x))

    @staticmethod
    def gradient(x: Value, dy: Value, low: Value, high: Value) -> Value:
        return where((x >= low) & (x <= high), dy, 0)


@register()
class Threshold(Pointwise):
    """1 above the threshold, and 0 elsewhere."""

    from_output = True

    def constants(self) -> Sequence[float]:
        return [self.param.threshold_param.threshold]

    @staticmethod
    def function(x: Value, threshold: Value) -> Value:
        return where(x > threshold, 1, 0)

    @staticmethod
    def gradient(y: Value, dy: Value, threshold: Value) -> Value:
        return 0 * y


def _log_of_base(layer: Layer, param: caffe_pb2.ExpParameter | caffe_pb2.LogParameter) -> float:
    layer.require(param.base == -1 or param.base > 0, f"base {param.base:g} must be positive, or -1 for e.")
    return 1 if param.base == -1 else math.log(param.base)


@register()
class Exp(Pointwise):
    """base ^ (shift + scale * x)"""

    from_output = True

    def constants(self) -> Sequence[float]:
        param = self.param.exp_param
        return param.scale * _log_of_base(self, param), param.shift * _log_of_base(self, param)

    @staticmethod
    def function(x: Value, scale: Value, shift: Value) -> Value:
        return exp(shift + scale * x)

    @staticmethod
    def gradient(y: Value, dy: Value, scale: Value, shift: Value) -> Value:
        return dy * y * scale


@register()
class Log(Pointwise):
    """The logarithm of shift + scale * x."""

    def constants(self) -> Sequence[float]:
        param = self.param.log_param
        self.require(param.base != 1, "there is no logarithm to base 1.")
        return param.scale, param.shift, 1 / _log_of_base(self, param)

    @staticmethod
    def function(x: Value, scale: Value, shift: Value, factor: Value) -> Value:
        return factor * log(shift + scale * x)

    @staticmethod
    def gradient(x: Value, dy: Value, scale: Value, shift: Value, factor: Value) -> Value:
        return dy * factor * scale / (shift + scale * x)


def raised(base: Value, power: Value, minus_one_raised: Value) -> Value:
    general = exp(power * log(abs(base))) * where(base < 0, minus_one_raised, 1)
    return where(power == 0, 1, where(power == 1, base, where(power == 2, base * base, general)))


@register()
class Power(Pointwise):
    """(shift + scale * x) ^ power"""

    def constants(self) -> Sequence[float]:
        param = self.param.power_param
        return param.scale, param.shift, param.power, (-1) ** int(param.power) if param.power.is_integer() else math.nan

    @staticmethod
    def function(x: Value, scale: Value, shift: Value, power: Value, minus_one_raised: Value) -> Value:
        return raised(shift + scale * x, power, minus_one_raised)

    @staticmethod
    def gradient(x: Value, dy: Value, scale: Value, shift: Value, power: Value, minus_one_raised: Value) -> Value:
        slope = power * scale
        return where(slope == 0, 0, dy * slope * raised(shift + scale * x, power - 1, -minus_one_raised))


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


def normal_cdf(x: Value) -> Value:
    """The standard normal distribution function, within 1e-7: Abramowitz and Stegun, 26.2.17."""
    t = 1 / (1 + 0.2316419 * abs(x))
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804 * exp(-0.5 * x * x) * series
    return where(x > 0, 1 - tail, tail)


def gelu(x: Value) -> Value:
    return x * normal_cdf(x)


def gelu_gradient(x: Value, dy: Value) -> Value:
    return dy * (normal_cdf(x) + x * 0.3989422804 * exp(-0.5 * x * x))


def tanh_gelu(x: Value) -> Value:
    return x * sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x))


def tanh_gelu_gradient(x: Value, dy: Value) -> Value:
    gate = sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x))
    return dy * gate * (1 + x * (1 - gate) * 1.5957691216 * (1 + 3 * 0.044715 * x * x))


@register()
class GELU(Pointwise):
    """x times the standard normal distribution function of x."""

    def value(self, operands: Values, constants: Values) -> Value:
        return (tanh_gelu if self.param.gelu_param.approximate else gelu)(operands[0])

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return [(tanh_gelu_gradient if self.param.gelu_param.approximate else gelu_gradient)(operands[0], dy)]


def erf(x: Value) -> Value:
    # Near zero the closed form cancels, so the series takes over.
    square = x * x
    series = 1.1283791671 * x * (1 + square * (-1 / 3 + square * (1 / 10 + square * (-1 / 42 + square / 216))))
    return where(square < 0.125, series, 2 * normal_cdf(math.sqrt(2) * x) - 1)


def erf_gradient(x: Value, dy: Value) -> Value:
    return dy * 1.1283791671 * exp(-x * x)


FUNCTIONS: dict[str, tuple[Formula, Formula]] = {  # each with its derivative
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
    """The error function, or a rounding or trigonometric function, which numpy computes."""

    function, gradient = erf, erf_gradient

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        param = self.param.function_param
        self.on_host = param.name != param.ERF
        if self.on_host:
            self.compute, self.derivative = FUNCTIONS[param.Name.Name(param.name)]

    @np.errstate(all="ignore")
    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self.on_host:
            top[0].write(self.compute(bottom[0].read()))
        else:
            super().forward(bottom, top)

    @np.errstate(all="ignore")
    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self.on_host:
            bottom[0].write_diff(top[0].read_diff() * self.derivative(bottom[0].read()))
        else:
            super().backward(top, propagate_down, bottom)
