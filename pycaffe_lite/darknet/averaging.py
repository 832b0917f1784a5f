"""AlexeyAB's `ema_alpha`: an exponential moving average of the convolutions' weights, over a run's second half."""

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.net import Net

SETTLING_ITERATIONS = 1000  # the last ones train on from the average, so that the running statistics come to fit it


class WeightAverage:
    def __init__(self, model: Builder, net: Net) -> None:
        self.alpha, last = model.options.real("ema_alpha", 0), model.options.size("max_batches")
        model.options.require(0 <= self.alpha <= 1, "ema_alpha must be from 0 to 1.", "ema_alpha")
        self.start, self.end = last // 2, last - SETTLING_ITERATIONS
        convolutions = [arrays for s, arrays in zip(model.sections, model.stored) if s.kind == "convolutional"]
        blobs = (net.params[each.layer][each.blob] for arrays in convolutions for each in arrays)
        self.blobs = [blob for blob in blobs if blob.learns]
        self.values: dict[Blob, np.ndarray] = {}  # empty until the average starts

    def after_update(self, before: int, now: int) -> None:
        """The update took the run from one iteration to the other: with n ranks, they are n apart."""
        if not self.alpha or now < self.start:
            return
        self.values = self.values or {blob: blob.read().copy() for blob in self.blobs}
        if now < self.end:
            for blob, average in self.values.items():
                average += (1 - self.alpha ** (now - before)) * (blob.read() - average)
        elif before < self.end:
            for blob, average in self.values.items():
                blob.write(average)

    def restore(self, arrays: list[np.ndarray]) -> None:
        """Unless the arrays fit, the average starts again."""
        fits = self.alpha and [array.shape for array in arrays] == [blob.shape for blob in self.blobs]
        self.values = {blob: array.copy() for blob, array in zip(self.blobs, arrays)} if fits else {}
