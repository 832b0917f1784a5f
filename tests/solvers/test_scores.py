"""The means of a net's outputs over several passes."""

import numpy as np
import pytest

from pycaffe_lite.solvers.scores import Scores, score_net
from tests.helpers import inputs_text, layer_text, net_of


@pytest.mark.parametrize(
    ("passes", "means"),
    [([[1, 2], [3, 8], [5, 2]], [3, 4]), ([[1, 2], [3, 8], [7]], [7])],
    ids=["one size", "a new size starts afresh"],
)
def test_outputs_are_averaged_over_the_passes(passes, means):
    net = net_of(inputs_text(x=(2,)) + layer_text("y", "ReLU", "x"))
    scores = Scores(net)
    for values in passes:
        net.blobs["x"].reshape(len(values))
        net.forward(x=np.float32(values))
        scores.add()
    assert scores.merge().means()["y"].tolist() == means


def test_a_tests_loss_is_the_weighted_mean_of_its_passes():
    net = net_of(inputs_text(x=(2,)) + layer_text("y", "ReLU", "x", settings="loss_weight: 2"))
    net.blobs["x"].data[...] = 1, 4
    scores = score_net(net, 3, lambda: False)
    assert (scores.passes, scores.loss) == (3, 10)
