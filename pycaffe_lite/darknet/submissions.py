"""The files of `detector valid`, in the forms that the benchmarks' own scripts read."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.paths import without_slashes

_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
COCO_IDS = [number for number in range(1, 91) if number not in _UNUSED_COCO_IDS]


class Boxes(NamedTuple):
    """A picture's."""

    path: Path
    size: tuple[int, ...]  # its height and width
    rows: np.ndarray  # class, score, left, top, right and bottom, in fractions of the picture

    def in_pixels(self, first: int = 0) -> Iterator[tuple[int, float, list[float]]]:
        """Each class, score and box, cut to the picture. Its pixels are numbered from `first`."""
        sides = np.tile(self.size[::-1], 2)
        corners = self.rows[:, 2:] * sides + first
        corners = np.hstack([np.maximum(corners[:, :2], first), np.minimum(corners[:, 2:], sides[2:])])
        return zip(self.rows[:, 0].astype(int).tolist(), self.rows[:, 1].tolist(), corners.tolist())


Files = Mapping[str, Iterable[str]]  # the lines of each. There may be millions, so they are made as they are written.


def _numbers(values: list[float], separator: str = " ") -> str:
    return separator.join(["%f"] * len(values)) % tuple(values)


def _json_array(records: Iterable[str]) -> Iterator[str]:
    yield "["
    for record, following in itertools.pairwise(itertools.chain(records, [""])):
        yield f"{record}," if following else record
    yield "]"


def _voc(pictures: list[Boxes], names: list[str], out: str) -> Files:
    paths = [(out or "comp4_det_test_") + without_slashes(name) + ".txt" for name in names]
    files: dict[str, list[str]] = {path: [] for path in paths}
    for picture in pictures:
        stem = picture.path.stem
        for label, score, box in picture.in_pixels(first=1):
            files[paths[label]].append(f"{stem} {_numbers([score, *box])}")
    return files


def _image_id(path: Path) -> int:
    if not (numbers := re.findall("[0-9]+", path.stem)):
        raise CaffeError("with eval=coco, a picture's name must hold its image_id, a number.", where=path)
    return int(numbers[-1])


def _coco(pictures: list[Boxes], names: list[str], out: str) -> Files:
    ids = COCO_IDS if len(names) <= len(COCO_IDS) else range(1, len(names) + 1)
    image_ids = [_image_id(picture.path) for picture in pictures]
    records = (
        f'{{"image_id": {image_id}, "category_id": {ids[label]}, {_placed([x1, y1, x2 - x1, y2 - y1], score)}}}'
        for picture, image_id in zip(pictures, image_ids)
        for label, score, (x1, y1, x2, y2) in picture.in_pixels()
    )
    return {f"{out or 'coco_results'}.json": _json_array(records)}


def _placed(box: list[float], score: float) -> str:
    return f'"bbox": [{_numbers(box, ", ")}], "score": {score:f}'


def _bdd(pictures: list[Boxes], names: list[str], out: str) -> Files:
    stems, categories = [json.dumps(picture.path.stem) for picture in pictures], list(map(json.dumps, names))
    records = (
        f'{{"name": {stem}, "category": {categories[label]}, {_placed(box, score)}}}'
        for picture, stem in zip(pictures, stems)
        for label, score, box in picture.in_pixels()
    )
    return {f"{out or 'bdd_results'}.json": _json_array(records)}


def _kitti(pictures: list[Boxes], names: list[str], out: str) -> Files:
    def lines(picture: Boxes) -> Iterator[str]:
        """The constants stand for what a flat box does not know, such as the object's distance."""
        for label, score, box in picture.in_pixels():
            yield f"{names[label]} -1 -1 -10 {_numbers(box)} -1 -1 -1 -1000 -1000 -1000 -10 {score:f}"

    return {f"{out or 'kitti_results'}/data/{picture.path.stem}.txt": lines(picture) for picture in pictures}


def _imagenet(pictures: list[Boxes], names: list[str], out: str) -> Files:
    lines = (
        f"{number} {label + 1} {_numbers([score, *box])}"
        for number, picture in enumerate(pictures, 1)
        for label, score, box in picture.in_pixels()
    )
    return {f"{out or 'imagenet-detection'}.txt": lines}


# By the .data file's `eval`. Each takes the pictures, the classes' names, and a name in place of its usual one.
FORMS: dict[str, Callable[[list[Boxes], list[str], str], Files]] = {
    "voc": _voc, "coco": _coco, "bdd": _bdd, "kitti": _kitti, "imagenet": _imagenet,
}  # fmt: skip
