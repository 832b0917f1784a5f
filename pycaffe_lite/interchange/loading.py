"""Loading a model of any format."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.format_table import Written, format_of
from pycaffe_lite.net import Arrays, Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def read_graph(model: PathLike, training: bool = False) -> caffe_pb2.NetParameter:
    """A model's NetParameter, without building a net. `training` picks that form of a model that has two."""
    return format_of(model).reader().read_graph(model, training)


def load(
    model: Any, weights: PathLike | None = None, *, phase: int | str = "TEST",
    input_shape: Sequence[int] | None = None, **options: Any,
) -> Net:  # fmt: skip
    """A net from a model's file of any format, or from a NetParameter or a NetSpec.

    `input_shape` is a new shape for the first input. `options` are those of `Net`.
    """
    net = format_of(model).reader().load(model, weights, phase, input_shape, **options)
    if input_shape:
        if not net.inputs:
            raise CaffeError("an input shape was given, but the net has no Input layer.")
        net.blobs[net.inputs[0]].reshape(*input_shape)
        net.reshape()
    return net


def read_back(model: PathLike, weights: PathLike | None = None) -> Written:
    """For a writer whose files are checked by loading them."""
    net = load(model, weights, forward_only=True)

    def run(inputs: Arrays, names: list[str]) -> Arrays:
        inputs = dict(zip(net.inputs, inputs.values()))  # a format may have changed their names
        for name, array in inputs.items():
            net.blobs[name].reshape(*array.shape)
        return net.forward([name for name in names if name in net.blobs], None, None, **inputs)

    return Written(run)
