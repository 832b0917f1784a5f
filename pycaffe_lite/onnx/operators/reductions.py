"""Operators that combine the values along some axes."""

import math

import numpy as np

from pycaffe_lite.onnx.operators.arithmetic import combine
from pycaffe_lite.onnx.operators.builder import Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation

_OPERATIONS = {
    "Mean": "MEAN", "Sum": "SUM", "Max": "MAX", "Min": "MIN", "Prod": "PROD", "L1": "ASUM", "L2": "SUMSQ",
    "SumSquare": "SUMSQ", "LogSum": "SUM",
}  # fmt: skip


def reduce_axes(s: Builder, x: Operand, name: str, axes: list[int], keep: bool = True) -> str:
    """For the name of a ReduceParameter's operation. No axes means all."""
    shape = s.shape(x)
    if name in ("MAX", "MEAN") and len(shape) == 4 and sorted(axis % 4 for axis in axes) == [2, 3]:
        y = s.add("Pooling", x, pooling={"pool": "MAX" if name == "MAX" else "AVE", "global_pooling": True})
        return y if keep else s.reshape(y, shape[:2])
    return s.add("Reduce", x, reduce={"operation": name, "axis": axes, "keep_dims": keep})


@reads("GlobalAveragePool", "GlobalMaxPool")
def global_pooling(s: Builder, op: Operation, x: Operand) -> str:
    return reduce_axes(s, x, "MAX" if op.type == "GlobalMaxPool" else "MEAN", list(range(2, len(s.shape(x)))))


@reads(*(f"Reduce{name}" for name in _OPERATIONS), "ReduceLogSumExp")
def reduce(s: Builder, op: Operation, x: Operand, operand: Operand | None = None) -> str:
    name, axes, keep = op.type.removeprefix("Reduce"), op.numbers("axes", operand), bool(op.get("keepdims", 1))
    if not axes and op.get("noop_with_empty_axes"):  # each value is reduced alone
        x, axes, keep = s.reshape(x, (*s.shape(x), 1)), [-1], False
    if name == "LogSumExp":
        largest = s.add("Clip", reduce_axes(s, x, "MAX", axes), clip={"min": -1e38, "max": 1e38})
        y = s.add("Log", reduce_axes(s, s.add("Exp", combine(s, "SUB", x, largest)), "SUM", axes, keep))
        return combine(s, "ADD", y, s.reshape(largest, s.shape(y)))
    if name == "Mean" and op.gives_integers:  # a true division, which is exact where it can be
        count = math.prod([s.shape(x)[axis] for axis in axes] or s.shape(x))
        return s.function("TRUNC", combine(s, "DIV", reduce_axes(s, x, "SUM", axes, keep), np.array(count)))
    op.require(name not in ("L2", "LogSum") or not op.gives_integers, "it is not supported on integers.")
    y = reduce_axes(s, x, _OPERATIONS[name], axes, keep)
    return s.affine(y, power=0.5) if name == "L2" else s.add("Log", y) if name == "LogSum" else y


@reads("ArgMax", "ArgMin")
def argmax(s: Builder, op: Operation, x: Operand) -> str:
    shape = s.shape(x)
    axis = op.axis(len(shape), 0)
    x = s.affine(x, -1) if op.type == "ArgMin" else x
    if op.get("select_last_index"):
        y = s.add("ArgMax", x, argmax={"axis": axis})
    else:  # Caffe gives a tie to the last
        y = s.affine(s.add("ArgMax", s.reverse(x, axis), argmax={"axis": axis}), -1, shape[axis] - 1)
    return y if op.get("keepdims", 1) else s.reshape(y, shape[:axis] + shape[axis + 1 :])


@reads("CumSum")
def cum_sum(s: Builder, op: Operation, x: Operand, axis: Operand) -> str:
    settings = {name: bool(op.get(name)) for name in ("exclusive", "reverse")}
    return s.add("CumSum", x, cum_sum=settings | {"axis": op.known(axis, "axis").item()})
