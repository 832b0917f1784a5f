"""Writing the layers that work element by element."""

import numpy as np

from pycaffe_lite.layers.arithmetic import Axpy, Binary, Eltwise
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.dropout import Dropout
from pycaffe_lite.layers.scale import Broadcasting
from pycaffe_lite.ncnn.codes import BINARY, FIRST_REVERSED, FUNCTIONS, MOST_AXES, POINTWISE
from pycaffe_lite.ncnn.listing import ALONG_THE_BATCH, Listing, writes
from pycaffe_lite.ncnn.param import Settings

MULTIPLY = BINARY.index("MUL")


def _each(out: Listing, kind: str, settings: Settings | None = None, source: str = "") -> str:
    """A line for which the shape does not matter. By default it reads the first bottom."""
    source = source or out.sources[0]
    return out.like(source, out.add(kind, source, settings))


@writes(" ".join(name for name, (ours, _, _) in POINTWISE.items() if name == ours))
def pointwise(out: Listing, layer: Layer) -> str:
    _, message, fields = POINTWISE[layer.type]
    if layer.type == "Swish" and (beta := out.param.swish_param.beta) != 1:
        gate = _each(out, "Sigmoid", source=_each(out, "Dropout", {0: beta}))
        return out.like(gate, out.add("BinaryOp", [*out.sources, gate], {0: MULTIPLY}))
    return _each(out, layer.type, {key: getattr(getattr(out.param, message), name) for key, name in enumerate(fields)})


@writes("Dropout")
def dropout(out: Listing, layer: Dropout) -> str:
    out.require(not layer.is_random, "it is in the TRAIN phase")
    return out.sources[0] if layer.scale == 1 else _each(out, "Dropout", {0: float(layer.scale)})


@writes("Clip")
def clip(out: Listing, layer: Layer) -> str:
    return _each(out, "Clip", {0: out.param.clip_param.min, 1: out.param.clip_param.max})


@writes("ReLU6")
def relu6(out: Listing, layer: Layer) -> str:
    if slope := out.param.relu_param.negative_slope:
        return _each(out, "Clip", {1: 6.0}, _each(out, "ReLU", {0: slope}))
    return _each(out, "Clip", {0: 0.0, 1: 6.0})


@writes("GELU")
def gelu(out: Listing, layer: Layer) -> str:
    return _each(out, "GELU", {0: out.param.gelu_param.approximate})


@writes("Function")
def function(out: Listing, layer: Layer) -> str:
    param, numbers = out.param.function_param, {name: number for number, name in FUNCTIONS.items()}
    if (name := param.Name.Name(param.name)) == "ERF":
        return _each(out, "Erf")
    out.require(name in numbers, f"ncnn lacks {name}")
    return _each(out, "UnaryOp", {0: numbers[name]})


@writes("PReLU")
def prelu(out: Listing, layer: Layer) -> str:
    return out.same("PReLU", {0: out.arrays[0].size}, *out.arrays)


@writes("Binary")
def binary(out: Listing, layer: Binary) -> str:
    param = out.param.binary_param
    out.require((name := param.Operation.Name(param.operation)) in BINARY, f"ncnn lacks {name}")
    is_reversed = param.reverse and name in BINARY[FIRST_REVERSED:]
    number = BINARY.index(name, FIRST_REVERSED if is_reversed else 0)
    if len(out.sources) == 1:
        return _each(out, "BinaryOp", {0: number, 1: 1, 2: param.scalar})
    return out.add("BinaryOp", out.aligned(layer.shapes), {0: number})


@writes("Eltwise")
def eltwise(out: Listing, layer: Eltwise) -> str:
    coefficients = {1: layer.weights} if set(layer.weights) != {1} else {}
    return out.add("Eltwise", out.aligned(), {0: layer.operation, **coefficients})


@writes("Scale Bias")
def scale(out: Listing, layer: Broadcasting) -> str:
    arrays, operations = out.arrays, ["MUL", "ADD"] if layer.type == "Scale" else ["ADD"]
    if layer.is_channel_affine and out.has_batch(out.old) and len(out.old) <= 1 + MOST_AXES:
        arrays = arrays if layer.type == "Scale" else [np.ones_like(arrays[0]), *arrays]
        return out.same("Scale", {0: arrays[0].size, 1: len(arrays) - 1}, *arrays)
    shape = (1,) * layer.axis + layer.operand(out.node.bottom).shape + (1,) * layer.trailing
    out.require(not arrays or shape[:1] in ((), (1,)) or out.batches == {1}, ALONG_THE_BATCH)
    y, *operands = out.aligned([out.old, shape])
    operands += [out.add("MemoryData", [], out.sizes(out.visible(shape)), array) for array in arrays]
    for operation, operand in zip(operations, operands):
        y = out.add("BinaryOp", [y, operand], {0: BINARY.index(operation)})
    return y


@writes("Axpy")
def axpy(out: Listing, layer: Axpy) -> str:
    gain, x, y = out.aligned([layer.gain_shape, out.new, out.new])
    return out.add("BinaryOp", [out.add("BinaryOp", [x, gain], {0: MULTIPLY}), y])
