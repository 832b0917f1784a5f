"""Comparing values and choosing between them. True is 1 and false is 0, and any value but 0 counts as true."""

import operator

import numpy as np

from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.arithmetic import broadcast_shape
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.elementwise import Elementwise, Values
from pycaffe_lite.layers.registry import register


def _reshape_together(layer: Layer, bottom: Blobs, top: Blobs) -> None:
    top[0].reshape(*broadcast_shape(layer, bottom, [blob.shape for blob in bottom]))


_COMPARISONS = {
    "EQUAL": operator.eq, "LESS": operator.lt, "LESS_OR_EQUAL": operator.le, "GREATER": operator.gt,
    "GREATER_OR_EQUAL": operator.ge,
}  # fmt: skip


@register()
class Compare(Elementwise):
    """1 where the first bottom is equal to, less than or greater than the second or a scalar, and 0 elsewhere."""

    bottoms = 1, 2
    needs_bottom = False
    reshape = _reshape_together

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.compare_param
        self.holds, self.arguments = _COMPARISONS[param.Operation.Name(param.operation)], [param.scalar]

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def value(self, operands: Values, constants: Values) -> Value:
        return where(self.holds(*[*operands, *constants][:2]), 1, 0)


@register()
class Where(Elementwise):
    """The second bottom where the first is not 0, and the third elsewhere."""

    bottoms = 3, 3
    reshape = _reshape_together

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index > 0

    def value(self, operands: Values, constants: Values) -> Value:
        condition, chosen, otherwise = operands
        return where(condition == 0, otherwise, chosen)

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return 0, where(operands[0] == 0, 0, dy), where(operands[0] == 0, dy, 0)


@register()
class Remainder(Layer):
    """What is left of the first bottom after dividing it by the second. It has the first's sign, as C's `fmod` does."""

    bottoms = 2, 2
    on_host = True
    needs_top = False
    reshape = _reshape_together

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
