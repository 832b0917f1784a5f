"""Detectors' heads and post-processing in ONNX's operators."""

import numpy as np

from pycaffe_lite.data.boxes import on_grid, sizes_of
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.detection.grid_detection import GridDetection
from pycaffe_lite.layers.detection.rcnn import Proposal, PSROIPooling
from pycaffe_lite.layers.detection.ssd import DetectionOutput, PriorBox
from pycaffe_lite.layers.detection.yolo import Yolo
from pycaffe_lite.onnx.builder import Graph, Node, writes
from pycaffe_lite.onnx.write_resizing import LOWEST
from pycaffe_lite.proto import caffe_pb2


@writes("PriorBox")
def prior_box(g: Graph, node: Node[PriorBox], *_: str) -> str:
    return g.Identity(node.layer.priors(node.bottom))


def _decode(g: Graph, param: caffe_pb2.DetectionOutputParameter, offsets: str, priors: str) -> str:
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
    return _corners(g, g.Add(low, g.Mul(g.Add(shifts, 0.5), sizes)), g.Mul(sizes, g.Exp(growths)))


def _suppress(g: Graph, boxes: str, scores: str, limit: int, threshold: float, floor: float = LOWEST) -> str:
    """For boxes (groups, count, 4): their scores (groups, count), with the lowest number for those suppressed."""
    picks = g.NonMaxSuppression(boxes, g.Unsqueeze(scores, [1]), [limit], [min(1.0, threshold)], [max(LOWEST, floor)])
    places = g.Gather(picks, [0, 2], axis=1)
    return g.ScatterND(g.Expand(LOWEST, g.Shape(scores)), places, g.GatherND(scores, places))


def _pick(g: Graph, rows: str, places: str, width: int) -> str:
    """From rows (images, count, width), those at places (images, fewer)."""
    return g.GatherElements(rows, g.Expand(g.Unsqueeze(places, [2]), [1, 1, width]), axis=1)


def _image_numbers(g: Graph, scores: str) -> str:
    return g.Unsqueeze(g.floats(g.Range(0, g.Gather(g.Shape(scores), 0), 1)), [1])


def _listed(g: Graph, rows: str, scores: str, width: int) -> str:
    """The rows that are not suppressed, in one list, each after its image's number."""
    images = g.Unsqueeze(g.Expand(_image_numbers(g, scores), g.Shape(scores)), [2])
    numbered = g.Reshape(g.Concat(images, rows, axis=2), [-1, width + 1])
    return g.Compress(numbered, g.Reshape(g.Greater(scores, LOWEST), [-1]), axis=0)


def _ranked(g: Graph, rows: str, scores: str) -> str:
    """Each image's rows that are not suppressed, best first. Rows of -1 even out a batch."""
    most = g.ReduceMax(g.ReduceSum(g.integers(g.Greater(scores, LOWEST)), [1], keepdims=0), axes=[0])
    scores, places = g.TopK(scores, most, axis=1, outputs=2)
    return g.Where(g.Unsqueeze(g.Greater(scores, LOWEST), [2]), _pick(g, rows, places, 6), -1.0)


def _corners(g: Graph, centers: str, sizes: str) -> str:
    half = g.Mul(sizes, 0.5)
    return g.Concat(g.Sub(centers, half), g.Add(centers, half), axis=-1)


@writes("DetectionOutput")
def detection_output(g: Graph, node: Node[DetectionOutput], offsets: str, scores: str, priors: str, *_: str) -> str:
    layer, param, count = node.layer, node.layer.settings, node.bottom[2].count_from(2) // 4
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
    boxes = _pick(g, g.Reshape(boxes, [0, -1, 4]), g.Reshape(places, [0, slots]), 4)

    groups = g.Reshape(boxes, [-1, best, 4]), g.Reshape(scores, [-1, best])
    scores = g.Reshape(_suppress(g, *groups, best, param.nms_param.nms_threshold, layer.floor), [-1, slots])
    if 0 < param.keep_top_k < slots:
        kept, places = g.TopK(scores, [param.keep_top_k], axis=1, outputs=2)
        scores = g.ScatterElements(g.Expand(LOWEST, g.Shape(scores)), places, kept, axis=1)

    names = g.Expand(np.repeat(labels, best).astype(np.float32), g.Shape(scores))
    rows = g.Concat(g.Unsqueeze(names, [2]), g.Unsqueeze(scores, [2]), boxes, axis=2)
    if param.ranked_rows:
        return _ranked(g, rows, scores)
    images, found = _image_numbers(g, scores), _listed(g, rows, scores, 6)
    # With no detection at all, each image has a row of its index and six -1.
    blanks = g.Pad(images, [0, 0, 0, 6], -1.0)
    is_empty = g.Expand(g.Equal(g.Size(found), 0), g.Shape(scores, end=1))
    return g.Unsqueeze(g.Concat(found, g.Compress(blanks, is_empty, axis=0), axis=0), [0, 1])


@writes("ROIPooling")
def roi_pooling(g: Graph, node: Node[Layer], x: str, regions: str) -> str:
    scale = node.layer.param.roi_pooling_param.spatial_scale
    return g.MaxRoiPool(x, g.Reshape(regions, [-1, 5]), pooled_shape=node.top[0].shape[2:], spatial_scale=scale)


@writes("Yolo")
def yolo(g: Graph, node: Node[Yolo], x: str) -> str:
    head = node.layer.head
    squashes, gain, bias = head.terms()
    y = g.affine(g.Where(g.Greater(squashes, 0.0), g.Sigmoid(x), x), gain, bias)
    if not head.param.softmax:
        return y
    by_anchor = g.Reshape(y, [0, len(head.mask), head.entries, -1])
    boxes, classes = g.Split(by_anchor, [head.objectness + 1, head.param.classes], axis=2, outputs=2)
    return g.shaped_as(g.Concat(boxes, g.Softmax(classes, axis=2), axis=2), node.top[0])


@writes("GridDetection")
def grid_detection(g: Graph, node: Node[GridDetection], *heads: str) -> str:
    layer, param, found = node.layer, node.layer.settings, []
    for x, blob, anchors, stride in zip(heads, node.bottom, layer.anchors, layer.strides):
        cells = g.Transpose(g.Reshape(x, [0, len(anchors), 5 + param.num_classes, -1]), perm=[0, 1, 3, 2])
        shifts, growths, objectness, classes = g.Split(cells, [2, 2, 1, param.num_classes], axis=3, outputs=4)
        best, grid = g.ReduceMax(classes, axes=[3]), np.array(blob.shape[:1:-1], np.float32)
        if param.softmax:
            scores = g.Div(g.Sigmoid(objectness), g.ReduceSum(g.Exp(g.Sub(classes, best)), [3]))
        else:  # ncnn's formula, which is not quite the product of two sigmoids
            scores = g.Reciprocal(g.Add(g.Mul(g.Exp(g.Neg(objectness)), g.Add(g.Exp(g.Neg(best)), 1.0)), 1.0))
        places = np.indices(blob.shape[2:], np.float32)[::-1].reshape(2, -1).T
        sizes = g.Mul(g.Exp(growths), anchors[:, None] / np.floor(grid * stride))
        boxes = _corners(g, g.Div(g.Add(g.Sigmoid(shifts), places), grid), sizes)
        labels = g.Add(g.floats(g.ArgMax(classes, axis=3)), 1.0)
        found.append(g.Reshape(g.Concat(labels, scores, boxes, axis=3), [0, -1, 6]))
    rows, floor = g.Concat(*found, axis=1), float(np.nextafter(np.float32(param.confidence_threshold), np.float32(-1)))
    count = layer.anchors.shape[1] * sum(blob.count_from(2) for blob in node.bottom)
    scores = _suppress(g, g.cut(rows, 2, 2, 6), g.Gather(rows, 1, axis=2), count, param.nms_threshold, floor)
    return _ranked(g, rows, scores)


@writes("Proposal")
def proposal(g: Graph, node: Node[Proposal], scores: str, offsets: str, info: str) -> list[str]:
    layer, param = node.layer, node.layer.param.proposal_param
    ys, xs = (np.arange(count) * param.feat_stride for count in node.bottom[0].shape[2:])
    anchors = on_grid(layer.anchors, xs, ys)
    low, sizes, count = anchors[:2].T, sizes_of(anchors, inclusive=True).T, anchors.shape[1]
    shifts, growths = g.Split(g.Reshape(g.Transpose(offsets, perm=[0, 2, 3, 1]), [0, -1, 4]), axis=2, outputs=2)
    boxes = _corners(g, g.Add(g.Mul(g.Add(shifts, 0.5), sizes), low), g.Mul(g.Exp(growths), sizes))
    info = g.Reshape(info, [0, 1, -1])
    boxes = g.Relu(g.Min(boxes, g.Sub(g.Gather(info, [1, 0, 1, 0], axis=2), 1.0)))
    shortest = g.Add(g.ReduceMin(g.Sub(g.cut(boxes, 2, 2, 4), g.cut(boxes, 2, 0, 2)), axes=[2], keepdims=0), 1.0)
    is_large = g.GreaterOrEqual(shortest, g.Mul(g.Gather(info, 2, axis=2), float(param.min_size)))
    each = layer.anchors.shape[1]
    scores = g.Where(is_large, g.Flatten(g.Transpose(g.cut(scores, 1, each, 2 * each), perm=[0, 2, 3, 1])), LOWEST)
    scores, places = g.TopK(scores, [min(count, param.pre_nms_topn or count)], axis=1, outputs=2)
    boxes = _pick(g, boxes, places, 4)
    scores = _suppress(g, g.Add(boxes, [0.0, 0, 1, 1]), scores, param.post_nms_topn or count, param.nms_thresh)
    rows = _listed(g, g.Concat(boxes, g.Unsqueeze(scores, [2]), axis=2), scores, 5)
    return [g.cut(rows, 1, 0, 5), g.Gather(rows, 5, axis=1)]


@writes("PSROIPooling")
def psroi_pooling(g: Graph, node: Node[PSROIPooling], x: str, regions: str) -> str:
    """Each bin's rows and columns become weights that average them."""
    layer, image, regions = node.layer, node.bottom[0].shape[2:], g.Reshape(regions, [-1, 5])
    corners, side, weights = g.Mul(g.Sign(regions), g.Floor(g.Add(g.Abs(regions), 0.5))), layer.grid[0], []
    for size, column in zip(image, (2, 1)):
        start = g.Mul(g.Gather(corners, [column], axis=1), layer.scale)
        end = g.Mul(g.Add(g.Gather(corners, [column + 2], axis=1), 1.0), layer.scale)
        step = g.Div(g.Max(g.Sub(end, start), 0.1), float(side))
        edges = g.Unsqueeze(g.Add(g.Mul(step, np.arange(side + 1.0)), start), [2])
        pixels, first, last = (
            np.arange(float(size)),
            g.Floor(g.cut(edges, 1, 0, -1)),
            g.Ceil(g.cut(edges, 1, 1, side + 1)),
        )
        inside = g.floats(g.And(g.LessOrEqual(first, pixels), g.Greater(last, pixels)))
        weights.append(g.Div(inside, g.Max(g.ReduceSum(inside, [2]), 1.0)))
    maps = g.Reshape(x, [0, -1, side, side, *image])
    pooled = g.Einsum(
        g.Einsum(maps, weights[1], equation="ncijhw,rjw->rncijh"), weights[0], equation="rncijh,rih->rncij"
    )
    return g.GatherND(pooled, g.integers(g.cut(regions, 1, 0, 1)), batch_dims=1)
