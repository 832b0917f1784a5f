"""Random nets give the numbers of a plain float64 reference. RANDOM_NETS=500:2000 runs those seeds instead."""

import os

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.plan.plan import Plan
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.reference.cases import draw_case
from tests.reference.player import Player
from tests.reference.rarer_layers import RarerLayers
from tests.reference.task_layers import TaskLayers

SEEDS = range(*map(int, os.environ.get("RANDOM_NETS", "0:300").split(":")))


@pytest.fixture
def spoiled_memory(monkeypatch):
    """Memory that the plan did not save for backward holds NaN by then, so a read of it never passes by luck."""
    backward_pass = Plan._backward_pass

    def forward_backward(plan, fresh):
        last = len(plan.nodes) - 1
        plan.forward(0, last)
        plan.run(plan._backward_pass(0, last, fresh, follows_forward=True))

    def spoiling(plan, *arguments, **options):
        for blob in plan.blobs:
            if blob.data_tensor.storage.pooled:
                blob.values[...] = np.nan
        return backward_pass(plan, *arguments, **options)

    monkeypatch.setattr(Plan, "_backward_pass", spoiling)
    monkeypatch.setattr(Plan, "forward_backward", forward_backward)


def check(case):
    print(case)
    if faults := case.faults(Player(caffe).play(case.script)):
        pytest.fail("\n".join(faults[:20]), pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_net_matches_the_reference(guard_bands, request, seed):
    if seed % 4:  # the others run a solver's two passes as one, as users do
        request.getfixturevalue("spoiled_memory")
    check(draw_case(seed))


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_random_net_with_rarer_layers_matches_the_reference(guard_bands, spoiled_memory, seed):
    check(draw_case(seed, generator=RarerLayers))


@pytest.mark.parametrize("seed", SEEDS[::7])
def test_a_random_net_with_the_layers_of_other_tasks_matches_the_reference(guard_bands, spoiled_memory, seed):
    check(draw_case(seed, generator=TaskLayers))


def test_a_chain_whose_gradients_take_two_passes_reads_only_what_was_saved(spoiled_memory, rng):
    """The Scale's one value and the convolution's biases are summed in different passes."""
    settings = "convolution_param { num_output: 4 kernel_size: 1 }"
    text = inputs_text(x=(2, 3, 5, 5)) + layer_text("a", "Convolution", "x", settings=settings)
    text += layer_text("b", "Scale", "a", settings="scale_param { num_axes: 0 }") + layer_text("c", "ReLU", "b")
    mean = "pooling_param { pool: AVE global_pooling: true } loss_weight: 25"  # its backward does not read its bottom
    net = net_of(text + layer_text("loss", "Pooling", "c", settings=mean), keep=[])
    randomize(net, rng)
    net.params["b"][0].data[...] = 2
    net.forward(x=(x := rng.standard_normal((2, 3, 5, 5))))
    net.backward()
    weights, bias = net.params["a"]
    is_on = np.einsum("nchw,oc->nhwo", x, weights.data[..., 0, 0]) + bias.data > 0
    assert_close(bias.diff, 2.0 * is_on.sum((0, 1, 2)))


@pytest.mark.parametrize("bias", ["true", "false"])
def test_dropout_trains_alike_with_keep_at_changing_sizes(guard_bands, bias):
    """The reference cannot know Dropout's masks, so here the net without `keep` is the judge."""
    convolution = f"convolution_param {{ num_output: 20 kernel_size: 3 pad: 1 bias_term: {bias} }}"
    text = inputs_text(data=(2, 3, 12, 12)) + layer_text("a", "Convolution", "data", settings=convolution)
    text += layer_text("b", "Convolution", "a", settings=convolution)
    text += layer_text("affine", "Scale", "b", "b", "param { lr_mult: 0 }") + layer_text("sum", "Eltwise", "b a")
    text += layer_text("relu", "ReLU", "sum", "sum") + layer_text("drop", "Dropout", "sum")
    text += layer_text(
        "pool", "Pooling", "drop", settings="pooling_param { kernel_size: 2 stride: 2 } loss_weight: 0.01"
    )

    def train(keep):
        rng, solver = np.random.default_rng(0), caffe.SGDSolver(parse_net(text), keep=keep, base_lr=0.1, random_seed=1)
        randomize(solver.net, rng)
        for side in 6, 12, 6, 9, 12, 9:
            solver.net.blobs["data"].reshape(2, 3, side, side)
            solver.net.blobs["data"].data[...] = rng.standard_normal((2, 3, side, side))
            solver.step(1)
        return [blob.data.copy() for blobs in solver.net.params.values() for blob in blobs]

    for got, want in zip(train([]), train(None), strict=True):
        assert_close(got, want, 1e-4)
