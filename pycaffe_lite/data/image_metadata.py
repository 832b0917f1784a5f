"""Taking the metadata out of JPEG, PNG and TIFF files, and reading the little of it that OpenCV obeys.

Pillow parses all of it, and refuses sound pixels if some is large or malformed.
"""

import contextlib
import re
import struct
import zlib
from typing import Literal, NamedTuple

import numpy as np

TRANSPOSING = (5, 6, 7, 8)  # EXIF orientations

_ORIENTATION_TAG = 0x0112
_TEXT_TAGS = (0x010E, 0x010F, 0x0110)  # description, make and model
_TIFF_METADATA_TAGS = (700, 34665, 34853, 40965)  # XMP, and the EXIF, GPS and interoperability directories
_BIG_TIFF_VERSION = 43
_MOST_TIFF_TAGS = 1 << 16  # a tag is two bytes
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SRGB_GAMMA = 0.45455
_TRANSPARENCY_SIZES = {0: range(2, 3), 2: range(6, 7), 3: range(1, 257)}  # of a tRNS chunk, by colour type
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # those that have a length
_START_OF_SCAN, _APP0, _APP1, _APP14 = 0xDA, 0xE0, 0xE1, 0xEE
_COLOR_SEGMENTS = {_APP0: (b"JFIF\0", 14), _APP14: (b"Adobe", 12)}  # they name the colour space: prefix, least size


class PictureParts(NamedTuple):
    header: bytes  # enough for Pillow to open the picture
    pixels: list[memoryview]
    exif: bytes = b""
    gamma: float = 1

    def joined(self) -> bytes:
        return b"".join([self.header, *self.pixels])


def split_metadata(content: memoryview) -> PictureParts:
    """Other formats come back whole, and so does a file whose pixels cannot be found."""
    parts = None
    if content[:8] == _PNG_SIGNATURE:
        parts = _split_png(content)
    elif content[:2] == b"\xff\xd8":
        parts = _split_jpeg(content)
    elif content[:2] in (b"II", b"MM"):
        parts = _split_tiff(content)
    return parts or PictureParts(bytes(content), [])


def _split_jpeg(content: memoryview) -> PictureParts | None:
    kept, exif, end = [content[:2]], b"", 2
    while found := _JPEG_MARKER.search(content, end):
        marker, end = found[1][0], found.start(2) + max(2, int.from_bytes(found[2]))
        body = content[found.end() : end]
        if marker < _APP0:
            kept.append(content[found.start() : end])
        elif marker in _COLOR_SEGMENTS:
            prefix, size = _COLOR_SEGMENTS[marker]
            if body[: len(prefix)] == prefix and len(body) >= size:
                kept.append(content[found.start() : end])
        elif marker == _APP1 and body[:6] == b"Exif\0\0":
            exif = exif or bytes(body[6:])
        if marker == _START_OF_SCAN:
            return PictureParts(b"".join(kept), [content[end:]], exif)
    return None


def _split_png(content: memoryview) -> PictureParts | None:
    header, pixels = [content[:8]], []
    metadata: dict[bytes, bytes] = {}
    start, kind = 8, b""
    while start + 8 <= len(content) and kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", content, start)
        chunk = content[start : start + size + 12]  # the size, the kind, the body and a checksum
        start += len(chunk)
        if kind == b"IDAT":
            pixels.append(chunk)
        elif kind == b"eXIf" and _has_right_checksum(chunk):
            metadata.setdefault(kind, bytes(chunk[8:-4]))
        elif pixels:
            continue
        elif kind in (b"IHDR", b"PLTE"):
            header.append(chunk)
        elif kind in (b"tRNS", b"gAMA", b"sRGB") and _has_right_checksum(chunk):
            metadata.setdefault(kind, bytes(chunk[8:-4]))
            if kind == b"tRNS" and size in _TRANSPARENCY_SIZES.get(png_type(content)[1], ()):
                header.append(chunk)
    if not pixels:
        return None
    header.append(pixels[0][:8])
    return PictureParts(b"".join(header), [pixels[0][8:], *pixels[1:]], metadata.get(b"eXIf", b""), _gamma(metadata))


def _split_tiff(content: memoryview) -> PictureParts | None:
    """Only the first directory is rewritten, at its old length, since pixels are found by their offsets."""
    order: Literal["little", "big"] = "little" if content[:2] == b"II" else "big"
    offset_size, count_size, entry_size = (8, 8, 20) if _BIG_TIFF_VERSION in content[2:4] else (4, 2, 12)
    start = int.from_bytes(content[offset_size : 2 * offset_size], order)
    first = start + count_size
    count = int.from_bytes(content[start:first], order)
    end = first + count * entry_size
    if end > len(content) or count > _MOST_TIFF_TAGS:
        return None
    entries = [content[at : at + entry_size] for at in range(first, end, entry_size)]
    kept = [entry for entry in entries if int.from_bytes(entry[:2], order) not in _TIFF_METADATA_TAGS]
    directory = b"".join([len(kept).to_bytes(count_size, order), *kept]).ljust(end - start, b"\0")
    return PictureParts(b"".join([content[:start], directory, content[end:]]), [])


def png_type(content: bytes | memoryview) -> tuple[int, int]:
    """A PNG's bits for each sample, and its colour type."""
    return content[24], content[25]


def _has_right_checksum(chunk: memoryview) -> bool:
    return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])


def _gamma(metadata: dict[bytes, bytes]) -> float:
    if len(metadata.get(b"sRGB", b"")) == 1:
        return _SRGB_GAMMA
    stated = metadata.get(b"gAMA", b"")
    return int.from_bytes(stated) / 100_000 if len(stated) == 4 and any(stated) else 1


def exif_orientation(exif: bytes) -> int:
    """From 1, upright, to 8. As in OpenCV, reading stops at the first fault, and the tag's stated type is ignored."""
    order = {b"II*\0": "<", b"MM\0*": ">"}.get(exif[:4])
    if not order:
        return 1
    with contextlib.suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, _, size, value = struct.unpack_from(f"{order}HHIH", exif, entry)
            if tag == _ORIENTATION_TAG:
                return value if 1 <= value <= 8 else 1
            (offset,) = struct.unpack_from(f"{order}I", exif, entry + 8)
            if tag in _TEXT_TAGS and size > 4 and offset + size > len(exif):
                break
    return 1


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (channels, height, width), turned and mirrored as an EXIF orientation asks."""
    if orientation in TRANSPOSING:
        planes = planes.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        planes = planes[:, :, ::-1]
    return planes[:, ::-1] if orientation in (3, 4, 7, 8) else planes
