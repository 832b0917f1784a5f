"""SmoothL1Loss, on values small enough to work out by hand."""

import numpy as np
import pytest

from tests.helpers import assert_close, inputs_text, layer_text, net_of

VALUES = {"a": [[1.5, -1]], "b": [[1, 2]], "inside": [[0.5, 2]], "outside": [[4, 3]]}


@pytest.mark.parametrize(
    ("bottoms", "loss", "slopes"),
    [("a b", 0.125 + 2.5, [[0.5, -1]]), ("a b inside outside", 4 * 0.03125 + 3 * 5.5, [[0.5, -6]])],
)
def test_the_two_bottoms_get_opposite_gradients(bottoms, loss, slopes):
    inputs = {name: np.float32(VALUES[name]) for name in bottoms.split()}
    text = inputs_text(**dict.fromkeys(inputs, (1, 2))) + layer_text("loss", "SmoothL1Loss", bottoms)
    net = net_of("force_backward: true " + text)
    assert net.forward(**inputs)["loss"] == pytest.approx(loss)
    net.backward()
    assert_close(net.blobs["a"].diff, slopes)
    assert_close(-net.blobs["b"].diff, slopes)
