"""Layers that only move values, in ONNX's operators."""

import numpy as np

from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.concat import BatchTile, Slice, Tile
from pycaffe_lite.layers.cropping import Crop, Pad
from pycaffe_lite.layers.reshaping import DarknetReorg, ShuffleChannel
from pycaffe_lite.onnx.builder import WRITERS, Graph, Node, writes

WRITERS.update(
    Split=lambda g, node, x: [x] * len(node.top),
    Silence=lambda g, node, *_: [],
    Parameter=lambda g, node: g.Identity(node.layer.blobs[0]),
    Reshape=lambda g, node, x: g.shaped_as(x, node.top[0]),
    Flatten=lambda g, node, x: g.shaped_as(x, node.top[0]),
    Permute=lambda g, node, x: g.Transpose(x, perm=node.layer.order),
    Transpose=lambda g, node, x: g.Transpose(x, perm=node.layer.order),
    Concat=lambda g, node, *xs: g.Concat(*xs, axis=node.layer.axis),
    DynamicReshape=lambda g, node, x, *_: g.shaped_as(x, node.top[0]),
)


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


@writes("Cut", "DynamicCut")
def cut(g: Graph, node: Node[Layer], x: str, *_: str) -> str:
    param = node.layer.param.cut_param
    operands = [list(each) for each in (param.start, param.end, param.axis, param.step) if each]
    return g.Slice(x, *operands) if operands else x


@writes("Pad")
def pad(g: Graph, node: Node[Pad], x: str) -> str:
    param = node.layer.param.pad_param
    return g.Pad(
        x, np.transpose(node.layer.pads).ravel(), param.value, mode=("constant", "edge", "reflect")[param.mode]
    )


@writes("ShuffleChannel")
def shuffle_channel(g: Graph, node: Node[ShuffleChannel], x: str) -> str:
    groups, channels = node.layer.groups, node.top[0].shape[1]
    return g.shaped_as(g.Transpose(g.Reshape(x, [0, groups, channels // groups, -1]), perm=[0, 2, 1, 3]), node.top[0])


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
