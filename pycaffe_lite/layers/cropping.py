"""Layers that take part of a blob, or add a border: Crop, Cut and Pad."""

import itertools
from collections.abc import Iterator

import numpy as np

from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register


@register()
class Crop(Layer):
    """The first bottom, cut to the second's size along the axes from `axis` on."""

    bottoms = 2, 2
    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, (blob, model) = self.param.crop_param, bottom
        self.require_axes(model, len(blob.shape))
        axis = blob.axis(param.axis)
        sizes, offsets = model.shape[axis:], list(param.offset) or [0]
        self.require(len(offsets) in (1, len(sizes)), f"it has {len(offsets)} offsets for {len(sizes)} axes.")
        parts = [slice(start, start + size) for start, size in zip(itertools.cycle(offsets), sizes)]
        fits = all(part.stop <= size for part, size in zip(parts, blob.shape[axis:]))
        self.require(fits, f"bottom {blob} is too small for {model} at offset {offsets}.")
        self.region = (*[slice(None)] * axis, *parts)
        top[0].reshape(*blob.shape[:axis], *sizes)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.copy(top[0].values, bottom[0].values[self.region])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.fill(bottom[0].grads, 0)
        self.kernels.copy(bottom[0].grads[self.region], top[0].grads)


@register()
class Pad(Layer):
    """Lengthens the last axes with a constant, with copies of the edge, or with a reflection about the edge."""

    needs_bottom = needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.pad_param
        self.keeps_channels = not any([*param.before[:-2], *param.after[:-2]])

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, shape = self.param.pad_param, bottom[0].shape
        fits = len(param.before) == len(param.after) <= len(shape)
        self.require(fits, f"before and after need equally many values, at most one an axis of {bottom[0]}.")
        self.require(shape, f"bottom {bottom[0]} has no axes.")
        self.pads = [(0, 0)] * (len(shape) - len(param.before)) + list(zip(param.before, param.after))
        for size, pads in zip(shape, self.pads):
            least = (0, 1, max(pads) + 1)[param.mode]
            self.require(size >= least or not any(pads), f"bottom {bottom[0]} is too small for the pads {pads}.")
        self.inside = tuple(slice(before, before + size) for size, (before, _) in zip(shape, self.pads))
        top[0].reshape(*(size + sum(pads) for size, pads in zip(shape, self.pads)))

    def _borders(self, padded: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each border and the cells that it repeats. Those of later axes take in the earlier ones' corners."""
        param = self.param.pad_param
        for axis, (before, after) in enumerate(self.pads):
            slab = padded[(slice(None),) * (axis + 1) + self.inside[axis + 1 :]].swapaxes(0, axis)
            end = len(slab) - after
            reflects = param.mode == param.REFLECT
            if before:
                yield slab[:before], slab[2 * before : before : -1] if reflects else slab[before : before + 1]
            if after:
                yield slab[end:], slab[end - 1 - after : end - 1][::-1] if reflects else slab[end - 1 : end]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.pad_param
        self.kernels.copy(top[0].values[self.inside], bottom[0].values)
        for border, source in self._borders(top[0].values):
            self.kernels.apply(identity, border, param.value if param.mode == param.CONSTANT else source)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].grads
        if self.param.pad_param.mode != self.param.pad_param.CONSTANT:
            self.kernels.copy(dy := self.temporary(*dy.shape), top[0].grads)
            for border, source in reversed(list(self._borders(dy))):
                self.kernels.add_sums(identity, source, border)
        self.kernels.copy(bottom[0].grads, dy[self.inside])


@register()
class Cut(Layer):
    """Python's [start:end:step] along each of the given axes."""

    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, shape = self.param.cut_param, bottom[0].shape
        self.require(param.axis, "it needs an axis.")
        steps = list(param.step) or [1] * len(param.axis)
        fits = len(param.axis) == len(param.start) == len(param.end) == len(steps) and all(steps)
        self.require(fits, "each axis needs a start and an end, and a step other than 0.")
        parts = {bottom[0].axis(axis): slice(*part) for axis, *part in zip(param.axis, param.start, param.end, steps)}
        self.region = tuple(parts.get(axis, slice(None)) for axis in range(len(shape)))
        top[0].reshape(*(len(range(size)[part]) for size, part in zip(shape, self.region)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.copy(top[0].values, bottom[0].values[self.region])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.fill(bottom[0].grads, 0)
        self.kernels.apply(identity, bottom[0].grads[self.region], top[0].grads)


@register()
class Reverse(Cut):
    """Reverses the order along each `axis`, as the backward half of a two-way LSTM needs. From CTPN."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axes = {bottom[0].axis(axis) for axis in self.param.reverse_param.axis or [0]}
        self.region = tuple(slice(None, None, -1 if axis in axes else None) for axis in range(len(bottom[0].shape)))
        top[0].reshape(*bottom[0].shape)
