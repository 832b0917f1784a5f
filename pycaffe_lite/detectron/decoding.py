"""From a net's outputs to rows of x1, y1, x2, y2, score and class, and to masks, in the original picture's pixels."""

import numpy as np

from pycaffe_lite.data import boxes
from pycaffe_lite.detectron.config import Config
from pycaffe_lite.detectron.model import Size
from pycaffe_lite.detectron.retinanet import anchor_sizes
from pycaffe_lite.layers.detection.anchor_targets import retinanet_anchors
from pycaffe_lite.net import Net
from pycaffe_lite.support.finite import finite_results


def region_detections(config: Config, net: Net, size: Size, factor: float) -> np.ndarray:
    """By class, and then in the order of the regions."""
    rois, scores, offsets = (net.blobs[name].read() for name in ("rois", "cls_prob", "bbox_pred"))
    scores, regions = finite_results(scores).T[1:], rois[:, 1:].T[:, None] / np.float32(factor)
    if config["TEST.BBOX_REG"]:
        offsets = offsets.T.reshape(offsets.shape[1] // 4, 4, -1)[1:].swapaxes(0, 1)
        offsets = offsets / np.array(config["MODEL.BBOX_REG_WEIGHTS"], np.float32).reshape(4, 1, 1)
        regions = boxes.decode_regions(regions, offsets, config["BBOX_XFORM_CLIP"])
        boxes.clip(regions, size[1] - 1, size[0] - 1)
    classes, kept = boxes.suppress_regions(regions, scores, config["TEST.NMS"], floor=config["TEST.SCORE_THRESH"])
    corners = np.broadcast_to(regions, (4, *scores.shape))[:, classes, kept]
    rows = np.column_stack([*corners, scores[classes, kept], classes + 1])[np.lexsort((kept, classes))]
    if 0 < (most := config["TEST.DETECTIONS_PER_IM"]) < len(rows):
        rows = rows[rows[:, 4] >= np.sort(rows[:, 4])[-most]]
    return rows.astype(np.float32)


def anchor_detections(config: Config, net: Net, size: Size, factor: float) -> np.ndarray:
    """RetinaNet's: by class, and then by falling score."""
    levels = range(config["FPN.RPN_MIN_LEVEL"], config["FPN.RPN_MAX_LEVEL"] + 1)
    found = np.concatenate([_best_anchors(config, net, level) for level in levels], 1)
    found[:4] /= np.float32(factor)
    boxes.clip(found[:4], size[1] - 1, size[0] - 1)
    by_class = np.where(found[5] == np.unique(found[5])[:, None], found[4], -np.inf)
    rows = found.T[boxes.suppress_regions(found[:4, None], by_class, config["TEST.NMS"])[1]]
    return rows[np.sort(np.argsort(-rows[:, 4], kind="stable")[: config.number("TEST.DETECTIONS_PER_IM") or None])]


def _best_anchors(config: Config, net: Net, level: int) -> np.ndarray:
    """As (6, count), in the resized picture. The coarsest level has no threshold, so that something is always found."""
    names = f"retnet_cls_prob_fpn{level}", f"retnet_bbox_pred_fpn{level}"
    scores, offsets = (net.blobs[name].read()[0].transpose(1, 2, 0) for name in names)
    shape = *scores.shape[:2], offsets.shape[2] // 4, config["MODEL.NUM_CLASSES"] - 1
    scores = finite_results(scores).ravel()
    best = np.flatnonzero(scores > (config["RETINANET.INFERENCE_TH"] if level < config["FPN.RPN_MAX_LEVEL"] else 0))
    if len(best) > (most := config.number("RETINANET.PRE_NMS_TOP_N", 1)):
        best = best[np.argpartition(-scores[best], most)[:most]]
    rows, columns, kinds, classes = np.unravel_index(best, shape)
    stride, ratios = 2**level, config.numbers("RETINANET.ASPECT_RATIOS")
    anchors = retinanet_anchors(stride, ratios, anchor_sizes(config, level))
    regions = anchors[:, kinds] + stride * np.array([columns, rows] * 2, np.float32)
    if config["TEST.BBOX_REG"]:
        moves = offsets.reshape(*shape[:3], 4)[rows, columns, kinds].T
        regions = boxes.decode_regions(regions, moves, config["BBOX_XFORM_CLIP"])
    return np.vstack([regions, scores[best], classes + 1], dtype=np.float32)


def paste_mask(cells: np.ndarray, box: np.ndarray, size: Size, threshold: float) -> np.ndarray:
    """The picture's pixels that a box's square of probabilities covers. It fades out over a border of one cell."""
    side, mask = len(cells), np.zeros(size, bool)
    centre, half = (box[2:4] + box[:2]) / 2, (box[2:4] - box[:2]) / 2 * ((side + 2) / side)
    starts, ends = (centre - half).astype(int).tolist(), (centre + half).astype(int).tolist()
    (columns, across), (rows, down) = map(_resizing, starts, ends, size[::-1], [side] * 2)
    mask[rows, columns] = down @ finite_results(cells) @ across.T > threshold
    return mask


def _resizing(first: int, last: int, length: int, cells: int) -> tuple[slice, np.ndarray]:
    """Along one axis: the pixels from `first` to `last` that are in the picture, and their weights on the cells."""
    pixels = np.arange(max(first, 0), max(0, min(last + 1, length)))
    places = (pixels - first + 0.5) * (cells + 2) / max(last - first + 1, 1) - 1.5
    weights = np.maximum(0, 1 - abs(places[:, None] - np.arange(cells))).astype(np.float32)
    return slice(max(first, 0), max(first, 0) + len(pixels)), weights
