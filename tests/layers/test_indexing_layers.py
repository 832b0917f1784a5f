"""Layers that compare, index and sample, and the GRU. Their forward passes also meet ONNX Runtime in tests/onnx."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.gradient_check import check_gradient
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

X = np.random.default_rng(0).permutation(24).reshape(2, 3, 4) / 4 - 2.9
FILLERS = 'weight_filler { type: "gaussian" std: 0.5 } bias_filler { type: "gaussian" }'


def build(kind, settings, *arrays, tops="y"):
    inputs = {name: np.float32(array) for name, array in zip("abcd", arrays)}
    shapes = inputs_text(**{name: array.shape for name, array in inputs.items()})
    return net_of(shapes + layer_text("y", kind, " ".join(inputs), tops, settings)), inputs


@pytest.mark.parametrize(
    ("kind", "settings", "arrays"),
    [
        ("Where", "", [X[:, :1] > 0, X, X[0, 0]]),
        ("Remainder", "", [X, [[1.25], [-0.75], [2.5]]]),
        ("Gather", "gather_param { axis: 1 }", [X, [[0, -1], [2, 2]]]),
        ("Gather", "gather_param { axis: -1 indexing: ELEMENTS }", [X, [[[0, 0]], [[3, -2]]]]),
        ("Gather", "gather_param { axis: 1 indexing: TUPLES }", [X, [[[0, 1], [0, 1]], [[2, 3], [1, 0]]]]),
        ("Scatter", "scatter_param { indexing: TUPLES }", [X, [[0, 1], [1, 2], [0, 1]], X[0]]),
        ("Scatter", "scatter_param { axis: 1 operation: ADD }", [X, [1, 1], X[:, :2]]),
        ("TopK", "top_k_param { k: 2 axis: 1 smallest: true }", [X]),
        ("CumSum", "cum_sum_param { axis: 1 }", [X]),
        ("CumSum", "cum_sum_param { exclusive: true reverse: true }", [X]),
        ("GRU", f"recurrent_param {{ num_output: 3 {FILLERS} }}", [X / 3, [[0, 1, 1], [1, 0, 1]], X[0] / 3]),
        ("GRU", f"recurrent_param {{ num_output: 3 reset_before_product: true {FILLERS} }}", [X / 3, np.ones((2, 3))]),
    ],
)
def test_gradients_match_finite_differences(kind, settings, arrays):
    check_gradient(f'type: "{kind}" {settings}', *arrays, samples=24)


@pytest.mark.parametrize("method", ["LINEAR", "CUBIC"])
@pytest.mark.parametrize("padding", ["CONSTANT", "REPLICATE", "REFLECT align_corners: true", "REFLECT"])
def test_grid_samples_gradients_match_finite_differences(method, padding):
    grid = np.reshape([-1.4, 0.2, 0.45, -0.3, 1.15, 1.6, -0.1, 0.85], (1, 2, 2, 2))
    layer = f'type: "GridSample" grid_sample_param {{ method: {method} padding: {padding} }}'
    check_gradient(layer, X[None], grid, step=2e-3, samples=8)


def test_a_gru_follows_its_formula_and_starts_again_at_a_marker(rng):
    x, markers = rng.standard_normal((4, 2, 5)), np.array([[0, 0], [1, 1], [0, 1], [1, 1]])
    net, inputs = build("GRU", "recurrent_param { num_output: 3 }", x, markers)
    randomize(net, rng)
    (w, b, u, v, c), h, wanted = (blob.data for blob in net.params["y"]), np.zeros((2, 3)), []
    for step, marker in zip(x @ w.T + b, markers):
        h = h * marker[:, None]
        r, z = np.split(1 / (1 + np.exp(-step[:, :6] - h @ u.T)), 2, axis=1)
        wanted.append(h := z * h + (1 - z) * np.tanh(step[:, 6:] + r * (h @ v.T + c)))
    assert_close(net.forward(**inputs)["y"], wanted)


def test_top_k_gives_ties_to_the_lower_index_in_long_rows_too(rng):
    x = rng.integers(0, 200, (2, 600))
    net, inputs = build("TopK", "top_k_param { k: 9 }", x, tops="values places")
    wanted = [sorted(range(600), key=lambda i: -row[i])[:9] for row in x]
    assert net.forward(**inputs)["places"].tolist() == wanted


@pytest.mark.parametrize("index", [3, -4, np.nan])
@pytest.mark.parametrize("kind", ["Gather", "Scatter"])
def test_an_index_outside_its_axis_is_refused(kind, index):
    arrays = [X, [index]] if kind == "Gather" else [X, [index], X[:, :1]]
    net, inputs = build(kind, f"{kind.lower()}_param {{ axis: 1 }}", *arrays)
    with pytest.raises(caffe.CaffeError, match="outside -3 to 2"):
        net.forward(**inputs)
