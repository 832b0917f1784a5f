"""Writing the layers that supply, move or cut values."""

import math

from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.concat import Concat, Slice, Tile
from pycaffe_lite.layers.cropping import Crop, Cut, Pad
from pycaffe_lite.layers.reshaping import DarknetReorg, Permute, ShuffleChannel
from pycaffe_lite.ncnn.codes import MOST_AXES
from pycaffe_lite.ncnn.listing import ALL, ALONG_THE_BATCH, Listing, writes
from pycaffe_lite.ncnn.param import UNSET


@writes("Input")
def source(out: Listing, layer: Layer) -> list[str]:
    return [out.add("Input", [], out.sizes(blob.shape[1:])) for blob in out.node.top]


@writes("Parameter")
def constant(out: Listing, layer: Layer) -> str:
    shape = (out.new[1:] if out.new[:1] == (1,) else out.new) or (1,)
    if len(shape) > MOST_AXES:
        shape = (math.prod(shape),)
    return out.shaped(out.add("MemoryData", [], out.sizes(shape), *out.arrays), shape)


@writes("Split Silence")
def split(out: Listing, layer: Layer) -> list[str]:
    return out.sources * len(out.node.top)


def _along(out: Listing, axis: int) -> tuple[list[str], int]:
    """The bottoms, and ncnn's number for the axis."""
    out.require(axis or out.batches == {1}, ALONG_THE_BATCH)
    return out.aligned(needed=[axis]), out.axis(axis)


@writes("Concat")
def concat(out: Listing, layer: Concat) -> str:
    inputs, axis = _along(out, layer.axis)
    return out.add("Concat", inputs, {0: axis})


@writes("Tile")
def tile(out: Listing, layer: Tile) -> str:
    inputs, axis = _along(out, layer.axis)
    return out.add("Concat", inputs * out.param.tile_param.tiles, {0: axis})


@writes("BatchTile")
def batch_tile(out: Listing, layer: Tile) -> str:
    out.require(out.old == out.new or (layer.axis == 0 and out.old[0] == 1), ALONG_THE_BATCH)
    return out.sources[0]


@writes("Slice")
def slice_up(out: Listing, layer: Slice) -> list[str]:
    inputs, axis = _along(out, layer.axis)
    sizes = [blob.shape[layer.axis] if out.param.slice_param.slice_point else UNSET for blob in out.node.top]
    return out.several("Slice", inputs, {0: [*sizes[:-1], UNSET], 1: axis}, len(sizes))


@writes("Crop Cut")
def crop(out: Listing, layer: Crop | Cut) -> str:
    region = [part for part in layer.region if part is not ...]
    region = [slice(None)] * (len(out.old) - len(region)) + region
    out.require(all((part.step or 1) > 0 for part in region), "ncnn has no negative steps")
    out.require(all(out.new), "it leaves nothing")
    if len(out.sources) == 2 and len(out.new) == 4 and out.new == out.node.bottom[1].shape:
        return out.same("Crop", {key: part.start or 0 for key, part in zip((2, 1, 0), region[1:])})
    out.require(out.old[0] == out.new[0] or out.batches == {1}, ALONG_THE_BATCH)
    (x,) = out.aligned([out.old])
    parts = [region[group[0]] if len(group) == 1 else slice(None) for group in out.groups]
    starts = [0 if (part.start or 0) < -size else part.start or 0 for part, size in zip(parts, out.shapes[x])]
    ends = [min(part.stop or ALL, ALL) for part in parts]
    shape = [len(range(size)[start:end]) for size, start, end in zip(out.shapes[x], starts, ends)]
    y = out.shaped(out.add("Crop", x, {9: starts, 10: ends, 11: list(range(len(starts)))}), shape)
    for axis, part in enumerate(parts):
        if (part.step or 1) > 1:  # Crop has no steps, but pooling has
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            y = out.add("Pooling", out.view(y, (outer, shape[axis], inner)), {1: 1, 2: 1, 12: part.step, 5: 1})
            shape[axis] = len(range(0, shape[axis], part.step))
            out.shaped(y, (outer, shape[axis], inner))
    return y


@writes("DynamicCut")
def dynamic_cut(out: Listing, layer: Layer) -> str:
    param, axes = out.param.dynamic_param, [str(out.axis(axis)) for axis in out.param.cut_param.axis]
    return out.dynamic("Crop", {19: param.start, 20: param.end, 21: axes})


@writes("Pad")
def pad(out: Listing, layer: Pad) -> str:
    param, (x,) = out.param.pad_param, out.aligned()
    is_inner = all([axis] in out.groups[-3:] for axis, pads in enumerate(layer.pads) if any(pads))
    out.require(is_inner, "ncnn pads only the last three axes, and not the batch")
    out.require(param.mode <= param.REFLECT, "ncnn lacks its mode")
    *_, depth, height, width = *[(0, 0)] * 3, *(layer.pads[group[0]] for group in out.groups)
    settings = dict(zip((0, 1, 2, 3, 4, 5, 7, 8), [*height, *width, param.mode, param.value, *depth]))
    return out.add("Padding", x, settings)


@writes("Flatten Reshape")
def reshape(out: Listing, layer: Layer) -> str:
    old, new, param, x = out.old, out.new, out.param.reshape_param, out.sources[0]
    keeps_batch = old[:1] == new[:1] and out.has_batch(old)
    out.require(keeps_batch or out.batches == {1}, "it changes the batch, which ncnn lacks")
    if not keeps_batch or out.shapes[x] != old[1:] or not 1 < len(new) <= 1 + MOST_AXES:
        return x  # the next layer reshapes it to suit itself
    if len(new) == 2:
        return out.same("Flatten")
    sizes = list(new)
    if layer.type == "Flatten":
        sizes[out.node.bottom[0].axis(out.param.flatten_param.axis)] = -1
    else:
        for i, size in enumerate(param.shape.dim, param.axis % (len(old) + 1)):
            sizes[i] = size if size or len(old) == len(new) else sizes[i]
    return out.same("Reshape", out.sizes(sizes[1:]))


@writes("DynamicReshape")
def dynamic_reshape(out: Listing, layer: Layer) -> str:
    return out.dynamic("Reshape", {6: out.param.dynamic_param.size[::-1]})


@writes("Permute Transpose")
def permute(out: Listing, layer: Permute) -> str:
    shape = out.sample(out.old, needs_first_axis=any(layer.order[:1]))
    skipped = len(out.old) - len(shape)
    return out.permute(out.sources[0], shape, [axis - skipped for axis in layer.order[skipped:]])


@writes("ShuffleChannel")
def shuffle(out: Listing, layer: ShuffleChannel) -> str:
    shape = out.without_batch(out.old)
    shape += (1,) * (3 - len(shape))
    return out.shaped(out.add("ShuffleChannel", out.view(out.sources[0], shape), {0: layer.groups}), shape)


@writes("PixelShuffle")
def pixel_shuffle(out: Listing, layer: Layer) -> str:
    param = out.param.pixel_shuffle_param
    return out.same("Reorg" if param.inverse else "PixelShuffle", {0: param.factor, 1: param.blocks_first})


@writes("DarknetReorg Reorg")
def darknet_reorg(out: Listing, layer: DarknetReorg) -> str:
    _, channels, height, side, width, _ = layer.split
    blocks = out.add("Reorg", out.view(out.inputs()[0], [channels, height * side, width * side]), {0: side, 1: 1})
    return out.shaped(blocks, [channels * side * side, height, width])
