"""The units that a plan runs: single layers, and chains of them that take one pass over memory."""

import itertools
from typing import Any

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import identity, multiply, multiply_add, rectify, rectify_gradient
from pycaffe_lite.kernels.geometry import LINEAR, Finish
from pycaffe_lite.kernels.recording import Derived
from pycaffe_lite.kernels.scalar import Value, formula
from pycaffe_lite.layers.base import Blobs
from pycaffe_lite.layers.batch_norm import Tail
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.plan.wiring import Node
from pycaffe_lite.proto import caffe_pb2


class Step:
    """Consecutive layers, each of which reads the one before."""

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
        later = (blob for a, b in itertools.pairwise(self.nodes) for blob in b.bottom if blob is not a.top[0])
        return [*self.nodes[0].bottom, *later]

    @property
    def outputs(self) -> Blobs:
        return self.nodes[-1].top

    @property
    def saved(self) -> Blobs:
        """The blobs whose data backward reads."""
        running = [node for node in self.nodes if node.layer.runs_backward]
        return [b for n in running for b in n.bottom * n.layer.needs_bottom + n.top * n.layer.needs_top]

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

    def __init__(self, function: Any, blobs: Blobs, reshape: Any = lambda: None) -> None:
        super().__init__([])
        self.blobs = blobs
        self.forward = self.backward = function  # type: ignore[method-assign]
        self.reshape = reshape  # type: ignore[method-assign]


def copy_step(target: Blob, source: Blob) -> Step:
    def copy() -> None:
        kernels.backend().copy(target.values, source.values)

    return Call(copy, [target, source], lambda: target.reshape(*source.shape))


class Chain(Step):
    """A first layer, then perhaps per-channel affine layers, then perhaps a sum, then perhaps a ReLU."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__(nodes)
        self.head: Any = nodes[0].layer
        self.x, self.y = nodes[0].bottom[0], nodes[-1].top[0]
        self.affines: list[Any] = [layer for layer in self.layers[1:] if layer.is_channel_affine]
        self.rectifier = self.layers[-1].rectifier or LINEAR
        self.addend, self.addend_propagates = None, False
        for before, node in itertools.pairwise(nodes):
            if node.layer.is_sum:
                other = node.bottom[0] is before.top[0]
                self.addend, self.addend_propagates = node.bottom[other], node.propagate_down[other]


@formula
def chain_gradient(y: Value, dy: Value, gain: Value, slope: Value, ceiling: Value) -> Value:
    return gain * rectify_gradient(y, dy, slope, ceiling)


def chain_gradient_twice(y: Value, dy: Value, gain: Value, slope: Value, ceiling: Value) -> tuple[Value, Value]:
    gradient = chain_gradient(y, dy, gain, slope, ceiling)
    return gradient, gradient


def chain_and_addend_gradients(y: Value, dy: Value, gain: Value, slope: Value, ceiling: Value) -> tuple[Value, Value]:
    gradient = rectify_gradient(y, dy, slope, ceiling)
    return gain * gradient, gradient


class ConvolutionChain(Chain):
    """The affine layers are folded into the weights. The sum and the ReLU happen before each result is stored."""

    def forward(self) -> None:
        bias, gain = self.head.bias.values if self.head.bias else None, None
        if self.affines:
            bias, gain = self.head.kernels.derive("folded", self._fold)
        self.head.convolve(
            self.x, self.y, Finish(bias, gain, self.addend.values if self.addend else None, self.rectifier)
        )

    def _fold(self, allocate: Any) -> Any:
        k, (bias, gain) = self.head.kernels, allocate((2, self.head.outputs))
        for i, layer in enumerate(self.affines):
            factor, shift = layer.channel_affine()
            k.apply(multiply_add, bias, bias if i else self.head.bias.values if self.head.bias else 0.0, factor, shift)
            k.apply(multiply, gain, gain if i else 1.0, factor)
        return bias, gain

    def backward(self) -> None:
        """One pass takes the gradient through the ReLU, the sum and frozen affine layers to the convolution."""
        first, k, bias = self.nodes[0], self.head.kernels, self.head.bias
        is_simple = not any(blob.learns for layer in self.affines for blob in layer.blobs) and self.rectifier != LINEAR
        if not (is_simple and all(layer.runs_backward for layer in self.layers)) or (self.addend and self.y.readable):
            super().backward()
            return
        dy, axes = first.top[0].grads, len(self.y.shape)
        gain = per_channel(k.derive("folded", self._fold)[1], axes) if self.affines else 1.0
        inputs = self.y.values, self.y.grads, gain, *self.rectifier
        totals = per_channel(bias.grads, axes) if bias and bias.learns else None
        if self.addend and self.addend_propagates:
            k.apply(chain_and_addend_gradients, (dy, self.addend.grads), *inputs)
            if totals is not None:
                k.add_sums(identity, totals, dy)
        elif totals is not None:
            k.add_sums(chain_gradient_twice, totals, *inputs, outputs=dy)
        else:
            k.apply(chain_gradient, dy, *inputs)
        self.head.backward_products(dy, first.propagate_down[0], self.x)


class NormalizationChain(Chain):
    """BatchNorm and Scale with the rest: two passes over the blob in each direction, or one with stored statistics."""

    @property
    def tail(self) -> Tail:
        gain, bias = (self.affines[0].blobs[0], self.affines[0].bias) if self.affines else self.head.tail[:2]
        return Tail(gain, bias, self.addend, self.rectifier, self.addend_propagates)

    @property
    def saved(self) -> Blobs:
        return [self.x, *[self.y] * bool(self.addend)] if self.runs_backward else []

    def gradient_flow(self) -> list[tuple[Blobs, Blobs]]:
        written = [self.x] * self.nodes[0].propagate_down[0] + [self.addend] * self.addend_propagates
        return [([self.y], written)] if self.runs_backward else []  # type: ignore[list-item]

    def forward(self) -> None:
        self.head.forward_with(self.tail, self.x, self.y)

    def backward(self) -> None:
        propagate = self.nodes[0].propagate_down[0]
        is_overwritten = propagate and self.x.diff_tensor is self.y.diff_tensor
        show_inner = self.y.readable and self.y.name == self.nodes[0].top[0].name and not is_overwritten
        self.head.backward_with(self.tail, self.y, propagate, self.x, show_inner)

    def restore_inner_values(self) -> None:
        if self.affines and self.affines[0].needs_bottom:
            self.head.forward_with(Tail(), self.x, self.nodes[0].top[0], measure=False)


def rectified_sum(a: Value, b: Value, slope: Value, ceiling: Value) -> Value:
    return rectify(a + b, slope, ceiling)


class SumChain(Chain):
    def forward(self) -> None:
        self.head.kernels.apply(
            rectified_sum, self.y.values, *(b.values for b in self.nodes[0].bottom), *self.rectifier
        )
