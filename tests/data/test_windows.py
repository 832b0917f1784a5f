"""The geometry of WindowData, on a picture whose green and blue say which row and column a pixel came from."""

from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pycaffe_lite.data.transform import Transform
from pycaffe_lite.data.windows import WindowSource
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto import caffe_pb2

# Recorded from Caffe 1.0: the first and last rows and columns that are filled, and green and blue at those two corners.
WINDOWS = [
    ('crop_mode: "square"', "0 0 4 6", (0, 11, 2, 11), [10, 45, 5, 35]),
    ('crop_mode: "square"', "0 0 6 4", (2, 11, 0, 11), [10, 40, 5, 40]),
    ("context_pad: 2", "10 8 29 19", (0, 11, 0, 11), [36, 123, 34, 176]),
    ("context_pad: 2", "0 1 14 20", (2, 11, 2, 11), [14, 136, 7, 97]),
    ("context_pad: 3", "35 27 49 39", (0, 7, 0, 8), [118, 202, 148, 246]),
    ('crop_mode: "square"', "20 2 27 31", (0, 11, 0, 11), [24, 166, 54, 196]),
    ('crop_mode: "square" context_pad: 1', "4 30 40 36", (0, 7, 0, 11), [71, 198, 12, 223]),
    ("context_pad: 3", "0 0 49 39", (3, 8, 3, 8), [24, 191, 23, 232]),
    ("context_pad: 2", "7 7 7 7", (0, 11, 0, 11), [45, 50, 40, 45]),
    ("", "3 4 20 30", (0, 11, 0, 11), [33, 157, 21, 104]),
    ('crop_mode: "square"', "0 0 7 20", (0, 11, 4, 11), [12, 113, 7, 77]),
    ('crop_mode: "square"', "0 0 20 7", (4, 11, 0, 11), [13, 83, 7, 108]),
]


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, x = np.mgrid[:40, :50]
    Image.fromarray(np.dstack([np.full_like(x, 200), 5 * y + 10, 5 * x + 5]).astype(np.uint8)).save("a.png")


def source(windows, settings="", **transform):
    Path("windows.txt").write_text(f"# 0\na.png\n3\n40\n50\n{len(windows)}\n" + "\n".join(windows))
    param = text_format.Merge(settings, caffe_pb2.WindowDataParameter(batch_size=1, fg_fraction=0))
    transform_param = caffe_pb2.TransformationParameter(crop_size=12, **transform)
    return WindowSource(Path("windows.txt"), param, Transform(transform_param, False), [])


def warped(box, settings="", **transform):
    return source([f"1 0.0 {box}"], settings, **transform).batch(0, 0)[0][0]


@pytest.mark.parametrize(("settings", "box", "filled", "corners"), WINDOWS)
def test_windows_are_placed_as_in_caffe(settings, box, filled, corners):
    blue, green, red = warped(box, settings)
    top, bottom, left, right = filled
    expected = np.zeros((12, 12))
    expected[top : bottom + 1, left : right + 1] = 200

    assert_array_equal(red, expected)
    assert_allclose([green[top, left], green[bottom, right], blue[top, left], blue[bottom, right]], corners, atol=1)


def test_the_centre_of_the_mean_is_taken_from_what_is_filled():
    mean = np.arange(3 * 17 * 17).reshape(3, 17, 17)
    blob = caffe_pb2.BlobProto(num=1, channels=3, height=17, width=17, data=mean.ravel())
    Path("mean").write_bytes(blob.SerializeToString())
    plain = warped("0 1 14 20", "context_pad: 2")

    expected = np.where(plain, plain - mean[:, 2:14, 2:14], 0)
    assert_array_equal(warped("0 1 14 20", "context_pad: 2", mean_file="mean"), expected)


def test_an_overlap_at_a_threshold_is_foreground_and_is_not_background():
    windows = ["3 0.5 0 0 5 5", "4 0.25 0 0 5 5", "5 0.125 9 9 20 20"]
    data, labels = source(windows, "batch_size: 32 fg_fraction: 0.25 fg_threshold: 0.5 bg_threshold: 0.25").batch(0, 0)

    assert labels.tolist() == [0] * 24 + [3] * 8
    assert (data[:24, 0, 0, 0] == 5 * 9 + 5).all()
    with pytest.raises(CaffeError, match="label 0"):
        source(["0 0.9 0 0 5 5"])


def test_a_window_just_outside_the_picture_is_refused():
    with pytest.raises(CaffeError, match="not within"):
        warped("50 0 53 3", 'crop_mode: "square"')
