"""Fills arrays with random numbers."""

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.layout import writing
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats, Ints
from pycaffe_lite.kernels.cpu.target import JOB_ELEMENTS
from pycaffe_lite.kernels.random import random_bits, random_uniform


@kernel
def _uniform(job: int, scratch: Floats, target: Floats, count: int, counters: Ints) -> None:
    key, first = random_bits(counters[0], 0), counters[1] * count
    for i in range(job * JOB_ELEMENTS, min(count, (job + 1) * JOB_ELEMENTS)):
        target[i] = random_uniform(key, first + i)


def uniform(target: np.ndarray, counters: np.ndarray) -> None:
    """Numbers in [0, 1), from the int64 pair (seed, passes), which is read at run time.

    Passes take consecutive stretches of one stream, in C order, so two half batches get what a whole one does.
    """
    with writing(target, contiguous=True) as target:
        launch(_uniform, ceil_div(target.size, JOB_ELEMENTS), target, target.size, counters)
