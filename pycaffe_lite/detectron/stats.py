"""Detectron's `json_stats` lines."""

import collections
import datetime
import json
import statistics
import sys
import time

from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.net import Net
from pycaffe_lite.solvers.scores import Scores
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import print_line

WINDOW = 20  # iterations between lines, and in each median


class Stats:
    """A solver's `monitor`."""

    def __init__(self, max_iter: int, prefetcher: Prefetcher) -> None:
        self.max_iter, self.prefetcher = max_iter, prefetcher
        self._recent: collections.deque[dict[str, float]] = collections.deque(maxlen=WINDOW)
        self._seconds: collections.deque[float] = collections.deque(maxlen=10 * WINDOW)
        self._scores: Scores | None = None  # of this iteration's passes
        self._since = time.perf_counter()

    def start_clock(self) -> None:
        self._since = time.perf_counter()

    def after_pass(self, net: Net) -> None:
        self._scores = (self._scores or Scores(net)).add()

    def after_update(self, iteration: int, loss: float, rate: float) -> None:
        if not self._scores:
            return
        weights, means = self._scores.net.blob_loss_weights, self._scores.merge().means()
        self._scores = None
        if len(self._recent) == 1:  # the first iteration compiles
            self._seconds.clear()
        self._recent.append({"loss": loss} | {name: (weights[name] or 1) * means[name].item() for name in means})
        self._seconds.append(time.perf_counter() - self._since)
        left = self.max_iter - iteration - 1
        if not ranks.rank and (iteration % WINDOW == 0 or not left):
            print_line(self._line(iteration, left, rate), sys.stdout)

    def _line(self, iteration: int, left: int, rate: float) -> str:
        seconds = statistics.fmean(self._seconds)
        medians = {name: statistics.median(each[name] for each in self._recent) for name in self._recent[-1]}
        texts = {name: f"{value:.6f}" for name, value in (medians | {"lr": rate, "time": seconds}).items()}
        counts = {"iter": iteration, "mb_qsize": self.prefetcher.ready, "mem": _peak_megabytes()}
        eta = str(datetime.timedelta(seconds=int(seconds * left)))
        return f"json_stats: {json.dumps({**texts, **counts, 'eta': eta}, sort_keys=True)}"


def _peak_megabytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
