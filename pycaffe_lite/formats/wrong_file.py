"""Telling weights, solver states, mean images and prototxts apart, since people give one in place of another."""

import contextlib
import itertools
import re

from google.protobuf.message import DecodeError

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats import wire
from pycaffe_lite.formats.files import HEAD_BYTES, is_text
from pycaffe_lite.formats.hdf5 import is_hdf5
from pycaffe_lite.support.paths import PathLike

WEIGHTS = "a weights file (.caffemodel)"

STATE = "a solver state (.solverstate)"

_BLOB = "a single array, such as a mean image (.binaryproto)"

_TEXT = "a text file, such as a prototxt"


_HINTS = {
    WEIGHTS: "To resume, give the .solverstate. To start afresh from these weights, use --weights.",
    STATE: "Give the .caffemodel that was saved with it, or resume from it with --snapshot.",
    _TEXT: "The arguments may be swapped: the prototxt is the model, and the .caffemodel its weights.",
}


def map_snapshot(path: PathLike, wanted: str) -> memoryview:
    """The bytes of a file that should be WEIGHTS or a STATE, unless it is plainly something else."""
    content = wire.map_file(path, wanted)
    if not is_hdf5(content) and (found := _kind_of(content)) and found != wanted:
        raise wrong_kind(path, found, wanted)
    return content


def wrong_kind(path: PathLike, found: str, wanted: str) -> CaffeError:
    return CaffeError(f"this is {found}, not {wanted}.", where=path, hint=_HINTS.get(found, ""))


def damaged(path: PathLike, wanted: str, error: Exception) -> CaffeError:
    message = f"this file is truncated or damaged, or is not {wanted}: {error}."
    return CaffeError(message, where=path, hint="Compare its size with the original's, and fetch it again.")


def _kind_of(content: memoryview) -> str | None:
    head = bytes(content[:HEAD_BYTES])
    if re.search(rb"[:{=]", head) and is_text(head):
        return _TEXT
    seen = set()
    with contextlib.suppress(DecodeError):
        for number, kind, _ in itertools.islice(wire.fields(content), 64):
            seen.add((number, kind))
    if (1, wire.VARINT) in seen and seen & {(2, wire.BYTES), (3, wire.BYTES)}:
        return STATE
    if seen & {(100, wire.BYTES), (2, wire.BYTES)}:
        return WEIGHTS
    return _BLOB if (5, wire.BYTES) in seen and seen & {(4, wire.VARINT), (7, wire.BYTES)} else None
