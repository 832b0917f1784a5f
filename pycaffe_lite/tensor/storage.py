"""The memory that kernels work on."""

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.clock import Clock


class Storage:
    """Memory that is allocated on first use and only grows. Several tensors may share it."""

    def __init__(self) -> None:
        self.size = 0
        self.version = 0  # counts the changes to a parameter's values
        self.place = object()  # replaced when the memory moves
        self.pooled = False
        self.has_derived = False  # packed or folded weights were made from it, so a new version is costly
        self._array: np.ndarray | None = None

    def reserve(self, size: int) -> None:
        if size > self.size:
            self.invalidate_programs()
            self.size = size

    def invalidate_programs(self) -> None:
        """Has every program that refers to this memory recorded again."""
        self.place = Clock.now = object()

    def is_in(self, memory: np.ndarray) -> bool:
        return memory is self._array

    def abandon(self) -> None:
        """Leaves the memory to whoever else holds it, and starts again with zeros."""
        self.invalidate_programs()
        self._array = None

    @property
    def in_use(self) -> bool:
        return self._array is not None and self._array.size >= self.size

    @property
    def array(self) -> np.ndarray:
        old = self._array
        if old is not None and old.size >= self.size:
            return old
        new = kernels.backend().allocate((_even_lines(self.size) if self.pooled else self.size,))
        if old is not None and self.pooled:  # it grew for a later tensor, while an earlier one may still be needed
            recording.at_once(lambda: kernels.backend().copy(_middle(new, old.size), old))
        self._array = new
        return new

    def part(self, size: int) -> np.ndarray:
        """Where a tensor of this size lies.

        Those that take turns at pooled memory are centred in it. Threads divide a tensor in order, so with two, each
        half of the memory then stays in one core's cache.
        """
        return _middle(self.array, size) if self.pooled else self.array[:size]


def _even_lines(floats: int) -> int:
    return floats + -floats % 32


def _middle(array: np.ndarray, size: int) -> np.ndarray:
    return array[(array.size - _even_lines(size)) // 2 :][:size]
