import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pycaffe_lite import io
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto import caffe_pb2

RAMP = (np.arange(35, dtype=np.float32).reshape(5, 7, 1) * 7) % 11 + 2


def test_arrays_survive_blobs_and_datums():
    array = np.arange(24.0).reshape(2, 3, 4)
    blob = io.array_to_blobproto(array, diff=-array)
    assert (list(blob.shape.dim), list(blob.data)) == ([2, 3, 4], list(range(24)))
    assert_array_equal(io.blobproto_to_array(blob, return_diff=True), -array, strict=True)
    assert_array_equal(io.blobprotovector_str_to_arraylist(io.arraylist_to_blobprotovector_str([array]))[0], array)
    for values in (array, array.astype(np.uint8)):
        assert_array_equal(io.datum_to_array(io.array_to_datum(values, label=np.int64(3))), values, strict=True)
    assert not io.array_to_datum(array).HasField("label")


@pytest.mark.parametrize("shape", [{}, {"shape": {"dim": [3]}}])
def test_a_blob_whose_shape_does_not_fit_is_a_value_error(shape):
    with pytest.raises(ValueError, match="2 values"):
        io.blobproto_to_array(caffe_pb2.BlobProto(data=[1, 2], **shape))


# Recorded from scikit-image 0.26 (one channel) and SciPy 1.17 (two), called as pycaffe calls them.
@pytest.mark.parametrize(
    ("channels", "size", "order", "first_row"),
    [
        (1, (2, 3), 1, [5.6323, 7.327, 6.0212]),
        (1, (8, 9), 1, [2.0, 5.7917, 6.2431, 5.7014, 10.125, 7.5972, 5.0694, 5.5208, 8.5]),
        (1, (3, 4), 0, [2.2367, 5.3093, 7.8728, 10.4143]),
        (1, (7, 5), 3, [3.1991, 5.7031, 11.4412, 4.6168, 9.972]),
        (2, (3, 5), 1, [2.0, 7.0, 12.0, 6.0, 11.0]),
        (2, (4, 5), 2, [2.0, 7.0712, 12.0, 4.8288, 11.0]),
        (2, (4, 5), 3, [2.0, 7.1707, 12.0, 4.4543, 11.0]),
    ],
)
def test_resize_matches_the_libraries_that_pycaffe_uses(channels, size, order, first_row):
    resized = io.resize_image(RAMP.repeat(channels, axis=2), size, order)
    assert (resized.shape, resized.dtype) == ((*size, channels), np.float32)
    assert_allclose(resized[0, :, -1], first_row, atol=1e-4)


def test_a_large_shrink_is_smoothed_as_in_scikit_image():
    tall = (np.arange(105, dtype=np.float32).reshape(15, 7, 1) * 7) % 11 + 2
    first_row = [7.1121, 5.6695, 5.9803, 7.5462, 6.7091, 5.3805, 6.6542]  # from 0.26, with mode="constant"
    assert_allclose(io.resize_image(tall, (3, 7))[0, :, 0], first_row, atol=1e-4)


def test_a_constant_picture_stays_constant():
    assert_array_equal(io.resize_image(np.full((4, 4, 3), 7), (9, 2)), np.full((9, 2, 3), 7))


def test_transformer_applies_its_steps_in_order_and_undoes_them():
    picture = np.random.default_rng(0).random((4, 5, 3), np.float32)
    untouched, mean = picture.copy(), np.array([1.0, 2.0, 3.0])
    transformer = io.Transformer({"data": (1, 3, 4, 5)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_raw_scale("data", 255)
    transformer.preprocess("data", picture)
    transformer.set_channel_swap("data", (1, 2, 0))
    transformer.set_mean("data", mean)
    transformer.set_input_scale("data", 0.5)

    result = transformer.preprocess("data", picture)

    assert_array_equal(picture, untouched)
    assert_allclose(result, np.moveaxis((picture[..., [1, 2, 0]] * 255 - mean) / 2, 2, 0), atol=1e-4)
    assert_allclose(transformer.deprocess("data", result[None]), picture, atol=1e-6)


def test_transformer_resizes_a_mean_and_explains_mistakes():
    transformer = io.Transformer({"data": (1, 3, 4, 5)})
    transformer.set_mean("data", np.full((3, 8, 8), 2.0))
    assert_array_equal(transformer.mean["data"], np.full((3, 4, 5), 2))
    with pytest.raises(CaffeError, match="set_transpose"):
        transformer.preprocess("data", np.zeros((4, 5, 3)))
    with pytest.raises(ValueError, match=r"mean of shape \(2,\)"):
        transformer.set_mean("data", np.zeros(2))
    with pytest.raises(CaffeError, match="Did you mean 'data'"):
        transformer.set_raw_scale("date", 255)


@pytest.mark.parametrize(
    ("mode", "value", "rgb", "grey"),
    [("RGB", (255, 0, 51), [1, 0, 0.2], 0.22692), ("RGBA", (255, 0, 51, 0), [1, 0, 0.2], 1), ("L", 51, [0.2] * 3, 0.2)],
)
def test_load_image_gives_floats_in_rgb_or_grey(tmp_path, mode, value, rgb, grey):
    Image.new(mode, (3, 2), value).save(tmp_path / "a.png")
    assert_allclose(io.load_image(tmp_path / "a.png"), np.tile(np.float32(rgb), (2, 3, 1)), strict=True)
    assert_allclose(io.load_image(tmp_path / "a.png", color=False), np.full((2, 3, 1), grey), rtol=1e-6)


def test_oversample_gives_corners_then_centre_then_mirrors():
    crops = io.oversample([np.arange(20).reshape(4, 5, 1)], (2, 2))
    assert crops[:, 0, 0, 0].tolist() == [0, 3, 10, 13, 6, 1, 4, 11, 14, 7]
