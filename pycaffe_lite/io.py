"""pycaffe's helpers for getting arrays into and out of messages, and pictures into a net."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.data import splines
from pycaffe_lite.data.images import MAX_FILE_BYTES, MAX_PIXELS, decode_samples, read_bytes
from pycaffe_lite.data.records import datum_image
from pycaffe_lite.errors import CaffeError, MissingFileError, did_you_mean
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array
from pycaffe_lite.kernels.pixel_grid import pixel_centres
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

Size = Sequence[int] | np.ndarray  # height and width

_BORDER_MODES = "constant", "edge", "symmetric", "reflect", "wrap"  # as in numpy.pad
_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])  # scikit-image's weights for red, green and blue


class ShapeError(CaffeError, ValueError):
    """Scripts catch the ValueError that pycaffe raises."""


class PictureError(CaffeError, OSError):
    """Scripts skip the pictures that raise an IOError."""


class MissingPictureError(PictureError, FileNotFoundError):
    pass


def blobproto_to_array(blob: caffe_pb2.BlobProto, return_diff: bool = False) -> np.ndarray:
    """A BlobProto's data, or its diff, as float64."""
    try:
        array = blob_to_array(blob, diff=return_diff)
    except CaffeError as error:
        raise ShapeError(error.message, hint=error.hint) from None
    if array.ndim == 1 and not blob.shape.dim:
        raise ShapeError(f"this BlobProto has {array.size} values and no shape.")
    return array.astype(np.float64)


def array_to_blobproto(arr: np.ndarray, diff: np.ndarray | None = None) -> caffe_pb2.BlobProto:
    return array_to_blob(arr, diff)


def arraylist_to_blobprotovector_str(arraylist: Iterable[np.ndarray]) -> bytes:
    return caffe_pb2.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(str: bytes) -> list[np.ndarray]:
    try:
        return [blobproto_to_array(blob) for blob in caffe_pb2.BlobProtoVector.FromString(str).blobs]
    except DecodeError:
        raise CaffeError("these bytes are not a serialized BlobProtoVector.") from None


def array_to_datum(arr: np.ndarray, label: int | None = None) -> caffe_pb2.Datum:
    """A Datum of a (channels, height, width) array: bytes if it is uint8, and floats otherwise."""
    if arr.ndim != 3:
        raise ShapeError(f"a Datum holds (channels, height, width), but the array has shape {arr.shape}.")
    datum = caffe_pb2.Datum(channels=arr.shape[0], height=arr.shape[1], width=arr.shape[2], label=label)
    if arr.dtype == np.uint8:
        datum.data = arr.tobytes()
    else:
        datum.float_data.extend(arr.astype(float).ravel().tolist())
    return datum


def datum_to_array(datum: caffe_pb2.Datum) -> np.ndarray:
    """A Datum's (channels, height, width) values, as uint8 or float64. An encoded picture is decoded to BGR."""
    image = datum_image(datum, color=None, where="")
    return image.astype(np.uint8 if image.dtype == np.uint8 else np.float64)


class Transformer:
    """Turns a (height, width, channels) picture into a net's input, and back. `inputs` maps names to blob shapes."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, np.ndarray] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: np.ndarray) -> np.ndarray:
        """Resizes, transposes, swaps channels, and gives (x * raw_scale - mean) * input_scale."""
        shape = self._shape(in_)
        x = np.asarray(data)
        x = x.astype(np.float32) if x.shape[:2] == shape[2:] else resize_image(x, shape[2:])
        try:
            if in_ in self.transpose:
                x = x.transpose(self.transpose[in_])
            if in_ in self.channel_swap:
                x = x[list(self.channel_swap[in_])]
            x *= self.raw_scale.get(in_, 1)
            x -= self.mean.get(in_, 0)
        except (IndexError, ValueError):
            raise ShapeError(
                f"a picture of shape {np.shape(data)} does not fit input {in_!r} {shape}.",
                hint=f"Give (height, width, {shape[1]}), and call set_transpose({in_!r}, (2, 0, 1)) first.",
            ) from None
        x *= self.input_scale.get(in_, 1)
        return x

    def deprocess(self, in_: str, data: np.ndarray) -> np.ndarray:
        """Undoes `preprocess`, but for the resizing."""
        self._shape(in_)
        x = data[0] if data.ndim == 4 and len(data) == 1 else data
        x = x / self.input_scale.get(in_, 1)
        x += self.mean.get(in_, 0)
        x /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            x = x[np.argsort(self.channel_swap[in_])]
        return x.transpose(np.argsort(self.transpose[in_])) if in_ in self.transpose else x.squeeze()

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """(2, 0, 1) puts channels first."""
        self.transpose[in_] = _checked_order(order, len(self._shape(in_)) - 1, f"axes of a sample of {in_!r}")

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """(2, 1, 0) turns RGB into BGR. It applies after the transpose."""
        self.channel_swap[in_] = _checked_order(order, self._shape(in_)[1], f"channels of {in_!r}")

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """The factor before the mean is taken away: 255 for a net trained on bytes."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_input_scale(self, in_: str, scale: float) -> None:
        """The factor after the mean is taken away."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def set_mean(self, in_: str, mean: np.ndarray) -> None:
        """One value a channel, or a (channels, height, width) picture, which is resized to the input if need be."""
        channels, *size = self._shape(in_)[1:]
        given = np.asarray(mean)
        mean = given[:, None, None] if given.ndim == 1 else given[None] if given.ndim == 2 else given
        if mean.ndim != 3 or len(mean) not in (channels, 1 if given.ndim > 1 else channels):
            raise ShapeError(
                f"a mean of shape {given.shape} does not fit input {in_!r} {self._shape(in_)}.",
                hint=f"Give shape ({channels},) or ({channels}, height, width). From a mean file's array, take [0].",
            )
        if given.ndim > 1 and list(mean.shape[1:]) != size:
            mean = resize_image(mean.transpose(1, 2, 0), size).transpose(2, 0, 1)
        self.mean[in_] = mean

    def _shape(self, in_: str) -> tuple[int, ...]:
        if in_ not in self.inputs:
            raise CaffeError(
                f"{in_!r} is not one of the inputs {list(self.inputs)}.", hint=did_you_mean(in_, self.inputs)
            )
        return tuple(self.inputs[in_])


def _checked_order(order: Sequence[int], count: int, what: str) -> Sequence[int]:
    if len(order) != count or not all(-count <= index < count for index in order):
        raise ShapeError(f"{order} is not an order for the {count} {what}.")
    return order


def load_image(filename: PathLike | BinaryIO, color: bool = True) -> np.ndarray:
    """float32 RGB (height, width, 3), or grey (height, width, 1). Integers are scaled to [0, 1]; floats are kept."""
    try:
        stored = _stored_samples(filename)
    except CaffeError as error:
        kind = MissingPictureError if isinstance(error, MissingFileError) else PictureError
        raise kind(error.message, where=error.where, hint=error.hint) from None
    rgb = _as_floats(np.ascontiguousarray(stored[:3].transpose(1, 2, 0)))
    if len(stored) == 1:
        return rgb.repeat(3 if color else 1, axis=2)
    if color:
        return rgb
    if len(stored) == 4:  # scikit-image lays a transparent picture on white before making it grey
        rgb = 1 + (rgb - 1) * _as_floats(stored[3, :, :, None])
    return (rgb @ _LUMINANCE).astype(np.float32)[..., None]


def _stored_samples(source: PathLike | BinaryIO) -> np.ndarray:
    if isinstance(source, str | os.PathLike):
        return decode_samples(read_bytes(Path(source)), repr(str(source)))
    content = source.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise CaffeError(f"this picture is past the limit of {MAX_FILE_BYTES:,} bytes.")
    return decode_samples(content)


def _as_floats(samples: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """As scikit-image's `img_as_float`, which scales signed integers to [-1, 1]."""
    if samples.dtype.kind in "fb":
        return samples.astype(dtype)
    values = np.divide(samples, np.iinfo(samples.dtype).max, dtype=dtype)
    return np.maximum(values, -1) if samples.dtype.kind == "i" else values


def resize_image(im: np.ndarray, new_dims: Size, interp_order: int = 1) -> np.ndarray:
    """Resizes (height, width, channels) to float32 with a spline of order 0 (nearest) to 5, as pycaffe does.

    One or three channels follow scikit-image's `resize`: pixel centres, smoothing before shrinking, and the
    picture's least value beyond its edges. Any other number follows SciPy's `zoom`, which aligns the corners.
    """
    size = tuple(int(length) for length in new_dims)
    if im.ndim != 3 or im.size == 0 or len(size) != 2 or min(size) < 1 or math.prod(size) > MAX_PIXELS:
        hint = f"Give a (height, width, channels) array, and a (height, width) of 1 to {MAX_PIXELS:,} pixels."
        raise ShapeError(f"cannot resize an array of shape {im.shape} to {size}.", hint=hint)
    if interp_order not in range(6):
        raise ShapeError(f"interp_order is {interp_order!r}, but must be 0 to 5.")
    x = np.asarray(im, np.float32)
    if x.shape[:2] == size:
        return x.copy()
    if x.shape[2] not in (1, 3):
        return splines.resize_planes(x, size, splines.corner_taps, interp_order, beyond=0)
    low, high = x.min(), x.max()
    x = splines.resize_planes(x, size, splines.centre_taps, interp_order, beyond=low)
    return np.clip(x, low, high, out=x)


def resize(
    image: np.ndarray, output_shape: Size, order: int | None = None, mode: str = "reflect", cval: float = 0,
    clip: bool = True, preserve_range: bool = False, anti_aliasing: bool | None = None,
    anti_aliasing_sigma: float | Sequence[float] | None = None,
) -> np.ndarray:  # fmt: skip
    """scikit-image's `resize`, which scripts reach through pycaffe. Axes past those of `output_shape` are kept."""
    x, shape = np.asarray(image), tuple(int(length) for length in output_shape)
    x = x.reshape(x.shape + (1,) * (len(shape) - x.ndim))
    shape += x.shape[len(shape) :]
    if order is None:
        order = 0 if x.dtype == bool else 1
    if x.size == 0 or min(shape) < 1 or order not in range(6) or mode not in _BORDER_MODES:
        hint = f"Sizes are positive, the order is 0 to 5, and the mode is one of {', '.join(_BORDER_MODES)}."
        raise ShapeError(f"cannot resize {x.shape} to {shape} with order {order!r} and mode {mode!r}.", hint=hint)
    is_float = x.dtype.kind == "f"
    if anti_aliasing is None:
        anti_aliasing = (is_float or order > 0) and bool(np.less(shape, x.shape).any())
    if is_float:
        x = x.astype(np.promote_types(x.dtype, np.float32))
    elif order > 0:
        x = x.astype(np.float64) if preserve_range else _as_floats(x, np.float64)
    low, high, factors = np.nanmin(x), np.nanmax(x), np.divide(x.shape, shape)
    if anti_aliasing:
        sigmas = (factors - 1) / 2 if anti_aliasing_sigma is None else np.broadcast_to(anti_aliasing_sigma, x.ndim)
        for axis in np.flatnonzero(sigmas > 0).tolist():
            x = splines.apply_taps(x, axis, splines.smoothing_taps(x.shape[axis], sigmas[axis]), mode, cval)
    for axis in np.flatnonzero(factors != 1).tolist():
        taps = splines.interpolation_taps(pixel_centres(x.shape[axis], shape[axis]), order)
        x = splines.apply_taps(x, axis, taps, mode, cval)
    if mode == "constant" and np.nanmin(x) <= cval <= np.nanmax(x):  # the border shows in the result
        low, high = min(low, cval), max(high, cval)
    return np.clip(x, low, high).astype(x.dtype) if clip else x.copy()


def oversample(images: Iterable[np.ndarray], crop_dims: Size) -> np.ndarray:
    """Ten float32 crops of each (height, width, channels) image: four corners and the centre, then their mirrors."""
    height, width = crop_dims
    crops = []
    for image in images:
        centre = center_crop(image, crop_dims)
        corners = [rows for band in (image[:height], image[-height:]) for rows in (band[:, :width], band[:, -width:])]
        crops += [*corners, centre, *(crop[:, ::-1] for crop in [*corners, centre])]
    return np.array(crops, np.float32)


def center_crop(image: np.ndarray, crop_dims: Size) -> np.ndarray:
    height, width = crop_dims
    if image.ndim != 3 or not (0 < height <= image.shape[0] and 0 < width <= image.shape[1]):
        raise ShapeError(f"cannot crop {height} x {width} from a (height, width, channels) image {image.shape}.")
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]
