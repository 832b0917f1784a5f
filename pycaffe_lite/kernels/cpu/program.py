"""A list of kernel launches, encoded for the thread pool."""

import struct
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from pycaffe_lite.kernels.arrays import address, require_type
from pycaffe_lite.kernels.cpu.compiler import Kernel, Routine, kernel
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, as_ints, call
from pycaffe_lite.kernels.cpu.target import THREADS
from pycaffe_lite.kernels.cpu.threads import ARGUMENTS, CODE, JOBS, LENGTH, Team, shared_team, team_of_one
from pycaffe_lite.kernels.recording import current

ELEMENT_TYPES = {"float32": np.float32, "int64": np.int64, "uint8": np.uint8}


class _Launches:
    """Launches with no Python between them."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.count, self.scratch, self.parallel = 0, 0, False
        self._address = 0

    def __call__(self, team: Team) -> None:
        if not self._address:
            self._encoded = np.array(self.words, np.int64)
            self._address = address(self._encoded)
        team.run(self._address, self.count, self.scratch, self.parallel)


class Program:
    def __init__(self) -> None:
        self._parts: list[Callable[[Team], object]] = []
        self._held: list[object] = []  # the launches have only addresses

    def add(self, kernel: Kernel, jobs: int, args: tuple[Any, ...], scratch: int, holding: object = None) -> None:
        if jobs <= 0:
            return
        if not (self._parts and isinstance(launches := self._parts[-1], _Launches)):
            self._parts.append(launches := _Launches())
        words = [_word(kind, value) for kind, value in zip(kernel.annotations[2:], args, strict=True)]
        launches.words += (kernel.address, jobs, ARGUMENTS + len(words), *words)
        launches.count += 1
        launches.scratch = max(launches.scratch, scratch)
        launches.parallel |= jobs > 1
        self._held.append((args, holding))

    def add_call(self, call: Callable[[], object]) -> None:
        self._parts.append(lambda team: call())

    def run(self, team: Team | None = None) -> None:
        for part in self._parts:
            part(team or shared_team())


def _word(kind: Any, value: Any) -> int:
    if kind is float:
        return struct.unpack("q", struct.pack("d", value))[0]
    if isinstance(value, np.ndarray):
        require_type(ELEMENT_TYPES[kind.dtype.name], value)
        return address(value)
    return value.address if isinstance(value, Routine) else value or 0


def launch(kernel: Kernel, jobs: int, *args: Any, scratch: int = 0, holding: object = None) -> None:
    """Runs `kernel(job, scratch, *args)` for each job, on all cores.

    An array is passed as its first element's address. `holding` keeps alive any arrays whose addresses are in a table.
    """
    recording = current()
    program = recording.program if recording else Program()
    program.add(kernel, jobs, args, scratch, holding)
    if not recording:
        program.run()


@kernel
def _run_alone(job: int, scratch: Floats, starts: Ints, counts: Ints) -> None:
    words = as_ints(starts[job])
    for _ in range(counts[job]):
        for inner_job in range(words[JOBS]):
            call(words[CODE], inner_job, scratch, words + ARGUMENTS)
        words = words + words[LENGTH]


def on_each_thread(task: Callable[[int], None]) -> None:
    """Records `task(0)`, `task(1)` and so on as a job each, so that their kernels share one core's cache."""
    recording = current()
    assert recording
    outer, programs = recording.program, [Program() for _ in range(THREADS)]
    try:
        for number, program in enumerate(programs):
            recording.program = program
            task(number)
    finally:
        recording.program = outer
    parts = [cast(_Launches, program._parts[0]) for program in programs]
    words = [table(part.words) for part in parts]
    launch(
        _run_alone, THREADS, table([address(each) for each in words]), table([part.count for part in parts]),
        scratch=max(part.scratch for part in parts), holding=(programs, words),
    )  # fmt: skip


def run_here(kernel: Kernel, jobs: int, *args: Any, scratch: int = 0) -> None:
    """`launch` for data loaders: at once, on the calling thread alone, without the GIL and beside a running net."""
    program = Program()
    program.add(kernel, jobs, args, scratch)
    program.run(team_of_one())


def table(values: Any) -> np.ndarray:
    """An argument of type `Ints`."""
    return np.ascontiguousarray(values, np.int64)
