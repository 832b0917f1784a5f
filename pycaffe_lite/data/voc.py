"""Pascal VOC's XML files, one for each picture, in VOC's own folders or as labelling tools leave them."""

import math
import os
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from pycaffe_lite.data.images import read_bytes, read_size
from pycaffe_lite.data.labelled import WRONG_SIZE_HINT, DataSet, Example, boxed, read_each, split_of
from pycaffe_lite.data.lists import numbered_lines
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.documents import parse_xml
from pycaffe_lite.support.log import warn_once

_SIDES = "xmin", "ymin", "xmax", "ymax"


class Annotation(NamedTuple):
    """One file, with its numbers as they are written."""

    filename: str
    size: tuple[int, int]  # height and width, or 0 if it does not say
    names: list[str]
    corners: np.ndarray  # rows of xmin, ymin, xmax and ymax. VOC counts pixels from 1, and includes the last.
    difficult: list[bool]


def read_annotation(path: Path) -> Annotation:
    root = parse_xml(read_bytes(path), path)
    if root.tag != "annotation":
        raise CaffeError(f"this is not a VOC file: it holds <{root.tag}>, not <annotation>.", where=path)

    def number(parent: ElementTree.Element, group: str, key: str, what: str, default: str = "") -> float:
        element = parent.find(group)  # a path with a slash takes ten times as long as its two steps
        text = ("" if element is None else element.findtext(key, "").strip()) or default
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise CaffeError(f"{what} needs a number for {group}/{key}, and has {text[:40]!r}.", where=path)
        return value

    names, corners, difficult = [], [], []
    for place, item in enumerate(root.findall("object"), 1):
        names.append(item.findtext("name", "").strip())
        xmin, ymin, xmax, ymax = (number(item, "bndbox", side, f"object {place}") for side in _SIDES)
        corners.append((xmin, ymin, xmax, ymax))
        difficult.append(item.findtext("difficult", "").strip().lower() in ("1", "true"))
        if not names[-1]:
            raise CaffeError(f"object {place} has no name.", where=path)
        if xmax < xmin or ymax < ymin:
            raise CaffeError(f"object {place} has its xmax or ymax before its xmin or ymin.", where=path)
    height, width = (int(number(root, "size", side, "the picture", "0")) for side in ("height", "width"))
    filename = PureWindowsPath(root.findtext("filename", "").strip()).name
    return Annotation(filename, (height, width), names, np.reshape(corners, (-1, 4)), difficult)


def read_voc(root: Path, files: list[Path], pictures: list[Path]) -> DataSet:
    """The XML files and the pictures may be anywhere under `root`. Classes are numbered in sorted order."""
    by_stem: dict[str, list[Path]] = {}
    for picture in pictures:
        if not any(part.startswith("Segmentation") for part in picture.relative_to(root).parts):
            by_stem.setdefault(picture.stem, []).append(picture)
    found = read_each(lambda file: _with_picture(file, by_stem, root), files)
    names = sorted({name for annotation, _ in found for name in annotation.names})
    numbers = {name: number for number, name in enumerate(names)}
    lists = {folder: _image_sets(folder) for folder in {file.parent.parent for file in files}}
    splits: dict[str, list[Example]] = {}
    for file, (annotation, picture) in zip(files, found):
        corners = (annotation.corners - (1, 1, 0, 0)) / (annotation.size[::-1] * 2)
        example = boxed(picture, [numbers[name] for name in annotation.names], corners, annotation.difficult)
        if len(example.boxes) < len(corners):
            warn_once(f"{file}: a box outside the picture is left out.")
        listed = lists[file.parent.parent]
        if split := listed.get(file.stem) if listed else split_of(picture, root):
            splits.setdefault(split, []).append(example)
    if not splits:
        raise CaffeError("the lists in ImageSets/Main name none of the XML files.", where=root)
    return DataSet("detect", names, splits, is_checked=True)


def _with_picture(file: Path, by_stem: dict[str, list[Path]], root: Path) -> tuple[Annotation, Path]:
    """The file's own name comes first, since renaming a pair of files leaves <filename> behind."""
    annotation = read_annotation(file)
    candidates = by_stem.get(file.stem) or by_stem.get(Path(annotation.filename).stem)
    if not candidates:
        raise CaffeError(f"there is no picture of its name under {root}.", where=file)

    def nearness(picture: Path) -> tuple[int, int, bool]:
        shared = len(Path(os.path.commonpath([picture.absolute(), file.absolute()])).parts)
        return shared, len(set(picture.parts) & set(file.parts)), picture.name == annotation.filename

    picture = max(candidates, key=nearness) if len(candidates) > 1 else candidates[0]
    height, width = read_size(picture)
    if all(annotation.size) and annotation.size != (height, width):
        message = f"it says {annotation.size[1]}x{annotation.size[0]}, but {picture} is {width}x{height}."
        raise CaffeError(message, where=file, hint=WRONG_SIZE_HINT)
    return annotation._replace(size=(height, width)), picture


def _image_sets(folder: Path) -> dict[str, str]:
    """The split of each name in VOC's lists."""
    splits: dict[str, str] = {}
    for name, split in ("trainval", "train"), ("train", "train"), ("test", "test"), ("val", "val"):
        path = folder / "ImageSets" / "Main" / f"{name}.txt"
        if path.is_file() and read_bytes(path).strip():
            splits |= {line: split for _, line in numbered_lines(path)}
    return splits
