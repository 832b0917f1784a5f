"""Kernel calls run at once or, inside `Recorder.recording`, join a program that can be replayed without Python."""

import contextlib
import math
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from pycaffe_lite.kernels import backend

Result = TypeVar("Result")
Derived = dict[Hashable, tuple[Any, Any]]  # key -> (the program that refreshes the result, the result)

FIRST_WORKSPACE = 1 << 24  # floats; pages that are never touched cost nothing


class Recorder:
    """Records the programs of one net, and owns the workspace that their temporary arrays share."""

    def __init__(self) -> None:
        self.program: Any = None
        self.derived: Derived | None = None
        self._workspace: np.ndarray | None = None
        self._used = 0

    @contextlib.contextmanager
    def recording(self, program: Any, derived: Derived | None = None) -> Iterator[None]:
        """Adds the block's kernel calls to `program`. Its temporaries live until the block ends."""
        outer = state.recorder, self.program, self.derived, self._used
        state.recorder, self.program, self.derived = self, program, derived
        try:
            yield
        finally:
            state.recorder, self.program, self.derived, self._used = outer

    def temporary(self, shape: tuple[int, ...]) -> np.ndarray:
        count = math.prod(shape)
        start, self._used = self._used, self._used + (count + 31) // 16 * 16
        if self._workspace is None or self._used > self._workspace.size:
            # Earlier programs keep the old workspace alive; doubling bounds that waste.
            self._workspace = backend().allocate((max(FIRST_WORKSPACE, 2 * self._used),))
        return self._workspace[start : start + count].reshape(shape)

    def derive(self, key: Hashable, compute: Callable[[Callable[..., np.ndarray]], Result]) -> Result:
        if self.derived is None:
            return compute(self.temporary)
        if key not in self.derived:
            program = backend().Program()
            with self.recording(program):
                result = compute(backend().allocate)
            program.run()
            self.derived[key] = program, result
        return self.derived[key][1]


class _State(threading.local):
    recorder: Recorder | None = None


state = _State()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Runs the block's kernel calls at once, even in the middle of a recording."""
    outer, state.recorder = state.recorder, None
    try:
        yield
    finally:
        state.recorder = outer


def weights_change() -> bool:
    """Whether what is derived from the weights is made anew on every pass."""
    return not state.recorder or state.recorder.derived is None


def on_host(call: Callable[[], object]) -> None:
    """Calls Python at this point of every replay, to check values before a kernel trusts them."""
    if state.recorder:
        state.recorder.program.add_call(call)
    else:
        call()
