"""The forks' layers that change an image's size."""

import math
from collections.abc import Iterator

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.formulas import identity
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.labels import check_indices
from pycaffe_lite.layer_types.registry import register
from pycaffe_lite.tensor import check_fits

LONGEST_SIDE = 1 << 14  # Interp makes a kernel call for each gap between rows or columns


class Resizing(Layer):
    bottoms = 1, 2
    keeps_channels = True
    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def top_size(self, bottom: Blobs) -> tuple[int, ...]:
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom:
            self.require_axes(blob, 4)
        size = self.top_size(bottom)
        self.require(min(size) > 0, f"its settings resize bottom {bottom[0]} to {size}.", "Sizes must be positive.")
        top[0].reshape(*bottom[0].shape[:2], *size)


@register()
class Upsample(Resizing):
    """With one bottom, repeats each pixel `scale` times along both axes, as in nets converted from Darknet.

    With two, it is SegNet's un-pooling: each value goes to the place that a Pooling layer's second top gives.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.upsample_param
        self.unpools = self.on_host = self.needs_bottom = len(bottom) == 2
        scale = 2 if self.unpools and not param.HasField("scale") else param.scale
        self.scales = (param.scale_h, param.scale_w) if param.scale_h or param.scale_w else (scale, scale)
        self.require(min(self.scales) > 0, f"its scales {self.scales} must be positive.")
        sized = param.upsample_h or param.upsample_w or param.pad_out_h or param.pad_out_w
        self.require(self.unpools or not sized, "upsample_h, upsample_w and pad_out need a second bottom of places.")

    def top_size(self, bottom: Blobs) -> tuple[int, ...]:
        param = self.param.upsample_param
        self.require_same_shapes(bottom)
        if param.upsample_h or param.upsample_w:
            return param.upsample_h, param.upsample_w
        return bottom[0].height * self.scales[0] - param.pad_out_h, bottom[0].width * self.scales[1] - param.pad_out_w

    def _blocks(self, small: np.ndarray, large: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views in which each pixel of `small` broadcasts over its block of `large`."""
        images, channels, height, width = small.shape
        blocks = large.reshape(images, channels, height, self.scales[0], width, self.scales[1])
        return small[:, :, :, None, :, None], blocks

    def _places(self, places: Blob, top: Blob) -> np.ndarray:
        try:
            return check_indices(self, places, top.count_from(2), "place")
        except CaffeError as error:
            error.hint = f"Top {top} must have the size of the pooled image: set upsample_h and upsample_w."
            raise

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self.unpools:
            from pycaffe_lite.kernels.cpu.unpooling import scatter

            scatter(y := top[0].read(), bottom[0].read(), self._places(bottom[1], top[0]))
            top[0].write(y)
        else:
            x, y = self._blocks(bottom[0].values, top[0].values)
            self.kernels.apply(identity, y, x)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self.unpools:
            from pycaffe_lite.kernels.cpu.unpooling import gather

            self.reshape(bottom, top)  # a shape may have been changed since the forward pass
            gather(dx := bottom[0].read_diff(), top[0].read_diff(), self._places(bottom[1], top[0]))
            bottom[0].write_diff(dx)
        else:
            self.kernels.fill(bottom[0].grads, 0)
            self.kernels.add_sums(identity, *self._blocks(bottom[0].grads, top[0].grads))


def interpolate(before: Value, after: Value, share: Value) -> Value:
    return before * (1 - share) + after * share


def interpolation_gradients(dy: Value, share: Value) -> tuple[Value, Value]:
    return dy * (1 - share), dy * share


@register()
class Interp(Resizing):
    """Bilinear resizing with corners aligned, by a factor, to a size or to a second bottom's size. From DeepLab."""

    def top_size(self, bottom: Blobs) -> tuple[int, ...]:
        param = self.param.interp_param
        self.require(max(param.pad_beg, param.pad_end) <= 0, "pad_beg and pad_end must be zero or negative.")
        self.require(min(param.zoom_factor, param.shrink_factor) > 0, "zoom_factor and shrink_factor must be positive.")
        cropped = [size + param.pad_beg + param.pad_end for size in bottom[0].shape[2:]]
        fits = min(cropped) > 0 and max(cropped) <= LONGEST_SIDE
        self.require(fits, f"the sides of bottom {bottom[0]}, once cropped, must be from 1 to {LONGEST_SIDE:,}.")
        if len(bottom) == 2:
            return bottom[1].shape[2:]
        factors = param.HasField("zoom_factor") + param.HasField("shrink_factor")
        if param.HasField("height") and param.HasField("width") and factors != 1:  # a lone factor wins, as in the fork
            return param.height, param.width
        self.require(factors, "it has no size.", "Set zoom_factor, shrink_factor, or both height and width.")
        return tuple((size - 1) // param.shrink_factor * param.zoom_factor + 1 for size in cropped)

    def _cropped(self, x: np.ndarray) -> np.ndarray:
        inside = slice(-self.param.interp_param.pad_beg, self.param.interp_param.pad_end or None)
        return x[:, :, inside, inside]

    def _gaps(self, old: np.ndarray, new: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Along the last axis: two neighbours in `old`, the part of `new` between them, and the second one's shares."""
        positions = np.linspace(0, old.shape[-1] - 1, new.shape[-1])
        before = np.minimum(positions.astype(np.intp), old.shape[-1] - 2)
        shares = self.kernels.constant(positions - before)
        for i, start, count in zip(*np.unique(before, return_index=True, return_counts=True)):
            part = slice(start, start + count)
            yield old[..., i : i + 1], old[..., i + 1 : i + 2], new[..., part], shares[part]

    def _stretch(self, new: np.ndarray, old: np.ndarray) -> None:
        if old.shape[-1] in (1, new.shape[-1]):
            self.kernels.apply(identity, new, old)
            return
        for before, after, between, shares in self._gaps(old, new):
            self.kernels.apply(interpolate, between, before, after, shares)

    def _add_gradient(self, old: np.ndarray, new: np.ndarray) -> None:
        if old.shape[-1] in (1, new.shape[-1]):
            self.kernels.add_sums(identity, old, new)
            return
        for before, after, between, shares in self._gaps(old, new):
            self.kernels.add_sums(interpolation_gradients, (before, after), between, shares)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = self._cropped(bottom[0].values), top[0].values
        widened = self.temporary(*self._between(x, y))
        self._stretch(widened, x)
        self._stretch(y.swapaxes(2, 3), widened.swapaxes(2, 3))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dx, dy = self._cropped(bottom[0].grads), top[0].grads
        widened = self.zeros(*self._between(dx, dy))
        self._add_gradient(widened.swapaxes(2, 3), dy.swapaxes(2, 3))
        self.kernels.fill(bottom[0].grads, 0)
        self._add_gradient(dx, widened)

    def _between(self, x: np.ndarray, y: np.ndarray) -> tuple[int, ...]:
        """The shape with the old height and the new width."""
        shape = (*x.shape[:3], y.shape[3])
        check_fits(math.prod(shape), f"resizing {x.shape} to {y.shape}")
        return shape
