"""Reading ncnn's layers that work element by element."""

import math

from pycaffe_lite.layers.base import MANY
from pycaffe_lite.ncnn.codes import BINARY, FIRST_REVERSED, FUNCTIONS, POINTWISE
from pycaffe_lite.ncnn.graph import Fields, Graph, reads
from pycaffe_lite.ncnn.param import UNSET, Line

UNARY: dict[int, tuple[str, Fields]] = {
    0: ("AbsVal", {}),
    1: ("Power", {"power_param": {"scale": -1}}),
    7: ("Exp", {}),
    8: ("Log", {}),
    16: ("TanH", {}),
    17: ("Log", {"log_param": {"base": 10}}),
    **{key: ("Power", {"power_param": {"power": power}}) for key, power in {4: 2, 5: 0.5, 6: -0.5, 15: -1}.items()},
    **{key: ("Function", {"function_param": {"name": name}}) for key, name in FUNCTIONS.items()},
}


def clipped(low: float, high: float) -> tuple[str, Fields]:
    """ReLU6 fuses, and Clip does not."""
    return ("ReLU6", {}) if (low, high) == (0, 6) else ("Clip", {"clip_param": {"min": low, "max": high}})


def pointwise(graph: Graph, line: Line) -> None:
    kind, message, defaults = POINTWISE[line.type]
    settings = {field: line.real(key, default) for key, (field, default) in enumerate(defaults.items())}
    graph.same(kind, **{message: settings} if message else {})


for _name, (_, _, _defaults) in POINTWISE.items():
    reads(_name, range(len(_defaults)))(pointwise)


@reads("Clip", [0, 1])
def clip(graph: Graph, line: Line) -> None:
    kind, fields = clipped(line.real(0, -math.inf), line.real(1, math.inf))
    graph.same(kind, **fields)


@reads("GELU", [0])
def gelu(graph: Graph, line: Line) -> None:
    graph.same("GELU", gelu_param={"approximate": bool(line.whole(0))})


@reads("Dropout", [0])
def dropout(graph: Graph, line: Line) -> None:
    if line.real(0, 1) == 1:
        graph.same("Split")
    else:
        graph.same("Power", power_param={"scale": line.real(0)})


@reads("UnaryOp", [0])
def unary(graph: Graph, line: Line) -> None:
    kind, fields = line.choice(0, [UNARY[key] for key in sorted(UNARY)])
    graph.same(kind, **fields)


@reads("BinaryOp", [0, 1, 2], inputs=(1, 2))
def binary(graph: Graph, line: Line) -> None:
    operation, shape = line.choice(0, BINARY), graph.shape()
    line.require(bool(line.whole(1)) == (len(line.inputs) == 1), "it needs either a scalar or a second input.")
    # A side of 1 may be one that broadcasts when the input is larger.
    alike = len(line.inputs) == 2 and graph.shape(line.inputs[1]) == shape and 1 not in shape[1:]
    if alike and operation in ("ADD", "MUL") and graph.unbatched.isdisjoint(line.inputs):
        graph.same("Eltwise", eltwise_param={"operation": "SUM" if operation == "ADD" else "PROD"})
    else:
        settings = {
            "operation": operation,
            "reverse": line.whole(0) >= FIRST_REVERSED,
            "scalar": line.real(2),
            "align_first": True,
        }
        graph.same("Binary", binary_param=settings)


@reads("Erf")
def erf(graph: Graph, line: Line) -> None:
    graph.same("Function", function_param={"name": "ERF"})


@reads("Eltwise", [0, 1], inputs=(2, MANY))
def eltwise(graph: Graph, line: Line) -> None:
    operation = line.choice(0, ["PROD", "SUM", "MAX"])
    settings = {"operation": operation, "coeff": line.reals(1) if operation == "SUM" else []}
    graph.finish("Eltwise", graph.with_one_batch(line.inputs), eltwise_param=settings)


@reads("Scale", [0, 1], inputs=(1, 2))
def scale(graph: Graph, line: Line) -> None:
    line.require(
        (line.whole(0) == UNSET) == (len(line.inputs) == 2), "it needs either 0=-233 and two inputs, or neither."
    )
    if len(line.inputs) == 1:
        arrays = [graph.raw(line.whole(0)) for _ in range(1 + bool(line.whole(1)))]
        graph.same("Scale", *arrays, scale_param={"bias_term": len(arrays) == 2})
        return
    line.require(not line.whole(1), "a bias beside a second input is not supported.")
    if len(graph.shape(line.inputs[1])) == 1 and graph.unbatched.isdisjoint(line.inputs):
        graph.same("Scale", scale_param={"axis": 0})
    else:
        graph.same("Binary", binary_param={"operation": "MUL", "align_first": True})


@reads("Bias", [0])
def bias(graph: Graph, line: Line) -> None:
    graph.require_axes(3, 4)
    graph.same("Bias", graph.raw(line.whole(0)))


@reads("PReLU", [0])
def prelu(graph: Graph, line: Line) -> None:
    graph.same("PReLU", graph.raw(line.whole(0)), prelu_param={"channel_shared": line.whole(0) == 1})
