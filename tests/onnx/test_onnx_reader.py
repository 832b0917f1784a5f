"""The ONNX reader, judged by ONNX Runtime."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

WEIGHTS = {"w": (4, 4, 3, 3), "b": (4,), "v": (4,), "m": (8, 3), "c": (4, 1, 1), "grid": (6, 8)}
NUMBERS = {"zero": 0, "two": 2, "axes": [2, 3], "rest": [-1], "first": [0], "ends": [9, -1], "steps": [2, 3]}
NUMBERS |= {"pads": [0, 0, 1, -1, 0, 0, 2, 1], "size": [2, 4, 9, 5]}
GRAPHS = [
    "h = Conv<pads=[1,0,1,2], strides=[2,1]>(x, w, b) n = BatchNormalization(h, b, b, b, v) y = Relu(n)",
    'h = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w) r = Relu(h) y = Add(h, r)',
    "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w, b)",
    "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
    "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    "h = GlobalAveragePool(x) g = HardSigmoid(h) y = Mul(g, x)",
    "s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, first) t = Concat<axis=0>(u, rest) y = Reshape(x, t)",
    "h = Sub(x, c) k = Div(h, v4) l = Mul(k, grid) y = Sub(c, l)",
    "low = Constant<value_float=0.0>() high = Constant<value_float=6.0>() h = Exp(x) y = Clip(h, low, high)",
    "h = MatMul(x, m) y = Transpose<perm=[0,3,1,2]>(h)",
    "p, q = Split<axis=1>(x) y = Erf(q)",
    "y = Slice(x, axes, ends, axes, steps)",
    'y = Pad<mode="edge">(x, pads)',
    'y = Resize<mode="linear">(x, , , size)',
    "y = Resize(x, , , size)",
    'h = DepthToSpace<blocksize=2, mode="CRD">(x) y = SpaceToDepth<blocksize=2>(h)',
    "h = InstanceNormalization(x, v, b) y = PRelu(h, c)",
    "h = ReduceL2<axes=[1]>(x) k = Gather<axis=2>(h, two) y = LogSoftmax(k)",
    "y = Identity(x)",
]


def model_of(body, shape="N,4,6,8"):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g (float[{shape}] x) => (y) {{ {body} }}')
    rng = np.random.default_rng(0)
    arrays = {name: rng.uniform(0.5 if name == "v" else -1, 1, size).astype("f") for name, size in WEIGHTS.items()}
    arrays |= {"v4": arrays["v"].reshape(4, 1, 1)} | {name: np.int64(value) for name, value in NUMBERS.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("body", GRAPHS)
def test_a_graph_and_its_caffe_files_give_onnx_runtimes_values(body, rng):
    onnx.save(model_of(body), "a.onnx")
    x = rng.standard_normal((2, 4, 6, 8), np.float32)
    (wanted,) = runtime.InferenceSession("a.onnx").run(None, {"x": x})
    for files in ["a.onnx"], caffe.convert("a.onnx", output="a.prototxt", input_shape=x.shape).files:
        net = caffe.load(*files, input_shape=x.shape)
        assert (net.inputs, net.outputs) == (["x"], ["y"])
        assert_close(net.forward(x=x)["y"], wanted)


def test_external_data_is_read_from_the_models_folder_only():
    Path("model").mkdir()
    model = model_of("y = Conv(x, w)")
    wanted = onnx.numpy_helper.to_array(model.graph.initializer[0])
    onnx.save(model, "model/a.onnx", save_as_external_data=True, location="data", size_threshold=0)
    assert_close(caffe.load("model/a.onnx").params["y"][0].data, wanted)

    Path("model/data").rename("data")
    model = onnx.load("model/a.onnx", load_external_data=False)
    for location in "../data", str(Path("data").resolve()):
        for tensor in model.graph.initializer:
            next(entry for entry in tensor.external_data if entry.key == "location").value = location
        Path("model/a.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(caffe.CaffeError, match="outside the model's folder"):
            caffe.load("model/a.onnx")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of("h = NonZero(x) y = Det(h)"), r"NonZero \(1\), Det \(1\)"),
        (model_of("y = Relu(x)", "N,4,H,W"), "input-shape"),
        (model_of("y = Conv(x, w)", "1,3,6,8"), r"node 'y' \(Conv\).*takes weights"),
        (model_of("y = Conv(x, x)"), "must be constant"),
        (model_of("p, y = MaxPool<kernel_shape=[1,1]>(x)"), r"output 'y' of node 'p' \(MaxPool\) is not supported"),
        (model_of("y = Gather<axis=1>(x, size)"), "indices must be from -4 to 3"),
        (model_of("i = Cast<to=7>(x) n = Constant<value_int=16777217>() y = Add(i, n)"), "count exactly"),
        (
            model_of(
                "s = Constant<value_floats=[1.0,1.0,0.6,1.0]>()"
                ' y = Resize<coordinate_transformation_mode="align_corners">(x, , s)'
            ),
            "runtimes disagree",
        ),
        (model_of("s = Constant<value_ints=[99999, 99999, 99999]>() y = ConstantOfShape(s)"), "this constant"),
    ],
)
def test_refusals_say_why(model, message):
    onnx.save(model, "a.onnx")
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.load("a.onnx")


def save_with_inputs(inputs):
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => (y) {{ y = Neg(x) }}'
    onnx.save(onnx.parser.parse_model(text), "a.onnx")


@pytest.mark.parametrize("second", ["float x", "float[N, 3] x", "int64[N, 2] x"])
def test_different_inputs_of_one_name_are_refused(second):
    save_with_inputs(f"float[N, 2] x, {second}")
    with pytest.raises(caffe.CaffeError, match="two different inputs are named 'x'"):
        caffe.load("a.onnx")


def test_an_input_that_is_listed_twice_is_one_input():
    save_with_inputs("float[N, M] x, float[N, M] x")
    assert caffe.load("a.onnx", input_shape=(1, 2)).forward(x=np.float32([[1, 2]]))["y"].tolist() == [[-1, -2]]


def test_local_functions_sparse_weights_and_scalar_inputs_are_read():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "own": 1]> g (float[2] x, float gain) => (y) {
            h = own.Twice(x) m = Mul(h, gain) y = Add(m, w)
        }
        <domain: "own", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }""")
    values, indices = onnx.numpy_helper.from_array(np.float32([5]), "w"), onnx.numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    onnx.save(model, "a.onnx")
    assert caffe.load("a.onnx").forward(x=np.float32([1, 2]), gain=np.float32(3))["y"].tolist() == [6, 17]


def test_pytorch_aligns_corners_with_the_whole_size(rng):
    settings = 'mode="linear", coordinate_transformation_mode="align_corners"'
    model = model_of(f"s = Constant<value_floats=[1.0,1.0,0.6,0.6]>() y = Resize<{settings}>(x, , s)")
    model.producer_name = "pytorch"
    onnx.save(model, "a.onnx")
    x = rng.standard_normal((1, 4, 6, 8), np.float32)
    assert_close(caffe.load("a.onnx").forward(x=x)["y"], runtime.InferenceSession("a.onnx").run(None, {"x": x})[0])
