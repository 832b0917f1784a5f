"""Writing and reading int8, with the ncnn package as the judge."""

import logging

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.param import read_lines
from tests.helpers import inputs_text, layer_text, net_of, randomize
from tests.ncnn.graphs import on_ncnn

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


def test_a_net_with_zero_points_is_float_lines_with_the_same_rounding(rng, caplog):
    net = quantized(rng, symmetric=False)
    caffe.convert(net, output="a.param")
    assert caplog.text.count("symmetric=True") == 1
    assert not any(int8 for _, int8, _ in summary("a.param"))
    assert_agrees_with_ncnn(net, "a.param", rng)
