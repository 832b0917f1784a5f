"""Layers and settings that no ONNX operator is read as, written and run on ONNX Runtime."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close, inputs_text, layer_text, net_of
from tests.interchange.cases import one_layer
from tests.onnx.graphs import noise, runtime

SEQUENCE = (4, 2, 5), (4, 2)


def check(net, folder, **given):
    path = caffe.convert(net, output=folder / "net.onnx").files[0]
    inputs = {name: noise(*net.blobs[name].shape) for name in net.inputs} | given
    got = runtime.InferenceSession(path).run(net.outputs, inputs)
    for name, values in zip(net.outputs, got):
        assert_close(values, net.forward(**inputs)[name], 2e-5)


@pytest.mark.parametrize(
    "case",
    [
        ("Pooling", "pooling_param { kernel_size: 1 stride: 2 }"),
        ("Pooling", "pooling_param { kernel_h: 2 kernel_w: 3 stride: 4 }"),
        ("Pooling", "pooling_param { pool: AVE kernel_size: 1 stride: 2 }"),
        ("Pooling", "pooling_param { pool: STOCHASTIC kernel_size: 1 stride: 3 }"),
        ("Pooling", "pooling_param { kernel_size: 2 stride: 2 pad: 3 keep_last_window: true }"),
        ("LayerNorm", "layer_norm_param { axis: 1 num_axes: 2 eps: 0.1 }"),
        ("LayerNorm", "layer_norm_param { affine: false }"),
        ("Attention", "", (2, 3, 4), (2, 5, 4), (2, 5, 6), (2, 1, 5)),
        ("DynamicReshape", 'dynamic_param { size: ["*(0c,2)", "-1"] }'),
    ],
)
def test_a_layer_gives_the_same_in_onnx(case, tmp_path):
    check(one_layer(*case), tmp_path)


@pytest.mark.parametrize("settings", ["", "reset_before_product: true"])
def test_a_gru_obeys_its_markers(settings, tmp_path):
    net = one_layer("GRU", f"recurrent_param {{ num_output: 3 {settings} }}", *SEQUENCE, (2, 3))
    check(net, tmp_path, x1=np.float32([[0, 0], [1, 1], [0, 1], [1, 0]]))


def test_scattered_slices_and_filtered_samples_are_the_same_in_onnx(tmp_path):
    net = net_of(
        inputs_text(x=(3, 4), places=(2,), new=(2, 4), flags=(3,))
        + layer_text("put", "Scatter", "x places new", settings="scatter_param { operation: ADD }")
        + layer_text("y", "Filter", "put flags")
    )
    check(net, tmp_path, places=np.float32([2, 0]), flags=np.float32([1, 0, 1]))


def test_a_yolo_head_loads_again(tmp_path):
    settings = "yolo_param { classes: 2 anchors: [1, 2, 3, 4] scale_x_y: 1.2 region: true softmax: true }"
    net, x = one_layer("Yolo", settings, (2, 14, 3, 4)), noise(2, 14, 3, 4)
    again = caffe.load(*caffe.convert(net, output=tmp_path / "net.onnx").files, input_shape=x.shape)
    assert_close(again.forward(x0=x)["y"], net.forward(x0=x)["y"])
