"""Reading a net's outputs: one class for each kind of head."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.darknet.inference import NMS_THRESHOLD, BoxFinder
from pycaffe_lite.data import boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.usage import HEADS, NO_HEAD, rows_usage
from pycaffe_lite.tensor import Shape
from pycaffe_lite.vision.picture_net import PictureNet

SSD_COLUMNS = 7  # picture, class, score, and left, top, right and bottom as fractions of the input
RANKED_COLUMNS = 6  # ncnn's rows have no picture
ULTRALYTICS_NMS_THRESHOLD = 0.7
ULTRALYTICS_MOST_BOXES = 300
MOST_SCORE = 1.1  # a quantised head may round a score of 1 up
STRIP_PIXELS = 1 << 17  # of a mask at a time, so that their floats stay in the cache


class Found(NamedTuple):
    classes: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray | None = None  # in fractions of the picture
    masks: np.ndarray | None = None


def best_boxes(
    classes: np.ndarray, scores: np.ndarray, corners: np.ndarray, threshold: float,
    masks: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Found:  # fmt: skip
    """`masks` makes those of the boxes with the given indices, so that none is made for a box that is dropped."""
    order = np.argsort(-scores, kind="stable")[: (scores >= threshold).sum()]
    return Found(classes[order].astype(int), scores[order], corners[order], masks(order) if masks else None)


def best_classes(found: Found, count: int) -> Found:
    """Only those are sorted, and any that tie with the last of them."""
    place = max(0, len(found.scores) - count)
    (likely,) = np.nonzero(found.scores >= np.partition(found.scores, place)[place])
    order = likely[np.argsort(-found.scores[likely], kind="stable")[:count]]
    return Found(found.classes[order], found.scores[order])


class Head:
    task = "detect"
    threshold = 0.25  # the default
    background = -1
    classes: int | None = None

    def __init__(self, model: PictureNet) -> None:
        self.model, self.shape = model, model.output.shape
        self.setup()

    def setup(self) -> None:
        """Checks the output's shape, and counts the classes."""

    def require(self, condition: object, problem: str, hint: str) -> None:
        if not condition:
            raise CaffeError(f"blob {self.model.output} {problem}.", where=self.model.model, hint=hint)

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        """For one picture of the batch that has just run."""
        raise NotImplementedError


class Scores(Head):
    task = "classify"

    def setup(self) -> None:
        self.classes = self.model.output.count_from(1)
        fits = self.shape[:1] == self.model.input.shape[:1] and self.classes in self.shape[1:]
        hint = "Choose the blob of scores with --blob. For boxes, use `detect`."
        self.require(fits, "is not a row of scores for each picture", hint)

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        """Every class, in order of its number."""
        return Found(np.arange(output[number].size), output[number].flatten())


class Masks(Head):
    """A score for each class at each place. A class's score is the mean over the places where it wins.

    One channel holds the winners if the net has an ArgMax, and otherwise the scores of class 1 against the background.
    """

    task, threshold = "segment", 0.5

    def setup(self) -> None:
        self.has_winners = any(node.layer.type == "ArgMax" for node in self.model.net.plan.nodes)
        fits = len(self.shape) in (3, 4) and self.shape[0] == self.model.input.shape[0]
        self.require(fits, "is not a map of scores", "Choose that blob with --blob.")
        prepare = self.model.prepare
        is_whole = prepare.fit.endswith("stretch") and prepare.resized == prepare.size
        self.require(is_whole, "would not cover the picture", "Give fit='stretch', and the input's size as resize.")
        if len(self.shape) == 4 and self.shape[1] > 1:
            self.classes = self.shape[1]
        elif not self.has_winners:
            self.classes, self.background = 2, 0

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        winners, best = self._winners(output[number].reshape(-1, *output.shape[-2:]), threshold)
        nearest = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(winners.shape, picture)]
        classes = np.setdiff1d(winners[np.ix_(*map(np.unique, nearest))], self.background)
        scores = np.array([best[winners == each].mean() for each in classes])
        order = np.argsort(-scores, kind="stable")
        masks = (winners == classes[order, None, None]).take(nearest[1], 2).take(nearest[0], 1)
        return Found(classes[order], scores[order], masks=masks)

    def _winners(self, maps: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        if len(maps) > 1:
            return maps.argmax(0), maps.max(0)
        (values,) = maps
        if self.has_winners:
            return values.astype(int), np.ones_like(values)
        if values.min() < 0 or values.max() > 1:  # logits
            values = (1 + np.tanh(values / 2)) / 2
        return (values > threshold).astype(int), values


class Rows(Head):
    """Of a detection layer: SSD's, or one of ncnn's."""

    threshold = 0.5

    def setup(self) -> None:
        usage = rows_usage(self.model.net) | self.model.usage
        is_ranked = usage.get("head") == "rows" and self.shape[2:] == (RANKED_COLUMNS,)
        hint = "The net must end in a detection layer or a YOLO's head, or --blob must name one's top."
        self.require(is_ranked or _has_ssd_shape(self.shape), "does not hold boxes", hint)
        self.classes, self.background = usage.get("classes"), usage.get("background", -1)

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        rows = output[number] if output.ndim == 3 else output[0, 0, output[0, 0, :, 0] == number, 1:]
        rows = rows[rows[:, 0] >= 0]
        return best_boxes(rows[:, 0], rows[:, 1], self.model.prepare.to_picture(rows[:, 2:], picture), threshold)


class Darknet(Head):
    def setup(self) -> None:
        usage = self.model.usage
        fit = self.model.prepare.fit.removeprefix("darknet ")
        self.require(usage.get("darknet_heads"), "is not one of Darknet's heads", "Give the .cfg file.")
        try:
            self.finder = BoxFinder(usage["darknet_heads"], self.model.net)
        except (text_format.ParseError, UnicodeError) as error:
            raise CaffeError(f"its usage has a bad yolo_param: {error!a:.200}", where=self.model.model) from None
        self.finder.fit, self.classes = fit, self.finder.classes
        for name in self.finder.sections:
            if not self._is_as_described(name):
                message = f"its usage does not describe the head {self.model.net.blobs[name]}."
                raise CaffeError(message, where=self.model.model, hint="Convert the .cfg file again.")

    def _is_as_described(self, name: str) -> bool:
        shape, section = self.model.net.blobs[name].shape, self.finder.sections[name]
        if head := self.finder.heads.get(name):
            has_anchors = head.mask and max(head.mask) < len(head.anchors)
            return bool(has_anchors) and head.param.classes == self.classes and shape[1:-2] == (head.channels,)
        return shape[1:] == (section.size("side", 7) ** 2 * (self.finder.classes + 5 * section.size("num", 1)),)

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        rows = self.finder.find(picture, threshold, number)
        return Found(rows[:, 0].astype(int), rows[:, 1], rows[:, 2:])


class EndToEnd(Head):
    """YOLOv10 and YOLO26: rows of left, top, right and bottom in the input's pixels, a score and a class.

    In this and the other YOLOs' heads, the weights of a box's mask come last.
    """

    def setup(self) -> None:
        fits = self.shape[2:] == (6 + self.model.mask_weights,)
        self.require(fits, "is not rows of a box, a score and a class", "Choose another head.")
        self.classes = len(self.model.usage.get("labels", ())) or None

    def rows(self, output: np.ndarray, threshold: float) -> np.ndarray:
        return output[output[:, 4] >= threshold]

    def find(self, output: np.ndarray, number: int, picture: Shape, threshold: float) -> Found:
        rows, prepare, prototypes = self.rows(output[number], threshold), self.model.prepare, self.model.prototypes
        hint = "It may hold logits or key points, or be another kind of head."
        self.require(rows[:, 4].max(initial=0) <= MOST_SCORE, "has scores above 1", hint)
        corners = prepare.to_picture(rows[:, :4] / (prepare.size[::-1] * 2), picture)
        if not prototypes:
            return best_boxes(rows[:, 5], rows[:, 4], corners, threshold)

        def masks(kept: np.ndarray) -> np.ndarray:
            logits = np.tensordot(rows[kept, 6:], prototypes.read()[number], 1)
            return _masks_in_boxes(logits, prepare.to_picture(np.array([0, 0, 1, 1]), picture), corners[kept], picture)

        return best_boxes(rows[:, 5], rows[:, 4], corners, threshold, masks)


class YoloV8(EndToEnd):
    """Up to YOLO12: a column for each cell, of a centre and a size in the input's pixels, and the classes' scores."""

    def setup(self) -> None:
        self.classes = self.shape[1] - 4 - self.model.mask_weights if len(self.shape) == 3 else 0
        self.require(self.classes > 0, "is not YOLOv8's head", "Choose another head.")

    def rows(self, output: np.ndarray, threshold: float) -> np.ndarray:
        end = len(output) - self.model.mask_weights
        likely = output[:, output[4:end].max(0) > threshold]
        return _suppressed(likely[:4], likely[4:end], likely[end:], threshold, ULTRALYTICS_NMS_THRESHOLD)


class YoloV5(EndToEnd):
    """Up to YOLOv7: a row for each anchor, with an objectness between the box and the classes."""

    def setup(self) -> None:
        self.classes = self.shape[2] - 5 - self.model.mask_weights if len(self.shape) == 3 else 0
        self.require(self.classes > 0, "is not YOLOv5's head", "Choose another head.")

    def rows(self, output: np.ndarray, threshold: float) -> np.ndarray:
        likely, end = output[output[:, 4] > threshold].T, output.shape[1] - self.model.mask_weights
        return _suppressed(likely[:4], likely[5:end] * likely[4], likely[end:], threshold, NMS_THRESHOLD)


def _suppressed(
    places: np.ndarray, scores: np.ndarray, mask_weights: np.ndarray, threshold: float, overlap: float
) -> np.ndarray:
    """Each box has its best class only, and suppresses boxes of that class."""
    if not scores.size:
        return np.empty((0, 6 + len(mask_weights)), np.float32)
    corners, winners = boxes.from_centers(places[:2], places[2:]), scores.argmax(0)
    classes = np.unique(winners)
    scores = np.where(classes[:, None] == winners, scores.max(0), -np.inf)
    groups, kept = boxes.suppress(corners[:, None], scores, overlap, floor=threshold)
    rows = np.column_stack([corners[:, kept].T, scores[groups, kept], classes[groups], mask_weights[:, kept].T])
    return rows[np.argsort(-rows[:, 4], kind="stable")[:ULTRALYTICS_MOST_BOXES]]


def _masks_in_boxes(logits: np.ndarray, extent: np.ndarray, corners: np.ndarray, picture: Shape) -> np.ndarray:
    """Where each map, enlarged, is positive within its box. The maps' `extent` is in fractions of the picture too."""
    masks = np.zeros((len(logits), *picture), bool)
    for mask, values, box in zip(masks, logits, corners):
        left, top, right, bottom = np.ceil(box.clip(0, 1) * (picture[::-1] * 2)).astype(int)
        across = (np.arange(left, right) + 0.5) / picture[1]
        down = (np.arange(top, bottom) + 0.5) / picture[0]
        wide = _blend_rows(values.T, (across - extent[0]) / (extent[2] - extent[0])).T.copy()
        fractions, inside = (down - extent[1]) / (extent[3] - extent[1]), mask[top:bottom, left:right]
        step = 1 + STRIP_PIXELS // picture[1]
        for row in range(0, len(inside), step):
            inside[row : row + step] = _blend_rows(wide, fractions[row : row + step]) > 0
    return masks


def _blend_rows(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """A row for each fraction of the height, by linear interpolation."""
    share, row = np.modf((fractions * len(values) - 0.5).clip(0, len(values) - 1))
    upper, lower = values[row.astype(int)], values[np.ceil(row + share).astype(int)]
    return upper + (lower - upper) * share[:, None].astype(np.float32)


def _has_ssd_shape(shape: Shape) -> bool:
    return shape[:2] == (1, 1) and shape[3:] == (SSD_COLUMNS,)


_KINDS: dict[str, type[Head]] = dict(zip(HEADS, (Scores, Masks, Rows, Darknet, YoloV5, YoloV8, EndToEnd)))


def choose_head(model: PictureNet, task: str | None) -> Head:
    """By the task, by what the model says, and failing those by the output's shape."""
    name, shape = model.usage.get("head"), model.output.shape
    if task in ("classify", "segment"):
        return Scores(model) if task == "classify" else Masks(model)
    if name == NO_HEAD:
        hint = "Use the whole model. Or name an output with --blob, and its kind with --head."
        raise CaffeError("this model was cut short, before its heads.", where=model.model, hint=hint)
    if name and name not in _KINDS:
        raise CaffeError(f"a head of kind {name!r} cannot be read.", hint=f"The kinds are {', '.join(HEADS)}.")
    if name and task in (None, _KINDS[name].task):
        return _KINDS[name](model)
    if task == "detect" or rows_usage(model.net) or _has_ssd_shape(shape):
        return Rows(model)
    return Masks(model) if len(shape) == 4 and min(shape[2:]) > 1 else Scores(model)
