"""Quantised ONNX files, written and read. ONNX Runtime is the judge, and its quantiser makes the files to read."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.interchange.comparison import compare
from pycaffe_lite.interchange.format_table import Written
from pycaffe_lite.interchange.rewrites.parts import assemble, take_apart
from pycaffe_lite.onnx.operators.builder import READERS
from tests.helpers import net_of, randomize
from tests.interchange.test_quantization import PRODUCTS, TEXT, pictures
from tests.onnx.graphs import layer_types, model_of, noise, on_net, on_runtime, onnx, runtime, saved

tools = pytest.importorskip("onnxruntime.quantization")


def integer_products(net):
    return sum(bool(getattr(layer, "input_grid", None)) for layer in net.layers)


def assert_same_levels(got, wanted):
    """But for the few that a value on the edge of two levels has moved."""
    gaps = np.abs(got - wanted) / np.ptp(wanted)
    assert np.mean(gaps > 1e-5) < 0.03
    assert gaps.max() < 0.02


@pytest.fixture
def quantized(rng, request):
    net = net_of(TEXT)
    randomize(net, rng)
    net.params["norm"][0].data[...] -= 1
    return caffe.quantize(net, pictures(rng), symmetric=getattr(request, "param", False))


@pytest.mark.parametrize("quantized", [False, True], indirect=True)
def test_a_written_file_gives_the_same_on_the_runtime_and_read_back(quantized, rng, tmp_path):
    caffe.convert(quantized, output=(path := tmp_path / "q.onnx"))
    x = 3 * pictures(rng, 2)  # so that some values are clipped
    wanted = quantized.forward(data=x)["prob"]
    assert_same_levels(runtime.InferenceSession(path).run(None, {"data": x})[0], wanted)
    again = caffe.load(path, input_shape=x.shape)
    np.testing.assert_allclose(again.forward(data=x)["prob"], wanted, atol=1e-6)
    assert integer_products(again) == len(PRODUCTS)
    assert layer_types(again).count("FakeQuantize") == layer_types(quantized).count("FakeQuantize")


def test_a_written_file_holds_unsigned_weights_that_the_runtime_fuses(quantized, tmp_path):
    caffe.convert(quantized, output=(path := tmp_path / "q.onnx"))
    assert {each.data_type for each in onnx.load(path).graph.initializer if len(each.dims) > 1} == {
        onnx.TensorProto.UINT8
    }
    options = runtime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    runtime.InferenceSession(path, options)
    assert {"QLinearConv", "QGemm"} <= {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}


@pytest.mark.parametrize("fault", ["one flipped level", "bias", "weight scale"])
def test_the_check_allows_flipped_levels_and_catches_faults(quantized, fault):
    parts = {part.param.name: part for _, part in take_apart(quantized) if part}
    weight, bias = parts["left"].arrays[:] = [each.copy() for each in parts["left"].arrays]
    if fault == "bias":
        bias[...] = 0
    elif fault == "weight scale":
        weight *= 1.25
        parts["left"].param.weight_scale_param.scale[:] = 1.25 * quantized.layer_dict["left"].weight_steps
    else:
        parts["data_int8"].param.fake_quantize_param.scale *= 1.0002
    changed = assemble("changed", list(parts.values()))
    written = Written(lambda inputs, names: changed.forward(names, **inputs))
    if fault == "one flipped level":
        assert compare(quantized, written, 1e-5) > 1e-5
    else:
        with pytest.raises(caffe.CaffeError, match="more than its rounding explains"):
            compare(quantized, written, 1e-3)


FLOAT_MODEL = """
    a = Conv<pads=[1,1,1,1]>(x, ~(8,4,3,3), ~(8))  b = Relu(a)  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
    d = Conv<group=8, pads=[1,1,1,1]>(c, ~(8,1,3,3), ~(8))  e = Add(c, d)  f = Sigmoid(e)  g = Mul(e, f)
    h = LeakyRelu<alpha=0.1>(d)  i = Concat<axis=1>(g, h)  j = AveragePool<kernel_shape=[2,2]>(i)
    k = GlobalAveragePool(j)  l = Flatten(k)  m = Gemm<transB=1>(l, ~(12,16), ~(12))  n = MatMul(m, ~(12,10))
    o = Mul(n, `0.02`)  y = Softmax(o)
"""


class Samples(tools.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": noise(20, 4, 6, 8)}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(("data", "per_channel"), [("QUInt8", True), ("QInt8", True), ("QUInt8", False)])
def test_the_runtimes_own_quantised_models_run_on_integers(tmp_path, form, data, per_channel):
    model = model_of(FLOAT_MODEL)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", 10]))
    tools.quantize_static(
        saved(model, tmp_path), path := tmp_path / "q.onnx", Samples(), tools.QuantFormat[form],
        per_channel=per_channel, activation_type=tools.QuantType[data],
        reduce_range=True,  # or the judge's sums saturate on some processors
    )  # fmt: skip
    net, x = caffe.load(path), noise(9, 4, 6, 8)
    np.testing.assert_allclose(on_net(net, x), on_runtime(path, x), atol=1.01 / 255)
    assert integer_products(net) == 4
    assert "Function" not in layer_types(net)
    if (form, data) == ("QOperator", "QUInt8"):
        used = {node.op_type for node in onnx.load(path).graph.node}
        assert {name.rpartition(".")[2] for name in READERS if "QLinear" in name or "QGemm" in name} <= used


def with_types(body, folder, opset=19, shape="N,4,6,8"):
    """U(3) is a uint8 constant, and I(3) an int8 one."""
    for letter, code in ("U", onnx.TensorProto.UINT8), ("I", onnx.TensorProto.INT8):
        while f" {letter}(" in body:
            before, _, rest = body.partition(f" {letter}(")
            value, _, after = rest.partition(")")
            body = f"k{len(before)}{letter} = Cast<to={code}>(`{value}`) {before} k{len(before)}{letter}{after}"
    return saved(model_of(body, shape, opset), folder)


ROUNDED = "q = QuantizeLinear(x, `0.03`, I(-5))  r = DequantizeLinear(q, `0.03`, I(-5)) "


def weights(shape, scale, zero, axis=0):
    settings = f"`{scale}`, {zero})"
    return f"u = QuantizeLinear<axis={axis}>(~{shape}, {settings}  w = DequantizeLinear<axis={axis}>(u, {settings} "


@pytest.mark.parametrize(
    ("body", "products"),
    [
        (ROUNDED + weights((2, 4, 3, 3), [0.01, 0.004], "I([0, 0])") + "y = Conv(r, w, ~(2))", 1),
        (ROUNDED + weights((2, 8), [0.01, 0.004], "I([0, 0])") + "t = Transpose(w)  y = MatMul(r, t)", 1),
        (ROUNDED + weights((8, 2), [0.01, 0.02] * 4, f"I({[0] * 8})") + "y = MatMul(r, w)", 0),
        (ROUNDED + weights((2, 4, 3, 3), 0.004, "U(30)") + "y = Conv(r, w)", 0),
        (ROUNDED + weights((4, 2, 3, 3), 0.01, "I(0)") + "y = ConvTranspose(r, w)", 0),
        ("q = QuantizeLinear(x, `0.02`)  y = DequantizeLinear(q, `0.02`)", 0),
        ("q = QuantizeLinear(x, `0.02`, I(7))  y = Cast<to=1>(q)", 0),
        ("q = QuantizeLinear(x, `0.02`, I(7))  y = DequantizeLinear(q, `0.5`, I(-3))", 0),
        (ROUNDED + "c = Clip(q, I(-20), I(50))  y = DequantizeLinear(c, `0.03`, I(-5))", 0),
        (ROUNDED + "c = Clip(q, I(20), I(50))  y = DequantizeLinear(c, `0.03`, I(-5))", 0),
        (ROUNDED + "p = Pad(q, `[0,0,1,1,0,0,1,1]`, I(-5))  y = DequantizeLinear(p, `0.03`, I(-5))", 0),
        (ROUNDED + "p = QuantizeLinear(x, `0.1`, I(2))  c = Concat<axis=1>(p, q)  y = DequantizeLinear(c, `0.1`)", 0),
    ],
)  # fmt: skip
def test_other_spellings_match_the_runtime(tmp_path, body, products):
    path, x = with_types(body, tmp_path, shape="1,4,6,8"), noise(1, 4, 6, 8)
    net = caffe.load(path)
    np.testing.assert_allclose(on_net(net, x), on_runtime(path, x), atol=2e-5)
    assert integer_products(net) == products


def test_float_weights_between_rounded_blobs_stay_as_they_are(tmp_path):
    """ONNX Runtime quantises such weights by itself, if it recognises the pattern."""
    body = ROUNDED + "c = Conv(r, ~(2,4,3,3), ~(2))  p = QuantizeLinear(c, `0.1`)  y = DequantizeLinear(p, `0.1`)"
    net, x = caffe.load(with_types(body, tmp_path)), noise(20, 4, 6, 8)
    caffe.convert(net, output=(path := tmp_path / "q.onnx"))
    assert np.mean(runtime.InferenceSession(path).run(None, {"x": x})[0] != on_net(net, x)) < 0.002


def test_a_fixed_batch_can_be_changed(tmp_path):
    net = caffe.load(with_types(ROUNDED + "y = Relu(r)", tmp_path, shape="1,4,6,8"))
    x = noise(3, 4, 6, 8)
    np.testing.assert_allclose(on_net(net, x), on_runtime(with_types(ROUNDED + "y = Relu(r)", tmp_path), x), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = QuantizeLinear<output_dtype=22>(x, `0.1`)", "type int4"),
        ("y = QuantizeLinear<output_dtype=17>(x, `0.1`)", "type float8"),
        ("y = QuantizeLinear<output_dtype=5>(x, `0.1`)", "type int16"),
        ("y = QuantizeLinear<block_size=2>(x, +(1,2,6,8))", "blocked"),
        ("y = QuantizeLinear(x, +(4))", "a scale for each channel"),
        ("s = ReduceMax<keepdims=0>(x)  y = QuantizeLinear(x, s)", "scale must be constant"),
        ("y, s, z = DynamicQuantizeLinear(x)", "DynamicQuantizeLinear"),
    ],
)
def test_other_kinds_are_refused_by_name(tmp_path, body, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.load(with_types(body, tmp_path, opset=21))
