"""Layers that give the same values another shape or order."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.tensor import Shape


def reshaped(array: np.ndarray, shape: Shape) -> np.ndarray | None:
    """A view of that shape, if the array's strides allow one."""
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        return None


class Rearranging(Layer):
    """Its top holds the values of `view(bottom)`, in C order. With `keep`, it may be a view."""

    needs_bottom = needs_top = False

    def view(self, array: np.ndarray) -> np.ndarray:
        return array

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self._move(top[0].values, self.view(bottom[0].values))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._move(self.view(bottom[0].grads), top[0].grads)

    def _move(self, target: np.ndarray, source: np.ndarray) -> None:
        if (view := reshaped(source, target.shape)) is not None:
            self.kernels.copy(target, view)
        elif (view := reshaped(target, source.shape)) is not None:
            self.kernels.copy(view, source)
        else:
            self.kernels.copy(target, self.kernels.dense(source).reshape(target.shape))


@register()
class Reshape(Rearranging):
    """Replaces `num_axes` axes from `axis` on with `shape`, in which 0 copies a size and -1 takes what is left."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, old = self.param.reshape_param, bottom[0].shape
        start = param.axis if param.axis >= 0 else len(old) + param.axis + 1
        end = len(old) if param.num_axes == -1 else start + param.num_axes
        self.require(0 <= start <= end <= len(old), f"axis and num_axes lie outside bottom {bottom[0]}.")
        sizes = [old[i] if size == 0 and i < len(old) else size for i, size in enumerate(param.shape.dim, start)]
        shape = [*old[:start], *sizes, *old[end:]]
        if shape.count(-1) == 1:
            shape[shape.index(-1)] = bottom[0].count // max(1, -math.prod(shape))
        fits = math.prod(shape) == bottom[0].count and min(shape, default=0) >= 0
        self.require(fits, f"shape {tuple(param.shape.dim)} does not fit bottom {bottom[0]}.")
        top[0].reshape(*shape)


@register()
class Flatten(Rearranging):
    """Merges the axes from `axis` to `end_axis`."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, old = self.param.flatten_param, bottom[0].shape
        start, end = bottom[0].axis(param.axis), bottom[0].axis(param.end_axis) + 1
        self.require(start <= end, f"axis {param.axis} comes after end_axis {param.end_axis}.")
        top[0].reshape(*old[:start], math.prod(old[start:end]), *old[end:])


@register()
class Permute(Rearranging):
    """Puts the axes in `order` first, and the others after them. From the SSD fork."""

    def first_axes(self, bottom: Blob) -> list[int]:
        return list(self.param.permute_param.order)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        order, axes = self.first_axes(bottom[0]), range(len(bottom[0].shape))
        self.order = order + [axis for axis in axes if axis not in order]
        self.require(sorted(self.order) == list(axes), f"order {order} does not fit the axes of bottom {bottom[0]}.")
        top[0].reshape(*(bottom[0].shape[axis] for axis in self.order))

    def view(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self.order)


@register()
class Transpose(Permute):
    """Puts the axes in the order of `dim`, which names them all. From CTPN."""

    def first_axes(self, bottom: Blob) -> list[int]:
        order = list(self.param.transpose_param.dim)
        self.require(len(order) == len(bottom.shape), f"dim {order} must name every axis of bottom {bottom}.")
        return order


@register()
class ShuffleChannel(Layer):
    """Interleaves `group` groups of channels. From ShuffleNet."""

    keeps_channels = True
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.groups, channels = self.param.shuffle_channel_param.group, bottom[0].shape[bottom[0].axis(1)]
        fits = self.groups and channels % self.groups == 0
        self.require(fits, f"group {self.groups} must divide the channels of bottom {bottom[0]}.")
        top[0].reshape(*bottom[0].shape)

    def _views(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both as (N, members, groups, ...)."""
        samples, channels, *image = x.shape
        by_group = x.reshape(samples, self.groups, channels // self.groups, *image).swapaxes(1, 2)
        return by_group, y.reshape(by_group.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = self._views(bottom[0].values, top[0].values)
        self.kernels.copy(y, x)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.copy(*self._views(bottom[0].grads, top[0].grads))


@register()
class DarknetReorg(Layer):
    """Moves `stride` x `stride` pixels into channels, in YOLOv2's scrambled order, which is not space to depth."""

    needs_bottom = needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.stride = self.param.darknet_reorg_param.stride

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        s, (n, c, h, w) = self.stride, bottom[0].shape
        self.require(s and not (c % s**2 or h % s or w % s), f"stride {s} does not divide bottom {bottom[0]}.")
        self.split = n, c // s**2, h, s, w, s
        top[0].reshape(n, c * s**2, h // s, w // s)

    def _views(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = x.reshape(self.split).transpose(0, 3, 5, 1, 2, 4)
        return moved, y.reshape(moved.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        with self.kernels.writing(top[0].values, contiguous=True) as y:
            self.kernels.copy(*self._views(self.kernels.dense(bottom[0].values), y)[::-1])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        with self.kernels.writing(bottom[0].grads, contiguous=True) as dx:
            self.kernels.copy(*self._views(dx, self.kernels.dense(top[0].grads)))


@register()
class Reorg(DarknetReorg):
    """DarknetReorg, as the YOLOv2 forks and their converters write it."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.reorg_param
        self.require(not param.reverse, "reverse is not supported.", "PixelShuffle with blocks_first does the same.")
        self.stride = param.stride
