"""The layers of transformers, against their definitions and finite differences."""

import math

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close, inputs_text, layer_text, net_of


def check(rng, kind, settings, definition, **shapes):
    """`definition` takes the inputs and then the parameters, in float64."""
    text = "force_backward: true\n" + inputs_text(**shapes) + layer_text("y", kind, " ".join(shapes), None, settings)
    net = net_of(text, caffe.TRAIN)
    blobs = [*(net.blobs[name] for name in shapes), *net.params.get("y", [])]
    for blob in blobs:
        blob.data[...] = rng.standard_normal(blob.shape)
    arrays = [blob.data.astype(float) for blob in blobs]
    assert_close(net.forward()["y"], definition(*arrays))
    net.backward(y=(dy := rng.standard_normal(net.blobs["y"].shape)))
    for i, blob in enumerate(blobs):
        step = 1e-6 * rng.standard_normal(blob.shape)
        above, below = (definition(*arrays[:i], arrays[i] + sign * step, *arrays[i + 1 :]) for sign in (1, -1))
        difference = (blob.diff * step).sum() - ((above - below) * dy).sum() / 2
        assert abs(difference) < 1e-4 * np.linalg.norm(blob.diff * step), blob


@pytest.mark.parametrize(
    ("shape", "settings", "axes"),
    [
        ((3, 37), "", (1,)),
        ((2, 5, 70), "affine: false", (2,)),
        ((2, 3, 4, 19), "", (3,)),
        ((2, 19, 3, 4), "axis: 1 num_axes: 1", (1,)),
        ((2, 3, 4, 5), "axis: 1", (1, 2, 3)),
        ((2, 3, 4, 5), "axis: 1 num_axes: 2", (1, 2)),
    ],
)
def test_layer_norm(rng, shape, settings, axes):
    def definition(x, gain=1, bias=0):
        spread = (..., *[None] * (x.ndim - 1 - axes[-1]))
        unit = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)
        return unit * np.asarray(gain)[spread] + np.asarray(bias)[spread]

    check(rng, "LayerNorm", f"layer_norm_param {{ eps: 0.01 {settings} }}", definition, x=shape)


@pytest.mark.parametrize(
    ("stack", "other", "mask"),
    [
        ((), (), None),
        ((3,), (3,), (29, 70)),
        ((2, 3), (2, 3), (2, 1, 1, 70)),
        ((2, 3), (1, 3), (70,)),
        ((2, 3), (), None),
    ],
)
@pytest.mark.parametrize("scale", [None, 0.7])
def test_attention(rng, stack, other, mask, scale):
    def definition(q, k, v, mask=0):
        powers = np.exp(q @ k.mT * (scale or 20**-0.5) + mask)
        return powers / powers.sum(-1, keepdims=True) @ v

    shapes = {"q": (*stack, 29, 20), "k": (*other, 70, 20), "v": (*other, 70, 5)} | ({"mask": mask} if mask else {})
    check(rng, "Attention", f"attention_param {{ scale: {scale} }}" if scale else "", definition, **shapes)


def test_a_mask_with_one_value_for_each_query_reaches_all_its_keys(rng):
    shapes = {"q": (2, 41, 20), "k": (2, 70, 20), "v": (2, 70, 5), "mask": (2, 41, 1)}
    net = net_of(inputs_text(**shapes) + layer_text("y", "Attention", " ".join(shapes)))
    q, k, v, mask = (rng.standard_normal(shape) for shape in shapes.values())
    is_padding = mask < 0
    got = net.forward(q=q, k=k, v=v, mask=is_padding * -1e30)["y"]
    powers = np.where(is_padding, 1, np.exp(q @ k.mT * 20**-0.5))  # so large a mask swamps the scores
    assert_close(got, powers / powers.sum(-1, keepdims=True) @ v)


@pytest.mark.parametrize(("left", "right"), [((), (2, 3)), ((2, 1), (3,)), ((1,), ()), ((2, 3), (2, 3))])
@pytest.mark.parametrize("transposed", [False, True])
def test_stacks_of_matrices_broadcast(rng, left, right, transposed):
    a, b = ((7, 5), (70, 7)) if transposed else ((5, 7), (7, 70))
    settings = "mat_mul_param { transpose_a: true transpose_b: true }" if transposed else ""
    check(rng, "MatMul", settings, lambda a, b: a.mT @ b.mT if transposed else a @ b, a=left + a, b=right + b)


def test_erf(rng):
    check(rng, "Function", "function_param { name: ERF }", np.vectorize(math.erf), x=(500,))
