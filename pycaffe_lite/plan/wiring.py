"""Builds a net's layers and blobs, and works out where gradients flow."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.base import MANY, Blobs, Layer
from pycaffe_lite.layers.registry import layer_class
from pycaffe_lite.proto import caffe_pb2

AUTOMATIC = "(automatic)"  # the name of a loss's top where the net gives none


@dataclasses.dataclass(eq=False)
class Node:
    """A layer in its place in a net."""

    index: int
    layer: Layer
    bottom: Blobs
    top: Blobs
    loss_weights: list[float]
    propagate_down: list[bool] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.layer.blobs.bind()
        self._parameter_shapes = [] if self.layer.leaves_tops else [blob.shape for blob in self.layer.blobs]

    def reshape(self) -> None:
        if (count := len(self.layer.blobs)) < len(self._parameter_shapes):
            raise self.layer.error(f"it needs {len(self._parameter_shapes)} parameters, and has {count} left.")
        for blob, shape in zip(self.layer.blobs, self._parameter_shapes):
            if blob.shape != shape:
                hint = "To run with another shape, save the weights and load them in a net that has it."
                raise self.layer.error(f"its parameter {blob} was reshaped or replaced, and must be {shape}.", hint)
        with self.layer:
            self.layer.reshape(self.bottom, self.top)

    def forward(self) -> None:
        with self.layer:
            self.layer.forward(self.bottom, self.top)

    def backward(self) -> None:
        if self.layer.runs_backward:
            with self.layer:
                self.layer.backward(self.top, self.propagate_down, self.bottom)


def wire(net: caffe_pb2.NetParameter, folders: Sequence[Path]) -> tuple[list[Node], dict[str, Blob]]:
    """Sets up each layer of a filtered net that has its splits. Returns the nodes, and the blobs by name."""
    nodes: list[Node] = []
    blobs: dict[str, Blob] = {}
    filled_outside: set[Blob] = set()
    for index, param in enumerate(net.layer):
        layer = layer_class(param)(param, net.state.phase, folders)
        bottom, names = [blobs[name] for name in param.bottom], list(param.top)
        if layer.is_loss and not names:
            names = [AUTOMATIC]
        _check_count(layer, "bottom", len(bottom), *layer.bottoms)
        _check_count(layer, "top", len(names), *layer.tops)
        weights = list(param.loss_weight) or [float(layer.is_loss and i == 0) for i in range(len(names))]
        layer.require(len(weights) == len(names), f"it has {len(names)} tops and {len(weights)} loss weights.")
        top = []
        for i, name in enumerate(names):
            overwrites = name in param.bottom[i : i + 1]
            if name in blobs and name != AUTOMATIC and not overwrites:
                hint = "Rename it. A layer works in place only on the bottom in the same position, as its last reader."
                raise layer.error(f"top {name!r} is also the top of an earlier layer.", hint)
            if not (overwrites and layer.in_place and not weights[i]):
                # Where the layer cannot work in place, a new blob takes over the name.
                layer.require(blobs.get(name) not in filled_outside, f"it cannot overwrite the input {name!r}.")
                blobs[name] = Blob(name)
            top.append(blobs[name])
        if layer.type == "Input":
            filled_outside.update(top)
        with layer:
            layer.setup(bottom, top)
        nodes.append(node := Node(index, layer, bottom, top, weights))
        node.reshape()
        for blob, weight in zip(top, weights):
            if weight:
                blob.diff_tensor.fill_with(functools.partial(np.full, fill_value=weight))
    return nodes, blobs


def _check_count(layer: Layer, what: str, count: int, fewest: int, most: int) -> None:
    wanted = f"{fewest}" if fewest == most else f"at least {fewest}" if most == MANY else f"{fewest} to {most}"
    layer.require(fewest <= count <= most, f"it takes {wanted} {what}s, and has {count}.")


def trace_gradients(nodes: list[Node], force_backward: bool) -> None:
    """Caffe's rule: a layer runs backward if it lies between a parameter that learns and a loss."""
    after_learning: set[str] = set()
    runs = []
    for node in nodes:
        param = node.layer.param
        flags = list(param.propagate_down) or [name in after_learning for name in param.bottom]
        node.layer.require(len(flags) == len(node.bottom), "propagate_down must be given for every bottom, or none.")
        node.propagate_down = flags
        runs.append(any(name in after_learning for name in param.bottom) or any(b.learns for b in node.layer.blobs))
        if runs[-1]:
            after_learning.update(param.top)

    under_loss: set[str] = set()
    skipped: set[str] = set()
    for node in reversed(nodes):
        layer, tops = node.layer, [blob.name for blob in node.top]
        reaches_loss = any(node.loss_weights) or not under_loss.isdisjoint(tops)
        if not reaches_loss or (runs[node.index] and skipped.issuperset(tops)):
            runs[node.index], node.propagate_down = False, [False] * len(node.bottom)
        if reaches_loss:
            under_loss.update(layer.param.bottom)
        skipped.update(name for name, flag in zip(layer.param.bottom, node.propagate_down) if not flag)
        wanted = [force_backward or (flag and runs[node.index]) for flag in node.propagate_down]
        node.propagate_down = [flag and layer.has_gradient(i) for i, flag in enumerate(wanted)]
        has_work = any(node.propagate_down) or any(blob.learns for blob in layer.blobs) or layer.leaves_tops
        layer.runs_backward = (force_backward or runs[node.index]) and has_work


def forbid_gradients(nodes: list[Node]) -> None:
    for node in nodes:
        node.layer.runs_backward, node.propagate_down = False, [False] * len(node.bottom)
