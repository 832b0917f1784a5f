"""Edits and partial passes across layers whose top is their bottom's memory in Caffe."""

import numpy as np
import pytest

from tests.helpers import inputs_text, layer_text, net_of

KINDS = {
    "Flatten": "",
    "Reshape": "reshape_param { shape { dim: [0, 3, 2, 1] } }",
    "Concat": "",
    "Slice": "",
}
X = np.arange(1.0, 13)


@pytest.fixture(params=KINDS)
def net(request):
    """y = (2 x) ** 2, with two such layers in a row between `a` and `c`."""
    net = net_of(
        "force_backward: true "
        + inputs_text(x=(2, 2, 1, 3))
        + layer_text("a", "Power", "x", settings="power_param { scale: 2 }")
        + layer_text("b", request.param, "a", settings=KINDS[request.param])
        + layer_text("c", "Flatten", "b")
        + layer_text("y", "Power", "c", settings="power_param { power: 2 }")
    )
    net.forward(x=X.reshape(2, 2, 1, 3))
    return net


@pytest.mark.parametrize("edited", "abc")
@pytest.mark.parametrize("start", "bcy")
def test_an_edit_reaches_a_later_pass(net, edited, start):
    held = [net.blobs[name].data for name in "abc"]
    net.blobs[edited].data.flat = X + 1
    assert all(array.ravel().tolist() == list(X + 1) for array in held)
    np.testing.assert_allclose(net.forward(start=start)["y"].ravel(), (X + 1) ** 2, rtol=1e-5)


@pytest.mark.parametrize("edited", "abc")
@pytest.mark.parametrize("start", "abc")
def test_an_edited_diff_reaches_a_later_pass(net, edited, start):
    net.blobs[edited].diff.flat = X
    np.testing.assert_allclose(net.backward(start=start)["x"].ravel(), 2 * X, rtol=1e-5)


def test_passes_may_skip_the_layers_between(net):
    net.forward(x=3 * X.reshape(2, 2, 1, 3), end="a")
    np.testing.assert_allclose(net.forward(start="y")["y"].ravel(), (6 * X) ** 2, rtol=1e-5)
    net.blobs["a"].data.flat, net.blobs["y"].diff[...] = X, 1
    net.backward(end="y")
    np.testing.assert_allclose(net.backward(start="a")["x"].ravel(), 4 * X, rtol=1e-5)


def test_a_top_with_a_size_of_its_own_can_be_fed(net):
    net.blobs["c"].reshape(3, 6)
    net.blobs["c"].data[...] = 3
    np.testing.assert_allclose(net.forward(start="y")["y"], np.full((3, 6), 9), rtol=1e-5)
