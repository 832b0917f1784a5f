"""Data sets in COCO's JSON, and the names that Detectron knows them by."""

import json
import math
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.data.images import read_size
from pycaffe_lite.data.lists import find_listed
from pycaffe_lite.data.places import located
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike, find

Id = int | float | str  # tables saved by pandas have 1.0 for 1
JsonObject = dict[str, Any]
_IDS_IN_A_WARNING = 20


class Location(NamedTuple):
    images: PathLike
    annotations: PathLike
    prefix: str = ""  # of each picture's file name


def _coco(folder: str, name: str, prefix: str = "") -> Location:
    return Location(f"coco/coco_{folder}", f"coco/annotations/{name}.json", prefix)


CATALOG = {
    "coco_2014_train": _coco("train2014", "instances_train2014"),
    **{f"coco_2014_{s}": _coco("val2014", f"instances_{s}2014") for s in ("val", "minival", "valminusminival")},
    **{f"coco_2015_{s}": _coco("test2015", f"image_info_{s}2015") for s in ("test", "test-dev")},
    **{f"coco_2017_{s}": _coco("test2015", f"image_info_{s}2017", "COCO_test2015_") for s in ("test", "test-dev")},
    **{f"coco_stuff_{s}": _coco(f"{s}2014", f"coco_stuff_{s}") for s in ("train", "val")},
    **{
        f"voc_{year}_{s}": Location(f"VOC{year}/JPEGImages", f"VOC{year}/annotations/voc_{year}_{s}.json")
        for year in (2007, 2012)
        for s in ("train", "val", "trainval", "test")
    },
    **{
        f"cityscapes_fine_instanceonly_seg_{s}": Location(
            "cityscapes/images", f"cityscapes/annotations/instancesonly_{kind}_{s}.json"
        )
        for s, kind in (("train", "gtFine"), ("val", "filtered_gtFine"), ("test", "gtFine"))
    },
}
DEFAULT_ROOT = Path("detectron/datasets/data")


def locate(name: str, given: Mapping[str, tuple[PathLike, PathLike]], root: PathLike = DEFAULT_ROOT) -> Location:
    """`given` has the (images, annotations) of the user's own sets."""
    if name in given:
        return Location(*given[name])
    hint = f"Say where it is with --dataset {name}=IMAGES,JSON"
    if name not in CATALOG:
        raise CaffeError(
            f"there is no data set {name!r}.", hint=f"{did_you_mean(name, [*given, *CATALOG])} {hint}".strip()
        )
    images, annotations, prefix = CATALOG[name]
    if not Path(root, annotations).exists():
        message = f"data set {name!r} needs {str(Path(root, annotations))!r}, which does not exist."
        raise CaffeError(message, hint=f"{hint}, or name Detectron's data folder with --data_dir.")
    return Location(Path(root, images), Path(root, annotations), prefix)


class Picture(NamedTuple):
    id: Id
    path: Path
    size: tuple[int, int]  # height, width
    boxes: np.ndarray  # rows of x1, y1, x2, y2 (inclusive) and class, without crowds


class CocoSet:
    """Everything in it is checked when it is opened. Classes count from 1, in the file's order of categories."""

    def __init__(self, name: str, location: Location, least_area: float = -1) -> None:
        self.name, self.path = name, find(location.annotations, what=f"data set {name!r}: the JSON file")
        self._folder, self._prefix = find(location.images, what=f"data set {name!r}: the folder"), location.prefix
        content = self._parse()
        categories, images = self._by_id(content, "categories", "category"), self._by_id(content, "images", "image")
        self.category_ids = list(categories)
        self.classes = [str(each.get("name", key)) for key, each in categories.items()]
        self._numbers = {key: number for number, key in enumerate(categories, 1)}
        found = {key: self._find(image) for key, image in images.items()}
        self.annotations: list[JsonObject] = []  # only what scoring needs
        rows: dict[Id, list[tuple[float, ...]]] = {key: [] for key in images}
        empty = []
        for annotation in self._listed(content, "annotations") if "annotations" in content else ():
            self.annotations.append(checked := self._checked(annotation, found))
            (x, y, w, h), (height, width) = checked["bbox"], found[checked["image_id"]][1]
            left, right = (min(max(side, 0), width - 1) for side in (x, x + max(0, w - 1)))
            top, bottom = (min(max(side, 0), height - 1) for side in (y, y + max(0, h - 1)))
            if right <= left or bottom <= top or checked["area"] <= 0:
                empty.append(annotation.get("id"))
            elif not (checked["iscrowd"] or annotation.get("ignore") == 1 or checked["area"] < least_area):
                rows[checked["image_id"]].append((left, top, right, bottom, self._numbers[checked["category_id"]]))
        if empty:
            names = ", ".join(map(repr, empty[:_IDS_IN_A_WARNING]))
            if len(empty) > _IDS_IN_A_WARNING:
                names += ", ..."
            logger.warning(f"{self.path}: {len(empty)} empty boxes will not be trained on: annotation {names}")
        self.pictures = [Picture(key, *found[key], np.array(rows[key], np.float32).reshape(-1, 5)) for key in images]

    def _parse(self) -> JsonObject:
        try:
            content = json.loads(read_text(self.path), object_hook=_without_masks)
        except (ValueError, RecursionError) as error:
            raise CaffeError(f"cannot read this JSON: {error}", where=self.path) from None
        return content if isinstance(content, dict) else {}

    def _listed(self, content: JsonObject, key: str) -> list[JsonObject]:
        items = content.get(key)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise CaffeError(f"this is not in COCO's format: it needs a list of {key}.", where=self.path)
        return items

    def _by_id(self, content: JsonObject, key: str, what: str) -> dict[Id, JsonObject]:
        items: dict[Id, JsonObject] = {}
        for item in self._listed(content, key):
            if not isinstance(item.get("id"), Id) or item["id"] in items:
                raise CaffeError(
                    f"each {what} needs an id of its own, but one has {item.get('id')!r:.80}.", where=self.path
                )
            items[item["id"]] = item
        if not items:
            raise CaffeError(f"it has no {key}.", where=self.path)
        return items

    def _find(self, image: JsonObject) -> tuple[Path, tuple[int, int]]:
        with located(f"{self.path}: image {image['id']!r}"):
            name = f"{self._prefix}{image.get('file_name')}"
            path = find_listed(str(self._folder / name), (), "picture")
            height, width = read_size(path)
            listed = [
                str(image.get(key) or side).removesuffix(".0") for key, side in (("width", width), ("height", height))
            ]
            if listed != [str(width), str(height)]:
                stated = "x".join(side[:20] for side in listed)
                hint = "Its boxes may be wrong too. Was it resized, or turned by its EXIF orientation, since labelling?"
                raise CaffeError(f"it is listed as {stated}, but {name!r} is {width}x{height}.", hint=hint)
        return path, (height, width)

    def _checked(self, annotation: JsonObject, images: Container[Id]) -> JsonObject:
        def error(problem: str) -> CaffeError:
            return CaffeError(f"annotation {annotation.get('id')!r:.80} {problem}.", where=self.path)

        for key, known, what in ("image_id", images, "images"), ("category_id", self._numbers, "categories"):
            if not isinstance(annotation.get(key), Id) or annotation[key] not in known:
                raise error(f"has the {key} {annotation.get(key)!r:.80}, which is not among the {what}")
        try:
            x, y, width, height = box = [float(value) for value in annotation["bbox"]]
            area = float(annotation.get("area", width * height))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise error("needs a bbox of four numbers: x, y, width and height") from None
        if not math.isfinite(x + y + width + height + area):
            raise error("has a bbox or an area that is not finite")
        ids = {key: annotation[key] for key in ("image_id", "category_id")}
        return {**ids, "bbox": box, "area": area, "iscrowd": int(annotation.get("iscrowd") in (1, "1"))}


def _without_masks(item: JsonObject) -> JsonObject:
    item.pop("segmentation", None)  # most of a file, and of the memory that it would take
    return item
