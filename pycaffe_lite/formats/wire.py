"""Just enough of protobuf's wire format to move large arrays with no copy, and to skip any fork's fields unread."""

import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.support.paths import PathLike

VARINT, FIXED64, BYTES, GROUP_START, GROUP_END, FIXED32 = range(6)

# An encoded message is a list of pieces. An array stands for its values as float32, which are made only when written.
Piece = bytes | np.ndarray


def map_file(path: PathLike, wanted: str) -> memoryview:
    """A file's bytes, read on demand. `wanted` says what it should hold."""
    with open_input(path) as file:
        refuse_impostor(file.read(HEAD_BYTES), path, wanted)
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, wire type and bytes. Raises DecodeError."""
    at = groups = 0
    while at < len(message):
        tag, start = _read_varint(message, at)
        number, kind = tag >> 3, tag & 7
        groups += (kind == GROUP_START) - (kind == GROUP_END)
        if number == 0 or kind > FIXED32 or groups < 0:
            raise DecodeError("it holds bytes that are no protobuf field")
        if kind == VARINT:
            at = _read_varint(message, start)[1]
        elif kind == BYTES:
            size, start = _read_varint(message, start)
            at = start + size
        else:
            at = start + {FIXED64: 8, FIXED32: 4}.get(kind, 0)
        if at > len(message):
            raise DecodeError(f"it ends {at - len(message):,} bytes before the end of a field")
        if not groups and kind != GROUP_END:
            yield number, kind, message[start:at]
    if groups:
        raise DecodeError("it ends inside a field")


def integer(field: memoryview) -> int:
    """The signed value of a VARINT field."""
    value = _read_varint(field, 0)[0] % (1 << 64)
    return value - (value >> 63 << 64)


def nest(number: int, pieces: list[Piece]) -> list[Piece]:
    """The pieces as one BYTES field."""
    size = sum(len(piece) if isinstance(piece, bytes) else 4 * piece.size for piece in pieces)
    return [_varint(number << 3 | BYTES) + _varint(size), *pieces]


def to_bytes(piece: Piece) -> bytes | memoryview:
    return piece if isinstance(piece, bytes) else np.ascontiguousarray(piece, "<f4").ravel().view(np.uint8).data


def write_pieces(path: Path, pieces: Iterable[Piece]) -> None:
    with open(path, "wb") as file:
        file.writelines(map(to_bytes, pieces))


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise DecodeError("it ends inside a number" if len(message) < start + 10 else "it holds a number with no end")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])
