"""How well a model's results agree with the labels."""

import dataclasses
import json
from collections.abc import Iterable, Iterator

import numpy as np

from pycaffe_lite.darknet.scoring import hit_overlaps
from pycaffe_lite.data.coco_scores import Annotations, score_coco
from pycaffe_lite.data.crop_sampling import coverage
from pycaffe_lite.data.labelled import Example
from pycaffe_lite.data.precision import split_by_class
from pycaffe_lite.data.yolo_labels import rows_of
from pycaffe_lite.vision.result import Result

LEAST_IOU = 0.5  # of a box that counts towards precision and recall
MOST_BOXES = 300  # of a picture
ClassScores = dict[str, float | None]  # None where there is nothing to measure


@dataclasses.dataclass
class Scores:
    """`metrics` has `accuracy` and, from six classes, `top5`; or `AP`, `AP50`, `AP75`, `precision` and `recall`."""

    pictures: int
    metrics: dict[str, float]
    classes: dict[str, ClassScores]  # by name
    # A row for each true class and a column for each answer. An extra column counts a model's other classes.
    confusion: list[list[int]] | None = None
    threshold: float | None = None  # the least score of the boxes that count towards precision and recall

    def __getitem__(self, metric: str) -> float:
        return self.metrics[metric]

    def to_json(self) -> str:
        rest = {key: value for key, value in vars(self).items() if value is not None and key != "metrics"}
        return json.dumps(self.metrics | rest)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def score_classes(results: Iterable[Result], examples: list[Example], names: list[str]) -> Scores:
    numbers, other = {name: number for number, name in enumerate(names)}, len(names)
    confusion, among_five = np.zeros((len(names), other + 1), int), 0
    for result, example in zip(results, examples):
        confusion[example.classes[0], numbers.get(result.labels[0], other)] += 1
        among_five += names[example.classes[0]] in result.labels[:5]
    metrics = {"accuracy": float(confusion.trace() / len(examples))}
    if len(names) > 5:
        metrics["top5"] = among_five / len(examples)
    classes: dict[str, ClassScores] = {
        name: {"pictures": int(true), "precision": _share(right, answered), "recall": _share(right, true)}
        for name, right, true, answered in zip(names, confusion.diagonal(), confusion.sum(1), confusion.sum(0))
    }
    shown = confusion if confusion[:, other].any() else confusion[:, :other]
    return Scores(len(examples), metrics, classes, confusion=shown.tolist())


def score_boxes(results: Iterable[Result], examples: list[Example], names: list[str], threshold: float) -> Scores:
    """Boxes of a model's other classes are left out."""
    numbers = {name: number for number, name in enumerate(names)}
    truths, found = [], []
    true, shown, right = np.zeros((3, len(names)), int)
    for image, (result, example) in enumerate(zip(results, examples), 1):
        corners = result.boxes
        assert corners is not None
        pixels, classes = np.array(result.size[::-1] * 2), np.array([numbers.get(name, -1) for name in result.labels])
        rows = np.column_stack([classes, result.scores, corners / pixels])[classes >= 0][:MOST_BOXES]
        found.append(_table(image, rows[:, 0], rows[:, 1], rows[:, 2:] * pixels))
        truths.append(_table(image, example.classes, example.difficult, example.boxes * pixels))
        rows = rows[rows[:, 1] >= threshold]
        is_hit = hit_overlaps(rows, rows_of(example), LEAST_IOU) > 0
        np.add.at(true, example.classes[~example.difficult], 1)
        np.add.at(shown, rows[is_hit | ~_on_difficult(rows, example), 0].astype(int), 1)
        np.add.at(right, rows[is_hit, 0].astype(int), 1)
    coco, precisions = score_coco(zip(_by_class(truths, len(names), "iscrowd"), _by_class(found, len(names), "score")))
    by_class: dict[str, ClassScores] = {
        name: {
            "boxes": int(true[i]),
            "AP": float(precisions[:, :, i].mean()) if true[i] else None,
            "AP50": float(precisions[0, :, i].mean()) if true[i] else None,
            "precision": _share(right[i], shown[i]),
            "recall": _share(right[i], true[i]),
        }
        for i, name in enumerate(names)
    }
    metrics = {key: coco[key] for key in ("AP", "AP50", "AP75")}
    for key in "precision", "recall":
        metrics[key] = float(np.mean([each[key] or 0 for each in by_class.values() if each["boxes"]]))
    return Scores(len(examples), metrics, by_class, threshold=threshold)


def _table(image: int, classes: np.ndarray, values: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Rows of a class, the picture's number, a value, and COCO's left, top, width and height."""
    sizes = corners[:, 2:] - corners[:, :2]
    return np.column_stack([classes, np.full(len(classes), image), values, corners[:, :2], sizes])


def _by_class(tables: list[np.ndarray], classes: int, key: str) -> Iterator[Annotations]:
    """With the values under `key`. A box takes far more memory in this form, so each class's are made in its turn."""
    rows, kind = np.concatenate(tables), float if key == "score" else int
    for own in split_by_class(rows[:, 1:], rows[:, 0], classes):
        yield [
            {"image_id": int(image), key: kind(value), "bbox": box, "area": box[2] * box[3]}
            for image, value, *box in own.tolist()
        ]


def _on_difficult(rows: np.ndarray, example: Example) -> np.ndarray:
    """As for COCO's crowds: the rows that lie mostly inside a difficult box of their class count neither way."""
    is_inside = coverage(rows[:, 2:].T[..., None], example.boxes[example.difficult].T[:, None]) > LEAST_IOU
    return (is_inside & (rows[:, :1] == example.classes[example.difficult])).any(1)
