"""Sums of BatchNorms, whose chains save passes over memory."""

import numpy as np
import pytest

from pycaffe_lite import TRAIN
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.plan.test_random_nets import SEEDS, check, spoiled_memory  # noqa: F401
from tests.reference.cases import draw_case
from tests.reference.description import Constant
from tests.reference.generator import Generator

CONVOLUTION = "convolution_param { num_output: 4 kernel_size: 1 }"
AFFINE = "batch_norm_param { scale_bias: true }"


class ResidualBlocks(Generator):
    def block(self, x):
        self.stored_fraction = self.pick(0, 0, 0, 0.3)
        outputs = self.pick(self.channels(x), self.width(x))
        shortcut = x if outputs == self.channels(x) else self.convolution(x, outputs)
        shortcut = self.pick(self.normalized, self.normalized, self.batch_norm, self.finish, lambda y: y)(shortcut)
        y = self.convolution(self.plain(x) if self.chance(0.3) else x, outputs)
        y = self.pick(self.normalized, self.normalized, self.batch_norm, self.finish)(y)
        bottoms = self.pick([y, shortcut], [shortcut, y])
        y = self.add("Eltwise", bottoms) if self.chance(0.7) else self.add("Binary", bottoms, operation=Constant("ADD"))
        return self.pick(self.activation, self.activation, self.run)(y)


@pytest.mark.parametrize("seed", SEEDS[::5])
@pytest.mark.usefixtures("guard_bands", "spoiled_memory")
def test_random_residual_blocks_match_the_reference(seed):
    check(draw_case(seed, generator=ResidualBlocks))


def projection_block(norm=AFFINE):
    text = inputs_text(x=(2, 3, 5, 5)) + layer_text("a", "Convolution", "x", settings=CONVOLUTION)
    text += layer_text("shortcut", "BatchNorm", "a", settings=norm)
    text += layer_text("b", "Convolution", "x", settings=CONVOLUTION) + layer_text("c", "BatchNorm", "b", settings=norm)
    return text + layer_text("sum", "Eltwise", "shortcut c") + layer_text("y", "ReLU", "sum", settings="loss_weight: 1")


def fused_layers(net):
    return [[layer.name for layer in step.layers] for step in net.plan.steps if len(step.layers) > 1]


def test_both_batch_norms_of_a_projection_block_are_one_step():
    assert fused_layers(net_of(projection_block(), TRAIN, keep=[])) == [["c", "shortcut", "sum", "y"]]


@pytest.mark.parametrize("kept", ["shortcut", "b"])
def test_a_pass_can_end_at_any_kept_blob_of_a_projection_block(kept, rng):
    x, results = rng.standard_normal((2, 3, 5, 5)), []
    for keep in [kept], None:
        randomize(net := net_of(projection_block(), TRAIN, keep=keep), np.random.default_rng(0))
        results.append((net.forward(x=x, end=kept)[kept], net.params["shortcut"][0].data))
    for got, want in zip(*results, strict=True):
        assert_close(got, want)


def test_batch_norms_that_share_their_statistics_update_them_in_order(rng):
    text = projection_block('param { name: "means" } param { name: "variances" } param { name: "weight" }')
    x, means = rng.standard_normal((2, 3, 5, 5)), []
    for keep in [], None:
        randomize(net := net_of(text, TRAIN, keep=keep), np.random.default_rng(0))
        net.forward(x=x)
        means.append(net.params["c"][0].data)
    assert_close(*means)


def test_a_fused_batch_norm_that_comes_to_be_broadcast(rng):
    text = "force_backward: true " + inputs_text(a=(3, 2, 1, 1), b=(3, 2, 1, 1)) + layer_text("c", "BatchNorm", "a")
    text += layer_text("sum", "Binary", "c b", settings="binary_param { operation: ADD }") + layer_text(
        "y", "TanH", "sum"
    )
    a, (b, dy), diffs = rng.standard_normal((3, 2, 1, 1)), rng.standard_normal((2, 3, 2, 4, 4)), []
    for keep in [], None:
        net = net_of(text, TRAIN, keep=keep)
        net.blobs["b"].reshape(3, 2, 4, 4)
        net.forward(a=a, b=b)
        diffs.append(net.backward(y=dy)["a"])
    assert_close(*diffs)
