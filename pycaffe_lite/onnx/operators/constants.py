"""Operators on values that are known when a model is read: weights, and the arithmetic that exporters do on shapes.

These keep their types, and so every digit of an int64. Any other operator on constants is run as layers.
"""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.layers.cumulative import running_sums
from pycaffe_lite.layers.indexing import ELEMENTS, TUPLES, numpy_index, scatter
from pycaffe_lite.onnx.operators.indexing import SCATTER_OPERATIONS
from pycaffe_lite.onnx.operators.operation import Operation
from pycaffe_lite.tensor import check_fits

Function = Callable[..., ArrayLike | list[np.ndarray]]  # (operation, *arrays) -> the result, or a list of several


def _fitting(shape: Iterable[float]) -> list[int]:
    sizes = [int(size) for size in shape]
    check_fits(2 * math.prod(sizes), "this constant")  # it may hold int64
    return sizes


def _broadcasting(function: Callable[..., ArrayLike]) -> Function:
    def compute(op: Operation, *arrays: np.ndarray) -> np.ndarray:
        _fitting(np.broadcast_shapes(*(array.shape for array in arrays)))
        return np.asarray(function(*arrays), op.result_type())

    return compute


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.power(a, b.astype(float) if (b < 0).any() else b)


def _constant(op: Operation) -> np.ndarray:
    ((name, value),) = op.attributes.items()
    op.require(not name.startswith("value_string"), "strings are not supported.")
    return np.asarray(value, np.float32 if name.startswith("value_float") else np.int64 if "int" in name else None)


def _slice(op: Operation, x: np.ndarray, *operands: np.ndarray | None) -> np.ndarray:
    region = [slice(None)] * x.ndim
    for axis, *part in op.cuts(x.shape, *operands):
        region[axis] = slice(*part)
    return x[tuple(region)]


def _gather(op: Operation, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    _fitting([x.size // max(1, x.shape[op.get("axis", 0)]), indices.size])
    return x.take(indices, op.get("axis", 0))


def _scatter(op: Operation, x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    index = numpy_index(indices, TUPLES if op.type == "ScatterND" else ELEMENTS, op.axis(x.ndim, 0))
    return scatter(x, index, updates, op.choice("reduction", "none", SCATTER_OPERATIONS))


def _concat(op: Operation, *arrays: np.ndarray) -> np.ndarray:
    _fitting([sum(array.size for array in arrays)])
    return np.concatenate(arrays, op.get("axis"))


def _range(op: Operation, start: np.ndarray, end: np.ndarray, step: np.ndarray) -> np.ndarray:
    (count,) = _fitting([max(0, math.ceil((end.item() - start.item()) / step.item()))])
    return (start.item() + step.item() * np.arange(count)).astype(start.dtype)


def _tile(op: Operation, x: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    _fitting([x.size, *repeats])
    return np.tile(x, repeats)


def _split(op: Operation, x: np.ndarray, sizes: np.ndarray | None = None) -> list[np.ndarray]:
    return np.split(x, op.split_points(x.shape[op.get("axis", 0)], sizes), op.get("axis", 0))


def _reduce(function: Callable[..., ArrayLike]) -> Function:
    def compute(op: Operation, x: np.ndarray, operand: np.ndarray | None = None) -> np.ndarray:
        axes = tuple(op.numbers("axes", operand)) or (() if op.get("noop_with_empty_axes") else None)
        op.require(x.size or function in (np.sum, np.prod), "it has nothing to reduce.")
        return np.asarray(function(x, axes, keepdims=bool(op.get("keepdims", 1))), x.dtype)

    return compute


def _clip(op: Operation, x: np.ndarray, low: np.ndarray | None = None, high: np.ndarray | None = None) -> np.ndarray:
    return np.clip(x, op.get("min", low), op.get("max", high))


_ELEMENTWISE: dict[str, Callable[..., ArrayLike]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Pow": _power, "Neg": np.negative,
    "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Abs": np.abs, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint,
    "Sin": np.sin, "Cos": np.cos, "Reciprocal": np.reciprocal, "Sign": np.sign, "Where": np.where,
    "Equal": np.equal, "Less": np.less, "Greater": np.greater, "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal, "Not": np.logical_not, "And": np.logical_and, "Or": np.logical_or,
    "Xor": np.logical_xor, "Max": lambda *xs: functools.reduce(np.maximum, xs),
    "Min": lambda *xs: functools.reduce(np.minimum, xs),
}  # fmt: skip

CONSTANTS: dict[str, Function] = {
    **{name: _broadcasting(function) for name, function in _ELEMENTWISE.items()},
    **dict.fromkeys(
        ("Reshape", "Flatten", "Squeeze", "Unsqueeze"), lambda op, x, *more: x.reshape(op.new_shape(x.shape, *more))
    ),
    "Clip": _clip,
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": lambda op, shape: np.broadcast_to(op.get("value", np.float32(0)).ravel()[0], _fitting(shape)),
    "CumSum": lambda op, x, axis: running_sums(x, axis.item(), op.get("exclusive"), op.get("reverse")),
    "Expand": lambda op, x, shape: np.broadcast_to(x, _fitting(np.broadcast_shapes(x.shape, tuple(shape)))),
    "Gather": _gather,
    "Mod": lambda op, a, b: _broadcasting(np.fmod if op.get("fmod") else np.mod)(op, a, b),
    "Range": _range,
    "ReduceMax": _reduce(np.max),
    "ReduceMin": _reduce(np.min),
    "ReduceProd": _reduce(np.prod),
    "ReduceSum": _reduce(np.sum),
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": lambda op, x: x.transpose(op.get("perm")),
}
