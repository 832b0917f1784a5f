"""MNIST's IDX files, gzipped or not: a four-byte type, big-endian sizes, then the bytes."""

import gzip
import io
import math
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from pycaffe_lite.errors import CaffeError

MAX_BYTES = 1 << 31
_GZIP_MAGIC = b"\x1f\x8b"


def read_idx_pair(images_path: Path) -> tuple[np.ndarray, np.ndarray]:
    """uint8 images (count, 1, height, width), and the labels from the file that MNIST's naming puts beside them."""
    images = _read_idx(images_path, 3, "images")
    name = re.sub(r"images(.)idx3", r"labels\1idx1", images_path.name.removesuffix(".gz"))
    candidates = [images_path.with_name(name + suffix) for suffix in ("", ".gz")]
    labels_path = next(filter(os.path.isfile, candidates), None)
    if labels_path is None or name == images_path.name.removesuffix(".gz"):
        hint = "Name the two files as MNIST does: train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz."
        raise CaffeError("the labels of these images were not found beside them.", where=images_path, hint=hint)
    labels = _read_idx(labels_path, 1, "labels")
    if len(labels) != len(images):
        message = f"{len(images)} images, but {labels_path.name} has {len(labels)} labels."
        raise CaffeError(message, where=images_path, hint="The two files must come from the same set.")
    return images[:, None], labels


def _read_idx(path: Path, axes: int, what: str) -> np.ndarray:
    try:
        with open(path, "rb") as file:
            stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
            if stream.read(4) != bytes([0, 0, 8, axes]):
                hint = "A source is an LMDB or LevelDB folder, or a file like MNIST's train-images-idx3-ubyte.gz."
                raise CaffeError(f"this is not a database folder or an IDX file of {what}.", where=path, hint=hint)
            shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                problem = "is past the limit of 2 GiB" if size else "is empty"
                raise CaffeError(f"an IDX file of shape {shape} {problem}.", where=path)
            content = stream.read(size + 1)  # reaching the end makes gzip check its sum
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise CaffeError(f"the file is damaged or unreadable: {error}", where=path) from None
    if len(content) != size:
        problem = "is truncated" if len(content) < size else "is too long"
        raise CaffeError(f"the file {problem}: shape {shape} takes {size:,} bytes.", where=path)
    return np.frombuffer(content, np.uint8).reshape(shape)
