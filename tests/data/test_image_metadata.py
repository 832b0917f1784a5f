"""Pictures with odd metadata. What is expected of each is what OpenCV 4.14's `imread` gave."""

import io
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from pycaffe_lite.data.images import decode_image, read_image, read_size

pytestmark = pytest.mark.filterwarnings("error")

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8))
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
LARGE = b"name\0\0" + zlib.compress(bytes(3 << 20))
TURN = (0x112, 3, 1, 6)


def saved(format_name, picture=PICTURE, **options):
    picture.save(content := io.BytesIO(), format_name, **options)
    return content.getvalue()


def exif(*entries, count=None):
    return b"II*\0" + struct.pack("<IH", 8, count or len(entries)) + b"".join(struct.pack("<HHII", *e) for e in entries)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def exif_segment(body):
    return segment(0xE1, b"Exif\0\0" + body)


def chunk(kind, body, checksum=None):
    return struct.pack(">I4s", len(body), kind) + body + struct.pack(">I", checksum or zlib.crc32(kind + body))


def check(path, content, plain, is_turned):
    path.write_bytes(content)
    for color in True, False:
        expected = np.rot90(decode_image(plain, color), -1 if is_turned else 0, (1, 2))
        assert_array_equal(read_image(path, color), expected)
        assert read_size(path) == expected.shape[1:]


JPEG_CASES = {
    "XMP": (segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP), False),
    "EXIF after XMP": (segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP) + exif_segment(exif(TURN)), True),
    "two EXIFs": (exif_segment(exif(TURN)) + exif_segment(exif((0x112, 3, 1, 3))), True),
    "big-endian": (exif_segment(b"MM\0*" + struct.pack(">IHHHIHH", 8, 1, *TURN, 0)), True),
    "junk": (exif_segment(b"junk"), False),
    "no such orientation": (exif_segment(exif((0x112, 3, 1, 9))), False),
    "cut after the orientation": (exif_segment(exif(TURN, count=40)), True),
    "fault before the orientation": (exif_segment(exif((0x10F, 2, 50, 9999), TURN)), False),
    "text for a resolution": (exif_segment(exif(TURN, (0x11A, 2, 2, 65), (0x128, 3, 1, 2))), True),
    "bytes between segments": (segment(0xFE, b"a") + b"\0abc\xff" + exif_segment(exif(TURN)), True),
    "cut ICC profile": (segment(0xE2, b"ICC_PROFILE\0"), False),
    "cut Photoshop block": (segment(0xED, b"Photoshop 3.0\x008BIM\x03\xed"), False),
    "cut JFIF and Adobe": (segment(0xE0, b"JFIF\0") + segment(0xEE, b"Adobe"), False),
}
PNG_CASES = {
    "EXIF": (chunk(b"eXIf", exif(TURN)), True),
    "EXIF with a wrong checksum": (chunk(b"eXIf", exif(TURN), 1), False),
    "junk EXIF": (chunk(b"eXIf", b"junk"), False),
    "XMP": (chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP), False),
    "large text": (chunk(b"zTXt", LARGE), False),
    "large ICC profile": (chunk(b"iCCP", LARGE), False),
    "text with a wrong checksum": (chunk(b"tEXt", b"a\0b", 1), False),
    "text named transparency": (chunk(b"tEXt", b"transparency\0b"), False),
    "cut chunks": (chunk(b"pHYs", b"a") + chunk(b"tRNS", b"a") + chunk(b"sRGB", b""), False),
}


@pytest.mark.parametrize("case", JPEG_CASES)
def test_jpeg(tmp_path, case):
    (extra, is_turned), plain = JPEG_CASES[case], saved("JPEG")
    check(tmp_path / "a", plain[:2] + extra + plain[2:], plain, is_turned)


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("case", PNG_CASES)
def test_png(tmp_path, case, place):
    (extra, is_turned), plain = PNG_CASES[case], saved("PNG")
    check(tmp_path / "a", plain[:place] + extra + plain[place:], plain, is_turned)


@pytest.mark.parametrize(
    ("format_name", "options", "is_turned"),
    [
        ("WEBP", {"exif": exif(TURN)}, True),
        ("WEBP", {"exif": b"junkjunk"}, False),
        ("WEBP", {"xmp": XMP}, False),
        ("TIFF", {"tiffinfo": {274: 6}}, True),
        ("TIFF", {"tiffinfo": {700: XMP}}, False),
        ("TIFF", {"tiffinfo": {34665: 99999}}, False),
    ],
)
def test_webp_and_tiff(tmp_path, format_name, options, is_turned):
    check(tmp_path / "a", saved(format_name, lossless=True, **options), saved("PNG"), is_turned)


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}], ids=str)
@pytest.mark.parametrize("orientation", [b"3", b"6"])
def test_a_tiff_is_neither_turned_nor_reshaped_by_its_xmp(tmp_path, options, orientation):
    content = saved("TIFF", tiffinfo={700: XMP.replace(b"3", orientation)}, **options)
    check(tmp_path / "a", content, saved("PNG"), is_turned=False)


def test_a_big_endian_tiff_with_xmp(tmp_path):
    grey = np.asarray(PICTURE.convert("L"))
    content = saved("TIFF", Image.fromarray((grey * np.uint16(257)).astype(">u2")), tiffinfo={700: XMP})
    assert content.startswith(b"MM")
    check(tmp_path / "a", content, saved("PNG", Image.fromarray(grey)), is_turned=False)


@pytest.mark.parametrize(
    ("orientation", "corners"),
    list(enumerate(["abcd", "badc", "dcba", "cdab", "acbd", "cadb", "dbca", "bdac"], 1)),
)
def test_every_orientation(orientation, corners):
    content = saved("PNG", Image.frombytes("L", (2, 2), b"abcd"), exif=exif((0x112, 3, 1, orientation)))
    assert decode_image(content, False).tobytes() == corners.encode()


@pytest.mark.parametrize("extra", [chunk(b"sRGB", b"\0"), chunk(b"gAMA", struct.pack(">I", 45455))])
def test_a_png_with_a_gamma_is_made_grey_in_linear_light(extra):
    plain = saved("PNG", Image.fromarray(np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [9, 9, 9]]])))
    assert decode_image(plain[:33] + extra + plain[33:], False).ravel().tolist() == [147, 200, 95, 9]


def test_what_says_how_to_read_the_pixels_is_kept():
    jpeg = saved("JPEG", keep_rgb=True)  # only its Adobe segment says that it is not YCbCr
    assert_array_equal(decode_image(jpeg, True)[::-1].transpose(1, 2, 0), Image.open(io.BytesIO(jpeg)))
    palette = saved("PNG", Image.new("P", (1, 1)), transparency=0)
    assert decode_image(palette, None).ravel().tolist() == [0, 0, 0, 0]
