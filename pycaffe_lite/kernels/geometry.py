"""What layers tell kernels about a sliding window, and about the work that follows a product."""

import math
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from pycaffe_lite.kernels.scalar import Formula

Index = tuple[EllipsisType | slice, ...]


class Window(NamedTuple):
    """One number for each spatial axis. `pad` is the leading pad: the output's size decides the trailing one."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation))

    def slices(self, tap: tuple[int, ...], image: tuple[int, ...], output: tuple[int, ...]) -> tuple[Index, Index]:
        """Indices of the pixels inside an image that one tap reads, and of the outputs that it reads them for."""
        sources, targets = [], []
        for k, size, count, stride, pad, dilation in zip(tap, image, output, self.stride, self.pad, self.dilation):
            offset = k * dilation - pad
            first = max(0, -(offset // stride))
            last = max(first, min(count, (size - 1 - offset) // stride + 1))
            sources.append(slice(first * stride + offset, last * stride + offset, stride))
            targets.append(slice(first, last))
        return (..., *sources), (..., *targets)


class Rectifier(NamedTuple):
    """A leaky or clipped ReLU. Kernels that fuse one need a slope from 0 to 1."""

    slope: float
    ceiling: float = math.inf


LINEAR = Rectifier(1.0)


class Grid(NamedTuple):
    """The values step * (level - zero), for whole levels from `low` to `high`. A byte holds a level."""

    step: float
    zero: int
    low: float = 0
    high: float = 255


class Integers(NamedTuple):
    """Lets a product of quantised values be one of integers. A back end may ignore it if every array holds floats."""

    x: Grid
    weight_steps: np.ndarray  # one for each output
    y: Grid | None = None  # if the result is rounded to bytes, after the rectifier
    addend: Grid | None = None  # if that is bytes


class Epilogue(NamedTuple):
    """`apply(formula, output, *inputs)`. The product's result is among the inputs, and may be the output too."""

    formula: Formula
    output: np.ndarray
    inputs: Sequence[np.ndarray | float]


class Finish(NamedTuple):
    """result = rectifier(gain * product + bias + addend), and then the epilogue.

    Gain and bias are vectors with one value a channel.
    """

    bias: np.ndarray | None = None
    gain: np.ndarray | None = None
    addend: np.ndarray | None = None
    rectifier: Rectifier = LINEAR
    epilogue: Epilogue | None = None
    integers: Integers | None = None

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> "Finish":
        """The same for `view(result)`."""
        finish = self if self.addend is None else self._replace(addend=view(self.addend))
        if not self.epilogue:
            return finish
        formula, output, inputs = self.epilogue
        inputs = [view(np.broadcast_to(x, output.shape)) if isinstance(x, np.ndarray) else x for x in inputs]
        return finish._replace(epilogue=Epilogue(formula, view(output), inputs))


PLAIN = Finish()
