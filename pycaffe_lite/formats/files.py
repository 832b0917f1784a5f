"""Opening users' files, and recognising what else they may have been given in a file's place."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.paths import PathLike, find

HEAD_BYTES = 1024

_IMPOSTORS = [
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)", "a web page (HTML)", "Download the raw file again."),
    (rb"PK\x03\x04", "a zip archive (or a PyTorch checkpoint, which is one)", "Unpack or convert it first."),
    (rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]", "an archive", "Unpack it first."),
    (rb"\x93NUMPY", "a NumPy .npy file", "Read it with numpy.load."),
]


@contextlib.contextmanager
def open_input(path: PathLike) -> Iterator[BinaryIO]:
    """Opens a file for reading bytes, and turns the system's errors into ours."""
    if not os.path.isfile(path) and find(path).is_dir():
        raise CaffeError("this is a folder, where a file is needed.", where=os.fspath(path))
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise CaffeError(f"cannot read this file: {error.strerror or error}.", where=os.fspath(path)) from None


def refuse_impostor(head: bytes, path: PathLike, wanted: str) -> None:
    """Raises if a file's first bytes show a failed download or an archive. `wanted` is what it should have been."""
    if not head:
        raise CaffeError(f"this file is empty, but should hold {wanted}.", where=path, hint="Fetch or save it again.")
    for pattern, found, hint in _IMPOSTORS:
        if re.match(pattern, head):
            raise CaffeError(f"this is {found}, not {wanted}.", where=path, hint=hint)


def is_text(head: bytes) -> bool:
    """Whether a file's first bytes are free of the control characters that any binary format has."""
    return not re.search(rb"[\0-\x08\x0e-\x1f]", head)
