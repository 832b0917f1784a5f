"""Comparing values and choosing between them. True is 1 and false is 0, and any value but 0 counts as true."""

import numpy as np

from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.arithmetic import broadcast_shape
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


class Elementwise(Layer):
    """Its bottoms broadcast together, as in numpy."""

    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*broadcast_shape(self, bottom, [blob.shape for blob in bottom]))


def compare(a: Value, b: Value, if_less: Value, if_equal: Value, if_greater: Value) -> Value:
    return where(a < b, if_less, where(a == b, if_equal, where(a > b, if_greater, 0)))


@register()
class Compare(Elementwise):
    """1 where the first bottom is equal to, less than or greater than the second or a scalar, and 0 elsewhere."""

    bottoms = 1, 2
    needs_bottom = False

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.compare_param
        outcomes = [float(word in param.Operation.Name(param.operation)) for word in ("LESS", "EQUAL", "GREATER")]
        other = bottom[1].values if len(bottom) == 2 else param.scalar
        self.kernels.apply(compare, top[0].values, bottom[0].values, other, *outcomes)


def choose(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return where(condition == 0, otherwise, chosen)


@register()
class Where(Elementwise):
    """The second bottom where the first is not 0, and the third elsewhere."""

    bottoms = 3, 3

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index > 0

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.apply(choose, top[0].values, *(blob.values for blob in bottom))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].grads
        for blob, wanted, choices in zip(bottom[1:], propagate_down[1:], [(dy, 0.0), (0.0, dy)]):
            if wanted:
                self.kernels.fill(blob.grads, 0)
                self.kernels.add_sums(choose, blob.grads, bottom[0].values, *choices)


@register()
class Remainder(Elementwise):
    """What is left of the first bottom after dividing it by the second. It has the first's sign, as C's `fmod` does."""

    bottoms = 2, 2
    on_host = True

    @np.errstate(all="ignore")
    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].write(np.fmod(bottom[0].read(), bottom[1].read()))

    @np.errstate(all="ignore")
    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        a, b, dy = bottom[0].read(), bottom[1].read(), top[0].read_diff()
        for blob, wanted, gradient in zip(bottom, propagate_down, [dy, dy * (np.fmod(a, b) - a) / b]):
            if wanted:
                aligned = (1,) * (dy.ndim - len(blob.shape)) + blob.shape
                repeated = tuple(axis for axis, size in enumerate(aligned) if size == 1)
                blob.write_diff(gradient.sum(repeated).reshape(blob.shape))
