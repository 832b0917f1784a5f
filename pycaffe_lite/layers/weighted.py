"""What convolutions and inner products have in common, so that the layers after either can be fused with it."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import identity, rectify
from pycaffe_lite.kernels.geometry import LINEAR, Finish, Grid, Integers
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.base import Blobs, Flags, Layer

MOST_INTEGER_TERMS = 2**31 // (2 * 255 * 128)  # of a sum that cannot overflow


def finished(product: Value, gain: Value, bias: Value, addend: Value, slope: Value, ceiling: Value) -> Value:
    return rectify(product * gain + bias + addend, slope, ceiling)


class Product(Layer):
    """Multiplies each bottom by its weights, and adds a bias for each of the `outputs` along `channel_axis`."""

    needs_top = False
    can_fuse = True
    weight: Blob
    bias: Blob | None
    outputs: int
    channel_axis: int
    input_grid: Grid | None = None  # set by the plan if its bottom and its weights are both quantised
    trailing_axes = 0  # of the top, after its channels

    @functools.cached_property
    def weight_steps(self) -> np.ndarray:
        steps = np.array(self.param.weight_scale_param.scale, np.float32)
        self.require(len(steps) in (1, self.outputs), f"it has {len(steps)} weight scales for {self.outputs} outputs.")
        self.require(np.isfinite(steps).all(), "a weight scale is not finite.")
        return np.resize(steps, self.outputs)

    @property
    def suits_integers(self) -> bool:
        return self.can_fuse and self.weight.count <= MOST_INTEGER_TERMS * self.outputs

    def own_finish(self) -> Finish:
        integers = Integers(self.input_grid, self.weight_steps) if self.input_grid else None
        return Finish(self.bias.values if self.bias else None, integers=integers)

    def multiply(self, y: np.ndarray, x: Blob, finish: Finish) -> None:
        raise NotImplementedError

    def backward_products(self, dy: np.ndarray, propagate: bool, x: Blob) -> None:
        """The gradients of the weights and the bottom."""
        raise NotImplementedError

    def per_channel(self, vector: np.ndarray) -> np.ndarray:
        """A view of one value for each output that broadcasts over the top."""
        return vector.reshape(-1, *[1] * self.trailing_axes)

    @contextlib.contextmanager
    def finishing(self, y: np.ndarray, finish: Finish) -> Iterator[np.ndarray]:
        """For kernels that take no `Finish`: lends an array for the bare product, and finishes it into `y`."""
        product = y if finish.addend is None else self.temporary_like(y)
        yield product
        if any(part is not None for part in finish[:3]) or finish.rectifier != LINEAR:
            gain = 1.0 if finish.gain is None else self.per_channel(finish.gain)
            bias = 0.0 if finish.bias is None else self.per_channel(finish.bias)
            addend = 0.0 if finish.addend is None else finish.addend
            self.kernels.apply(finished, y, product, gain, bias, addend, *finish.rectifier)
        if finish.epilogue:
            self.kernels.apply(finish.epilogue.formula, finish.epilogue.output, *finish.epilogue.inputs)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for x, y in zip(bottom, top):
            self.multiply(y.values, x, self.own_finish())

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for x, y, propagate in zip(bottom, top, propagate_down):
            if self.bias and self.bias.learns:
                self.kernels.add_sums(identity, self.per_channel(self.bias.grads), y.grads)
            self.backward_products(y.grads, propagate, x)
