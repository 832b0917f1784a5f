"""Reading the two files, and choosing the input's size."""

import struct
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.reader import read_ncnn
from pycaffe_lite.ncnn.writer import write_ncnn
from tests.helpers import assert_close
from tests.ncnn.graphs import BIAS, CONVOLUTION, forward, input_line, save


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
        (["Input in 0 1 x 0=4", 'Reshape a 1 1 x y 6="+(0w)"'], b"", r"'a'.*'\+\(0w\)' has no value"),
        (["Input in 0 1 x 0=4", f'Reshape a 1 1 x y 6="{"1," * 200}4"'], b"", "longer than 255"),
        (["Input in 0 1 x 0=4", 'Reshape a 1 1 x y 6="1w"'], b"", "'1w' has no value"),
        (["Input in 0 1 x 0=4", "Reshape a 1 1 x y 0=2 1=2 12=0 13=0"], b"", "batch of several"),
    ],
)
def test_faults_are_named(lines, weights, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.load(*save(*lines, weights=weights))


def test_a_graph_from_before_the_magic_number_is_refused():
    Path("a.param").write_text("1 1\nInput in 0 1 x 3 2 2\n")
    with pytest.raises(caffe.CaffeError, match="before October 2017"):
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


def test_int8_rounds_float_weights_and_hands_whole_numbers_on():
    first, second = "Convolution a 1 1 x h 0=1 1=1 6=1 8=101", "Convolution b 1 1 h y 0=1 1=1 6=1 8=1"
    weights = struct.pack("<I4f", 0, 0.26, 10, 4, 5) + struct.pack("<I3f", 0, 1, 2, 5)
    net = caffe.load(*save(input_line("x", (1, 1, 2)), first, second, weights=weights))
    # 0.26 is 3 / 10, and the inputs are 3 / 4 and 127 / 4. Their products are 1.125 / 5 and 47.625 / 5.
    assert_close(net.forward(x=np.float32([[[[0.7, 40]]]]))["y"].ravel(), [1 / 5, 48 / 5])


def test_a_declared_size_gives_way_only_if_the_graph_does_not_fit_it():
    product = "InnerProduct f 1 1 x y 0=1 2=3072"
    assert caffe.load(save("Input in 0 1 x 0=5 1=5 2=3", product)[0]).blobs["x"].shape == (1, 3, 32, 32)
    assert caffe.load(save("Input in 0 1 x 0=0 1=0 2=12", "ReLU r 1 1 x y")[0]).blobs["x"].shape == (1, 12, 224, 224)


@pytest.mark.parametrize(
    ("shape", "line"),
    [
        ((3, 6), "Pooling l 1 1 x y 1=2"),
        ((3, 6), "LRN l 1 1 x y"),
        ((3, 6), "PixelShuffle l 1 1 x y"),
        ((2, 3, 4, 5), "Interp l 1 1 x y 0=1 1=2.0 2=2.0"),
        ((2, 3, 4, 5), "Convolution l 1 1 x y 0=1 1=1 6=2"),
        ((3, 2, 2), "Padding l 1 1 x y 0=5 4=2"),
    ],
)
def test_a_declared_size_is_kept_when_a_layer_does_not_support_it(shape, line):
    with pytest.raises(caffe.CaffeError, match="layer 'l'"):
        caffe.load(save(input_line("x", shape), line)[0])


def test_other_inputs_take_the_batch_of_the_one_that_is_given():
    save("Input a 0 1 a", input_line("b", [4]), "Concat c 2 1 a b y")
    assert caffe.load("a.param", input_shape=(3, 2)).blobs["y"].shape == (3, 6)


def test_a_layer_norm_keeps_its_weights_where_fine_tuned_files_have_them():
    assert list(caffe.load(save(input_line("x", (2, 3)), "LayerNorm norm 1 1 x y 0=3")[0]).params) == ["norm/scale"]


def test_a_noop_takes_results_out_of_the_outputs():
    save(input_line("x", [2]), "Split s 1 2 x a b", "Noop n 1 0 a")
    assert caffe.load("a.param").outputs == ["b"]


@pytest.mark.parametrize(
    ("line", "formula"),
    [
        ('Reshape l 1 1 x y 6="*(0w,0h),0c"', lambda x: x.reshape(2, -1)),
        ("Reshape l 1 1 x y 0=0 1=-1", lambda x: x.reshape(-1, x.shape[-1])),
        ("Slice l 1 2 x y z 1=1 -23302=1,-1", lambda x: x[:, :-1]),
        ("Slice l 1 2 x y z 1=1 -23300=2,-233,-233", lambda x: x[:, : x.shape[1] // 2]),
        ("Crop l 1 1 x y 9=0 10=-1 11=2", lambda x: x[..., :-1]),
        ("Crop l 1 1 x y 3=5 6=1 4=-233 5=-233", lambda x: x[..., :-1][..., :5]),
        ('Crop l 1 1 x y 19="//(0w,2)" 20="0w" 21="2"', lambda x: x[..., x.shape[-1] // 2 :]),
        ('Interp l 1 1 x y 0=1 9="*(0w,2)"', lambda x: x.repeat(2, -1)),
    ],
)
def test_sizes_follow_the_input_and_so_do_those_written_back(rng, line, formula):
    write_ncnn(net := caffe.load(save(input_line("x", (2, 3, 4)), line)[0]), "b.param")
    x = rng.standard_normal((3, 2, 7, 9))
    for each in net, caffe.load("b.param"):
        assert_close(forward(each, x=x)["y"], [formula(sample) for sample in x])


@pytest.mark.parametrize(
    ("line", "formula"),
    [
        ("Concat l 2 1 c x y", lambda c, x: np.concatenate([c, x])),
        ("Eltwise l 2 1 c x y 0=2", np.maximum),
        ("BinaryOp l 2 1 c x y 0=1", np.subtract),
        ("Scale l 2 1 c x y 0=-233", np.multiply),
    ],
)
def test_a_constant_serves_every_image(line, formula):
    save(input_line("x", [2]), "MemoryData m 0 1 c 0=2", line, weights=struct.pack("<2f", 2, 3))
    x = np.array([[np.inf, 1], [4, 5], [6, -7]])
    wanted = [formula([2, 3], row).tolist() for row in x]
    net = caffe.load("a.param", "a.bin")
    assert forward(net, x=x)["y"].tolist() == wanted
    write_ncnn(net, "b.param")
    assert forward(caffe.load("b.param", "b.bin"), x=x)["y"].tolist() == wanted


def test_constant_indices_are_whole_numbers():
    lines = "MemoryData m 0 1 i 0=2", "Embed e 1 1 i y 0=1 1=3 3=3"
    net = caffe.load(*save(*lines, weights=struct.pack("<2iI3f", 2, 1, 0, 7, 8, 9)))
    assert net.forward()["y"].tolist() == [[[9], [8]]]
