"""Writing SSD's and YOLO's heads."""

import numpy as np

from pycaffe_lite.layers.detection.grid_detection import GridDetection
from pycaffe_lite.layers.detection.ssd import DetectionOutput, PriorBox
from pycaffe_lite.layers.detection.yolo import Yolo
from pycaffe_lite.ncnn.listing import ALL, Listing, writes
from pycaffe_lite.ncnn.param import UNSET


@writes("PriorBox")
def prior_box(out: Listing, layer: PriorBox) -> str:
    param = out.param.prior_box_param
    ratios, known = [], [1.0]
    for ratio in param.aspect_ratio:  # ncnn would keep repeats
        if all(abs(ratio - each) >= 1e-6 for each in known):
            ratios.append(ratio)
            known += [ratio, 1 / ratio] if param.flip else [ratio]
    arrays = {key: list(values) for key, values in enumerate([param.min_size, param.max_size, ratios]) if values}
    image, steps = [size or UNSET for size in layer.image], [step or float(UNSET) for step in layer.steps]
    values = [*(layer.variances * 4)[:4], param.flip, param.clip, *image, *steps, param.offset]
    return out.same("PriorBox", arrays | dict(enumerate(values, 3)))


@writes("DetectionOutput")
def detection_output(out: Listing, layer: DetectionOutput) -> str:
    param = out.param.detection_output_param
    is_usual = param.share_location and not param.background_label_id and not param.variance_encoded_in_target
    is_centred = param.code_type == out.param.prior_box_param.CENTER_SIZE
    out.require(is_usual and is_centred and param.nms_param.eta == 1, "ncnn has only SSD's usual settings")
    limits = [ALL if count < 0 else count for count in (layer.candidates, param.keep_top_k)]
    *scores, priors = out.inputs()[:3]
    inputs = [name if len(out.shapes[name]) == 1 else out.add("Flatten", name) for name in scores]
    settings = dict(enumerate([param.num_classes, param.nms_param.nms_threshold, *limits, layer.floor]))
    return out.add("DetectionOutput", [*inputs, priors], settings)


@writes("GridDetection")
def grid_detection(out: Listing, layer: GridDetection) -> str:
    param, anchors = out.param.grid_detection_param, layer.anchors
    settings = dict(enumerate([param.num_classes, anchors.shape[1], param.confidence_threshold, param.nms_threshold]))
    if param.softmax:
        out.require((anchors == anchors[0]).all() and set(param.stride) == {1}, "ncnn's heads share their anchors")
        return out.same("YoloDetectionOutput", settings | {4: anchors[0].ravel().tolist()})
    mask = np.arange(anchors.size / 2).tolist()
    return out.same("Yolov3DetectionOutput", settings | {4: list(param.anchor), 5: mask, 6: list(param.stride)})


@writes("Yolo")
def yolo(out: Listing, layer: Yolo) -> str:
    """ncnn's own YOLO layers score boxes differently, so the head is spelled out."""
    head, (squashes, gain, bias) = layer.head, layer.head.terms()
    squashed = out.add("Scale", out.same("Sigmoid"), {0: head.channels, 1: 1}, gain * squashes, bias)
    y = out.add("Eltwise", [squashed, out.same("Scale", {0: head.channels}, gain * (1 - squashes))], {0: 1})
    if not head.param.softmax:
        return y
    sizes = [head.objectness + 1, head.param.classes] * len(head.mask)
    parts = out.several("Slice", y, {0: sizes}, len(sizes))
    return out.add("Concat", [out.add("Softmax", part) if i % 2 else part for i, part in enumerate(parts)])
