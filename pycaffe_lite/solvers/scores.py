"""The means of a net's outputs over some passes, logged as Caffe logs them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from pycaffe_lite.net import Net
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger


class Monitor(Protocol):
    """Reports a training net's outputs in a format of its own, in place of Caffe's "Train net output" lines."""

    def after_pass(self, net: Net) -> None: ...

    def after_update(self, iteration: int, loss: float, rate: float) -> None: ...


class Scores:
    def __init__(self, net: Net) -> None:
        self.net, self.passes, self.loss = net, 0, 0.0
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

    def merge(self) -> "Scores":
        """Counts the other ranks' passes too. An output whose size differs between them stays rank 0's."""
        by_rank = [each for each in ranks.gather("the scores", (self.passes, self.totals)) if each[0]]
        self.passes = sum(passes for passes, _ in by_rank)
        for name, first in by_rank[0][1].items() if by_rank else ():
            alike = [(passes, totals[name]) for passes, totals in by_rank if totals[name].size == first.size]
            self.totals[name] = np.sum([t for _, t in alike], 0) * (self.passes / sum(passes for passes, _ in alike))
        return self

    def means(self) -> dict[str, np.ndarray]:
        return {name: totals / self.passes for name, totals in self.totals.items()}

    def log(self, prefix: str) -> None:
        """`prefix` may hold `{index}`, the number of the value among all outputs."""
        for index, (name, mean) in enumerate((name, mean) for name, means in self.means().items() for mean in means):
            weight = self.net.blob_loss_weights[name]
            weighted = f" (* {weight:g} = {weight * mean:g} loss)" if weight else ""
            logger.info(f"{prefix.format(index=index)}{name} = {mean:g}{weighted}")


def score_net(net: Net, iterations: int, is_stopped: Callable[[], bool]) -> Scores:
    """Makes that many passes in all, shared among the ranks if the net's layers are. Fewer mean that it was stopped."""
    layers, scores, loss = [node.layer for node in net.plan.nodes], Scores(net), 0.0
    rank, size = (layers[0].first_pass, layers[0].pass_step) if layers else (0, 1)
    starts = [layer.passes - rank for layer in layers]
    for _ in range(rank, iterations if size > 1 or not ranks.rank else 0, size):
        if is_stopped():
            break
        loss += net._forward(0, len(layers) - 1)
        scores.add()
    for layer, start in zip(layers, starts):
        layer.go_to_pass(start + iterations)
    scores.loss = float(ranks.meet("the end of a test", loss)[0].sum()) / max(1, iterations)
    return scores.merge()
