"""A list of kernel launches, which replays as a CUDA graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.arrays import ceil_div
from pycaffe_lite.kernels.cuda.device import Kernel, Launch, converted
from pycaffe_lite.kernels.cuda.memory import LARGEST, Twin, device, twin_of, upload
from pycaffe_lite.kernels.recording import current


class _Launches:
    """Launches with no Python between them."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.written: set[Twin] = set()
        self.refreshed: list[np.ndarray] = []
        self._graph: Any = None

    def __call__(self) -> None:
        graph = self._graph = self._graph or device().graph(self.launches)
        for array in self.refreshed:
            upload(array)
        graph.run()
        for twin in self.written:
            twin.known, twin.writer = 0, graph


class Program:
    def __init__(self) -> None:
        self._parts: list[Callable[[], object]] = []
        self._held: list[object] = []  # a twin is forgotten with its array

    def add(self, launch: Launch, writes: Sequence[np.ndarray], refreshes: Sequence[np.ndarray]) -> None:
        if not (self._parts and isinstance(part := self._parts[-1], _Launches)):
            self._parts.append(part := _Launches())
        part.launches.append(launch._replace(arguments=converted(launch.arguments, _argument)))
        part.written.update(map(twin_of, writes))
        part.refreshed += refreshes
        self._held.append(launch.arguments)

    def add_call(self, call: Callable[[], object]) -> None:
        """The call waits for the GPU only if it reads what a kernel wrote, which a data layer's labels are not."""
        self._parts.append(call)

    def run(self) -> None:
        for part in self._parts:
            part()


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return twin_of(value).pointer(value)
    if isinstance(value, float):
        return value
    if abs(value) > LARGEST:
        raise CaffeError(f"the GPU takes sizes and strides up to {LARGEST:,}, and one is {value:,}.")
    return int(value)


def launch(
    kernel: Kernel, blocks: int, *arguments: Any, writes: Sequence[np.ndarray], refreshes: Sequence[np.ndarray] = (),
    threads: int = 0,
) -> None:  # fmt: skip
    """An array is passed as a pointer. Those in `refreshes` are the host's to change, and are sent before each run."""
    if blocks:
        recording = current()
        program = recording.program if recording else Program()
        program.add(Launch(kernel, blocks, threads or device().threads, arguments), writes, refreshes)
        if not recording:
            program.run()


def blocks_for(count: int) -> int:
    """For a kernel whose threads stride over `count` items."""
    return min(ceil_div(count, device().threads), device().blocks)
