"""COCO's JSON files as labelled pictures, which are found where exporters put them."""

import json
import os
import re
from pathlib import Path

import numpy as np

from pycaffe_lite.data.coco import CocoSet, Id, JsonObject, Location
from pycaffe_lite.data.labelled import DataSet, Example, boxed, read_each, renumbered
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.wire import map_file

_FILE_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")')
# Roboflow's first category only names the set, and is the supercategory of the real ones.
_ROBOFLOW_ROOT = re.compile(
    rb'"id":\s*0,\s*"name":\s*("[^"]*"),\s*"supercategory":\s*"none"[^\]]*"supercategory":\s*\1'
)


def first_picture(path: Path) -> str | None:
    """Its name, found without parsing the file. None if this is not COCO's JSON."""
    match = _FILE_NAME.search(map_file(path, "a JSON file")) if path.stat().st_size else None
    return json.loads(match[1].decode(errors="replace"), strict=False).replace("\\", "/") if match else None


def pictures_folder(path: Path) -> Path:
    """Beside the file or its folder, perhaps named as the file ends: instances_val2017.json has val2017/."""
    name = first_picture(path)
    if name is None or os.path.isabs(name):
        return path.parent
    above = Path(os.path.normpath(path.parent / os.pardir))
    endings = path.stem.rpartition("_")[2], path.stem, ""
    roots = [root / inner for root in (path.parent, above) for inner in ("", "images", "JPEGImages", "data")]
    folders = [root / ending for ending in endings for root in roots]
    for folder in folders:
        if os.path.isfile(folder / name):
            return folder
    hint = "Put the pictures beside this file, or in a folder `images` beside it or beside its folder."
    raise CaffeError(f"its first picture, {name[:200]!r}, cannot be found.", where=path, hint=hint)


def read_coco_file(path: Path, folder: Path | None = None) -> tuple[list[Example], list[str]]:
    """The pictures, and the classes' names in the file's order."""
    coco = CocoSet(path.stem, Location(folder or pictures_folder(path), path))
    numbers = {key: number for number, key in enumerate(coco.category_ids)}
    by_picture: dict[Id, list[JsonObject]] = {picture.id: [] for picture in coco.pictures}
    for annotation in coco.annotations:
        by_picture[annotation["image_id"]].append(annotation)
    examples = []
    for picture in coco.pictures:
        own = by_picture[picture.id]
        corners = np.reshape([each["bbox"] for each in own], (-1, 4))
        corners[:, 2:] += corners[:, :2]
        classes, crowds = [numbers[each["category_id"]] for each in own], [each["iscrowd"] for each in own]
        examples.append(boxed(picture.path, classes, corners / (picture.size[::-1] * 2), crowds))
    return examples, coco.classes


def read_coco(files: dict[str, Path]) -> DataSet:
    """Takes each split's file. Classes are matched by name."""
    found = read_each(read_coco_file, files.values())
    names = list(dict.fromkeys(name for _, own in found for name in own))
    used = {own[number] for examples, own in found for example in examples for number in example.classes}
    if names[0] not in used and _ROBOFLOW_ROOT.search(map_file(next(iter(files.values())), "a JSON file")):
        del names[0]
    splits = {split: renumbered(examples, own, names) for split, (examples, own) in zip(files, found)}
    return DataSet("detect", names, splits, is_checked=True)
