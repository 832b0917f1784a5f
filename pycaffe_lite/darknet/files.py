"""What a Darknet .data file leads to: lists of pictures, class names, and label files."""

import os
import re
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.cfg import read_data
from pycaffe_lite.data.lists import find_listed, numbered_lines
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.support.paths import PathLike

_PICTURE_FOLDERS = "images", "JPEGImages", "raw"
_ROUNDING = 1e-3  # labelling tools overshoot the edge by this much
# A word is a run of digits or of letters, and a capital after a small letter starts another.
_WORD_EDGE = r"(?:(?<![^\W_])|(?![^\W_])|(?<=\d)(?!\d)|(?<!\d)(?=\d)|(?<=[a-z])(?=[A-Z]))"


def _spellings(value: str) -> list[str]:
    """A path as it is written, and then without a comment, quotes, a shell's escapes and Windows' separators."""
    bare = re.sub(r"\s+[#;].*", "", value).strip("\"'")
    return [value, bare, os.path.expanduser(bare.replace("\\ ", " ").replace("\\", "/"))]


class DataFile:
    """Paths are tried from the working directory, as in Darknet, and then from beside the file that names them."""

    def __init__(self, path: PathLike) -> None:
        self.options, self.folder = read_data(path), Path(path).parent
        self.options.require("tree" not in self.options, "a tree of classes is not supported.", "tree")

    def _find(self, name: str, folders: list[Path], what: str, where: str) -> Path:
        try:
            return find_listed(name, folders, what)
        except CaffeError as error:
            error.where = where
            raise

    def file(self, key: str) -> Path:
        names = _spellings(self.options.text(key))
        beside = self.folder / Path(names[-1]).name  # such as data/train.txt beside data/obj.data
        for path in filter(os.path.isfile, [*self._places(names), beside]):
            return path
        return self._find(names[-1], [self.folder], f"the {key} file", self.options.where(key))

    def _places(self, names: list[str]) -> list[Path]:
        return [folder / name for name in names for folder in (Path(), self.folder)]

    def _list_folders(self, path: Path) -> list[Path]:
        return [path.parent, self.folder, self.folder.resolve().parent]

    def pictures(self, key: str) -> list[Path]:
        path = self.file(key)
        folders = self._list_folders(path)
        return [self._find(name, folders, "picture", f"{path}:{number}") for number, name in numbered_lines(path)]

    def difficult(self, count: int, classes: int) -> list[np.ndarray] | None:
        """For each of the `count` valid pictures, the boxes that need not be found. Only their label files exist."""
        if "difficult" not in self.options:
            return None
        path = self.file("difficult")
        folders, pictures = [Path(), *self._list_folders(path)], []
        for _, name in numbered_lines(path):
            places = [folder / name.replace("\\", "/") for folder in folders]
            pictures.append(next((each for each in places if any(map(os.path.isfile, _label_files(each)))), places[0]))
        if len(pictures) != count:
            raise CaffeError(f"it has {len(pictures)} lines, and the valid list has {count}.", where=path)
        return read_boxes(pictures, classes)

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
        names = _spellings(self.options.text("backup", "backup"))
        for path in filter(os.path.isdir, self._places(names)):
            return path
        is_foreign = os.name != "nt" and re.match("[A-Za-z]:/", names[-1])
        self.options.require(not is_foreign, f"backup={names[0]} is on a Windows drive.", "backup")
        return self.folder / names[-1]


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
            warn_once(f"{where}: a box of no size is left out.")
    return np.array(rows, np.float32).reshape(-1, 5)


def _picture_boxes(picture: Path, classes: int) -> np.ndarray:
    candidates = _label_files(picture)
    for path in filter(os.path.isfile, candidates):
        return _read_labels(path, classes)
    hint = f"Looked for {' and '.join(map(str, candidates))}. For a picture without objects, make an empty file."
    raise CaffeError("this picture has no label file.", where=picture, hint=hint)


def read_boxes(pictures: list[Path], classes: int) -> list[np.ndarray]:
    """Each picture's rows of x, y, width, height and class. One error lists every bad label file."""
    boxes, errors = [], {}
    for picture in pictures:
        try:
            boxes.append(_picture_boxes(picture, classes))
        except CaffeError as error:
            errors[error.where] = error
    if len(errors) > 1:
        listed = "\n".join(map(str, errors.values()))
        raise CaffeError(f"{len(errors)} label files are missing or wrong:\n{listed}")
    if errors:
        raise errors.popitem()[1]
    return boxes


def _longest(found: list[str]) -> list[str]:
    return [name for name in found if not any(name in other for other in found if other != name)]


def _named_as_words(text: str, names: list[str]) -> list[str]:
    """Plurals count."""
    inside = (name for name in names if name in text)
    return _longest([name for name in inside if re.search(f"{_WORD_EDGE}{re.escape(name)}(e?s)?{_WORD_EDGE}", text)])


def class_of(picture: Path, names: list[str]) -> int:
    """The class whose name is a word of the path, in the nearest part that has any. Failing that, part of a word."""
    path, folder = picture.with_suffix(""), picture.parent.name
    found = next(filter(None, (_named_as_words(part, names) for part in reversed(path.parts))), [])
    if folder in names:
        # A number in a file's name is most likely its serial number.
        found = [folder] if folder in found else [folder, *(name for name in found if not name.isdigit())]
    if not found:
        found = _longest([name for name in names if name in str(path)])
        if len(found) == 1:
            warn_once(f"Some paths have {found[0]!r} only inside a longer word. As in Darknet, that is their class.")
    if len(found) > 1:
        raise CaffeError(f"this path names several classes: {', '.join(found)}.", where=picture)
    if not found:
        hint = "Put it in the file's or folder's name."
        raise CaffeError("this path holds no class's name.", where=picture, hint=hint)
    return names.index(found[0])
