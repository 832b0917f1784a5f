"""What a Darknet net needs of pictures, and turning its heads' outputs into boxes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.darknet.batches import fitted_size
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.cfg import HEADS, Section, head_classes
from pycaffe_lite.data import boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.usage import DarknetHead, Usage
from pycaffe_lite.layers.detection.yolo import YOLO_POINTS, Head
from pycaffe_lite.net import Net
from pycaffe_lite.proto.caffe_pb2 import YoloParameter
from pycaffe_lite.support.finite import finite_results
from pycaffe_lite.tensor import Shape

NMS_THRESHOLD = 0.45


def head_sections(model: Builder) -> dict[str, Section]:
    """By their blobs' names."""
    heads = {model.blob(i): section for i, section in enumerate(model.sections) if section.kind in HEADS}
    if not heads:
        message = "this net has no [yolo], [region] or [detection] section, so it is not a detector."
        raise CaffeError(message, where=model.options.path, hint="Use `classify` or `classifier`.")
    first, *others = heads.values()
    for section in others:
        fits = head_classes(section) == head_classes(first)
        section.require(fits, f"has other classes than the head at {first.where('classes')}.", "classes")
    return heads


def last_head(model: Builder) -> Section:
    return [*head_sections(model).values()][-1]


def detector_fit(model: Builder, letterbox: bool = False) -> str:
    return "letterbox" if letterbox or model.options.flag("letter_box") or model.pjreddie else "stretch"


def describe_heads(model: Builder) -> dict[str, DarknetHead]:
    """All that decoding needs, in a form that another format can carry."""
    params = {layer.top[0]: str(layer.yolo_param) for layer in model.net.layer if layer.type == "Yolo"}
    return {
        name: {"kind": section.kind, "keys": section.values, "yolo_param": params.get(name, "")}
        for name, section in head_sections(model).items()
    }


def darknet_usage(model: Builder) -> Usage:
    """Empty unless the net takes pictures."""
    if not ("height" in model.options and "width" in model.options):
        return {}
    usage: Usage = {"rgb": True, "scale": [1 / 255], "fit": "darknet cover"}
    if any(section.kind in HEADS for section in model.sections):
        usage |= {"fit": f"darknet {detector_fit(model)}", "head": "darknet", "darknet_heads": describe_heads(model)}
    return usage


class _Candidates(NamedTuple):
    """The boxes whose confidence is above a threshold."""

    corners: np.ndarray  # (4, count)
    confidences: np.ndarray
    probabilities: np.ndarray  # (classes, count)


class BoxFinder:
    """Turns the heads' outputs into a picture's boxes."""

    def __init__(self, model: Builder | dict[str, DarknetHead], net: Net, letterbox: bool = False) -> None:
        self.net, self.input = net, net.blobs[net.inputs[0]]
        if isinstance(model, Builder):
            heads, self.sections, self.fit = describe_heads(model), head_sections(model), detector_fit(model, letterbox)
        else:
            heads, self.fit = model, "letterbox" if letterbox else "stretch"
            self.sections = {name: Section(head["kind"], Path(name), 0, head["keys"]) for name, head in heads.items()}
        params = {name: head["yolo_param"] for name, head in heads.items() if head["yolo_param"]}
        self.heads = {name: Head(text_format.Parse(text, YoloParameter())) for name, text in params.items()}
        last = [*self.sections.values()][-1]
        self.classes = head_classes(last)
        kind = last.choice("nms_kind", "default", ["default", "greedynms", "diounms"])
        last.require(kind != "diounms" or last.real("beta_nms", 0.6) == 0.6, "beta_nms must be 0.6.", "beta_nms")
        self.overlap = boxes.iou if kind == "default" else boxes.distance_iou

    def _anchor_candidates(self, name: str, image: int, threshold: float) -> _Candidates | None:
        """Few places pass the threshold, so only those are decoded."""
        head = self.heads[name]
        cells = head.by_anchor(self.net.blobs[name].read())[image].swapaxes(0, 1)
        confidence = cells[head.objectness]
        if head.param.gaussian:
            confidence = confidence * (1 - cells[1:8:2].mean(0))
        anchors, rows, columns = places = np.nonzero(finite_results(confidence) > threshold)
        if not len(anchors):
            return None
        values = cells[:, anchors, rows, columns]
        found = head.boxes(values, np.array(places), cells.shape[2:], self.input.shape[2:])
        if head.param.gaussian:
            point = self.sections[name].choice("yolo_point", "center", list(YOLO_POINTS))
            found[:2] += YOLO_POINTS[point] * found[2:]
        return _Candidates(boxes.from_centers(found[:2], found[2:]), confidence[places], values[head.objectness + 1 :])

    def _grid_candidates(self, name: str, image: int, threshold: float) -> _Candidates:
        """Of a [detection] section."""
        section = self.sections[name]
        side, count = section.size("side", 7), section.size("num", 1)
        ends = [side**2 * self.classes, side**2 * (self.classes + count)]
        probabilities, confidence, found = np.split(self.net.blobs[name].read()[image], ends)
        likely = np.flatnonzero(finite_results(confidence) > threshold)
        found, cells = found.reshape(-1, 4)[likely].T, likely // count
        centres = (found[:2] + np.divmod(cells, side)[::-1]) / side
        sizes = np.square(found[2:]) if section.flag("sqrt") else found[2:]
        corners = boxes.from_centers(centres, sizes.astype(float))
        return _Candidates(corners, confidence[likely], probabilities.reshape(side**2, -1)[cells].T)

    def _likely(self, picture: Shape, threshold: float, image: int) -> _Candidates:
        """Of all heads, with corners in fractions of the picture."""
        parts = [_Candidates(*(np.empty(shape, np.float32) for shape in ((4, 0), 0, (self.classes, 0))))]
        for name in self.sections:
            decode = self._anchor_candidates if name in self.heads else self._grid_candidates
            if part := decode(name, image, threshold):
                parts.append(part)
        corners, confidences, probabilities = (np.concatenate(each, axis=-1) for each in zip(*parts))
        size = self.input.shape[2:]
        height, width = fitted_size(picture, size, self.fit)
        filled = np.array([[width / size[1]], [height / size[0]]] * 2)
        return _Candidates((corners - (1 - filled) / 2) / filled, confidences, probabilities)

    def find(
        self, picture: Shape, threshold: float, image: int = 0, most_iou: float = NMS_THRESHOLD, by_pixels: bool = False
    ) -> np.ndarray:
        """After a pass: rows of class, score, left, top, right and bottom, in fractions of the picture. Best first.

        Suppression measures distances in those fractions too, unless it goes `by_pixels`.
        """
        sides, confidences, probabilities = self._likely(picture, threshold, image)
        score = probabilities * confidences
        if not score.size:
            return np.empty((0, 6))
        measured = sides * np.tile(picture[::-1], 2)[:, None] if by_pixels else sides
        labels, kept = boxes.suppress(measured[:, None], score, most_iou, floor=threshold, overlap=self.overlap)
        rows = np.column_stack([labels, score[labels, kept], sides[:, kept].T])
        return rows[np.argsort(-rows[:, 1], kind="stable")]

    def proposals(self, picture: Shape, threshold: float, most_iou: float) -> np.ndarray:
        """After a pass: rows of corners, chosen by their confidence alone."""
        sides, confidence, _ = self._likely(picture, threshold, 0)
        return sides[:, boxes.suppress(sides[:, None], confidence[None], most_iou)[1]].T
