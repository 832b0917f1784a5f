"""Darknet's sections that no other layers add up to."""

import numpy as np

from pycaffe_lite.kernels.formulas import identity, multiply
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register


@register()
class DarknetReorg(Layer):
    """Moves `stride` x `stride` pixels into channels, in YOLOv2's scrambled order, which is not space to depth."""

    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        s, (n, c, h, w) = self.param.darknet_reorg_param.stride, bottom[0].shape
        self.require(s and not (c % s**2 or h % s or w % s), f"stride {s} does not divide bottom {bottom[0]}.")
        self.split = n, c // s**2, h, s, w, s
        top[0].reshape(n, c * s**2, h // s, w // s)

    def _views(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = x.reshape(self.split).transpose(0, 3, 5, 1, 2, 4)
        return moved, y.reshape(moved.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        with self.kernels.writing(top[0].values, contiguous=True) as y:
            self.kernels.copy(*self._views(self.kernels.dense(bottom[0].values), y)[::-1])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        with self.kernels.writing(bottom[0].grads, contiguous=True) as dx:
            self.kernels.copy(*self._views(dx, self.kernels.dense(top[0].grads)))


@register()
class LocallyConnected(Layer):
    """A 1 x 1 convolution with its own weights and bias at each pixel. After Im2col, it is Darknet's local."""

    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        param, (_, channels, height, width) = self.param.inner_product_param, bottom[0].shape
        self.require(param.num_output, "num_output must be positive.")
        self.sample = bottom[0].shape[1:]
        self.weight = self.add_blob((height * width * param.num_output, channels), param.weight_filler)
        self.bias = self.add_blob((param.num_output, height, width), param.bias_filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require(bottom[0].shape[1:] == self.sample, f"bottom {bottom[0]} must be {self.sample} a sample.")
        top[0].reshape(bottom[0].num, *self.bias.shape)

    def _views(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """On common axes: images, rows, columns, outputs, inputs."""
        by_pixel = weight.reshape(*self.sample[1:], len(self.bias.values), self.sample[0])
        return np.moveaxis(x, 1, -1)[:, :, :, None], by_pixel, np.moveaxis(y, 1, -1)[..., None]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, weight, y = self._views(bottom[0].values, self.weight.values, top[0].values)
        self.kernels.apply(identity, top[0].values, self.bias.values)
        self.kernels.add_sums(multiply, y, weight, x)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (x, weight, dy) = self.kernels, self._views(bottom[0].values, self.weight.values, top[0].grads)
        if self.bias.learns:
            k.add_sums(identity, self.bias.grads, top[0].grads)
        if self.weight.learns:
            k.add_sums(multiply, self.weight.grads.reshape(weight.shape), dy, x)
        if propagate_down[0]:
            k.fill(bottom[0].grads, 0)
            k.add_sums(multiply, self._views(bottom[0].grads, weight, top[0].grads)[0], weight, dy)
