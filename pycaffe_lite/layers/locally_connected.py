"""A convolution with separate weights at each position."""

import numpy as np

from pycaffe_lite.kernels.formulas import identity, multiply
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


@register()
class LocallyConnected(Layer):
    """A 1 x 1 convolution with its own weights and bias at each pixel. After Im2col, it is Darknet's `[local]`."""

    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        param, (_, channels, height, width) = self.param.inner_product_param, bottom[0].shape
        self.require(param.num_output, "num_output must be positive.")
        self.require(param.axis == 1 and not param.transpose, "it takes neither axis nor transpose.")
        self.sample_shape, self.outputs = bottom[0].shape[1:], param.num_output
        self.weight = self.add_blob((height * width * param.num_output, channels), param.weight_filler)
        self.bias = self.add_blob((param.num_output, height, width), param.bias_filler) if param.bias_term else None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        fits = bottom[0].shape[1:] == self.sample_shape
        self.require(fits, f"bottom {bottom[0]} must be {self.sample_shape} a sample.")
        top[0].reshape(bottom[0].num, self.outputs, *self.sample_shape[1:])

    def _views(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """On common axes: images, rows, columns, outputs, inputs."""
        by_pixel = weight.reshape(*self.sample_shape[1:], self.outputs, self.sample_shape[0])
        return np.moveaxis(x, 1, -1)[:, :, :, None], by_pixel, np.moveaxis(y, 1, -1)[..., None]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, weight, y = self._views(bottom[0].values, self.weight.values, top[0].values)
        self.kernels.apply(identity, top[0].values, self.bias.values if self.bias else 0)
        self.kernels.add_sums(multiply, y, weight, x)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (x, weight, dy) = self.kernels, self._views(bottom[0].values, self.weight.values, top[0].grads)
        if self.bias and self.bias.learns:
            k.add_sums(identity, self.bias.grads, top[0].grads)
        if self.weight.learns:
            k.add_sums(multiply, self.weight.grads.reshape(weight.shape), dy, x)
        if propagate_down[0]:
            k.fill(bottom[0].grads, 0)
            k.add_sums(multiply, self._views(bottom[0].grads, weight, top[0].grads)[0], weight, dy)
