"""The ncnn reader and writer. Where the ncnn package is installed, it is a second judge."""

import runpy
import struct
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.reader import read_ncnn
from pycaffe_lite.ncnn.writer import write_ncnn
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

ROOT = Path(__file__).parents[2]
CONVOLUTION = "Input in 0 1 x 0=2 1=2 2=3", "Convolution conv 1 1 x y 0=1 1=1 5=1 6=3"
BIAS = struct.pack("<f", 0.5)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*lines, weights=b""):
    Path("a.param").write_text(
        "\n".join(["7767517", f"{len(lines)} {sum(int(x.split()[3]) for x in lines)}", *lines, ""])
    )
    Path("a.bin").write_bytes(weights)
    return "a.param", "a.bin"


def judge(net, path):
    pytest.importorskip("ncnn")
    assert runpy.run_path(ROOT / "tools" / "check_ncnn.py")["compare"](net, Path(path)) < 1e-4


@pytest.mark.parametrize(
    "stored",
    [
        struct.pack("<I3f", 0, 1, -2, 3),
        struct.pack("<I3f", 0x0002C056, 1, -2, 3),
        struct.pack("<I3e2x", 0x01306B47, 1, -2, 3),
        struct.pack("<I256f3Bx", 1, *range(-9, 247), 10, 7, 12),
    ],
    ids=["float32", "tagged", "float16", "table"],
)
def test_every_storage_gives_the_same_weights(rng, stored):
    x = rng.standard_normal((1, 3, 2, 2))
    assert_close(
        caffe.load(*save(*CONVOLUTION, weights=stored + BIAS)).forward(x=x)["y"],
        x[:, :1] - 2 * x[:, 1:2] + 3 * x[:, 2:] + 0.5,
    )


def test_int8_quantises_the_input(rng):
    weights = struct.pack("<I3bx3f", 0x000D4B38, 10, -20, 30, 0.5, 10, 4)
    x = rng.standard_normal((1, 3, 2, 2))
    y = caffe.load(*save(CONVOLUTION[0], CONVOLUTION[1] + " 8=2", weights=weights)).forward(x=x)["y"]
    assert_close(y[0, 0], np.tensordot([1, -2, 3], np.round(4 * x[0]) / 4, 1) + 0.5)


def test_a_file_as_people_save_it_loads_and_takes_a_batch():
    text = "\ufeff7767517\r\n\r\n2 2\r\nInput\tin 0 1 é\r\nClip c 1 1 é y 0=.5 1=2.f -23330=2,1,1\r\n"
    Path("a b.param").write_bytes(text.encode())
    net = caffe.load("a b.param", input_shape=(2, 2))
    assert net.forward(é=np.array([[0, 1], [3, 2]]))["y"].tolist() == [[0.5, 1], [2, 2]]


def test_an_input_without_a_size_gets_one_that_fits():
    save("Input in 0 1 x", "Convolution c 1 1 x h 0=2 1=1 3=8 6=2", "InnerProduct f 1 1 h y 0=1 2=3200")
    assert caffe.load("a.param").blobs["x"].shape == (1, 1, 320, 320)


@pytest.mark.parametrize(
    ("lines", "weights", "message"),
    [
        (CONVOLUTION, bytes(18), "'conv'.*needs 4 bytes from byte 16 on, but a.bin has only 18"),
        (CONVOLUTION, bytes(24), "24 bytes, but .* 'conv', take 20"),
        (CONVOLUTION, b"7767517\n", "graph .*, not its weights"),
        (
            ["Input in 0 1 x", "Fold a 1 1 x h", "Fancy b 1 1 h g", "ReLU c 1 1 g y 7=1"],
            b"",
            "Fold.*param:4.*Fancy.*key 7",
        ),
        (["Input in 0 1 x", "ReLU a 1 1 z y"], b"", "param:4.*no earlier layer writes its input 'z'"),
        (["Input in 0 1 x", "Slice a 1 1 x y -23300=2,1"], b"", "declares 2 values, but has 1"),
        (["Input in 0 1 x", "Padding a 1 1 x y 0=-1"], b"", "negative or too large"),
    ],
)
def test_faults_are_named(lines, weights, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.load(*save(*lines, weights=weights))


def test_a_prototxt_is_called_what_it_is():
    Path("a.param").write_text(inputs_text(x=[1]))
    with pytest.raises(caffe.CaffeError, match="looks like a prototxt"):
        caffe.load("a.param")


def test_a_loaded_model_can_be_fine_tuned(rng):
    lines = CONVOLUTION[0], CONVOLUTION[1] + " 9=2 -23310=1,0.5"
    model, _ = read_ncnn(*save(*lines, weights=struct.pack("<I3f", 0, 1, -2, 3) + BIAS), input_shape=(8, 3, 2, 2))
    model.layer.add(name="target", type="Input", top=["t"], input_param={"shape": [{"dim": [8, 1, 2, 2]}]})
    model.layer.add(name="loss", type="EuclideanLoss", bottom=["y", "t"], top=["loss"])
    caffe.load("a.param", "a.bin").save("start.caffemodel")
    solver = caffe.SGDSolver(net=model, base_lr=0.1, momentum=0.9)
    solver.net.copy_from("start.caffemodel")
    solver.net.blobs["x"].data[...] = x = rng.random((8, 3, 2, 2))
    solver.net.blobs["t"].data[...] = x.sum(1, keepdims=True)
    solver.step(200)
    solver.net.save("tuned.caffemodel")
    assert_close(caffe.load("a.param", "tuned.caffemodel").params["conv"][0].data.ravel(), [1, 1, 1], 1e-2)


IMAGE, MATRIX = "0=7 1=6 2=4", "0=8 1=5"
# The input's size, a line, and its arrays' lengths, which are negative if they are tagged.
LINES = [
    (IMAGE, "Convolution 1 0=2 1=2 11=3 3=2 4=-234 6=48 9=6 -23310=2,0.2,0.4", [-48]),
    (IMAGE, "Deconvolution 1 0=2 1=3 3=2 4=-233 20=14 21=12 6=72", [-72]),
    (IMAGE, "DeconvolutionDepthWise 1 0=6 1=3 3=2 4=1 15=0 18=1 6=108 7=2", [-108]),
    (IMAGE, "Pooling 1 0=0 1=2 2=3 3=1", []),
    (IMAGE, "Pooling 1 0=1 1=3 2=2 3=1 14=0 6=1", []),
    (IMAGE, "Pooling 1 0=1 1=3 2=2 3=1 15=0", []),
    (IMAGE, "InstanceNorm 1 0=4", [4, 4]),
    (IMAGE, "GroupNorm 1 0=2 1=4", [4, 4]),
    (IMAGE, "LayerNorm 1 0=42", [42, 42]),
    (IMAGE, "Normalize 1 3=4 4=1", [4]),
    (IMAGE, "Interp 1 0=3 1=1.5 2=2.5", []),
    (IMAGE, "Interp 1 0=1 1=1.5 2=2.5", []),
    (IMAGE, "Reshape 1 0=0 1=-1", []),
    (IMAGE, "Crop 1 -23309=2,1,-3 -23310=2,-1,2147483647 -23311=2,0,-1", []),
    (IMAGE, "Padding 1 0=1 3=2 4=2 7=1 8=2", []),
    (IMAGE, "ExpandDims 1 -23303=1,1", []),
    (IMAGE, "MatMul 2 0=1", []),
    ("0=7 1=1 2=4", "Squeeze 1 -23303=1,1", []),
    ("0=2 1=3 11=4 2=5", "Permute 1 0=14", []),
    (MATRIX, "InnerProduct 1 0=3 1=1 2=24", [-24, 3]),
    (MATRIX, "LayerNorm 1 0=8", [8, 8]),
    (MATRIX, "Gemm 1 3=1 5=1 6=1 8=3 9=8 10=4", [-24, -3]),
    (MATRIX, "Gemm 2 0=2.0 1=0.5 3=1 6=1 7=5 8=5 10=1 14=1", [-5]),
    (MATRIX, "MultiHeadAttention 1 0=8 1=2 2=64", [-64, 8] * 4),
    *((MATRIX, f"UnaryOp 1 0={number}", []) for number in range(20)),
    ("0=4 1=3 2=14", "YoloDetectionOutput 1 0=2 1=2 2=0.3 -23304=4,1.0,1.5,0.5,0.7", []),
    (
        "0=4 1=3 2=14",
        "Yolov3DetectionOutput 1 0=2 1=2 2=0.4 -23304=4,9.0,8.0,5.0,7.0 -23305=2,1065353216,0 -23306=1,8.4",
        [],
    ),
    (MATRIX, "LSTM 1 0=3 1=192 2=2", [-192, -24, -72]),
    (MATRIX, "Einsum 2 -23300=9,105,107,44,106,107,45,62,105,106", []),
]


@pytest.mark.parametrize(("size", "line", "arrays"), LINES, ids=[line for _, line, _ in LINES])
def test_layers_compute_what_ncnn_does_and_are_written_back(rng, size, line, arrays):
    kind, count, settings = line.split(" ", 2)
    names = "ab"[: int(count)]
    weights = b"".join(bytes(4 * (n < 0)) + rng.standard_normal(abs(n), np.float32).tobytes() for n in arrays)
    lines = *(f"Input {name} 0 1 {name} {size}" for name in names), f"{kind} l {count} 1 {' '.join(names)} y {settings}"
    judge(net := caffe.load(*save(*lines, weights=weights)), "a.param")
    if kind not in ("LSTM", "Einsum"):
        write_ncnn(net, "b.param")
        judge(net, "b.param")


def pooling(method, kernel, stride, pad, more=""):
    return "Pooling", f"pooling_param {{ pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad} {more} }}"


LAYERS = [
    *(
        pooling(m, *window)
        for m in ("MAX", "AVE")
        for window in [(3, 2, 1), (3, 2, 0), (2, 2, 1), (3, 3, 2), (4, 3, 1)]
    ),
    pooling("AVE", 3, 2, 1, "round_mode: FLOOR"),
    pooling("AVE", 2, 2, 1, "divisor: IMAGE"),
    pooling("AVE", 3, 2, 0, "same_pad: SAME_START divisor: IMAGE"),
    ("Pooling", "pooling_param { global_pooling: true }"),
    ("Convolution", "convolution_param { num_output: 6 group: 2 kernel_size: [3, 1] dilation: 2 pad: [1, 0] }"),
    ("Deconvolution", "convolution_param { num_output: 6 group: 2 kernel_size: 3 stride: 2 pad: 1 }"),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }"),
    ("Scale", "scale_param { axis: 2 bias_term: true }"),
    ("BatchNorm", ""),
    ("Bias", ""),
    ("ReLU6", ""),
    ("Dropout", ""),
    ("Swish", "swish_param { beta: 2 }"),
    ("Tile", "tile_param { tiles: 2 }"),
    ("Flatten", "flatten_param { axis: 2 }"),
    ("Reduction", "reduction_param { axis: 2 operation: SUMSQ }"),
    ("Interp", "interp_param { zoom_factor: 2 }"),
    ("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
]


@pytest.mark.parametrize("judged_by_ncnn", [False, True])
@pytest.mark.parametrize(("kind", "settings"), LAYERS)
def test_written_layers_give_the_same_values(rng, kind, settings, judged_by_ncnn):
    text = layer_text("h", "PReLU", "x") + layer_text("relu", "Power", "h", "h", "power_param { shift: -0.5 }")
    net = net_of(
        inputs_text(x=(1, 4, 7, 8))
        + text
        + layer_text("y", kind, "h", settings=settings)
        + layer_text("z", "TanH", "h")
    )
    randomize(net, rng)
    write_ncnn(net, "a.param")
    if judged_by_ncnn:
        judge(net, "a.param")
        return
    x = rng.standard_normal((1, 4, 7, 8))
    got, want = caffe.load("a.param", "a.bin").forward(x=x), net.forward(x=x)
    assert got.keys() == want.keys()
    assert_close(got["y"], want["y"])


def test_half_stores_float16_and_refuses_weights_beyond_it():
    net = caffe.load(*save(*CONVOLUTION, weights=struct.pack("<I3f", 0, 1, -2, 3) + BIAS))
    write_ncnn(net, "b.param", half=True)
    assert Path("b.bin").read_bytes() == struct.pack("<I3e2x", 0x01306B47, 1, -2, 3) + BIAS
    net.params["conv"][0].data[...] = 1e5
    with pytest.raises(caffe.CaffeError, match="too large for float16"):
        write_ncnn(net, "c.param", half=True)


def test_all_that_ncnn_lacks_is_listed_and_nothing_is_written():
    text = layer_text("a", "ArgMax", "x") + layer_text("b", "Softmax", "a", settings="softmax_param { axis: 0 }")
    with pytest.raises(caffe.CaffeError, match=r"(?s)ArgMax.*'a'.*batch.*'b'"):
        write_ncnn(net_of(inputs_text(x=(1, 3)) + text), "a.param")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "shapes", "last"),
    [
        ("Proposal p 3 2 a b c y z 2=200 3=40 4=0.3", [(18, 9, 11), (36, 9, 11)], [144, 176, 1.5]),
        # No bin's edge is a whole number: there, ncnn's build gives 8 / 2 as just under 4, and takes a pixel more.
        ("ROIPooling p 2 1 a b y 0=2 1=3 2=0.25", [(4, 9, 11)], [3, 6, 37, 30]),
        ("PSROIPooling p 2 1 a b y 0=2 1=2 2=0.25 3=3", [(12, 9, 11)], [3, 6, 33, 26]),
    ],
)
def test_region_layers_agree_with_ncnn(rng, line, shapes, last):
    ncnn = pytest.importorskip("ncnn")
    inputs = dict(zip("abc", [*(rng.random(shape, np.float32) - 0.5 for shape in shapes), np.float32(last)]))
    sizes = {name: " ".join(f"{i}={size}" for i, size in enumerate(a.shape[::-1])) for name, a in inputs.items()}
    files = save(*(f"Input {name} 0 1 {name} {size}" for name, size in sizes.items()), line)
    ours = caffe.load(*files).forward(**{name: array[None] for name, array in inputs.items()})
    with ncnn.Net() as theirs:
        theirs.opt.use_fp16_storage = theirs.opt.use_bf16_storage = False
        theirs.load_param(files[0])
        theirs.load_model(files[1])
        with theirs.create_extractor() as extractor:
            for name, array in inputs.items():
                extractor.input(name, ncnn.Mat(array).clone())
            for name, array in ours.items():
                assert_close(array[0], np.array(extractor.extract(name)[1]))
