"""Recovering bytes that were stored as text, as pickle's protocol 2 stores them."""

import numpy as np

from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.program import run_here, table
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints


@kernel
def _latin1(job: int, scratch: Floats, target: Bytes, totals: Ints, source: Bytes, size: int) -> None:
    # Nothing branches on the bytes, which are as good as random. That is what Python's own decoder loses its time on.
    length = faults = previous = 0
    for i in range(size):
        byte = source[i]
        is_second = previous >= 0xC0
        faults += (byte >= 0xC0) & (byte >> 1 != 0xC2 >> 1)
        faults += (byte >> 6 == 2) != is_second
        target[length] = byte | (previous & is_second) << 6
        length += byte < 0xC0
        previous = byte
    totals[0], totals[1] = length, faults + (previous >= 0xC0)


def utf8_to_latin1(text: memoryview) -> np.ndarray:
    """The bytes of `str(text, "utf-8").encode("latin1")`. Raises ValueError as that would."""
    source = np.frombuffer(text, np.uint8)
    result, totals = np.empty_like(source), table([0, 0])
    run_here(_latin1, 1, result, totals, source, len(source))
    length, faults = totals
    if faults:
        raise ValueError("this is not the UTF-8 form of Latin-1 text")
    result.resize(length, refcheck=False)
    return result
