"""Operators that apply a function to each value, and the softmax."""

import math

import numpy as np

from pycaffe_lite.onnx.operators.arithmetic import combine
from pycaffe_lite.onnx.operators.builder import READERS, Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation
from pycaffe_lite.onnx.operators.reductions import reduce_axes

HIGHEST = float(np.finfo(np.float32).max)
SELU_ALPHA, SELU_GAMMA = 1.6732632, 1.050701

READERS.update(
    Abs=lambda s, op, x: s.add("AbsVal", x),
    Celu=lambda s, op, x: s.affine(s.add("ELU", s.affine(x, 1 / op.get("alpha", 1))), op.get("alpha", 1)),
    Elu=lambda s, op, x: s.add("ELU", x, elu={"alpha": op.get("alpha", 1)}),
    Exp=lambda s, op, x: s.add("Exp", x),
    Gelu=lambda s, op, x: s.add("GELU", x, gelu={"approximate": op.get("approximate") == "tanh"}),
    HardSigmoid=lambda s, op, x: s.add(op.type, x, hard_sigmoid={"alpha": 0.2, "beta": 0.5} | op.attributes),
    HardSwish=lambda s, op, x: s.add("HardSwish", x),
    LeakyRelu=lambda s, op, x: s.add("ReLU", x, relu={"negative_slope": op.get("alpha", 0.01)}),
    Log=lambda s, op, x: s.add("Log", x),
    Mish=lambda s, op, x: s.add("Mish", x),
    Neg=lambda s, op, x: s.affine(x, -1),
    Reciprocal=lambda s, op, x: s.affine(x, power=-1),
    Relu=lambda s, op, x: s.add("ReLU", x),
    Selu=lambda s, op, x: s.affine(
        s.add("ELU", x, elu={"alpha": op.get("alpha", SELU_ALPHA)}), op.get("gamma", SELU_GAMMA)
    ),
    Sigmoid=lambda s, op, x: s.add("Sigmoid", x),
    Sign=lambda s, op, x: combine(s, "SUB", s.compare("GREATER", x, 0), s.compare("LESS", x, 0)),
    Softplus=lambda s, op, x: s.add("BNLL", x),
    Softsign=lambda s, op, x: combine(s, "DIV", x, s.affine(s.add("AbsVal", x), shift=1)),
    Sqrt=lambda s, op, x: s.affine(x, power=0.5),
    Swish=lambda s, op, x: s.add("Swish", x, swish={"beta": op.get("alpha", 1)}),
    Tanh=lambda s, op, x: s.add("TanH", x),
)


@reads("Floor", "Ceil", "Round", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Erf")
def function(s: Builder, op: Operation, x: Operand) -> str:
    return s.function(op.type.upper(), x)


@reads("Clip")
def clip(s: Builder, op: Operation, x: Operand, low: Operand | None = None, high: Operand | None = None) -> str:
    if isinstance(low, str) or isinstance(high, str):
        x = x if low is None else combine(s, "MAX", x, low)
        return s.blob(x) if high is None else combine(s, "MIN", x, high)
    least, most = op.number("min", low, -HIGHEST), op.number("max", high, HIGHEST)
    if least == 0 and (most == 6 or most >= HIGHEST):
        return s.add("ReLU6" if most == 6 else "ReLU", x)
    return s.add("Clip", x, clip={"min": min(least, most), "max": most})


@reads("PRelu")
def prelu(s: Builder, op: Operation, x: Operand, slope: Operand) -> str:
    rank = len(s.shape(x))
    if not isinstance(slope, str) and rank > 1 and slope.size in (1, ((1,) * rank + slope.shape)[1 - rank]):
        return s.add("PReLU", x, arrays=[slope], prelu={"channel_shared": slope.size == 1})
    return s.add("Where", s.compare("LESS", x, 0), combine(s, "MUL", x, slope), x)


@reads("Softmax", "LogSoftmax")
def softmax(s: Builder, op: Operation, x: Operand) -> str:
    shape = s.shape(x)
    axis = op.axis(len(shape), -1 if op.opset >= 13 else 1)
    if op.opset < 13:  # it took in all the later axes
        x = s.reshape(x, [*shape[:axis], math.prod(shape[axis:])])
    if op.type == "Softmax":
        y = s.add("Softmax", x, softmax={"axis": axis})
    else:
        shifted = combine(s, "SUB", x, reduce_axes(s, x, "MAX", [axis]))
        y = combine(s, "SUB", shifted, s.add("Log", reduce_axes(s, s.add("Exp", shifted), "SUM", [axis])))
    return s.reshape(y, shape) if op.opset < 13 else y
