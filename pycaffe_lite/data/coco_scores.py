"""Scoring boxes and masks by COCO's rules."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from pycaffe_lite.errors import import_extra

METRICS = "AP", "AP50", "AP75", "APs", "APm", "APl"
OVERLAPS, RECALLS, AREAS = 10, 101, 4  # at which precision is measured
MOST_RESULTS = 100  # of a class in a picture
Annotations = list[dict[str, Any]]


def scoring_library() -> ModuleType:
    return import_extra("faster_coco_eval", "coco")


def score_coco(
    classes: Iterable[tuple[Annotations, Annotations]], kind: str = "bbox"
) -> tuple[dict[str, float], np.ndarray]:
    """The METRICS, and the precisions by overlap, recall and class, which are -1 for a class with no true object.

    Takes each class's truths and results. Each has an `area`, and a whole number for its `image_id`. For the `kind`
    "segm", masks are in run lengths. The library gets a class at a time, since it keeps tables for every pair of a
    picture and a class.
    """
    tables, has_results = [], False
    for truths, results in classes:
        tables.append(_precisions(truths, results, kind) if truths else np.full((OVERLAPS, RECALLS, AREAS), -1.0))
        has_results |= bool(results)
    whole, *by_area = np.stack(tables, axis=-1).transpose(2, 0, 1, 3)
    parts = whole, whole[0], whole[5], *by_area  # the overlaps rise from 0.5 in steps of 0.05
    means = [float(part[part >= 0].mean()) if (part >= 0).any() else -1.0 for part in parts]
    return dict(zip(METRICS, means)) if has_results else dict.fromkeys(METRICS, 0.0), whole


def _precisions(truths: Annotations, results: Annotations, kind: str) -> np.ndarray:
    """Of one class, by overlap, recall and range of areas."""
    library = scoring_library()
    sizes = {each["image_id"]: each["segmentation"]["size"] if kind == "segm" else (1, 1) for each in truths + results}
    images = [{"id": key, "height": height, "width": width} for key, (height, width) in sizes.items()]

    def indexed(items: Annotations) -> object:
        # The library takes the id 0 for no match.
        numbered = [item | {"id": number, "category_id": 1} for number, item in enumerate(items, 1)]
        return library.COCO({"images": images, "categories": [{"id": 1}], "annotations": numbered})

    scorer = library.COCOeval_faster(indexed(truths), indexed(results), kind, print_function=lambda *_: None)
    scorer.params.maxDets = [MOST_RESULTS]
    scorer.rle_iou_max_workers = 1  # handing a picture's masks to a thread takes longer than comparing them
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][:, :, 0, :, 0]
