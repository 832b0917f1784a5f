import gc
import threading

import pytest

from pycaffe_lite.data.prefetch import Prefetcher, parallel_map
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support import ranks


class Counting:
    is_slow = True

    def __init__(self):
        self.shapes = [(1,)]
        self.threads = set()
        self.reached_two = threading.Event()

    def batch(self, seed, index):
        self.threads.add(threading.current_thread())
        if index == 2:
            self.reached_two.set()
        if index == 5:
            raise CaffeError("record 5 is bad")
        return seed, index


def test_batches_are_made_ahead_and_any_can_be_asked_for():
    source = Counting()
    prefetcher = Prefetcher(source, 4)

    assert prefetcher.get(7, 0) == (7, 0)
    assert source.reached_two.wait(30)
    for wanted in [(7, 1), (7, 100), (7, 101), (8, 102), (8, 102), (8, 0)]:
        assert prefetcher.get(*wanted) == wanted


def test_an_error_waits_for_its_turn():
    prefetcher = Prefetcher(Counting(), 4)

    assert [prefetcher.get(0, index)[1] for index in range(5)] == [0, 1, 2, 3, 4]
    with pytest.raises(CaffeError, match="record 5"):
        prefetcher.get(0, 5)
    assert prefetcher.get(0, 6) == (0, 6)


def test_the_thread_ends_with_its_prefetcher():
    source = Counting()
    Prefetcher(source, 4).get(0, 0)
    gc.collect()

    (thread,) = source.threads
    thread.join(30)
    assert not thread.is_alive()


def test_parallel_map_keeps_order_and_reads_little_ahead():
    numbers = iter(range(10**6))
    squares = parallel_map(lambda x: x * x, numbers, 3)

    assert [next(squares) for _ in range(20)] == [x * x for x in range(20)]
    assert next(numbers) <= 21 + 3 * 2 * ranks.cores()
