"""The samples of PNG, PNM and JPEG 2000 pictures that have more than 8 bits. Pillow keeps only grey ones whole."""

import io
from typing import TYPE_CHECKING

import numpy as np

from pycaffe_lite.data.image_metadata import png_type

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_PNG_RGB, _PNG_GREY_ALPHA, _PNG_RGBA = 2, 4, 6
# By colour type: the raw mode that makes Pillow keep the low bytes of the samples, and the channels that they go to.
_LOW_BYTES = {
    _PNG_RGB: ("RGB;16L", [0, 1, 2]),
    _PNG_GREY_ALPHA: ("RGBA", [1, 1, 1, 3]),
    _PNG_RGBA: ("RGBA;16L", [0, 1, 2, 3]),
}


def deep_samples(picture: "ImageFile", content: bytes) -> np.ndarray | None:
    """(channels, height, width) of a picture just opened from `content`, or None if 8 bits hold it."""
    if picture.mode == "F":
        return np.asarray(picture)[None]
    if picture.mode.startswith("I"):
        return np.asarray(picture).astype(np.uint16)[None]
    if picture.format == "PNG" and png_type(content)[0] == 16:
        return _color_png(picture, content)
    if content.startswith(b"P6"):
        return _color_pnm(picture, content)
    return None


def _color_png(picture: "ImageFile", content: bytes) -> np.ndarray:
    from PIL.PngImagePlugin import PngImageFile

    raw_mode, channels = _LOW_BYTES[png_type(content)[1]]
    again = PngImageFile(io.BytesIO(content))
    again.tile = [tile._replace(args=raw_mode) for tile in again.tile]
    high, low = np.asarray(picture), np.asarray(again)[..., channels]
    return (high.astype(np.uint16) << 8 | low).transpose(2, 0, 1)


def _color_pnm(picture: "ImageFile", content: bytes) -> np.ndarray | None:
    start = picture.tile[0].offset
    white = int(content[:start].split()[-1])  # the header's last number
    if white < 256:
        return None
    samples = np.frombuffer(content, ">u2", 3 * picture.height * picture.width, start)
    return (samples / np.float32(white)).reshape(picture.height, picture.width, 3).transpose(2, 0, 1)
