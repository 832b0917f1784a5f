"""Each of ncnn's layers against its formula in numpy: as we read it, as we write it back, and as ncnn runs it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.writer import write_ncnn
from tests.helpers import assert_close
from tests.ncnn.graphs import forward, input_line, on_ncnn, save

IMAGE, MATRIX, VECTOR, VOLUME = (4, 6, 7), (5, 8), (6,), (2, 3, 4, 5)
NOT_WRITTEN = "LSTM", "GRU", "Embed"


class Tagged(tuple):
    """The shape of an array that the .bin holds behind a tag."""


def T(*shape):
    return Tagged(shape)


class Case(NamedTuple):
    line: str  # the type and the settings
    formula: object  # of the inputs, then the arrays. Several results come as a list
    inputs: tuple = (IMAGE,)
    arrays: tuple = ()
    limits: tuple = (-3, 3)  # of all the values


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


erf = np.vectorize(math.erf)
FRACTIONS = 0.1, 0.9
UNARY = [
    abs, np.negative, np.floor, np.ceil, np.square, np.sqrt, lambda x: x**-0.5, np.exp, np.log, np.sin, np.cos, np.tan,
    np.arcsin, np.arccos, np.arctan, np.reciprocal, np.tanh, np.log10, np.round, np.trunc,
]  # fmt: skip
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.power]
BINARY += [lambda a, b: b - a, lambda a, b: b / a, lambda a, b: b**a]
POINTWISE = [
    Case("ReLU", lambda x: x.clip(0)),
    Case("ReLU 0=0.3", lambda x: np.maximum(x, 0.3 * x)),
    Case("ELU", lambda x: np.where(x > 0, x, 0.1 * np.expm1(x))),
    Case("HardSigmoid", lambda x: (0.2 * x + 0.5).clip(0, 1)),
    Case("HardSwish", lambda x: x * (0.2 * x + 0.5).clip(0, 1)),
    Case("HardSwish 0=0.3 1=0.4", lambda x: x * (0.3 * x + 0.4).clip(0, 1)),
    Case("Threshold 0=0.5", lambda x: 1.0 * (x > 0.5)),
    Case("Power 0=2.0 1=3.0 2=0.5", lambda x: (3 * x + 0.5) ** 2),
    Case("Exp 0=2.0 1=0.5 2=1.0", lambda x: 2 ** (0.5 * x + 1)),
    Case("Log 1=0.5 2=2.0", lambda x: np.log(0.5 * x + 2)),
    *(Case(kind, lambda x: np.log1p(np.exp(x))) for kind in ("Softplus", "BNLL")),
    *map(Case, ["Sigmoid", "TanH", "Mish", "AbsVal", "Erf"], [sigmoid, np.tanh, mish, abs, erf]),
    Case("Swish", lambda x: x * sigmoid(x)),
    Case("GELU", lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    Case("GELU 0=1", lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
    Case("Clip 1=1.5", lambda x: x.clip(None, 1.5)),
    Case("Clip 0=0.0 1=6.0", lambda x: x.clip(0, 6), limits=(-9, 9)),
    Case("Dropout 0=0.5", lambda x: x / 2),
    *(Case(f"UnaryOp 0={i}", UNARY[i]) for i in (0, 1, 2, 3, 4, 7, 9, 10, 14, 16, 18, 19)),
    *(Case(f"UnaryOp 0={i}", UNARY[i], limits=FRACTIONS) for i in (5, 6, 8, 11, 12, 13, 15, 17)),
    *(Case(f"BinaryOp 0={i}", f, [MATRIX] * 2, limits=FRACTIONS) for i, f in enumerate(BINARY)),
    Case("BinaryOp 0=7 1=1 2=2.0", lambda x: 2 - x),
    Case("BinaryOp", lambda a, b: a + b[:, None, None], [(4, 3, 4), (4,)]),
    Case("BinaryOp", lambda a, b: a + b, [(7,), IMAGE]),
    Case("BinaryOp 0=2", lambda a, b: a * b[..., None], [IMAGE, (4, 6)]),
    Case("Eltwise", lambda a, b, c: a * b * c, [IMAGE] * 3),
    Case("Eltwise 0=1 -23301=2,2.0,-0.5", lambda a, b: 2 * a - b / 2, [IMAGE] * 2),
    Case("Eltwise 0=2", np.maximum, [IMAGE] * 2),
    Case("Scale 0=5 1=1", lambda x, gain, bias: x * gain + bias, [MATRIX], [(5, 1)] * 2),
    Case("Scale 0=-233", lambda x, gain: x * gain[:, None, None], [IMAGE, (4,)]),
    Case("Bias 0=4", np.add, arrays=[(4, 1, 1)]),
    *(Case(f"PReLU 0={n}", lambda x, slope: np.where(x > 0, x, slope * x), arrays=[(n, 1, 1)]) for n in (1, 4)),
]


def standardized(x, axes, eps=1e-3):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def squares(x, axes):
    return (x * x).sum(axes, keepdims=True)


def lrn(x):
    return x / (2 + 0.5 * sliding_window_view(np.pad(x * x, [(1, 1), (0, 0), (0, 0)]), 3, 0).mean(-1)) ** 0.75


CHANNELS = (4, 1, 1)
NORMALIZING = [
    Case(
        "BatchNorm 0=4 1=0.1",
        lambda x, g, m, v, b: (x - m) / (v + 0.1) ** 0.5 * g + b,
        [IMAGE],
        [CHANNELS] * 4,
        FRACTIONS,
    ),
    Case("InstanceNorm 0=4", lambda x, g, b: standardized(x, (1, 2)) * g + b, arrays=[CHANNELS] * 2),
    Case("GroupNorm 0=2 1=4 2=0.5 3=0", lambda x: standardized(x.reshape(2, -1), 1, 0.5).reshape(IMAGE)),
    Case("GroupNorm 1=4", lambda x, g, b: standardized(x, None) * g + b, arrays=[CHANNELS] * 2),
    Case("LayerNorm 0=42", lambda x, g, b: standardized(x, (1, 2)) * g + b, arrays=[(6, 7)] * 2),
    Case("LayerNorm 0=7 1=0.5 2=0", lambda x: standardized(x, 2, 0.5)),
    Case("RMSNorm 0=8 1=0.5", lambda x, g: x / np.sqrt(squares(x, 1) / 8 + 0.5) * g, [MATRIX], [(8,)]),
    Case("Normalize 2=2.0 3=4", lambda x, g: x / np.sqrt(squares(x, 0) + 2) * g, arrays=[CHANNELS]),
    Case("Normalize 1=1 2=3.0 3=1 9=1", lambda x, g: x / np.sqrt(squares(x, 0)).clip(3) * g, arrays=[(1,)]),
    Case("Normalize 2=9.0 3=4 9=2", lambda x, g: x / np.sqrt(squares(x, 0).clip(9)) * g, arrays=[CHANNELS]),
    Case("Normalize 0=1 3=4 4=0", lambda x, g: x / np.sqrt(squares(x, (1, 2)) + 1e-4) * g, arrays=[CHANNELS]),
    Case("Normalize 0=1 1=1 2=1e-12 3=1 9=1", lambda x, g: x / np.linalg.norm(x) * g, [VECTOR], [(1,)]),
    Case("Normalize 1=1 2=1.0 3=1", lambda x, g: x / np.sqrt(x * x + 1) * g, [MATRIX], [(1,)]),
    Case("LRN 1=3 2=0.5 4=2.0", lrn),
    Case("Softmax", partial(softmax, axis=0)),
    Case("Softmax 0=-2 1=1", partial(softmax, axis=1)),
]


def windows(x, kernel, stride, pads, value=0, dilation=(1, 1)):
    """(channels, rows, columns, *kernel)"""
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation)]
    every = sliding_window_view(np.pad(x, [(0, 0), *pads], constant_values=value), reach, (1, 2))
    return every[:, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(x, w, bias=0, stride=(1, 1), pads=((0, 0), (0, 0)), **more):
    return np.einsum("crsij,ocij->ors", windows(x, w.shape[2:], stride, pads, **more), w) + bias


def deconvolve(x, w, stride=2):
    y = np.zeros((len(w), *((side - 1) * stride + size for side, size in zip(x.shape[1:], w.shape[2:]))))
    for row, column in np.ndindex(x.shape[1:]):
        y[:, row * stride :, column * stride :][:, : w.shape[2], : w.shape[3]] += np.einsum(
            "c,ocij->oij", x[:, row, column], w
        )
    return y


def in_two_groups(function, x, w):
    return np.concatenate([function(*pair) for pair in zip(np.split(x, 2), np.split(w, 2))])


FUSED = {
    "9=1": lambda y: y.clip(0),
    "9=2 -23310=1,0.1": lambda y: np.maximum(y, y / 10),
    "9=3 -23310=2,-1.0,2.0": lambda y: y.clip(-1, 2),
    "9=4": sigmoid,
    "9=5": mish,
    "9=6 -23310=2,0.2,0.4": lambda y: y * (0.2 * y + 0.4).clip(0, 1),
}
PRODUCTS = [
    Case(
        "Convolution 0=2 1=2 11=3 2=2 12=1 3=1 13=2 4=1 14=2 15=0 5=1 6=48 18=0.5",
        partial(convolve, stride=(2, 1), pads=[(2, 2), (1, 0)], value=0.5, dilation=(1, 2)),
        arrays=[T(2, 4, 3, 2), (2, 1, 1)],
    ),
    Case("Convolution 0=2 1=2 4=-233 6=32", partial(convolve, pads=[(0, 1)] * 2), arrays=[T(2, 4, 2, 2)]),
    Case("Convolution 0=2 1=2 4=-234 6=32", partial(convolve, pads=[(1, 0)] * 2), arrays=[T(2, 4, 2, 2)]),
    Case("Convolution 0=2 1=2 6=8", lambda x, w: convolve(x[None], w), [MATRIX], [T(2, 1, 2, 2)]),
    Case("Convolution 0=2 1=1 6=12", lambda x, w: w @ x, [VECTOR], [T(2, 6)]),
    Case("ConvolutionDepthWise 0=6 1=3 6=108 7=2", partial(in_two_groups, convolve), arrays=[T(6, 2, 3, 3)]),
    Case(
        "Deconvolution 0=2 1=3 3=2 4=-233 20=14 21=12 6=72",
        lambda *a: deconvolve(*a)[:, :-1, :-1],
        arrays=[T(2, 4, 3, 3)],
    ),
    Case(
        "DeconvolutionDepthWise 0=6 1=3 3=2 4=1 15=0 18=1 19=0 6=108 7=2",
        lambda x, w: np.pad(in_two_groups(deconvolve, x, w), [(0, 0), (0, 0), (0, 1)])[:, 1:-1, 1:],
        arrays=[T(6, 2, 3, 3)],
    ),
    Case("InnerProduct 0=3 1=1 2=24", lambda x, w, b: x @ w.T + b, [MATRIX], [T(3, 8), (3,)]),
    Case("InnerProduct 0=3 2=120", lambda x, w: w @ x.ravel(), [MATRIX], [T(3, 40)]),
    *(
        Case(f"InnerProduct 0=3 2=24 {keys}", lambda x, w, f=f: f(x @ w.T), [MATRIX], [T(3, 8)], (-1.5, 1.5))
        for keys, f in FUSED.items()
    ),
    Case("Gemm 3=1 5=1 6=1 8=3 9=8 10=4", lambda x, w, b: x @ w.T + b, [MATRIX], [T(3, 8), T(3)]),
    Case("Gemm 5=1 8=3 9=8", np.matmul, [MATRIX], [T(8, 3)]),
    Case("Gemm 0=2.0 1=0.5 3=1 6=1 7=5 10=1 14=1", lambda a, b, c: 2 * (a @ b.T + c / 2).T, [MATRIX] * 2, [T(5, 1)]),
    Case("Gemm 2=1 4=1 7=3 9=5", lambda b, c, a: a.T @ b + c, [(5, 3), (3,)], [T(5, 3)]),
    Case("MatMul 0=1", lambda a, b: a @ b.T, [IMAGE, (3, 7)]),
    *(Case("MatMul", np.matmul, shapes) for shapes in ([VOLUME, (3, 5, 2)], [VECTOR, IMAGE], [IMAGE, (7,)])),
    Case("Einsum -23300=9,105,107,44,106,107,45,62,105,106", lambda a, b: a @ b.T, [MATRIX, (3, 8)]),
]


def attend(q, k, v, mask=0, scale=None):
    return softmax(q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + mask) @ v


def two_heads(sources, arrays, **more):
    parts = [(x @ w.T + b).reshape(len(x), 2, -1).swapaxes(0, 1) for x, w, b in zip(sources, arrays[::2], arrays[1::2])]
    return np.hstack(attend(*parts, **more)) @ arrays[6].T + arrays[7]


def lstm(x, w, b, u, h=None, c=0):
    ys, h = [], np.zeros(u.shape[1]) if h is None else h
    for row in x:
        i, f, o, g = np.split(w @ row + b + u @ h, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        ys.append(h := sigmoid(o) * np.tanh(c))
    return [np.array(ys), h[None], c[None]]


def gru(x, w, b, u, h=None):
    ys, h = [], np.zeros(u.shape[1]) if h is None else h
    for row in x:
        (xr, xz, xn), (hr, hz, hn) = (w @ row).reshape(3, -1) + b[:3], (u @ h).reshape(3, -1)
        candidate = np.tanh(xn + sigmoid(xr + hr) * (hn + b[3]))
        ys.append(h := candidate + sigmoid(xz + hz) * (h - candidate))
    return [np.array(ys), h[None]]


def both_ways(layer, x, *arrays):
    (ahead, *states), (back, *more) = layer(x, *(a[0] for a in arrays)), layer(x[::-1], *(a[1] for a in arrays))
    return [np.hstack([ahead, back[::-1]]), *map(np.vstack, zip(states, more))]


SMALL = -1, 1
SEQUENCES = [
    Case("MultiHeadAttention 0=8 1=2 2=64", lambda x, *a: two_heads([x] * 3, a), [MATRIX], [T(8, 8), (8,)] * 4, SMALL),
    Case(
        "MultiHeadAttention 0=4 1=2 2=32 3=6 4=6 5=1 6=0.3",
        lambda q, k, mask, *a: two_heads([q, k, k], a, mask=mask, scale=0.3),
        [MATRIX, (3, 6), (5, 3)],
        [T(4, 8), (4,), T(4, 6), (4,), T(4, 6), (4,), T(8, 4), (8,)],
        SMALL,
    ),
    Case("SDPA", lambda q, k, v: attend(q, k.repeat(2, 0), v.repeat(2, 0)), [IMAGE, (2, 3, 7), (2, 3, 5)]),
    Case("SDPA 5=1 6=0.2", partial(attend, scale=0.2), [IMAGE, IMAGE, IMAGE, (4, 6, 6)]),
    Case(
        "LSTM 0=3 1=192 2=2", lambda *a: both_ways(lstm, *a)[0], [MATRIX], [T(2, 12, 8), T(2, 12), T(2, 12, 3)], SMALL
    ),
    Case(
        "LSTM 0=3 1=96",
        lambda x, h, c, *a: lstm(x, *a, h[0], c[0]),
        [MATRIX, (1, 3), (1, 3)],
        [T(12, 8), T(12), T(12, 3)],
    ),
    Case("GRU 0=3 1=72 2=1", lambda x, *a: gru(x[::-1], *a)[0][::-1], [MATRIX], [T(9, 8), T(4, 3), T(9, 3)], SMALL),
    Case("GRU 0=3 1=72", lambda x, h, *a: gru(x, *a, h[0])[0], [MATRIX, (1, 3)], [T(9, 8), T(4, 3), T(9, 3)], SMALL),
    Case("GRU 0=3 1=144 2=2", partial(both_ways, gru), [MATRIX], [T(2, 9, 8), T(2, 4, 3), T(2, 9, 3)], SMALL),
    Case("Embed 0=3 1=4 2=1 3=12", lambda i, w, b: w[i.astype(int).clip(0, 3)] + b, [(20,)], [T(4, 3), (3,)], (-2, 7)),
]


def pool(function, kernel, stride, pads, value=np.nan):
    return lambda x: function(windows(x, (kernel,) * 2, (stride,) * 2, pads, value), axis=(3, 4))


def interpolate(x, positions):
    return np.apply_along_axis(lambda row: np.interp(positions, range(len(row)), row), -1, x)


def cubic(x, positions):
    taps = np.floor(positions).astype(int) + np.arange(-1, 3)[:, None]
    d = abs(taps - positions)
    weights = np.where(d < 1, 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * d**3 + 3.75 * d**2 - 6 * d + 3)
    return (x[..., taps.clip(0, x.shape[-1] - 1)] * weights).sum(-2)


REDUCTIONS = [np.sum, lambda x, axis: abs(x).sum(axis), lambda x, axis: (x * x).sum(axis), np.mean, np.max, np.min]
REDUCTIONS += [np.prod, partial(np.linalg.norm, ord=1), np.linalg.norm]
RESIZING = [
    Case("Pooling 1=2 2=3 3=1", pool(np.max, 2, 3, [(1, 1), (1, 3)], np.finfo(np.float32).min)),
    Case("Pooling 1=3 2=2 3=1 5=1", pool(np.nanmax, 3, 2, [(1, 1)] * 2)),
    Case("Pooling 0=1 1=3 2=2 3=1 14=0 6=1", pool(np.mean, 3, 2, [(1, 2), (1, 1)], 0)),
    Case("Pooling 0=1 1=3 2=2 3=1 15=0", pool(np.nanmean, 3, 2, [(1, 0), (1, 1)])),
    Case("Pooling 0=1 1=2 5=2", pool(np.mean, 2, 1, [(0, 1)] * 2, 0)),
    Case("Pooling 1=2 5=3", pool(np.nanmax, 2, 1, [(1, 0)] * 2)),
    Case("Pooling 0=1 4=1", lambda x: x.mean((1, 2))),
    Case("Pooling 7=1 8=2 18=-233", lambda x: np.stack([x[..., :4].max(2), x[..., 3:].max(2)], 2)),
    *(
        Case(f"Reduction 0={i} 1=0 2=0.5 -23303=1,1 5=1", lambda x, f=f: f(x, axis=1) / 2)
        for i, f in enumerate(REDUCTIONS)
    ),
    Case("Reduction 0=3 1=0 -23303=2,1,2 4=1 5=1", lambda x: x.mean((1, 2), keepdims=True)),
    Case("Reduction", lambda x: x.sum()[None]),
    Case("Interp 0=1 1=2.0 2=2.0", lambda x: x.repeat(2, 1).repeat(2, 2)),
    Case("Interp 0=1 1=0.333333343 2=0.8", lambda x: x[:, ::3, [0, 1, 2, 3, 5, 6, 7, 8]], [(1, 12, 10)]),
    # In float32, 41 times a 41st is less than 1, and so is 41 times 2 / 82.
    Case("Interp 0=1 2=41.0", lambda x: x[..., [0] * 42 + [1] * 40], [(1, 1, 2)]),
    Case("Interp 0=1 3=1 4=82", lambda x: x[..., [0] * 42 + [1] * 40], [(1, 1, 2)]),
    Case("Interp 0=1 1=1.1 2=1.1", lambda x: x),
    Case("Interp 0=2 1=1.1 2=2.5", lambda x: interpolate(x, (np.arange(17) + 0.5) / 2.5 - 0.5)),
    Case("Interp 0=2 3=6 4=10", lambda x: interpolate(x, (np.arange(10) + 0.5) * 0.7 - 0.5)),
    Case("Interp 0=2 1=3.0 2=1.5 6=1", lambda x: interpolate(x, np.linspace(0, 7, 12)), [MATRIX]),
    Case("Interp 0=3 2=1.1", lambda x: cubic(x, (np.arange(7) + 0.5) / 1.1 - 0.5)),
    Case("Interp 0=2 3=2 4=3", lambda x: np.tile(x[:, None, None], (2, 3)), [VECTOR]),
    Case("Interp 0=1 5=1", lambda x, _: x.repeat(3, 1).repeat(2, 2), [IMAGE, (1, 18, 14)]),
    Case('Interp 0=1 9="*(1w,7),//(0h,2)"', lambda x, _: x[:, ::2].repeat(3, 2), [IMAGE, (3,)]),
]

SHAPES = [
    Case("Noop", lambda x: x),
    Case("Split", lambda x: [x, x]),
    Case("Concat 0=-2", lambda *both: np.concatenate(both, 1), [IMAGE, (4, 2, 7)]),
    Case("Tile 0=1 1=2", lambda x: np.tile(x, (2, 1))),
    Case("Tile -23302=2,2,3", lambda x: np.tile(x, (2, 3))),
    Case("Slice -23300=2,-233,-233", lambda x: np.split(x, 2)),
    Case("Slice -23300=3,1,2,-233 1=1", lambda x: np.split(x, [1, 3], 1)),
    Case("Slice -23300=3,-233,-233,-233 1=2", lambda x: np.split(x, [2, 4], 2)),
    Case("Slice -23300=2,1,2", lambda x: [x[:1], x[1:3]]),
    Case("Slice -23302=2,1,-2 1=1", lambda x: np.split(x, [1, 4], 1)),
    Case("Crop -23309=2,1,-3 -23310=2,-1,2147483647 -23311=2,0,-1", lambda x: x[1:-1, :, -3:]),
    Case("Crop -23309=2,-233,1 -23310=2,2,-233", lambda x: x[:2, 1:], [MATRIX]),
    Case("Crop 0=1 1=2 2=1 3=3 4=-233 5=9 7=1 8=1", lambda x: x[1:3, 2:-1, 1:4]),
    Case("Crop 3=-233 4=-233 5=-233 13=1 14=1", lambda x: x[:, 1:2], [VOLUME]),
    Case("Crop 0=1 1=2 2=1", lambda x, _: x[1:3, 2:5, 1:5], [IMAGE, (2, 3, 4)]),
    Case("Crop 0=2", lambda x, *_: x[:2, :3, 2:6], [IMAGE, (2, 3, 4), (2,)]),
    Case('Crop 19="1,-(0w,1w)" 20="1h,0" 21="0,2"', lambda x, _: x[1:3, :, 5:], [IMAGE, (3, 2)]),
    Case("Padding 0=1 3=2 4=2 7=1 8=2", lambda x: np.pad(x, [(1, 2), (1, 0), (0, 2)], "reflect")),
    Case("Padding 1=1 2=2 4=1", lambda x: np.pad(x, [(0, 0), (0, 1), (2, 0)], "edge")),
    Case("Padding 5=0.5 7=1", lambda x: np.pad(x, [(0, 0), (1, 0), (0, 0), (0, 0)], constant_values=0.5), [VOLUME]),
    Case("Flatten", np.ravel),
    Case("Reshape 0=0 1=-1", lambda x: x.reshape(-1, 7)),
    Case("Reshape 0=2 1=0 11=-1 2=0", lambda x: x.reshape(4, 4, 6, 2), [(4, 6, 8)]),
    Case('Reshape 6="1w,1h,-1"', lambda x, _: x.reshape(-1, 2, 3), [IMAGE, (2, 3)]),
    Case('Reshape 6="*(0w,0h),0,1" 12=0 13=0', lambda x: x.reshape(4, 42)),
    Case("Squeeze -23303=2,0,1", lambda x: x[:, 0], [(4, 1, 7)]),
    Case("Squeeze 0=1 2=1", lambda x: x[0, :, :, 0], [(1, 2, 1, 1)]),
    Case("ExpandDims -23303=2,1,-1", lambda x: x[:, None, :, None], [MATRIX]),
    Case("Permute 0=3", lambda x: x.transpose(1, 2, 0)),
    Case("Permute 0=14", lambda x: x.transpose(2, 1, 0, 3), [VOLUME]),
    Case("ShuffleChannel 0=2", lambda x: x[[0, 3, 1, 4, 2, 5]], [(6, 2, 3)]),
    Case("ShuffleChannel 0=2 1=1", lambda x: x[[0, 2, 4, 1, 3, 5]], [(6, 2, 3)]),
    Case("PixelShuffle 0=2", lambda x: x.reshape(2, 2, 2, 3, 1).transpose(0, 3, 1, 4, 2).reshape(2, 6, 2), [(8, 3, 1)]),
    Case("Reorg 0=2 1=1", lambda x: np.vstack([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)]), [(3, 4, 6)]),
    Case("YoloV5Focus", lambda x: np.vstack([x[:, i::2, j::2] for j in (0, 1) for i in (0, 1)]), [(3, 4, 6)]),
]
CASES = POINTWISE + NORMALIZING + PRODUCTS + SEQUENCES + RESIZING + SHAPES


def prepare(case, rng):
    """Saves the graph. Returns its inputs for two images, and what it must give for them."""
    kind, _, settings = case.line.partition(" ")
    dtype = np.int32 if kind == "Embed" else np.float32
    inputs = {name: rng.uniform(*case.limits, (2, *shape)).astype(dtype) for name, shape in zip("abcd", case.inputs)}
    arrays = [rng.uniform(*case.limits, shape).astype("<f4") for shape in case.arrays]
    results = [case.formula(*map(np.float64, (*sample, *arrays))) for sample in zip(*inputs.values())]
    wanted = (
        dict(zip("xyz", map(np.array, zip(*results)))) if isinstance(results[0], list) else {"x": np.array(results)}
    )
    tags = [bytes(4) if isinstance(shape, Tagged) else b"" for shape in case.arrays]
    line = " ".join([kind, "layer", str(len(inputs)), str(len(wanted)), *inputs, *wanted, settings])
    weights = b"".join(tag + array.tobytes() for tag, array in zip(tags, arrays))
    save(*map(input_line, inputs, case.inputs), line, weights=weights)
    return inputs, wanted


def assert_all_close(got, wanted):
    for name, array in wanted.items():
        is_empty_window = array == np.finfo(np.float32).min
        assert got[name].shape == array.shape and (got[name][is_empty_window] == array[is_empty_window]).all()
        assert_close(got[name][~is_empty_window], array[~is_empty_window], 2e-5, name)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.line)
def test_a_layer_follows_its_formula_and_is_written_back(case, rng):
    inputs, wanted = prepare(case, rng)
    net = caffe.load("a.param", "a.bin")
    assert_all_close(forward(net, **inputs), wanted)
    if not case.line.startswith(NOT_WRITTEN):
        write_ncnn(net, "b.param")
        assert_all_close(forward(caffe.load("b.param", "b.bin"), **inputs), wanted)


@pytest.mark.parametrize("case", CASES[:-1], ids=lambda case: case.line)  # YoloV5Focus is an application's own layer
def test_ncnn_follows_the_same_formula(case, rng):
    inputs, wanted = prepare(case, rng)
    first, wanted = ({name: array[0] for name, array in each.items()} for each in (inputs, wanted))
    assert_all_close(on_ncnn("a.param", first, wanted), wanted)
    if not case.line.startswith(NOT_WRITTEN):
        write_ncnn(caffe.load("a.param", "a.bin"), "b.param")
        assert_all_close(on_ncnn("b.param", first, wanted), wanted)
