"""What backward needs outlives a later layer that works in place."""

import numpy as np

from tests.helpers import assert_close, inputs_text, layer_text, net_of


def test_a_top_is_kept_for_its_maker_though_the_layer_in_place_has_no_use_for_it(rng):
    """Each of the two gradients is computed from its layer's output."""
    text = inputs_text(x=(4, 5)) + layer_text("a", "Softmax", "x", "y") + layer_text("b", "TanH", "y", "y")
    net, (x, dy) = net_of("force_backward: true " + text), rng.standard_normal((2, 4, 5))
    p = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    dp = dy * (1 - np.tanh(p) ** 2)

    assert_close(net.forward(x=x)["y"], np.tanh(p))
    assert_close(net.backward(y=dy)["x"], p * (dp - (dp * p).sum(1, keepdims=True)))
