"""Reading ncnn's layers that normalise."""

import math

import numpy as np

from pycaffe_lite.ncnn.graph import Graph, reads
from pycaffe_lite.ncnn.param import Line

SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)


@reads("BatchNorm", [0, 1])
def batch_norm(graph: Graph, line: Line) -> None:
    gain, mean, variance, bias = (graph.raw(line.whole(0)) for _ in range(4))
    if not line.real(1) and graph.arrays.path:  # ncnn then divides by 0.0001, in place of zero
        variance = np.where(variance == 0, np.float32(1e-8), variance)
    settings = {"use_global_stats": True, "eps": line.real(1)}
    graph.same("BatchNorm", mean, variance, np.ones(1, np.float32), batch_norm_param=settings)
    graph.then("Scale", gain, bias, scale_param={"bias_term": True})


@reads("LRN", range(5))
def lrn(graph: Graph, line: Line) -> None:
    region = line.choice(0, ["ACROSS_CHANNELS", "WITHIN_CHANNEL"])
    line.require(not line.whole(0) or line.real(4, 1) == 1, "within a channel, only a bias of 1 is supported.")
    settings = {
        "local_size": line.whole(1, 5),
        "alpha": line.real(2, 1),
        "beta": line.real(3, 0.75),
        "k": line.real(4, 1),
    }
    graph.same("LRN", lrn_param={"norm_region": region, **settings})


@reads("Softmax", [0, 1])
def softmax(graph: Graph, line: Line) -> None:
    line.require(line.whole(1) or not line.whole(0), "its axis comes from an old converter.", "Convert the model anew.")
    graph.same("Softmax", softmax_param={"axis": graph.axis(line.whole(0))})


@reads("Normalize", [0, 1, 2, 3, 4, 9])
def normalize(graph: Graph, line: Line) -> None:
    """To ncnn, a blob of one or two axes is a single channel."""
    rank, eps, gains = len(graph.shape()), line.real(2, 1e-4), graph.raw(line.whole(3))
    across_spatial, across_channels = bool(line.whole(0)), bool(line.whole(4, 1))
    # Caffe adds eps to the squares' sum. PyTorch keeps the norm above it, and TensorFlow the sum.
    operation, scalar = line.choice(9, [("ADD", eps), ("MAX", max(eps * eps, SMALLEST_NORMAL)), ("MAX", eps)])
    is_shared = bool(line.whole(1)) or rank < 3
    gains = gains[:1] if is_shared else gains
    if not (across_spatial or across_channels):
        graph.same("Split")
        return
    if operation == "ADD" and across_channels and (rank > 2 or across_spatial):
        settings = {"across_spatial": across_spatial, "channel_shared": is_shared, "eps": eps}
        graph.same("Normalize", gains, norm_param=settings)
        return
    first_spatial = 2 if rank > 2 else 1
    axes = range(1 if across_channels else first_spatial, rank + 1 if across_spatial else first_spatial)
    if axes:
        sums = graph.step("Reduce", line.inputs, reduce_param={"operation": "SUMSQ", "axis": axes, "keep_dims": True})
    else:
        sums = graph.step("Power", line.inputs, power_param={"power": 2})
    sums = graph.step("Binary", sums, binary_param={"operation": operation, "scalar": scalar})
    norms = graph.step("Power", sums, power_param={"power": 0.5})
    units = graph.step("Binary", [*line.inputs, norms], binary_param={"operation": "DIV"})
    graph.finish("Scale", units, gains, scale_param={"num_axes": 0 if is_shared else 1})


def _standardize(graph: Graph, channels: int, **settings: object) -> None:
    """With no channels, there are no gains and biases."""
    graph.same("Standardize", standardize_param=settings)
    if channels:
        graph.then("Scale", graph.raw(channels), graph.raw(channels), scale_param={"bias_term": True})


@reads("InstanceNorm", [0, 1, 2])
def instance_norm(graph: Graph, line: Line) -> None:
    graph.require_axes(3, 4)
    _standardize(graph, line.whole(0) if line.whole(2, 1) else 0, axis=2, eps=line.real(1, 1e-3))


@reads("GroupNorm", [0, 1, 2, 3])
def group_norm(graph: Graph, line: Line) -> None:
    channels = line.whole(1) if line.whole(3, 1) else 0
    _standardize(graph, channels, axis=1, group=line.whole(0, 1), eps=line.real(2, 1e-3))


def _first_normalized_axis(graph: Graph, line: Line) -> int:
    """Counted from the end. The outermost axis is normalised only if it is the only one."""
    shape = graph.shape()
    return next((-i for i in range(1, len(shape)) if math.prod(shape[-i:]) == line.whole(0)), min(-1, 1 - len(shape)))


@reads("LayerNorm", [0, 1, 2])
def layer_norm(graph: Graph, line: Line) -> None:
    arrays = [graph.raw(line.whole(0)), graph.raw(line.whole(0))] if line.whole(2, 1) else []
    settings = {"axis": _first_normalized_axis(graph, line), "eps": line.real(1, 1e-3), "affine": bool(arrays)}
    graph.same("LayerNorm", *arrays, layer_norm_param=settings)
    if arrays:  # fine-tuned .caffemodel files hold them under this name, as they do the other norms'
        graph.builder.last.name = graph.builder.layer_names.fresh(f"{line.name}/scale")


@reads("RMSNorm", [0, 1, 2])
def rms_norm(graph: Graph, line: Line) -> None:
    axis = _first_normalized_axis(graph, line)
    squares = graph.step("Power", line.inputs, power_param={"power": 2})
    means = graph.step("Reduce", squares, reduce_param={"operation": "MEAN", "axis": range(axis, 0), "keep_dims": True})
    factors = graph.step("Power", means, power_param={"shift": line.real(1, 1e-3), "power": -0.5})
    graph.finish("Binary", [*line.inputs, factors], binary_param={"operation": "MUL"})
    if line.whole(2, 1):
        graph.then("Scale", graph.raw(line.whole(0)), scale_param={"axis": axis, "num_axes": -1})
