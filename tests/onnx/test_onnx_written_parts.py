"""Slices of an open axis, and poolings that only look global, in a written model."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import inputs_text, layer_text, net_of
from tests.onnx.graphs import runtime


@pytest.mark.parametrize(("points", "cuts"), [("slice_point: [1, 3]", [1, 3]), ("", [3, 6])])
def test_a_sliced_batch_may_grow(tmp_path, points, cuts):
    net = net_of(inputs_text(x=(6, 2)) + layer_text("s", "Slice", "x", "a b c", f"slice_param {{ axis: 0 {points} }}"))
    path, x = caffe.convert(net, output=tmp_path / "net.onnx").files[0], np.arange(18, dtype="f").reshape(9, 2)
    parts = runtime.InferenceSession(path).run(list("abc"), {"x": x})
    assert [part.tolist() for part in parts] == [part.tolist() for part in np.split(x, cuts)]


@pytest.mark.parametrize(
    ("window", "want"),
    [
        ("kernel_size: 3", [[8]]),
        ("kernel_size: 2 stride: 2 round_mode: FLOOR", [[4]]),
        ("kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR", [[4, 5], [7, 8]]),
        ("kernel_size: 3 stride: 3 pad: 1 round_mode: FLOOR", [[4]]),
    ],
)
def test_a_pooling_is_global_only_if_its_one_window_is_the_image(tmp_path, window, want):
    net = net_of(inputs_text(x=(1, 1, 3, 3)) + layer_text("y", "Pooling", "x", None, f"pooling_param {{ {window} }}"))
    path, x = caffe.convert(net, output=tmp_path / "net.onnx").files[0], np.arange(9, dtype="f").reshape(1, 1, 3, 3)
    assert runtime.InferenceSession(path).run(None, {"x": x})[0].tolist() == [[want]]
