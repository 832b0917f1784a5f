"""The error by which a quantised net is judged."""

import numpy as np
import pytest

from pycaffe_lite.interchange.quantization.calibration import Calibration
from tests.helpers import inputs_text, layer_text, net_of


@pytest.mark.parametrize(
    ("right", "found", "error"),
    [
        ([1, 5], [1, 5], 0),
        ([1, 5], [2, 4], 1 / 2),  # over the standard deviation
        ([-4, -4], [-3, -5], 1 / 4),  # without one, over the magnitude
        ([0, 0], [3, -3], 3),
        ([1, 5], [1, np.nan], np.inf),
        ([1, 5], [1, 5, 5], np.inf),
    ],
)
def test_the_error_is_relative_to_the_spread_of_the_right_values(right, found, error):
    product = layer_text("y", "InnerProduct", "x", settings="inner_product_param { num_output: 2 }")
    net = net_of(inputs_text(x=(1, 2)) + product)
    net.params["y"][0].data[...] = np.eye(2)
    calibration = Calibration(net, [np.float32(right)], symmetric=False)
    assert min(calibration.error([[np.float32([found])]]), 1e30) == pytest.approx(min(error, 1e30))
