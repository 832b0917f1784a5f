"""Pooling to a fixed size, as newer formats have it."""

import itertools
from collections.abc import Iterator
from typing import Any

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import add
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.layer_types.base import Blobs, Flags
from pycaffe_lite.layer_types.pooling import STOCHASTIC, Pools
from pycaffe_lite.layer_types.registry import register

MOST_BINS = 1 << 12  # AdaptivePooling makes a kernel call for each


@register()
class AdaptivePooling(Pools):
    """Pools to a given size. Cell i of n covers the pixels from floor(i * size / n) to ceil((i + 1) * size / n)."""

    keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.choose(self.param.adaptive_pooling_param.pool)
        self.require(self.method != STOCHASTIC, "its pool must be MAX or AVE.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, x = self.param.adaptive_pooling_param, bottom[0]
        self.require_axes(x, 4)
        self.require(x.count_from(2), f"bottom {x} has no pixels.")
        top[0].reshape(*x.shape[:2], param.height or x.height, param.width or x.width)
        parts = [1 if size % count == 0 else count for size, count in zip(x.shape[2:], top[0].shape[2:])]
        self.require(parts[0] * parts[1] <= MOST_BINS, f"{x} to {top[0]} makes more than {MOST_BINS:,} uneven cells.")

    def _parts(self, x: Blob, y: Blob) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...], Window]]:
        """Regions of the bottom and the top that one window relates."""
        for rows, columns in itertools.product(*map(_bins, x.shape[2:], y.shape[2:])):
            source, target, size = zip(rows, columns)
            yield (..., *source), (..., *target), Window(size, size, (0, 0), (1, 1))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for i, (source, target, window) in enumerate(self._parts(bottom[0], top[0])):
            y = top[0].values[target]
            self.pool(y, bottom[0].values[source], window, self.places(f"places {i}", bottom[0], y))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.fill(bottom[0].grads, 0)
        for i, (source, target, window) in enumerate(self._parts(bottom[0], top[0])):
            dx, dy = bottom[0].grads[source], top[0].grads[target]
            share = self.temporary(*dx.shape)
            self.unpool(share, dy, bottom[0], window, self.places(f"places {i}", bottom[0], dy))
            self.kernels.apply(add, dx, dx, share)


def _bins(size: int, count: int) -> list[tuple[Any, ...]]:
    """Along one axis: a slice of the bottom, a slice of the top, and the window's size."""
    if size % count == 0:
        return [(slice(None), slice(None), size // count)]
    edges = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return [(slice(start, end), slice(i, i + 1), end - start) for i, (start, end) in enumerate(edges)]
