"""Layers that multiply or shift a blob by a smaller one."""

from typing import Any

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import add, identity, multiply, multiply_add
from pycaffe_lite.kernels.scalar import Value, minimum, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.layers.registry import register


class Broadcasting(Layer):
    """Its operand is a parameter or a second bottom, which matches the first bottom from `axis` on."""

    bottoms = 1, 2
    in_place = keeps_channels = True
    needs_top = False

    def add_operand(self, bottom: Blobs, param: Any, value: float) -> None:
        self.settings = param
        if len(bottom) == 1:
            axis, count = bottom[0].axis(param.axis), param.num_axes
            self.require(
                -1 <= count <= len(bottom[0].shape) - axis, f"num_axes {count} does not fit bottom {bottom[0]}."
            )
            shape = bottom[0].shape[axis : None if count < 0 else axis + count]
            self.add_blob(shape, param.filler if param.HasField("filler") else None, value)
            self.is_channel_affine = axis == 1 and len(shape) == 1

    def operand(self, bottom: Blobs) -> Blob:
        return bottom[1] if len(bottom) == 2 else self.blobs[0]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        operand, shape = self.operand(bottom), bottom[0].shape
        self.axis = bottom[0].axis(self.settings.axis) if operand.shape else 0
        for blob in operand, *self.blobs:
            fits = shape[self.axis : self.axis + len(blob.shape)] == blob.shape
            self.require(fits, f"{blob} does not match bottom {bottom[0]} from axis {self.axis} on.")
        self.trailing = len(shape) - self.axis - len(operand.shape)
        top[0].reshape(*shape)

    def spread(self, operand: np.ndarray) -> np.ndarray:
        return operand[..., *[None] * self.trailing]

    def add_gradient(self, blob: Blob, formula: Any, *inputs: np.ndarray) -> None:
        if not blob.data_tensor.is_parameter:
            self.kernels.fill(blob.grads, 0)
        self.kernels.add_sums(formula, self.spread(blob.grads), *inputs)


@register()
class Bias(Broadcasting):
    """x + bias"""

    needs_bottom = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.add_operand(bottom, self.param.bias_param, 0)

    def channel_affine(self) -> tuple[float, np.ndarray]:
        return 1.0, self.blobs[0].values

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.apply(add, top[0].values, bottom[0].values, self.spread(self.operand(bottom).values))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[1] if len(bottom) == 2 else self.blobs[0].learns:
            self.add_gradient(self.operand(bottom), identity, top[0].grads)
        if propagate_down[0]:
            self.kernels.copy(bottom[0].grads, top[0].grads)


@register()
class Scale(Broadcasting):
    """x * gain, and with `bias_term` plus a learned bias of the gain's shape."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.scale_param
        self.add_operand(bottom, param, 1)
        self.bias = self.add_blob(self.operand(bottom).shape, param.bias_filler) if param.bias_term else None

    @property
    def needs_bottom(self) -> bool:  # type: ignore[override]
        return len(self.param.bottom) == 2 or self.blobs[0].learns

    def channel_affine(self) -> tuple[np.ndarray, np.ndarray | float]:
        return self.blobs[0].values, self.bias.values if self.bias else 0.0

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        gain, bias = self.spread(self.operand(bottom).values), self.spread(self.bias.values) if self.bias else 0.0
        self.kernels.apply(multiply_add, top[0].values, bottom[0].values, gain, bias)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        gain, dy = self.operand(bottom), top[0].grads
        if self.bias and self.bias.learns:
            self.add_gradient(self.bias, identity, dy)
        if propagate_down[1] if len(bottom) == 2 else gain.learns:
            self.add_gradient(gain, multiply, dy, bottom[0].values)
        if propagate_down[0]:
            self.kernels.apply(multiply, bottom[0].grads, dy, self.spread(gain.values))


def leak(x: Value, slope: Value) -> Value:
    return where(x > 0, x, slope * x)


def leak_gradient(x: Value, dy: Value, slope: Value) -> Value:
    return where(x > 0, dy, slope * dy)


def slope_gradient(x: Value, dy: Value) -> Value:
    return dy * minimum(0, x)


@register()
class PReLU(Layer):
    """A leaky ReLU whose slope is learned, for each channel or for all."""

    in_place = keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.prelu_param
        shape = () if param.channel_shared else (bottom[0].shape[bottom[0].axis(1)],)
        self.slope = self.add_blob(shape, param.filler if param.HasField("filler") else None, 0.25)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        fits = self.slope.shape in ((), (bottom[0].shape[bottom[0].axis(1)],))
        self.require(fits, f"bottom {bottom[0]} must have {self.slope.count} channels.")
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values
        self.kernels.apply(leak, top[0].values, x, per_channel(self.slope.values, x.ndim))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x, dy = bottom[0].values, top[0].grads
        if self.slope.learns:
            self.kernels.add_sums(slope_gradient, per_channel(self.slope.grads, x.ndim), x, dy)
        if propagate_down[0]:
            self.kernels.apply(leak_gradient, bottom[0].grads, x, dy, per_channel(self.slope.values, x.ndim))
