"""Pooling and resizing, in ONNX's operators."""

import math

import numpy as np

from pycaffe_lite.interchange.rewrites.linear_maps import repeats, side_matrix, window_areas
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.pooling import AVE, MAX, SPP, AdaptivePooling, Pooling, windows_on_image
from pycaffe_lite.layers.resizing import Resample
from pycaffe_lite.onnx.builder import Graph, Node, writes
from pycaffe_lite.tensor import Shape

LOWEST = float(np.finfo(np.float32).min)


def _pool(
    g: Graph, x: str, method: int, window: Window, image: Shape, output: Shape, pad_end: Shape = (), divisor: int = 0
) -> str:
    """Runtimes disagree about `ceil_mode`, so the trailing pad says exactly how far Caffe's last window reaches."""
    if method not in (MAX, AVE):  # what stochastic pooling gives on average
        squares, means = (_pool(g, value, AVE, window, image, output) for value in (g.Mul(x, x), x))
        return g.Where(g.Equal(means, 0.0), 0.0, g.Div(squares, means))
    if window.size == image and output == (1, 1) and not any(window.pad):
        return g.GlobalMaxPool(x) if method == MAX else g.GlobalAveragePool(x)
    axes = list(zip(image, output, window.size, window.stride, window.pad))
    after = [max(0, (count - 1) * stride + kernel - size - pad) for size, count, kernel, stride, pad in axes]
    pads = [*window.pad, *after]
    if any(pad >= kernel for pad, kernel in zip(pads, window.size * 2)):  # a window wholly outside the image
        x, pads = g.pad_image(x, window.pad, after, LOWEST if method == MAX else 0), [0] * 4
    settings = {"kernel_shape": window.size, "strides": window.stride, "pads": pads}
    if method == MAX:
        return g.MaxPool(x, **settings)
    areas = window_areas(window, image, output, pad_end or window.pad, divisor)
    return g.affine(g.AveragePool(x, count_include_pad=1, **settings), math.prod(window.size) / areas)


@writes("Pooling")
def pooling(g: Graph, node: Node[Pooling], x: str) -> str:
    layer = node.layer
    param, image, output = layer.param.pooling_param, node.bottom[0].shape[2:], node.top[0].shape[2:]
    inside = output
    if layer.method == MAX and not param.keep_last_window:  # a window past the image gives 0
        inside = tuple(map(min, output, windows_on_image(image, layer.window)))
    y = _pool(g, x, layer.method, layer.window, image, inside, layer.pad_end, param.divisor)
    return y if inside == output else g.pad_image(y, (0, 0), np.subtract(output, inside).tolist())


@writes("SPP")
def spp(g: Graph, node: Node[SPP], x: str) -> str:
    layer, image = node.layer, node.bottom[0].shape[2:]
    levels = [g.Flatten(_pool(g, x, layer.method, window, image, shape[2:])) for window, shape in layer.windows]
    return g.shaped_as(g.Concat(*levels, axis=1), node.top[0])


@writes("AdaptivePooling")
def adaptive_pooling(g: Graph, node: Node[AdaptivePooling], x: str) -> str:
    image, output = node.bottom[0].shape[2:], node.top[0].shape[2:]
    if not any(size % count for size, count in zip(image, output)):
        kernel = tuple(size // count for size, count in zip(image, output))
        return _pool(g, x, node.layer.method, Window(kernel, kernel, (0, 0), (1, 1)), image, output)
    if node.layer.method == AVE:
        return _by_matrices(g, node, x)
    for axis in 2, 3:
        cells = [np.flatnonzero(row) for row in side_matrix(node, axis)]
        pixels = [np.resize(cell, max(map(len, cells))) for cell in cells]
        x = g.ReduceMax(g.Gather(x, pixels, axis=axis), axes=[axis + 1], keepdims=0)
    return x


def _resize(g: Graph, node: Node[Layer], x: str, mode: str, grid: str) -> str:
    sizes = g.Concat(g.Shape(x, end=2), node.top[0].shape[2:], axis=0)
    return g.Resize(x, "", "", sizes, mode=mode, coordinate_transformation_mode=grid)


def _by_matrices(g: Graph, node: Node[Layer], x: str) -> str:
    return g.MatMul(side_matrix(node, 2), g.MatMul(x, side_matrix(node, 3).T))


@writes("Upsample", "Resample", "DynamicResample")
def resample(g: Graph, node: Node[Resample], x: str, *_: str) -> str:
    layer, param = node.layer, node.layer.param.resample_param
    if counts := repeats(node):
        scales = np.array([1, 1, *counts], np.float32)
        return g.Resize(
            x, "", scales, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    layer.require(layer.type != "Upsample", "un-pooling has no ONNX form.")
    sides = list(zip(node.bottom[0].shape[2:], node.top[0].shape[2:]))
    if param.method == param.NEAREST:  # by index, so that no runtime's rounding picks another pixel
        for axis, (old, new) in enumerate(sides):
            x = g.Gather(x, layer.taps(old, new, axis)[0][0], axis=axis + 2)
        return x
    if param.exact_scale and any(old * scale != new for (old, new), scale in zip(sides, layer.scales)):
        return _by_matrices(g, node, x)
    grid = ("half_pixel", "align_corners", "asymmetric")[param.grid]
    return _resize(g, node, x, param.Method.Name(param.method).lower(), grid)


@writes("Interp")
def interp(g: Graph, node: Node[Layer], x: str, *_: str) -> str:
    param = node.layer.param.interp_param
    if param.pad_beg or param.pad_end:
        x = g.Slice(x, [-param.pad_beg] * 2, [size + param.pad_end for size in node.bottom[0].shape[2:]], [2, 3])
    return _resize(g, node, x, "linear", "align_corners")
