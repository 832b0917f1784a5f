"""Recovering bytes that were stored as text, as pickle's protocol 2 stores them."""

import numpy as np

from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.program import run_here, table
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints


@kernel
def _latin1(job: int, scratch: Floats, target: Bytes, totals: Ints, source: Bytes, size: int) -> None:
    # Nothing branches on the bytes, which are as good as random. That is what Python's own decoder loses its time on.
    # The first loop runs in vectors, and leaves the second only to drop the first byte of each pair.
    target[0], is_faulty = source[0], source[0] >> 6 == 2 or source[size - 1] >= 0xC0
    for i in range(1, size):
        previous, byte = source[i - 1], source[i]
        is_second = previous >= 0xC0
        is_faulty |= (is_second & (previous >> 1 != 0xC2 >> 1)) | ((byte >> 6 == 2) != is_second)
        target[i] = byte | (previous & is_second) << 6
    length = 0
    for i in range(size):
        target[length] = target[i]
        length += source[i] < 0xC0
    totals[0], totals[1] = length, is_faulty


def utf8_to_latin1(text: memoryview) -> np.ndarray:
    """The bytes of `str(text, "utf-8").encode("latin1")`. Raises ValueError as that would."""
    source = np.frombuffer(text, np.uint8)
    result, totals = np.empty_like(source), table([0, 0])
    if len(source):
        run_here(_latin1, 1, result, totals, source, len(source))
    length, is_faulty = totals
    if is_faulty:
        raise ValueError("this is not the UTF-8 form of Latin-1 text")
    result.resize(length, refcheck=False)
    return result
