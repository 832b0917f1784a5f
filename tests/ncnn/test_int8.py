"""Writing and reading int8, with the ncnn package as the judge."""

import logging
import struct

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.param import read_lines
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.ncnn.graphs import input_line, on_ncnn, save

SHAPE = 1, 3, 9, 8


def convolution(name, bottom, outputs, size=3, more=""):
    settings = f"convolution_param {{ num_output: {outputs} kernel_size: {size} pad: {size // 2} {more} }}"
    return layer_text(name, "Convolution", bottom, settings=settings)


TEXT = (
    inputs_text(x=SHAPE)
    + convolution("stem", "x", 12)  # with a multiple of 8, ncnn's depthwise line takes an approximate reciprocal
    + layer_text("relu", "ReLU", "stem", "stem")
    + convolution("depthwise", "stem", 12, more="group: 12")
    + layer_text("relu6", "ReLU6", "depthwise", "depthwise")
    + convolution("wide", "depthwise", 16)
    + layer_text("leaky", "ReLU", "wide", "wide", "relu_param { negative_slope: 0.1 }")
    + convolution("grouped", "wide", 6, more="group: 2")
    + convolution("point", "wide", 6, 1)
    + layer_text("sum", "Eltwise", "grouped point")
    + layer_text("y", "InnerProduct", "sum", settings="inner_product_param { num_output: 9 transpose: true }")
)


def quantized(rng, symmetric, text=TEXT):
    net = net_of(text)
    randomize(net, rng)
    shape = net.blobs["x"].shape
    return caffe.quantize(net, rng.standard_normal((8, *shape[1:]), np.float32), symmetric=symmetric)


def assert_agrees_with_ncnn(net, path, rng):
    """A value half way between two levels may round either way, which few inputs meet."""
    errors = []
    for x in rng.standard_normal((5, *net.blobs["x"].shape), np.float32):
        want = on_ncnn(path, {"x": x[0]}, ["y"])["y"]
        errors.append(np.abs(net.forward(x=x)["y"][0] - want).max() / np.abs(want).max())
    assert np.median(errors) < 1e-5 and max(errors) < 0.02, errors


def assert_runs_on_bytes(net):
    products = [node for node in net.plan.nodes if node.layer.type in ("Convolution", "InnerProduct")]
    assert products
    for node in products:
        assert node.layer.input_grid and node.bottom[0].values.dtype == np.uint8, node.layer.name


def summary(path):
    return [(line.type, line.whole(8), line.whole(9)) for line in read_lines(path) if line.type != "Split"]


def test_a_symmetric_net_is_int8_lines_that_load_and_write_back(rng, caplog):
    net = quantized(rng, symmetric=True)
    caffe.convert(net, output="a.param")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert summary("a.param") == [
        ("Input", 0, 0),
        ("Convolution", 102, 1),
        ("ConvolutionDepthWise", 101, 3),
        ("Convolution", 102, 2),
        ("ConvolutionDepthWise", 1, 0),
        ("Scale", 0, 0),
        ("Convolution", 2, 0),
        ("Eltwise", 0, 0),
        ("InnerProduct", 2, 0),
    ]
    loaded = caffe.load("a.param", "a.bin", keep=[])
    caffe.convert(loaded, output="b.param")
    assert summary("b.param") == summary("a.param")
    assert_agrees_with_ncnn(net, "a.param", rng)
    assert_agrees_with_ncnn(net, "b.param", rng)
    assert_agrees_with_ncnn(loaded, "a.param", rng)
    assert_runs_on_bytes(loaded)


def test_a_net_with_zero_points_is_float_lines_with_the_same_rounding(rng, caplog):
    net = quantized(rng, symmetric=False)
    caffe.convert(net, output="a.param")
    assert caplog.text.count("symmetric=True") == 1
    assert not any(int8 for _, int8, _ in summary("a.param"))
    assert_agrees_with_ncnn(net, "a.param", rng)


def rounded_product(rng, grid, product, shape=(1, 4, 5, 5), after=""):
    """Its weights are whole numbers of steps."""
    text = layer_text("q", "FakeQuantize", "x", settings=f"fake_quantize_param {{ scale: 0.03 {grid} }}")
    steps = "weight_scale_param { scale: [0.01, 0.02, 0.03, 0.04] }"
    net = net_of(inputs_text(x=shape) + text + layer_text("y", product[0], "q", settings=product[1] + steps) + after)
    randomize(net, rng)
    weights = net.params["y"][0].data
    weights.T[...] = rng.integers(-127, 128, weights.T.shape) * np.float32([0.01, 0.02, 0.03, 0.04])
    return net


SYMMETRIC = "zero_point: 128 lowest: 1"
UNEVEN = "Convolution", "convolution_param { num_output: 4 kernel_size: 2 same_pad: SAME_START }"
BY_ROWS = "InnerProduct", "inner_product_param { num_output: 4 axis: 3 }"


@pytest.mark.parametrize("product", [UNEVEN, BY_ROWS])
@pytest.mark.parametrize("grid", [SYMMETRIC, "zero_point: 5 highest: 40"])
def test_any_grid_within_127_levels_of_zero_is_int8(rng, grid, product):
    net = rounded_product(rng, grid, product)
    caffe.convert(net, output="a.param")
    assert (product[0], 2, 0) in summary("a.param")
    assert_agrees_with_ncnn(net, "a.param", rng)


def test_a_rounded_blob_stays_for_a_reader_in_float(rng):
    net = rounded_product(rng, SYMMETRIC, UNEVEN, after=layer_text("z", "TanH", "q"))
    caffe.convert(net, output="a.param")
    x = rng.standard_normal((1, 4, 5, 5), np.float32)
    for name, got in on_ncnn("a.param", {"x": x[0]}, "yz").items():
        assert_close(got, net.forward(x=x)[name][0])


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("names", [("a.param", "a.bin"), ("a.prototxt", "a.caffemodel")])
def test_a_scale_after_a_quantised_product_leaves_it_on_integers_with_the_same_values(rng, names, fold):
    net = rounded_product(rng, SYMMETRIC, UNEVEN, after=layer_text("gain", "Scale", "y", "y"))
    net.params["gain"][0].data[...] = 7, -0.1, 0, 1
    caffe.convert(net, output=names[0], fold_batchnorm=fold)
    written, x = caffe.load(*names, keep=[]), rng.standard_normal((1, 4, 5, 5), np.float32)
    assert_close(written.forward(x=x)["y"], net.forward(x=x)["y"])
    assert_runs_on_bytes(written)
    if names[0] == "a.param":
        assert_agrees_with_ncnn(net, "a.param", rng)


def int8_arrays(rng, count, *scales):
    return (
        struct.pack("<I", 0x000D4B38) + rng.integers(-127, 128, count, np.int8).tobytes() + np.float32(scales).tobytes()
    )


@pytest.mark.parametrize(
    ("between", "pads"),
    [
        ("Split s 1 1 h g", "4=1"),
        ("Split s 1 1 h g", "4=1 18=2.7"),
        ("ReLU s 1 1 h g", ""),
        ("Padding s 1 1 h g 0=1", ""),
    ],
)
def test_products_take_bytes_after_pads_and_requantised_outputs(rng, between, pads):
    first, second = f"Convolution a 1 1 x h 0=2 1=2 6=16 8=102 {pads}", f"Convolution b 1 1 g y 0=2 1=2 6=16 8=2 {pads}"
    weights = int8_arrays(rng, 16, 90, 110, 40, 25) + int8_arrays(rng, 16, 80, 70, 25)
    net = caffe.load(*save(input_line("x", (2, 4, 4)), first, between, second, weights=weights), keep=[])
    assert_agrees_with_ncnn(net, "a.param", rng)
    assert_runs_on_bytes(net)
    caffe.convert(net, output="b.param")
    assert_agrees_with_ncnn(net, "b.param", rng)


def test_an_int8_graph_refuses_weights_that_lack_its_scales(rng):
    lines = input_line("x", (2, 4, 4)), "Convolution a 1 1 x y 0=2 1=2 6=16 8=2"
    caffe.load(*save(*lines, weights=int8_arrays(rng, 16, 90, 110, 40))).save("a.caffemodel")
    with pytest.raises(caffe.CaffeError, match="input scales"):
        caffe.load("a.param", "a.caffemodel")
