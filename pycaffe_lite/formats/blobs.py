"""BlobProto to array and back. Floats cross as bytes: protobuf's repeated fields are thirty times slower."""

import math

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats import wire
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import MAX_AXES

_OLD_DIMS = 1, 2, 3, 4  # the numbers of the fields num, channels, height and width
_SHAPE = 7
_DATA, _DIFF = (5, 8, 10, 12), (6, 9, 11, 13)  # floats, doubles, and NVCaffe's element type and raw bytes
_RAW_TYPES: dict[int, str] = {caffe_pb2.DOUBLE: "<f8", caffe_pb2.FLOAT: "<f4", caffe_pb2.FLOAT16: "<f2"}


def blob_to_array(blob: caffe_pb2.BlobProto, diff: bool = False) -> np.ndarray:
    """A BlobProto's data, or its diff, as a new float32 array."""
    try:
        return decode_blob(memoryview(blob.SerializeToString()), diff).copy()
    except DecodeError as error:
        raise CaffeError(f"this BlobProto is not a whole array: {error}.") from None


def array_to_blob(array: np.ndarray, diff: np.ndarray | None = None) -> caffe_pb2.BlobProto:
    return caffe_pb2.BlobProto.FromString(b"".join(map(wire.to_bytes, encode_blob(array, diff))))


def read_blob_file(path: PathLike) -> np.ndarray:
    """The array in a .binaryproto file, such as a mean image, in its stored shape."""
    try:
        return decode_blob(wire.map_file(path, "a BlobProto"), allow_empty=False).copy()
    except DecodeError as error:
        hint = "This should be one array in a .binaryproto file, such as compute_image_mean writes."
        raise CaffeError(f"this file is damaged, or not a BlobProto: {error}.", where=path, hint=hint) from None


def write_blob_file(path: PathLike, array: np.ndarray) -> None:
    """Writes a .binaryproto file. Up to four axes go in the old fields, where readers of mean images look."""
    pieces = encode_blob(array)
    if array.ndim <= 4:
        num, channels, height, width = (1,) * (4 - array.ndim) + array.shape
        header = caffe_pb2.BlobProto(num=num, channels=channels, height=height, width=width)
        pieces = [header.SerializeToString(), *wire.nest(_DATA[0], [array])]
    with atomic_write(path) as temporary:
        wire.write_pieces(temporary, pieces)


def encode_blob(array: np.ndarray, diff: np.ndarray | None = None) -> list[wire.Piece]:
    array = np.asarray(array)
    pieces = wire.nest(_DATA[0], [array])
    if diff is not None:
        pieces += wire.nest(_DIFF[0], [np.asarray(diff)])
    return pieces + wire.nest(_SHAPE, [caffe_pb2.BlobShape(dim=array.shape).SerializeToString()])


def decode_blob(message: memoryview, diff: bool = False, allow_empty: bool = True) -> np.ndarray:
    """An encoded BlobProto as float32: a view of `message` if that is what it stores. Raises DecodeError."""
    floats, doubles, raw_type, raw = _DIFF if diff else _DATA
    numbers: dict[int, int] = {}
    parts: dict[int, memoryview] = {}
    for number, kind, value in wire.fields(message):
        is_values = number in (floats, doubles)
        if is_values and (number in parts or kind == (wire.FIXED32 if number == floats else wire.FIXED64)):
            # Values stored one by one, or in several runs. Protobuf packs them into one.
            blob = caffe_pb2.BlobProto.FromString(bytes(message))
            blob.DiscardUnknownFields()
            return decode_blob(memoryview(blob.SerializeToString()), diff, allow_empty)
        if kind == wire.VARINT:
            numbers[number] = wire.integer(value)
        elif kind == wire.BYTES and value:
            parts[number] = value

    stored = {doubles: "<f8", floats: "<f4", raw: _RAW_TYPES.get(numbers.get(raw_type, -1))}
    data, dtype = next(((parts[n], dtype) for n, dtype in stored.items() if n in parts), (memoryview(b""), "<f4"))
    if dtype is None or len(data) % np.dtype(dtype).itemsize:
        raise DecodeError("a blob's values are not whole floating-point numbers")
    values = np.frombuffer(data, dtype)
    if not values.size and not allow_empty:
        raise DecodeError("it holds no values")

    if numbers.keys() & set(_OLD_DIMS):
        shape = tuple(numbers.get(number, 0) for number in _OLD_DIMS)
    elif _SHAPE in parts:
        shape = tuple(caffe_pb2.BlobShape.FromString(bytes(parts[_SHAPE])).dim)
    else:
        shape = () if values.size == 1 else values.shape
    if len(shape) > MAX_AXES:
        raise DecodeError(f"a blob has {len(shape)} axes, and the limit is {MAX_AXES}")
    if min(shape, default=0) < 0 or math.prod(shape) != values.size or math.prod(filter(None, shape)) >> 56:
        raise DecodeError(f"a blob of shape {shape} holds {values.size} values")
    with np.errstate(all="ignore"):
        return values.astype(np.float32, copy=False).reshape(shape)
