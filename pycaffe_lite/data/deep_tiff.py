"""TIFF pictures with 16 to 64 bits a sample. Pillow cuts or refuses most kinds, so here it only decompresses."""

import io
import itertools
import math
import struct
from typing import TYPE_CHECKING

import numpy as np

from pycaffe_lite.data.image_metadata import upright

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Tags

MAX_BYTES = 1 << 31  # of the samples

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 256, 257, 258, 259, 262
_STRIP_OFFSETS, _ORIENTATION, _SAMPLES, _ROWS_PER_STRIP, _STRIP_SIZES = 273, 274, 277, 278, 279
_PLANAR, _PREDICTOR, _TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES, _FORMAT = 284, 317, 322, 323, 324, 325, 339
_UNCOMPRESSED = 1
_GREY, _RGB = 1, 2  # photometric interpretations
_SEPARATE_PLANES = 2
_INTEGER_DIFFERENCES, _FLOAT_DIFFERENCES = 2, 3  # predictors
_KINDS = {1: "u", 2: "i", 3: "f"}  # by sample format
_HEADER_SIZES = {b"II*\0": 8, b"MM\0*": 8, b"II+\0": 16}


def read_deep_tiff(content: bytes) -> np.ndarray | None:
    """Grey, RGB or RGBA (channels, height, width), or None for any other kind of picture."""
    if content[:4] not in _HEADER_SIZES:
        return None
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    tags, file = ImageFileDirectory_v2(content[: _HEADER_SIZES[content[:4]]]), io.BytesIO(content)
    file.seek(tags.next)
    tags.load(file)
    bits, photometric = tags.get(_BITS, [1])[0], tags.get(_PHOTOMETRIC, _GREY)
    if bits not in (16, 32, 64) or photometric not in (_GREY, _RGB):
        return None
    order = "<" if content.startswith(b"II") else ">"
    samples = _read_blocks(content, tags, np.dtype(f"{order}{_KINDS[tags.get(_FORMAT, [1])[0]]}{bits // 8}"))
    if len(samples) == 2:  # grey and alpha
        samples = samples[[0, 0, 0, 1]]
    return upright(samples[:4], tags.get(_ORIENTATION, 1))


def _read_blocks(content: bytes, tags: "Tags", dtype: np.dtype) -> np.ndarray:
    """A block is a tile or a strip, of one channel or of all."""
    shape = channels, height, width = tags.get(_SAMPLES, 1), tags[_HEIGHT], tags[_WIDTH]
    if _TILE_OFFSETS in tags:
        rows, columns, offsets, sizes = (tags[tag] for tag in (_TILE_HEIGHT, _TILE_WIDTH, _TILE_OFFSETS, _TILE_SIZES))
    else:
        rows, columns = min(tags.get(_ROWS_PER_STRIP, height), height), width
        offsets, sizes = tags[_STRIP_OFFSETS], tags[_STRIP_SIZES]
    depth = 1 if tags.get(_PLANAR) == _SEPARATE_PLANES else channels
    block_shape = depth, rows, columns
    if 0 in shape or math.prod(map(max, shape, block_shape)) * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"its {channels} x {height} x {width} samples must take from 1 byte to 2 GiB")
    starts = [range(0, length, step) for length, step in zip(shape, block_shape)]
    if math.prod(map(len, starts)) > min(len(offsets), len(sizes)):
        raise ValueError("some of its strips or tiles are missing")
    samples = np.empty(shape, dtype.newbyteorder("="))
    for (channel, top, left), offset, size in zip(itertools.product(*starts), offsets, sizes):
        target = samples[channel : channel + depth, top : top + rows, left : left + columns]
        row_bytes = columns * depth * dtype.itemsize
        block = _decompress(content[offset : offset + size], tags.get(_COMPRESSION, 1), target.shape[1], row_bytes)
        values = _undo_predictor(block, tags.get(_PREDICTOR, 1), depth, dtype)
        target[...] = values[:, : target.shape[2]].transpose(2, 0, 1)
    return samples


def _decompress(block: bytes, compression: int, rows: int, row_bytes: int) -> np.ndarray:
    """Rows of bytes, which Pillow takes for a TIFF of 8-bit grey."""
    from PIL.TiffImagePlugin import TiffImageFile

    if compression == _UNCOMPRESSED:
        return np.frombuffer(block, np.uint8, rows * row_bytes).reshape(rows, row_bytes)
    tags = {_WIDTH: row_bytes, _HEIGHT: rows, _BITS: 8, _COMPRESSION: compression, _PHOTOMETRIC: _GREY}
    tags |= {_STRIP_OFFSETS: 8, _ROWS_PER_STRIP: rows, _STRIP_SIZES: len(block)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())  # each is one uint32
    file = b"II*\0" + struct.pack("<I", 8 + len(block)) + block + struct.pack("<H", len(tags)) + entries + bytes(4)
    return np.asarray(TiffImageFile(io.BytesIO(file)))


def _undo_predictor(block: np.ndarray, predictor: int, depth: int, dtype: np.dtype) -> np.ndarray:
    """From rows of bytes to (rows, columns, depth)."""
    shape = len(block), -1, depth
    if predictor == _INTEGER_DIFFERENCES:
        unsigned = np.dtype(f"u{dtype.itemsize}")
        differences = block.view(unsigned.newbyteorder(dtype.byteorder)).reshape(shape)
        return differences.cumsum(1, unsigned).view(dtype.newbyteorder("="))
    if predictor == _FLOAT_DIFFERENCES:  # a row holds all the highest bytes, then all the next, and so on
        by_significance = block.reshape(shape).cumsum(1, np.uint8).reshape(len(block), dtype.itemsize, -1)
        return np.ascontiguousarray(by_significance.swapaxes(1, 2)).view(dtype.newbyteorder(">")).reshape(shape)
    return block.view(dtype).reshape(shape)
