"""Reading ncnn's convolutions and inner products, with their fused activations and int8 forms."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.data.boxes import round_half_away
from pycaffe_lite.layers.convolution import same_pads
from pycaffe_lite.ncnn.codes import MOST_LEVEL, REQUANTIZES, SAME_PADS
from pycaffe_lite.ncnn.graph import FILLER, Fields, Graph, reads, reshaped
from pycaffe_lite.ncnn.param import Line
from pycaffe_lite.ncnn.read_pointwise import clipped

# By the value of key 9, each with its count of arguments.
ACTIVATIONS = [("", 0), ("ReLU", 0), ("ReLU", 1), ("Clip", 2), ("Sigmoid", 0), ("Mish", 0), ("HardSwish", 2)]
WINDOW_KEYS = 0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 15, 16


def _activate(graph: Graph, line: Line) -> None:
    kind, count = line.choice(9, ACTIVATIONS)
    values = line.reals(10)[:count]
    fields: Fields = {}
    line.require(len(values) == count, f"its activation {kind} needs {count} values in array 10.")
    if kind == "Clip":
        kind, fields = clipped(*values)
    elif kind == "HardSwish":
        fields = {"hard_sigmoid_param": {"alpha": values[0], "beta": values[1]}}
    elif values:
        fields = {"relu_param": {"negative_slope": values[0]}}
    if kind:
        graph.then(kind, **fields)


def _levels(graph: Graph, source: str, scale: float, pads: Fields | None) -> str:
    """An int8 line's input. ncnn pads it once it is rounded, so the pad's value is a level."""
    if source not in graph.quantized:
        source = graph.step("Quantize", source, quantize_param={"scale": scale})
        graph.quantized.add(source)
    if pads:
        source = graph.step("Pad", source, pad_param=pads | {"value": np.trunc(graph.line.real(18))})
    return graph.step("Quantize", source, quantize_param={"scale": 1}) if source in graph.off_grid else source


def _product(
    graph: Graph, line: Line, kind: str, source: str, settings: Fields, count: int, biased: int,
    pads: Fields | None = None,
) -> None:  # fmt: skip
    """A convolution or an inner product, in float or int8, and its activation. `pads` are those that are not zeros."""
    field = "convolution_param" if kind == "Convolution" else "inner_product_param"
    outputs, int8 = line.positive(0), line.whole(8)
    weights = graph.tagged(count, allow_int8=bool(int8))
    bias = [graph.raw(outputs)] if biased else []
    settings |= {"weight_filler": FILLER, "bias_term": bool(biased and not int8)}
    if not int8:
        if pads:
            source = graph.step("Pad", source, pad_param=pads | {"value": line.real(18)})
        graph.finish(kind, source, weights, *bias, **{field: settings})
        _activate(graph, line)
        return
    line.require(int8 in (1, 2, 101, 102), f"8={int8} is not a supported kind of quantisation.")
    scale_count = (
        (line.positive(7, 1) if int8 % REQUANTIZES == 1 else 1) if line.type.endswith("DepthWise") else outputs
    )
    scales, input_scale = graph.raw(scale_count), float(graph.raw(1)[0])
    line.require(not outputs % scale_count + count % outputs, f"{count:,} weights do not fit {outputs} outputs.")
    scales = np.repeat(scales, outputs // scale_count) if graph.arrays.path else graph.raw(outputs)
    with np.errstate(all="ignore"):
        if weights.dtype != np.int8 and graph.arrays.path:
            weights = round_half_away(weights.reshape(outputs, -1) * scales[:, None]).clip(-MOST_LEVEL, MOST_LEVEL)
        gains = np.where(scales == 0, 0, 1 / (input_scale * scales)) if graph.arrays.path else scales
    source = _levels(graph, source, input_scale, pads)
    requantizes = int8 > REQUANTIZES and line.type != "InnerProduct"
    if requantizes:  # the floats get a blob of their own, so that the line's output can be bytes
        graph.line = dataclasses.replace(line, outputs=[graph.fresh("float")])
    graph.finish(kind, source, weights, weight_scale_param={"scale": [1]}, **{field: settings})
    graph.then("Scale", gains, *bias, scale_param={"bias_term": bool(biased), "axis": settings.get("axis", 1)})
    _activate(graph, line)
    if requantizes:
        floats, graph.line = graph.line.outputs[0], line
        graph.quantized.add(graph.finish("Quantize", floats, quantize_param={"scale": float(graph.raw(1)[0])}))


def _window_sizes(line: Line) -> tuple[list[int], list[int], list[int]]:
    """The kernel, the dilation and the stride."""
    return line.height_and_width(11, 1), line.height_and_width(12, 2, 1), line.height_and_width(13, 3, 1)


def _window(line: Line) -> Fields:
    sizes = zip(["kernel_size", "dilation", "stride"], _window_sizes(line))
    return {"num_output": line.positive(0), "group": _groups(line), **dict(sizes)}


def _groups(line: Line) -> int:
    return line.positive(7, 1) if line.type.endswith("DepthWise") else 1


def _image(graph: Graph) -> str:
    """The line's input as (channels, height, width). To ncnn, a blob of fewer axes is a single channel."""
    graph.require_axes(1, 2, 3)
    x, missing = graph.line.inputs[0], 3 - len(graph.shape())
    return graph.step("Reshape", x, **reshaped(*[1] * missing, count=0)) if missing else x


def _pads(line: Line) -> tuple[list[int], list[int]]:
    top, left = line.height_and_width(14, 4, 0)
    return [top, left], [line.whole(16, top), line.whole(15, left)]


def _pad_fields(before: Sequence[int], after: Sequence[int]) -> Fields:
    return {"pad": before} if before == after else {"pad": before, "pad_end": after}


@reads("Convolution ConvolutionDepthWise", [*WINDOW_KEYS, 7, 8, 18])
def convolution(graph: Graph, line: Line) -> None:
    settings, (before, after), source = _window(line), _pads(line), line.inputs[0]
    if len(graph.shape()) == 1 and settings["kernel_size"] == [1, 1] and settings["group"] == 1:
        _product(graph, line, "InnerProduct", source, {"num_output": line.whole(0)}, line.whole(6), line.whole(5))
        return
    source = _image(graph)
    pads: Fields | None = None
    if before[1] in SAME_PADS:
        line.require(not line.real(18), "SAME padding with a value other than zero is not supported.")
        settings["same_pad"] = SAME_PADS[before[1]]
    elif line.real(18):
        pads = {"before": before, "after": after}
    else:
        settings |= _pad_fields(before, after)
    _product(graph, line, "Convolution", source, settings, line.whole(6), line.whole(5), pads)


@reads("Deconvolution DeconvolutionDepthWise", [*WINDOW_KEYS, 7, 18, 19, 20, 21])
def deconvolution(graph: Graph, line: Line) -> None:
    settings, (before, after), source = _window(line), _pads(line), _image(graph)
    shape = graph.shape(source)
    more, wanted = line.height_and_width(19, 18, 0), line.height_and_width(21, 20, 0)
    if before[1] not in SAME_PADS:
        settings |= _pad_fields(before, after)
    elif min(wanted) > 0:
        kernel_size, dilation, stride = _window_sizes(line)
        axes = zip(shape[1:], stride, kernel_size, dilation, more, wanted)
        cuts = [
            (size - 1) * step + (kernel - 1) * gap + 1 + extra - new for size, step, kernel, gap, extra, new in axes
        ]
        settings |= _pad_fields(*same_pads(cuts, SAME_PADS[before[1]]))
    weights, groups, outputs = graph.tagged(line.whole(6)), _groups(line), line.positive(0)
    fits = not outputs % groups + shape[0] % groups and not weights.size % (outputs * (shape[0] // groups) or 1)
    graph.require_fit(fits and shape[0], f"{weights.size:,} weights in {groups} groups do not fit the input {shape}.")
    weights = weights.reshape(groups, outputs // groups, shape[0] // groups, -1).swapaxes(1, 2)
    settings |= {"weight_filler": FILLER, "bias_term": bool(line.whole(5)), "output_pad": more if any(more) else []}
    bias = [graph.raw(outputs)] if line.whole(5) else []
    graph.finish("Deconvolution", source, weights, *bias, convolution_param=settings)
    _activate(graph, line)


@reads("InnerProduct", [0, 1, 2, 8, 9, 10])
def inner_product(graph: Graph, line: Line) -> None:
    by_rows = graph.shape()[1:] == (line.whole(2) // line.positive(0),)
    settings: Fields = {"num_output": line.whole(0), "axis": 2 if by_rows else 1}
    _product(graph, line, "InnerProduct", line.inputs[0], settings, line.whole(2), line.whole(1))
