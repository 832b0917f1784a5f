"""Layers that normalise or reduce, in ONNX's operators."""

import math

import numpy as np

from pycaffe_lite.interchange.rewrites.folding import statistics
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.batch_norm import BatchNorm
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.layers.normalization import LRN, LayerNorm, Normalize, Standardize
from pycaffe_lite.layers.reduction import Reduce
from pycaffe_lite.onnx.builder import WRITERS, Graph, Node, writes

WRITERS.update(
    Softmax=lambda g, node, x: g.Softmax(x, axis=node.layer.axis),
)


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


@writes("LayerNorm")
def layer_norm(g: Graph, node: Node[LayerNorm], x: str) -> str:
    layer, axes = node.layer, range(len(node.top[0].shape))
    order = [axis for axis in axes if axis not in layer.axes] + list(layer.axes)
    is_moved, weights = order != list(axes), layer.blobs or [np.ones(layer.sizes)]
    x = g.Transpose(x, perm=order) if is_moved else x
    y = g.LayerNormalization(x, *weights, axis=-len(layer.axes), epsilon=layer.param.layer_norm_param.eps)
    return g.Transpose(y, perm=np.argsort(order).tolist()) if is_moved else y


@writes("Standardize")
def standardize(g: Graph, node: Node[Standardize], x: str) -> str:
    node.layer.require(node.top[0].count, "its bottom is empty.")
    rows = g.Reshape(x, [-1, node.top[0].count // math.prod(node.layer.groups)])
    centred = g.Sub(rows, g.ReduceMean(rows, axes=[1]))
    variance = g.Add(g.ReduceMean(g.Mul(centred, centred), axes=[1]), node.layer.param.standardize_param.eps)
    return g.shaped_as(g.Div(centred, g.Sqrt(variance)), node.top[0])


def _reduce(g: Graph, x: str, name: str, axes: list[int], keep: bool) -> str:
    if name == "SUM":
        return g.ReduceSum(x, axes, keepdims=int(keep))
    operator = {"ASUM": "L1", "SUMSQ": "SumSquare"}.get(name, name.title())
    return getattr(g, f"Reduce{operator}")(x, axes=axes, keepdims=int(keep))


@writes("Reduction")
def reduction(g: Graph, node: Node[Layer], x: str) -> str:
    param, axes = node.layer.param.reduction_param, list(range(len(node.top[0].shape), len(node.bottom[0].shape)))
    return g.affine(_reduce(g, x, param.ReductionOp.Name(param.operation), axes, False), param.coeff)


@writes("Reduce")
def reduce(g: Graph, node: Node[Reduce], x: str) -> str:
    param = node.layer.param.reduce_param
    return g.affine(_reduce(g, x, node.layer.operation, node.layer.axes, param.keep_dims), param.coeff)
