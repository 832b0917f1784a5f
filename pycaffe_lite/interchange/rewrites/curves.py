"""Telling which function a run of pointwise layers computes, however it is spelled, by its values at sample points."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycaffe_lite.proto import caffe_pb2

# Close together where activations bend, and then far out, to find any clipping.
_MAGNITUDES = np.concatenate([np.arange(1, 65) / 8, np.geomspace(10, 1e30, 24)])
POINTS = np.concatenate([[0], _MAGNITUDES, -_MAGNITUDES])
AT_ZERO, AT_STEP, AT_ONE, STEP = 0, 1, 8, 1 / 8  # places in POINTS, and the first one's value

TOLERANCE = 2e-6  # exporters round their constants to float32, or to seven digits
LONGEST_RUN = 12  # layers; GELU's formula with tanh takes eight

_erf = np.vectorize(math.erf, otypes=[float])
_BINARY = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "POW": np.power,
}


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _binary(param: caffe_pb2.LayerParameter, *xs: np.ndarray) -> np.ndarray:
    settings = param.binary_param
    a, b = xs[0], xs[1] if len(xs) == 2 else np.array(settings.scalar)
    return _BINARY[settings.Operation.Name(settings.operation)](*((b, a) if settings.reverse else (a, b)))


def _eltwise(param: caffe_pb2.LayerParameter, *xs: np.ndarray) -> np.ndarray:
    settings = param.eltwise_param
    if settings.operation == settings.SUM:
        return np.dot(settings.coeff or [1] * len(xs), xs)
    return np.prod(xs, axis=0) if settings.operation == settings.PROD else np.max(xs, axis=0)


def _hard_sigmoid(param: caffe_pb2.LayerParameter, x: np.ndarray) -> np.ndarray:
    return (param.hard_sigmoid_param.alpha * x + param.hard_sigmoid_param.beta).clip(0, 1)


def _rectified(param: caffe_pb2.LayerParameter, x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, param.relu_param.negative_slope * x)


def _gelu(param: caffe_pb2.LayerParameter, x: np.ndarray) -> np.ndarray:
    if param.gelu_param.approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


# type -> f(param, *its bottoms' values). Settings that a function leaves out give NaN, which matches nothing.
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "Binary": _binary,
    "BNLL": lambda param, x: np.logaddexp(0, x),
    "Clip": lambda param, x: np.maximum(param.clip_param.min, np.minimum(param.clip_param.max, x)),
    "Eltwise": _eltwise,
    "Function": lambda param, x: _erf(x) if param.function_param.name == param.function_param.ERF else x * np.nan,
    "GELU": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda param, x: x * _hard_sigmoid(param, x),
    "Mish": lambda param, x: x * np.tanh(np.logaddexp(0, x)),
    "Power": lambda param, x: (param.power_param.scale * x + param.power_param.shift) ** param.power_param.power,
    "ReLU": _rectified,
    "ReLU6": lambda param, x: np.minimum(6, _rectified(param, x)),
    "Sigmoid": lambda param, x: _sigmoid(x),
    "Swish": lambda param, x: x * _sigmoid(param.swish_param.beta * x),
    "TanH": lambda param, x: np.tanh(x),
}


class Curve(NamedTuple):
    values: np.ndarray  # at POINTS
    length: int  # the layers on the longest way from its source


class Curves:
    """Each blob as a function of every earlier one that it follows from value by value."""

    def __init__(self) -> None:
        self._curves: dict[str, dict[str, Curve]] = {}

    def of(self, blob: str) -> dict[str, Curve]:
        """By source, the earliest first, and the blob itself last."""
        return self._curves.get(blob, {}) | {blob: Curve(POINTS, 0)}

    @np.errstate(all="ignore")
    def add(self, param: caffe_pb2.LayerParameter) -> None:
        if param.type not in _FUNCTIONS:
            return
        bottoms, found = [self.of(name) for name in param.bottom], {}
        for source in bottoms[0]:
            curves = [each[source] for each in bottoms if source in each]
            length = 1 + max(curve.length for curve in curves)
            if len(curves) == len(bottoms) and length <= LONGEST_RUN:
                found[source] = Curve(_FUNCTIONS[param.type](param, *(curve.values for curve in curves)), length)
        self._curves[param.top[0]] = found


def matches(values: np.ndarray, wanted: np.ndarray, where: np.ndarray | bool = True) -> bool:
    return bool(np.all(abs(values - wanted) <= TOLERANCE * abs(wanted), where=where))


def _line(at_zero: float, at_step: float) -> dict[str, float]:
    return {"alpha": (at_step - at_zero) / STEP, "beta": at_zero}


@np.errstate(all="ignore")
def activation(values: np.ndarray) -> caffe_pb2.LayerParameter | None:
    """The type and settings of the one layer that gives these values at POINTS, if there is one."""
    gate = values / POINTS
    if 0 < values[AT_ZERO] < 1:
        candidates = [_layer("HardSigmoid", hard_sigmoid_param=_line(values[AT_ZERO], values[AT_STEP]))]
    elif values[AT_ZERO] == 0 and 0 < gate[AT_STEP] < gate[AT_ONE] < 1:
        candidates = [
            _layer("Swish", swish_param={"beta": math.log(gate[AT_ONE] / (1 - gate[AT_ONE]))}),
            _layer("HardSwish", hard_sigmoid_param=_line(2 * gate[AT_STEP] - gate[2 * AT_STEP], gate[AT_STEP])),
            _layer("Mish"),
            _layer("GELU"),
            _layer("GELU", gelu_param={"approximate": True}),
        ]
    else:
        return None
    limit = TOLERANCE * np.maximum(1, abs(values))
    for param in candidates:
        if np.isfinite(values).all() and (abs(_FUNCTIONS[param.type](param, POINTS) - values) <= limit).all():
            return param
    return None


def _layer(kind: str, **settings: dict[str, float]) -> caffe_pb2.LayerParameter:
    return caffe_pb2.LayerParameter(type=kind, **settings)  # type: ignore[arg-type]
