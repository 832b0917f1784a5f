"""Running sums."""

import numpy as np

from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


def running_sums(x: np.ndarray, axis: int, exclusive: bool, reverse: bool) -> np.ndarray:
    sums = np.zeros_like(x)
    source, target = (np.moveaxis(array, axis, 0)[:: -1 if reverse else 1] for array in (x, sums))
    if exclusive:
        source, target = source[:-1], target[1:]
    np.cumsum(source, axis=0, out=target)
    return sums


@register()
class CumSum(Layer):
    """Each value plus all those before it along `axis`."""

    on_host = True
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.param.cum_sum_param.axis)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.cum_sum_param
        top[0].write(running_sums(bottom[0].read(), self.axis, param.exclusive, param.reverse))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        param = self.param.cum_sum_param
        bottom[0].write_diff(running_sums(top[0].read_diff(), self.axis, param.exclusive, not param.reverse))
