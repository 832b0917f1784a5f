"""Reading an image at positions that another blob gives."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.layers.resizing import cubic_weight
from pycaffe_lite.proto import caffe_pb2

Method, Padding = caffe_pb2.ResampleParameter, caffe_pb2.PadParameter
FAR = 2.0**30  # a position that is not finite counts as this far outside


class Tap(NamedTuple):
    """Along one axis, for every output: a pixel, its weight, and the weight's derivative by the grid's value."""

    pixel: np.ndarray
    weight: np.ndarray
    slope: np.ndarray


def _cubic_slope(d: np.ndarray) -> np.ndarray:
    return np.where(d <= 1, (3.75 * d - 4.5) * d, -0.75 * (d - 2) * (3 * d - 4))


@register()
class GridSample(Layer):
    """Reads images (N, C, H, W) at a grid (N, height, width, 2) of x and y, which run from -1 to 1 across an image.

    Volumes take a grid of x, y and z in the same way.
    """

    bottoms = 2, 2
    on_host = keeps_channels = True
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        x, grid = bottom
        self.require(len(x.shape) > 2 and x.count_from(2), f"bottom {x} must hold images.")
        self.require_axes(grid, len(x.shape))
        fits = (grid.shape[0], grid.shape[-1]) == (x.shape[0], len(x.shape) - 2)
        self.require(fits, f"grid {grid} needs the batch of {x}, and a coordinate for each of its spatial axes.")
        top[0].reshape(*x.shape[:2], *grid.shape[1:-1])

    def _brought_inside(self, at: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions moved by the padding's rule, and their derivatives by the old ones."""
        param, slope = self.param.grid_sample_param, np.ones_like(at)
        low, span = (0, size - 1) if param.align_corners else (-0.5, size)
        if param.padding == Padding.REFLECT and span:
            from_far_edge = (at - low) % (2 * span) - span
            at, slope = low + span - abs(from_far_edge), -np.sign(from_far_edge)
        return at.clip(0, size - 1), slope * ((at > 0) & (at < size - 1))

    def _taps(self, coordinates: np.ndarray, size: int) -> list[Tap]:
        param = self.param.grid_sample_param
        scale, offset = ((size - 1) / 2, 0) if param.align_corners else (size / 2, -0.5)
        at = np.nan_to_num((coordinates + 1) * scale + offset, nan=FAR).clip(-FAR, FAR).astype(np.float64)
        slope = np.full_like(at, scale)
        if param.padding != Padding.CONSTANT and param.method != Method.CUBIC:
            at, turned = self._brought_inside(at, size)
            slope *= turned
        left = np.floor(at)
        if param.method == Method.NEAREST:
            taps = [Tap(np.rint(at), np.ones_like(at), 0 * slope)]
        elif param.method == Method.LINEAR:
            taps = [Tap(left, 1 - at + left, -slope), Tap(left + 1, at - left, slope)]
        else:
            gaps = [at - left - step for step in range(-1, 3)]
            taps = [Tap(np.rint(at - d), cubic_weight(abs(d)), slope * np.sign(d) * _cubic_slope(abs(d))) for d in gaps]
        return [self._padded(tap, size) for tap in taps]

    def _padded(self, tap: Tap, size: int) -> Tap:
        pixel = self._brought_inside(tap.pixel, size)[0].astype(np.intp)
        counts = pixel == tap.pixel if self.param.grid_sample_param.padding == Padding.CONSTANT else 1
        return Tap(pixel, (tap.weight * counts).astype(np.float32), tap.slope * counts)

    def _corners(self, bottom: Blobs) -> Iterator[tuple[tuple[np.ndarray, ...], tuple[Tap, ...]]]:
        """Each choice of a tap for every axis, with the index of its pixels in a channels-last array."""
        grid, image = bottom[1].read(), bottom[0].shape[2:]
        samples = np.arange(len(grid)).reshape(-1, *[1] * len(image))
        for taps in itertools.product(*(self._taps(grid[..., -1 - i], size) for i, size in enumerate(image))):
            yield (samples, *(tap.pixel for tap in taps)), taps

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = np.moveaxis(bottom[0].read(), 1, -1)
        y = np.zeros((*bottom[1].shape[:-1], x.shape[-1]), np.float32)
        for index, taps in self._corners(bottom):
            y += x[index] * _weight(taps)[..., None]
        top[0].write(np.moveaxis(y, -1, 1))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        x, dy = np.moveaxis(bottom[0].read(), 1, -1), np.moveaxis(top[0].read_diff(), 1, -1)
        dx, d_grid = np.zeros_like(x), np.zeros(bottom[1].shape, np.float32)
        for index, taps in self._corners(bottom):
            np.add.at(dx, index, dy * _weight(taps)[..., None])
            d_weight = (dy * x[index]).sum(-1)
            for i, tap in enumerate(taps):
                d_grid[..., -1 - i] += d_weight * tap.slope * _weight(taps[:i] + taps[i + 1 :])
        for blob, wanted, gradient in zip(bottom, propagate_down, [np.moveaxis(dx, -1, 1), d_grid]):
            if wanted:
                blob.write_diff(gradient)


def _weight(taps: tuple[Tap, ...]) -> np.ndarray:
    return np.asarray(math.prod(tap.weight for tap in taps))
