"""Data sets in COCO's JSON, and the names that Detectron knows them by."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.data import masks
from pycaffe_lite.data.images import read_size
from pycaffe_lite.data.labelled import WRONG_SIZE_HINT
from pycaffe_lite.data.lists import find_listed
from pycaffe_lite.data.masks import Mask
from pycaffe_lite.data.places import located
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.documents import parse_json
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
    masks: Sequence[Mask | None] = ()  # of those boxes


class CocoSet:
    """Everything in it is checked when it is opened. Classes count from 1, in the file's order of categories."""

    def __init__(self, name: str, location: Location, least_area: float = -1, with_masks: bool = False) -> None:
        self.name, self.path = name, find(location.annotations, what=f"data set {name!r}: the JSON file")
        self._folder, self._prefix = find(location.images, what=f"data set {name!r}: the folder"), location.prefix
        self.with_masks = with_masks
        content = self._parse()
        categories, images = self._by_id(content, "categories", "category"), self._by_id(content, "images", "image")
        self.category_ids = list(categories)
        self.classes = [str(each.get("name", key)) for key, each in categories.items()]
        self._known_ids = {"image_id": _by_any_spelling(images), "category_id": _by_any_spelling(categories)}
        self._found = {key: self._find(image) for key, image in images.items()}
        listed = self._listed(content, "annotations") if "annotations" in content else []
        self.annotations = list(map(self._checked, listed))  # only what scoring needs
        self.pictures = self._pictures(listed, least_area)

    def require_masks(self) -> None:
        if not self.with_masks:
            raise CaffeError("it was opened without its masks.", where=self.path, hint="Give CocoSet with_masks=True.")
        if not any(each["segmentation"] for each in self.annotations):
            hint = "For boxes alone, set MODEL.MASK_ON False."
            raise CaffeError("none of its annotations has a segmentation.", where=self.path, hint=hint)

    def _pictures(self, listed: list[JsonObject], least_area: float) -> list[Picture]:
        numbers = {key: number for number, key in enumerate(self.category_ids, 1)}
        rows: dict[Id, list[tuple[float, ...]]] = {key: [] for key in self._found}
        outlines: dict[Id, list[Mask | None]] = {key: [] for key in self._found}
        empty, maskless = [], []
        for annotation, checked in zip(listed, self.annotations):
            (x, y, w, h), (height, width) = checked["bbox"], self._found[checked["image_id"]][1]
            left, right = (min(max(side, 0), width - 1) for side in (x, x + max(0, w - 1)))
            top, bottom = (min(max(side, 0), height - 1) for side in (y, y + max(0, h - 1)))
            if right <= left or bottom <= top:
                empty.append(annotation.get("id"))
            elif not (checked["iscrowd"] or annotation.get("ignore") == 1 or checked["area"] < least_area):
                rows[checked["image_id"]].append((left, top, right, bottom, numbers[checked["category_id"]]))
                outlines[checked["image_id"]].append(checked.get("segmentation"))
                if self.with_masks and not checked["segmentation"]:
                    maskless.append(annotation.get("id"))
        self._warn(empty, "empty boxes will not be trained on")
        self._warn(maskless, "objects have no segmentation, and count only as boxes")
        return [
            Picture(key, *found, np.array(rows[key], np.float32).reshape(-1, 5), outlines[key])
            for key, found in self._found.items()
        ]

    def _warn(self, ids: list[object], problem: str) -> None:
        if ids:
            names = ", ".join(map(repr, ids[:_IDS_IN_A_WARNING])) + (", ..." if len(ids) > _IDS_IN_A_WARNING else "")
            logger.warning(f"{self.path}: {len(ids)} {problem}: annotation {names}")

    def _parse(self) -> JsonObject:
        content = parse_json(read_text(self.path), self.path, None if self.with_masks else _without_spare_masks)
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
                raise CaffeError(f"it is listed as {stated}, but {name!r} is {width}x{height}.", hint=WRONG_SIZE_HINT)
        return path, (height, width)

    def _checked(self, annotation: JsonObject) -> JsonObject:
        name = f"annotation {annotation.get('id')!r:.80}"
        checked: JsonObject = {"iscrowd": int(annotation.get("iscrowd") in (1, "1"))}
        for key, what in ("image_id", "images"), ("category_id", "categories"):
            given, known = annotation.get(key), self._known_ids[key]
            checked[key] = known.get(given, known.get(_spelling(given))) if isinstance(given, Id) else None
            if checked[key] is None:
                raise CaffeError(f"{name} has the {key} {given!r:.80}, which is not among the {what}.", where=self.path)
        size = self._found[checked["image_id"]][1]
        with located(f"{self.path}: {name}"):
            mask = masks.read_mask(annotation.get("segmentation"), size)
        box = _numbers(annotation.get("bbox") or (mask and masks.bounding_box(mask)))
        if len(box) != 4 or not math.isfinite(sum(box)):
            raise CaffeError(f"{name} needs a bbox of four finite numbers: x, y, width and height.", where=self.path)
        area = sum(_numbers([annotation.get("area")]))
        if not 0 < area < math.inf:
            area = masks.area(mask, size) if mask and self.with_masks else box[2] * box[3]
        return checked | {"bbox": box, "area": area} | ({"segmentation": mask} if self.with_masks else {})


def _spelling(key: Id) -> str:
    return str(key).removesuffix(".0")


def _by_any_spelling(ids: Iterable[Id]) -> dict[Id, Id]:
    """Some tools put an id in quotes in one place, and not in another."""
    return {_spelling(key): key for key in ids} | {key: key for key in ids}


def _numbers(values: Any) -> list[float]:
    """An empty list, unless they are all numbers."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return [float(value) for value in values]
    return []


def _without_spare_masks(item: JsonObject) -> JsonObject:
    if item.get("bbox"):
        item.pop("segmentation", None)  # most of a file, and of the memory that it would take
    return item
