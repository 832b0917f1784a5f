"""Kernel calls run at once or, inside `Recorder.record`, join a program that can be replayed without Python."""

import contextvars
import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from pycaffe_lite.kernels import backend
from pycaffe_lite.kernels.interface import Program

Result = TypeVar("Result")
Derived = dict[Hashable, tuple[Program, Any]]  # key -> (the program that refreshes the result, the result)

FIRST_WORKSPACE = 1 << 24  # floats; pages that are never touched cost nothing


@dataclasses.dataclass
class Recording:
    recorder: "Recorder"
    program: Any  # the back end's own
    derived: Derived | None
    used: int  # floats of the workspace

    def derive(self, key: Hashable, compute: Callable[[Callable[..., np.ndarray]], Result]) -> Result:
        if self.derived is None:
            return compute(self.recorder.temporary)
        if key not in self.derived:
            program = backend().Program()
            result = self.recorder.record(program, lambda: compute(backend().allocate))
            program.run()
            self.derived[key] = program, result
        return self.derived[key][1]


_current: contextvars.ContextVar[Recording | None] = contextvars.ContextVar("recording", default=None)
current = _current.get


def _within(recording: Recording | None, action: Callable[[], Result]) -> Result:
    """In a context of its own, so that no interrupt can leave later kernel calls being recorded and never run."""

    def run() -> Result:
        _current.set(recording)
        return action()

    return contextvars.copy_context().run(run)


class Recorder:
    """Records the programs of one net, and owns the workspace that their temporary arrays share."""

    def __init__(self) -> None:
        self._workspace: np.ndarray | None = None

    def record(self, program: Program, action: Callable[[], Result], derived: Derived | None = None) -> Result:
        """Adds the action's kernel calls to `program`. Its temporaries live until it ends."""
        outer = current()
        return _within(Recording(self, program, derived, outer.used if outer and outer.recorder is self else 0), action)

    def temporary(self, shape: tuple[int, ...]) -> np.ndarray:
        count, recording = math.prod(shape), current()
        assert recording
        start, recording.used = recording.used, recording.used + (count + 31) // 16 * 16
        if self._workspace is None or recording.used > self._workspace.size:
            # Earlier programs keep the old workspace alive; doubling bounds that waste.
            self._workspace = backend().allocate((max(FIRST_WORKSPACE, 2 * recording.used),))
        return self._workspace[start : start + count].reshape(shape)


def at_once(action: Callable[[], Result]) -> Result:
    """Runs the action's kernel calls now, even in the middle of a recording."""
    return _within(None, action)


def weights_change() -> bool:
    """Whether what is derived from the weights is made anew on every pass."""
    recording = current()
    return not recording or recording.derived is None


def on_host(call: Callable[[], object]) -> None:
    """Calls Python at this point of every replay, to check values before a kernel trusts them."""
    if recording := current():
        recording.program.add_call(call)
    else:
        call()
