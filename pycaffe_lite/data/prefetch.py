"""Background threads: one for each data layer, which makes batches ahead, and one shared pool that decodes."""

import functools
import itertools
import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.support import ranks

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALL_BATCH_BYTES = 1 << 20
MAX_AHEAD_BYTES = 1 << 30
MAX_AHEAD_BATCHES = 32
MAX_CHUNK = 8  # of a batch's items, for each task on the pool
QUICK_SECONDS = 3e-4  # an item this quick is mostly Python, which threads only slow down


class _PrefetchQueue(threading.local):
    """On a Prefetcher's thread, its batches."""

    ahead: Iterable[Future[Sequence[np.ndarray]]] = ()

    def is_ahead(self) -> bool:
        """Whether batches are waiting to be used, and none but the one in hand to be made."""
        ready = [batch.done() for batch in list(self.ahead)]
        return any(ready) and ready.count(False) <= 1


_queue = _PrefetchQueue()


class Prefetcher:
    """Hands out a source's batches in any order, and is quick when they are asked for in sequence."""

    def __init__(self, source: BatchSource, depth: int) -> None:
        self.source = source
        size = 4 * sum(math.prod(shape) for shape in source.shapes)
        # Making a small batch of raw records is mostly Python: a thread would only compete for the interpreter.
        needs_thread = source.is_slow or size > SMALL_BATCH_BYTES
        self.depth = max(1, min(depth, MAX_AHEAD_BATCHES, MAX_AHEAD_BYTES // max(size, 1))) if needs_thread else 0
        self._ahead: deque[Future[Sequence[np.ndarray]]] = deque()
        self._expected = (-1, -1)
        self._process = -1

    def get(self, seed: int, index: int, step: int = 1) -> Sequence[np.ndarray]:
        """The batch, or the error that making it raised. The next to be asked for should be `step` further on."""
        if not self.depth:
            return self.source.batch(seed, index)
        if self._process != os.getpid():  # first use, or a forked child, which inherits no threads
            self._start()
        if (seed, index) != self._expected:
            while self._ahead:
                self._ahead.pop().cancel()
        self._expected = (-1, -1)  # an interrupt here must not leave the queue out of step
        while len(self._ahead) <= self.depth:
            self._ahead.append(self._thread.submit(self.source.batch, seed, index + step * len(self._ahead)))
        batch = self._ahead.popleft()
        self._expected = (seed, index + step)
        return batch.result()

    @property
    def ready(self) -> int:
        return sum(batch.done() for batch in self._ahead)

    def _start(self) -> None:
        self._process = os.getpid()
        self._ahead.clear()
        self._thread = ThreadPoolExecutor(1, "prefetch", setattr, (_queue, "ahead", self._ahead))
        weakref.finalize(self, _cancel, self._ahead)  # the thread then ends, as its executor is collected


def _cancel(futures: Iterable[Future[Result]]) -> None:
    for future in futures:
        future.cancel()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(ranks.cores(), "decode")


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], chunk_size: int) -> Iterator[Result]:
    """`map` on all cores, for work that releases the interpreter's lock. It reads only a few chunks ahead."""
    pool, is_quick = _pool(os.getpid()), False
    running: deque[Future[tuple[list[Result], bool]]] = deque()

    def run(chunk: list[Item]) -> tuple[list[Result], bool]:
        started = time.thread_time()
        return list(map(function, chunk)), time.thread_time() - started < len(chunk) * QUICK_SECONDS

    try:
        for chunk in chunks(items, chunk_size):
            if is_quick and not running:
                results, is_quick = run(chunk)
                yield from results
                continue
            running.append(pool.submit(run, chunk))
            while len(running) > (0 if is_quick else 2 * ranks.cores()):
                results, is_quick = running.popleft().result()
                yield from results
        while running:
            yield from running.popleft().result()[0]
    finally:
        _cancel(running)


def map_batch(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Uses all cores for a batch that is needed soon. Otherwise one thread takes less of the net's time."""
    done = 0
    while done < len(items) and _queue.is_ahead():
        yield function(items[done])
        done += 1
    rest = items[done:]
    yield from parallel_map(function, rest, min(MAX_CHUNK, math.ceil(len(rest) / (2 * ranks.cores()))))
