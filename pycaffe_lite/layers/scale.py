"""Layers that multiply or shift a blob by a smaller one."""

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.scalar import Value, minimum, where
from pycaffe_lite.layers.base import Blobs
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.layers.elementwise import Elementwise, Values
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2


class Broadcasting(Elementwise):
    """Its operand is a parameter or a second bottom, which matches the first bottom from `axis` on."""

    bottoms = 1, 2
    in_place = keeps_channels = True

    def add_operand(
        self, bottom: Blobs, param: caffe_pb2.ScaleParameter | caffe_pb2.BiasParameter, value: float
    ) -> None:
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

    def aligned(self, index: int, array: np.ndarray) -> np.ndarray:
        return self.spread(array) if index else array


@register()
class Bias(Broadcasting):
    """x + bias"""

    needs_bottom = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.add_operand(bottom, self.param.bias_param, 0)

    def channel_affine(self) -> tuple[float, np.ndarray]:
        return 1.0, self.blobs[0].values

    def value(self, operands: Values, constants: Values) -> Value:
        return operands[0] + operands[1]

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return dy, dy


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

    def value(self, operands: Values, constants: Values) -> Value:
        x, gain, *bias = operands
        return x * gain + sum(bias)

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return dy * operands[1], dy * operands[0], dy


@register()
class PReLU(Elementwise):
    """A leaky ReLU whose slope is learned, for each channel or for all."""

    in_place = keeps_channels = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.prelu_param
        shape = () if param.channel_shared else (bottom[0].shape[bottom[0].axis(1)],)
        self.slope = self.add_blob(shape, param.filler if param.HasField("filler") else None, 0.25)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        fits = self.slope.shape in ((), (bottom[0].shape[bottom[0].axis(1)],))
        self.require(fits, f"bottom {bottom[0]} must have {self.slope.count} channels.")
        self.axes = len(bottom[0].shape)
        top[0].reshape(*bottom[0].shape)

    def aligned(self, index: int, array: np.ndarray) -> np.ndarray:
        return per_channel(array, self.axes) if index else array

    def value(self, operands: Values, constants: Values) -> Value:
        x, slope = operands
        return where(x > 0, x, slope * x)

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        x, slope = operands
        return where(x > 0, dy, slope * dy), dy * minimum(0, x)
