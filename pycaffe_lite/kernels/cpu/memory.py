"""Memory for kernels."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from pycaffe_lite.kernels.recording import Result, state

Allocator = Callable[[tuple[int, ...]], np.ndarray]
ALIGNMENT = 16  # floats in a cache line


def address(array: np.ndarray) -> int:
    return array.ctypes.data


def steps(array: np.ndarray) -> list[int]:
    """Strides in floats."""
    return [stride // 4 for stride in array.strides]


def allocate(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line. A whole vector may be read at any of them."""
    count = math.prod(shape)
    block = np.zeros(count + 2 * ALIGNMENT, np.float32)
    start = -address(block) // 4 % ALIGNMENT
    return block[start : start + count].reshape(shape)


def constant(values: np.ndarray) -> np.ndarray:
    """A numpy array's values, where kernels can read them."""
    return np.array(values, np.float32)


def temporary(shape: tuple[int, ...]) -> np.ndarray:
    """Memory of unknown content that lasts for one layer's forward or backward."""
    return state.recorder.temporary(shape) if state.recorder else allocate(shape)


def derive(key: Hashable, compute: Callable[[Allocator], Result]) -> Result:
    """`compute(allocator)` makes arrays from the layer's parameters alone: packed or folded weights.

    While parameters are being trained it is part of every pass. Otherwise it runs again only when they change.
    """
    return state.recorder.derive(key, compute) if state.recorder else compute(allocate)
