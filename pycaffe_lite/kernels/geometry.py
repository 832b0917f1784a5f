"""What layers tell kernels about a sliding window, and about the work that follows a product."""

import math
from typing import Any, NamedTuple

import numpy as np


class Window(NamedTuple):
    """One number for each spatial axis. `pad` is the leading pad: the output's size decides the trailing one."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation))

    def slices(self, tap: tuple[int, ...], image: tuple[int, ...], output: tuple[int, ...]) -> tuple[Any, Any]:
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


class Finish(NamedTuple):
    """output = rectifier(gain * product + bias + addend). Gain and bias are vectors with one value a channel."""

    bias: np.ndarray | None = None
    gain: np.ndarray | None = None
    addend: np.ndarray | None = None
    rectifier: Rectifier = LINEAR


PLAIN = Finish()
