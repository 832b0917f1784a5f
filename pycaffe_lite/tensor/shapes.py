"""Which shapes are allowed, and how kernels lay each out in memory."""

import math
import os
from pathlib import Path

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels import recording

Shape = tuple[int, ...]
Interleaving = tuple[int, int] | None  # a sample's channels and pixels, or None where channels-last is C order

MAX_AXES = 32
LARGEST_NUMPY_COPY = 1 << 16  # floats. numpy transposes slowly, but a kernel takes longer to plan


def _memory_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 1 << 40
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or no limit on it
        return physical


MEMORY_BYTES = _memory_bytes()


def check_fits(floats: int, what: str) -> None:
    if 4 * floats > MEMORY_BYTES:
        raise CaffeError(
            f"{what} would take {floats / 2**28:,.1f} GiB, and this machine has {MEMORY_BYTES / 2**30:,.1f} GiB.",
            hint="Check the sizes that lead to it, or use a smaller batch.",
        )


def check_shape(shape: Shape) -> None:
    if len(shape) > MAX_AXES or min(shape, default=0) < 0:
        raise CaffeError(f"{shape} is not a blob's shape: sizes cannot be negative, or more than {MAX_AXES}.")
    if 4 * (count := math.prod(filter(None, shape))) > MEMORY_BYTES:
        check_fits(count, f"a blob of shape {shape}")


def arrange(flat: np.ndarray, shape: Shape) -> np.ndarray:
    """`flat` as an array of `shape` in the kernels' layout: channels-last with four axes, and C order otherwise."""
    if len(shape) != 4:
        return flat.reshape(shape)
    return flat.reshape(shape[0], *shape[2:], shape[1]).transpose(0, 3, 1, 2)


def interleaving(shape: Shape) -> Interleaving:
    """Two shapes that agree in this keep their values at the same addresses."""
    if len(shape) == 4 and shape[1] > 1 and shape[2] * shape[3] > 1:
        return shape[1], shape[2] * shape[3]
    return None


def reordered(memory: np.ndarray, old: Interleaving, new: Interleaving) -> np.ndarray:
    """A copy of `memory` that, read in the `new` layout, has the values in the order that they had in the `old`."""
    if old:
        memory = _transposed(memory, *reversed(old))
    if new:
        memory = _transposed(memory, *new)
    return memory


def _transposed(memory: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Transposes as many matrices as there is room for. What is left over stays as it is."""
    result, end = np.empty_like(memory), memory.size - memory.size % (rows * columns)
    copy_now(result[:end].reshape(-1, columns, rows), memory[:end].reshape(-1, rows, columns).transpose(0, 2, 1))
    result[end:] = memory[end:]
    return result


def copy_now(target: np.ndarray, source: np.ndarray) -> None:
    """target[...] = source on the host, even in the middle of a recording."""
    if target.size <= LARGEST_NUMPY_COPY:
        target[...] = source
        return
    recording.at_once(lambda: kernels.on_cpu().copy(target, np.require(source, np.float32, ("A", "E"))))
