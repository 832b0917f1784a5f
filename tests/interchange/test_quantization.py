import re

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli import main
from pycaffe_lite.interchange.quantization.calibration import Calibration
from pycaffe_lite.interchange.quantization.quantizer import quantize_with_report
from pycaffe_lite.interchange.quantization.ranges import best_grid, histogram, rounded
from tests.helpers import inputs_text, layer_text, net_of, randomize


def convolution(name, bottom, outputs, size=3, more=""):
    settings = f"convolution_param {{ num_output: {outputs} kernel_size: {size} pad: {size // 2} {more} }}"
    return layer_text(name, "Convolution", bottom, settings=settings)


TEXT = (
    inputs_text(data=(2, 3, 12, 12))
    + convolution("stem", "data", 16, more="bias_term: false")
    + layer_text("norm", "BatchNorm", "stem", "stem")
    + layer_text("relu", "ReLU", "stem", "stem")
    + layer_text("pool", "Pooling", "stem", settings="pooling_param { kernel_size: 2 stride: 2 }")
    + convolution("depthwise", "pool", 16, more="group: 16")
    + convolution("point", "depthwise", 16, 1, "bias_term: false")
    + layer_text("sum", "Eltwise", "point pool")
    + convolution("left", "sum", 8, more="group: 2")
    + convolution("right", "sum", 4, 1)
    + layer_text("gate", "Swish", "right")
    + layer_text("both", "Concat", "left gate")
    + layer_text("scores", "InnerProduct", "both", settings="inner_product_param { num_output: 9 transpose: true }")
    + layer_text("prob", "Softmax", "scores")
)
PRODUCTS = ["stem", "depthwise", "point", "left", "right", "scores"]


@pytest.fixture
def net(rng):
    net = net_of(TEXT)
    randomize(net, rng)
    net.params["norm"][0].data[...] -= 1  # or the ReLU would leave little
    return net


def pictures(rng, count=9):
    return rng.standard_normal((count, 3, 12, 12), np.float32) + 0.5


def error_of(quantized, net, x):
    got, want = (each.forward(["scores"], data=x)["scores"].copy() for each in (quantized, net))
    return np.sqrt(np.mean((got - want) ** 2)) / want.std()


@pytest.mark.parametrize("symmetric", [False, True])
def test_every_product_takes_integers_and_unseen_inputs_give_nearly_the_same(net, rng, symmetric):
    before = net.params["point"][0].data.copy()
    quantized = caffe.quantize(net, pictures(rng), symmetric=symmetric)
    assert 0 < error_of(quantized, net, pictures(rng, 2)) < 0.05
    assert "norm" not in quantized.layer_dict
    for name in PRODUCTS:
        layer, weights = quantized.layer_dict[name], quantized.params[name][0].data
        rows = weights.T if name == "scores" else weights.reshape(len(weights), -1)
        levels = rows / layer.weight_steps[:, None]
        np.testing.assert_allclose(levels, np.rint(levels), atol=1e-4)
        np.testing.assert_allclose(np.abs(levels).max(axis=1), 127, atol=1e-4)
        assert layer.input_grid.zero == 128 or not symmetric
    np.testing.assert_array_equal(net.params["point"][0].data, before)


def test_a_net_with_keep_holds_bytes_from_one_product_to_the_next(net, rng):
    lean = net_of(TEXT, keep=["scores"])
    lean.share_with(net)
    quantized = caffe.quantize(lean, pictures(rng))
    assert error_of(quantized, net, pictures(rng, 2)) < 0.05
    for name in PRODUCTS:
        assert quantized.blobs[quantized.bottom_names[name][0]].values.dtype == np.uint8, name


def test_batches_of_any_size_give_the_net_that_one_array_does(net, rng):
    x = pictures(rng)
    whole, parts = caffe.quantize(net, x), caffe.quantize(net, (each for each in (x[:1], x[1:6], x[6:])))
    np.testing.assert_array_equal(whole.forward(data=x[:2])["prob"], parts.forward(data=x[:2])["prob"])


def test_a_few_samples_from_all_over_the_inputs_are_all_that_is_held(net):
    samples = (np.full((3, 12, 12), number, np.float32) for number in range(200))
    held = [sample.max() for sample in Calibration(net, samples, False).samples]
    assert len(set(held)) == 16
    assert min(held) < 50 and max(held) > 150


def test_the_layer_that_rounding_ruins_stays_in_float(net, rng):
    """One channel of its input dwarfs the others, and its weights ignore that one."""
    net.params["depthwise"][0].data[0] *= 3000
    net.params["point"][0].data[:, 0] = 0
    result = quantize_with_report(net, pictures(rng), 0.1, False)
    assert [each.layer for each in result.layers if not each.is_quantized] == ["point"]
    assert max(result.layers, key=lambda each: each.error).layer == "point"
    assert error_of(result.net, net, pictures(rng, 2)) < 0.1


def test_biases_make_up_for_the_rounding_of_weights(rng):
    net = net_of(
        inputs_text(data=(1, 200))
        + layer_text("y", "InnerProduct", "data", settings="inner_product_param { num_output: 1 }")
    )
    net.params["y"][0].data[...] = [1.27, *[0.004] * 199]  # all but one round to zero
    x = rng.random((300, 200), np.float32)
    quantized = caffe.quantize(net, x)
    errors = [quantized.forward(data=row[None])["y"].item() - net.forward(data=row[None])["y"].item() for row in x]
    assert abs(np.mean(errors)) < 0.005


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_range_has_less_error_than_any_plain_one(rng, symmetric):
    values = np.float32(rng.laplace(size=400000) + 1)

    def error(grid):
        return np.mean((rounded(values, grid) - values) ** 2)

    best = best_grid(histogram(values), symmetric)
    assert error(best) < 1.02 * min(error(best._replace(step=best.step * f)) for f in np.linspace(0.5, 2, 31))


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "no calibration inputs"),
        (np.zeros((4, 12, 12, 3)), {}, r"a sample is \(12, 12, 3\), and the net takes \(3, 12, 12\)"),
        (["cat.jpg"], {}, "arrays of numbers"),
        (np.full((2, 3, 12, 12), np.nan), {}, "not finite"),
        (np.random.default_rng(0).random((2, 3, 12, 12)), {"tolerance": 1e-7}, "more than the tolerance"),
        (np.ones((2, 3, 12, 12)), {"tolerance": 0}, "above zero"),
    ],
)
def test_bad_input_is_named(net, inputs, options, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.quantize(net, inputs, **options)


def net_with_an_empty_slice(rng, bottom):
    text = inputs_text(data=(2, 3, 4, 4)) + layer_text(
        "cut", "Slice", "data", "all none", "slice_param { axis: 2 slice_point: 4 }"
    )
    text += layer_text("both", "Concat", "all none", settings="concat_param { axis: 2 }")
    net = net_of(
        text + layer_text("y", "InnerProduct", bottom, settings="inner_product_param { num_output: 5 axis: 3 }")
    )
    randomize(net, rng)
    return net


def test_an_empty_blob_is_named_if_a_product_reads_it(rng):
    with pytest.raises(caffe.CaffeError, match="'none' is empty"):
        caffe.quantize(net_with_an_empty_slice(rng, "none"), rng.random((2, 3, 4, 4)))


def test_an_empty_part_of_a_concat_does_no_harm(rng):
    net, x = net_with_an_empty_slice(rng, "both"), rng.random((2, 3, 4, 4))
    weights, bias = (blob.data for blob in net.params["y"])
    np.testing.assert_allclose(caffe.quantize(net, x).forward(data=x)["y"], x @ weights.T + bias, atol=0.03)


@pytest.mark.parametrize(
    ("shape", "settings", "pooled"),
    [
        ((2, 3, 4, 4, 4), "kernel_size: 2 stride: 2", lambda x: x.reshape(2, 3, *[2] * 6).max((3, 5, 7))),
        ((2, 3, 4, 4, 4), "kernel_size: 2 stride: 2 pool: AVE", lambda x: x.reshape(2, 3, *[2] * 6).mean((3, 5, 7))),
        (
            (2, 3, 4, 4),
            "kernel_size: 1 ceil_mode: false pad_end: [2, 2]",
            lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)]),
        ),
    ],
)
def test_pooling_that_cannot_stay_in_bytes(rng, shape, settings, pooled):
    text = inputs_text(data=shape) + layer_text("pool", "Pooling", "data", settings=f"pooling_param {{ {settings} }}")
    net = net_of(
        text + layer_text("y", "InnerProduct", "pool", settings="inner_product_param { num_output: 5 }"), keep=[]
    )
    randomize(net, rng)
    x, (weights, bias) = rng.uniform(-1, 1, shape), (blob.data for blob in net.params["y"])
    expected = pooled(x).reshape(2, -1) @ weights.T + bias
    np.testing.assert_allclose(caffe.quantize(net, x).forward(data=x)["y"], expected, atol=0.03 * expected.std())


def test_a_net_is_quantised_only_once(net, rng):
    with pytest.raises(caffe.CaffeError, match="quantised already"):
        caffe.quantize(caffe.quantize(net, pictures(rng)), pictures(rng))


@pytest.fixture
def command(net, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.prototxt").write_text(TEXT)
    net.save("net.caffemodel")
    (tmp_path / "pictures").mkdir()
    for number in range(5):
        Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8)).save(f"pictures/{number}.png")
    return ["quantize", "net.prototxt", "net.caffemodel", "--calibrate", "pictures", "--mean", "128", "--scale", "1/64"]


@pytest.mark.parametrize("names", [["q.prototxt", "q.caffemodel"], ["q.onnx"], ["q.param", "q.bin"]])
def test_the_command_writes_a_model_that_runs_on_integers(command, net, rng, capsys, names):
    assert main([*command, "--output", names[0]]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"(?m)^(\w+) +int8 +0\.\d+$", printed) == PRODUCTS
    assert re.search(r"MB before.*\n.*ms before", printed)
    written, x = caffe.load(*names), np.float32(rng.uniform(-2, 2, (2, 3, 12, 12)))
    written.blobs["data"].reshape(*x.shape)
    got, want = (np.log(each.forward(data=x)["prob"]) for each in (written, net))
    assert np.std(got - want) < 0.05 * want.std()
    assert sum(bool(getattr(layer, "input_grid", None)) for layer in written.layers) == len(PRODUCTS)


@pytest.mark.parametrize(
    ("fault", "message"), [("empty", "no pictures"), ("unreadable", "none of the 5"), ("strict", "tolerance")]
)
def test_a_command_that_fails_leaves_no_file(command, tmp_path, capsys, fault, message):
    for path in (tmp_path / "pictures").iterdir():
        if fault == "empty":
            path.unlink()
        elif fault == "unreadable":
            path.write_bytes(b"not a picture")
    assert main([*command, "--output", "q.prototxt", "--tolerance", "1e-7"]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("q.*"))
