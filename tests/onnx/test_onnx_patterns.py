"""What exporters spell out becomes single layers, and what only looks like it does not."""

import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close, randomize
from tests.onnx.graphs import IMAGE, layer_types, load, noise, on_net, on_runtime

ERF = "d = Div(x, `%s`) e = Erf(d) a = Add(e, `1.0`) m = Mul(x, a) y = Mul(m, `0.5`)"
TANH = (
    "p = Pow(x, `3.0`) k = Mul(p, `%s`) s = Add(x, k) u = Mul(s, `0.7978846`) t = Tanh(u) a = Add(`1.0`, t)"
    " h = Mul(`0.5`, x) y = Mul(h, a)"
)
CLIPPED = "a = Add(x, `3.0`) c = Clip(a, `0.0`, `6.0`)"
NORM = (
    "m = ReduceMean<axes=[%d]>(x) d = Sub(x, m) p = Pow(d, `2.0`) v = ReduceMean<axes=[%d]>(p) e = Add(v, `0.1`)"
    " r = Sqrt(e)"
)
SCORES = "k = Tanh(x) t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(x, t)"
ATTEND = "p = Softmax(m) y = MatMul(p, x)"
WINDOWS = "w = Reshape(x, `[-1, 2, 3, 8]`) t = Transpose<perm=[0,1,3,2]>(w) s = MatMul(w, t) b = Add(s, ~(1, 2, 3, 3))"
GROUPS = "r = Reshape(x, `[0, 2, -1]`) n = InstanceNormalization(r, %s, `[0.0, 0]`) s = Shape(x) y = Reshape(n, s)"
SHUFFLE = "r = Reshape(x, `[0, 2, 2, 6, 8]`) t = Transpose<perm=%s>(r) y = Reshape(t, `[0, 4, 6, 8]`)"


def check(body, folder):
    net, path = load(body, folder)
    assert_close(on_net(net, x := noise(3, *IMAGE)), on_runtime(path, x), 2e-5)
    return layer_types(net)


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("y = Erf(x)", "Function"),
        ("s = Sigmoid(x) y = Mul(x, s)", "Swish"),
        ("r = Relu(x) m = Mul(r, `1.702`) s = Sigmoid(m) y = Mul(s, r)", "ReLU Swish"),
        (ERF % 1.4142135, "GELU"),
        (TANH % 0.044715, "GELU"),
        (f"{CLIPPED} y = Div(c, `6.0`)", "HardSigmoid"),
        (f"{CLIPPED} m = Mul(x, c) y = Div(m, `6.0`)", "HardSwish"),
        ("h = HardSigmoid(x) y = Mul(x, h)", "HardSwish"),
        ("s = Softplus(x) t = Tanh(s) y = Mul(x, t)", "Mish"),
        ("y = LayerNormalization(x, ~(8), ~(8))", "LayerNorm"),
        (f"{NORM % (-1, 3)} n = Div(d, r) g = Mul(n, ~(8)) y = Add(g, ~(8))", "LayerNorm"),
        (f"{NORM % (1, 1)} i = Reciprocal(r) n = Mul(i, d) y = Mul(~(4, 1, 1), n)", "LayerNorm"),
        (f"{NORM % (1, 1)} n = Div(d, r) y = Mul(n, ~(8))", "LayerNorm Scale"),
        ("m = MatMul(x, ~(8, 3)) y = Add(~(3), m)", "InnerProduct"),
        ("m = MatMul(x, ~(8, 6)) y = Add(m, ~(6, 1))", "InnerProduct Bias"),
        ("m = MatMul(x, ~(8, 3)) b = Add(m, ~(3)) y = Mul(b, m)", "InnerProduct Bias Eltwise"),
        (f"{SCORES} m = Div(s, `3.0`) {ATTEND}", "TanH Attention"),
        (f"{SCORES} a = Add(s, ~(4, 6, 6)) h = Mul(a, `0.5`) m = Add(h, ~(6)) {ATTEND}", "TanH Attention"),
        (f"{SCORES} h = Mul(s, +(4, 1, 1)) m = Add(h, ~(6)) {ATTEND}", "TanH Scale Attention"),
        (
            f"{SCORES} r = ReduceMax<axes=[3]>(x) u = Transpose<perm=[0,1,3,2]>(r) m = Add(u, s) {ATTEND}",
            "TanH Reduce Permute Attention",
        ),
        (
            f"q = Mul(x, `0.5`) t = Transpose<perm=[0,1,3,2]>(x) k = Mul(t, `0.7`) m = MatMul(q, k) {ATTEND}",
            "Attention",
        ),
        (
            "t = Transpose<perm=[0,1,3,2]>(x) s = MatMul(t, x) p = Softmax(s) u = Transpose<perm=[0,1,3,2]>(p)"
            " y = MatMul(x, u)",
            "Permute Permute Permute Attention Permute",
        ),
        (
            f"{WINDOWS} r = Reshape(b, `[-1, 4, 2, 3, 3]`) a = Add(r, ~(1, 4, 1, 3, 3))"
            " m = Reshape(a, `[-1, 2, 3, 3]`) p = Softmax(m) y = MatMul(p, w)",
            "Reshape Reshape Reshape Reshape Attention Reshape",
        ),
        (GROUPS % "`[1.0, 1]`", "Standardize"),
        (SHUFFLE % "[0,2,1,3,4]", "ShuffleChannel"),
        (
            "a = Transpose<perm=[0,2,3,1]>(x) b = Transpose<perm=[0,3,1,2]>(a) s = Shape(b) r = Reshape(b, s)"
            " y = Relu(r)",
            "ReLU",
        ),
        ("a = Transpose<perm=[0,2,3,1]>(x) y = Transpose<perm=[0,2,1,3]>(a)", "Permute"),
        ("a = Slice(x, `[1]`, `[5]`, `[2]`, `[2]`) y = Slice(a, `[1]`, `[5]`, `[3]`)", "Cut"),
    ],
)
def test_a_pattern_becomes_these_layers(body, types, tmp_path):
    assert check(body, tmp_path) == types.split()


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (ERF % 1.414, "GELU"),
        (TANH % 0.0447, "GELU"),
        ("c = Clip(x, `-1000.0`, `1000.0`) s = Sigmoid(x) y = Mul(c, s)", "Swish"),
        (f"{NORM % (3, 2)} y = Div(d, r)", "LayerNorm"),
        (f"{NORM % (3, 3)} y = Div(d, e)", "LayerNorm"),
        (f"{NORM % (3, 3)} y = Div(x, r)", "LayerNorm"),
        (f"{SCORES} p = Softmax<axis=2>(s) y = MatMul(p, x)", "Attention"),
        (f"{SCORES} m = Mul(s, ~(6)) {ATTEND}", "Attention"),
        (f"{SCORES} m = Transpose<perm=[0,1,3,2]>(s) {ATTEND}", "Attention"),
        (SHUFFLE % "[0,2,1,4,3]", "ShuffleChannel"),
    ],
)
def test_a_near_miss_is_left_as_it_is(body, kind, tmp_path):
    assert kind not in check(body, tmp_path)


def test_group_norm_keeps_gains_that_are_not_one(tmp_path):
    assert "Scale" in check(GROUPS % "`[1.0, 2]`", tmp_path)


def test_weights_that_were_saved_with_a_bias_as_a_layer_of_its_own_load(tmp_path, rng):
    from pycaffe_lite.onnx.reader import read_onnx

    _, path = load("m = MatMul(x, ~(8, 3)) b = Add(m, ~(3)) y = LayerNormalization(b, ~(3))", tmp_path)
    x = noise(1, *IMAGE)
    for merges_layers in False, True:
        randomize(tuned := caffe.Net(read_onnx(path, None, merges_layers)[0], caffe.TEST), rng)
        tuned.save(tmp_path / "tuned.caffemodel")
        assert_close(on_net(caffe.load(path, tmp_path / "tuned.caffemodel"), x), on_net(tuned, x))
