"""An array of values and an array of their gradients."""

import copy
import functools
import math
import operator
import weakref
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.clock import Clock
from pycaffe_lite.tensor import Shape, Tensor
from pycaffe_lite.tensor.shapes import check_shape


class Blob:
    """Users read and write `data` and `diff`. Layers hand `values` and `grads` to kernels.

    Those two have the blob's shape but not always C order: make one dense before reshaping it. A layer that runs on
    the host uses `read`, `write`, `read_diff` and `write_diff` instead.
    """

    def __init__(self, name: str = "", shape: Shape = (0,), is_parameter: bool = False) -> None:
        self.name = name
        check_shape(shape := tuple(map(operator.index, shape)))
        self.data_tensor, self.diff_tensor = Tensor(shape, is_parameter), Tensor(shape)
        self.readable = True  # false if `keep` lets the plan reuse its memory
        self.learns = is_parameter  # whether backward computes this parameter's gradient
        self.accumulates = is_parameter  # whether backward adds to `grads`, or replaces it
        self.former: Blob | None = None  # what it was before a script put another blob in its place in a layer
        self.images = 0  # for rows of boxes: how many images the batch has, if the layer that made them says

    def __repr__(self) -> str:
        return f"Blob({self.name!r}, shape={self.shape})"

    def __str__(self) -> str:
        return f"{self.name!r} {self.shape}"

    @property
    def data(self) -> np.ndarray:
        return self._for_user().data_tensor.expose()

    @property
    def diff(self) -> np.ndarray:
        return self._for_user().diff_tensor.expose()

    @property
    def gpu_data(self) -> object:
        """An object with `__cuda_array_interface__`. Its axes are in NCHW order, but its strides may not be."""
        return self._for_user().data_tensor.expose_on_gpu()

    @property
    def gpu_diff(self) -> object:
        return self._for_user().diff_tensor.expose_on_gpu()

    def _for_user(self) -> "Blob":
        if not self.readable:
            hint = f"Add {self.name!r} to `keep`, or leave `keep` out."
            raise CaffeError(f"blob {self.name!r} was not kept: its memory is reused during a pass.", hint=hint)
        return self.former or self

    @property
    def shape(self) -> Shape:
        return self.data_tensor.shape

    def reshape(self, *sizes: int) -> None:
        blob, shape = self.former or self, tuple(map(operator.index, sizes))
        blob.data_tensor.reshape(shape)
        blob.diff_tensor.reshape(shape)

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

    def write(self, values: ArrayLike) -> None:
        self.data_tensor.write(values)

    def write_diff(self, values: ArrayLike) -> None:
        self.diff_tensor.write(values)

    def use_tensors(self, data: Tensor, diff: Tensor) -> None:
        """Makes them this blob's, in every net that has it."""
        for old, new in (self.data_tensor, data), (self.diff_tensor, diff):
            if new is not old:
                new.succeed(old)
        self.data_tensor, self.diff_tensor = data, diff
        Clock.now = object()


def _then_rebind(method: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(method)
    def mutate(self: "BlobVec", *arguments: object) -> object:
        before = list(self)
        result = method(self, *arguments)
        for item in self:
            if not isinstance(item, Blob):
                list.__init__(self, before)
                hint = "To set a parameter's values, assign to its `data[...]`."
                raise CaffeError(f"a layer's parameters are blobs, and this is a {type(item).__name__}.", hint=hint)
        self._rebind(before)
        return result

    return mutate


class BlobVec(list[Blob]):
    """A layer's parameters. A script may replace, add or remove them, as in pycaffe.

    The layer, the plan and the solver go on using the blobs that they were built with, so those take on the memory of
    whichever blob is put in their place. To the script, they go on showing what they held before.
    """

    def __init__(self) -> None:
        super().__init__()
        self._built_with: list[Blob] = []
        self._holders: list[weakref.WeakSet[Blob]] = []  # for each place, the blobs that have been in it

    def add_blob(self, *shape: int) -> None:
        self.append(Blob(shape=shape, is_parameter=True))

    def bind(self) -> None:
        """Notes that the layer has been set up, with these blobs."""
        self._built_with, self._holders = list(self), [weakref.WeakSet([blob]) for blob in self]

    def set_tensors(self, index: int, data: Tensor, diff: Tensor) -> None:
        for blob in {self[index], *(self._holders[index] if index < len(self._holders) else ())}:
            blob.use_tensors(data, diff)

    def _rebind(self, before: list[Blob]) -> None:
        for index, blob in enumerate(self):
            given = blob.former or blob
            if index >= len(self._holders):  # a place that the layer does not use
                list.__setitem__(self, index, given)
                continue
            if index < len(before) and blob is before[index]:
                continue
            data, diff, holders = given.data_tensor, given.diff_tensor, self._holders[index]
            for holder in holders:
                holder.former = holder.former or copy.copy(holder)
            # Not `blob` itself: whether a parameter learns belongs to its place, and `blob` may be in another net.
            successor = copy.copy(self._built_with[index])
            successor.former = None
            holders.add(successor)
            list.__setitem__(self, index, successor)
            self.set_tensors(index, data, diff)
        Clock.now = object()


_MUTATORS = "__setitem__", "__delitem__", "__iadd__", "append", "extend", "insert", "pop", "remove", "clear", "reverse"
for _name in _MUTATORS:
    setattr(BlobVec, _name, _then_rebind(getattr(list, _name)))
