"""Memory for kernels."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import address

ALIGNMENT = 16  # floats in a cache line


def allocate(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line. A whole vector may be read at any of them."""
    count = math.prod(shape)
    block = np.zeros(count + 2 * ALIGNMENT, np.float32)
    start = -address(block) // 4 % ALIGNMENT
    return block[start : start + count].reshape(shape)
