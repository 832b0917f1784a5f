"""Random nets give the same numbers fused, in pooled memory, and a layer at a time with nothing in place."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize


class Builder:
    """Writes the same net for a seed, with or without its in-place layers."""

    def __init__(self, seed, in_place):
        self.rng, self.in_place, self.layers = np.random.default_rng(seed), in_place, []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, kind, bottoms, settings="", may_overwrite=False):
        name = f"{kind}{len(self.layers)}"
        top = bottoms.split()[0] if self.pick(True, True, False) and may_overwrite and self.in_place else name
        self.layers.append(layer_text(name, kind, bottoms, top, settings))
        return top

    def convolution(self, x, channels, outputs):
        size, frozen = self.pick(1, 1, 3, 3, 5), self.pick("", "", "", "param { lr_mult: 0 }")
        group = self.pick(1, 1, channels) if channels == outputs else 1
        kind, bias = self.pick(*["Convolution"] * 5, "Deconvolution"), self.pick("true", "false")
        shape = f"num_output: {outputs} kernel_size: {size} pad: {size // 2} group: {group} bias_term: {bias}"
        return self.decorate(self.add(kind, x, f"convolution_param {{ {shape} }} {frozen}"))

    def decorate(self, x):
        frozen = "batch_norm_param { use_global_stats: true }"
        if self.pick(True, False, False):
            x = self.add("BatchNorm", x, self.pick("", frozen, "batch_norm_param { scale_bias: true }"), True)
        if self.pick(True, False):
            x = self.add("Scale", x, self.pick("", "scale_param { bias_term: true }", "param { lr_mult: 0 }"), True)
        for _ in range(self.pick(0, 1, 1, 2)):
            kind, settings = self.pick(
                *[("ReLU", "")] * 4, ("ReLU", "relu_param { negative_slope: 0.1 }"), ("ReLU6", ""), ("TanH", ""),
                ("PReLU", ""), ("Bias", ""), ("Dropout", ""), ("ELU", ""), ("Softmax", ""),
            )  # fmt: skip
            x = self.add(kind, x, settings, True)
        return x

    def block(self, x, channels, depth=0):
        """The block's top, and its channels."""
        kind, outputs = self.pick("plain", "residual", "branches", "dense", "pool"), self.pick(3, 8, 16, 20, 36)
        if kind == "plain" or depth > 1:
            return self.convolution(x, channels, outputs), outputs
        if kind == "pool":
            method = self.pick("MAX", "AVE")
            return self.add("Pooling", x, f"pooling_param {{ pool: {method} kernel_size: 3 pad: 1 }}"), channels
        branch, width = self.block(x, channels, depth + 1)
        if kind == "residual":
            shortcut = x if width == channels and self.pick(True, False) else self.convolution(x, channels, width)
            total = self.add(
                "Eltwise", f"{branch} {shortcut}", self.pick("", "", "eltwise_param { coeff: [1, -2] }"), True
            )
            return self.decorate(total), width
        other, other_width = (x, channels) if kind == "dense" else self.block(x, channels, depth + 1)
        joined = self.add("Concat", f"{other} {branch}")
        return self.decorate(joined) if self.pick(True, False) else joined, width + other_width

    def text(self):
        self.shape = self.pick(2, 3, 5), self.pick(3, 16), *self.rng.integers(5, 13, 2).tolist()
        x, channels = self.convolution("data", self.shape[1], 16), 16
        for _ in range(self.pick(1, 2, 3)):
            x, channels = self.block(x, channels)
            if self.pick(True, False, False):
                x = self.add(
                    "Pooling", x, f"pooling_param {{ pool: {self.pick('MAX', 'AVE')} kernel_size: 2 stride: 2 }}"
                )
        pooled = self.add("Pooling", x, "pooling_param { pool: AVE global_pooling: true }")
        self.layers.append(
            layer_text("scores", "InnerProduct", pooled, settings="inner_product_param { num_output: 4 }")
        )
        return inputs_text(data=self.shape) + "".join(self.layers)


def layer_by_layer(net):
    net.after_forward(lambda index: None)
    return net


@pytest.mark.parametrize("seed", range(60))
def test_inference_does_not_depend_on_the_plan(guard_bands, seed):
    plain, text = Builder(seed, False).text(), Builder(seed, True).text()
    nets = layer_by_layer(net_of(plain)), net_of(text), net_of(text, keep=[]), net_of(plain, keep=[])
    shape = nets[0].blobs["data"].shape
    for turn, shape_now in enumerate([shape, shape, (1, shape[1], 17, 19), shape, (1, shape[1], 17, 19)]):
        x, results = np.random.default_rng(turn).standard_normal(shape_now), []
        for net in nets:
            if turn in (0, 1, 4):  # new weights must reach the packed and folded copies
                randomize(net, np.random.default_rng(turn))
            net.blobs["data"].reshape(*shape_now)
            results.append(net.forward(data=x)["scores"])
            assert_close(results[-1], results[0], 1e-4)


@pytest.mark.parametrize("seed", range(60, 140))
def test_training_does_not_depend_on_the_plan(guard_bands, seed):
    def train(in_place, keep, prepare=lambda net: net):
        builder = Builder(seed, in_place)
        text = (
            builder.text()
            + inputs_text(label=builder.shape[:1])
            + layer_text("loss", "SoftmaxWithLoss", "scores label")
        )
        settings = {"base_lr": 0.01, "momentum": 0.9, "weight_decay": 0.01, "iter_size": 1 + seed % 2, "random_seed": 1}
        solver = caffe.SGDSolver(parse_net(f"force_backward: {seed % 3 == 0} {text}"), keep=keep, **settings)
        net, rng, seen = prepare(solver.net), np.random.default_rng(seed), {}
        randomize(net, rng)
        for turn in range(2):
            net.blobs["data"].data[...] = rng.standard_normal(builder.shape)
            net.blobs["label"].data[...] = rng.integers(4, size=builder.shape[0])
            solver.step(1)
            seen |= {f"loss {turn}": net.blobs["loss"].data.copy(), f"dx {turn}": net.blobs["data"].diff.copy()}
        for name, blobs in net.params.items():
            seen |= {f"{name} {i}": blob.data.copy() for i, blob in enumerate(blobs)}
            seen |= {f"{name} {i} update": blob.diff.copy() for i, blob in enumerate(blobs)}
        return seen

    want = train(False, None, layer_by_layer)
    for got in train(True, None), train(True, []), train(False, []):
        for name, array in want.items():
            assert_close(got[name], array, 1e-3, name)


@pytest.mark.parametrize("bias", ["true", "false"])
def test_a_frozen_affine_residual_block_trains_alike_fused_and_at_changing_sizes(guard_bands, bias):
    convolution = f"convolution_param {{ num_output: 20 kernel_size: 3 pad: 1 bias_term: {bias} }}"
    text = inputs_text(data=(2, 3, 12, 12)) + layer_text("a", "Convolution", "data", settings=convolution)
    text += layer_text("b", "Convolution", "a", settings=convolution)
    text += layer_text("affine", "Scale", "b", "b", "param { lr_mult: 0 }") + layer_text("sum", "Eltwise", "b a")
    text += layer_text("relu", "ReLU", "sum", "sum") + layer_text("drop", "Dropout", "sum")
    text += layer_text(
        "pool", "Pooling", "drop", settings="pooling_param { kernel_size: 2 stride: 2 } loss_weight: 0.01"
    )

    def train(keep, is_rebuilt):
        rng, solver = np.random.default_rng(0), caffe.SGDSolver(parse_net(text), keep=keep, base_lr=0.1, random_seed=1)
        randomize(solver.net, rng)
        for side in 6, 12, 6, 9, 12, 9:
            solver.net.blobs["data"].reshape(2, 3, side, side)
            solver.net.blobs["data"].data[...] = rng.standard_normal((2, 3, side, side))
            if is_rebuilt:
                solver.net.plan._passes.clear()
            solver.step(1)
        return [blob.data.copy() for blobs in solver.net.params.values() for blob in blobs]

    for got, want in zip(train([], False), train(None, True), strict=True):
        assert_close(got, want, 1e-4)
