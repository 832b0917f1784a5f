"""An array of values and an array of their gradients."""

import math
import operator
from typing import Any

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.tensor import Shape, Tensor


class Blob:
    """Users read and write `data` and `diff`. Layers hand `values` and `grads` to kernels.

    Those two have the blob's shape but not always C order: make one dense before reshaping it. A layer that runs on
    the host uses `read`, `write`, `read_diff` and `write_diff` instead.
    """

    def __init__(self, name: str = "", shape: Shape = (0,), is_parameter: bool = False) -> None:
        self.name = name
        self.data_tensor, self.diff_tensor = Tensor(is_parameter=is_parameter), Tensor()
        self.readable = True  # false if `keep` lets the plan reuse its memory
        self.learns = is_parameter  # whether backward computes this parameter's gradient
        self.accumulates = is_parameter  # whether backward adds to `grads`, or replaces it
        self.reshape(*shape)

    def __repr__(self) -> str:
        return f"Blob({self.name!r}, shape={self.shape})"

    def __str__(self) -> str:
        return f"{self.name!r} {self.shape}"

    @property
    def data(self) -> np.ndarray:
        return self._kept(self.data_tensor).lend()

    @property
    def diff(self) -> np.ndarray:
        return self._kept(self.diff_tensor).lend()

    @property
    def gpu_data(self) -> Any:
        """An object with `__cuda_array_interface__`. Its axes are in NCHW order, but its strides may not be."""
        return self._kept(self.data_tensor).lend_on_gpu()

    @property
    def gpu_diff(self) -> Any:
        return self._kept(self.diff_tensor).lend_on_gpu()

    def _kept(self, tensor: Tensor) -> Tensor:
        if not self.readable:
            hint = f"Add {self.name!r} to `keep`, or leave `keep` out."
            raise CaffeError(f"blob {self.name!r} was not kept: its memory is reused during a pass.", hint=hint)
        return tensor

    @property
    def shape(self) -> Shape:
        return self.data_tensor.shape

    def reshape(self, *sizes: int) -> None:
        shape = tuple(map(operator.index, sizes))
        self.data_tensor.reshape(shape)
        self.diff_tensor.reshape(shape)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    num = property(lambda self: self._legacy_size(0))
    channels = property(lambda self: self._legacy_size(1))
    height = property(lambda self: self._legacy_size(2))
    width = property(lambda self: self._legacy_size(3))

    def _legacy_size(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise CaffeError(f"blob {self} has more than four axes.", hint="Use `shape`.")
        return (*self.shape, 1, 1, 1, 1)[axis]

    def axis(self, axis: int) -> int:
        """`axis` counted from the front."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise CaffeError(f"blob {self} has no axis {axis}.")
        return axis % len(self.shape)

    def count_from(self, axis: int) -> int:
        return math.prod(self.shape[axis:])

    @property
    def values(self) -> np.ndarray:
        return self.data_tensor.array

    @property
    def grads(self) -> np.ndarray:
        return self.diff_tensor.array

    def read(self) -> np.ndarray:
        return self.data_tensor.read()

    def read_diff(self) -> np.ndarray:
        return self.diff_tensor.read()

    def write(self, values: Any) -> None:
        self.data_tensor.write(values)

    def write_diff(self, values: Any) -> None:
        self.diff_tensor.write(values)


class BlobVec(list[Blob]):
    """A layer's parameters."""

    def add_blob(self, *shape: int) -> None:
        self.append(Blob(shape=shape, is_parameter=True))
