"""Accuracy on the scores of a net that has diverged, and on labels out of range."""

import numpy as np
import pytest

from pycaffe_lite.errors import CaffeError
from tests.helpers import inputs_text, layer_text, net_of


@pytest.mark.parametrize("top_k", [1, 3])
@pytest.mark.parametrize("label", range(3))
def test_a_score_that_is_nan_is_never_right(top_k, label):
    layer = layer_text("y", "Accuracy", "scores labels", settings=f"accuracy_param {{ top_k: {top_k} }}")
    net, scores = net_of(inputs_text(scores=(2, 3), labels=(2,)) + layer), np.zeros((2, 3))
    scores[:, label] = np.nan, 1
    assert net.forward(scores=scores, labels=np.full(2, label))["y"] == 0.5


@pytest.mark.parametrize("kind", ["Accuracy", "SoftmaxWithLoss"])
def test_a_label_out_of_range_points_to_ignore_label(kind):
    net = net_of(inputs_text(scores=(2, 3), labels=(2,)) + layer_text("y", kind, "scores labels"))
    with pytest.raises(CaffeError, match=r"(?s)label 255.*set ignore_label"):
        net.forward(scores=np.zeros((2, 3)), labels=np.array([0, 255]))
