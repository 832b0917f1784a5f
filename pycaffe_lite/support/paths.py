"""Finding the files that a config names, and naming new ones."""

import os
from collections.abc import Sequence
from pathlib import Path

from pycaffe_lite.errors import MissingFileError

PathLike = str | os.PathLike[str]


def without_slashes(name: str) -> str:
    """For a class, such as VOC's tv/monitor, that a file is named after."""
    return name.replace("/", "_").replace("\\", "_")


def find(name: PathLike, folders: Sequence[Path] = (), what: str = "file") -> Path:
    """Tries the working directory, as Caffe does, and then the folders of the configs that led here."""
    candidates = [Path(name), *(folder / name for folder in folders)]
    for candidate in candidates:
        if str(name) and os.path.exists(candidate):
            return candidate
    if any(character in str(name) for character in "\\\a\b\f\n\r\t\v"):
        hint = "In a prototxt a backslash starts an escape: write Windows paths with forward slashes."
    else:
        hint = "Looked for " + " and ".join(dict.fromkeys(repr(os.path.abspath(path)) for path in candidates)) + "."
    raise MissingFileError(f"{what} {str(name)!r} does not exist.", hint=hint)
