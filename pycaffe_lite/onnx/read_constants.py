"""Operators on values that are known when a model is read: weights, and the arithmetic that exporters do on shapes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from pycaffe_lite.onnx.operation import Operation
from pycaffe_lite.tensor import check_fits


def _fitting(shape: Any) -> list[int]:
    sizes = [int(size) for size in shape]
    check_fits(2 * math.prod(sizes), "this constant")  # it may hold int64
    return sizes


def _broadcasting(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(op: Operation, *arrays: np.ndarray) -> Any:
        _fitting(np.broadcast_shapes(*(array.shape for array in arrays)))
        return function(*arrays)

    return compute


def _divide(a: np.ndarray, b: np.ndarray) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def _constant(op: Operation) -> np.ndarray:
    ((name, value),) = op.attributes.items()
    return np.asarray(value, np.float32 if name.startswith("value_float") else None)


def _slice(op: Operation, x: np.ndarray, *operands: Any) -> np.ndarray:
    region = [slice(None)] * x.ndim
    for axis, *part in op.cuts(*operands):
        region[axis] = slice(*part)
    return x[tuple(region)]


def _gather(op: Operation, x: np.ndarray, indices: np.ndarray) -> Any:
    _fitting([x.size // max(1, x.shape[op.get("axis", 0)]), indices.size])
    return x.take(indices, op.get("axis", 0))


def _concat(op: Operation, *arrays: np.ndarray) -> np.ndarray:
    _fitting([sum(array.size for array in arrays)])
    return np.concatenate(arrays, op.get("axis"))


def _range(op: Operation, start: np.ndarray, end: np.ndarray, step: np.ndarray) -> np.ndarray:
    _fitting([(end.item() - start.item()) / step.item()])
    return np.arange(start.item(), end.item(), step.item(), dtype=start.dtype)


def _tile(op: Operation, x: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    _fitting([x.size, *repeats])
    return np.tile(x, repeats)


def _split(op: Operation, x: np.ndarray, sizes: Any = None) -> list[np.ndarray]:
    return np.split(x, op.split_points(x.shape[op.get("axis", 0)], sizes), op.get("axis", 0))


def _reduce(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, x, axes=None: function(x, tuple(op.numbers("axes", axes)) or None, keepdims=op.get("keepdims", 1))


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Pow": np.power, "Neg": np.negative,
    "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Abs": np.abs, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint,
    "Sin": np.sin, "Cos": np.cos, "Reciprocal": np.reciprocal, "Identity": np.asarray, "Where": np.where,
    "Equal": np.equal, "Less": np.less, "Greater": np.greater, "Not": np.logical_not, "And": np.logical_and,
    "Or": np.logical_or, "Max": lambda *xs: functools.reduce(np.maximum, xs),
    "Min": lambda *xs: functools.reduce(np.minimum, xs),
}  # fmt: skip

# operator -> f(operation, *arrays)
CONSTANTS: dict[str, Callable[..., Any]] = {
    **{name: _broadcasting(function) for name, function in _ELEMENTWISE.items()},
    **dict.fromkeys(
        ("Reshape", "Flatten", "Squeeze", "Unsqueeze"), lambda op, x, *more: x.reshape(op.new_shape(x.shape, *more))
    ),
    "Cast": lambda op, x: x.astype(helper.tensor_dtype_to_np_dtype(op.get("to"))),
    "CastLike": lambda op, x, like: x.astype(like.dtype),
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": lambda op, shape: np.full(_fitting(shape), op.get("value", np.float32(0)).ravel()[0]),
    "Expand": lambda op, x, shape: np.broadcast_to(x, _fitting(np.broadcast_shapes(x.shape, tuple(shape)))),
    "Gather": _gather,
    "Mod": lambda op, a, b: _broadcasting(np.fmod if op.get("fmod") else np.mod)(op, a, b),
    "Range": _range,
    "ReduceProd": _reduce(np.prod),
    "ReduceSum": _reduce(np.sum),
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": lambda op, x: x.transpose(op.get("perm")),
}
