"""Pooling layers."""

import functools
import itertools
from collections.abc import Iterator
from types import EllipsisType

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import add, from_level, multiply
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.convolution import pad_needed, same_pads
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

MAX, AVE, STOCHASTIC = (caffe_pb2.PoolingParameter.PoolMethod.Value(name) for name in ("MAX", "AVE", "STOCHASTIC"))

Region = tuple[EllipsisType | slice, ...]

LARGEST_PLANE = 1 << 24  # places are stored as float32, which counts exactly this far


def start_draw(total: Value, noise: Value) -> tuple[Value, Value, Value]:
    return total * noise, 0 * noise, 0 * noise - 1


def draw(left: Value, y: Value, place: Value, x: Value, here: Value) -> tuple[Value, Value, Value]:
    """Takes x if the sum so far has not yet passed the drawn fraction of the window's total."""
    take = (left >= 0) & (x > 0)
    return left - x, where(take, x, y), where(take, here, place)


def ratio(a: Value, b: Value) -> Value:
    return where(b == 0, 0, a / b)


def weighted_mean_gradient(x: Value, spread: Value, weighted_spread: Value) -> Value:
    return 2 * x * spread - weighted_spread


class Pools(Layer):
    """The three methods of pooling, for one window."""

    method: int

    def choose(self, method: int) -> None:
        self.method = method
        self.is_random = method == STOCHASTIC and self.phase == caffe_pb2.TRAIN
        self.needs_bottom = method == STOCHASTIC and not self.is_random

    def places(self, name: str, x: Blob, y: np.ndarray) -> np.ndarray | None:
        """Where each result came from, if backward will ask."""
        if not (self.is_random or (self.method == MAX and self.runs_backward)):
            return None
        self.require(x.count_from(2) <= LARGEST_PLANE, f"bottom {x} has more than {LARGEST_PLANE:,} pixels a plane.")
        return self.saved(name, y.shape)

    def pool(self, y: np.ndarray, x: np.ndarray, window: Window, places: np.ndarray | None) -> None:
        k = self.kernels
        if self.method == MAX:
            k.max_pool(y, x, window, places)
        elif self.method == AVE:
            k.average_pool(y, x, window)
        elif places is not None:
            self._draw(y, x, window, places)
        else:
            k.apply(ratio, y, *self._moments(x, y, window))

    def unpool(self, dx: np.ndarray, dy: np.ndarray, x: Blob, window: Window, places: np.ndarray | None) -> None:
        k = self.kernels
        if places is not None:
            k.max_pool_backward(dx, dy, window, places)
        elif self.method == AVE:
            k.average_pool_backward(dx, dy, window)
        else:
            (y, means), spread = self._moments(x.values, dy, window), self.temporary(*dx.shape)
            k.apply(ratio, y, y, means)
            k.apply(ratio, means, dy, means)
            k.apply(multiply, y, y, means)
            k.average_pool_backward(spread, means, window)
            k.average_pool_backward(dx, y, window)
            k.apply(weighted_mean_gradient, dx, x.values, spread, dx)

    def _moments(self, x: np.ndarray, y: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Each window's mean square and mean. Their ratio is what stochastic pooling gives on average."""
        squares, mean_squares, means = self.temporary(*x.shape), self.temporary(*y.shape), self.temporary(*y.shape)
        self.kernels.apply(multiply, squares, x, x)
        self.kernels.average_pool(mean_squares, squares, window)
        self.kernels.average_pool(means, x, window)
        return mean_squares, means

    def _draw(self, y: np.ndarray, x: np.ndarray, window: Window, places: np.ndarray) -> None:
        k, totals, left = self.kernels, self.zeros(*y.shape), self.temporary(*y.shape)
        numbers = k.constant(np.arange(x.shape[2] * x.shape[3]).reshape(x.shape[2:]))
        taps = [window.slices(tap, x.shape[2:], y.shape[2:]) for tap in np.ndindex(*window.size)]
        for sources, targets in taps:
            k.apply(add, totals[targets], totals[targets], x[sources])
        k.uniform(left, self.counters)
        k.apply(start_draw, (left, y, places), totals, left)
        for sources, targets in taps:
            so_far = [array[targets] for array in (left, y, places)]
            k.apply(draw, so_far, *so_far, x[sources], numbers[sources])


@register("Pooling", "NdPooling")
class Pooling(Pools):
    """The maximum, the mean or a weighted random pick of each window. A second top takes each maximum's place.

    A bottom with five axes is pooled in three dimensions, by MAX or AVE. The layer's type is then NdPooling.
    """

    tops = 1, 2
    keeps_channels = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.pooling_param
        self.choose(param.pool)
        self.rank = 3 if len(bottom[0].shape) == 5 else 2
        if self.rank == 3:
            self.type = self.param.type = "NdPooling"  # what rewrites a Pooling layer takes it to pool images
            self.require(self.method != STOCHASTIC and len(top) == 1, "in three dimensions it has one top: MAX or AVE.")
        if param.HasField("kernel_shape") and not param.HasField("divisor"):
            param.divisor = param.KERNEL  # cuDNN's, which alone runs that fork's layer
        self.needs_top = len(top) == 2
        self.require(len(top) == 1 or self.method == MAX, "only MAX pooling has a second top.")
        self.size, self.stride, self.pad = (self._sizes(param, name) for name in ("kernel", "stride", "pad"))
        self.require(all(self.stride), "stride must be positive.")
        if param.global_pooling:
            plain = not any(self.size + self.pad) and set(self.stride) == {1}
            self.require(plain, "global_pooling takes no kernel size, pad or stride.")
        else:
            self.require(all(self.size), "it has no kernel size.", "Set kernel_size, or both kernel_h and kernel_w.")
            fits = param.keep_last_window or all(pad < size for pad, size in zip(self.pad, self.size))
            self.require(fits, f"pad {self.pad} must be smaller than the kernel {self.size}.")
        self.rounds_up = param.ceil_mode and param.round_mode == param.CEIL and not param.same_pad
        self.require(len(param.pad_end) in (0, self.rank), f"pad_end needs {self.rank} values, one for each axis.")

    def _sizes(self, param: caffe_pb2.PoolingParameter, name: str) -> Shape:
        field = "kernel_size" if name == "kernel" else name
        has_pair = param.HasField(f"{name}_h") or param.HasField(f"{name}_w")
        if sizes := tuple(getattr(param, f"{name}_shape").dim):
            self.require(not (has_pair or param.HasField(field)), f"it has both {name}_shape and another {name}.")
            fits = len(sizes) == self.rank and 0 <= min(sizes) <= max(sizes) < 1 << 32
            self.require(
                fits, f"{name}_shape {sizes} must have {self.rank} sizes, one for each axis after the channels."
            )
            return sizes
        if not has_pair:
            return (getattr(param, field),) * self.rank
        self.require(not param.HasField(field), f"it has both {field} and {name}_h or {name}_w.")
        self.require(self.rank == 2, f"{name}_h and {name}_w need a bottom with 4 axes.", f"Give a {name}_shape.")
        return getattr(param, f"{name}_h"), getattr(param, f"{name}_w")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 2 + self.rank)
        param, image = self.param.pooling_param, bottom[0].shape[2:]
        self.window = Window(image if param.global_pooling else self.size, self.stride, self.pad, (1,) * self.rank)
        self.pad_end: Shape = tuple(param.pad_end) or self.pad
        if param.same_pad:
            pad, self.pad_end = same_pads(pad_needed(image, self.window), param.same_pad)
            self.window = self.window._replace(pad=pad)
        sizes = pooled_size(image, self.window, self.rounds_up, self.pad_end, param.keep_last_window)
        self.require(min(*sizes, *image) > 0, f"the kernel {self.window.size} is too large for bottom {bottom[0]}.")
        for blob in top:
            blob.reshape(*bottom[0].shape[:2], *sizes)

    @property
    def only_picks(self) -> bool:
        """Each result is one of the bottom's values, since no window is empty."""
        param = self.param.pooling_param
        is_past_end = any(pad >= size for pad, size in zip(param.pad_end, self.size))
        has_gaps = param.keep_last_window or is_past_end or max(self.stride) > min(self.size)
        return self.method == MAX and len(self.param.top) == 1 and not has_gaps

    def _places(self, bottom: Blobs, top: Blobs, y: np.ndarray) -> np.ndarray | None:
        return top[1].values if len(top) == 2 else self.places("places", bottom[0], y)

    def _corrections(self, x: Blob, y: Blob) -> np.ndarray | None:
        """What turns the kernels' averages, which take the pad to be the same at both ends, into those asked for."""
        param, window, factors = self.param.pooling_param, self.window, []
        if self.method != AVE or not (param.divisor or self.pad_end != window.pad):
            return None
        for size, count, kernel, stride, pad, end in zip(x.shape[2:], y.shape[2:], *window[:3], self.pad_end):
            starts = np.arange(count) * stride - pad
            ends = starts + kernel
            wanted = np.minimum(ends, size + end) - starts, np.minimum(ends, size) - starts.clip(0), kernel
            factors.append((np.minimum(ends, size + pad) - starts).clip(1) / np.maximum(wanted[param.divisor], 1))
        if all((each == 1).all() for each in factors):
            return None
        return self.kernels.constant(functools.reduce(np.multiply.outer, factors))

    def _stages(self, x: np.ndarray, y: np.ndarray) -> list[tuple[str, np.ndarray, np.ndarray, Window]]:
        """Volumes are pooled as images twice: each frame, and then each pixel through time. Both are in C order."""
        volumes, depth = x.shape[0] * x.shape[1], x.shape[2]
        between = self.dense_temporary(volumes, depth, *y.shape[3:])
        in_frames = Window(*(sizes[1:] for sizes in self.window))
        in_time = Window(*((sizes[0], flat) for sizes, flat in zip(self.window, (1, 1, 0, 1))))
        pixels = y.shape[3] * y.shape[4]
        by_pixel = (array.reshape(volumes, -1, 1, pixels).transpose(0, 3, 1, 2) for array in (between, y))
        return [
            ("places in frames", x.reshape(volumes, *x.shape[2:]), between, in_frames),
            ("places in time", next(by_pixel), next(by_pixel), in_time),
        ]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y, grid = bottom[0].values, top[0].values, bottom[0].data_tensor.byte_grid
        if grid and self.method == AVE:
            self.kernels.apply(from_level, x := self.temporary(*x.shape), bottom[0].values, grid.zero, grid.step)
        if self.rank == 2:
            self.pool(y, x, self.window, self._places(bottom, top, y))
        elif y.size:
            with self.kernels.writing(y, contiguous=True) as dense:
                for name, source, target, window in self._stages(self.kernels.dense(x), dense):
                    self.pool(target, source, window, self.places(name, bottom[0], target))
        if (corrections := self._corrections(bottom[0], top[0])) is not None:
            self.kernels.apply(multiply, y, y, corrections)
        if self.method == MAX and self.param.pooling_param.keep_last_window:  # ncnn's maximum of an empty window
            self.require(self.rank == 2, "MAX with keep_last_window needs a bottom with 4 axes.")
            rows, columns = windows_on_image(bottom[0].shape[2:], self.window)
            above, left = (len(range(size, pad + 1, step)) for size, step, pad in zip(*self.window[:3]))
            for outside in y[:, :, :above], y[..., :left], y[:, :, rows:], y[..., columns:]:
                self.kernels.fill(outside, float(np.finfo(np.float32).min))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dy = top[0].grads
        if (corrections := self._corrections(bottom[0], top[0])) is not None:
            self.kernels.apply(multiply, dy := self.temporary(*dy.shape), top[0].grads, corrections)
        if self.rank == 2:
            self.unpool(bottom[0].grads, dy, bottom[0], self.window, self._places(bottom, top, dy))
        elif dy.size:
            with self.kernels.writing(bottom[0].grads, contiguous=True) as dx:
                for name, source, target, window in reversed(self._stages(dx, self.kernels.dense(dy))):
                    self.unpool(source, target, bottom[0], window, self.places(name, bottom[0], target))


def windows_on_image(image: Shape, window: Window) -> list[int]:
    """Along each axis, how many windows start before the image ends."""
    return [-(-(size + pad) // step) for size, pad, step in zip(image, window.pad, window.stride)]


def pooled_size(
    image: Shape, window: Window, rounds_up: bool = True, pad_end: Shape = (), keep_last: bool = False
) -> list[int]:
    sizes, pad_end = [], pad_end or window.pad
    for size, kernel, stride, pad, end in zip(image, window.size, window.stride, window.pad, pad_end):
        count = (size + pad + end - kernel + (stride - 1) * rounds_up) // stride + 1
        # Caffe drops a last window that starts in the pad, on both axes if either is padded.
        sizes.append(count - (not keep_last and any(window.pad + pad_end) and (count - 1) * stride >= size + pad))
    return sizes


@register()
class SPP(Pools):
    """Spatial pyramid pooling: the image pooled into 1, 2 x 2, 4 x 4, ... bins, flattened and joined."""

    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.choose(self.param.spp_param.pool)
        self.levels = self.param.spp_param.pyramid_height
        self.require(0 < self.levels <= 16, f"pyramid_height {self.levels} must be from 1 to 16.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        images, channels, *image = bottom[0].shape
        self.require(all(image), f"bottom {bottom[0]} is empty.")
        self.windows = []
        for bins in (2**level for level in range(self.levels)):
            sizes = tuple(-(-size // bins) for size in image)
            pads = tuple((kernel * bins - size + 1) // 2 for kernel, size in zip(sizes, image))
            window = Window(sizes, sizes, pads, (1, 1))
            fits = all(pad < size for pad, size in zip(pads, sizes))
            self.require(fits, f"bottom {bottom[0]} cannot be cut into {bins} x {bins} bins.", "Lower pyramid_height.")
            self.windows.append((window, (images, channels, *pooled_size(tuple(image), window))))
        width = sum(channels * shape[2] * shape[3] for _, shape in self.windows)
        shape = (images, width, 1, 1) if self.levels == 1 else (images, width)
        top[0].reshape(*shape)

    def _levels(self, joined: np.ndarray) -> list[tuple[str, Window, np.ndarray]]:
        levels, start = [], 0
        for level, (window, shape) in enumerate(self.windows):
            end = start + shape[1] * shape[2] * shape[3]
            levels.append((f"places {level}", window, joined[:, start:end].reshape(shape)))
            start = end
        return levels

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for name, window, y in self._levels(top[0].values):
            self.pool(y, bottom[0].values, window, self.places(name, bottom[0], y))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dx, part = bottom[0].grads, self.temporary(*bottom[0].shape)
        self.kernels.fill(dx, 0)
        for name, window, dy in self._levels(top[0].grads):
            self.unpool(part, dy, bottom[0], window, self.places(name, bottom[0], dy))
            self.kernels.apply(add, dx, dx, part)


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

    def _parts(self, x: Blob, y: Blob) -> Iterator[tuple[Region, Region, Window]]:
        """Regions of the bottom and the top that one window relates."""
        for rows, columns in itertools.product(*map(_bins, x.shape[2:], y.shape[2:])):
            size = rows[2], columns[2]
            yield (..., rows[0], columns[0]), (..., rows[1], columns[1]), Window(size, size, (0, 0), (1, 1))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for i, (source, target, window) in enumerate(self._parts(bottom[0], top[0])):
            y = top[0].values[target]
            self.pool(y, bottom[0].values[source], window, self.places(f"places {i}", bottom[0], y))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.fill(bottom[0].grads, 0)
        for i, (source, target, window) in enumerate(self._parts(bottom[0], top[0])):
            dx, dy = bottom[0].grads[source], top[0].grads[target]
            part = self.temporary(*dx.shape)
            self.unpool(part, dy, bottom[0], window, self.places(f"places {i}", bottom[0], dy))
            self.kernels.apply(add, dx, dx, part)


def _bins(size: int, count: int) -> list[tuple[slice, slice, int]]:
    """Along one axis: a slice of the bottom, a slice of the top, and the window's size."""
    if size % count == 0:
        return [(slice(None), slice(None), size // count)]
    edges = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return [(slice(start, end), slice(i, i + 1), end - start) for i, (start, end) in enumerate(edges)]
