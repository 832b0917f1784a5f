"""Detectron's `json_stats` lines."""

import collections
import datetime
import json
import statistics
import sys
import time

WINDOW = 20  # iterations between lines, and in each median


class Stats:
    def __init__(self) -> None:
        self._recent: collections.deque[dict[str, float]] = collections.deque(maxlen=WINDOW)
        self._seconds: collections.deque[float] = collections.deque(maxlen=10 * WINDOW)
        self._since = time.perf_counter()

    def start(self) -> None:
        self._since = time.perf_counter()

    def add(self, figures: dict[str, float]) -> None:
        if len(self._recent) == 1:  # the first iteration compiles
            self._seconds.clear()
        self._recent.append(figures)
        self._seconds.append(time.perf_counter() - self._since)

    def line(self, iteration: int, left: int, rate: float, batches_ready: int) -> str:
        seconds = statistics.fmean(self._seconds)
        medians = {name: statistics.median(each[name] for each in self._recent) for name in self._recent[-1]}
        texts = {name: f"{value:.6f}" for name, value in (medians | {"lr": rate, "time": seconds}).items()}
        counts = {"iter": iteration, "mb_qsize": batches_ready, "mem": _peak_megabytes()}
        eta = str(datetime.timedelta(seconds=int(seconds * left)))
        return f"json_stats: {json.dumps({**texts, **counts, 'eta': eta}, sort_keys=True)}"


def _peak_megabytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
