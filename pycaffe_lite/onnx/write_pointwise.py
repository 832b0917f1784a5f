"""Layers that work value by value, in ONNX's operators."""

import functools
from collections.abc import Callable

import numpy as np

from pycaffe_lite.layers.activations import Pointwise
from pycaffe_lite.layers.arithmetic import Binary, Eltwise
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.layers.scale import Scale
from pycaffe_lite.onnx.builder import WRITERS, Graph, Node, writes

# type -> f(graph, x, *the constants of the layer's formula)
POINTWISE: dict[str, Callable[..., str]] = {
    "ReLU": lambda g, x, slope, _: g.LeakyRelu(x, alpha=slope) if slope else g.Relu(x),
    "ReLU6": lambda g, x, slope, top: g.Min(g.LeakyRelu(x, alpha=slope), top) if slope else g.Clip(x, 0.0, top),
    "Sigmoid": lambda g, x: g.Sigmoid(x),
    "TanH": lambda g, x: g.Tanh(x),
    "AbsVal": lambda g, x: g.Abs(x),
    "BNLL": lambda g, x: g.Softplus(x),
    "ELU": lambda g, x, alpha: g.Elu(x, alpha=alpha),
    "Swish": lambda g, x, beta: g.Mul(x, g.Sigmoid(g.affine(x, beta))),
    "Clip": lambda g, x, low, high: g.Clip(x, low, max(low, high)),
    "Threshold": lambda g, x, threshold: g.floats(g.Greater(x, threshold)),
    "Exp": lambda g, x, scale, shift: g.Exp(g.affine(x, scale, shift)),
    "Log": lambda g, x, scale, shift, factor: g.affine(g.Log(g.affine(x, scale, shift)), factor),
    "Mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "HardSigmoid": lambda g, x, alpha, beta: g.HardSigmoid(x, alpha=alpha, beta=beta),
    "HardSwish": lambda g, x, alpha, beta: g.Mul(x, g.HardSigmoid(x, alpha=alpha, beta=beta)),
    "Quantize": lambda g, x, scale: _whole(g, g.Clip(g.affine(x, scale), -127.0, 127.0), 0.5),
    "Power": lambda g, x, a, b, power, _: g.affine(x, a, b) if power == 1 else g.Pow(g.affine(x, a, b), power),
}
WRITERS.update(
    Dropout=lambda g, node, x: g.affine(x, node.layer.scale),
    PReLU=lambda g, node, x: g.PRelu(x, per_channel(node.layer.slope.read(), len(node.top[0].shape))),
    Axpy=lambda g, node, a, x, y: g.Add(g.Mul(g.Reshape(a, [0, *node.layer.gain_shape[1:]]), x), y),
)


@writes(*POINTWISE)
def pointwise(g: Graph, node: Node[Pointwise], x: str) -> str:
    return POINTWISE[node.layer.type](g, x, *map(float, node.layer.arguments))


def _whole(g: Graph, x: str, offset: float) -> str:
    return g.Mul(g.Sign(x), g.Floor(g.affine(g.Abs(x), 1, offset)))


@writes("Function")
def function(g: Graph, node: Node[Layer], x: str) -> str:
    param = node.layer.param.function_param
    return _whole(g, x, 0) if param.name == param.TRUNC else getattr(g, param.Name.Name(param.name).title())(x)


@writes("GELU")
def gelu(g: Graph, node: Node[Layer], x: str) -> str:
    if node.layer.param.gelu_param.approximate:
        return g.Mul(x, g.Sigmoid(g.Mul(x, g.affine(g.Mul(x, x), 0.0713548163, 1.5957691216))))
    return g.Mul(x, g.affine(g.Erf(g.affine(x, 0.5**0.5)), 0.5, 0.5))


@writes("Scale", "Bias")
def scale(g: Graph, node: Node[Scale], x: str, *second: str) -> str:
    layer = node.layer
    trailing = list(range(-layer.trailing, 0))
    operands: list[str | np.ndarray] = [g.Unsqueeze(value, trailing) if trailing else value for value in second]
    operands += [layer.spread(blob.read()) for blob in layer.blobs]
    for operator, operand in zip([g.Mul, g.Add] if layer.type == "Scale" else [g.Add], operands):
        x = operator(x, operand)
    return x


@writes("Eltwise")
def eltwise(g: Graph, node: Node[Eltwise], *xs: str) -> str:
    param = node.layer.param.eltwise_param
    name = param.EltwiseOp.Name(param.operation)
    terms = [g.affine(x, weight) for x, weight in zip(xs, node.layer.weights)] if name == "SUM" else xs
    return functools.reduce({"SUM": g.Add, "PROD": g.Mul, "MAX": g.Max}[name], terms)


@writes("Binary")
def binary(g: Graph, node: Node[Binary], *xs: str) -> str:
    layer, param = node.layer, node.layer.param.binary_param
    operands: list[str | float] = [
        x
        if shape[len(shape) - len(blob.shape) :] == blob.shape and not param.align_first
        else g.Reshape(x, [-1, *shape[1:]])
        for x, blob, shape in zip(xs, node.bottom, layer.shapes)
    ]
    return getattr(g, param.Operation.Name(param.operation).title())(*[*operands, param.scalar][:2][layer.order])
