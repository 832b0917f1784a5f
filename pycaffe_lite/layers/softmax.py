"""Softmax."""

import numpy as np

from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


def softmax_gradient(y: Value, dy: Value, mean: Value) -> Value:
    return y * (dy - mean)


def softmax(layer: Layer, y: np.ndarray, x: np.ndarray, axis: int) -> None:
    layer.kernels.softmax(np.moveaxis(y, axis, -1), np.moveaxis(x, axis, -1))


def softmax_backward(layer: Layer, dx: np.ndarray, y: np.ndarray, dy: np.ndarray, axis: int) -> None:
    mean = layer.zeros(*y.shape[:axis], 1, *y.shape[axis + 1 :])
    layer.kernels.add_sums(multiply, mean, y, dy)
    layer.kernels.apply(softmax_gradient, dx, y, dy, mean)


@register()
class Softmax(Layer):
    """exp(x), scaled to sum to 1 along `axis`."""

    in_place = keeps_channels = True
    needs_bottom = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.param.softmax_param.axis)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        softmax(self, top[0].values, bottom[0].values, self.axis)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        softmax_backward(self, bottom[0].grads, top[0].values, top[0].grads, self.axis)
