"""Judges a layer's backward pass by finite differences of its forward pass."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.blob import Blob
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import parse_net, to_text
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2


def check_gradient(
    layer: str | caffe_pb2.LayerParameter,
    *inputs: ArrayLike,
    step: float = 1e-2,
    tolerance: float = 1e-2,
    phase: int | str = "TRAIN",
    kinks: Sequence[float] = (),
    bottoms: Collection[int] | None = None,
    samples: int = 64,
) -> None:
    """Raises AssertionError unless backward agrees with central differences of a random projection of the tops.

    `layer` is one layer's prototxt, with or without `layer { }` round it, or a LayerParameter. Bottoms and a top are
    named if it has none. There is an array in `inputs` for each bottom. Every parameter that learns is checked, and
    every bottom that has a gradient, or those whose indices are in `bottoms`: at most `samples` elements of each,
    leaving out a bottom's values within `step` of one of the `kinks`. `tolerance` is relative above 1, absolute below.
    """
    if not (step > 0 and samples > 0):
        raise CaffeError(f"step and samples must be positive, and are {step} and {samples}.")
    arrays = [np.array(array, np.float32) for array in inputs]
    net = Net(_net_around(layer, arrays), phase)
    node, rng = net.plan.nodes[-1], np.random.default_rng(0)
    fed = [net.blobs[name] for name in net.inputs]

    # Every pass starts from these values, so that running statistics and recurrent state stand still.
    values = dict(zip(fed, arrays)) | {blob: blob.read().copy() for blob in (*node.layer.blobs, *node.layer.state)}
    parameters = [blob for blob in node.layer.blobs if blob.learns]
    for blob in parameters:
        if (values[blob] == values[blob].flat[:1]).all():  # equal weights, and above all zeros, would hide mistakes
            values[blob] += rng.uniform(-0.5, 0.5, blob.shape).astype(np.float32)
    counters = node.layer.counters.copy()

    def forward() -> list[np.ndarray]:
        node.layer.counters[:] = counters
        for blob, array in values.items():
            blob.data[...] = array
        net.forward()
        return [blob.data.astype(np.float64) for blob in node.top]

    # A loss keeps its weight as its gradient, which is all that some are written for.
    weights = [w or rng.uniform(-1, 1, y.shape).astype(np.float32) for y, w in zip(forward(), node.loss_weights)]
    for blob, weight in zip(node.top, weights):
        blob.diff[...] = weight
    net.backward()
    wanted = [b for i, b in enumerate(fed) if node.propagate_down[i] and (bottoms is None or i in bottoms)]
    gradients = {blob: blob.diff.copy() for blob in wanted + parameters}

    def slope(blob: Blob, index: tuple[int, ...]) -> float:
        array, ends = values[blob], []
        middle = array[index]
        for offset in step, -step:
            array[index] = middle + offset
            ends.append((float(array[index]), forward()))
        array[index] = middle
        (right, above), (left, below) = ends
        node.layer.require(right > left, f"step {step:g} is lost when it is added to {middle:g} in float32.")
        return sum(float(((a - b) * weight).sum()) for a, b, weight in zip(above, below, weights)) / (right - left)

    checked = 0
    for blob, gradient in gradients.items():
        is_smooth = (abs(values[blob][..., None] - np.array(kinks if blob in fed else ())) > step).all(axis=-1)
        for position in np.sort(rng.permutation(np.flatnonzero(is_smooth))[:samples]):
            index = tuple(map(int, np.unravel_index(position, blob.shape)))
            found, expected = float(gradient[index]), slope(blob, index)
            if not abs(found - expected) <= tolerance * max(1, min(abs(found), abs(expected))):
                what = f"bottom {blob.name!r}" if blob in fed else f"parameter {node.layer.blobs.index(blob)}"
                message = f"backward gives {found:.6g}, and finite differences give {expected:.6g}."
                raise AssertionError(f"{node.layer.label}: gradient of {what} at {index}: {message}")
            checked += 1
    node.layer.require(checked, "it has no gradient to check.")


def _net_around(layer: str | caffe_pb2.LayerParameter, arrays: list[np.ndarray]) -> caffe_pb2.NetParameter:
    if isinstance(layer, caffe_pb2.LayerParameter):
        layer = to_text(caffe_pb2.NetParameter(layer=[layer]))
    if not isinstance(layer, str):
        raise CaffeError(f"a layer's prototxt or a LayerParameter is needed, but this is a {type(layer).__name__}.")
    is_wrapped = re.match(r"(\s|#[^\n]*\n)*layer\b", layer)
    layers = parse_net(layer if is_wrapped else f"layer {{ {layer}\n}}").layer
    if len(layers) != 1:
        raise CaffeError(f"the text must hold one layer, and holds {len(layers)}.")
    param = layers[0]
    param.name = param.name or param.type
    param.bottom[:] = list(param.bottom) or [f"x{i}" for i in range(len(arrays))]
    param.top[:] = list(param.top) or ["y"]
    param.ClearField("include")
    param.ClearField("exclude")
    if not len(arrays) == len(param.bottom) == len(set(param.bottom)):
        message = f"its bottoms are {list(param.bottom)}, and there are {len(arrays)} arrays."
        raise CaffeError(message, where=f"layer {param.name!r}", hint="Give each bottom its own name and array.")
    net = caffe_pb2.NetParameter(force_backward=True)
    for name, array in zip(param.bottom, arrays):
        net.layer.add(name=f"input {name}", type="Input", top=[name]).input_param.shape.add(dim=array.shape)
    net.layer.append(param)
    return net
