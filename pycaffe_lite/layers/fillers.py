"""Initial values for parameters."""

import math
from collections.abc import Callable

import numpy as np

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.proto.caffe_pb2 import FillerParameter
from pycaffe_lite.tensor import Shape

Generator = np.random.Generator


def _constant(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    return np.broadcast_to(np.float32(filler.value), shape)


def _between(low: float, high: float, shape: Shape, rng: Generator) -> np.ndarray:
    values = rng.random(shape, np.float32)
    values *= high - low
    values += low
    return values


def _normal(mean: float, deviation: float, shape: Shape, rng: Generator) -> np.ndarray:
    values = rng.standard_normal(shape, np.float32)
    values *= deviation
    values += mean
    return values


def _uniform(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    return _between(filler.min, filler.max, shape, rng)


def _gaussian(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    values = _normal(filler.mean, filler.std, shape, rng)
    if filler.sparse >= 0:  # the mean count of nonzero weights for each input
        values *= rng.random(shape, np.float32) < filler.sparse / (*shape, 1)[0]
    return values


def _positive_unitball(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    values = rng.random(shape, np.float32)
    return values / values.sum(tuple(range(1, len(shape))), keepdims=True)


def _fan(filler: FillerParameter, shape: Shape) -> float:
    fan_in, fan_out = (math.prod(shape) / size for size in (*shape, 1, 1)[:2])
    return {filler.FAN_IN: fan_in, filler.FAN_OUT: fan_out, filler.AVERAGE: (fan_in + fan_out) / 2}[
        filler.variance_norm
    ]


def _xavier(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    bound = math.sqrt(3 / _fan(filler, shape))
    return _between(-bound, bound, shape, rng)


def _msra(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    return _normal(0, math.sqrt(2 / _fan(filler, shape)), shape, rng)


def _bilinear(filler: FillerParameter, shape: Shape, rng: Generator) -> np.ndarray:
    rows, columns = (1 - abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2) for size in shape[2:])
    return np.broadcast_to(np.outer(rows, columns).astype(np.float32), shape)


FILLERS = {
    function.__name__.removeprefix("_"): function
    for function in (_constant, _uniform, _gaussian, _positive_unitball, _xavier, _msra, _bilinear)
}


def make_filler(filler: FillerParameter, shape: Shape, *seed: int) -> Callable[[Shape], np.ndarray]:
    """Checks a FillerParameter now, and returns the function that makes its values once they are needed."""
    if filler.type not in FILLERS:
        raise CaffeError(f"unknown filler type {filler.type!r}.", hint=did_you_mean(filler.type, FILLERS))
    if filler.type == "bilinear" and len(shape) != 4:
        raise CaffeError(f"the bilinear filler needs four axes, and this blob's shape is {shape}.")
    function = FILLERS[filler.type]
    return lambda shape: function(filler, shape, np.random.default_rng(seed)) if all(shape) else np.zeros(shape)
