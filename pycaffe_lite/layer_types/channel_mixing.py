"""The forks' layers that reorder or weigh channels."""

import numpy as np

from pycaffe_lite.kernels.formulas import multiply, multiply_add
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register


@register()
class ShuffleChannel(Layer):
    """Interleaves `group` groups of channels. From ShuffleNet."""

    keeps_channels = True
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.groups, channels = self.param.shuffle_channel_param.group, bottom[0].shape[bottom[0].axis(1)]
        fits = self.groups and channels % self.groups == 0
        self.require(fits, f"group {self.groups} must divide the channels of bottom {bottom[0]}.")
        top[0].reshape(*bottom[0].shape)

    def _pairs(self, x: np.ndarray, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Matching slices of the two, as few and so as long as can be."""
        groups, size = self.groups, x.shape[1] // self.groups
        if groups <= size:
            return [(x[:, i * size : (i + 1) * size], y[:, i::groups]) for i in range(groups)]
        return [(x[:, i::size], y[:, i * groups : (i + 1) * groups]) for i in range(size)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for x, y in self._pairs(bottom[0].values, top[0].values):
            self.kernels.copy(y, x)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for dx, dy in self._pairs(bottom[0].grads, top[0].grads):
            self.kernels.copy(dx, dy)


@register()
class Axpy(Layer):
    """a * x + y, for bottoms a, x and y, where a has one value for each channel of each sample. From SENet."""

    bottoms = 3, 3
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        a, x, _ = bottom
        self.require_same_shapes(bottom[1:])
        self.gain_shape = (*x.shape[:2], *[1] * (len(x.shape) - 2))
        fits = a.shape[:2] == x.shape[:2] and a.count_from(2) == 1
        self.require(fits, f"bottom {a} must be {self.gain_shape}, to weigh the channels of {x}.")
        top[0].reshape(*x.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, x, y = (blob.values for blob in bottom)
        self.kernels.apply(multiply_add, top[0].values, a.reshape(self.gain_shape), x, y)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (a, x, y), gradient = self.kernels, bottom, top[0].grads
        if propagate_down[0]:
            k.fill(a.grads, 0)
            k.add_sums(multiply, a.grads.reshape(self.gain_shape), gradient, x.values)
        if propagate_down[1]:
            k.apply(multiply, x.grads, gradient, a.values.reshape(self.gain_shape))
        if propagate_down[2]:
            k.copy(y.grads, gradient)
