"""The NCHW array that `blob.data` or `blob.diff` gives to users."""

import weakref
from collections.abc import Callable

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.kernels.recording import Recorder


class UserArray:
    """`memory` is flat. It is the kernels' own where their layout is C order, and otherwise a copy."""

    def __init__(self, memory: np.ndarray) -> None:
        self.memory = memory
        self.version = -1  # that of the kernels' values when the two last agreed
        self.snapshot: bytearray | None = None  # the values at that time, where edits are found by comparing
        self._given: Callable[[], np.ndarray | None] = lambda: None
        self._copies: dict[bool, tuple[np.ndarray, Callable[[], object]]] = {}

    @property
    def is_held(self) -> bool:
        """Whether the user still has the array, or any view of it."""
        return self._given() is not None

    def give(self) -> np.ndarray:
        array = self._given()
        if array is None:
            # numpy views keep this array alive, and not the one under it, so a weak reference tracks them all.
            array = np.asarray(self.memory.data)
            self._given = weakref.ref(array)
        return array

    def take_snapshot(self) -> None:
        self.snapshot = bytearray(self.memory.data)

    def matches_snapshot(self) -> bool:
        """Compares bits, so that NaN is no edit and the sign of a zero is one."""
        return self.snapshot is not None and self.snapshot == self.memory.data

    def copy(self, view: np.ndarray, to_user: bool) -> None:
        """To or from the kernels' `view`. The copy is planned once for each view."""
        if to_user not in self._copies or self._copies[to_user][0] is not view:
            backend, ours = kernels.on_cpu(), self.memory[: view.size].reshape(view.shape)
            program = backend.Program()
            with Recorder().recording(program):
                backend.copy(*((ours, view) if to_user else (view, ours)))
            self._copies[to_user] = view, program.run
        self._copies[to_user][1]()
