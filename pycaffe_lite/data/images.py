"""Decoding, resizing and encoding pictures, with the results that Caffe gets from OpenCV."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pycaffe_lite.data.deep_images import deep_samples
from pycaffe_lite.data.deep_tiff import read_deep_tiff
from pycaffe_lite.data.image_metadata import TRANSPOSING, PictureParts, exif_orientation, split_metadata, upright
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.formats.wire import map_file

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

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
_SAVE_OPTIONS: dict[str, dict[str, int]] = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}  # OpenCV's defaults
_LUMA = np.array([0.114, 0.587, 0.299])  # of blue, green and red
_NEGLIGIBLE_GAMMA = 0.05  # libpng takes a gamma this near to 1 for 1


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
    """The height and width that `read_image` would give, from the header alone."""
    content = map_file(path, "a picture")
    with _explained(content, path):
        parts = split_metadata(content)
        picture = _open(parts.header)
        is_transposed = _orientation(picture, parts) in TRANSPOSING
        return (picture.width, picture.height) if is_transposed else (picture.height, picture.width)


def decode_image(content: bytes, color: bool | None, where: object = "") -> np.ndarray:
    """uint8 (channels, height, width): BGR, grey or, if `color` is None, the channels and orientation as stored."""
    with _explained(content, where):
        parts = split_metadata(memoryview(content))
        picture: Image = _open(parts.joined())
        if picture.format == "TIFF" and picture.mode in ("RGB", "RGBA"):
            picture = _from_deep_tiff(content) or picture
        if color is None:
            return _planes(picture, _stored_mode(picture))
        planes = _planes(picture, "RGB") if color else _grey(picture, parts.gamma)
        return upright(planes, _orientation(picture, parts))


def decode_samples(content: bytes, where: object = "") -> np.ndarray:
    """Grey, RGB or RGBA (channels, height, width) as stored, in a type that holds the file's full depth."""
    with _explained(content, where):
        if (samples := read_deep_tiff(content)) is not None:
            return samples
        stripped = split_metadata(memoryview(content)).joined()
        picture = _open(stripped)
        if (samples := deep_samples(picture, stripped)) is not None:
            return samples
        planes = _planes(picture, _stored_mode(picture))
        return planes[[2, 1, 0, 3]] if len(planes) == 4 else planes[::-1]


@contextlib.contextmanager
def _explained(content: bytes | memoryview, where: object) -> Iterator[None]:
    from PIL import UnidentifiedImageError

    try:
        yield
    except UnidentifiedImageError:
        refuse_impostor(bytes(content[:HEAD_BYTES]), str(where), "a picture")
        hint = f"These formats can be read: {', '.join(_FORMAT_NAMES)}."
        raise CaffeError("this is not a picture, or its header is damaged.", where=where, hint=hint) from None
    except Exception as error:  # Pillow's decoders share no family of exceptions
        raise CaffeError(f"the picture is damaged or too large: {error}", where=where) from None


def _open(content: bytes) -> "ImageFile":
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=_FORMAT_NAMES)


def _from_deep_tiff(content: bytes) -> "Image | None":
    """Pillow would scramble 16-bit colours that are stored a plane at a time."""
    from PIL.Image import fromarray

    samples = read_deep_tiff(content)
    return None if samples is None else fromarray((samples >> 8).astype(np.uint8).transpose(1, 2, 0))


def _orientation(picture: "Image", parts: PictureParts) -> int:
    """What is left to apply. Pillow turns a TIFF itself."""
    return exif_orientation(picture.info.get("exif", b"") if picture.format == "WEBP" else parts.exif)


def _stored_mode(picture: "Image") -> str:
    from PIL.Image import getmodebase

    is_grey = getmodebase(picture.mode) == "L"
    if picture.mode in ("LA", "RGBA") or (not is_grey and picture.has_transparency_data):
        return "RGBA"
    return "L" if is_grey else "RGB"


def with_8_bits(picture: "Image") -> "Image":
    """Pillow would clip 16-bit samples, rather than scale them."""
    from PIL.Image import fromarray

    return fromarray((np.asarray(picture) >> 8).astype(np.uint8)) if picture.mode.startswith("I") else picture


def _planes(picture: "Image", mode: str) -> np.ndarray:
    """Grey, BGR or BGRA."""
    picture = with_8_bits(picture)
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    if mode == "L":
        return pixels[None]
    planes = pixels.transpose(2, 0, 1)
    return planes[::-1] if mode == "RGB" else planes[[2, 1, 0, 3]]


def _grey(picture: "Image", gamma: float) -> np.ndarray:
    if abs(gamma - 1) <= _NEGLIGIBLE_GAMMA or _stored_mode(picture) == "L":
        picture.draft("L", picture.size)  # a JPEG's own luma, not one worked out from its colours
        return _planes(picture, "L")
    # libpng mixes the colours of a PNG that states its gamma in linear light, through tables of bytes.
    planes = _planes(picture, "RGB")
    to_linear, from_linear = (np.rint(255 * np.linspace(0, 1, 256) ** power) for power in (1 / gamma, gamma))
    mixed = from_linear[np.rint(np.tensordot(_LUMA, to_linear[planes], 1)).astype(np.uint8)]
    return np.where((planes == planes[0]).all(0), planes[0], mixed).astype(np.uint8)[None]


def check_new_size(height: int, width: int, names: str) -> None:
    if (height or width) and (height <= 0 or width <= 0):
        raise CaffeError(f"{names} are {height} and {width}.", hint="Give both, above 0, or neither.")
    if height * width > MAX_PIXELS:
        raise CaffeError(f"{names} are {height} and {width}, which is past the limit of {MAX_PIXELS:,} pixels.")


def resize_image(image: np.ndarray, height: int, width: int, method: str = "LINEAR") -> np.ndarray:
    """For uint8 (channels, height, width). LINEAR blends between pixel centres, with no smoothing beforehand.

    OpenCV's other methods are AREA, NEAREST, CUBIC and LANCZOS4.
    """
    if image.shape[1:] == (height, width):
        return image
    check_new_size(height, width, "the resized picture's height and width")  # they may follow from a sliver's shape
    from pycaffe_lite.kernels.cpu.image import resize
    from pycaffe_lite.kernels.cpu.interpolation import resample

    return resize(image, height, width) if method == "LINEAR" else resample(image, height, width, method)


def encode_image(image: np.ndarray, format_name: str) -> bytes:
    from PIL import Image

    pixels = image[0] if len(image) == 1 else image[::-1].transpose(1, 2, 0)
    return encode_picture(Image.fromarray(pixels), format_name)


def encode_picture(picture: "Image", format_name: str) -> bytes:
    content = io.BytesIO()
    try:
        picture.save(content, format_name, **_SAVE_OPTIONS.get(format_name, {}))
    except (OSError, ValueError) as error:
        shape = len(picture.getbands()), picture.height, picture.width
        raise CaffeError(f"cannot encode a picture of shape {shape} as {format_name}: {error}") from None
    return content.getvalue()


def is_stored_as(content: bytes, format_name: str, color: bool) -> bool:
    """Whether a readable picture needs no conversion, of format, channels or rotation."""
    parts = split_metadata(memoryview(content))
    picture = _open(parts.header)
    is_plain = picture.mode == ("RGB" if color else "L") and not picture.has_transparency_data
    return picture.format == format_name and is_plain and _orientation(picture, parts) == 1
