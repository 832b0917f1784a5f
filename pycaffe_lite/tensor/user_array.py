"""The NCHW array that `blob.data` or `blob.diff` gives to users."""

import weakref
from collections.abc import Callable

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.kernels.recording import Recorder

LARGEST_SERIAL_COMPARISON = 1 << 16  # floats


class UserArray:
    """`memory` is flat. It is the kernels' own where their layout is C order, and otherwise a copy."""

    def __init__(self, memory: np.ndarray) -> None:
        self.memory = memory
        self.version = -1  # that of the kernels' values when the two last agreed
        self.has_snapshot = False  # of the values at that time, so that edits can be found by comparing
        self._snapshot: tuple[np.ndarray, Callable[[], bool]] | None = None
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
        self._snapshot = self._snapshot or _snapshot_for(self.memory)
        self._snapshot[0][...] = self.memory
        self.has_snapshot = True

    def matches_snapshot(self) -> bool:
        return self._snapshot is not None and self._snapshot[1]()

    def copy(self, view: np.ndarray, to_user: bool) -> None:
        """To or from the kernels' `view`. The copy is planned once for each view."""
        if to_user not in self._copies or self._copies[to_user][0] is not view:
            backend, ours = kernels.on_cpu(), self.memory[: view.size].reshape(view.shape)
            program = backend.Program()
            Recorder().record(program, lambda: backend.copy(*((ours, view) if to_user else (view, ours))))
            self._copies[to_user] = view, program.run
        self._copies[to_user][1]()


def _snapshot_for(memory: np.ndarray) -> tuple[np.ndarray, Callable[[], bool]]:
    """Room for a copy, and the test for equality. It compares bits, so that a NaN that stays is no edit."""
    content = bytearray(memory.nbytes)
    snapshot = np.frombuffer(content, np.float32)
    if memory.size <= LARGEST_SERIAL_COMPARISON:
        return snapshot, lambda: content == memory.data
    from pycaffe_lite.kernels.cpu.compare import comparer  # shapes alone must not need numba

    return snapshot, comparer(memory, snapshot)
