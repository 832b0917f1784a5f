"""Layers that join, divide or repeat blobs along an axis: Concat, Slice, Tile and BatchTile."""

import itertools
from collections.abc import Iterable

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2


def _axis(layer: Layer, param: caffe_pb2.ConcatParameter | caffe_pb2.SliceParameter, old_name: str, blob: Blob) -> int:
    layer.require(not (param.HasField("axis") and param.HasField(old_name)), f"it has both axis and {old_name}.")
    return blob.axis(getattr(param, old_name) if param.HasField(old_name) else param.axis)


def _parts(whole: np.ndarray, sizes: list[int], axis: int) -> list[np.ndarray]:
    return np.split(whole, list(itertools.accumulate(sizes[:-1])), axis)


def _with_size(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


@register()
class Concat(Layer):
    """Its bottoms, one after another along `axis`."""

    bottoms = 1, MANY
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = axis = _axis(self, self.param.concat_param, "concat_dim", bottom[0])
        for blob in bottom[1:]:
            if len(blob.shape) <= axis or _with_size(blob.shape, axis, 0) != _with_size(bottom[0].shape, axis, 0):
                raise self.error(f"bottoms {bottom[0]} and {blob} may differ only along axis {axis}.")
        top[0].reshape(*_with_size(bottom[0].shape, axis, sum(blob.shape[axis] for blob in bottom)))

    def _pairs(self, whole: np.ndarray, bottom: Blobs) -> Iterable[tuple[Blob, np.ndarray]]:
        return zip(bottom, _parts(whole, [blob.shape[self.axis] for blob in bottom], self.axis))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob, part in self._pairs(top[0].values, bottom):
            self.kernels.copy(part, blob.values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, part in itertools.compress(self._pairs(top[0].grads, bottom), propagate_down):
            self.kernels.copy(blob.grads, part)


@register()
class Slice(Layer):
    """Its bottom, cut along `axis` at each `slice_point`, or else into equal parts."""

    tops = 1, MANY
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.slice_param
        self.axis = _axis(self, param, "slice_dim", bottom[0])
        size, points = bottom[0].shape[self.axis], list(param.slice_point)
        if not points:
            self.require(not size % len(top), f"axis {self.axis} of {bottom[0]} does not divide into {len(top)} parts.")
            points = [size // len(top) * i for i in range(1, len(top))]
        self.sizes = sizes = [end - start for start, end in itertools.pairwise([0, *points, size])]
        fits = len(sizes) == len(top) and min(sizes) >= 0
        self.require(fits, f"slice points {points} do not cut axis {self.axis} of {bottom[0]} into {len(top)} parts.")
        for blob, size in zip(top, sizes):
            blob.reshape(*_with_size(bottom[0].shape, self.axis, size))

    def parts(self, array: np.ndarray) -> list[np.ndarray]:
        """The views of its bottom's array that its tops hold."""
        return _parts(array, self.sizes, self.axis)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob, part in zip(top, self.parts(bottom[0].values)):
            self.kernels.copy(blob.values, part)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, part in zip(top, self.parts(bottom[0].grads)):
            self.kernels.copy(part, blob.grads)


@register()
class Tile(Layer):
    """`tiles` copies of its bottom along `axis`."""

    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.tile_param
        self.require(param.tiles > 0, "tiles must be set, and positive.")
        self.repeat(bottom[0], top[0], param.axis, param.tiles)

    def repeat(self, x: Blob, y: Blob, axis: int, count: int) -> None:
        self.axis = axis = x.axis(axis)
        self.tiled = (*x.shape[:axis], count, *x.shape[axis:])  # splitting an axis never needs a copy
        y.reshape(*_with_size(x.shape, axis, x.shape[axis] * count))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.copy(top[0].values.reshape(self.tiled), np.expand_dims(bottom[0].values, self.axis))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.fill(bottom[0].grads, 0)
        self.kernels.add_sums(identity, np.expand_dims(bottom[0].grads, self.axis), top[0].grads.reshape(self.tiled))


@register()
class BatchTile(Tile):
    """A copy of the first bottom along `axis` for each sample of the second, as a transformer's class token needs."""

    bottoms = 2, 2

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.repeat(bottom[0], top[0], self.param.batch_tile_param.axis, bottom[1].shape[bottom[1].axis(0)])
