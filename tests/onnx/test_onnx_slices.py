"""Slices of an axis whose size a written model leaves open."""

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
