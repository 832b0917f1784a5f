"""Views and scratch memory, which are the same for every back end."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from types import MethodType

import numpy as np
from numpy.typing import DTypeLike

from pycaffe_lite.kernels import backend
from pycaffe_lite.kernels.recording import Result, current
from pycaffe_lite.kernels.scalar import Arrays

Allocator = Callable[[tuple[int, ...]], np.ndarray]
Copier = Callable[[np.ndarray, np.ndarray], None]


def address(array: np.ndarray) -> int:
    return array.ctypes.data


def as_list(arrays: Arrays) -> list[np.ndarray]:
    return [arrays] if isinstance(arrays, np.ndarray) else list(arrays)


def require_type(dtype: type, *arrays: np.ndarray) -> None:
    """Kernels see only addresses, so they would take another type's bytes for their own."""
    for array in arrays:
        if array.dtype != dtype:
            raise TypeError(f"a kernel that takes {np.dtype(dtype)} was given an array of {array.dtype}.")


def steps(array: np.ndarray) -> list[int]:
    """Strides in elements."""
    return [stride // array.itemsize for stride in array.strides]


def constant(values: np.ndarray) -> np.ndarray:
    """A numpy array's values, where kernels can read them."""
    return np.array(values, np.float32)


def temporary(shape: tuple[int, ...]) -> np.ndarray:
    """Memory of unknown content that lasts for one layer's forward or backward."""
    recording = current()
    return recording.recorder.temporary(shape) if recording else backend().allocate(shape)


def temporary_of(dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
    """The same for floats or bytes."""
    count = math.prod(shape)
    return temporary((ceil_div(count * np.dtype(dtype).itemsize, 4),)).view(dtype)[:count].reshape(shape)


def derive(make: Callable[..., Result], *sources: object) -> Result:
    """`make(allocator, *sources)`: packed or folded weights, made from views of the layer's parameters and settings.

    While parameters are being trained it is part of every pass. Otherwise it runs again only when they change. The
    result is kept under `make` and the sources, so `make` must be no closure, which could read anything else.
    """
    assert not getattr(make, "__closure__", None)
    if not (recording := current()):
        return make(backend().allocate, *sources)
    # A method's object is named by its id, since it may own the results.
    function = (make.__func__, id(make.__self__)) if isinstance(make, MethodType) else make
    key = function, *((address(x), x.shape, x.strides) if isinstance(x, np.ndarray) else x for x in sources)
    return recording.derive(key, lambda allocator: make(allocator, *sources))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def weight_levels(weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The signed bytes, as floats, that quantised weights stand for. `steps` go along the first axis."""
    by_output = np.where(steps == 0, 1, steps).reshape(-1, *[1] * (weights.ndim - 1))
    return np.rint(np.nan_to_num(weights / by_output)).clip(-128, 127)


def merged_axes(arrays: Sequence[np.ndarray]) -> list[tuple[int, list[int]]]:
    """Each axis's size and every array's step along it: innermost first, merged wherever memory allows."""
    shapes = {array.shape for array in arrays if array.ndim}
    shape = np.broadcast_shapes(*shapes) if len(shapes) != 1 else next(iter(shapes))
    axes = [
        (size, [a.strides[i] // a.itemsize if a.ndim >= -i and a.shape[i] > 1 else 0 for a in arrays])
        for i, size in enumerate(shape, -len(shape))
        if size != 1
    ]
    leader = max(range(len(arrays)), key=lambda i: arrays[i].size)
    merged: list[tuple[int, list[int]]] = []
    for size, steps in sorted(axes, key=lambda axis: abs(axis[1][leader]) or math.inf):
        if merged and steps == [step * merged[-1][0] for step in merged[-1][1]]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, steps))
    return merged


def to_last(array: np.ndarray) -> np.ndarray:
    """(N, C, ...) seen as (N, ..., C)."""
    return array.transpose(0, *range(2, array.ndim), 1)


def pitch(pixels: np.ndarray) -> int:
    """The elements from one pixel of an (..., C) array to the next, or 0 unless pixels are evenly spaced dense rows."""
    if pixels.shape[-1] > 1 and pixels.strides[-1] != pixels.itemsize:
        return 0
    found, span = 0, 0
    for size, stride in zip(pixels.shape[-2::-1], pixels.strides[-2::-1]):
        if size > 1:
            if stride <= 0 or (span and stride != span):
                return 0
            found, span = found or stride // pixels.itemsize, stride * size
    return found or max(1, pixels.shape[-1])


def dense_by(copy: Copier, array: np.ndarray) -> np.ndarray:
    """The array itself if it is C-contiguous, and otherwise a copy that is."""
    if array.flags.c_contiguous:
        return array
    result = temporary_of(array.dtype, array.shape)
    copy(result, array)
    return result


@contextlib.contextmanager
def writing_by(
    copy: Copier, array: np.ndarray, *, contiguous: bool = False, update: bool = False
) -> Iterator[np.ndarray]:
    """Lends `array`, or a stand-in that has a pitch (or is contiguous) and is copied to it when the block ends.

    With `update`, the stand-in starts with the array's values.
    """
    if array.flags.c_contiguous if contiguous else pitch(array):
        yield array
        return
    stand_in = dense_by(copy, array) if update else temporary_of(array.dtype, array.shape)
    yield stand_in
    copy(array, stand_in)
