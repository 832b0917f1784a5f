"""Layers that pick values or samples by looking at the data."""

import numpy as np

from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.labels import as_indices
from pycaffe_lite.layers.registry import register


@register()
class ArgMax(Layer):
    """The indices of the `top_k` largest values of each sample, or along `axis`; or with `out_max_val`, the values."""

    on_host = True

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, shape = self.param.argmax_param, list(bottom[0].shape)
        self.axis = bottom[0].axis(param.axis) if param.HasField("axis") else None
        choices = bottom[0].count_from(bottom[0].axis(0) + 1) if self.axis is None else shape[self.axis]
        self.require(1 <= param.top_k <= choices, f"top_k {param.top_k} must be from 1 to {choices}, for {bottom[0]}.")
        if self.axis is None:
            shape = [shape[0], 1 + param.out_max_val, param.top_k, *[1] * (len(shape) - 3)]
        else:
            shape[self.axis] = param.top_k
        top[0].reshape(*shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param, x = self.param.argmax_param, bottom[0].read()
        x = x.reshape(len(x), bottom[0].count_from(1)) if self.axis is None else np.moveaxis(x, self.axis, -1)
        # A tie goes to the higher index.
        if param.top_k == 1:
            indices = x.shape[-1] - 1 - x[..., ::-1].argmax(-1, keepdims=True)
        else:
            indices = x.argsort(-1, kind="stable")[..., : -param.top_k - 1 : -1]
        results = [indices, np.take_along_axis(x, indices, -1)] if param.out_max_val else [indices]
        if self.axis is None:
            top[0].write(np.stack(results, 1).reshape(top[0].shape))
        else:
            top[0].write(np.moveaxis(results[-1], -1, self.axis))


class Picking(Layer):
    """Its tops hold some samples of its bottoms, and its last bottom says which."""

    on_host = True
    needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index < len(self.param.bottom) - 1

    def picks(self, bottom: Blobs) -> np.ndarray:
        raise NotImplementedError

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        picks = self.picks(bottom)
        for x, y in zip(bottom, top):
            y.reshape(len(picks), *x.shape[1:])
            y.write(x.read()[picks])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        picks = self.picks(bottom)
        for x, y, propagate in zip(bottom, top, propagate_down):
            if propagate:
                self.require(y.shape == (len(picks), *x.shape[1:]), f"bottom {x} has changed since the forward pass.")
                dx = np.zeros_like(x.read())
                np.add.at(dx, picks, y.read_diff())
                x.write_diff(dx)


@register()
class BatchReindex(Picking):
    """The samples whose indices the second bottom lists."""

    bottoms = 2, 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[1], 1)
        top[0].reshape(bottom[1].count, *bottom[0].shape[bottom[0].axis(0) + 1 :])

    def picks(self, bottom: Blobs) -> np.ndarray:
        return as_indices(self, bottom[1], bottom[0].shape[0], "index")


@register()
class Filter(Picking):
    """The samples for which the last bottom is not zero."""

    bottoms, tops = (2, MANY), (1, MANY)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require(len(top) == len(bottom) - 1, "it needs a top for each bottom but the last.")
        for x, y in zip(bottom, top):
            self.require(x.shape[:1] == (bottom[-1].count,), f"selector {bottom[-1]} needs a value for each of {x}.")
            y.reshape(y.shape[0] if self.passes else x.shape[0], *x.shape[1:])

    def picks(self, bottom: Blobs) -> np.ndarray:
        return np.flatnonzero(bottom[-1].read())
