"""At another input size, a net that was read from ONNX is right or refuses."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import assert_close
from tests.onnx.graphs import IMAGE, load, noise, on_net, on_runtime, onnx

BATCH = "s = Shape(x) n = Gather(s, `[0]`)"
STACKED = (
    "h = Tanh(x) a = Unsqueeze(x, `[0]`) b = Unsqueeze(h, `[0]`) c = Concat<axis=0>(a, b)"
    " y = ReduceSum<keepdims=0>(c, `[0]`)"
)
TOKEN = f"{BATCH} t = Concat<axis=0>(n, `[1, 6, 8]`) e = Expand(~(1, 1, 6, 8), t) y = Concat<axis=1>(e, x)"
DIVIDED = f"{BATCH} f = Cast<to=1>(n) y = Div(x, f)"


@pytest.mark.parametrize("first", [1, 2])
@pytest.mark.parametrize(
    "body",
    [
        STACKED,
        TOKEN,
        "t = Transpose<perm=[1,0,2,3]>(x) r = Reshape(t, `[4, -1]`) y = Softmax(r)",
        "r = Reshape(x, `[-1, 2, 8]`) h = Softmax<axis=1>(r) s = Shape(x) y = Reshape(h, s)",
        f"{BATCH} t = Concat<axis=0>(n, `[1, 1, 1]`) e = Tile(~(1, 4, 1, 8), t) y = Add(x, e)",
        "m = ReduceMean<axes=[0]>(x) y = Sub(x, m)",
    ],
)
def test_an_open_batch_is_followed_wherever_it_goes(body, first, tmp_path):
    net, path = load(body, tmp_path, input_shape=(first, *IMAGE))
    for x in noise(3, *IMAGE), noise(1, *IMAGE):
        assert_close(on_net(net, x), on_runtime(path, x))


@pytest.mark.parametrize(
    "body",
    [
        DIVIDED,
        f"{BATCH} m = Min(n, `[4]`) f = Cast<to=1>(m) y = Div(x, f)",
        f"{BATCH} h = Div(n, `2`) y = Slice(x, h, n)",
        f"{BATCH} k = Squeeze(n) r = Range(`0`, k, `1`) f = Cast<to=1>(r) u = Reshape(f, `[-1, 1, 1, 1]`)"
        " y = Add(x, u)",
        "m = ReduceMax<axes=[1]>(x) y = Squeeze(m)",
    ],
)
def test_a_batch_size_that_gets_into_the_layers_is_the_only_one_taken(body, tmp_path):
    net, path = load(body, tmp_path, input_shape=(5, *IMAGE))
    assert_close(on_net(net, x := noise(5, *IMAGE)), on_runtime(path, x))
    with pytest.raises(caffe.CaffeError, match=r"was read for a batch of 5.*input_shape"):
        on_net(net, noise(2, *IMAGE))


def test_a_converted_model_keeps_to_its_batch_too(tmp_path):
    _, path = load(DIVIDED, tmp_path)
    caffe.convert(path, output=tmp_path / "again.onnx")
    assert onnx.load(tmp_path / "again.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    with pytest.raises(caffe.CaffeError, match="fixed_size"):
        on_net(caffe.load(*caffe.convert(path, output=tmp_path / "again.prototxt").files), noise(2, *IMAGE))


def test_a_batch_that_lands_on_an_images_side_is_written_as_fixed(tmp_path):
    from pycaffe_lite.onnx.writer import write_onnx

    net, _ = load("t = Transpose<perm=[2,1,0,3]>(x) y = MaxPool<kernel_shape=[1,1], strides=[4,1]>(t)", tmp_path)
    write_onnx(net, tmp_path / "again.onnx")
    assert onnx.load(tmp_path / "again.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1


@pytest.mark.parametrize(
    "body",
    [
        "r = Reshape(x, `[1, -1]`) y = Softmax(r)",
        "r = Reshape(x, `[4, 6, 8]`) t = Transpose<perm=[1,0,2]>(r) h = Softmax<axis=0>(t)"
        " u = Transpose<perm=[1,0,2]>(h) y = Reshape(u, `[1, 192]`)",
        "h = Concat<axis=1>(~(1, 1, 6, 8), x) y = Gather<axis=2>(h, `1`)",
        "i = ArgMax<axis=1>(x) g = Gather(~(4, 3), i) y = ReduceMax<axes=[2], keepdims=0>(g)",
    ],
)
def test_a_file_with_a_fixed_batch_takes_more_images_one_by_one(body, tmp_path):
    net, path = load(body, tmp_path, "1,4,6,8", input_shape=(3, *IMAGE))
    x = noise(3, *IMAGE)
    assert_close(net.forward(x=x)["y"], np.concatenate([on_runtime(path, image[None]) for image in x]))


@pytest.mark.parametrize(
    "body",
    [
        STACKED,
        "m = ReduceMean(x) y = Sub(x, m)",
        "r = Reshape(x, `[4, 48]`) y = Softmax<axis=0>(r)",
        "r = Reshape(x, `[4, 48]`) y = Gather(r, `[1, 0]`)",
        "r = Reshape(x, `[4, 48]`) y = Pad(r, `[1, 0, 0, 0]`)",
        "r = Reshape(x, `[4, 48]`) t = Transpose(r) y = MatMul(t, r)",
        "t = Transpose<perm=[1,0,2,3]>(x) y = Reshape(t, `[24, 8]`)",
    ],
)
def test_a_file_with_a_fixed_batch_refuses_another_that_would_mix_images(body, tmp_path):
    net, _ = load(body, tmp_path, "1,4,6,8")
    with pytest.raises(caffe.CaffeError, match="export it with an open batch"):
        on_net(net, noise(3, *IMAGE))


def test_an_open_image_size_is_followed_where_no_layer_holds_it(tmp_path):
    body = "h = Conv<strides=[2,2]>(x, ~(2, 4, 3, 3)) r = Reshape(h, `[0, 2, -1]`) y = Softmax(r)"
    net, path = load(body, tmp_path, "N,4,H,W", input_shape=(1, *IMAGE))
    assert_close(on_net(net, x := noise(2, 4, 9, 5)), on_runtime(path, x))


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape<start=3>(x) f = Cast<to=1>(s) y = Div(x, f)",
        'y = Conv<strides=[2,2], auto_pad="SAME_UPPER">(x, ~(2, 4, 3, 3))',
    ],
)
def test_an_image_size_that_gets_into_the_layers_is_the_only_one_taken(body, tmp_path):
    net, path = load(body, tmp_path, "N,4,H,W", input_shape=(1, *IMAGE))
    assert_close(on_net(net, x := noise(2, *IMAGE)), on_runtime(path, x))
    with pytest.raises(caffe.CaffeError, match="was read for size 6 along axis 2"):
        on_net(net, noise(1, 4, 8, 6))


def test_shapes_cannot_be_worked_out_from_the_number_of_boxes_kept(tmp_path):
    body = "k = NonMaxSuppression(x, ~(1, 2, 5), `[3]`) s = Size(k) f = Cast<to=1>(s) y = Mul(x, f)"
    with pytest.raises(caffe.CaffeError, match="number of boxes"):
        load(body, tmp_path, "1,5,4")
