"""Average precision, by the rules of PASCAL VOC, SSD and Darknet. Detections come best first."""

import functools
from collections.abc import Callable

import numpy as np


def split_by_class(rows: np.ndarray, labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """Each class's rows, in their order."""
    ends = np.bincount(labels.astype(int), minlength=classes).cumsum()
    return np.split(rows[np.argsort(labels, kind="stable")], ends[:-1])


def first_finds(nearest: np.ndarray, is_close: np.ndarray) -> np.ndarray:
    """Which detections are hits: of those that are close to their `nearest` object, the first for each object."""
    is_hit, close = np.zeros(len(nearest), bool), np.flatnonzero(is_close)
    is_hit[close[np.unique(nearest[close], return_index=True)[1]]] = True
    return is_hit


def average_precision(
    is_hit: np.ndarray, truths: int, points: int = 0, interpolates: bool = True, recall_type: type = np.float64
) -> float:
    """One class's mean precision: at so many evenly spaced recalls, or else at all.

    To interpolate is to take the best precision at each recall or beyond.
    """
    hits = np.cumsum(is_hit)
    precision = hits / np.arange(1, len(is_hit) + 1)
    if interpolates:
        precision = np.maximum.accumulate(precision[::-1])[::-1]
    if not points:
        return float(precision @ is_hit / max(1, truths))
    ranks = np.searchsorted((hits / max(1, truths)).astype(recall_type), np.arange(points) / (points - 1))
    return float(np.append(precision, 0)[ranks].mean())


AP_VERSIONS: dict[str, Callable[[np.ndarray, int], float]] = {
    # VOC 2007's. In SSD's fork, a recall of 7 in 10 falls just short of 0.7.
    "11point": functools.partial(average_precision, points=11, recall_type=np.float32),
    "MaxIntegral": average_precision,  # VOC's from 2010 on
    "Integral": functools.partial(average_precision, interpolates=False),
}
