"""The sections that have weights. Each function adds layers, and returns the result's blob and a sample's shape."""

import math
from typing import Any

import numpy as np

from pycaffe_lite.darknet.builder import MAX_PARTS, Builder
from pycaffe_lite.darknet.cfg import Section
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.tensor import Shape

Result = tuple[str, Shape]
MEAN, VARIANCE, PASSES, GAIN, BIAS = range(5)  # a BatchNorm's blobs
_FILLER = {"type": "msra"}


def strides(s: Section) -> tuple[int, int]:
    stride = s.size("stride", 1)
    return s.size("stride_y", stride), s.size("stride_x", stride)


def blur(b: Builder, blob: str, shape: Shape, steps: tuple[int, int]) -> Result:
    """Antialiasing: the stride that the section left out."""
    b.section.require(b.section.integer("antialiasing") == 1, "antialiasing must be 0 or 1.", "antialiasing")
    weights = np.broadcast_to(np.outer([1, 2, 1], [1, 2, 1]) / 16, (shape[0], 1, 3, 3))
    blob = b.fixed_convolution(blob, weights, group=shape[0], pad=1, stride=steps)
    return blob, (shape[0], *((size - 1) // step + 1 for size, step in zip(shape[1:], steps)))


def _padding(s: Section, size: int) -> int:
    padding = s.integer("padding", 0)
    return size // 2 if s.flag("pad") else padding


def _product(b: Builder, s: Section, kind: str, blob: str, form: str = "", owner: str = "", **settings: Any) -> str:
    """The layer, its normalisation and its activation. With an `owner`, it uses that section's arrays."""
    normalizes = s.flag("batch_normalize")
    blob = b.add(kind, blob, bias_term=not normalizes, weight_filler=_FILLER, **settings)
    name = norm = b.learn(True, *[False] * (not normalizes), owner=f"{owner or b.name}.product")
    if normalizes:
        blob, norm = b.normalization(blob, f"{owner or b.name}.norm")
    if not owner:
        statistics = (GAIN, MEAN, VARIANCE) if normalizes and not s.flag("dontloadscales") else ()
        before, after = ((), statistics) if kind == "InnerProduct" else (statistics, ())
        b.store(norm, BIAS if normalizes else 1)
        b.store(norm, *before)
        b.store(name, 0, form=form)
        b.store(norm, *after)
    return b.activate(blob, "logistic")


def convolutional(b: Builder, s: Section) -> Result:
    blob, (channels, *image) = b.image()
    filters, size, groups, steps = s.size("filters", 1), s.size("size", 1), s.size("groups", 1), strides(s)
    dilation = s.size("dilation", 1) ** (size > 1)
    pad, blurs, form, owner = _padding(s, size) * dilation, s.flag("antialiasing"), "flipped" * s.flag("flipped"), ""
    message = f"groups={groups} must divide both filters={filters} and its input's {channels} channels."
    s.require(not (channels % groups or filters % groups), message, "groups")
    s.require(pad < 2**31, "has too much padding.")
    if s.flag("xnor"):
        b.refuse_training("with xnor=1", "xnor")
        blob, form = b.add("Power", b.add("Threshold", blob), in_place=True, scale=2, shift=-1), f"{form} signs"
    if s.flag("binary"):
        b.refuse_training("with binary=1", "binary")
        warn_once(f"{s.where('binary')}: as in Darknet on a CPU, binary=1 leaves the weights as they are.")
    if "share_index" in s:
        owner = b.blob(index := b.sources("share_index")[0])
        s.require(b.sections[index].kind == s.kind and b.stored[index], "share_index must name a convolution.")
    own = (1, 1) if blurs else steps
    geometry = {"kernel_size": size, "pad": pad, "stride": own[: 1 + (own[0] != own[1])], "dilation": dilation}
    blob = _product(b, s, "Convolution", blob, form, owner, num_output=filters, group=groups, **geometry)
    shape = filters, *((side + 2 * pad - dilation * (size - 1) - 1) // step + 1 for side, step in zip(image, own))
    return blur(b, blob, shape, steps) if blurs else (blob, shape)


def deconvolutional(b: Builder, s: Section) -> Result:
    blob, (_, *image) = b.image()
    filters, size, stride = s.size("filters", 1), s.size("size", 1), s.size("stride", 1)
    pad = _padding(s, size)
    blob = _product(b, s, "Deconvolution", blob, num_output=filters, kernel_size=size, stride=stride, pad=pad)
    return blob, (filters, *((side - 1) * stride + size - 2 * pad for side in image))


def connected(b: Builder, s: Section) -> Result:
    outputs = s.size("output", 1)
    return _product(b, s, "InnerProduct", b.previous, "connected", num_output=outputs), (outputs,)


def local(b: Builder, s: Section) -> Result:
    blob, (channels, *image) = b.image()
    filters, size, stride, pad = s.size("filters", 1), s.size("size", 1), s.size("stride", 1), int(s.flag("pad"))
    bound = math.sqrt(2 / (size * size * channels))
    blob = b.add("Im2col", blob, kernel_size=size, stride=stride, pad=pad)
    filler = {"type": "uniform", "min": -bound, "max": bound}
    blob = b.add("LocallyConnected", blob, num_output=filters, weight_filler=filler)
    b.store(b.learn(True, False), 1, 0)
    return b.activate(blob, "logistic"), (filters, *((side + 2 * pad - size) // stride + 1 for side in image))


def batchnorm(b: Builder, s: Section) -> Result:
    blob, name = b.normalization(b.previous)
    b.store(name, BIAS, form="optional")
    b.store(name, GAIN, MEAN, VARIANCE)
    return blob, b.shape()


def implicit(b: Builder, s: Section) -> Result:
    """A constant for each sample: the bias of a product whose weights stay zero."""
    filters = s.size("filters", 128)
    blob = b.add("Pooling", b.image()[0], pool="AVE", global_pooling=True)
    filler = {"type": "gaussian", "mean": s.real("mean", 0), "std": s.real("std", 0.2)}
    blob = b.add("Convolution", blob, num_output=filters, kernel_size=1, bias_filler=filler)
    b.store(b.learn(None, True), 1)
    return blob, (filters, 1, 1)


def weigh(b: Builder, s: Section, blobs: list[str], channels: int) -> list[str]:
    """A shortcut's terms, times their learned weights."""
    kind = s.choice("weights_type", "none", ["none", "per_feature", "per_layer", "per_channel"])
    rule = s.choice("weights_normalization", "none", ["none", "relu", "avg_relu", "softmax"])
    if kind == "none":
        return blobs
    weights = b.add("Parameter", shape={"dim": [1, len(blobs), channels if kind == "per_channel" else 1]})
    b.store(b.learn(True), 0, form="ones")
    if rule == "softmax":
        largest = b.add("Reduce", weights, operation="MAX", axis=1, keep_dims=True)
        weights = b.add("Binary", weights, largest, operation="SUB")
    if rule != "none":
        weights = b.shares(weights, "Exp" if rule == "softmax" else "ReLU")
    gains = [b.reshape(b.channels(weights, i, i + 1), -1, 1, 1) for i in range(len(blobs))]
    return [b.add("Binary", blob, gain, operation="MUL") for blob, gain in zip(blobs, gains)]


def recurrent(b: Builder, s: Section) -> Result:
    b.refuse_training("sections")
    if s.kind in ("crnn", "conv_lstm"):
        blob, (_, *image) = b.image()
        is_old = "output_filters" in s
        outputs, size = s.size("output_filters" if is_old else "output", 1), 3 if is_old else s.size("size", 3)
        s.require(is_old or 2 * _padding(s, size) + 1 == size, "must keep its input's size.", "size", "Set pad=1.")
    else:
        blob, image, outputs, size = b.add("Flatten", b.previous), [], s.size("output", 1), 1
    settings: dict[str, Any] = {"batch_normalize": s.flag("batch_normalize")}
    if s.kind in ("rnn", "crnn"):
        hidden = s.size("hidden_filters" if "hidden_filters" in s else "hidden", outputs)
        settings |= {
            "num_hidden": hidden,
            "shortcut": s.flag("shortcut"),
            "activation": s.text("activation", "logistic"),
        }
        blocks = [0, 1, 2]
    elif s.kind == "gru":
        settings |= {"cell": "GRU", "tanh": s.flag("tanh")}
        blocks = list(range(6))
    else:
        settings["cell"], blocks = "LSTM", list(range(8))
    if s.kind == "conv_lstm":
        settings |= {"peephole": s.flag("peephole"), "activation": s.text("activation", "linear")}
        blocks = [8, 9, 10] * s.flag("peephole") + blocks
    blob = b.add("DarknetRecurrent", blob, time_steps=b.time_steps, num_output=outputs, kernel_size=size, **settings)
    name, count = b.net.layer[-1].name, 5 if settings["batch_normalize"] else 2
    for block in blocks:
        weight, bias, *statistics = range(block * count, (block + 1) * count)
        b.store(name, *([bias, *statistics, weight] if image else [bias, weight, *statistics]), form=s.kind)
    return blob, (outputs, *image)


def history(b: Builder, s: Section) -> Result:
    b.refuse_training("sections")
    (blob, (channels, *image)), count = b.image(), s.size("history_size", 4)
    s.require(count <= MAX_PARTS, f"history_size is past the limit of {MAX_PARTS}.", "history_size")
    blob = b.add("DarknetRecurrent", blob, cell="HISTORY", time_steps=b.time_steps, num_output=count * channels)
    return blob, (count * channels, *image)
