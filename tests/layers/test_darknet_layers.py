"""The layers that train Darknet's recurrent and xnor sections, and its classifiers on mixed pictures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pycaffe_lite as caffe
from tests.helpers import assert_close, inputs_text, layer_text, net_of
from tests.reference.darknet import unrolled
from tests.reference.description import Constant, as_text

pytestmark = pytest.mark.usefixtures("guard_bands")

TIMES, STREAMS = 3, 4
CELLS = {
    "rnn": {"cell": Constant("RNN"), "num_hidden": 2, "shortcut": True, "activation": "tanh"},
    "gru": {"cell": Constant("GRU")},
    "gru with tanh": {"cell": Constant("GRU"), "tanh": True},
    "lstm": {"cell": Constant("LSTM")},
    "lstm with peepholes": {"cell": Constant("LSTM"), "peephole": True, "activation": "logistic"},
    "history": {"cell": Constant("HISTORY")},
}


@pytest.mark.parametrize("size", [(), (2, 3)], ids=["vectors", "images"])
@pytest.mark.parametrize("statistics", ["none", "measured", "stored"])
@pytest.mark.parametrize("cell", CELLS)
def test_a_recurrent_section_matches_its_definition_and_finite_differences(rng, cell, statistics, size):
    normalizes, measures = statistics != "none", statistics == "measured"
    fields = {"time_steps": TIMES, "num_output": 6, "kernel_size": 3 if size else 1, "batch_normalize": normalizes}
    fields |= CELLS[cell]
    settings = as_text({"darknet_recurrent_param": fields, "batch_norm_param": {"use_global_stats": not measures}})
    text = inputs_text(x=(TIMES * STREAMS, 2, *size)) + layer_text("y", "DarknetRecurrent", "x", settings=settings)
    net = net_of(f"force_backward: true {text}", caffe.TRAIN)
    layer, blobs = net.layer_dict["y"], net.params.get("y", [])
    for blob in blobs:
        blob.data[...] = rng.uniform(0.5, 1.5, blob.shape) if len(blob.shape) == 1 else rng.normal(0, 0.3, blob.shape)
    for blob in layer.state:
        blob.write(rng.normal(size=blob.shape))
    states = [blob.read().astype(float) * (cell != "rnn") for blob in layer.state]  # in training, an RNN forgets
    x = rng.normal(size=(TIMES * STREAMS, 2, *(size or (1, 1))))
    values = [x, *(blob.data.astype(float) for blob in blobs)]

    def reference(values):
        return unrolled(values[0], values[1:], (states[0], states[-1]), fields, measures)

    want, _, measured = reference(values)
    got, dy = net.forward(x=x.reshape(net.blobs["x"].shape))["y"], rng.normal(size=want.shape)
    assert_close(got.reshape(want.shape), want, 1e-4)
    net.backward(y=dy.reshape(got.shape))
    for number, blob in enumerate([net.blobs["x"], *blobs]):
        if number and not blob.learns:
            continue
        direction = rng.normal(size=values[number].shape)
        above, below = (
            reference([each + (step * direction if i == number else 0) for i, each in enumerate(values)])[0]
            for step in (1e-6, -1e-6)
        )
        terms = blob.diff.ravel() * direction.ravel()
        assert terms.sum() == pytest.approx(((above - below) * dy).sum() / 2e-6, abs=1e-4 * (1 + abs(terms).sum()))
    for number, steps in enumerate(measured if normalizes else []):
        running = np.array(values[5 * number + 4 : 5 * number + 6])
        for step in steps:
            running = 0.99 * running + 0.01 * step
        assert_allclose([blob.data for blob in blobs[5 * number + 3 : 5 * number + 5]], running, atol=1e-5)


def test_xnor_gradients_pass_straight_through_the_signs(rng):
    """It equals a Convolution that is given the binary inputs and weights, also once its weights have changed."""
    settings = "convolution_param { num_output: 6 kernel_size: 3 pad: 1 stride: 2 group: 2 }"
    xnor, plain = (
        net_of("force_backward: true " + inputs_text(x=(2, 4, 5, 5)) + layer_text("y", kind, "x", settings=settings))
        for kind in ("XnorConvolution", "Convolution")
    )
    for _ in range(2):
        x, weights, dy = rng.normal(size=(2, 4, 5, 5)), rng.normal(size=(6, 2, 3, 3)), rng.normal(size=(2, 6, 3, 3))
        xnor.params["y"][0].data[...] = weights
        plain.params["y"][0].data[...] = np.sign(weights) * abs(weights).mean((1, 2, 3), keepdims=True)
        assert_close(xnor.forward(x=x)["y"], plain.forward(x=np.sign(x))["y"])
        assert_close(xnor.backward(y=dy)["x"], plain.backward(y=dy)["x"] * (abs(x) < 1))
        for got, want in zip(xnor.params["y"], plain.params["y"]):
            assert_close(got.diff, want.diff)


def test_soft_labels_give_the_cross_entropy_and_its_finite_differences(rng):
    text = inputs_text(x=(3, 5), shares=(3, 5)) + layer_text("loss", "SoftmaxWithSoftLabels", "x shares")
    net, x, shares = net_of(f"force_backward: true {text}"), rng.normal(size=(3, 5)), rng.dirichlet(np.ones(5), 3)

    def loss(x):
        return -(shares * (x - np.log(np.exp(x).sum(1, keepdims=True)))).sum() / 3

    assert net.forward(x=x, shares=shares)["loss"] == pytest.approx(loss(x), 1e-5)
    slopes = [(loss(x + step) - loss(x - step)) / 2e-6 for step in 1e-6 * np.eye(15).reshape(15, 3, 5)]
    assert_close(net.backward()["x"].ravel(), slopes)
