"""A Solver whose net has Input blobs, which a source of batches fills."""

from typing import Any

from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.solver import Solver
from pycaffe_lite.support import ranks


class FedSolver(Solver):
    def __init__(self, net: Any, source: BatchSource, seed: int, **settings: Any) -> None:
        super().__init__(net, random_seed=seed, **settings)
        self.seed, self._batches = seed, Prefetcher(source, 2)

    def batch_number(self, batch: int) -> int:
        """Counted over the whole run and all ranks."""
        return (self.iter * self.param.iter_size + batch) * ranks.size + ranks.rank

    def run_batch(self, batch: int) -> float:
        with self.net.plan.loans:
            for name, values in zip(
                self.net.inputs, self._batches.get(self.seed, self.batch_number(batch), ranks.size)
            ):
                self.net.blobs[name].reshape(*values.shape)
                self.net.blobs[name].write(values)
        return super().run_batch(batch)

    def report_results(self) -> None:
        """Caffe's extra pass would only see the last batch again."""
        if self.param.test_interval:
            self.test_all()
