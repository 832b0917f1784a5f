"""Random nets give the numbers of a plain float64 reference. RANDOM_NETS=500:2000 runs those seeds instead."""

import os

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from tests.helpers import assert_close, inputs_text, layer_text, randomize
from tests.reference.cases import draw_case
from tests.reference.player import Player

SEEDS = range(*map(int, os.environ.get("RANDOM_NETS", "0:300").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_net_matches_the_reference(guard_bands, seed):
    case = draw_case(seed)
    print(case)
    if faults := case.faults(Player(caffe).play(case.script)):
        pytest.fail("\n".join(faults[:20]), pytrace=False)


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
