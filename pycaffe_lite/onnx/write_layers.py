"""Each layer type in ONNX's operators. A function takes the graph, the net's node and its bottoms' values."""

import functools
import math
from collections.abc import Callable

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.interchange.rewrites.folding import statistics
from pycaffe_lite.interchange.rewrites.linear_maps import repeats, side_matrix, window_areas
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.layers.activations import Pointwise
from pycaffe_lite.layers.arithmetic import Binary, Eltwise
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import BatchNorm
from pycaffe_lite.layers.concat import BatchTile, Slice, Tile
from pycaffe_lite.layers.convolution import Convolution, Im2col, Sliding, per_channel
from pycaffe_lite.layers.cropping import Crop, Pad
from pycaffe_lite.layers.embed import Embed
from pycaffe_lite.layers.locally_connected import LocallyConnected
from pycaffe_lite.layers.normalization import LRN, LayerNorm, Normalize, Standardize
from pycaffe_lite.layers.pooling import AVE, MAX, SPP, AdaptivePooling, Pooling, windows_on_image
from pycaffe_lite.layers.products import Attention, InnerProduct
from pycaffe_lite.layers.reduction import Reduce
from pycaffe_lite.layers.reshaping import DarknetReorg, ShuffleChannel
from pycaffe_lite.layers.resizing import Resample
from pycaffe_lite.layers.scale import Scale
from pycaffe_lite.onnx.builder import WRITERS, Graph, Node, writes
from pycaffe_lite.onnx.write_quantized import on_grid, product_input, product_weights
from pycaffe_lite.tensor import Shape

LOWEST = float(np.finfo(np.float32).min)

# type -> f(graph, x, *the constants of the layer's formula)
POINTWISE: dict[str, Callable[..., str]] = {
    "ReLU": lambda g, x, slope, _: g.LeakyRelu(x, alpha=slope) if slope else g.Relu(x),
    "ReLU6": lambda g, x, slope, top: g.Min(g.LeakyRelu(x, alpha=slope), top) if slope else g.Clip(x, 0.0, top),
    "Sigmoid": lambda g, x: g.Sigmoid(x),
    "TanH": lambda g, x: g.Tanh(x),
    "AbsVal": lambda g, x: g.Abs(x),
    "BNLL": lambda g, x: g.Softplus(x),
    "ELU": lambda g, x, alpha: g.Elu(x, alpha=alpha),
    "Swish": lambda g, x, beta: g.Mul(x, g.Sigmoid(g.affine(x, beta))),
    "Clip": lambda g, x, low, high: g.Clip(x, low, max(low, high)),
    "Threshold": lambda g, x, threshold: g.floats(g.Greater(x, threshold)),
    "Exp": lambda g, x, scale, shift: g.Exp(g.affine(x, scale, shift)),
    "Log": lambda g, x, scale, shift, factor: g.affine(g.Log(g.affine(x, scale, shift)), factor),
    "Mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "HardSigmoid": lambda g, x, alpha, beta: g.HardSigmoid(x, alpha=alpha, beta=beta),
    "HardSwish": lambda g, x, alpha, beta: g.Mul(x, g.HardSigmoid(x, alpha=alpha, beta=beta)),
    "Quantize": lambda g, x, scale: _whole(g, g.Clip(g.affine(x, scale), -127.0, 127.0), 0.5),
    "Power": lambda g, x, a, b, power, _: g.affine(x, a, b) if power == 1 else g.Pow(g.affine(x, a, b), power),
}
WRITERS.update(
    Split=lambda g, node, x: [x] * len(node.top),
    Silence=lambda g, node, *_: [],
    Dropout=lambda g, node, x: g.affine(x, node.layer.scale),
    Parameter=lambda g, node: g.Identity(node.layer.blobs[0]),
    Reshape=lambda g, node, x: g.shaped_as(x, node.top[0]),
    Flatten=lambda g, node, x: g.shaped_as(x, node.top[0]),
    Permute=lambda g, node, x: g.Transpose(x, perm=node.layer.order),
    Transpose=lambda g, node, x: g.Transpose(x, perm=node.layer.order),
    Concat=lambda g, node, *xs: g.Concat(*xs, axis=node.layer.axis),
    Softmax=lambda g, node, x: g.Softmax(x, axis=node.layer.axis),
    PReLU=lambda g, node, x: g.PRelu(x, per_channel(node.layer.slope.read(), len(node.top[0].shape))),
    Axpy=lambda g, node, a, x, y: g.Add(g.Mul(g.Reshape(a, [0, *node.layer.gain_shape[1:]]), x), y),
    DynamicReshape=lambda g, node, x, *_: g.shaped_as(x, node.top[0]),
)


@writes(*POINTWISE)
def pointwise(g: Graph, node: Node[Pointwise], x: str) -> str:
    return POINTWISE[node.layer.type](g, x, *map(float, node.layer.arguments))


def _slide(
    g: Graph, node: Node[Sliding], operator: Callable[..., str], x: str, *weights: str | np.ndarray, group: int
) -> str:
    """ONNX has one axis before the channels, and at least one after them."""
    layer = node.layer
    layer.require(layer.rank, "it has no spatial axes.")
    if layer.axis != 1:
        x = g.Reshape(x, [-1, *node.bottom[0].shape[layer.axis :]])
    size, stride, pad, dilation = layer.window
    more = {"output_padding": layer.output_pad} if layer.type == "Deconvolution" and any(layer.output_pad) else {}
    y = operator(
        x,
        *weights,
        group=group,
        kernel_shape=size,
        strides=stride,
        pads=pad + layer.pad_end,
        dilations=dilation,
        **more,
    )
    return y if layer.axis == 1 else g.shaped_as(y, node.top[0])


@writes("Convolution", "DepthwiseConvolution", "ConvolutionDepthwise", "Deconvolution")
def convolution(g: Graph, node: Node[Convolution], *xs: str) -> list[str]:
    operator = g.ConvTranspose if node.layer.type == "Deconvolution" else g.Conv
    weights = product_weights(g, node.layer)
    return [_slide(g, node, operator, product_input(g, node, x), *weights, group=node.layer.groups) for x in xs]


@writes("Im2col")
def im2col(g: Graph, node: Node[Im2col], x: str) -> str:
    size, channels = node.layer.window.size, node.layer.channels
    picks = np.tile(np.eye(math.prod(size), dtype=np.float32), (channels, 1)).reshape(-1, 1, *size)
    return _slide(g, node, g.Conv, x, picks, group=channels)


@writes("InnerProduct")
def inner_product(g: Graph, node: Node[InnerProduct], x: str) -> str:
    param, blob = node.layer.param.inner_product_param, node.bottom[0]
    axis = blob.axis(param.axis)
    if (axis, len(blob.shape)) != (1, 2):
        x = g.Flatten(x, axis=axis)
        x = on_grid(g, x, node.layer.input_grid) if node.layer.input_grid else x
    weights = product_weights(g, node.layer, output_axis=int(param.transpose))
    y = g.Gemm(product_input(g, node, x), *weights, transB=int(not param.transpose))
    return y if axis == 1 else g.shaped_as(y, node.top[0])


@writes("Embed")
def embed(g: Graph, node: Node[Embed], x: str) -> str:
    vectors = g.Gather(node.layer.weight, g.integers(x))
    return g.Add(vectors, node.layer.bias) if node.layer.bias else vectors


@writes("BatchNorm", "BN")
def batch_norm(g: Graph, node: Node[BatchNorm], x: str) -> str:
    layer, axes = node.layer, len(node.top[0].shape)
    layer.require(axes > 1, "its bottom has no channels.")
    mean, variance, gain, bias = statistics(layer)
    if layer.frozen:
        return g.BatchNormalization(x, gain, bias, mean, variance, epsilon=float(layer.eps))
    others = [0, *range(2, axes)]
    centred = g.Sub(x, g.ReduceMean(x, axes=others))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), axes=others), float(layer.eps)))
    return g.affine(g.Div(centred, deviation), per_channel(gain, axes), per_channel(bias, axes))


@writes("Scale", "Bias")
def scale(g: Graph, node: Node[Scale], x: str, *second: str) -> str:
    layer = node.layer
    trailing = list(range(-layer.trailing, 0))
    operands: list[str | np.ndarray] = [g.Unsqueeze(value, trailing) if trailing else value for value in second]
    operands += [layer.spread(blob.read()) for blob in layer.blobs]
    for operator, operand in zip([g.Mul, g.Add] if layer.type == "Scale" else [g.Add], operands):
        x = operator(x, operand)
    return x


@writes("Eltwise")
def eltwise(g: Graph, node: Node[Eltwise], *xs: str) -> str:
    param = node.layer.param.eltwise_param
    name = param.EltwiseOp.Name(param.operation)
    terms = [g.affine(x, weight) for x, weight in zip(xs, node.layer.weights)] if name == "SUM" else xs
    return functools.reduce({"SUM": g.Add, "PROD": g.Mul, "MAX": g.Max}[name], terms)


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
    layer.require(len(node.top) == 1, "its second top has no ONNX form.")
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


@writes("LRN")
def lrn(g: Graph, node: Node[LRN], x: str) -> str:
    param, size = node.layer.param.lrn_param, node.layer.size
    if node.layer.across:
        return g.LRN(x, size=size, alpha=param.alpha, beta=param.beta, bias=param.k)
    energy = g.AveragePool(g.Mul(x, x), kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1)
    return g.Mul(x, g.Pow(g.affine(energy, param.alpha, 1), -param.beta))


@writes("MVN")
def mvn(g: Graph, node: Node[Layer], x: str) -> str:
    param = node.layer.param.mvn_param
    axes = list(range(1 if param.across_channels else 2, len(node.top[0].shape)))
    centred = g.Sub(x, g.ReduceMean(x, axes=axes) if axes else x)
    if not (param.normalize_variance and axes):
        return centred
    return g.Div(centred, g.Add(g.Sqrt(g.ReduceMean(g.Mul(centred, centred), axes=axes)), param.eps))


@writes("Normalize")
def normalize(g: Graph, node: Node[Normalize], x: str) -> str:
    param, axes = node.layer.param.norm_param, len(node.top[0].shape)
    squares = g.ReduceSumSquare(x, axes=list(range(1, axes if param.across_spatial else 2)))
    return g.affine(g.Div(x, g.Sqrt(g.Add(squares, param.eps))), per_channel(node.layer.gain.read(), axes))


@writes("Reduction")
def reduction(g: Graph, node: Node[Layer], x: str) -> str:
    param, axes = node.layer.param.reduction_param, list(range(len(node.top[0].shape), len(node.bottom[0].shape)))
    return g.affine(_reduce(g, x, param.ReductionOp.Name(param.operation), axes, False), param.coeff)


def _reduce(g: Graph, x: str, name: str, axes: list[int], keep: bool) -> str:
    if name == "SUM":
        return g.ReduceSum(x, axes, keepdims=int(keep))
    operator = {"ASUM": "L1", "SUMSQ": "SumSquare"}.get(name, name.title())
    return getattr(g, f"Reduce{operator}")(x, axes=axes, keepdims=int(keep))


@writes("Slice")
def slice_(g: Graph, node: Node[Slice], x: str) -> list[str]:
    axis, count = node.layer.axis, len(node.top)
    sizes = [g.sizes(blob)[axis] for blob in node.top]
    if min(sizes) >= 0 or not node.layer.param.slice_param.slice_point:
        return g.Split(x, sizes if min(sizes) >= 0 else "", axis=axis, outputs=count)
    points = list(node.layer.param.slice_param.slice_point)
    return [g.cut(x, axis, start, end) for start, end in zip([0, *points], [*points, 1 << 62])]


@writes("Tile")
def tile(g: Graph, node: Node[Tile], x: str) -> str:
    tiles = node.layer.param.tile_param.tiles
    return g.Tile(x, [tiles if axis == node.layer.axis else 1 for axis in range(len(node.top[0].shape))])


@writes("BatchTile")
def batch_tile(g: Graph, node: Node[BatchTile], x: str, samples: str) -> str:
    axis, ones = node.layer.axis, [1] * len(node.top[0].shape)
    return g.Tile(x, g.Concat(ones[:axis], g.Shape(samples, end=1), ones[axis + 1 :], axis=0))


@writes("Crop")
def crop(g: Graph, node: Node[Crop], x: str, model: str) -> str:
    region = node.layer.region[node.bottom[0].axis(node.layer.param.crop_param.axis) :]
    starts, axes = [part.start for part in region], list(range(-len(region), 0))
    is_fixed = min(g.sizes(node.top[0])[axes[0] :]) >= 0
    ends = [part.stop for part in region] if is_fixed else g.Add(g.Shape(model, start=axes[0]), starts)
    return g.Slice(x, starts, ends, axes)


@writes("ShuffleChannel")
def shuffle_channel(g: Graph, node: Node[ShuffleChannel], x: str) -> str:
    groups, channels = node.layer.groups, node.top[0].shape[1]
    return g.shaped_as(g.Transpose(g.Reshape(x, [0, groups, channels // groups, -1]), perm=[0, 2, 1, 3]), node.top[0])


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


@writes("PixelShuffle")
def pixel_shuffle(g: Graph, node: Node[Layer], x: str) -> str:
    param, (_, _, height, width) = node.layer.param.pixel_shuffle_param, node.bottom[0].shape
    if not param.inverse:
        return g.DepthToSpace(x, blocksize=param.factor, mode="DCR" if param.blocks_first else "CRD")
    planes = x if param.blocks_first else g.Reshape(x, [-1, 1, height, width])
    return g.shaped_as(g.SpaceToDepth(planes, blocksize=param.factor), node.top[0])


@writes("DarknetReorg", "Reorg")
def reorg(g: Graph, node: Node[DarknetReorg], x: str) -> str:
    return g.shaped_as(g.Transpose(g.Reshape(x, [0, *node.layer.split[1:]]), perm=[0, 3, 5, 1, 2, 4]), node.top[0])


@writes("LocallyConnected")
def locally_connected(g: Graph, node: Node[LocallyConnected], x: str) -> str:
    channels, height, width = node.layer.sample_shape
    weight = node.layer.weight.read().reshape(height, width, -1, channels)
    y = g.Einsum(x, weight, equation="nchw,hwoc->nohw")
    return g.Add(y, node.layer.bias) if node.layer.bias else y


def _whole(g: Graph, x: str, offset: float) -> str:
    return g.Mul(g.Sign(x), g.Floor(g.affine(g.Abs(x), 1, offset)))


@writes("Function")
def function(g: Graph, node: Node[Layer], x: str) -> str:
    param = node.layer.param.function_param
    return _whole(g, x, 0) if param.name == param.TRUNC else getattr(g, param.Name.Name(param.name).title())(x)


@writes("GELU")
def gelu(g: Graph, node: Node[Layer], x: str) -> str:
    if node.layer.param.gelu_param.approximate:
        return g.Mul(x, g.Sigmoid(g.Mul(x, g.affine(g.Mul(x, x), 0.0713548163, 1.5957691216))))
    return g.Mul(x, g.affine(g.Erf(g.affine(x, 0.5**0.5)), 0.5, 0.5))


@writes("Binary")
def binary(g: Graph, node: Node[Binary], *xs: str) -> str:
    layer, param = node.layer, node.layer.param.binary_param
    operands: list[str | float] = [
        x
        if shape[len(shape) - len(blob.shape) :] == blob.shape and not param.align_first
        else g.Reshape(x, [-1, *shape[1:]])
        for x, blob, shape in zip(xs, node.bottom, layer.shapes)
    ]
    return getattr(g, param.Operation.Name(param.operation).title())(*[*operands, param.scalar][:2][layer.order])


def _transposed(g: Graph, x: str, blob: Blob) -> str:
    rank = len(blob.shape)
    return g.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


@writes("MatMul")
def mat_mul(g: Graph, node: Node[Layer], *xs: str) -> str:
    param = node.layer.param.mat_mul_param
    operands = zip(xs, node.bottom, (param.transpose_a, param.transpose_b))
    return g.MatMul(*(_transposed(g, x, blob) if transposes else x for x, blob, transposes in operands))


@writes("Attention")
def attention(g: Graph, node: Node[Attention], q: str, k: str, v: str, mask: str | None = None) -> str:
    scores = g.affine(g.MatMul(q, _transposed(g, k, node.bottom[1])), node.layer.scale)
    return g.MatMul(g.Softmax(g.Add(scores, mask) if mask else scores, axis=-1), v)


@writes("LayerNorm")
def layer_norm(g: Graph, node: Node[LayerNorm], x: str) -> str:
    layer, axes = node.layer, range(len(node.top[0].shape))
    order = [axis for axis in axes if axis not in layer.axes] + list(layer.axes)
    is_moved, weights = order != list(axes), layer.blobs or [np.ones(layer.sizes)]
    x = g.Transpose(x, perm=order) if is_moved else x
    y = g.LayerNormalization(x, *weights, axis=-len(layer.axes), epsilon=layer.param.layer_norm_param.eps)
    return g.Transpose(y, perm=np.argsort(order).tolist()) if is_moved else y


@writes("Reduce")
def reduce(g: Graph, node: Node[Reduce], x: str) -> str:
    param = node.layer.param.reduce_param
    return g.affine(_reduce(g, x, node.layer.operation, node.layer.axes, param.keep_dims), param.coeff)


@writes("Standardize")
def standardize(g: Graph, node: Node[Standardize], x: str) -> str:
    rows = g.Reshape(x, [-1, node.top[0].count // math.prod(node.layer.groups)])
    centred = g.Sub(rows, g.ReduceMean(rows, axes=[1]))
    variance = g.Add(g.ReduceMean(g.Mul(centred, centred), axes=[1]), node.layer.param.standardize_param.eps)
    return g.shaped_as(g.Div(centred, g.Sqrt(variance)), node.top[0])


@writes("Pad")
def pad(g: Graph, node: Node[Pad], x: str) -> str:
    param = node.layer.param.pad_param
    return g.Pad(
        x, np.transpose(node.layer.pads).ravel(), param.value, mode=("constant", "edge", "reflect")[param.mode]
    )


@writes("Cut", "DynamicCut")
def cut(g: Graph, node: Node[Layer], x: str, *_: str) -> str:
    param = node.layer.param.cut_param
    operands = [list(each) for each in (param.start, param.end, param.axis, param.step) if each]
    return g.Slice(x, *operands) if operands else x
