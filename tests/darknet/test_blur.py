import numpy as np
from numpy.testing import assert_allclose

from pycaffe_lite.darknet.blur import blur_at_random, gaussian_blur


def test_a_point_spreads_as_opencvs_kernel():
    image = np.zeros((1, 19, 19), np.float32)
    image[0, 9, 9] = 1
    half = np.exp(-np.square([4, 3, 2, 1]) / (2 * 1.7**2))  # 1.7 is OpenCV's deviation for a size of 9
    line = np.pad([*half, 1, *half[::-1]], 5) / (1 + 2 * half.sum())
    assert_allclose(gaussian_blur(image, 9)[0], np.outer(line, line), atol=1e-7)


def test_blur_leaves_a_picture_or_spares_its_objects_or_suits_the_smallest(rng):
    sharp = rng.random((3, 64, 96), np.float32)
    background = gaussian_blur(sharp, 17)
    background[:, 16:48, 0:48] = sharp[:, 16:48, 0:48]
    outcomes, seen = [sharp, background, gaussian_blur(sharp, 5)], set()
    for _ in range(20):
        image = sharp.copy()
        blur_at_random(image, np.array([[0.25, 0.5, 0.5, 0.5, 0]]), 31, rng)
        seen.add([np.array_equal(image, each) for each in outcomes].index(True))
    assert seen == {0, 1, 2}
