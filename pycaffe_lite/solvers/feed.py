"""Batches for a training net that has Input blobs in place of a data layer."""

from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.net import Net
from pycaffe_lite.support import ranks

BATCHES_AHEAD = 2


class Feed:
    """The source gives one array for each of the net's inputs."""

    def __init__(self, source: BatchSource, seed: int) -> None:
        self.seed, self.prefetcher = seed, Prefetcher(source, BATCHES_AHEAD)

    def fill(self, net: Net, number: int) -> None:
        """Batches are numbered over the whole run and all ranks."""
        for name, values in zip(net.inputs, self.prefetcher.get(self.seed, number, ranks.size)):
            net.blobs[name].reshape(*values.shape)
            net.blobs[name].write(values)
