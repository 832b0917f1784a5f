"""ncnn's layers that have weights, as ours."""

import math
from typing import Any

import numpy as np

from pycaffe_lite.data.boxes import round_half_away
from pycaffe_lite.layers.convolution import same_pads
from pycaffe_lite.ncnn.graph import Graph, permuted, reads, reshaped
from pycaffe_lite.ncnn.param import UNSET, Line
from pycaffe_lite.ncnn.read_plain import END, SAME_PADS, clipped, height_and_width

FILLER = {"type": "xavier"}  # for a graph that is loaded without its weights
# By the value of key 9, each with its count of arguments.
ACTIVATIONS = [("", 0), ("ReLU", 0), ("ReLU", 1), ("Clip", 2), ("Sigmoid", 0), ("Mish", 0), ("HardSwish", 2)]
WINDOW_KEYS = 0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 15, 16


def _activate(graph: Graph, line: Line) -> None:
    kind, count = line.choice(9, ACTIVATIONS)
    values, fields = line.reals(10)[:count], dict[str, Any]()
    line.require(len(values) == count, f"its activation {kind} needs {count} values in array 10.")
    if kind == "Clip":
        kind, fields = clipped(*values)
    elif kind == "HardSwish":
        fields = {"hard_sigmoid_param": {"alpha": values[0], "beta": values[1]}}
    elif values:
        fields = {"relu_param": {"negative_slope": values[0]}}
    if kind:
        graph.then(kind, **fields)


def _product(
    graph: Graph, line: Line, kind: str, source: str, settings: dict[str, Any], count: int, biased: int
) -> None:
    """A convolution or an inner product, in float or int8, and its activation."""
    field = "convolution_param" if kind == "Convolution" else "inner_product_param"
    outputs, int8 = settings["num_output"], line.whole(8)
    weights = graph.tagged(count, allow_int8=bool(int8))
    bias = [graph.raw(outputs)] if biased else []
    settings |= {"weight_filler": FILLER, "bias_term": bool(biased and not int8)}
    if not int8:
        graph.finish(kind, source, weights, *bias, **{field: settings})
        _activate(graph, line)
        return
    line.require(int8 in (1, 2, 101, 102), f"8={int8} is not a supported kind of quantisation.")
    scale_count = (line.positive(7, 1) if int8 % 100 == 1 else 1) if line.type.endswith("DepthWise") else outputs
    scales, input_scale = graph.raw(scale_count), float(graph.raw(1)[0])
    line.require(not outputs % scale_count + count % outputs, f"{count:,} weights do not fit {outputs} outputs.")
    scales = np.repeat(scales, outputs // scale_count) if graph.arrays.path else graph.raw(outputs)
    with np.errstate(all="ignore"):
        if weights.dtype != np.int8 and graph.arrays.path:
            weights = round_half_away(weights.reshape(outputs, -1) * scales[:, None]).clip(-127, 127)
        gains = np.where(scales == 0, 0, 1 / (input_scale * scales)) if graph.arrays.path else scales
    if source not in graph.quantized:
        source = graph.step("Quantize", source, quantize_param={"scale": input_scale})
    graph.finish(kind, source, weights, **{field: settings})
    graph.then("Scale", gains, *bias, scale_param={"bias_term": bool(biased), "axis": settings.get("axis", 1)})
    _activate(graph, line)
    if int8 > 100 and line.type != "InnerProduct":
        graph.quantized.add(graph.then("Quantize", quantize_param={"scale": float(graph.raw(1)[0])}))


def _window(line: Line) -> dict[str, Any]:
    return {
        "num_output": line.positive(0),
        "kernel_size": height_and_width(line, 11, 1, 0),
        "dilation": height_and_width(line, 12, 2, 1),
        "stride": height_and_width(line, 13, 3, 1),
        "group": line.positive(7, 1) if line.type.endswith("DepthWise") else 1,
    }


def _pads(line: Line) -> tuple[list[int], list[int]]:
    top, left = height_and_width(line, 14, 4, 0)
    return [top, left], [line.whole(16, top), line.whole(15, left)]


def _pad_fields(before: Any, after: Any) -> dict[str, Any]:
    return {"pad": before} if before == after else {"pad": before, "pad_end": after}


@reads("Convolution ConvolutionDepthWise", [*WINDOW_KEYS, 7, 8, 18])
def convolution(graph: Graph, line: Line) -> None:
    settings, (before, after), source = _window(line), _pads(line), line.inputs[0]
    if len(graph.shape()) == 1 and settings["kernel_size"] == [1, 1] and settings["group"] == 1:
        _product(graph, line, "InnerProduct", source, {"num_output": line.whole(0)}, line.whole(6), line.whole(5))
        return
    line.require(len(graph.shape()) == 3, f"its input has the shape {graph.shape()}, and needs three axes.")
    if before[1] in SAME_PADS:
        line.require(not line.real(18), "SAME padding with a value other than zero is not supported.")
        settings["same_pad"] = SAME_PADS[before[1]]
    elif line.real(18):
        source = graph.step("Pad", source, pad_param={"before": before, "after": after, "value": line.real(18)})
    else:
        settings |= _pad_fields(before, after)
    _product(graph, line, "Convolution", source, settings, line.whole(6), line.whole(5))


@reads("Deconvolution DeconvolutionDepthWise", [*WINDOW_KEYS, 7, 18, 19, 20, 21])
def deconvolution(graph: Graph, line: Line) -> None:
    settings, (before, after), shape = _window(line), _pads(line), graph.shape()
    more, wanted = height_and_width(line, 19, 18, 0), height_and_width(line, 21, 20, 0)
    line.require(len(shape) == 3, f"its input has the shape {shape}, and needs three axes.")
    if before[1] not in SAME_PADS:
        settings |= _pad_fields(before, after)
    elif min(wanted) > 0:
        axes = zip(shape[1:], settings["stride"], settings["kernel_size"], settings["dilation"], more, wanted)
        cuts = [
            (size - 1) * step + (kernel - 1) * gap + 1 + extra - new for size, step, kernel, gap, extra, new in axes
        ]
        settings |= _pad_fields(*same_pads(cuts, SAME_PADS[before[1]]))
    weights, groups, outputs = graph.tagged(line.whole(6)), settings["group"], settings["num_output"]
    fits = not outputs % groups + shape[0] % groups and not weights.size % (outputs * (shape[0] // groups) or 1)
    line.require(fits and shape[0], f"{weights.size:,} weights in {groups} groups do not fit the input {shape}.")
    weights = weights.reshape(groups, outputs // groups, shape[0] // groups, -1).swapaxes(1, 2)
    settings |= {"weight_filler": FILLER, "bias_term": bool(line.whole(5)), "output_pad": more * any(more)}
    graph.same("Deconvolution", weights, *[graph.raw(outputs)] if line.whole(5) else [], convolution_param=settings)
    _activate(graph, line)


@reads("InnerProduct", [0, 1, 2, 8, 9, 10])
def inner_product(graph: Graph, line: Line) -> None:
    by_rows = graph.shape()[1:] == (line.whole(2) // line.positive(0),)
    settings = {"num_output": line.whole(0), "axis": 2 if by_rows else 1}
    _product(graph, line, "InnerProduct", line.inputs[0], settings, line.whole(2), line.whole(1))


@reads("BatchNorm", [0, 1])
def batch_norm(graph: Graph, line: Line) -> None:
    gain, mean, variance, bias = (graph.raw(line.whole(0)) for _ in range(4))
    if not line.real(1) and graph.arrays.path:  # ncnn then divides by 0.0001, in place of zero
        variance = np.where(variance == 0, np.float32(1e-8), variance)
    settings = {"use_global_stats": True, "eps": line.real(1)}
    graph.same("BatchNorm", mean, variance, np.ones(1, np.float32), batch_norm_param=settings)
    graph.then("Scale", gain, bias, scale_param={"bias_term": True})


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
    if len(graph.shape(line.inputs[1])) == 1 and line.inputs[1] not in graph.constants:
        graph.same("Scale", scale_param={"axis": 0})
    else:
        graph.same("Binary", binary_param={"operation": "MUL", "align_first": True})


@reads("Bias", [0])
def bias(graph: Graph, line: Line) -> None:
    graph.same("Bias", graph.raw(line.whole(0)))


@reads("PReLU", [0])
def prelu(graph: Graph, line: Line) -> None:
    graph.same("PReLU", graph.raw(line.whole(0)), prelu_param={"channel_shared": line.whole(0) == 1})


@reads("Normalize", [0, 1, 2, 3, 4])
def normalize(graph: Graph, line: Line) -> None:
    line.require(line.whole(4, 1), "only normalising across channels is supported.")
    settings = {"across_spatial": bool(line.whole(0)), "channel_shared": bool(line.whole(1)), "eps": line.real(2, 1e-4)}
    gains = graph.raw(line.whole(3))
    graph.same("Normalize", gains[:1] if line.whole(1) else gains, norm_param=settings)


def _standardize(graph: Graph, line: Line, count: int, scaled: dict[str, int], **settings: Any) -> None:
    graph.same("Standardize", standardize_param=settings)
    if count:
        graph.then("Scale", graph.raw(count), graph.raw(count), scale_param={"bias_term": True, **scaled})


@reads("InstanceNorm", [0, 1, 2])
def instance_norm(graph: Graph, line: Line) -> None:
    _standardize(graph, line, line.whole(0) * bool(line.whole(2, 1)), {}, axis=2, eps=line.real(1, 1e-3))


@reads("GroupNorm", [0, 1, 2, 3])
def group_norm(graph: Graph, line: Line) -> None:
    count = line.whole(1) * bool(line.whole(3, 1))
    _standardize(graph, line, count, {}, axis=1, group=line.whole(0, 1), eps=line.real(2, 1e-3))


@reads("LayerNorm", [0, 1, 2])
def layer_norm(graph: Graph, line: Line) -> None:
    shape, count = graph.shape(), line.whole(0)
    axis = next((-i for i in range(1, len(shape)) if math.prod(shape[-i:]) == count), min(-1, 1 - len(shape)))
    scaled = {"axis": axis, "num_axes": -1}
    _standardize(graph, line, count * bool(line.whole(2, 1)), scaled, axis=axis, eps=line.real(1, 1e-3))


@reads("MemoryData", [0, 1, 2, 11, 21], inputs=(0, 0))
def memory_data(graph: Graph, line: Line) -> None:
    shape = [line.positive(key) for key in (2, 11, 1, 0) if line.whole(key)] or [1]
    array = (graph.raw if line.whole(21, 1) else graph.tagged)(math.prod(shape))
    graph.constant(array.reshape(shape), is_result=True)


def _linear(outputs: int, biased: bool = True) -> dict[str, Any]:
    return {"inner_product_param": {"num_output": outputs, "axis": -1, "bias_term": biased, "weight_filler": FILLER}}


@reads("Gemm", [*range(11), 12, 13, 14, 20, 21, 22], inputs=(0, 3))
def gemm(graph: Graph, line: Line) -> None:
    rows, columns, depth, kind = line.whole(7), line.whole(8), line.whole(9), line.whole(10)
    shapes = [
        (depth, rows) if line.whole(2) else (rows, depth),
        (columns, depth) if line.whole(3) else (depth, columns),
    ]
    shapes += [line.choice(10, [(1, 1), (rows, 1), (rows, 1), (rows, columns), (1, columns)])] if kind != -1 else []
    operands, given = list[Any](), list(line.inputs)
    for key, shape in zip((4, 5, 6), shapes):
        line.require(not line.whole(key) or min(shape) > 0, f"its constant has the shape {shape}.")
        if line.whole(key) or given:
            operands.append(graph.tagged(math.prod(shape)).reshape(shape) if line.whole(key) else given.pop(0))
    operands += given
    line.require(len(operands) in (2, 3), f"it has {len(operands)} operands, and needs two or three.")
    (a, b, *c), alpha, beta = operands, line.real(0, 1), line.real(1, 1)
    is_plain = alpha == beta == 1 and not line.whole(2) and not line.whole(14)
    if is_plain and isinstance(a, str) and line.whole(5) and (not c or (line.whole(6) and kind == 4)):
        graph.finish("InnerProduct", a, b if line.whole(3) else b.T, *c, **_linear(columns, bool(c)))
        return
    a, b, *c = (each if isinstance(each, str) else graph.constant(each) for each in operands)
    y = graph.step(
        "MatMul", [a, b], mat_mul_param={"transpose_a": bool(line.whole(2)), "transpose_b": bool(line.whole(3))}
    )
    if c:
        addend = graph.step("Power", c, power_param={"scale": beta})
        if graph.shape(addend) == graph.shape(y)[1:]:
            addend = graph.step("Reshape", addend, **reshaped(1, -1))
        y = graph.step("Binary", [y, addend], binary_param={"align_first": True})
    graph.finish(
        "Power", graph.step("Permute", y, **permuted(0, 2, 1)) if line.whole(14) else y, power_param={"scale": alpha}
    )


@reads("MultiHeadAttention", [0, 1, 2, 3, 4, 6], inputs=(1, 3))
def attention(graph: Graph, line: Line) -> None:
    width, heads, parts = line.positive(0), line.positive(1, 1), []
    line.require(not width % heads, f"{heads} heads do not divide the width {width}.")
    counts = line.whole(2), width * line.whole(3, width), width * line.whole(4, width)
    for source, count in zip([*line.inputs, *line.inputs[-1:] * 2], counts):
        line.require(len(graph.shape(source)) == 2, f"its input {source!r} needs two axes.")
        projected = graph.step("InnerProduct", source, graph.tagged(count), graph.raw(width), **_linear(width))
        parts.append(
            graph.step("Permute", graph.step("Reshape", projected, **reshaped(0, heads, -1)), **permuted(0, 2, 1))
        )
    queries = graph.step("Power", parts[0], power_param={"scale": line.real(6, (width // heads) ** -0.5)})
    scores = graph.step("MatMul", [queries, parts[1]], mat_mul_param={"transpose_b": True})
    mixed = graph.step("MatMul", [graph.step("Softmax", scores, softmax_param={"axis": -1}), parts[2]])
    joined = graph.step("Reshape", graph.step("Permute", mixed, **permuted(0, 2, 1)), **reshaped(0, -1))
    outputs = counts[0] // width
    graph.finish("InnerProduct", joined, graph.tagged(counts[0]), graph.raw(outputs), **_linear(outputs))


@reads("LSTM", [0, 1, 2, 3])
def lstm(graph: Graph, line: Line) -> None:
    width, steps = line.positive(0), line.choice(2, [[1], [-1], [1, -1]])
    line.require(line.whole(3, width) == width, "a projection (key 3) is not supported.")
    line.require(len(graph.shape()) == 2 and not line.whole(1) % len(steps), "its input or its weights do not fit.")
    counts = line.whole(1), 4 * width * len(steps), 4 * width * width * len(steps)
    arrays = [graph.tagged(count).reshape(len(steps), -1) for count in counts]
    x = graph.step("Permute", line.inputs, **permuted(1, 0))
    # The markers are 0 at the first time and 1 after it, however long the input is.
    ones = graph.step("Power", graph.step("Reduction", x, reduction_param={"axis": 2}), power_param={"power": 0})
    later = graph.step("Cut", ones, cut_param={"axis": [0], "start": [1], "end": [END]})
    markers, results = graph.step("Pad", later, pad_param={"before": [1, 0], "after": [0, 0]}), []
    settings = {"num_output": width, "weight_filler": FILLER}
    backwards = {"axis": [0], "start": [-1], "end": [-END], "step": [-1]}
    for step, *weights in zip(steps, *arrays):
        source = x if step > 0 else graph.step("Cut", x, cut_param=backwards)
        y = graph.step("LSTM", [source, markers], *weights, recurrent_param=settings)
        results.append(y if step > 0 else graph.step("Cut", y, cut_param=backwards))
    graph.finish("Permute", graph.step("Concat", results, concat_param={"axis": 2}), **permuted(1, 0))
