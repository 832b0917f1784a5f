"""The arrays of a .bin file, which has no header and no names."""

import os

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats import wire
from pycaffe_lite.ncnn.param import MAGIC, Line
from pycaffe_lite.support.paths import PathLike

FLOAT32, FLOAT16, INT8 = 0, 0x01306B47, 0x000D4B38
TYPES = {FLOAT32: "<f4", 0x0002C056: "<f4", FLOAT16: "<f2", INT8: "i1"}  # any other tag is followed by a table
_MISMATCH = "Use the .bin that was written with this .param, and check that it is whole."


class Mismatch(CaffeError):
    """The two files disagree, whatever the input's size."""


class Arrays:
    """Reads a .bin from front to back. Without a file, every array is ones that take no memory."""

    def __init__(self, path: PathLike | None) -> None:
        self.path, self.offset = path, 0
        self.content = memoryview(b"")
        if path is not None and not (
            os.path.isfile(path) and os.path.getsize(path) == 0
        ):  # a graph may have no weights
            self.content = wire.map_file(path, "ncnn weights (.bin)")
        if self.content[: len(MAGIC)] == MAGIC.encode():
            raise CaffeError("this is an ncnn graph (.param), not its weights (.bin).", where=path)

    def raw(self, line: Line, count: int, dtype: str = "<f4") -> np.ndarray:
        line.require(0 < count < 1 << 31, f"its settings ask for an array of {count:,} values.")
        if self.path is None:
            return np.broadcast_to(np.float32(1), count)
        start, size = self.offset, count * np.dtype(dtype).itemsize
        if start + size > len(self.content):
            message = f"it needs {size:,} bytes from byte {start:,} on, but {self.path} has only {len(self.content):,}."
            raise Mismatch(message, where=line.label, hint=_MISMATCH)
        self.offset, self.last = start + size + -size % 4, line
        return np.frombuffer(self.content, dtype, count, start)

    def tagged(self, line: Line, count: int, allow_int8: bool = False) -> np.ndarray:
        if self.path is None:
            return self.raw(line, count)
        tag = int(self.raw(line, 1, "<u4")[0])
        line.require(
            tag != INT8 or allow_int8, f"its weights in {self.path} are int8, but it has no scales.", _MISMATCH
        )
        return self.raw(line, count, TYPES[tag]) if tag in TYPES else self.raw(line, 256)[self.raw(line, count, "u1")]

    def require_end(self) -> None:
        if self.offset < len(self.content):
            last = f", which end with layer {self.last.name!r}," if self.offset else ""
            message = f"it has {len(self.content):,} bytes, but the graph's weights{last} take {self.offset:,}."
            raise Mismatch(message, where=self.path, hint=_MISMATCH)


def encode(array: np.ndarray, tag: int | None = None) -> bytes:
    """Without a tag, the array is raw."""
    content = array.astype(TYPES[tag or FLOAT32]).tobytes()
    return (b"" if tag is None else tag.to_bytes(4, "little")) + content + bytes(-len(content) % 4)
