"""Recurrent state that goes into a written model and comes out of it."""

import numpy as np

import pycaffe_lite as caffe
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.onnx.graphs import runtime


def test_an_lstm_takes_and_gives_its_hidden_state_and_its_cell(rng, tmp_path):
    shapes = {"x": (4, 2, 5), "markers": (4, 2), "static": (2, 6), "h0": (1, 2, 3), "c0": (1, 2, 3)}
    settings = "recurrent_param { num_output: 3 expose_hidden: true }"
    net = net_of(inputs_text(**shapes) + layer_text("lstm", "LSTM", " ".join(shapes), "y h c", settings))
    randomize(net, rng)
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs["markers"] = np.float32([[1, 1], [1, 1], [0, 1], [1, 1]])

    path = caffe.convert(net, output=tmp_path / "net.onnx").files[0]
    want = net.forward(**inputs)
    for name, got in zip("yhc", runtime.InferenceSession(path).run(list("yhc"), inputs), strict=True):
        assert_close(got, want[name], 2e-5, name)
