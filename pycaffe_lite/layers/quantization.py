"""Layers that round their bottom to one of at most 256 levels."""

from collections.abc import Sequence

from pycaffe_lite.kernels.formulas import nearest, sign
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.kernels.scalar import Value, maximum, minimum, where
from pycaffe_lite.layers.activations import Pointwise
from pycaffe_lite.layers.registry import register


@register()
class FakeQuantize(Pointwise):
    """Rounds to the nearest of the values scale * (level - zero_point), as ONNX's QuantizeLinear and DequantizeLinear.

    The gradient passes unchanged between the lowest and the highest of them.
    """

    def constants(self) -> Sequence[float]:
        param = self.param.fake_quantize_param
        self.require(1e-30 < param.scale < 1e30, f"scale {param.scale:g} must be positive.")
        is_ordered = param.lowest <= param.zero_point <= param.highest <= 255
        self.require(is_ordered, "lowest, zero_point and highest must be in that order, and at most 255.")
        self.grid = Grid(param.scale, param.zero_point, param.lowest, param.highest)
        return param.scale, param.lowest - param.zero_point, param.highest - param.zero_point

    @staticmethod
    def function(x: Value, scale: Value, low: Value, high: Value) -> Value:
        return scale * nearest(minimum(high, maximum(low, x / scale)))

    @staticmethod
    def gradient(x: Value, dy: Value, scale: Value, low: Value, high: Value) -> Value:
        return where((x >= low * scale) & (x <= high * scale), dy, 0)


@register()
class Quantize(Pointwise):
    """scale * x, rounded to a whole number from -127 to 127, halves away from zero. It has no gradient."""

    grid = Grid(1.0, 128, 1, 255)

    def constants(self) -> Sequence[float]:
        return [self.param.quantize_param.scale]

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    @staticmethod
    def function(x: Value, scale: Value) -> Value:
        size = minimum(127, abs(x * scale))
        return sign(x * scale) * where(size - nearest(size) >= 0.5, nearest(size) + 1, nearest(size))
