"""Writing our layers. The reader, which has tests of its own, is one judge, and the ncnn package another."""

import struct
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.writer import write_ncnn
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.ncnn.graphs import BIAS, CONVOLUTION, forward, judge, on_ncnn, save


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
    ("Convolution", "convolution_param { num_output: 2 kernel_size: 2 same_pad: SAME_START }"),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: [3, 1] stride: 2 same_pad: SAME_START }"),
    ("Pooling", "pooling_param { kernel_h: 3 kernel_w: 1 stride: 2 same_pad: SAME_START }"),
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
    ("ReLU6", "relu_param { negative_slope: 0.1 }"),
    ("Binary", "binary_param { operation: SUB reverse: true scalar: 2 }"),
    ("Binary", "binary_param { operation: MAX reverse: true scalar: 0.2 }"),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
    ("Standardize", "standardize_param { axis: 3 group: 2 }"),
    ("LayerNorm", "layer_norm_param { axis: 1 num_axes: 1 }"),
    ("LayerNorm", "layer_norm_param { axis: 1 num_axes: 2 }"),
    ("Cut", "cut_param { axis: [2, 3] start: [1, -20] end: [-1, 99] step: [2, 3] }"),
    ("Resample", "resample_param { method: NEAREST grid: ASYMMETRIC scale_h: 2 scale_w: 0.5 }"),
    ("Resample", "resample_param { method: LINEAR scale_h: 1.5 scale_w: 0.7 }"),
    ("Resample", "resample_param { method: LINEAR grid: ALIGNED height: 14 scale_w: 2 }"),
    ("Resample", "resample_param { method: LINEAR grid: ALIGNED scale_h: 2 width: 4 }"),
    ("Resample", "resample_param { method: CUBIC grid: ALIGNED height: 9 width: 5 }"),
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


def chain(*layers, **shapes):
    """Each layer is its name, its type, its bottoms, and perhaps its settings and tops."""
    texts = [
        layer_text(name, kind, bottoms, *more[1:], settings=more[0] if more else "")
        for name, kind, bottoms, *more in layers
    ]
    return net_of(inputs_text(**shapes) + "".join(texts))


def reshape(name, bottom, *shape):
    return name, "Reshape", bottom, f"reshape_param {{ shape {{ dim: {list(shape)} }} }}"


def permute(name, bottom, *order):
    return name, "Permute", bottom, f"permute_param {{ order: {list(order)} }}"


def product(name, bottom, outputs):
    return name, "InnerProduct", bottom, f"inner_product_param {{ num_output: {outputs} axis: -1 }}"


def windows_attention():
    """As Swin has it: windows take the batch's place, and a blob has five other axes."""
    return chain(
        reshape("grid", "x", 1, 2, 3, 2, 2, 4),
        permute("tiles", "grid", 0, 1, 3, 2, 4, 5),
        reshape("t", "tiles", 4, 6, 4),
        ("norm", "LayerNorm", "t"),
        product("all", "norm", 12),
        reshape("parts", "all", 4, 6, 3, 2, 2),
        permute("heads", "parts", 2, 0, 3, 1, 4),
        ("cut", "Slice", "heads", "slice_param { axis: 0 }", "q k v"),
        *(reshape(f"{name}s", name, 4, 2, 6, 2) for name in "qkv"),
        ("mixed", "Attention", "qs ks vs"),
        ("g", "GELU", "mixed"),
        reshape("y", "g", 1, 24, 4),
        x=(1, 6, 4, 4),
    )


def time_first_attention():
    """As PyTorch's MultiheadAttention has it."""
    return chain(
        permute("t", "x", 1, 0),
        product("p", "t", 6),
        reshape("r", "p", 5, 2, 3),
        permute("h", "r", 1, 0),
        ("s", "MatMul", "h h", "mat_mul_param { transpose_b: true }"),
        ("w", "Softmax", "s", "softmax_param { axis: -1 }"),
        ("m", "MatMul", "w h", "mat_mul_param { transpose_a: true }"),
        ("sum", "Reduce", "m", "reduce_param { axis: 0 }"),
        ("b", "Bias", "sum", "bias_param { axis: 0 }"),
        reshape("y", "b", 1, 15),
        x=(1, 5, 4),
    )


NETS = {
    "windows": windows_attention,
    "time first": time_first_attention,
    "broadcast attention": lambda: chain(
        ("y", "Attention", "q k k m", "attention_param { scale: 0.3 }"),
        q=(2, 2, 3, 4, 5),
        k=(2, 2, 1, 6, 5),
        m=(2, 1, 1, 1, 6),
    ),
    "axpy": lambda: chain(("y", "Axpy", "a x z"), a=(2, 3), x=(2, 3, 2, 2), z=(2, 3, 2, 2)),
    "gate": lambda: chain(("y", "Scale", "x a", "scale_param { axis: 0 }"), x=(2, 3, 2, 2), a=(2, 3)),
    "crop": lambda: chain(("y", "Crop", "x a", "crop_param { offset: [1, 2] }"), x=(1, 3, 4, 5), a=(1, 1, 2, 2)),
    "reorg": lambda: chain(("y", "DarknetReorg", "x", "darknet_reorg_param { stride: 2 }"), x=(1, 8, 4, 6)),
    "yolo": lambda: chain(("y", "Yolo", "x", YOLO % "scale_x_y: 1.2"), x=(1, 14, 2, 3)),
    "region": lambda: chain(("y", "Yolo", "x", YOLO % "region: true softmax: true"), x=(1, 14, 2, 3)),
}
YOLO = "yolo_param { classes: 2 anchors: [1, 2, 3, 4] mask: [0, 1] %s }"


@pytest.mark.parametrize("judged_by_ncnn", [False, True])
@pytest.mark.parametrize("name", NETS)
def test_written_nets_give_the_same_values(rng, name, judged_by_ncnn):
    randomize(net := NETS[name](), rng)
    write_ncnn(net, "a.param")
    if judged_by_ncnn:
        judge(net, "a.param")
        return
    inputs = {name: rng.standard_normal(net.blobs[name].shape) for name in net.inputs}
    assert_close(forward(caffe.load("a.param", "a.bin"), **inputs)["y"], net.forward(**inputs)["y"])


def random_rearrangement(rng):
    """Layers on blobs of up to six axes, with a batch of 1 anywhere among them, or nowhere."""
    layers = []
    for i in range(3):
        shape = rng.permutation([2, 3, 4, 2, 1, 1]).tolist()
        while len(shape) > 2 and rng.random() < 0.5:
            shape.append(shape.pop() * shape.pop())
        order = rng.permutation(len(shape)).tolist()
        axis, x = int(rng.integers(1, len(shape))), f"p{i}"
        kind, bottoms, settings = [
            ("Softmax", x, f"softmax_param {{ axis: {axis} }}"),
            ("LayerNorm", x, f"layer_norm_param {{ axis: {axis} num_axes: 1 eps: 0.1 }}"),
            ("Scale", x, f"scale_param {{ axis: {axis} bias_term: true }}"),
            ("Eltwise", f"{x} {x}", "eltwise_param { operation: PROD }"),
            ("InnerProduct", x, f"inner_product_param {{ axis: -1 num_output: {shape[order[-1]]} }}"),
        ][rng.integers(5)]
        layers += [
            reshape(f"r{i}", f"x{i}", *shape),
            permute(x, f"r{i}", *order),
            (f"x{i + 1}", kind, bottoms, settings),
        ]
    return chain(*layers, reshape("y", "x3", 1, 6, 8), x0=(1, 48))


@pytest.mark.parametrize("seed", range(12))
def test_random_rearrangements_are_written(seed):
    randomize(net := random_rearrangement(rng := np.random.default_rng(seed)), rng)
    write_ncnn(net, "a.param")
    x = rng.standard_normal((1, 48))
    assert_close(caffe.load("a.param", "a.bin").forward(x0=x)["y"], net.forward(x0=x)["y"])


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ([permute("t", "x", 1, 0), permute("y", "t", 1, 0)], "along the batch"),
        ([reshape("t", "x", 1, -1), reshape("y", "t", 2, -1)], "changes the batch"),
        ([("y", "Concat", "x x", "concat_param { axis: 0 }")], "along the batch"),
        ([("y", "Bias", "x", "bias_param { axis: 0 }")], "along the batch"),
        ([("y", "Resample", "x", "resample_param { method: NEAREST height: 3 width: 3 }")], "pixels differently"),
        (
            [("y", "Resample", "x", "resample_param { method: LINEAR grid: ASYMMETRIC height: 3 }")],
            "pixels differently",
        ),
    ],
)
def test_what_ncnn_would_compute_otherwise_is_refused(layers, reason):
    with pytest.raises(caffe.CaffeError, match=reason):
        write_ncnn(chain(*layers, x=(2, 2, 8, 8)), "a.param")


@pytest.mark.parametrize("judged_by_ncnn", [False, True])
def test_embed_is_written_for_indices_that_are_an_input(rng, judged_by_ncnn):
    settings = "embed_param { num_output: 3 input_dim: 5 }"
    randomize(net := chain(("y", "Embed", "x", settings), x=(1, 4)), rng)
    write_ncnn(net, "a.param")
    indices, (table, bias) = np.int32([4, 0, 2, 2]), (blob.data for blob in net.params["y"])
    if judged_by_ncnn:
        got = on_ncnn("a.param", {"x": indices}, "y")["y"]
    else:
        got = caffe.load("a.param", "a.bin").forward(x=indices[None])["y"][0]
    assert_close(got, table[indices] + bias)
    with pytest.raises(caffe.CaffeError, match="must be an input"):
        write_ncnn(chain(("i", "AbsVal", "x"), ("y", "Embed", "i", settings), x=(1, 4)), "b.param")


def test_activations_are_fused_unless_another_layer_reads_their_input():
    layers = product("a", "x", 2), ("b", "ReLU6", "a"), product("c", "b", 2), ("y", "ReLU", "c"), ("z", "TanH", "c")
    write_ncnn(chain(*layers, x=(1, 2)), "a.param")
    lines = Path("a.param").read_text().splitlines()[2:]
    assert [line.split()[0] for line in lines] == ["Input", "InnerProduct", "InnerProduct", "Split", "ReLU", "TanH"]
    assert lines[1].endswith("9=3 -23310=2,0.00000000e+00,6.00000000e+00")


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


@pytest.mark.parametrize(("method", "tops"), [("STOCHASTIC", "y"), ("MAX", "y places")])
def test_poolings_that_ncnn_lacks_are_refused(method, tops):
    kind, settings = pooling(method, 2, 2, 0)
    net = net_of(inputs_text(x=(1, 2, 4, 4)) + layer_text("y", kind, "x", tops, settings))
    with pytest.raises(caffe.CaffeError, match="ncnn lacks stochastic pooling, and places"):
        write_ncnn(net, "a.param")
