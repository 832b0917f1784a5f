"""Nets that read a text and predict its next symbol: a byte, or a numbered token."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.data.batches import Draw, generator
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support import ranks
from pycaffe_lite.support.finite import finite_results
from pycaffe_lite.support.paths import PathLike

PASSES_IN_A_ROW = 10  # after which a stream jumps to another place in the text


def symbol_count(model: Builder) -> int:
    return math.prod(model.shapes[-1])


def check_predicts_symbols(model: Builder) -> None:
    """For a model that was not read for training."""
    last, wanted = max(model.shapes), symbol_count(model)
    fits = model.sections[last].kind == "softmax" and math.prod(model.shapes[last]) == wanted
    model.sections[last].require(fits, f"ends this net, and one for text ends in a [softmax] of its {wanted} inputs.")


def read_symbols(content: bytes, count: int, where: str | Path, tokenized: bool = False) -> np.ndarray:
    try:
        symbols = np.array(content.split(), np.int32) if tokenized else np.frombuffer(content, np.uint8)
    except (ValueError, OverflowError):
        raise CaffeError("tokens must be whole numbers, with blanks between them.", where=where) from None
    if symbols.size and not 0 <= symbols.min() <= int(symbols.max()) < count:
        message = f"its symbols go from {symbols.min()} to {symbols.max()}, and the net takes 0 to {count - 1}."
        raise CaffeError(message, where=where, hint="Raise `inputs` and the last `output` in the cfg.")
    return symbols


class TextBatches:
    """Each stream reads `time_steps` symbols a pass, and each symbol's truth is the next. The text is a loop."""

    is_slow = False

    def __init__(self, symbols: np.ndarray, model: Builder) -> None:
        self.symbols, self.steps = symbols, model.time_steps
        self.shapes = [model.batch_shape, model.batch_shape[:1]]

    def _start(self, seed: int, index: int, stream: int) -> int:
        """Streams take turns to jump. A rank's passes follow on from each other."""
        passes, rank = divmod(index, ranks.size)
        jumps, since = divmod(passes + stream, PASSES_IN_A_ROW)
        return int(generator(seed, Draw.ORDER, rank, stream, jumps).integers(len(self.symbols))) + since * self.steps

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        rows = self.shapes[0][0]
        starts = [self._start(seed, index, stream) for stream in range(rows // self.steps)]
        places, data = np.add.outer(np.arange(self.steps), starts).ravel(), np.zeros(self.shapes[0], np.float32)
        data.reshape(rows, -1)[np.arange(rows), self.symbols.take(places, mode="wrap")] = 1
        return data, self.symbols.take(places + 1, mode="wrap").astype(np.float32)


class TextReader:
    """Runs a trained net on one symbol at a time."""

    def __init__(self, model: Builder, weights: PathLike) -> None:
        self.count, self.output = symbol_count(model), model.blob(max(model.shapes))
        self.net = build_net(model, weights, keep=[self.output], forward_only=True)
        self.net.require_trained(weights)

    def chances_after(self, symbol: int) -> np.ndarray:
        data = self.net.blobs["data"]
        data.write(np.reshape(np.arange(self.count) == symbol, data.shape))
        self.net.forward()
        return finite_results(self.net.blobs[self.output].read()).ravel().astype(np.float64)
