import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from pycaffe_lite.data.images import decode_image, encode_image, resize_image
from pycaffe_lite.errors import CaffeError

RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
BGR_PLANES = RGB.transpose(2, 0, 1)[::-1]


def saved(picture, format_name="PNG", **options):
    content = io.BytesIO()
    picture.save(content, format_name, **options)
    return content.getvalue()


def interpolate(values, size, axis):
    old = values.shape[axis]
    centres = (np.arange(size) + 0.5) * old / size - 0.5
    return np.apply_along_axis(lambda line: np.interp(centres, np.arange(old), line), axis, values)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (5, 20), (13, 7), (31, 33)])
@pytest.mark.parametrize("image", [BGR_PLANES, BGR_PLANES.copy(), BGR_PLANES[:1, 2:3, ::-2]])
def test_resize_is_half_pixel_bilinear_for_any_strides(image, size):
    expected = interpolate(interpolate(image, size[0], 1), size[1], 2)

    assert np.abs(resize_image(image, *size) - expected).max() < 1


@pytest.mark.parametrize("format_name", ["PNG", "BMP", "TIFF", "PPM", "WEBP"])
def test_lossless_formats_decode_to_bgr_planes(format_name):
    content = encode_image(BGR_PLANES, format_name)

    assert_array_equal(Image.open(io.BytesIO(content)), RGB)
    assert_array_equal(decode_image(content, True), BGR_PLANES)


def test_alpha_is_dropped_unless_the_stored_channels_are_asked_for():
    picture = Image.fromarray(RGB)
    picture.putalpha(9)

    assert_array_equal(decode_image(saved(picture), True), BGR_PLANES)
    assert_array_equal(decode_image(saved(picture), None), [*BGR_PLANES, np.full((5, 7), 9)])


def test_grey_is_the_weighted_sum_of_colours():
    grey = decode_image(saved(Image.fromarray(RGB)), False)

    assert np.abs(grey[0] - RGB @ [0.299, 0.587, 0.114]).max() < 0.51


def test_sixteen_bits_are_scaled_to_eight():
    content = saved(Image.fromarray(RGB[..., 0].astype(np.uint16) * 256 + 77))

    assert_array_equal(decode_image(content, True), [RGB[..., 0]] * 3)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn clockwise

    assert_array_equal(decode_image(saved(Image.fromarray(RGB), exif=exif), True), np.rot90(BGR_PLANES, -1, (1, 2)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html></html>", "web page"),
        (saved(Image.fromarray(RGB), "EPS"), "not a picture"),  # decoding it would start Ghostscript
        (saved(Image.fromarray(RGB))[:80], "damaged"),
    ],
    ids=["empty", "html", "eps", "truncated"],
)
def test_bad_pictures_are_explained(content, message):
    with pytest.raises(CaffeError, match=f"cat.png: .*{message}"):
        decode_image(content, True, "cat.png")
