"""Whether two large arrays hold the same bits, as fast as all cores can read them."""

from collections.abc import Callable

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.program import Program, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints

JOB_WORDS = 1 << 13


@kernel
def _compare(job: int, scratch: Floats, differs: Ints, a: Ints, b: Ints, words: int) -> None:
    bits = 0
    for i in range(job * JOB_WORDS, min(words, (job + 1) * JOB_WORDS)):
        bits |= a[i] ^ b[i]
    if bits:
        differs[0] = 1


def comparer(a: np.ndarray, b: np.ndarray) -> Callable[[], bool]:
    """For two flat float32 arrays of one size. The kernel takes pairs of floats, so the last is compared here."""
    program, differs, words = Program(), table([0]), a.size // 2
    pairs = (array[: 2 * words].view(np.int64) for array in (a, b))
    program.add(_compare, ceil_div(words, JOB_WORDS), (differs, *pairs, words), scratch=0)

    def are_equal() -> bool:
        differs[0] = 0
        program.run()
        return not differs[0] and a[-1:].tobytes() == b[-1:].tobytes()

    return are_equal
