"""Scoring a detector's boxes as AlexeyAB's Darknet does. A row is a class, a score, left, top, right and bottom."""

from typing import NamedTuple

import numpy as np

from pycaffe_lite.data import boxes
from pycaffe_lite.data.precision import average_precision, first_finds, split_by_class

SCORING_THRESHOLD = 0.005


def truth_overlaps(corners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The IoU of each row of corners with each row of a label file."""
    return np.asarray(boxes.iou(*corners.T[..., None], *boxes.from_centers(truth.T[:2], truth.T[2:4])))


def _class_overlaps(rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return truth_overlaps(rows[:, 2:], truth) * (rows[:, :1] == truth[:, 4])


def hit_overlaps(rows: np.ndarray, truth: np.ndarray, least_iou: float) -> np.ndarray:
    """For rows, best first: the IoU of each that is the first to find the truth that it overlaps most, or else 0."""
    if not len(truth):
        return np.zeros(len(rows))
    overlaps = _class_overlaps(rows, truth)
    best = overlaps.max(1)
    return np.where(first_finds(overlaps.argmax(1), best > least_iou), best, 0)


def judged(rows: np.ndarray, truth: np.ndarray, least_iou: float, difficult: np.ndarray | None = None) -> np.ndarray:
    """A picture's rows as a class, a score and a hit's IoU. One that finds only a `difficult` object is left out."""
    if difficult is not None:
        is_true, is_difficult = ((_class_overlaps(rows, each) > least_iou).any(1) for each in (truth, difficult))
        rows = rows[is_true | ~is_difficult]
    return np.column_stack([rows[:, :2], hit_overlaps(rows, truth, least_iou)])


class Counts(NamedTuple):
    """Of the boxes above a threshold."""

    hits: int
    false_alarms: int
    misses: int
    mean_iou: float  # a false alarm counts as 0

    @property
    def precision(self) -> float:
        return self.hits / max(1, self.hits + self.false_alarms)

    @property
    def recall(self) -> float:
        return self.hits / max(1, self.hits + self.misses)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(1, 2 * self.hits + self.false_alarms + self.misses)


class Ranking:
    """The `judged` rows of all pictures, best first. `labels` has the class of each truth."""

    def __init__(self, rows: np.ndarray, labels: np.ndarray) -> None:
        self.rows, self.labels = rows[np.argsort(-rows[:, 1], kind="stable")], labels

    def by_class(self, classes: int) -> list["Ranking"]:
        rows = split_by_class(self.rows, self.rows[:, 0], classes)
        return list(map(Ranking, rows, split_by_class(self.labels, self.labels, classes)))

    def average_precisions(self, classes: int, points: int = 0) -> np.ndarray:
        """As in Darknet, a class that no picture shows scores 0."""
        parts = self.by_class(classes)
        return np.array([average_precision(part.rows[:, 2] > 0, len(part.labels), points) for part in parts])

    def counts(self, threshold: float) -> Counts:
        overlaps = self.rows[self.rows[:, 1] > threshold, 2]
        hits = int(np.count_nonzero(overlaps))
        return Counts(hits, len(overlaps) - hits, len(self.labels) - hits, overlaps.sum() / max(1, len(overlaps)))
