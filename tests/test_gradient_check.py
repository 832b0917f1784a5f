import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.proto import caffe_pb2


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        ('type: "InnerProduct" inner_product_param { num_output: 3 }', [normal(2, 50)]),
        ('# in place\nlayer { type: "TanH" bottom: "x" top: "x" }', [normal(2, 3, 2, 2)]),
        ('type: "Dropout"', [normal(4, 8)]),
        ('type: "BatchNorm"', [normal(4, 3, 2, 2)]),
        ('type: "RNN" recurrent_param { num_output: 3 }', [normal(3, 2, 4), np.ones((3, 2))]),
        ('type: "SoftmaxWithLoss" loss_weight: 2', [normal(3, 4), [0, 3, 1]]),
        (caffe_pb2.LayerParameter(type="Sigmoid"), [normal(5)]),
    ],
)
def test_right_gradients_pass(layer, inputs):
    caffe.check_gradient(layer, *inputs)


def test_values_at_a_kink_are_left_out():
    x = [[0.001, 1, -1]]
    caffe.check_gradient('type: "ReLU"', x, kinks=[0])
    with pytest.raises(AssertionError, match=r"bottom 'x0' at \(0, 0\)"):
        caffe.check_gradient('type: "ReLU"', x)


class Gain(caffe.Layer):
    """y = gain * x, with the mistake that `param_str` names."""

    def setup(self, bottom, top):
        self.blobs.add_blob(1)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = self.blobs[0].data * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        factor = {"bottom": 2, "nan": np.nan}.get(self.param_str, 1)
        bottom[0].diff[...] = factor * self.blobs[0].data * top[0].diff
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum() + (self.param_str == "parameter")


@pytest.mark.parametrize(("mistake", "named"), [("bottom", "bottom"), ("nan", "bottom"), ("parameter", "parameter 0")])
def test_a_wrong_gradient_is_named(mistake, named):
    caffe.register_layer("Gain", Gain)
    caffe.check_gradient('type: "Gain"', normal(2, 3))
    with pytest.raises(AssertionError, match=f"gradient of {named}.* backward gives .* finite differences give"):
        caffe.check_gradient(f'type: "Gain" python_param {{ param_str: "{mistake}" }}', normal(2, 3))


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ('type: "TanH" bottom: "a" bottom: "b"', {}, "there are 1 arrays"),
        ('type: "TanH"', {"bottoms": []}, "no gradient to check"),
        ('type: "TanH"', {"step": 1e-12}, "is lost"),
        ('layer { type: "TanH" } layer { type: "TanH" }', {}, "one layer"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(layer, options, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.check_gradient(layer, normal(3), **options)
