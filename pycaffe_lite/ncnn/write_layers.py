"""Our layers as ncnn's. Each function adds lines, and returns the names of the layer's results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pycaffe_lite.interchange.rewrites.folding import statistics
from pycaffe_lite.layers.pooling import MAX, STOCHASTIC
from pycaffe_lite.ncnn.listing import Listing
from pycaffe_lite.ncnn.read_plain import BINARY, FUNCTIONS, POINTWISE, REDUCTIONS, SAME_PADS, orders
from pycaffe_lite.tensor import Shape

Writer = Callable[[Any], str | list[str]]  # it takes a Listing, and knows its layer's class
WRITERS: dict[str, Writer] = {}
ALL = (1 << 31) - 1
SAME_CODES = {mode: code for code, mode in SAME_PADS.items()}


def writes(types: str) -> Callable[[Writer], Writer]:
    def enter(write: Writer) -> Writer:
        WRITERS.update(dict.fromkeys(types.split(), write))
        return write

    return enter


@writes("Input")
def source(out: Any) -> list[str]:
    return [out.add("Input", [], out.sizes(blob.shape[1:])) for blob in out.node.top]


@writes("Parameter")
def constant(out: Any) -> str:
    shape = out.arrays[0].shape
    return out.same("MemoryData", out.sizes(shape[shape[:1] == (1,) :] or [1]), *out.arrays)


@writes("Split Silence")
def split(out: Any) -> list[str]:
    return out.inputs * len(out.node.top)


@writes("Dropout")
def dropout(out: Any) -> str:
    out.require(not out.layer.is_random, "it is in the TRAIN phase")
    return out.inputs[0] if out.layer.scale == 1 else out.same("Dropout", {0: float(out.layer.scale)})


@writes("Convolution DepthwiseConvolution ConvolutionDepthwise Deconvolution")
def convolution(out: Any) -> list[str]:
    layer, (weights, *bias), results = out.layer, out.arrays, []
    out.require(layer.axis == 1 and layer.rank == 2, "only two spatial axes are supported")
    settings = {0: layer.outputs, 5: len(bias), 6: weights.size}
    for keys, sizes in zip([(11, 1), (13, 3), (14, 4), (12, 2), (16, 15)], [*layer.window, layer.pad_end]):
        settings.update(zip(keys, sizes))
    kind = "Deconvolution" if layer.type == "Deconvolution" else "Convolution"
    if kind == "Deconvolution":
        weights = weights.reshape(layer.groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        settings.update(zip((19, 18), layer.output_pad))
    elif same := out.param.convolution_param.same_pad:
        settings.update(dict.fromkeys((4, 14, 15, 16), SAME_CODES[same]))
    if layer.groups > 1:
        kind, settings[7] = f"{kind}DepthWise", layer.groups
    for name in out.inputs:
        out.tagged(weights)
        results.append(out.add(kind, name, dict(sorted(settings.items())), *bias))
    return results


@writes("InnerProduct")
def inner_product(out: Any) -> str:
    param, (weights, *bias), x = out.param.inner_product_param, out.arrays, out.inputs[0]
    axis, inputs = out.axis(param.axis), out.layer.inputs
    if (axis and out.shape[1:] != (inputs,)) or (not axis and len(out.shape) == 2):  # ncnn takes a matrix row by row
        x = out.reshape(x, [-1, inputs] if axis else [-1])
    out.tagged(weights.T if param.transpose else weights)
    y = out.add("InnerProduct", x, {0: param.num_output, 1: len(bias), 2: weights.size}, *bias)
    return out.reshape(y, out.node.top[0].shape[1:]) if axis > 1 else y


@writes("BatchNorm BN")
def batch_norm(out: Any) -> str:
    out.require(out.layer.frozen, "it uses each batch's statistics")
    mean, variance, gain, bias = statistics(out.layer)
    return out.same("BatchNorm", {0: len(mean), 1: float(out.layer.eps)}, gain, mean, variance, bias)


def _aligned(out: Listing, index: int, shape: Shape) -> str:
    """A bottom, with the axes of size 1 that `shape` adds to it."""
    name, old = out.inputs[index], out.node.bottom[index].shape
    out.require(shape[0] in (1, out.node.top[0].shape[0]), "it works along the batch, which ncnn lacks")
    return name if shape == old else out.reshape(name, shape[1:])


@writes("Scale Bias")
def scale(out: Any) -> str:
    layer, y, arrays = out.layer, out.inputs[0], out.arrays
    if layer.is_channel_affine and len(out.shape) < 4:
        arrays = [np.ones_like(arrays[0])] * (layer.type == "Bias") + arrays
        return out.same("Scale", {0: arrays[0].size, 1: len(arrays) - 1}, *arrays)
    shape = (1,) * layer.axis + layer.operand(out.node.bottom).shape + (1,) * layer.trailing
    out.require(not arrays or shape[0] == 1, "it works along the batch, which ncnn lacks")
    operands = [_aligned(out, 1, shape)] if len(out.inputs) == 2 else []
    operands += [out.add("MemoryData", [], out.sizes(shape[1:]), array) for array in arrays]
    for operation, operand in zip(["MUL", "ADD"][layer.type == "Bias" :], operands):
        y = out.add("BinaryOp", [y, operand], {0: BINARY.index(operation)})
    return y


@writes("Axpy")
def axpy(out: Any) -> str:
    scaled = out.add("BinaryOp", [out.inputs[1], _aligned(out, 0, out.layer.gain_shape)], {0: BINARY.index("MUL")})
    return out.add("BinaryOp", [scaled, out.inputs[2]])


@writes("Binary")
def binary(out: Any) -> str:
    param = out.param.binary_param
    name = param.Operation.Name(param.operation)
    number = len(BINARY) - 1 - BINARY[::-1].index(name) if param.reverse else BINARY.index(name)
    operands = [_aligned(out, i, shape) for i, shape in enumerate(out.layer.shapes)]
    return out.add("BinaryOp", operands, {0: number} | ({1: 1, 2: param.scalar} if len(operands) == 1 else {}))


@writes("MatMul")
def matmul(out: Any) -> str:
    rank = len(out.node.top[0].shape)
    out.require(rank > 2, "it works along the batch, which ncnn lacks")
    a, b = (_aligned(out, i, (1,) * (rank - len(blob.shape)) + blob.shape) for i, blob in enumerate(out.node.bottom))
    if out.layer.transposed[0]:
        a = out.add("Permute", a, {0: 1})
    return out.add("MatMul", [a, b], {0: out.layer.transposed[1]})


@writes("Eltwise")
def eltwise(out: Any) -> str:
    weights = out.layer.weights
    return out.same("Eltwise", {0: out.layer.operation} | ({1: weights} if set(weights) != {1} else {}))


@writes(" ".join(name for name, (ours, _, _) in POINTWISE.items() if name == ours))
def pointwise(out: Any) -> str:
    _, message, fields = POINTWISE[out.layer.type]
    if out.layer.type == "Swish" and (beta := out.param.swish_param.beta) != 1:
        return out.add("BinaryOp", [*out.inputs, out.add("Sigmoid", out.same("Dropout", {0: beta}))], {0: 2})
    return out.same(
        out.layer.type, {key: getattr(getattr(out.param, message), name) for key, name in enumerate(fields)}
    )


@writes("Clip ReLU6")
def clip(out: Any) -> str:
    if out.layer.type == "Clip":
        return out.same("Clip", dict(enumerate(out.layer.arguments)))
    if slope := out.param.relu_param.negative_slope:
        return out.add("Clip", out.same("ReLU", {0: slope}), {1: 6.0})
    return out.same("Clip", {0: 0.0, 1: 6.0})


@writes("GELU")
def gelu(out: Any) -> str:
    return out.same("GELU", {0: out.param.gelu_param.approximate})


@writes("Function")
def function(out: Any) -> str:
    param = out.param.function_param
    return out.same("UnaryOp", {0: next(key for key, name in FUNCTIONS.items() if name == param.Name.Name(param.name))})


@writes("PReLU")
def prelu(out: Any) -> str:
    out.require(len(out.shape) < 4, "ncnn has it for at most three axes")
    return out.same("PReLU", {0: out.arrays[0].size}, *out.arrays)


@writes("Normalize")
def normalize(out: Any) -> str:
    param, is_flat = out.param.norm_param, len(out.shape) == 1
    out.require(len(out.shape) in (1, 3), "ncnn has it only for (channels, height, width)")
    settings = {0: param.across_spatial, 1: param.channel_shared, 2: param.eps, 3: out.arrays[0].size, 4: 1}
    y = out.add("Normalize", out.reshape(out.inputs[0], [-1, 1, 1]) if is_flat else out.inputs, settings, *out.arrays)
    return out.add("Flatten", y) if is_flat else y


@writes("Standardize")
def standardize(out: Any) -> str:
    param = out.param.standardize_param
    axis = out.axis(param.axis)
    if not axis:
        return out.same("GroupNorm", {0: param.group, 1: out.shape[0], 2: param.eps, 3: 0})
    out.require(param.group == 1 and len(out.shape) < 4, "ncnn has groups only of channels, and at most three axes")
    if (axis, len(out.shape)) == (1, 3):
        return out.same("InstanceNorm", {0: out.shape[0], 1: param.eps, 2: 0})
    return out.same("LayerNorm", {0: out.shape[-1], 1: param.eps, 2: 0})


@writes("LRN")
def lrn(out: Any) -> str:
    out.require_images()
    param = out.param.lrn_param
    bias = 1.0 if param.norm_region else param.k
    return out.same("LRN", dict(enumerate([param.norm_region, param.local_size, param.alpha, param.beta, bias])))


@writes("Softmax")
def softmax(out: Any) -> str:
    return out.same("Softmax", {0: out.axis(out.param.softmax_param.axis), 1: 1})


@writes("Pooling")
def pooling(out: Any) -> str:
    layer, param, x = out.layer, out.param.pooling_param, out.inputs[0]
    out.require(layer.method != STOCHASTIC and len(out.node.top) == 1, "ncnn lacks stochastic pooling, and places")
    if param.global_pooling:
        return out.reshape(out.same("Pooling", {0: layer.method, 4: 1}), [-1, 1, 1])
    kernel, stride, before, after = *np.array(layer.window[:3]), np.array(layer.pad_end)
    image, counts = np.array(out.shape[1:]), np.array(out.node.top[0].shape[2:])
    last = (counts - 1) * stride - before
    out.require((last < image).all() or (layer.method == MAX and param.keep_last_window), "its last window is empty")
    is_padded, mode = before.any() or after.any(), int(not layer.rounds_up)
    # Caffe drops a last window that starts in the pad. Where that can happen, the pads suit only this input's size.
    is_fitted = is_padded and layer.rounds_up and not param.keep_last_window and (after + stride > kernel).any()
    counts_pad = param.divisor == param.KERNEL or (param.divisor == param.PADDED_IMAGE and not layer.rounds_up)
    if layer.method != MAX and param.divisor == param.PADDED_IMAGE and layer.rounds_up and is_padded:
        x = out.add("Padding", x, dict(zip((0, 2, 1, 3), [*before.tolist(), *after.tolist()])))
        image, before, after = image + after, 0 * before, 0 * after  # the pad counts, and what lies past it does not
    if is_fitted:
        mode, after = 1, (last + kernel - image).clip(0)
    elif param.same_pad and (layer.method == MAX or counts_pad):
        mode, before, after = 1 + param.same_pad, 0 * before, 0 * after
    settings = dict(zip((11, 1, 12, 2, 13, 3, 15, 14), np.concatenate([kernel, stride, before, after]).tolist()))
    return out.add("Pooling", x, dict(sorted((settings | {0: layer.method, 5: mode, 6: counts_pad}).items())))


@writes("AdaptivePooling")
def adaptive_pooling(out: Any) -> str:
    return out.same("Pooling", {0: out.layer.method, 7: 1, 8: out.node.top[0].width, 18: out.node.top[0].height})


@writes("Reduce")
def reduce(out: Any) -> str:
    param, axes = out.param.reduce_param, [out.axis(axis) for axis in out.layer.axes]
    return out.same(
        "Reduction", {0: REDUCTIONS.index(out.layer.operation), 1: 0, 2: param.coeff, 3: axes, 4: param.keep_dims, 5: 1}
    )


@writes("Reduction")
def reduction(out: Any) -> str:
    param = out.param.reduction_param
    axes = list(range(out.axis(param.axis), len(out.shape)))
    return out.same(
        "Reduction", {0: REDUCTIONS.index(param.ReductionOp.Name(param.operation)), 1: 0, 2: param.coeff, 3: axes, 5: 1}
    )


@writes("Concat")
def concat(out: Any) -> str:
    return out.same("Concat", {0: out.axis(out.layer.axis)})


@writes("Tile")
def tile(out: Any) -> str:
    return out.add("Concat", out.inputs * out.param.tile_param.tiles, {0: out.axis(out.layer.axis)})


@writes("Slice")
def cut_up(out: Any) -> list[str]:
    sizes = [blob.shape[out.layer.axis] if out.param.slice_param.slice_point else -233 for blob in out.node.top]
    return out.several("Slice", out.inputs, {0: [*sizes[:-1], -233], 1: out.axis(out.layer.axis)}, len(sizes))


@writes("Crop Cut")
def crop(out: Any) -> str:
    old, new = out.node.bottom[0].shape, out.node.top[0].shape
    region = [part for part in out.layer.region if part is not ...]
    region = [slice(None)] * (len(old) - len(region)) + region
    out.require(all(part.step in (None, 1) for part in region), "ncnn has no steps")
    out.require(old[0] == new[0] and all(new), "it cuts the batch, or leaves nothing")
    starts = [part.start or 0 for part in region[1:]]
    if len(out.inputs) == 2 and len(new) == 4 and new[1:] == out.node.bottom[1].shape[1:]:
        return out.same("Crop", dict(zip((2, 1, 0), starts)))
    starts = [0 if start < -size else start for start, size in zip(starts, old[1:])]
    ends = [min(part.stop or ALL, ALL) for part in region[1:]]
    return out.add("Crop", out.inputs[0], {9: starts, 10: ends, 11: list(range(len(starts)))})


@writes("Pad")
def pad(out: Any) -> str:
    param, pads = out.param.pad_param, [(0, 0), (0, 0), *out.layer.pads]
    out.require(len(out.shape) < 4 and not any(out.layer.pads[0]), "ncnn pads at most three axes, and not the batch")
    return out.same(
        "Padding", dict(zip((0, 1, 2, 3, 4, 5, 7, 8), [*pads[-2], *pads[-1], param.mode, param.value, *pads[-3]]))
    )


@writes("Flatten Reshape")
def reshape(out: Any) -> str:
    old, new, param = out.node.bottom[0].shape, out.node.top[0].shape, out.param.reshape_param
    out.require(old[:1] == new[:1], "it changes the batch, which ncnn lacks")
    if len(new) == 2:
        return out.same("Flatten")
    sizes = list(new)
    if out.layer.type == "Flatten":
        sizes[out.node.bottom[0].axis(out.param.flatten_param.axis)] = -1
    else:
        for i, size in enumerate(param.shape.dim, param.axis % (len(old) + 1)):
            sizes[i] = size if size or len(old) == len(new) else sizes[i]
    return out.reshape(out.inputs[0], sizes[1:])


@writes("Permute")
def permute(out: Any) -> str:
    out.require((order := tuple(out.layer.order)) in orders(len(out.shape)), "it moves the batch, which ncnn lacks")
    return out.same("Permute", {0: orders(len(out.shape)).index(order)})


@writes("ShuffleChannel")
def shuffle(out: Any) -> str:
    out.require_images()
    return out.same("ShuffleChannel", {0: out.layer.groups})


@writes("PixelShuffle")
def pixel_shuffle(out: Any) -> str:
    param = out.param.pixel_shuffle_param
    return out.same("Reorg" if param.inverse else "PixelShuffle", {0: param.factor, 1: param.blocks_first})


@writes("DarknetReorg")
def darknet_reorg(out: Any) -> str:
    _, channels, height, side, width, _ = out.layer.split
    blocks = out.add("Reorg", out.reshape(out.inputs[0], [channels, height * side, width * side]), {0: side, 1: 1})
    return out.reshape(blocks, out.node.top[0].shape[1:])


@writes("Upsample")
def upsample(out: Any) -> str:
    out.require(not out.layer.unpools, "ncnn has no un-pooling")
    return out.same("Interp", {0: 1, 1: float(out.layer.scales[0]), 2: float(out.layer.scales[1])})


@writes("Interp Resample")
def resample(out: Any) -> str:
    param, old, new = out.param.resample_param, out.shape[1:], out.node.top[0].shape[2:]
    settings: dict[int, Any] = {5: 1} if len(out.inputs) == 2 else {3: new[0], 4: new[1]}
    if out.layer.type == "Interp":
        out.require(not (out.param.interp_param.pad_beg or out.param.interp_param.pad_end), "ncnn's does not crop")
        return out.same("Interp", {0: 2, **settings, 6: 1})
    is_whole = all(size * factor == count for size, count, factor in zip(old, new, out.layer.scales))
    is_scaled = len(out.inputs) == 1 and not (param.height or param.width) and (param.exact_scale or is_whole)
    if is_scaled:
        settings = {1: param.scale_h, 2: param.scale_w}
    for axis, (size, count, factor) in enumerate(zip(old, new, out.layer.scales)):
        if param.method == param.NEAREST:
            theirs = np.arange(count) / factor if is_scaled else np.arange(count) * size / count
            is_alike = (out.layer.taps(size, count, axis)[0] == theirs.astype(int).clip(0, size - 1)).all()
        else:
            is_alike = param.grid != param.ASYMMETRIC and (is_scaled or not param.exact_scale)
        out.require(is_alike, "ncnn places the pixels differently")
    return out.same("Interp", {0: param.method + 1, **settings, 6: param.grid == param.ALIGNED})


@writes("PriorBox")
def prior_box(out: Any) -> str:
    layer, param = out.layer, out.param.prior_box_param
    ratios, known = [], [1.0]
    for ratio in param.aspect_ratio:  # ncnn would keep repeats
        if all(abs(ratio - each) >= 1e-6 for each in known):
            ratios.append(ratio)
            known += [ratio, 1 / ratio] if param.flip else [ratio]
    arrays = {key: list(values) for key, values in enumerate([param.min_size, param.max_size, ratios]) if values}
    image, steps = [size or -233 for size in layer.image], [step or -233.0 for step in layer.steps]
    values = [*(layer.variances * 4)[:4], param.flip, param.clip, *image, *steps, param.offset]
    return out.same("PriorBox", arrays | dict(enumerate(values, 3)))


@writes("DetectionOutput")
def detection_output(out: Any) -> str:
    layer, param = out.layer, out.param.detection_output_param
    is_usual = param.share_location and not param.background_label_id and not param.variance_encoded_in_target
    is_centred = param.code_type == out.param.prior_box_param.CENTER_SIZE
    out.require(is_usual and is_centred and param.nms_param.eta == 1, "ncnn has only SSD's usual settings")
    limits = [ALL if count < 0 else count for count in (layer.candidates, param.keep_top_k)]
    inputs = [
        name if len(blob.shape) == 2 else out.add("Flatten", name)
        for name, blob in zip(out.inputs[:2], out.node.bottom)
    ]
    settings = dict(enumerate([param.num_classes, param.nms_param.nms_threshold, *limits, layer.floor]))
    return out.add("DetectionOutput", [*inputs, out.inputs[2]], settings)


@writes("GridDetection")
def grid_detection(out: Any) -> str:
    param, anchors = out.param.grid_detection_param, out.layer.anchors
    settings = dict(enumerate([param.num_classes, anchors.shape[1], param.confidence_threshold, param.nms_threshold]))
    if param.softmax:
        out.require((anchors == anchors[0]).all() and set(param.stride) == {1}, "ncnn's heads share their anchors")
        return out.same("YoloDetectionOutput", settings | {4: anchors[0].ravel().tolist()})
    mask = np.arange(anchors.size / 2).tolist()
    return out.same("Yolov3DetectionOutput", settings | {4: list(param.anchor), 5: mask, 6: list(param.stride)})


@writes("Yolo")
def yolo(out: Any) -> str:
    """ncnn's own YOLO layers score boxes differently, so the head is spelled out."""
    head, (squashes, gain, bias) = out.layer.head, out.layer.head.terms()
    squashed = out.add("Scale", out.same("Sigmoid"), {0: head.channels, 1: 1}, gain * squashes, bias)
    y = out.add("Eltwise", [squashed, out.same("Scale", {0: head.channels}, gain * (1 - squashes))], {0: 1})
    if not head.param.softmax:
        return y
    sizes = [head.objectness + 1, head.param.classes] * len(head.mask)
    parts = out.several("Slice", y, {0: sizes}, len(sizes))
    return out.add("Concat", [out.add("Softmax", part) if i % 2 else part for i, part in enumerate(parts)])
