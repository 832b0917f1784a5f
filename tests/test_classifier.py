import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from pycaffe_lite.classifier import Classifier
from pycaffe_lite.detector import Detector
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.io import resize_image
from pycaffe_lite.net_spec import layers as L

# Its output is its input, so a prediction shows what the net was fed.
ECHO = L.Flatten(L.Input(shape={"dim": [3, 3, 8, 8]}))
MEAN = np.array([10.0, 20.0, 30.0])


def test_classifier_feeds_the_centre_or_the_mean_of_ten_crops():
    pictures = np.random.default_rng(0).random((4, 10, 12, 3), np.float32)
    net = Classifier(ECHO, None, image_dims=(10, 12), mean=MEAN, raw_scale=255, channel_swap=(2, 1, 0))
    fed = np.moveaxis(pictures[..., ::-1] * 255 - MEAN, 3, 1)
    crops = np.mean([fed[..., y : y + 8, x : x + 8] for y, x in [(0, 0), (0, 4), (2, 0), (2, 4), (1, 2)]], axis=0)

    assert_allclose(net.predict(pictures, oversample=False), fed[..., 1:9, 2:10].reshape(4, -1), atol=1e-4)
    assert_allclose(net.predict(pictures), (crops + crops[..., ::-1]).reshape(4, -1) / 2, atol=1e-4)


def test_detector_feeds_each_window(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    net = Detector(ECHO, None, raw_scale=255)

    found = net.detect_windows(zip([path], [[(0, 0, 8, 8), (3, 5, 11, 13)]]))

    assert [(entry["filename"], entry["window"]) for entry in found] == [(path, (0, 0, 8, 8)), (path, (3, 5, 11, 13))]
    assert_allclose(found[1]["prediction"], np.moveaxis(pixels[3:11, 5:13], 2, 0).ravel(), atol=1e-4)
    with pytest.raises(CaffeError, match="holds no pixel"):
        net.detect_windows([(path, [(20, 0, 28, 8)])])


def test_context_outside_the_picture_is_the_mean(tmp_path):
    Image.new("RGB", (40, 40), "white").save(path := tmp_path / "a.png")
    net = Detector(ECHO, None, mean=MEAN, raw_scale=255, channel_swap=(2, 1, 0), context_pad=2)
    expected = np.zeros((3, 8, 8))
    expected[:, 2:, 2:] = (255 - MEAN)[:, None, None]
    assert_allclose(net.detect_windows([(path, [(0, 0, 15, 15)])])[0]["prediction"], expected.ravel(), atol=1e-4)


# From pycaffe's Detector.crop: the rows and columns that it cuts out, and those of the crop that they are resized to.
@pytest.mark.parametrize(
    ("window", "cut", "filled"),
    [
        ((10, 8, 29, 19), np.s_[0:40, 2:26], np.s_[0:8, 0:8]),
        ((0, 1, 14, 20), np.s_[0:22, 0:31], np.s_[2:8, 2:8]),
        ((27, 35, 39, 49), np.s_[20:40, 28:50], np.s_[0:6, 0:6]),
        ((0, 0, 39, 49), np.s_[0:40, 0:50], np.s_[2:6, 2:6]),
        ((1, 46, 3, 49), np.s_[0:6, 44:50], np.s_[0:8, 0:6]),
    ],
)
def test_context_is_cut_and_placed_as_in_pycaffe(window, cut, filled):
    picture = np.random.default_rng(0).random((40, 50, 3), np.float32)
    expected = np.zeros((8, 8, 3))
    expected[filled] = resize_image(picture[cut], expected[filled].shape[:2])
    assert_allclose(Detector(ECHO, None, context_pad=2).crop(picture, window), expected)
