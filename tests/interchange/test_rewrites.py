"""Each rewrite into stock Caffe's layers is judged by the layer that it replaces."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.interchange.rewrites import stock_rewrites
from pycaffe_lite.interchange.rewrites.parts import assemble
from pycaffe_lite.interchange.rewrites.stock import is_stock, to_stock
from tests.helpers import assert_close, inputs_text, layer_text
from tests.interchange.cases import (
    CHAIN,
    CONVOLUTION,
    IMAGE,
    LAYERS,
    forward,
    new_inputs,
    one_layer,
    trained,
)

OPERATIONS = "ADD", "SUB", "MUL", "DIV", "MAX", "MIN"
# Settings that take each branch of a rewrite, and are far enough from the defaults to show.
VARIANTS = [
    ("Clip", "clip_param { min: 0 max: 1e35 }"),
    ("Clip", "clip_param { min: -1e35 max: 2 }"),
    ("ReLU6", "relu_param { negative_slope: 0.2 }"),
    ("Resize", "resize_param { height: 7 width: 5 }"),
    ("Swish", "swish_param { beta: 2 }"),
    ("Function", "function_param { name: ERF }"),
    *((kind, "hard_sigmoid_param { alpha: 0.3 beta: 0.2 }") for kind in ("HardSigmoid", "HardSwish")),
    ("Dropout", "dropout_param { scale_train: false dropout_ratio: 0.2 }"),
    ("Convolution", CONVOLUTION % "stride: 2 pad: 1 pad_end: [4, 0] dilation: 2 bias_term: false"),
    ("Convolution", CONVOLUTION % "axis: 2 pad_end: 1"),
    ("ConvolutionDepthwise", CONVOLUTION % ""),
    ("Deconvolution", CONVOLUTION % "stride: 3 pad: 2 pad_end: [0, 3] output_pad: [2, 2] dilation: 2"),
    ("Deconvolution", CONVOLUTION % "stride: 2 pad: 2 pad_end: [1, 0] output_pad: 1"),
    ("Pooling", "pooling_param { pool: AVE global_pooling: true round_mode: FLOOR }"),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 divisor: KERNEL }"),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 4 stride: 2 pad: 1 pad_end: [3, 0] }"),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 2 pad_end: [0, 1] divisor: IMAGE }"),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 2 pad_end: [1, 0] divisor: IMAGE }"),
    ("BatchNorm", "batch_norm_param { scale_bias: true eps: 0.3 }"),
    ("BN", "bn_param { frozen: true eps: 9 }"),
    *(
        ("Binary", f"binary_param {{ operation: {name} scalar: 2 reverse: {reverse} }}")
        for name in (*OPERATIONS, "POW")
        for reverse in ("false", "true")
    ),
    *(
        ("Binary", f"binary_param {{ operation: {name} {reverse} }}", *shapes)
        for name in OPERATIONS
        for reverse, *shapes in [("", IMAGE, IMAGE), ("reverse: true", (2, 4, 1, 8), (2, 1, 6, 1))]
    ),
    *(
        ("Reduce", f"reduce_param {{ operation: {name} axis: 2 coeff: 2 keep_dims: true }}")
        for name in ("ASUM", "MAX", "MIN", "MEAN")
    ),
    ("Binary", "binary_param { operation: POW scalar: 0.5 reverse: true }"),
    ("Binary", "binary_param { operation: MUL }", (1, 4, 6, 8), (1, 1, 6, 8)),
    ("Standardize", "standardize_param { axis: 2 eps: 3 }"),
    ("LayerNorm", "layer_norm_param { axis: 1 num_axes: 1 eps: 3 }"),
    ("LayerNorm", "layer_norm_param { axis: 2 }"),
    ("LayerNorm", "layer_norm_param { affine: false }", (2, 3, 5)),
    ("Normalize", "norm_param { eps: 300 }"),
    ("Normalize", "norm_param { across_spatial: false eps: 3 }"),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }", (2, 6, 3, 4)),
    ("Permute", "permute_param { order: [0, 2, 3, 1] }"),
    ("Permute", "permute_param { order: [0, 1, 3, 2] }"),
    ("Permute", "permute_param { order: [0, 2, 3, 1] }", (2, 4, 1, 1)),
    ("Permute", "permute_param { order: [0, 2, 1] }", (2, 2, 3)),
    ("Cut", "cut_param { axis: [2, 3] start: [0, 6] end: [4, 1] step: [3, -1] }"),
    ("Cut", "cut_param { axis: [1, 3] start: [1, 6] end: [3, 1] step: [1, -2] }"),
    ("Cut", "cut_param { axis: [1, 2] start: [0, 1] end: [4, 6] step: [2, 2] }"),
    ("Pad", "pad_param { before: [1, 0, 0] after: [2, 0, 1] value: -2 }"),
    ("Pad", "pad_param { before: [1, 2] after: [2, 0] mode: REPLICATE }"),
    ("Upsample", "upsample_param { scale_h: 2 scale_w: 3 }"),
    ("Upsample", "upsample_param { height_scale: 2 width_scale: 3 mode: NEAREST }"),
    ("Reorg", "reorg_param { stride: 2 }"),
    ("Transpose", "transpose_param { dim: [0, 2, 1, 3] }"),
    ("Reverse", "reverse_param { axis: [1, 3] }"),
    ("Resample", "resample_param { method: NEAREST grid: ASYMMETRIC height: 12 width: 24 }"),
    ("Interp", "", IMAGE, (2, 1, 4, 11)),
    ("DynamicResample", 'dynamic_param { size: ["1h", "1w"] }', IMAGE, (2, 1, 4, 11)),
    ("DynamicReshape", 'dynamic_param { size: ["1w", "-1"] }', IMAGE, (2, 3)),
    ("DynamicCut", 'cut_param { axis: 3 } dynamic_param { start: "1" end: "1w" }', IMAGE, (2, 3)),
    ("AdaptivePooling", "adaptive_pooling_param { height: 2 width: 4 }"),
    ("DarknetReorg", "darknet_reorg_param { stride: 2 }", (2, 8, 4, 6)),
    ("Yolo", "yolo_param { classes: 2 anchors: [1, 2] scale_x_y: 2 new_coords: true }", (2, 7, 3, 4)),
]
# What no stock layers express, once a matrix may have a side of 7 at most.
KEPT = [
    ("Binary", "binary_param { operation: POW }", IMAGE, IMAGE),
    ("Binary", "binary_param { operation: DIV scalar: 0 }"),
    *(("Binary", f"binary_param {{ operation: POW scalar: {base} reverse: true }}") for base in (0, 1)),
    ("Function", "function_param { name: SIN }"),
    ("Reduce", "reduce_param { operation: PROD axis: 1 }"),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 pad: 2 pad_end: [9, 9] }"),
    ("AdaptivePooling", "adaptive_pooling_param { pool: MAX height: 4 width: 3 }", (2, 4, 6, 6)),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }", (2, 8, 1, 1)),
    ("Permute", "permute_param { order: [0, 2, 1, 3] }"),
    ("Permute", "permute_param { order: [1, 0] }", (1, 4)),
    ("Cut", "cut_param { axis: 3 start: -1 end: -99 step: -1 }"),
    ("Pad", "pad_param { before: [0, 1] after: [0, 0] mode: REFLECT }"),
    ("Pad", "pad_param { before: [0, 1] after: [0, 0] value: -1e4 }"),
    ("Pad", "pad_param { before: [1, 0, 0, 0] after: [0, 0, 0, 0] }"),
    ("Resample", "resample_param { height: 3 width: 3 }"),
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_rewritten(net):
    written = caffe.load(*caffe.convert(net, output="net.prototxt", overwrite=True).files)
    assert all(map(is_stock, read_net("net.prototxt").layer))
    assert written.outputs == net.outputs
    inputs = new_inputs(net, 3)
    assert_close(forward(written, inputs)["y"], forward(net, inputs)["y"], 2e-5)


@pytest.mark.parametrize("case", LAYERS + VARIANTS, ids=lambda case: case[0])
def test_stock_layers_give_a_layers_values_at_another_batch(case):
    assert_rewritten(one_layer(*case))


def test_every_rewrite_has_a_case():
    assert set(stock_rewrites.REWRITES) <= {"BatchTile", *(case[0] for case in LAYERS + VARIANTS)}


@pytest.mark.parametrize("shape", [[1, 4, 1, 1], [1, 4, 6, 8], [8], [1]])
@pytest.mark.parametrize("bottoms", ["x c", "c x"])
def test_a_constant_operand_does_not_follow_the_batch(shape, bottoms):
    constant = layer_text("c", "Parameter", "", settings=f"parameter_param {{ shape {{ dim: {shape} }} }}")
    binary = layer_text("y", "Binary", bottoms, settings="binary_param { operation: SUB }")
    assert_rewritten(trained(inputs_text(x=(1, 4, 6, 8)) + constant + binary))


def test_batch_tile_becomes_a_tile_for_the_present_batch(rng):
    rewritten = assemble("", to_stock(one_layer("BatchTile", "batch_tile_param { axis: 1 }", (2, 1, 4), (3, 5))))
    assert all(is_stock(layer.param) for layer in rewritten.layers)
    assert rewritten.outputs == ["y"]
    x = rng.normal(size=(2, 1, 4))
    assert_close(rewritten.forward(x0=x, x1=np.zeros((3, 5)))["y"], x.repeat(3, 1))


def test_layers_in_place_keep_their_blobs_names():
    assert_rewritten(trained(CHAIN))


@pytest.mark.parametrize("approximate", ["false", "true"])
def test_gelu_holds_over_its_whole_range(approximate):
    net = one_layer("GELU", f"gelu_param {{ approximate: {approximate} }}", (1, 801))
    x = np.linspace(-20, 20, 801, dtype=np.float32)[None]
    got = assemble("", to_stock(net)).forward(x0=x)["y"]
    np.testing.assert_allclose(got, net.forward(x0=x)["y"], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "case",
    [
        ("Reorg", "reorg_param { stride: 2 }", (1, 65536, 2, 2)),
        ("PixelShuffle", "pixel_shuffle_param { factor: 256 }", (1, 65536, 1, 1)),
    ],
)
def test_blocks_whose_filters_would_take_gigabytes_are_kept_whole(case):
    assert [param.type for param, _ in to_stock(one_layer(*case))] == ["Input", case[0]]


@pytest.mark.parametrize("case", KEPT, ids=lambda case: case[0])
def test_a_layer_that_cannot_be_rewritten_is_kept_whole(monkeypatch, case):
    monkeypatch.setattr(stock_rewrites, "LONGEST_MATRIX", 7)
    assert [param.type for param, _ in to_stock(one_layer(*case)) if param.type != "Input"] == [case[0]]


@pytest.mark.parametrize(
    ("case", "types"),
    [
        (("Resample", "resample_param { method: NEAREST grid: ASYMMETRIC height: 12 width: 24 }"), ["Deconvolution"]),
        (("Cut", "cut_param { axis: 3 start: 0 end: 8 step: 2 }", (2, 4, 6, 7)), ["Pooling"]),
        (("Pad", "pad_param { before: [1, 2] after: [1, 2] }"), ["Convolution"]),
        (("Permute", "permute_param { order: [0, 2, 3, 1] }", (2, 4, 1, 1)), ["Reshape"]),
    ],
)
def test_a_common_case_takes_one_layer_and_no_dense_matrix(case, types):
    assert [param.type for param, _ in to_stock(one_layer(*case))[1:]] == types


def test_the_weights_of_a_rewrite_do_not_learn():
    _, (param, _) = to_stock(one_layer("Upsample", "upsample_param { scale: 2 }"))
    assert [(spec.lr_mult, spec.decay_mult) for spec in param.param] == [(0, 0)]


def test_a_fork_layer_that_is_needed_is_named():
    caffe.convert(one_layer("Permute", "permute_param { order: [1, 0] }"), output="net.prototxt")
    assert "Permute (from the SSD fork)" in Path("net.prototxt").read_text().splitlines()[0]
