"""The units that a plan runs: single layers, and kernel calls between them. Chains of layers are in `chains.py`."""

from collections.abc import Callable

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.recording import Derived
from pycaffe_lite.layers.base import Blobs
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.proto import caffe_pb2


class Step:
    """Layers that run as one. They are consecutive, but for a shortcut's BatchNorm that waits for its sum."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.layers = [node.layer for node in nodes]
        self.parameters = [blob for layer in self.layers for blob in layer.blobs]
        self.on_host = any(layer.on_host for layer in self.layers)
        self.runs_backward = any(layer.runs_backward for layer in self.layers)
        in_training = any(
            layer.changes_blobs or (layer.phase == caffe_pb2.TRAIN and layer.runs_backward and blob.learns)
            for layer in self.layers
            for blob in layer.blobs
        )
        # Packed and folded weights, while they seldom change, and the parameters' places and versions behind them.
        self.derived: Derived | None = None if in_training or self.on_host else {}
        self.derived_from: tuple[list[object], list[int]] = [], []

    @property
    def inputs(self) -> Blobs:
        inputs: Blobs = []
        made: set[Blob] = set()
        for node in self.nodes:
            inputs += [blob for blob in node.bottom if blob not in made]
            made.update(node.top)
        return inputs

    @property
    def outputs(self) -> Blobs:
        return self.nodes[-1].top

    @property
    def saved(self) -> Blobs:
        """The blobs whose data backward reads."""
        running = [node for node in self.nodes if node.layer.runs_backward]
        bottoms = [blob for node in running if node.layer.needs_bottom for blob in node.bottom]
        return bottoms + [blob for node in running if node.layer.needs_top for blob in node.top]

    def gradient_flow(self) -> list[tuple[Blobs, Blobs]]:
        """The blobs whose diffs backward reads, and then writes, in order."""
        running = [node for node in reversed(self.nodes) if node.layer.runs_backward]
        return [(node.top, [b for b, flag in zip(node.bottom, node.propagate_down) if flag]) for node in running]

    def reshape(self) -> None:
        for node in self.nodes:
            node.reshape()

    def forward(self) -> None:
        for node in self.nodes:
            node.forward()

    def backward(self) -> None:
        for node in reversed(self.nodes):
            node.backward()

    def restore_inner_values(self) -> None:
        """After this step's forward, lets its layers run backward one at a time."""


class Call(Step):
    """Kernel calls that belong to no layer."""

    def __init__(self, function: Callable[[], None], blobs: Blobs, reshape: Callable[[], None] = lambda: None) -> None:
        super().__init__([])
        self.blobs = blobs
        self.forward = self.backward = function  # type: ignore[method-assign]
        self.reshape = reshape  # type: ignore[method-assign]


def copy_step(target: Blob, source: Blob) -> Step:
    def copy() -> None:
        kernels.backend().copy(target.values, source.values)

    return Call(copy, [target, source], lambda: target.reshape(*source.shape))
