"""Kernel calls run at once or, inside `Recorder.recording`, join a program that can be replayed without Python."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pycaffe_lite.kernels import backend

if TYPE_CHECKING:
    from pycaffe_lite.kernels.interface import Program

Result = TypeVar("Result")
Derived = dict[Hashable, tuple["Program", Any]]  # key -> (the program that refreshes the result, the result)

FIRST_WORKSPACE = 1 << 24  # floats; pages that are never touched cost nothing


class Recorder:
    """Records the programs of one net, and owns the workspace that their temporary arrays share."""

    def __init__(self) -> None:
        self.program: Any = None
        self.derived: Derived | None = None
        self._workspace: np.ndarray | None = None
        self.used = 0

    def recording(self, program: "Program", derived: Derived | None = None) -> "_Switch":
        """Adds the block's kernel calls to `program`. Its temporaries live until the block ends."""
        return _Switch(self, program, derived)

    def temporary(self, shape: tuple[int, ...]) -> np.ndarray:
        count = math.prod(shape)
        start, self.used = self.used, self.used + (count + 31) // 16 * 16
        if self._workspace is None or self.used > self._workspace.size:
            # Earlier programs keep the old workspace alive; doubling bounds that waste.
            self._workspace = backend().allocate((max(FIRST_WORKSPACE, 2 * self.used),))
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


class _Switch:
    """Not a generator: one that Ctrl-C left suspended would restore the state whenever it was collected."""

    def __init__(self, recorder: Recorder | None, program: "Program | None", derived: Derived | None) -> None:
        self._recorder, self._inner = recorder, (program, derived)

    def __enter__(self) -> None:
        self._outer = state.recorder
        if recorder := self._recorder:
            self._saved = recorder.program, recorder.derived, recorder.used
            recorder.program, recorder.derived = self._inner
        state.recorder = recorder

    def __exit__(self, *error: object) -> None:
        state.recorder = self._outer
        if recorder := self._recorder:
            recorder.program, recorder.derived, recorder.used = self._saved


def paused() -> _Switch:
    """Runs the block's kernel calls at once, even in the middle of a recording."""
    return _Switch(None, None, None)


def weights_change() -> bool:
    """Whether what is derived from the weights is made anew on every pass."""
    return not state.recorder or state.recorder.derived is None


def on_host(call: Callable[[], object]) -> None:
    """Calls Python at this point of every replay, to check values before a kernel trusts them."""
    if state.recorder:
        state.recorder.program.add_call(call)
    else:
        call()
