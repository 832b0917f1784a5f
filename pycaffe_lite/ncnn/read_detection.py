"""ncnn's detection layers, as ours."""

from pycaffe_lite.ncnn.graph import SEVERAL, Fields, Graph, reads, reshaped
from pycaffe_lite.ncnn.param import Line


@reads("PriorBox", range(14), inputs=(2, 2))
def prior_box(graph: Graph, line: Line) -> None:
    ratios, flip = line.reals(2), bool(line.whole(7, 1))
    every = [1.0, *ratios, *(1 / ratio for ratio in ratios if flip and ratio)]
    line.require(len({round(ratio, 5) for ratio in every}) == len(every), f"ratios {ratios} give one box twice.")
    variances = [line.real(key, default) for key, default in zip(range(3, 7), (0.1, 0.1, 0.2, 0.2))]
    settings = {"min_size": line.reals(0), "max_size": line.reals(1), "aspect_ratio": ratios, "variance": variances}
    sizes = {"img_w": line.whole(9), "img_h": line.whole(10), "step_w": line.real(11), "step_h": line.real(12)}
    flags = {"flip": flip, "clip": bool(line.whole(8)), "offset": line.real(13)}
    graph.same("PriorBox", prior_box_param=settings | flags | {key: size for key, size in sizes.items() if size > 0})


@reads("DetectionOutput", range(9), inputs=(3, 3))
def detection_output(graph: Graph, line: Line) -> None:
    settings = {
        "num_classes": line.positive(0),
        "nms_param": {"nms_threshold": line.real(1, 0.05), "top_k": line.whole(2, 300)},
        "keep_top_k": line.whole(3, 100),
        "confidence_threshold": line.real(4, 0.5),
    }
    graph.same("DetectionOutput", detection_output_param={"code_type": "CENTER_SIZE", "ranked_rows": True, **settings})


@reads("YoloDetectionOutput Yolov3DetectionOutput", range(7), inputs=SEVERAL)
def yolo(graph: Graph, line: Line) -> None:
    count, heads, sides = line.positive(1, 5), len(line.inputs), line.reals(4)
    line.require(2 * count <= len(sides), f"it has {len(sides) // 2} anchors, for {count} boxes a cell.")
    is_old = line.type == "YoloDetectionOutput"
    mask, strides = ([*range(count)] * heads, [1] * heads) if is_old else (line.reals(5), line.reals(6))
    fits = len(mask) >= count * heads and all(0 <= index < len(sides) // 2 for index in mask)
    line.require(fits, f"its mask must name {count} of its anchors for each input.")
    settings: Fields = {
        "num_classes": line.whole(0, 20),
        "anchor": [sides[2 * int(index) + side] for index in mask[: count * heads] for side in (0, 1)],
        "confidence_threshold": line.real(2, 0.01),
        "nms_threshold": line.real(3, 0.45),
    }
    graph.same("GridDetection", grid_detection_param={"stride": strides[:heads], "softmax": is_old, **settings})


@reads("Proposal", range(6), inputs=(3, 3), outputs=(1, 2))
def proposal(graph: Graph, line: Line) -> None:
    """Its anchors are fixed. Ours come as rows that begin with their image's index."""
    defaults = {"feat_stride": 16, "base_size": 16, "pre_nms_topn": 6000, "post_nms_topn": 300}
    settings: Fields = {name: line.whole(key, default) for key, (name, default) in enumerate(defaults.items())}
    settings |= {"nms_thresh": line.real(4, 0.7), "min_size": line.whole(5, 16), "plain_overlap": True}
    rows, scores = graph.fresh("rows"), graph.fresh("scores")
    anchors = {"ratio": [0.5, 1, 2], "scale": [8, 16, 32]}
    graph.add("Proposal", line.inputs, [rows, scores][: len(line.outputs)], proposal_param=settings | anchors)
    corners = graph.step("Cut", rows, cut_param={"axis": [1], "start": [1], "end": [5]})
    for source, name, width in zip((corners, scores), line.outputs, (4, 1)):
        graph.add("Reshape", [source], [name], **reshaped(1, -1, 1, width, axis=0))


@reads("ROIPooling PSROIPooling", range(4), inputs=(2, 2))
def region_pooling(graph: Graph, line: Line) -> None:
    """ncnn pools one region of each image. Ours begins with its image's index."""
    images, corners = graph.with_one_batch(line.inputs)
    corners = graph.step("Reshape", corners, **reshaped(4))
    column = graph.step("Cut", corners, cut_param={"axis": [1], "start": [0], "end": [1]})
    ones = graph.step("Power", column, power_param={"power": 0})
    indices = graph.step("CumSum", ones, cum_sum_param={"axis": 0, "exclusive": True})
    bottoms = [images, graph.step("Concat", [indices, corners])]
    if line.type == "ROIPooling":
        settings = {"pooled_w": line.whole(0), "pooled_h": line.whole(1), "spatial_scale": line.real(2, 1)}
        graph.finish("ROIPooling", bottoms, roi_pooling_param=settings)
    else:
        line.require(line.whole(0, 7) == line.whole(1, 7), "only a square grid is supported.")
        settings = {"group_size": line.whole(0, 7), "spatial_scale": line.real(2, 0.0625), "output_dim": line.whole(3)}
        graph.finish("PSROIPooling", bottoms, psroi_pooling_param=settings)
