"""Decoding, resizing and encoding pictures, with the results that Caffe gets from OpenCV."""

import contextlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor

# By file suffix. Pillow knows more formats, but hands some of them to other programs.
FORMATS = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), "JPEG"),
    **dict.fromkeys(("ppm", "pgm", "pbm", "pnm"), "PPM"),
    **dict.fromkeys(("tif", "tiff"), "TIFF"),
    **{"png": "PNG", "bmp": "BMP", "webp": "WEBP", "gif": "GIF", "jp2": "JPEG2000"},
}
MAX_FILE_BYTES = 1 << 30
MAX_PIXELS = 1 << 26  # of a resized picture
_FORMAT_NAMES = tuple(dict.fromkeys(FORMATS.values()))
_SAVE_OPTIONS: dict[str, Any] = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}  # OpenCV's defaults
_EXIF_ORIENTATION = 0x0112


def format_of(name: str) -> str | None:
    """The format that a file name, or a bare suffix, stands for."""
    return FORMATS.get(name.rpartition(".")[2].lower())


def read_bytes(path: Path) -> bytes:
    with open_input(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise CaffeError(f"this file has {size:,} bytes, which is past the limit of 1 GiB.", where=path)
        return file.read(size)


def read_image(path: Path, color: bool = True) -> np.ndarray:
    return decode_image(read_bytes(path), color, path)


def read_size(path: Path) -> tuple[int, int]:
    """The height and width that `read_image` would give, mostly from the header alone."""
    from PIL import Image

    with open_input(path) as file, contextlib.suppress(Exception):
        picture = Image.open(file, formats=_FORMAT_NAMES)
        if (picture.format == "PNG" and "exif" not in picture.info) or picture.getexif().get(_EXIF_ORIENTATION, 1) == 1:
            return picture.height, picture.width
    return read_image(path).shape[1:]  # it is turned, or this says what is wrong with it


def decode_image(content: bytes, color: bool | None, where: object = "") -> np.ndarray:
    """uint8 (channels, height, width): BGR, grey or, if `color` is None, the channels that were stored."""
    from PIL import UnidentifiedImageError

    try:
        return _decode(_open(content), color)
    except UnidentifiedImageError:
        refuse_impostor(content[:HEAD_BYTES], str(where), "a picture")
        hint = f"These formats can be read: {', '.join(_FORMAT_NAMES)}."
        raise CaffeError("this is not a picture, or its header is damaged.", where=where, hint=hint) from None
    except Exception as error:  # Pillow's decoders share no family of exceptions
        raise CaffeError(f"the picture is damaged or too large: {error}", where=where) from None


def _open(content: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=_FORMAT_NAMES)


def _decode(picture: Any, color: bool | None) -> np.ndarray:
    from PIL import Image, ImageOps

    if color is None:
        is_grey = Image.getmodebase(picture.mode) == "L"
        has_alpha = picture.mode in ("LA", "RGBA") or (not is_grey and picture.has_transparency_data)
        mode = "RGBA" if has_alpha else "L" if is_grey else "RGB"
    else:
        mode = "RGB" if color else "L"
        if not color:
            picture.draft("L", picture.size)  # a JPEG's own luma, not one worked out from its colours
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip rather than scale
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode == "P":
        picture = picture.convert("RGBA")
    pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    if mode == "L":
        return pixels[None]
    planes = pixels.transpose(2, 0, 1)
    return planes[::-1] if mode == "RGB" else planes[[2, 1, 0, 3]]


def check_new_size(height: int, width: int, names: str) -> None:
    if (height or width) and (height <= 0 or width <= 0):
        raise CaffeError(f"{names} are {height} and {width}.", hint="Give both, above 0, or neither.")
    if height * width > MAX_PIXELS:
        raise CaffeError(f"{names} are {height} and {width}, which is past the limit of {MAX_PIXELS:,} pixels.")


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Bilinear, between pixel centres and with no smoothing beforehand, for uint8 (channels, height, width)."""
    if image.shape[1:] == (height, width):
        return image
    from pycaffe_lite.kernels.cpu.image import resize

    return resize(image, height, width)


def encode_image(image: np.ndarray, format_name: str) -> bytes:
    from PIL import Image

    pixels = image[0] if len(image) == 1 else image[::-1].transpose(1, 2, 0)
    content = io.BytesIO()
    try:
        Image.fromarray(pixels).save(content, format_name, **_SAVE_OPTIONS.get(format_name, {}))
    except (OSError, ValueError) as error:
        raise CaffeError(f"cannot encode a picture of shape {image.shape} as {format_name}: {error}") from None
    return content.getvalue()


def is_stored_as(content: bytes, format_name: str, color: bool) -> bool:
    """Whether a readable picture needs no conversion, of format, channels or rotation."""
    picture = _open(content)
    is_plain = picture.mode == ("RGB" if color else "L") and not picture.has_transparency_data
    return picture.format == format_name and is_plain and picture.getexif().get(_EXIF_ORIENTATION, 1) == 1
