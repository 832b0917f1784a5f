"""Convolution and pooling, in the form of layers.py."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def pair(value):
    return tuple(np.broadcast_to(value, 2).tolist())


class Windows:
    """The places of a sliding window in images of one shape."""

    def __init__(self, shape, size, stride, pad, dilation=1, counts=None):
        self.shape, (self.size, self.stride, self.pad, self.dilation) = shape, map(pair, (size, stride, pad, dilation))
        self.span = [(k - 1) * d + 1 for k, d in zip(self.size, self.dilation)]
        sides = list(zip(shape[2:], self.pad, self.span, self.stride))
        self.counts = counts or [(n + 2 * p - span) // s + 1 for n, p, span, s in sides]
        self.padding = [(0, 0), (0, 0), *((p, p + span + s) for _, p, span, s in sides)]

    def gather(self, x, outside=0):
        """(N, C, rows, columns, window's rows, window's columns)"""
        every = sliding_window_view(np.pad(x, self.padding, constant_values=outside), self.span, (2, 3))
        every = every[:, :, :: self.stride[0], :: self.stride[1], :: self.dilation[0], :: self.dilation[1]]
        return every[:, :, : self.counts[0], : self.counts[1]]

    def scatter(self, windows):
        """Adds each value to the place that `gather` takes it from."""
        total = np.pad(np.zeros(self.shape), self.padding)
        for i, j in np.ndindex(self.size):
            places = total[:, :, i * self.dilation[0] :: self.stride[0], j * self.dilation[1] :: self.stride[1]]
            places[:, :, : self.counts[0], : self.counts[1]] += windows[..., i, j]
        return total[:, :, self.pad[0] :, self.pad[1] :][:, :, : self.shape[2], : self.shape[3]]


class Filters:
    """A convolution as a linear map, and its two adjoints."""

    def __init__(self, weights, windows, group):
        self.shape, self.windows, self.group = weights.shape, windows, group
        self.matrices = weights.reshape(group, len(weights) // group, -1)

    def _columns(self, x):
        patches = self.windows.gather(x).transpose(0, 1, 4, 5, 2, 3)
        return patches.reshape(len(x), self.group, self.matrices.shape[2], -1)

    def _by_group(self, y):
        return y.reshape(len(y), *self.matrices.shape[:2], -1)

    def apply(self, x):
        return (self.matrices @ self._columns(x)).reshape(len(x), -1, *self.windows.counts)

    def apply_transposed(self, y):
        patches = (self.matrices.mT @ self._by_group(y)).reshape(len(y), -1, *self.shape[2:], *y.shape[2:])
        return self.windows.scatter(patches.transpose(0, 1, 4, 5, 2, 3))

    def gradient(self, x, dy):
        return (self._by_group(dy) @ self._columns(x).mT).sum(0).reshape(self.shape)


def convolution(x, weights, bias=None, *, stride=1, pad=0, dilation=1, group=1, **shape_of_weights):
    filters = Filters(weights, Windows(x.shape, weights.shape[2:], stride, pad, dilation), group)
    y = filters.apply(x) + (0 if bias is None else bias[:, None, None])
    return y, lambda dy, slack: [filters.apply_transposed(dy), filters.gradient(x, dy), dy.sum((0, 2, 3))]


def deconvolution(x, weights, bias=None, *, stride=1, pad=0, dilation=1, group=1, **shape_of_weights):
    sides = zip(x.shape[2:], weights.shape[2:], *map(pair, (stride, pad, dilation)))
    shape = len(x), weights.shape[1] * group, *(s * (n - 1) + d * (k - 1) + 1 - 2 * p for n, k, s, p, d in sides)
    filters = Filters(weights, Windows(shape, weights.shape[2:], stride, pad, dilation), group)
    y = filters.apply_transposed(x) + (0 if bias is None else bias[:, None, None])
    return y, lambda dy, slack: [filters.apply(dy), filters.gradient(dy, x), dy.sum((0, 2, 3))]


def pooling(x, pool, kernel_size=None, stride=1, pad=0, global_pooling=False):
    size = x.shape[2:] if global_pooling else pair(kernel_size)
    counts = [math.ceil((n + 2 * pad - k) / stride) + 1 for n, k in zip(x.shape[2:], size)]
    if pad:  # the last window must start inside the image
        counts = [count - ((count - 1) * stride >= n + pad) for count, n in zip(counts, x.shape[2:])]
    windows = Windows(x.shape, size, stride, pad, counts=counts)
    if pool == "AVE":  # the padding counts towards a window's area, and what lies beyond it does not
        padded = np.ones((1, 1, x.shape[2] + 2 * pad, x.shape[3] + 2 * pad))
        inside = Windows(padded.shape, size, stride, 0, counts=counts).gather(padded)
        weights = inside / inside.sum((4, 5), keepdims=True)
        y = (windows.gather(x) * weights).sum((4, 5))
        return y, lambda dy, slack: [windows.scatter(dy[..., None, None] * weights)]
    values = windows.gather(x, -np.inf).reshape(*x.shape[:2], *counts, -1)

    def backward(dy, slack):
        chosen = np.arange(values.shape[-1]) == values.argmax(-1, keepdims=True)
        if slack > 0:
            chosen = values >= values.max(-1, keepdims=True) - slack
        return [windows.scatter((dy[..., None] * chosen / chosen.sum(-1, keepdims=True)).reshape(*dy.shape, *size))]

    return values.max(-1), backward


def volume_pooling(x, pool, kernel_size, stride, pad):
    counts = [math.ceil((n + 2 * pad - kernel_size) / stride) + 1 for n in x.shape[2:]]
    if pad:
        counts = [count - ((count - 1) * stride >= n + pad) for count, n in zip(counts, x.shape[2:])]
    places = stride * np.indices(counts)[..., None] - pad + np.indices([kernel_size] * 3).reshape(3, 1, 1, 1, -1)
    sides = np.reshape(x.shape[2:], (3, 1, 1, 1, 1))
    is_inside, is_counted = ((places >= 0) & (places < sides)).all(0), (places < sides + pad).all(0)
    at = ..., *places.clip(0, sides - 1)
    values = np.where(is_inside, x[at], 0 if pool == "AVE" else -np.inf)

    def backward(dy, slack):
        if pool == "AVE":
            chosen = is_counted
        elif slack > 0:
            chosen = values >= values.max(-1, keepdims=True) - slack
        else:
            chosen = np.arange(kernel_size**3) == values.argmax(-1, keepdims=True)
        np.add.at(dx := np.zeros(x.shape), at, dy[..., None] * is_inside * chosen / chosen.sum(-1, keepdims=True))
        return [dx]

    return values.sum(-1) / is_counted.sum(-1) if pool == "AVE" else values.max(-1), backward
