"""Labelled pictures, whichever files they were read from."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.errors import CaffeError

SPLITS = "train", "val", "test"
WRONG_SIZE_HINT = "Its boxes may be wrong too. Was it resized, or turned by its EXIF orientation, since labelling?"
_SPLIT_WORDS = {
    "train": "train", "training": "train", "trainval": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
Item = TypeVar("Item")
Read = TypeVar("Read")


class Example(NamedTuple):
    """`classes` has the picture's one class, or else each box's."""

    path: Path
    classes: np.ndarray
    boxes: np.ndarray  # rows of left, top, right and bottom, in fractions of the picture
    difficult: np.ndarray  # for each box, whether it need not be found: VOC's difficult objects and COCO's crowds


class DataSet(NamedTuple):
    task: str  # "classify" or "detect"
    names: list[str]  # of the classes, from 0
    splits: dict[str, list[Example]]  # by the names in SPLITS. A set that is not split is all "train".
    is_checked: bool = False  # whether its reader has opened every picture


def classified(path: Path, label: int) -> Example:
    return Example(path, np.array([label]), np.zeros((0, 4), np.float32), np.zeros(0, bool))


def boxed(path: Path, classes: ArrayLike, boxes: ArrayLike, difficult: ArrayLike = False) -> Example:
    """Boxes are cut to the picture, and those that then have no size are left out."""
    corners = np.reshape(boxes, (-1, 4)).clip(0, 1).astype(np.float32)
    kept = (corners[:, 2:] > corners[:, :2]).all(1)
    flags = np.broadcast_to(np.asarray(difficult, bool), len(corners))
    return Example(path, np.asarray(classes, int)[kept], corners[kept], flags[kept])


def renumbered(examples: Iterable[Example], names: Sequence[str], new_names: Sequence[str]) -> list[Example]:
    """Each class that is in use must be among the new names."""
    if list(names) == list(new_names):  # some may be repeated
        return list(examples)
    places = {name: number for number, name in enumerate(new_names)}
    numbers = np.array([places.get(name, -1) for name in names], int)
    return [example._replace(classes=numbers[example.classes]) for example in examples]


def split_named(name: str) -> str | None:
    """The split that a name such as `valid`, `seg_train` or `instances_val2017.json` stands for."""
    found = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return found.pop() if len(found) == 1 else None


def split_of(path: Path, root: Path) -> str:
    """By the nearest folder that names one, below `root`."""
    return next(filter(None, map(split_named, reversed(path.relative_to(root).parts[:-1]))), "train")


class BadFilesError(CaffeError):
    def __init__(self, errors: list[CaffeError], what: str) -> None:
        super().__init__(f"{len(errors)} {what} are missing or wrong:\n" + "\n".join(map(str, errors)))
        self.errors = errors


def read_each(read: Callable[[Item], Read], items: Iterable[Item], what: str = "label files") -> list[Read]:
    """One error lists every item that cannot be read, those of any `read_each` inside included."""
    results, errors = [], dict[str, CaffeError]()
    for item in items:
        try:
            results.append(read(item))
        except CaffeError as error:
            errors |= {str(each): each for each in (error.errors if isinstance(error, BadFilesError) else [error])}
    if len(errors) > 1:
        raise BadFilesError(list(errors.values()), what)
    if errors:
        raise errors.popitem()[1]
    return results
