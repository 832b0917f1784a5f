"""The means of a net's outputs over some passes, logged as Caffe logs them."""

import numpy as np

from pycaffe_lite.log import logger
from pycaffe_lite.net import Net


class Scores:
    def __init__(self, net: Net) -> None:
        self.net, self.passes = net, 0
        self.totals: dict[str, np.ndarray] = {}

    def add(self) -> "Scores":
        """Counts the outputs of the pass that has just run. One whose size changes shows its latest values."""
        self.passes += 1
        for name in self.net.outputs:
            values = self.net.blobs[name].read().astype(np.float64).ravel()
            total = self.totals.get(name)
            self.totals[name] = (
                total + values if total is not None and total.size == values.size else values * self.passes
            )
        return self

    def log(self, prefix: str) -> None:
        """`prefix` may hold `{index}`, the number of the value among all outputs."""
        means = ((name, total / self.passes) for name, totals in self.totals.items() for total in totals)
        for index, (name, mean) in enumerate(means):
            weight = self.net.blob_loss_weights[name]
            share = f" (* {weight:g} = {weight * mean:g} loss)" if weight else ""
            logger.info(f"{prefix.format(index=index)}{name} = {mean:g}{share}")
