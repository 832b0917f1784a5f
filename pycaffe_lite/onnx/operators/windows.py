"""Operators that slide a window: convolution and pooling."""

import math
from collections.abc import Sequence

from pycaffe_lite.interchange.builder import pairs, window_fields
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.layers.convolution import pad_needed, same_pads
from pycaffe_lite.layers.pooling import windows_on_image
from pycaffe_lite.onnx.operators.builder import Builder, given, reads
from pycaffe_lite.onnx.operators.operation import Operand, Operation
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

_SAME = {"SAME_UPPER": caffe_pb2.SAME_END, "SAME_LOWER": caffe_pb2.SAME_START}


def _window(op: Operation, size: Sequence[int], image: Shape) -> tuple[Window, Shape]:
    """With the trailing pads."""
    rank = len(size)
    op.require(rank == len(image), f"its window {tuple(size)} does not fit the image {image}.")
    stride, dilation = (tuple(op.get(name, [1] * rank)) for name in ("strides", "dilations"))
    pads = tuple(op.get("pads", [0] * 2 * rank))
    window, after = Window(tuple(size), stride, pads[:rank], dilation), pads[rank:]
    if same := _SAME.get(op.get("auto_pad")):
        before, after = same_pads(pad_needed(image, window), same)
        window = window._replace(pad=before)
    return window, after


def _pads_for_output(op: Operation, window: Window, image: Shape, extra: Shape) -> tuple[Shape, Shape, Shape]:
    """A ConvTranspose's pads before and after, and its output padding, from the size that it is to give."""
    full = [
        (size - 1) * step + span + more for size, step, span, more in zip(image, window.stride, window.extent, extra)
    ]
    same = [min(size * step, most) for size, step, most in zip(image, window.stride, full)]
    totals = [size - wanted for size, wanted in zip(full, op.get("output_shape", same)[-len(image) :])]
    before, after = same_pads(totals, _SAME.get(op.get("auto_pad"), caffe_pb2.SAME_START))
    return before, after, tuple(more + max(0, -total) for more, total in zip(extra, totals))


@reads("Conv", "ConvTranspose")
def convolution(s: Builder, op: Operation, x: Operand, weight: Operand, bias: Operand | None = None) -> str:
    weight, bias = op.known(weight, "weights"), None if bias is None else op.known(bias, "weights")
    image, group, is_plain = s.shape(x)[2:], op.get("group", 1), op.type == "Conv"
    window, after = _window(op, weight.shape[2:], image)
    before, extra = window.pad, tuple(op.get("output_padding", [0] * len(image)))
    if not is_plain and (op.get("output_shape") or op.get("auto_pad") in _SAME):
        before, after, extra = _pads_for_output(op, window, image, extra)
    settings = window_fields(kernel=window.size, stride=window.stride, pad=before, dilation=window.dilation)
    settings |= {"num_output": len(weight) if is_plain else weight.shape[1] * group, "bias_term": bias is not None}
    settings |= {"group": group if group != 1 else None, "pad_end": after if after != before else None}
    settings["output_pad"] = extra if any(extra) else None
    kind, scales = ("Convolution", op.weight_scale(0)) if is_plain else ("Deconvolution", None)
    return s.add(kind, x, arrays=given(weight, bias), convolution=settings, weight_scale=scales)


def _pool_images(s: Builder, op: Operation, x: Operand, window: Window, after: Shape) -> str:
    image, before = s.shape(x)[2:], window.pad
    settings: dict[str, object] = {"pool": "MAX" if op.type == "MaxPool" else "AVE"}
    settings |= pairs(kernel=window.size, stride=window.stride, pad=before)
    settings |= {"round_mode": None if op.get("ceil_mode") else "FLOOR", "pad_end": after if after != before else None}
    if op.type == "AveragePool" and any(before + after) and not op.get("count_include_pad"):
        settings["divisor"] = "IMAGE"
    y = s.add("Pooling", x, pooling=settings)
    # ONNX drops a last window that starts past the image. Caffe does so only if there is a pad.
    for axis, count in enumerate(windows_on_image(image, window), 2):
        if s.shape(y)[axis] > count:
            y = s.cut(y, axis, 0, -1)
    return y


@reads("MaxPool", "AveragePool")
def pooling(s: Builder, op: Operation, x: Operand) -> str:
    """A window is the product of its sides, so with other than two axes it is pooled along one at a time."""
    shape = list(s.shape(x))
    window, after = _window(op, op.get("kernel_shape"), s.shape(x)[2:])
    op.require(set(window.dilation) == {1}, "dilations are not supported.")
    if len(shape) == 4:
        return _pool_images(s, op, x, window, after)
    for i, axis in enumerate(range(2, len(shape))):
        image = s.reshape(x, [shape[0], math.prod(shape[1:axis]), shape[axis], math.prod(shape[axis + 1 :])])
        side = Window((window.size[i], 1), (window.stride[i], 1), (window.pad[i], 0), (1, 1))
        x = _pool_images(s, op, image, side, (after[i], 0))
        shape[axis] = s.shape(x)[2]
    return s.reshape(x, shape)
