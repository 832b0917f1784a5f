"""Each activation and section, against its definition. Arrays here are one sample: (channels, height, width)."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pycaffe_lite as caffe

X = np.random.default_rng(1).normal(0, 3, (4, 4, 6))
PJREDDIE, ALEXEYAB = 0, 5  # the last number of a .weights file's version


@pytest.fixture
def load(tmp_path):
    def load(sections, *arrays, revision=PJREDDIE, size="width=6 height=4 channels=4"):
        (tmp_path / "a.cfg").write_text("\n".join(f"[net] {size} {sections}".split()))
        content = b"".join(np.asarray(array, "<f4").tobytes() for array in arrays)
        (tmp_path / "a.weights").write_bytes(struct.pack("<3iq", 0, 2, revision, 0) + content)
        return caffe.load(tmp_path / "a.cfg", tmp_path / "a.weights" if arrays else None)

    return load


def assert_gives(net, wanted, x=X):
    assert_allclose(net.forward(data=x[None])[net.outputs[-1]][0], wanted, rtol=1e-4, atol=2e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def normalized(x, axis=0, eps=0.0):
    return x / (eps + x.sum(axis, keepdims=True))


ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": relu,
    "relu6": lambda x: x.clip(0, 6),
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "ramp": lambda x: relu(x) + 0.1 * x,
    "logistic": sigmoid,
    "loggy": lambda x: 2 * sigmoid(x) - 1,
    "tanh": np.tanh,
    "hardtan": lambda x: x.clip(-1, 1),
    "lhtan": lambda x: np.interp(x, [-1000, 0, 1, 1001], [-1, 0, 1, 2]),
    "plse": lambda x: np.interp(x, [-104, -4, 4, 104], [-1, 0, 1, 2]),
    "stair": lambda x: x // 2 + x // 1 % 2 * (x % 1),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507 * np.where(x > 0, x, 1.6732 * np.expm1(x)),
    "swish": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "hard_mish": lambda x: np.where((x > -2) & (x <= 0), x * x / 2 + x, relu(x)),
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "normalize_channels": lambda x: normalized(relu(x), eps=1e-4),
    "normalize_channels_softmax": lambda x: normalized(np.exp(x), eps=1e-4),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(load, name):
    x = np.random.default_rng(0).permutation(np.linspace(-8, 8, X.size)).reshape(X.shape)
    assert_gives(load(f"[activation] activation={name}"), ACTIVATIONS[name](x), x)


def windows(x, size, before, after, fill=0.0):
    padded = np.pad(x, [(0, 0), (before, after), (before, after)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))


def blurred(x):
    return (windows(x, 3, 1, 1) * np.outer([1, 2, 1], [1, 2, 1]) / 16).sum((3, 4))[:, ::2, ::2]


def local_response(x):
    sums = np.stack([np.square(x[max(0, c - 1) : c + 2]).sum(0) - x[1] ** 2 for c in range(len(x))])
    return x / (9 + 0.1 * sums) ** 0.6


def spread(x):
    return np.kron(x, [[1, 0], [0, 0]])


SQUASH = "[empty] [activation] activation=tanh"  # so that a section can read both x and tanh(x)
HALVE = "[empty] [maxpool] stride=2"
HALVED = X.reshape(4, 2, 2, 3, 2).max((2, 4))
SECTIONS = {
    "[maxpool] size=3 stride=2": windows(X, 3, 1, 1, -np.inf).max((3, 4))[:, ::2, ::2],
    "[maxpool] size=4 stride_x=2": windows(X, 4, 1, 2, -np.inf).max((3, 4))[:, :, ::2],
    "[maxpool] size=3 stride=2 padding=0": windows(X, 3, 0, 0).max((3, 4))[:, ::2, ::2],
    "[maxpool] stride=2 antialiasing=1": blurred(windows(X, 2, 0, 1, -np.inf).max((3, 4))),
    "[maxpool] maxpool_depth=1 out_channels=2": np.maximum(X[:2], X[2:]),
    "[local_avgpool] size=3": np.nanmean(windows(X, 3, 1, 1, np.nan), (3, 4)),
    "[avgpool]": X.mean((1, 2), keepdims=True),
    f"{SQUASH} [route] layers=-1,0": np.concatenate([np.tanh(X), X]),
    f"{SQUASH} [route] layers=0,1 groups=2": np.concatenate([X[:2], np.tanh(X[:2])]),
    f"{SQUASH} [shortcut] from=0 activation=relu": relu(np.tanh(X) + X),
    f"{SQUASH} [shortcut] from=0 alpha=2 beta=3": 2 * np.tanh(X) + 3 * X,
    "[empty] [route] layers=0 groups=2 group_id=1 [shortcut] from=0": X[2:] + X[:2],
    "[empty] [route] layers=0,0 [shortcut] from=0": np.concatenate([2 * X, X]),
    f"{HALVE} [shortcut] from=0": HALVED + X[:, ::2, ::2],
    f"{HALVE} [route] layers=0 [shortcut] from=1": X + spread(HALVED),
    f"{SQUASH} [sam] from=0": X * np.tanh(X),
    "[empty] [avgpool] [scale_channels] from=0": X * X.mean((1, 2), keepdims=True),
    "[empty] [maxpool] maxpool_depth=1 [scale_channels] from=0 scale_wh=1": X * X.max(0),
    "[upsample] stride=3": X.repeat(3, 1).repeat(3, 2),
    "[upsample] stride=-2 scale=3": 3 * X.reshape(4, 2, 2, 3, 2).sum((2, 4)),
    "[reorg] stride=2": X.reshape(1, 4, 2, 6, 2).transpose(2, 4, 0, 1, 3).reshape(16, 2, 3),
    "[reorg] stride=2 reverse=1": X.reshape(2, 2, 4, 6).transpose(2, 0, 3, 1).reshape(1, 8, 12),
    "[reorg3d] stride=2": np.concatenate([X[:, down::2, across::2] for down, across in np.ndindex(2, 2)]),
    "[crop] crop_height=2 crop_width=3": 2 * X[:, 1:3, 1:4] - 1,
    "[crop] crop_height=2 crop_width=3 noadjust=1": X[:, 1:3, 1:4],
    "[normalization] size=3 alpha=.1 beta=.6 kappa=9": local_response(X),
    "[l2norm]": X / np.linalg.norm(X, axis=0),
    "[dropout] [logistic] [cost]": sigmoid(X),
    "[softmax] groups=3 temperature=2": normalized(np.exp(X.reshape(3, -1) / 2), 1).ravel(),
}


@pytest.mark.parametrize("sections", SECTIONS)
def test_sections_without_weights(load, sections):
    assert_gives(load(sections), SECTIONS[sections])


def convolved(x, weights, pad):
    return np.einsum("chwij,ocij->ohw", windows(x, weights.shape[-1], pad, pad), weights)


def test_convolutions(load, rng):
    bias, w, section = rng.normal(size=(2, 1, 1)), rng.normal(size=(2, 4, 3, 3)), "[conv] filters=2 size=3"
    linear, same = f"{section} pad=1 activation=linear", convolved(X, w, 1) + bias
    assert_gives(load(section, bias, w), sigmoid(convolved(X, w, 0) + bias))
    assert_gives(load(f"{linear} stride_x=3 stride_y=2", bias, w), same[:, ::2, ::3])
    assert_gives(load(f"{linear} stride=2 antialiasing=1", bias, w), blurred(same))
    assert_gives(load(f"{linear} flipped=1", bias, w.reshape(2, -1).T), same)
    assert_gives(load(f"{linear} dilation=2", bias, w), convolved(X, spread(w)[..., :5, :5], 2) + bias)
    grouped = np.concatenate([convolved(X[:2], w[:1, :2], 1), convolved(X[2:], w[1:, :2], 1)])
    assert_gives(load(f"{linear} groups=2", bias, w[:, :2]), grouped + bias)
    signs = np.sign(w) * abs(w).mean((1, 2, 3), keepdims=True)
    assert_gives(load(f"{linear} xnor=1", bias, w), convolved(np.sign(X), signs, 1) + bias)
    twice = f"{linear} [route] layers=0,0 {linear} share_index=0"
    assert_gives(
        load(twice, bias, w / 8), convolved(np.tile(convolved(X, w / 8, 1) + bias, (2, 1, 1)), w / 8, 1) + bias
    )


def test_deconvolution(load, rng):
    bias, w, y = rng.normal(size=(2, 1, 1)), rng.normal(size=(4, 2, 3, 3)), np.zeros((2, 9, 13))
    for row, column in np.ndindex(4, 6):
        y[:, 2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += np.tensordot(X[:, row, column], w, 1)
    assert_gives(load("[deconv] filters=2 size=3 stride=2 pad=1 activation=linear", bias, w), y[:, 1:-1, 1:-1] + bias)


def test_local_has_weights_for_each_position(load, rng):
    bias, w = rng.normal(size=(2, 2, 3)), rng.normal(size=(2, 3, 2, 4, 3, 3))
    y = np.einsum("chwij,hwocij->ohw", windows(X, 3, 1, 1)[:, ::2, ::2], w) + bias
    assert_gives(load("[local] filters=2 size=3 stride=2 pad=1 activation=linear", bias, w), y)


def test_normalisation_in_connected_and_alone(load, rng):
    (bias, gain, mean, variance), w = rng.uniform(1e-4, 1e-3, (4, 4)), rng.normal(size=(4, X.size))
    factor = gain / np.sqrt(variance + 1e-5)
    net = load("[connected] output=4 batch_normalize=1 activation=linear", bias, w, gain, mean, variance)
    assert_gives(net, (w @ X.ravel() - mean) * factor + bias)
    y = ((X.T - mean) * factor).T
    assert_gives(load("[batchnorm]", gain, mean, variance), y)
    assert_gives(load("[batchnorm]", bias, gain, mean, variance, revision=ALEXEYAB), y + bias[:, None, None])


def test_implicit_is_a_learned_constant(load):
    net = load("[empty] [implicit] filters=4 [scale_channels] from=0", [1, 2, 3, 4])
    assert_gives(net, X * np.reshape([1, 2, 3, 4], (4, 1, 1)))


@pytest.mark.parametrize(("kind", "count"), [("per_feature", 1), ("per_channel", 4)])
@pytest.mark.parametrize("rule", ["none", "relu", "softmax"])
def test_a_shortcut_weighs_its_terms(load, rng, kind, count, rule):
    w = rng.normal(size=(2, count, 1, 1))
    gains = {"none": w, "relu": normalized(relu(w), eps=1e-4), "softmax": normalized(np.exp(w - w.max(0)), eps=1e-4)}
    net = load(f"{SQUASH} [shortcut] from=0 weights_type={kind} weights_normalization={rule}", w)
    assert_gives(net, gains[rule][0] * np.tanh(X) + gains[rule][1] * X)


def recurrent(load, rng, section, blocks, revision=PJREDDIE):
    """The net, its blocks as functions by name, and three steps' inputs. Every size is 2, and a map has one pixel."""
    arrays = {name: (rng.normal(size=2), rng.normal(size=(2, 2))) for name in blocks.split()}
    flat = [array for pair in arrays.values() for array in pair]
    net = load(f"{section} output=2", *flat, revision=revision, size="width=1 height=1 channels=2")

    def step(x):
        return net.forward(data=x.reshape(1, 2, 1, 1))["layer0"].ravel()

    return step, lambda name, x: arrays[name][0] + arrays[name][1] @ x, rng.normal(size=(3, 2))


@pytest.mark.parametrize("section", ["[rnn]", "[crnn] size=1 hidden=2"])
def test_rnn_with_a_shortcut(load, rng, section):
    (step, block, xs), h = recurrent(load, rng, f"{section} shortcut=1", "input self output"), np.zeros(2)
    for x in xs:
        h = h + sigmoid(block("input", x)) + sigmoid(block("self", h))
        assert_allclose(step(x), sigmoid(block("output", h)), atol=1e-5)


@pytest.mark.parametrize(
    ("section", "blocks", "revision", "squash"),
    [("[gru] tanh=1", "hz hr hh xz xr xh", PJREDDIE, np.tanh), ("[gru]", "xz xr xh hz hr hh", ALEXEYAB, sigmoid)],
)
def test_gru(load, rng, section, blocks, revision, squash):
    (step, block, xs), h = recurrent(load, rng, section, blocks, revision), np.zeros(2)
    for x in xs:
        z, r = (sigmoid(block(f"x{gate}", x) + block(f"h{gate}", h)) for gate in "zr")
        h = z * h + (1 - z) * squash(block("xh", x) + block("hh", r * h))
        assert_allclose(step(x), h, atol=1e-5)


@pytest.mark.parametrize(
    ("section", "blocks", "revision"),
    [
        ("[lstm]", "hi hf ho hg xi xf xo xg", PJREDDIE),
        ("[lstm]", "hf hi hg ho xf xi xg xo", ALEXEYAB),
        ("[conv_lstm] size=1 peephole=1", "cf ci co hf hi hg ho xf xi xg xo", ALEXEYAB),
    ],
)
def test_lstm(load, rng, section, blocks, revision):
    (step, block, xs), (h, cell) = recurrent(load, rng, section, blocks, revision), np.zeros((2, 2))

    def gate(name, x):
        peephole = block(f"c{name}", cell) if f"c{name}" in blocks else 0
        return block(f"x{name}", x) + block(f"h{name}", h) + peephole

    for x in xs:
        cell = sigmoid(gate("f", x)) * cell + sigmoid(gate("i", x)) * np.tanh(gate("g", x))
        h = sigmoid(gate("o", x)) * np.tanh(cell)
        assert_allclose(step(x), h, atol=1e-5)


def test_history_stacks_the_newest_input_first(load):
    net = load("[history] history_size=3")
    assert_gives(net, np.concatenate([X, 0 * X, 0 * X]))
    assert_gives(net, np.concatenate([2 * X, X, 0 * X]), 2 * X)
