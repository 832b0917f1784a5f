"""Layers that compare, index and sample, in ONNX's operators. Their booleans and indices are floats between layers."""

from onnx import TensorProto

from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.indexing import ELEMENTS, SLICES, TUPLES, Gather, Scatter
from pycaffe_lite.layers.selection import ArgMax
from pycaffe_lite.onnx.builder import WRITERS, Graph, Node, writes

WRITERS.update(
    BatchReindex=lambda g, node, x, indices: g.Gather(x, g.integers(indices)),
    Remainder=lambda g, node, a, b: g.Mod(a, b, fmod=1),
    Where=lambda g, node, condition, a, b: g.Where(g.Cast(condition, to=TensorProto.BOOL), a, b),
)


@writes("Compare")
def compare(g: Graph, node: Node[Layer], a: str, b: str | None = None) -> str:
    param = node.layer.param.compare_param
    operator = param.Operation.Name(param.operation).title().replace("_", "")
    return g.floats(getattr(g, operator)(a, b or param.scalar))


@writes("Gather")
def gather(g: Graph, node: Node[Gather], x: str, indices: str) -> str:
    indexing, axis = node.layer.settings.indexing, node.layer.axis
    if indexing == TUPLES:
        return g.GatherND(x, g.integers(indices), batch_dims=axis)
    return (g.Gather if indexing == SLICES else g.GatherElements)(x, g.integers(indices), axis=axis)


@writes("Scatter")
def scatter(g: Graph, node: Node[Scatter], x: str, indices: str, updates: str) -> str:
    layer, indexing, indices = node.layer, node.layer.settings.indexing, g.integers(indices)
    layer.require(layer.operation not in ("MAX", "MIN"), f"operation {layer.operation} needs a later opset.")
    reduction = "none" if layer.operation == "REPLACE" else layer.operation.lower()
    if indexing == ELEMENTS:
        return g.ScatterElements(x, indices, updates, axis=layer.axis, reduction=reduction)
    layer.require(layer.axis == 0, "ONNX scatters slices only from the first axis on.")
    return g.ScatterND(x, g.Unsqueeze(indices, [-1]) if indexing == SLICES else indices, updates, reduction=reduction)


@writes("TopK")
def top_k(g: Graph, node: Node[Layer], x: str) -> list[str]:
    param = node.layer.param.top_k_param
    values, indices = g.TopK(x, [param.k], axis=param.axis, largest=int(not param.smallest), outputs=2)
    return [values, g.floats(indices)]


@writes("CumSum")
def cum_sum(g: Graph, node: Node[Layer], x: str) -> str:
    param = node.layer.param.cum_sum_param
    return g.CumSum(x, param.axis, exclusive=int(param.exclusive), reverse=int(param.reverse))


@writes("NonMaxSuppression")
def suppression(g: Graph, node: Node[Layer], boxes: str, scores: str) -> str:
    param = node.layer.param.non_max_suppression_param
    floor = [param.score_threshold] if param.HasField("score_threshold") else ""
    rows = g.NonMaxSuppression(
        boxes, scores, [param.top_k], [param.iou_threshold], floor, center_point_box=int(param.center_size)
    )
    return g.floats(rows)


@writes("GridSample")
def grid_sample(g: Graph, node: Node[Layer], x: str, grid: str) -> str:
    param = node.layer.param.grid_sample_param
    node.layer.require(len(node.top[0].shape) == 4, "volumes need a later opset.")
    mode, padding = ("nearest", "bilinear", "bicubic")[param.method], ("zeros", "border", "reflection")[param.padding]
    return g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=int(param.align_corners))


@writes("ArgMax")
def argmax(g: Graph, node: Node[ArgMax], x: str) -> str:
    param, axis = node.layer.param.argmax_param, node.layer.axis
    x, along = (g.Flatten(x), 1) if axis is None else (x, axis)
    last = g.Sub(g.Gather(g.Shape(x), along), 1)
    # Backwards, because Caffe gives a tie to the higher index.
    values, places = g.TopK(g.Slice(x, [-1], [-(1 << 62)], [along], [-1]), [param.top_k], axis=along, outputs=2)
    indices = g.floats(g.Sub(last, places))
    if axis is not None:
        return values if param.out_max_val else indices
    return g.shaped_as(g.Concat(indices, values, axis=1) if param.out_max_val else indices, node.top[0])


@writes("Filter")
def filter_(g: Graph, node: Node[Layer], *xs: str) -> list[str]:
    kept = g.Not(g.Equal(g.Reshape(xs[-1], [-1]), 0.0))
    return [g.Compress(x, kept, axis=0) for x in xs[:-1]]
