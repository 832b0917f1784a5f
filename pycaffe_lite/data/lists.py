"""Lists of labelled images, from a text file or from a folder of classes, and the ImageData layer's source."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.batches import Order, first_position
from pycaffe_lite.data.databases import backend_of
from pycaffe_lite.data.images import check_new_size, format_of, read_image, resize_image
from pycaffe_lite.data.places import located
from pycaffe_lite.data.prefetch import map_batch
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import find

_LABEL = re.compile(r"([+-]?[0-9]{1,10})(\.0*)?")


class Entry(NamedTuple):
    name: str
    label: int
    line: int  # 0 if it came from no list


def numbered_lines(path: Path, binary_hint: str = "") -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped. There is at least one."""
    text = read_text(path, binary_hint=binary_hint)
    if not text.strip():
        raise CaffeError("the list is empty.", where=path)
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            yield number, line


def columns(line: str) -> list[str]:
    """Tabs divide a line that has any, so that its names can hold spaces."""
    return [word.strip() for word in line.split("\t" if "\t" in line else None) if word.strip()]


def two_columns(path: Path, second: str) -> list[tuple[int, str, str]]:
    """Each line's number, its picture, and what `second` describes."""
    rows = []
    for number, line in numbered_lines(path):
        if len(words := columns(line)) != 2:
            hint = "Put a space between them, or a tab if they hold spaces."
            raise CaffeError(f"{line[:200]!r} is not a picture and {second}.", where=f"{path}:{number}", hint=hint)
        rows.append((number, words[0], words[1]))
    return rows


def find_listed(name: str, folders: Sequence[Path], what: str) -> Path:
    """`find` for a name in a list, where a backslash is no escape but most likely Windows' separator."""
    try:
        return find(name, folders, what)
    except CaffeError:
        if "\\" not in name:
            raise
        return find(name.replace("\\", "/"), folders, what)


def read_image_list(path: Path) -> list[Entry]:
    """Lines of `name label`. A name may hold spaces."""
    entries, unlabelled = [], []
    for number, line in numbered_lines(path):
        words = line.rsplit(None, 1)
        label = _LABEL.fullmatch(words[-1]) if len(words) == 2 else None
        if label and abs(int(label[1])) < 1 << 31:
            entries.append(Entry(words[0], int(label[1]), number))
        else:
            unlabelled.append(Entry(line, 0, number))
    if not entries and format_of(unlabelled[0].name):
        logger.warning(f"{path} has no labels, so every image gets label 0.")
        return unlabelled
    if unlabelled:
        raise CaffeError(
            f"{unlabelled[0].name[:200]!r} does not end with a whole number for a label.",
            where=f"{path}:{unlabelled[0].line}",
            hint="Each line is a file name, a space and a label, such as: cats/tom.jpg 3",
        )
    return entries


@contextlib.contextmanager
def explained_listing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CaffeError(f"cannot list {error.filename!r}: {error.strerror}.") from None


def read_class_folders(root: Path) -> tuple[list[Entry], list[str]]:
    """The pictures at any depth under each subfolder, and the subfolders' names, which are numbered in sorted order."""
    with explained_listing():
        folders = [path for path in root.iterdir() if path.is_dir() and not path.name.startswith(".")]
        classes = sorted(path.name for path in folders if not backend_of(path))  # an earlier run's output is no class
        entries = [
            Entry(name, label, 0) for label, folder in enumerate(classes) for name in listed_pictures(root, folder)
        ]
    if not entries:
        hint = "Put the pictures in one subfolder for each class, or give a list file."
        raise CaffeError("no subfolder holds a picture.", where=root, hint=hint)
    return entries, classes


def listed_pictures(root: Path, folder: str, is_wanted: Callable[[str], object] = format_of) -> Iterator[str]:
    with os.scandir(root / folder) as listing:
        found = sorted((file.name, file.is_dir(follow_symlinks=False)) for file in listing if file.name[0] != ".")
    for name, is_folder in found:
        if is_folder:
            yield from listed_pictures(root, f"{folder}/{name}", is_wanted)
        elif is_wanted(name):
            yield f"{folder}/{name}"


class ImageListSource:
    is_slow = True

    def __init__(
        self, path: Path, param: caffe_pb2.ImageDataParameter, transform: Transform, folders: Sequence[Path],
        entries: Sequence[Entry] = (),
    ) -> None:  # fmt: skip
        """`entries` are given if the list has another form than Caffe's."""
        check_new_size(param.new_height, param.new_width, "new_height and new_width")
        self.path, self.param, self.transform = path, param, transform
        self.folders = [*folders, path.parent]
        self.entries = entries or read_image_list(path)
        self._order = Order(len(self.entries), param.shuffle)
        channels, height, width = self._read(self.entries[0]).shape
        resized = (channels, param.new_height or height, param.new_width or width)
        shape = transform.output_shape(resized, self._locate(self.entries[0]))
        self.shapes = [(param.batch_size, *shape), (param.batch_size,)]

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        start = first_position(seed, index, self.param.batch_size, self.param.rand_skip)
        entries = [self.entries[self._order(seed, start + offset)] for offset in range(self.param.batch_size)]
        images = map_batch(self._load, entries)
        data = self.transform(images, len(entries), seed, index, lambda position: self._locate(entries[position]))
        return data, self.labels(entries)

    def labels(self, entries: Sequence[Entry]) -> np.ndarray:
        return np.array([entry.label for entry in entries], np.float32)

    def _read(self, entry: Entry) -> np.ndarray:
        with located(f"{self.path}:{entry.line}"):
            path = find_listed(self.param.root_folder + entry.name, self.folders, "image")
            return read_image(path, self.param.is_color)

    def _load(self, entry: Entry) -> np.ndarray:
        image = self._read(entry)
        return resize_image(image, self.param.new_height, self.param.new_width) if self.param.new_height else image

    def _locate(self, entry: Entry) -> str:
        return f"{self.path}:{entry.line}: {entry.name!r}"
