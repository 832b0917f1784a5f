import numpy as np
import pytest

from pycaffe_lite import io


@pytest.mark.parametrize(("height", "width", "top", "left"), [(5, 6, 1, 2), (6, 5, 2, 1), (3, 3, 0, 0)])
def test_a_centre_crop_that_falls_between_pixels_goes_up_and_left_as_in_pycaffe(height, width, top, left):
    image = np.arange(height * width).reshape(height, width, 1)
    np.testing.assert_array_equal(io.oversample([image], (2, 2))[4], image[top : top + 2, left : left + 2])
