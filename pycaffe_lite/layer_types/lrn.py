"""Local response normalisation."""

import numpy as np

from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.kernels.scalar import Value, exp, formula, log
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register


@formula
def damp(x: Value, energy: Value, k: Value, alpha: Value, beta: Value) -> Value:
    return x * exp(-beta * log(k + alpha * energy))


def damp_gradients(dy: Value, x: Value, energy: Value, k: Value, alpha: Value, beta: Value) -> tuple[Value, Value]:
    """The gradient that reaches x directly, and the one that reaches each square in its neighbourhood."""
    direct = damp(dy, energy, k, alpha, beta)
    return direct, -alpha * beta * direct * x / (k + alpha * energy)


def through_square(direct: Value, x: Value, gradient: Value) -> Value:
    return direct + 2 * x * gradient


@register()
class LRN(Layer):
    """x / (k + alpha * mean of x² nearby) ^ beta, across channels or within one."""

    keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.lrn_param
        self.size, self.across = param.local_size, param.norm_region == param.ACROSS_CHANNELS
        self.require(self.size % 2, f"local_size {self.size} must be odd.")
        # Within a channel, Caffe ignores k.
        self.constants = (param.k, param.alpha / self.size, param.beta) if self.across else (1, param.alpha, param.beta)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        top[0].reshape(*bottom[0].shape)

    def _gather(self, result: np.ndarray, x: np.ndarray) -> None:
        """Sums across channels, or means within one. Either is its own transpose."""
        if self.across:
            self.kernels.neighbour_sums(np.moveaxis(result, 1, -1), np.moveaxis(x, 1, -1), self.size)
        else:
            self.kernels.average_pool(result, x, Window((self.size,) * 2, (1, 1), (self.size // 2,) * 2, (1, 1)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y, energy = bottom[0].values, top[0].values, self.saved("energy", top[0].shape)
        self.kernels.apply(multiply, y, x, x)
        self._gather(energy, y)
        self.kernels.apply(damp, y, x, energy, *self.constants)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, x, dx = self.kernels, bottom[0].values, bottom[0].grads
        shares, gathered = self.temporary(*x.shape), self.temporary(*x.shape)
        k.apply(damp_gradients, (dx, shares), top[0].grads, x, self.saved("energy", x.shape), *self.constants)
        self._gather(gathered, shares)
        k.apply(through_square, dx, dx, x, gathered)
