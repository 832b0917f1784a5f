"""Each filler draws from the distribution that Caffe's does."""

import numpy as np
import pytest

from tests.helpers import inputs_text, layer_text, net_of

SHAPE = 80, 20, 5, 4
FANS = {"FAN_IN": 20 * 5 * 4, "FAN_OUT": 80 * 5 * 4, "AVERAGE": 50 * 5 * 4}


def dummy_net(settings, tops="y"):
    return net_of(layer_text("dummy", "DummyData", "", tops, f"dummy_data_param {{ {settings} }}"))


def filled(filler):
    return dummy_net(f"shape {{ dim: {list(SHAPE)} }} data_filler {{ {filler} }}").forward()["y"]


def assert_uniform(values, low, high):
    wanted = np.linspace(low, high, 5)
    np.testing.assert_allclose(np.quantile(values, np.linspace(0, 1, 5)), wanted, atol=0.01 * (high - low))


def assert_normal(values, mean, deviation):
    wanted = mean + deviation * np.array([-2, -1, 0, 1, 2])
    quantiles = np.quantile(values, [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    np.testing.assert_allclose(quantiles, wanted, atol=0.06 * deviation)


def test_uniform():
    assert_uniform(filled('type: "uniform" min: -1 max: 3'), -1, 3)


def test_gaussian():
    assert_normal(filled('type: "gaussian" mean: 2 std: 0.5'), 2, 0.5)


def test_a_sparse_gaussian_gives_each_input_that_many_weights():
    assert np.count_nonzero(filled('type: "gaussian" sparse: 16'), axis=0).mean() == pytest.approx(16, abs=0.6)


@pytest.mark.parametrize("norm", FANS)
def test_xavier(norm):
    bound = (3 / FANS[norm]) ** 0.5
    assert_uniform(filled(f'type: "xavier" variance_norm: {norm}'), -bound, bound)


@pytest.mark.parametrize("norm", FANS)
def test_msra(norm):
    assert_normal(filled(f'type: "msra" variance_norm: {norm}'), 0, (2 / FANS[norm]) ** 0.5)


def test_positive_unitball_sums_to_one_for_each_output():
    values = filled('type: "positive_unitball"')
    assert values.min() >= 0 and values.std() > 0
    np.testing.assert_allclose(values.sum((1, 2, 3)), 1, rtol=1e-5)


def test_dummy_data_draws_random_tops_again_and_leaves_constant_ones():
    fillers = 'data_filler { value: 7 } data_filler { type: "uniform" }'
    net = dummy_net(f"num: [2, 3] channels: 4 height: 1 width: [5, 6] {fillers}", "constant random")
    first = {name: array.copy() for name, array in net.forward().items()}
    assert first["constant"].tolist() == np.full((2, 4, 1, 5), 7).tolist() and first["random"].shape == (3, 4, 1, 6)
    net.blobs["constant"].data[...] = 8
    second = net.forward()
    assert (second["constant"] == 8).all() and (second["random"] != first["random"]).all()


@pytest.mark.parametrize(
    ("kind", "settings", "values"),
    [
        ("Scale", "scale_param { bias_term: true }", [1, 0]),
        ("Scale", "scale_param { filler { value: 2 } bias_term: true bias_filler { value: 3 } }", [2, 3]),
        ("Bias", "", [0]),
        ("Bias", "bias_param { filler { value: 2 } }", [2]),
        ("PReLU", "", [0.25]),
        ("PReLU", "prelu_param { filler { value: 2 } }", [2]),
        ("BatchNorm", "batch_norm_param { scale_bias: true }", [0, 0, 0, 1, 0]),
        ("BatchNorm", "batch_norm_param { scale_filler { value: 2 } bias_filler { value: 3 } }", [0, 0, 0, 2, 3]),
        ("BN", "bn_param { slope_filler { value: 2 } bias_filler { value: 3 } }", [2, 3, 0, 0]),
        ("BN", "bn_param { scale_filler { value: 2 } shift_filler { value: 3 } }", [2, 3]),
        ("Normalize", "", [1]),
        ("Normalize", "norm_param { scale_filler { value: 20 } }", [20]),
        ("LayerNorm", "", [1, 0]),
    ],
)
def test_parameters_start_from_their_fillers_or_defaults(kind, settings, values):
    net = net_of(inputs_text(x=(2, 3, 4, 5)) + layer_text("y", kind, "x", settings=settings))
    assert [np.unique(blob.data).item() for blob in net.params["y"]] == values
