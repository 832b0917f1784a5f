"""What a Darknet .data file leads to: lists of pictures, class names, and label files."""

import os
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.cfg import read_data
from pycaffe_lite.data.lists import find_listed, numbered_lines
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

_PICTURE_FOLDERS = "images", "JPEGImages", "raw"
_ROUNDING = 1e-3  # labelling tools overshoot the edge by this much


class DataFile:
    """Paths are tried from the working directory, as in Darknet, and then from beside the file that names them."""

    def __init__(self, path: PathLike) -> None:
        self.options, self.folder = read_data(path), Path(path).parent

    def _find(self, name: str, folders: list[Path], what: str, where: str) -> Path:
        try:
            return find_listed(name, folders, what)
        except CaffeError as error:
            error.where = where
            raise

    def file(self, key: str) -> Path:
        name = self.options.text(key)
        beside = self.folder / Path(name.replace("\\", "/")).name  # such as data/train.txt beside data/obj.data
        if beside.is_file() and not os.path.exists(name) and not os.path.exists(self.folder / name):
            return beside
        return self._find(name, [self.folder], f"the {key} file", self.options.where(key))

    def pictures(self, key: str) -> list[Path]:
        path = self.file(key)
        folders = [path.parent, self.folder, self.folder.resolve().parent]
        return [self._find(name, folders, "picture", f"{path}:{number}") for number, name in numbered_lines(path)]

    def names(self, classes: int) -> list[str]:
        """Checks that the file agrees with the net's `classes`."""
        stated = self.options.integer("classes", classes)
        self.options.require(stated == classes, f"classes={stated}, but the cfg has {classes}.", "classes")
        key = "labels" if "labels" in self.options else "names"
        if key not in self.options:
            return list(map(str, range(classes)))
        names = [name for _, name in numbered_lines(self.file(key))]
        if len(names) != classes:
            raise CaffeError(f"it has {len(names)} names, and the cfg has {classes} classes.", where=self.file(key))
        return names

    @property
    def backup(self) -> Path:
        """The working directory's, if that exists, and otherwise one beside the .data file."""
        name = self.options.text("backup", "backup")
        return Path(name) if os.path.isdir(name) else self.folder / name


def _label_files(picture: Path) -> list[Path]:
    if picture.is_dir():
        raise CaffeError("this is a folder, where a list of pictures needs a file.", where=picture)
    beside = picture.with_suffix(".txt")
    parts = beside.absolute().parts
    places = [i for i, part in enumerate(parts[:-1]) if part in _PICTURE_FOLDERS]
    return [*(Path(*parts[:i], "labels", *parts[i + 1 :]) for i in reversed(places)), beside]


def _read_labels(path: Path, classes: int) -> np.ndarray:
    rows = []
    for number, line in enumerate(read_text(path, limit=1 << 24).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{path}:{number}"
        try:
            label, x, y, width, height = map(float, line.split())
        except ValueError:
            raise CaffeError(
                f"{line[:80]!r} is not five numbers.", where=where, hint="Write class x y width height."
            ) from None
        if not (0 <= label < classes and label.is_integer()):
            raise CaffeError(
                f"class {label:g} is not one of 0 to {classes - 1}.", where=where, hint="Classes count from 0."
            )
        if not all(0 <= value <= 1 + _ROUNDING for value in (x, y, width, height)):
            hint = "Give its centre and size as fractions of the picture, from 0 to 1, and not in pixels."
            raise CaffeError(f"the box {line.strip()[:80]!r} is out of range.", where=where, hint=hint)
        if width and height:
            rows.append((x, y, width, height, label))
        else:
            logger.warning(f"{where}: a box of no size is left out.")
    return np.array(rows, np.float32).reshape(-1, 5)


def read_boxes(picture: Path, classes: int) -> np.ndarray:
    """Rows of x, y, width, height and class."""
    candidates = _label_files(picture)
    for path in filter(os.path.isfile, candidates):
        return _read_labels(path, classes)
    hint = f"Looked for {' and '.join(map(str, candidates))}. For a picture without objects, make an empty file."
    raise CaffeError("this picture has no label file.", where=picture, hint=hint)


def class_of(picture: Path, names: list[str]) -> int:
    """The class whose name is in the path. The nearest part of the path that has any decides, and in it the longest."""
    for part in reversed(picture.with_suffix("").parts):
        found = [name for name in names if name in part]
        found = [name for name in found if not any(name in other for other in found if other != name)]
        if len(found) == 1:
            return names.index(found[0])
        if found:
            raise CaffeError(f"this path names several classes: {', '.join(found)}.", where=picture)
    raise CaffeError("this path holds no class's name.", where=picture, hint="Put it in the file's or folder's name.")
