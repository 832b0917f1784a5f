"""Every operator that is read, on data, on weights and written again, judged by ONNX Runtime."""

import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close
from tests.onnx.graphs import IMAGE, load, model_of, noise, on_net, on_runtime, onnx, saved

ROWS = "r = Reshape(x, `[0, 24, 8]`)"
VOLUME = "v = Reshape(x, `[0, 2, 4, 4, 6]`)"
WHOLE = "m = Mul(x, `9.0`) i = Cast<to=7>(m)"
HEADS = "k = Tanh(x) v = Sin(x)"
GRID = "s = Slice(x, `[0]`, `[2]`, `[1]`) t = Transpose<perm=[0,2,3,1]>(s) g = Mul(t, `0.4`)"
TIMES = f"{ROWS} s = Slice(r, `[0]`, `[3]`, `[1]`) t = Transpose<perm=[1,0,2]>(s)"
BOXES = "r = Reshape(x, `[0, 24, 8]`) b, u = Split<axis=2>(r) s = Transpose<perm=[0,2,1]>(u)"
POINTWISE = "Abs Celu<alpha=2.0> Elu<alpha=0.5> Exp HardSigmoid HardSigmoid<alpha=0.3,beta=0.4> HardSwish LeakyRelu Neg"
POINTWISE += (
    " Reciprocal Relu Selu Sigmoid Sign Softplus Softsign Tanh Floor Ceil Round Sin Cos Atan Erf Dropout Identity"
)
REDUCTIONS = "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"

# Each is a graph, or that and its opset.
GRAPHS = [
    *(f"y = {operator}(x)" for operator in POINTWISE.split()),
    *(f"h = Sigmoid(x) y = {operator}(h)" for operator in ("Log", "Sqrt", "Tan", "Asin", "Acos", "ReduceLogSum")),
    *((f"y = {operator}(x)", 24) for operator in ("Gelu", 'Gelu<approximate="tanh">', "Mish", "Swish<alpha=2.0>")),
    *(f"y = Clip(x, {limits})" for limits in ("`0.0`, `6.0`", "`0.0`", ", `1.0`", "`-1.0`, `0.5`")),
    "m = ReduceMean<keepdims=0>(x) y = Clip(x, m, `1.0`)",
    *(f"y = PRelu(x, ~({shape}))" for shape in ("4, 1, 1", "1", "8")),
    *((f"y = {operator}<axis=2>(x)", opset) for operator in ("Softmax", "LogSoftmax") for opset in (11, 17)),
    # Arithmetic and logic
    *(f"y = {name}({pair})" for name in ("Add", "Sub", "Mul", "Div", "Max", "Min")
      for pair in ("x, +(4, 1, 8)", "`3.0`, x")),
    "c = Cos(x) h = Exp(c) p = Pow(h, x) s = Sum(p, x, ~(8)) y = Mean(s, x, h)",
    "m = ReduceMax<axes=[1]>(x) s = Shape(x) e = Expand(m, s) y = Sub(e, x)",
    *(f"h = Round(x) y = {name}({pair})" for name in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
      for pair in ("h, `1.0`", "`[0.0, 1, 2, 3, 0, 1, 2, 3]`, h")),
    *(f"a = Less(x, `1.0`) b = Greater(x, ~(8)) y = {name}(a, b)" for name in ("And", "Or", "Xor")),
    "a = Cast<to=9>(x) n = Not(a) b = Less(x, ~(6, 1)) c = Or(n, b) y = Where(c, x, ~(8))",
    "r = Round(x) h = Relu(r) d = Div(r, h) a = IsNaN(d) b = IsInf<detect_positive=0>(d) y = Or(a, b)",
    "y = Mod<fmod=1>(x, +(8))",
    # Integers
    *(f"{WHOLE} y = {step}" for step in (
        "Div(i, `[3, -3, 7, 1, 2, 49, -5, 6]`)", "Mod(i, `-3`)", "Mod(i, `7`)", "Mod<fmod=1>(i, `4`)", "Pow(i, `3`)",
        "ReduceMean<axes=[2]>(i)", "CastLike(x, i)",
    )),
    *(f"{WHOLE} n = Cast<to={code}>(i) k = Cast<to={code}>(`37`) y = Mul(n, k)" for code in (2, 3)),
    # Reductions
    *(f"y = Reduce{name}<axes={axes}>(x)"
      for name in REDUCTIONS for axes in ("[1]", "[-1, 2], keepdims=0")[: 1 + (name != "Prod")]),
    "y = ReduceSum<keepdims=0>(x, `[1, 3]`)",
    ("y = ReduceL1<noop_with_empty_axes=1>(x)", 18),
    *(f"y = Global{name}Pool(x)" for name in ("Average", "Max")),
    *(f"h = Round(x) y = {name}<axis=2, {more}>(h)"
      for name in ("ArgMax", "ArgMin") for more in ("keepdims=0", "select_last_index=1")),
    *(f"y = CumSum{settings}(x, `-2`)" for settings in ("", "<exclusive=1>", "<exclusive=1, reverse=1>")),
    # Windows
    "y = Conv<pads=[1,0,1,2], strides=[2,1], dilations=[1,2], group=2>(x, ~(4, 2, 3, 3), ~(4))",
    f'{ROWS} y = Conv<auto_pad="SAME_LOWER", strides=[2]>(r, ~(2, 24, 3))',
    *(f"y = ConvTranspose<strides=[2,2], {more}>(x, ~(4, 2, 3, 3))" for more in (
        "pads=[1,1,1,0], output_padding=[1,0]", 'auto_pad="SAME_UPPER"', "output_shape=[12,16]", "output_shape=[14,17]",
    )),
    *(graph for name in ("MaxPool", "AveragePool") for graph in (
        f"y = {name}<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,1]>(x)",
        f"y = {name}<kernel_shape=[3,2], strides=[2,3], ceil_mode=1>(x)",
        f"y = {name}<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>(x)",
        f"{ROWS} y = {name}<kernel_shape=[3], strides=[2], pads=[1,1]>(r)",
        f'{VOLUME} y = {name}<kernel_shape=[2,3,2], strides=[1,2,2], auto_pad="SAME_UPPER">(v)',
    )),
    "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
    "w = Pad(~(2, 4, 1, 1), `[0, 0, 1, 1, 0, 0, 1, 1]`) y = Conv(x, w)",
    # Normalisation
    "y = BatchNormalization<epsilon=0.1>(x, ~(4), ~(4), ~(4), +(4))",
    "w, a, b = BatchNormalization<training_mode=1>(~(1, 2, 4), ~(2), ~(2), ~(2), +(2))"
    " k = Reshape(w, `[2, 4, 1, 1]`) y = Conv(x, k)",
    "y = InstanceNormalization<epsilon=0.1>(x, ~(4), ~(4))",
    ("y = GroupNormalization<num_groups=2>(x, ~(4), ~(4))", 21),
    "y = LayerNormalization<axis=2, epsilon=0.1>(x, ~(6, 8), ~(6, 8))",
    "y = LayerNormalization<axis=2>(x, ~(8), x)",
    ("y = RMSNormalization<axis=2, epsilon=0.1>(x, ~(6, 8))", 23),
    *(f"y = LpNormalization<axis=1, p={p}>(x)" for p in (1, 2)),
    "y = LRN<size=3, alpha=0.5, beta=0.6, bias=2.0>(x)",
    # Products
    "f = Flatten(x) y = Gemm<alpha=0.5, beta=2.0, transB=1>(f, ~(3, 192), ~(3))",
    "f = Flatten<axis=3>(x) y = Gemm<alpha=0.5, beta=2.0, transA=1>(f, f, ~(8, 1))",
    *(f"y = MatMul({pair})" for pair in ("x, ~(8, 3)", "x, ~(8)", "~(6), x", "~(4, 2, 6), x")),
    'y = Einsum<equation="nchw,cwk->knh">(x, ~(4, 8, 3))',
    'y = Einsum<equation="nchw,nchv->ncvw">(x, x)',
    'y = Einsum<equation="dbca">(x)',
    *((f"{HEADS} y = Attention{call}", 23) for call in (
        "(x, k, v)", "<scale=0.2>(x, k, v, ~(6, 6))", "<is_causal=1>(x, k, v)",
    )),
    (f"{HEADS} r = Slice(x, `[0]`, `[6]`, `[3]`) m = Less(r, `3.0`) y = Attention(x, k, v, m)", 23),
    (f"{ROWS} k, v = Split<axis=2, num_outputs=2>(r) y = Attention<q_num_heads=4, kv_num_heads=2>(r, k, v)", 23),
    # Moving
    "s = Shape(x) n = Gather(s, `0`) u = Unsqueeze(n, `[0]`) t = Concat<axis=0>(u, `[-1, 3]`) y = Reshape(x, t)",
    "u = Unsqueeze(x, `[2, -1]`) s = Squeeze(u, `[2]`) y = Transpose(s)",
    "h = Tanh(x) y = Concat<axis=-1>(x, h)",
    "p, y = Split<axis=3>(x, `[3, 5]`)",
    "y = Slice(x, `[1, -99]`, `[99, -99]`, `[2, 3]`, `[2, -1]`)",
    "h = Slice(x, `[1]`, `[-1]`, `[2]`) y = Slice(h, `[-1]`, `[1]`, `[3]`, `[-3]`)",
    "m = ReduceMax<axes=[1]>(x) e = Expand(m, `[3, 1, 1]`) y = Tile(e, `[1, 1, 2, 1]`)",
    *((f'y = Pad<mode="{mode}">(x, `[0, 0, 1, 2, 0, 0, 2, 0]`, `3.0`)', 19)
      for mode in ("constant", "edge", "reflect", "wrap")),
    'y = Pad<mode="edge">(x, `[0, 0, 1, -1, 0, 0, -2, 1]`)',
    *(f'y = DepthToSpace<blocksize=2, mode="{mode}">(x)' for mode in ("DCR", "CRD")),
    "y = SpaceToDepth<blocksize=2>(x)",
    *(f"y = Trilu<upper={upper}>(x, `1`)" for upper in (0, 1)),
    "s = SplitToSequence<axis=3>(x, `3`) a = SequenceAt(s, `-1`) b = SequenceAt(s, `0`) y = Concat<axis=3>(a, b)",
    "h = Tanh(x) s = SequenceConstruct(x, h) y = ConcatFromSequence<axis=2, new_axis=1>(s)",
    "s = Size(x) c = Greater(s, `0`) y = If<then_branch=a () => (float[] p) { p = Tanh(x) },"
    " else_branch=b () => (float[] q) { q = Exp(x) }>(c)",
    "r = Range(`1.0`, `4.9`, `0.5`) c = ConstantOfShape<value=float[1] {2}>(`[6, 1]`)"
    " k = Constant<value_float=3.0>() y = Sum(x, r, c, k)",
    # Resizing
    *(f'y = Resize<mode="{mode}", coordinate_transformation_mode="{grid}">(x, , `[1.0, 1, 1.5, 0.75]`)'
      for mode in ("nearest", "linear", "cubic") for grid in ("half_pixel", "asymmetric", "align_corners")),
    *(f'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="{rounding}">'
      '(x, , `[1.0, 1, 0.333333333, 0.8]`)'
      for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
    ('y = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel", axes=[2,3]>'
     '(x, , , `[1, 11]`)', 18),
    f'{ROWS} y = Resize<mode="linear">(r, , `[1.0, 1, 1.7]`)',
    f'{VOLUME} y = Resize<mode="linear">(v, , `[1.0, 1, 2, 0.5, 1.5]`)',
    ("y = Resize(x, `[1.0, 1, 0.6, 1.5]`)", 10),
    ('y = Upsample<mode="linear">(x, `[1.0, 1, 2, 2]`)', 9),
    *(f'{GRID} y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned}>(x, g)'
      for mode in ("bilinear", "nearest", "bicubic")
      for padding, aligned in (("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1))),
    # Indices
    *(f"y = Gather<axis=3>(x, `{indices}`)" for indices in ("-1", "[[5, 6], [-1, 0]]", [7, 2, 4] * 30)),
    "i = ArgMax<axis=1>(x) y = Gather(~(4, 3), i)",
    *(f"v, i = TopK<axis=2, largest={largest}>(x, `[3]`) g = GatherElements<axis=2>(x, i) f = Cast<to=1>(i)"
    " y = Sum(v, g, f)" for largest in (0, 1)),
    "f = Flatten<axis=2>(x) i = ArgMax<axis=1>(f) y = GatherND<batch_dims=1>(f, i)",
    "y = GatherND(x, `[[0, 3], [-1, 1]]`)",
    *(f'y = ScatterND<reduction="{how}">(x, `[[0, 1], [-1, 2]]`, ~(2, 6, 8))' for how in ("none", "add", "mul")),
    *(f'v, i = TopK(x, `[2]`) n = Neg(v) y = ScatterElements<axis=3, reduction="{how}">(x, i, n)'
      for how in ("none", "add")),
    ("v, i = TopK(x, `[2]`) n = Neg(v) y = Scatter<axis=3>(x, i, n)", 10),
    f"{BOXES} y = NonMaxSuppression(b, s, `[9]`, `[0.2]`, `[0.5]`)",
    f"{BOXES} a = Abs(b) n = NonMaxSuppression<center_point_box=1>(a, s, `[30]`, `[0.1]`)"
    " i = Gather<axis=1>(n, `[0, 2]`) y = GatherND(b, i)",
    # Sequences
    *(f'{TIMES} {outputs} = LSTM<hidden_size=2, direction="bidirectional">(t, ~(2, 8, 8), ~(2, 8, 2), ~(2, 16))'
      for outputs in ("y", "a, y", "a, b, y")),
    *(f'{TIMES} h = Slice(t, `[0, 0]`, `[1, 2]`, `[0, 2]`)'
    f' y = GRU<hidden_size=2, {more}>(t, ~(1, 6, 8), ~(1, 6, 2), ~(1, 12), , h)'
      for more in ("linear_before_reset=1", 'direction="reverse"')),
]  # fmt: skip
CASES = [graph if isinstance(graph, tuple) else (graph, 17) for graph in GRAPHS]
cases = pytest.mark.parametrize(("body", "opset"), CASES, ids=[re.findall(r"= (\w+)", body)[-1] for body, _ in CASES])


@cases
def test_an_operator_gives_onnx_runtimes_values_at_another_batch_and_when_written_again(body, opset, tmp_path):
    from pycaffe_lite.onnx.writer import write_onnx

    (net, path), x = load(body, tmp_path, opset=opset), noise(2, *IMAGE)
    write_onnx(net, tmp_path / "again.onnx")
    wanted = on_runtime(path, x)
    assert_close(on_net(net, x), wanted, 2e-5)
    assert_close(on_runtime(tmp_path / "again.onnx", x), wanted, 2e-5)


@cases
def test_an_operator_gives_the_same_on_weights(body, opset, tmp_path):
    model, x = model_of(body, opset=opset), noise(2, *IMAGE)
    wanted = on_runtime(saved(model, tmp_path), x)
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "x"))
    net = caffe.load(saved(model, tmp_path))
    assert [layer.type for layer in net.layers] == ["Parameter"] or "Sequence" in body
    assert_close(net.forward()["y"], wanted, 2e-5)


def test_every_operator_is_in_a_graph_above():
    from pycaffe_lite.onnx.operators.builder import READERS
    from pycaffe_lite.onnx.operators.constants import CONSTANTS

    quantized = {name for name, reader in READERS.items() if reader.__module__.endswith(".quantized")}  # tested apart
    assert {*READERS, *CONSTANTS} - quantized <= {name for body, _ in CASES for name in re.findall(r"= (\w+)", body)}


def test_a_pad_may_cut_into_the_pad_at_the_other_end(tmp_path):
    net, _ = load("y = Pad(x, `[0, -3, 0, 2]`, `5.0`)", tmp_path, "1,2")
    assert on_net(net, noise(1, 2)).tolist() == [[5]]


def test_a_query_that_may_see_no_key_gives_zeros(tmp_path):
    net, _ = load("y = Attention(x, x, x, `[[True, False], [False, False]]`)", tmp_path, "1,1,2,3", 23)
    x = noise(1, 1, 2, 3)
    assert_close(on_net(net, x)[0, 0], [x[0, 0, 0], np.zeros(3)])


def test_a_sliding_window_limits_the_keys(tmp_path):
    net, _ = load("y = Attention<left_window_size=1, right_window_size=0, scale=0.0>(x, x, x)", tmp_path, "1,1,3,1", 25)
    assert_close(on_net(net, np.float32([2, 4, 8]).reshape(1, 1, 3, 1)).ravel(), [2, 3, 6])


def test_volumes_are_sampled_and_scatters_keep_extremes(tmp_path):
    grid = "g = Mul(~(1, 2, 3, 2, 3), `1.3`) s = GridSample(x, g) y = ScatterND"
    for how in "max", "min":
        net, path = load(f'{grid}<reduction="{how}">(s, `[[0, 1], [0, 1]]`, ~(2, 2, 3, 2))', tmp_path, "1,2,3,4,5", 20)
        assert_close(on_net(net, x := noise(1, 2, 3, 4, 5)), on_runtime(path, x))


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_sequence_may_have_its_batch_first(kind, tmp_path):
    """ONNX Runtime lacks this layout, so it runs the transposed graph."""
    weights = "~(1, 8, 5), ~(1, 8, 2)" if kind == "LSTM" else "~(1, 6, 5), ~(1, 6, 2)"
    net, _ = load(f"y = {kind}<hidden_size=2, layout=1>(x, {weights})", tmp_path, "N,3,5")
    body = f"t = Transpose<perm=[1,0,2]>(x) h = {kind}<hidden_size=2>(t, {weights}) y = Transpose<perm=[2,0,1,3]>(h)"
    assert_close(on_net(net, x := noise(2, 3, 5)), on_runtime(saved(model_of(body, "N,3,5"), tmp_path), x))
