"""Whatever order the plan stores a blob in, users see the same numbers."""

import numpy as np
import pytest

from pycaffe_lite.plan import bands
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

WIDE = (
    inputs_text(x=(1, 1501))
    + layer_text("relu", "ReLU", "x")
    + layer_text("fc", "InnerProduct", "relu", None, "inner_product_param { num_output: 1403 }")
)


@pytest.mark.parametrize("samples", [1, 3, 12, 40])
def test_weights_stored_by_input_are_run_edited_and_saved_as_usual(rng, tmp_path, samples):
    net, weights = net_of(WIDE, keep=[]), rng.standard_normal((1403, 1501), np.float32)
    assert net.params["fc"][0].data_tensor.column_major
    net.params["fc"][0].data[...] = weights
    net.blobs["x"].reshape(samples, 1501)
    x = rng.standard_normal((samples, 1501), np.float32)
    assert_close(net.forward(x=x)["fc"], x.clip(0).astype(float) @ weights.T)

    net.save(tmp_path / "saved.caffemodel")
    np.testing.assert_array_equal(net_of(WIDE, weights=tmp_path / "saved.caffemodel").params["fc"][0].data, weights)
    net.params["fc"][0].data[7, 9], x[:, 9] = np.inf, 0
    assert np.isnan(net.forward(x=x)["fc"]).nonzero()[1].tolist() == [7] * samples


def test_views_follow_a_reshape_and_give_way_to_copies(rng):
    text = inputs_text(x=(2, 6, 1, 4)) + layer_text("a", "AbsVal", "x")
    text += layer_text("cut", "Slice", "a", "left right", "slice_param { slice_point: 2 }")
    text += layer_text("rows", "Reshape", "right", None, "reshape_param { shape { dim: [0, 0, -1] } }")
    text += layer_text("turned", "Permute", "rows", None, "permute_param { order: [0, 2, 1] }")
    text += layer_text("flat", "Flatten", "turned") + layer_text("y", "TanH", "turned")
    net = net_of(text + layer_text("z", "Sigmoid", "left"), keep=[])
    for shape in (2, 6, 1, 4), (3, 7, 5, 2), (1, 3, 2, 2), (2, 6, 1, 4):
        net.blobs["x"].reshape(*shape)
        x = rng.standard_normal(shape, np.float32)
        results, turned = net.forward(x=x), abs(x[:, 2:]).reshape(shape[0], shape[1] - 2, -1).swapaxes(1, 2)
        assert_close(results["y"], np.tanh(turned))
        assert_close(results["flat"], turned.reshape(shape[0], -1))
        assert_close(results["z"], 1 / (1 + np.exp(-abs(x[:, :2]))))


@pytest.mark.parametrize("seed", range(16))
def test_a_depthwise_block_in_bands_matches_its_definition(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(bands, "BAND_FLOATS", int(rng.choice([2000, 10**6])))
    monkeypatch.setattr(bands, "FEWEST_ROWS", 1)
    size, stride, dilation = int(rng.choice([3, 5])), 1 + seed % 2, int(rng.choice([1, 2]))
    shape, pad = (int(rng.integers(1, 4)), 5, int(rng.integers(24, 40)), 11), dilation * (size // 2)
    window = f"kernel_size: {size} stride: {stride} dilation: {dilation} pad: {pad}"
    text = inputs_text(x=shape)
    for name, bottom, settings in [
        ("wide", "x", "num_output: 18 kernel_size: 1"),
        ("deep", "wide", f"num_output: 18 group: 18 {window}"),
        ("y", "deep", "num_output: 5 kernel_size: 1"),
    ]:
        text += layer_text(name, "Convolution", bottom, None, f"convolution_param {{ {settings} }}")
        text += layer_text(f"{name} curve", "TanH" if seed % 4 > 1 else "ReLU", name, name)
    net = net_of(text + (layer_text("sum", "Eltwise", "x y") if stride == 1 else ""), keep=[])
    randomize(net, rng)
    x = rng.standard_normal(shape, np.float32)
    (got,) = net.forward(x=x).values()

    def finish(name, products):
        total = products + net.params[name][1].data[:, None, None]
        return np.tanh(total) if seed % 4 > 1 else total.clip(0)

    weights = {name: blobs[0].data.astype(float) for name, blobs in net.params.items()}
    wide = finish("wide", np.einsum("nchw,ocij->nohw", x, weights["wide"]))
    padded = np.pad(wide, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * pad + 1,) * 2, (2, 3))
    taps = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    deep = finish("deep", np.einsum("nchwij,coij->nchw", taps, weights["deep"]))
    y = finish("y", np.einsum("nchw,ocij->nohw", deep, weights["y"]))
    assert any(isinstance(step, bands.Bands) for step in net.plan.steps)
    assert_close(got, y + x if stride == 1 else y)
