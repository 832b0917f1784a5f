"""What a Darknet .data file leads to: lists of pictures, class names, and label files."""

import os
import re
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.cfg import read_data
from pycaffe_lite.data.lists import find_listed, numbered_lines
from pycaffe_lite.data.yolo_labels import label_files, read_boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.support.paths import PathLike

MOST_CLASSES = 1_000_000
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
            pictures.append(next((each for each in places if any(map(os.path.isfile, label_files(each)))), places[0]))
        if len(pictures) != count:
            raise CaffeError(f"it has {len(pictures)} lines, and the valid list has {count}.", where=path)
        return read_boxes(pictures, classes)

    @property
    def classes(self) -> int:
        """For when there is no net to take the count from."""
        count = self.options.size("classes")
        message = f"classes={count} is past the limit of {MOST_CLASSES:,}."
        self.options.require(count <= MOST_CLASSES, message, "classes")
        return count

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
        return self.output_folder("backup")

    def output_folder(self, key: str) -> Path:
        """For `backup` or `results`: the working directory's, if that exists, and otherwise one beside this file."""
        names = _spellings(self.options.text(key, key))
        for path in filter(os.path.isdir, self._places(names)):
            return path
        is_foreign = os.name != "nt" and re.match("[A-Za-z]:/", names[-1])
        self.options.require(not is_foreign, f"{key}={names[0]} is on a Windows drive.", key)
        return self.folder / names[-1]


def label_file_to_write(picture: Path) -> Path:
    """The one that training would read, or else a new one in the first place that exists."""
    places = label_files(picture)
    return next(filter(os.path.isfile, places), None) or next(path for path in places if path.parent.is_dir())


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
