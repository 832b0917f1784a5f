"""Operators that normalise."""

import numpy as np

from pycaffe_lite.onnx.operators.arithmetic import combine
from pycaffe_lite.onnx.operators.builder import Builder, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation
from pycaffe_lite.onnx.operators.reductions import reduce_axes


@reads("BatchNormalization")
def batch_norm(s: Builder, op: Operation, x: Operand, *weights: Operand) -> str:
    is_training = op.get("training_mode") or op.outputs > 1
    op.require(not (is_training and isinstance(x, str)), "it is in training mode: export the model in eval mode.")
    op.require_defaults(spatial=1)
    gain, bias, mean, variance = (op.known(each, "weights") for each in weights)
    if is_training and not isinstance(x, str):  # as nets that standardise their kernels do
        others = 0, *range(2, x.ndim)
        mean, variance = x.mean(others, float), x.var(others, float)
    y = s.add("BatchNorm", x, arrays=[mean, variance, [1]], batch_norm={"eps": op.get("epsilon", 1e-5)})
    return s.scale(y, gain, bias)


def _scaled(s: Builder, x: str, gain: Operand, bias: Operand | None) -> str:
    """x * gain + bias, which broadcast."""
    axis = len(s.shape(x)) - len(s.shape(gain))
    if isinstance(gain, np.ndarray) and not isinstance(bias, str) and gain.ndim:
        shapes = {s.shape(x)[axis:], gain.shape, gain.shape if bias is None else bias.shape}
        if len(shapes) == 1:
            return s.scale(x, gain, bias, axis)
    x = combine(s, "MUL", x, gain)
    return x if bias is None else combine(s, "ADD", x, bias)


@reads("LayerNormalization")
def layer_norm(s: Builder, op: Operation, x: Operand, gain: Operand, bias: Operand | None = None) -> str:
    y = s.add("Standardize", x, standardize={"eps": op.get("epsilon", 1e-5), "axis": op.get("axis", -1)})
    return _scaled(s, y, gain, bias)


@reads("RMSNormalization")
def rms_norm(s: Builder, op: Operation, x: Operand, gain: Operand) -> str:
    rank = len(s.shape(x))
    mean_square = reduce_axes(s, s.affine(x, power=2), "MEAN", list(range(op.axis(rank, -1), rank)))
    return _scaled(s, combine(s, "MUL", x, s.affine(mean_square, 1, op.get("epsilon", 1e-5), -0.5)), gain, None)


@reads("InstanceNormalization", "GroupNormalization")
def group_norm(s: Builder, op: Operation, x: Operand, *weights: Operand) -> str:
    channels, (gain, bias) = s.shape(x)[1], (op.known(each, "weights") for each in weights)
    settings = {"eps": op.get("epsilon", 1e-5), "axis": 1, "group": op.get("num_groups", channels)}
    y = s.add("Standardize", x, standardize=settings)
    return s.scale(y, gain.repeat(channels // gain.size), bias.repeat(channels // bias.size))


@reads("LpNormalization")
def lp_norm(s: Builder, op: Operation, x: Operand) -> str:
    is_euclidean = op.get("p", 2) == 2
    length = reduce_axes(s, x, "SUMSQ" if is_euclidean else "ASUM", [op.get("axis", -1)])
    length = s.affine(length, power=0.5) if is_euclidean else length
    return combine(s, "DIV", x, combine(s, "MAX", length, np.array(np.finfo(np.float32).tiny)))  # zeros stay zeros


@reads("LRN")
def lrn(s: Builder, op: Operation, x: Operand) -> str:
    settings = {"local_size": op.get("size"), "alpha": op.get("alpha", 1e-4), "beta": op.get("beta", 0.75)}
    return s.add("LRN", x, lrn=settings | {"k": op.get("bias", 1)})
