"""Detectors' heads and post-processing in ONNX's operators."""

from typing import Any

import numpy as np

from pycaffe_lite.formats.onnx.builder import Graph, writes
from pycaffe_lite.formats.onnx.write_layers import LOWEST, Node
from pycaffe_lite.proto import caffe_pb2


@writes("PriorBox")
def prior_box(g: Graph, node: Node, *_: str) -> str:
    return g.Identity(node.layer.priors(node.bottom))


def _decode(g: Graph, param: Any, offsets: str, priors: str) -> str:
    """Offsets (images, sets, priors, 4) to the boxes' corners."""
    corners, variances = (g.Reshape(g.Slice(priors, [0, i], [1, i + 1], [0, 1]), [-1, 4]) for i in (0, 1))
    offsets = offsets if param.variance_encoded_in_target else g.Mul(offsets, variances)
    if param.code_type == caffe_pb2.PriorBoxParameter.CORNER:
        return g.Add(corners, offsets)
    low, high = g.Split(corners, axis=-1, outputs=2)
    sizes = g.Sub(high, low)
    if param.code_type == caffe_pb2.PriorBoxParameter.CORNER_SIZE:
        return g.Add(corners, g.Mul(offsets, g.Concat(sizes, sizes, axis=-1)))
    shifts, growths = g.Split(offsets, axis=-1, outputs=2)
    centers, half = g.Add(low, g.Mul(g.Add(shifts, 0.5), sizes)), g.Mul(g.Mul(sizes, g.Exp(growths)), 0.5)
    return g.Concat(g.Sub(centers, half), g.Add(centers, half), axis=-1)


def _only(g: Graph, scores: str, places: str, axis: int) -> str:
    """The scores at `places`, and the lowest number elsewhere."""
    blank = g.Expand(LOWEST, g.Shape(scores))
    return g.ScatterElements(blank, places, g.GatherElements(scores, places, axis=axis), axis=axis)


@writes("DetectionOutput")
def detection_output(g: Graph, node: Node, offsets: str, scores: str, priors: str, *_: str) -> str:
    layer, param, count = node.layer, node.layer.settings, node.bottom[2].count_from(2) // 4
    layer.require(not param.ranked_rows, "ncnn's ranked_rows have no ONNX form.")
    layer.require(param.nms_param.eta == 1, "ONNX's suppression has no eta.")
    labels = np.flatnonzero(np.arange(param.num_classes) != param.background_label_id)
    best = count if layer.candidates < 0 else min(count, layer.candidates)
    layer.require(best and len(labels) and param.keep_top_k, "its settings allow no detection.")
    slots = len(labels) * best

    # Each class's best candidates: (images, classes, best), and their boxes.
    boxes = _decode(g, param, g.Transpose(g.Reshape(offsets, [0, count, -1, 4]), perm=[0, 2, 1, 3]), priors)
    scores = g.Gather(g.Transpose(g.Reshape(scores, [0, count, -1]), perm=[0, 2, 1]), labels, axis=1)
    scores, places = g.TopK(scores, [best], axis=2, outputs=2)
    places = places if param.share_location else g.Add(places, labels[:, None] * count)
    boxes = g.GatherND(g.Reshape(boxes, [0, -1, 4]), g.Reshape(places, [0, slots, 1]), batch_dims=1)

    threshold, floor = min(1.0, param.nms_param.nms_threshold), max(LOWEST, layer.floor)
    groups = g.Reshape(boxes, [-1, best, 4]), g.Reshape(scores, [-1, 1, best])
    picks = g.NonMaxSuppression(*groups, [best], [threshold], [floor])
    places = g.ReduceSum(g.Mul(picks, [best, 0, 1]), [1], keepdims=0)
    scores = g.Reshape(_only(g, g.Reshape(scores, [-1]), places, 0), [-1, slots])
    if 0 < param.keep_top_k < slots:
        scores = _only(g, scores, g.TopK(scores, [param.keep_top_k], axis=1, outputs=2)[1], 1)

    images = g.Unsqueeze(g.floats(g.Range(0, g.Gather(g.Shape(scores), 0), 1)), [1])
    columns = [g.Expand(column, g.Shape(scores)) for column in (images, np.repeat(labels, best).astype(np.float32))]
    rows = g.Concat(*(g.Unsqueeze(column, [2]) for column in (*columns, scores)), boxes, axis=2)
    found = g.Compress(g.Reshape(rows, [-1, 7]), g.Reshape(g.Greater(scores, LOWEST), [-1]), axis=0)
    # With no detection at all, each image has a row of its index and six -1.
    blanks = g.Pad(images, [0, 0, 0, 6], -1.0)
    is_empty = g.Expand(g.Equal(g.Size(found), 0), g.Shape(scores, end=1))
    return g.Unsqueeze(g.Concat(found, g.Compress(blanks, is_empty, axis=0), axis=0), [0, 1])


@writes("ROIPooling")
def roi_pooling(g: Graph, node: Node, x: str, regions: str) -> str:
    scale = node.layer.param.roi_pooling_param.spatial_scale
    return g.MaxRoiPool(x, g.Reshape(regions, [-1, 5]), pooled_shape=node.top[0].shape[2:], spatial_scale=scale)


@writes("Yolo")
def yolo(g: Graph, node: Node, x: str) -> str:
    head = node.layer.head
    squashes, gain, bias = head.terms()
    y = g.affine(g.Where(g.Greater(squashes, 0.0), g.Sigmoid(x), x), gain, bias)
    if not head.param.softmax:
        return y
    by_anchor = g.Reshape(y, [0, len(head.mask), head.entries, -1])
    boxes, classes = g.Split(by_anchor, [head.objectness + 1, head.param.classes], axis=2, outputs=2)
    return g.shaped_as(g.Concat(boxes, g.Softmax(classes, axis=2), axis=2), node.top[0])
