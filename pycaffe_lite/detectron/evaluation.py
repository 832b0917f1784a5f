"""Running a trained model over a data set, and scoring it by COCO's rules."""

import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.coco import CocoSet, Id, JsonObject, Picture
from pycaffe_lite.data.coco_scores import Annotations, score_coco, scoring_library
from pycaffe_lite.data.images import read_image
from pycaffe_lite.data.masks import RunLengths, area, encode, rectangle, run_lengths
from pycaffe_lite.data.prefetch import parallel_map
from pycaffe_lite.detectron.checkpoints import output_folder
from pycaffe_lite.detectron.classes import class_numbers
from pycaffe_lite.detectron.inference import ObjectFinder, Prepared
from pycaffe_lite.detectron.pickles import write_pickle
from pycaffe_lite.formats.atomic import check_writable, write_file
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger

MASK_PREFIX = "mask "
_Places = defaultdict[int, defaultdict[int, list[int]]]  # the numbers of the rows found, by class and then by picture


class _Found(NamedTuple):
    rows: np.ndarray
    masks: list[RunLengths]  # of those rows


def evaluate(finder: ObjectFinder, dataset: CocoSet) -> dict[str, float]:
    """Writes the detections, and returns COCO's metrics if the set has annotations. Ranks share the pictures.

    The names of the masks' metrics start with MASK_PREFIX. A set without masks has only the boxes'.
    """
    config, folder = finder.config, output_folder(finder.config, "test", [dataset.name])
    numbers = class_numbers(dataset, config, finder.classes)
    if dataset.annotations or finder.has_masks:
        scoring_library()
    check_writable(folder)
    found = _find_all(finder, dataset)
    if ranks.rank:
        return {}
    places = _places(found)
    content = _tables(found, places, numbers) | {"cfg": config.to_yaml(tagged=True)}
    write_pickle(folder / "detections.pkl", content, keep_old=True)
    boxes, masks = _results(dataset, found, places, numbers)
    for name, results in ({"bbox": boxes} | ({"segmentations": masks} if finder.has_masks else {})).items():
        write_file(folder / f"{name}_{dataset.name}_results.json", json.dumps(results).encode(), keep_old=True)
    logger.info(f"Wrote {len(boxes)} detections to {folder}")
    metrics = _score(dataset, dataset.annotations, boxes, "bbox") if dataset.annotations else {}
    if finder.has_masks and any(each.get("segmentation") for each in dataset.annotations):
        metrics |= _score(dataset, _true_masks(dataset), masks, "segm", MASK_PREFIX)
    return metrics


def _find_all(finder: ObjectFinder, dataset: CocoSet) -> list[_Found]:
    def prepare(picture: Picture) -> Prepared:
        return finder.prepare(read_image(picture.path))

    own, found = dataset.pictures[ranks.rank :: ranks.size], []
    for prepared in parallel_map(prepare, own, 1):
        rows = finder.find(prepared)
        found.append(_Found(rows, list(map(encode, finder.masks(prepared, rows))) if finder.has_masks else []))
        if len(found) % 100 == 1:
            logger.info(f"Testing on {dataset.name}: picture {len(found)} of {len(own)}")
    by_rank = ranks.gather("testing", found)
    return [by_rank[i % ranks.size][i // ranks.size] for i in range(len(dataset.pictures))]


def _places(found: list[_Found]) -> _Places:
    places: _Places = defaultdict(lambda: defaultdict(list))
    for picture, each in enumerate(found):
        for row, number in enumerate(each.rows[:, 5].astype(int).tolist()):
            places[number][picture].append(row)
    return places


def _tables(found: list[_Found], places: _Places, numbers: np.ndarray) -> dict[str, object]:
    """Detectron's, with a list for each class, and in that an entry for each picture."""
    all_boxes, all_masks, no_boxes = [], [], found[0].rows[:0, :5]
    for number in numbers.tolist():
        boxes: list[object] = [no_boxes if number else []] * len(found)
        masks: list[list[RunLengths]] = [[]] * len(found)
        for picture, rows in places[number].items():
            each = found[picture]
            boxes[picture], masks[picture] = each.rows[rows, :5], [each.masks[row] for row in rows if each.masks]
        all_boxes.append(boxes)
        all_masks.append(masks)
    return {"all_boxes": all_boxes, "all_segms": all_masks, "all_keyps": [[[]] * len(found)] * len(numbers)}


def _results(
    dataset: CocoSet, found: list[_Found], places: _Places, numbers: np.ndarray
) -> tuple[Annotations, Annotations]:
    """The boxes and the masks in COCO's form, by category."""
    boxes, masks = Annotations(), Annotations()
    for category, number in zip(dataset.category_ids, numbers[1:].tolist()):
        for picture, rows in places[number].items():
            each = found[picture]
            for row in rows:
                x1, y1, x2, y2, score, _ = each.rows[row].tolist()
                result = {"image_id": dataset.pictures[picture].id, "category_id": category, "score": score}
                boxes.append({**result, "bbox": [x1, y1, x2 - x1 + 1, y2 - y1 + 1]})
                if each.masks:
                    masks.append({**result, "segmentation": each.masks[row]})
    return boxes, masks


def _true_masks(dataset: CocoSet) -> Annotations:
    """An object without a mask becomes a crowd that fills its box, so that it counts neither way."""
    sizes, truths = {picture.id: picture.size for picture in dataset.pictures}, []
    for each in dataset.annotations:
        mask, size = each["segmentation"], sizes[each["image_id"]]
        encoded = run_lengths(mask or rectangle(each["bbox"], size), size)
        truths.append(each | {"segmentation": encoded, "iscrowd": each["iscrowd"] if mask else 1})
    return truths


def _area(item: JsonObject) -> float:
    """A true object states its own."""
    if "area" in item:
        return item["area"]
    if "bbox" in item:
        return item["bbox"][2] * item["bbox"][3]
    return area(item["segmentation"], item["segmentation"]["size"])


def _score(
    dataset: CocoSet, truths: Annotations, results: Annotations, kind: str, prefix: str = ""
) -> dict[str, float]:
    images = {picture.id: number for number, picture in enumerate(dataset.pictures, 1)}
    by_category: dict[Id, tuple[Annotations, Annotations]] = {key: ([], []) for key in dataset.category_ids}
    for each in truths:
        by_category[each["category_id"]][0].append(each)
    for each in results:
        by_category[each["category_id"]][1].append(each)

    def renumbered(items: Annotations) -> Annotations:
        return [item | {"image_id": images[item["image_id"]], "area": _area(item)} for item in items]

    metrics, by_class = score_coco(((renumbered(true), renumbered(own)) for true, own in by_category.values()), kind)
    for name, precisions in zip(dataset.classes, np.moveaxis(by_class, 2, 0)):
        if precisions.min() >= 0:  # it has a true object
            logger.info(f"{name}: {prefix}AP {precisions.mean():.4f}, AP50 {precisions[0].mean():.4f}")
    return {prefix + name: value for name, value in metrics.items()}
