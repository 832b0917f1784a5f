"""Conversion from end to end. ONNX Runtime judges the ONNX writer."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.interchange.rewrites import stock_rewrites
from pycaffe_lite.interchange.rewrites.folding import fold_batchnorm
from pycaffe_lite.interchange.rewrites.stock import is_stock
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

IMAGE = 2, 4, 6, 8
CONVOLUTION = "convolution_param { num_output: 4 kernel_size: 3 %s }"
# type, settings, and the bottoms' shapes if they are not one IMAGE
LAYERS = [
    *((kind, "") for kind in ("ReLU", "ReLU6", "Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "Swish", "Threshold")),
    *(
        (kind, "")
        for kind in ("Mish", "HardSigmoid", "HardSwish", "GELU", "Softmax", "Flatten", "PReLU", "MVN", "Bias")
    ),
    ("GELU", "gelu_param { approximate: true }"),
    ("Clip", "clip_param { min: -1 max: 2 }"),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"),
    ("Log", "log_param { base: 3 shift: 30 }"),
    ("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"),
    ("Dropout", "dropout_param { scale_train: false }"),
    ("Convolution", CONVOLUTION % "group: 2 dilation: 2 pad_h: 2 pad_w: 1"),
    ("Convolution", CONVOLUTION % "stride: 2 same_pad: SAME_END"),
    ("Convolution", CONVOLUTION % "pad: 2 pad_end: 0"),
    ("Convolution", CONVOLUTION % "axis: 2"),
    ("DepthwiseConvolution", CONVOLUTION % "pad: 1"),
    ("Deconvolution", CONVOLUTION % "stride: 2 pad: 1 output_pad: 1 group: 2"),
    ("Deconvolution", CONVOLUTION % "stride: 2 output_pad: 1"),
    ("Im2col", CONVOLUTION % "stride: 2"),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }"),
    ("BatchNorm", "batch_norm_param { scale_bias: true }"),
    ("BN", "bn_param { bn_mode: INFERENCE }"),
    ("BN", "bn_param { bn_mode: LEARN }"),
    ("Scale", "scale_param { bias_term: true num_axes: 2 }"),
    ("Scale", "scale_param { axis: 0 }", IMAGE, (2, 4)),
    ("Eltwise", "eltwise_param { coeff: 2 coeff: -1 }", IMAGE, IMAGE),
    ("Axpy", "", (2, 4, 1, 1), IMAGE, IMAGE),
    *(
        ("Pooling", f"pooling_param {{ pool: {pool} {window} }}")
        for pool in ("MAX", "AVE")
        for window in (
            "global_pooling: true",
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR divisor: IMAGE",
            "kernel_size: 2 pad_end: [1, 1]",
            "kernel_h: 2 kernel_w: 3 stride: 3 pad_h: 1 pad_w: 0",
        )
    ),
    ("AdaptivePooling", "adaptive_pooling_param { height: 4 width: 3 }"),
    ("AdaptivePooling", "adaptive_pooling_param { pool: MAX height: 3 width: 2 }"),
    ("SPP", "spp_param { pyramid_height: 2 }"),
    ("LRN", "lrn_param { local_size: 3 }"),
    ("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
    ("Normalize", ""),
    ("Standardize", "standardize_param { axis: 1 group: 2 }"),
    ("Reduction", "reduction_param { axis: 2 operation: ASUM coeff: 2 }"),
    *(("Reduce", f"reduce_param {{ operation: {name} axis: [1, 3] }}") for name in ("SUM", "SUMSQ", "MEAN", "MIN")),
    ("Reshape", "reshape_param { shape { dim: [0, -1, 4] } }"),
    ("Permute", "permute_param { order: [0, 2, 1, 3] }"),
    ("Concat", "", IMAGE, IMAGE),
    ("Tile", "tile_param { tiles: 2 }"),
    ("Crop", "crop_param { offset: 1 }", IMAGE, (2, 1, 3, 4)),
    ("Cut", "cut_param { axis: [2, 3] start: [1, 0] end: [99, -1] step: [2, 3] }"),
    ("Cut", "cut_param { axis: 1 start: -1 end: -99 step: -1 }"),
    ("Pad", "pad_param { before: [0, 2] after: [1, 1] value: 3 }"),
    ("Pad", "pad_param { before: [1, 2] after: [2, 0] mode: REFLECT }"),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }"),
    ("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"),
    ("ArgMax", "argmax_param { axis: 1 }"),
    ("Upsample", "upsample_param { scale: 2 }"),
    ("Interp", "interp_param { zoom_factor: 2 pad_beg: -1 }"),
    ("Resample", "resample_param { height: 9 width: 5 }"),
    ("Resample", "resample_param { method: CUBIC scale_h: 1.7 scale_w: 2 exact_scale: true }"),
    ("Resample", "resample_param { method: NEAREST grid: ASYMMETRIC height: 9 width: 16 }"),
    *(
        ("PixelShuffle", f"pixel_shuffle_param {{ {settings} }}", (2, 8, 4, 6))
        for settings in ("", "inverse: true", "blocks_first: true", "inverse: true blocks_first: true")
    ),
    ("DarknetReorg", "darknet_reorg_param { stride: 2 }"),
    ("Binary", "binary_param { operation: SUB scalar: 2 reverse: true }"),
    ("Binary", "binary_param { operation: MUL }", (2, 4, 1, 1), IMAGE),
    ("Binary", "binary_param { operation: SUB }", IMAGE, (2, 1, 6, 8)),
    ("Binary", "binary_param { operation: MIN align_first: true }", IMAGE, (2, 4)),
    ("Yolo", "yolo_param { classes: 2 anchors: [1, 2, 3, 4] scale_x_y: 1.2 }", (2, 14, 3, 4)),
    ("Yolo", "yolo_param { classes: 2 anchors: [1, 2, 3, 4] region: true softmax: true }", (2, 14, 3, 4)),
    ("LSTM", "recurrent_param { num_output: 3 }", (4, 2, 5), (4, 2)),
    ("RNN", "recurrent_param { num_output: 3 }", (4, 2, 5), (4, 2), (2, 3)),
]
NOT_STOCK = [
    ("AdaptivePooling", "adaptive_pooling_param { pool: MAX height: 4 width: 3 }"),
    ("Function", "function_param { name: TRUNC }"),
    ("GridDetection", "grid_detection_param { num_classes: 2 anchor: [9, 20, 30, 14] stride: 8 }", (2, 14, 3, 4)),
    ("LocallyConnected", "inner_product_param { num_output: 3 }"),
    ("MatMul", "mat_mul_param { transpose_b: true }", IMAGE, IMAGE),
    ("Quantize", "quantize_param { scale: 30 }"),
]
CHAIN = (
    inputs_text(x=IMAGE)
    + layer_text("conv", "Convolution", "x", "h", CONVOLUTION % "bias_term: false")
    + layer_text("norm", "BatchNorm", "h", "h")
    + layer_text("scale", "Scale", "h", "h", "scale_param { bias_term: true }")
    + layer_text("relu", "ReLU6", "h", "h")
    + layer_text("more", "TanH", "h", "h")
    + layer_text("up", "Deconvolution", "h", "up", CONVOLUTION % "group: 2")
    + layer_text("up_norm", "BatchNorm", "up", "normed")
    + layer_text("side", "Convolution", "normed", "side", CONVOLUTION % "pad: 1")
    + layer_text("side_norm", "BatchNorm", "side", "side_normed")
    + layer_text("y", "Eltwise", "side side_normed")
    + layer_text("last", "Swish", "y", "y")
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(text):
    randomize(net := net_of(text), np.random.default_rng(0))
    return net


def one_layer(kind, settings, *shapes):
    named = {f"x{i}": shape for i, shape in enumerate(shapes or [IMAGE])}
    return trained(inputs_text(**named) + layer_text("y", kind, " ".join(named), settings=settings))


def forward(net, inputs):
    for name, array in inputs.items():
        net.blobs[name].reshape(*array.shape)
    return net.forward(**inputs)


def new_inputs(net, batch):
    """Wider than the conversion's own, and with another batch."""
    rng, shapes = np.random.default_rng(1), {name: net.blobs[name].shape for name in net.inputs}
    first = shapes[net.inputs[0]][0]
    shapes = {name: (batch if shape[0] == first else shape[0], *shape[1:]) for name, shape in shapes.items()}
    inputs = {name: 3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    if net.layers[-1].type in ("LSTM", "RNN"):
        inputs["x1"] = np.float32(inputs["x1"] > -1)
    return inputs


def on_onnx_runtime(net, inputs):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    caffe.convert(net, output="net.onnx", overwrite=True)
    onnx.checker.check_model("net.onnx", full_check=True)
    return runtime.InferenceSession("net.onnx").run(net.outputs, inputs)


@pytest.mark.parametrize("case", LAYERS + NOT_STOCK, ids=lambda case: case[0])
def test_onnx_runtime_gives_a_layers_values_at_another_batch(case):
    net = one_layer(*case)
    inputs = new_inputs(net, 3)
    assert_close(on_onnx_runtime(net, inputs)[0], forward(net, inputs)["y"], 2e-5)


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_stock_layers_give_a_layers_values_at_another_batch(case):
    net = one_layer(*case)
    written = caffe.load(*caffe.convert(net, output="net.prototxt").files)
    assert all(map(is_stock, read_net("net.prototxt").layer))
    inputs = new_inputs(net, 3)
    assert_close(forward(written, inputs)["y"], forward(net, inputs)["y"], 2e-5)


def test_pooling_rounds_up_in_onnx():
    net = one_layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 pad: 1 }", (1, 1, 112, 112))
    assert on_onnx_runtime(net, new_inputs(net, 1))[0].shape == (1, 1, 57, 57)


@pytest.mark.parametrize(
    "settings",
    [
        "code_type: CENTER_SIZE keep_top_k: 9 confidence_threshold: 0.2",
        "code_type: CORNER_SIZE share_location: false",
        "code_type: CORNER confidence_threshold: 99",
        "code_type: CENTER_SIZE ranked_rows: true",
        "ranked_rows: true confidence_threshold: 99",
    ],
)
def test_ssd_detections_are_the_same_in_onnx(settings):
    sets, nms = 3 if "share_location" in settings else 1, "nms_param { nms_threshold: 0.3 top_k: 8 }"
    net = net_of(
        inputs_text(cells=(1, 1, 3, 4), image=(1, 1, 30, 40), offsets=(1, 48 * sets), scores=(1, 36))
        + layer_text("priors", "PriorBox", "cells image", settings="prior_box_param { min_size: 20 variance: 0.03 }")
        + layer_text(
            "y",
            "DetectionOutput",
            "offsets scores priors",
            None,
            f"detection_output_param {{ num_classes: 3 {nms} {settings} }}",
        )
    )
    inputs = new_inputs(net, 3)
    assert_close(on_onnx_runtime(net, inputs)[0], forward(net, inputs)["y"])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ROIPooling", "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.125 }"),
        ("PSROIPooling", "psroi_pooling_param { output_dim: 1 group_size: 2 spatial_scale: 0.125 }"),
    ],
)
def test_proposed_regions_are_pooled_the_same_in_onnx(kind, settings):
    proposal = "proposal_param { feat_stride: 8 base_size: 8 ratio: 1 scale: [2, 3] min_size: 4 post_nms_topn: 9 }"
    net = net_of(
        inputs_text(image=(1, 1, 48, 64), scores=(1, 4, 6, 8), offsets=(1, 8, 6, 8), info=(1, 3))
        + layer_text("unused", "Silence", "image", "")
        + layer_text("regions", "Proposal", "scores offsets info", settings=proposal)
        + layer_text("pooled", kind, "scores regions", settings=settings)
        + layer_text("y", "Flatten", "pooled")
    )
    inputs = new_inputs(net, 2) | {"info": np.float32([[48, 64, 1], [40, 50, 2]])}
    inputs["offsets"] /= 10
    assert_close(on_onnx_runtime(net, inputs)[0], forward(net, inputs)["y"])


def test_folding_removes_only_what_alone_reads_a_convolution():
    net = trained(CHAIN)
    folded, inputs = fold_batchnorm(net), new_inputs(net, 2)
    assert [layer.name for layer in folded.layers if layer.type in ("BatchNorm", "Scale")] == ["side_norm"]
    assert_close(folded.forward(**inputs)["y"], net.forward(**inputs)["y"])


def test_the_command_writes_weights_beside_the_output_and_overwrites_only_if_told(capsys):
    Path("a.prototxt").write_text(CHAIN)
    trained(CHAIN).save("a.caffemodel")
    words = ["convert", "a.prototxt", "a.caffemodel", "--output", "out/b.prototxt", "--fold-batchnorm"]
    assert cli.main(words) == 0
    assert "Largest difference" in capsys.readouterr().out
    assert sorted(path.name for path in Path("out").iterdir()) == ["b.caffemodel", "b.prototxt"]
    Path("out/b.prototxt").unlink()
    Path("out/b.caffemodel").write_text("mine")
    assert cli.main(words) == 1
    assert Path("out/b.caffemodel").read_text() == "mine"
    assert cli.main([*words, "--overwrite", "--input-shape", "1,4,9,9"]) == 0
    assert caffe.load("out/b.prototxt", "out/b.caffemodel").blobs["y"].shape == (1, 4, 9, 9)
    assert cli.main(["convert", "a.prototxt", "--output", "c.prototxt"]) == 1
    assert "needs its weights" in capsys.readouterr().err


def test_a_wrong_result_leaves_no_file(monkeypatch):
    monkeypatch.setitem(stock_rewrites.REWRITES, "Swish", lambda builder, node, x: builder.add("ReLU", x))
    with pytest.raises(caffe.CaffeError, match="'y' differs"):
        caffe.convert(trained(CHAIN), output="net.prototxt")
    assert not list(Path().iterdir())


def test_a_fork_layer_that_is_needed_is_named():
    caffe.convert(one_layer("Permute", "permute_param { order: [1, 0] }"), output="net.prototxt")
    assert "Permute (from the SSD fork)" in Path("net.prototxt").read_text().splitlines()[0]


def test_every_layer_that_onnx_lacks_is_listed():
    pytest.importorskip("onnx")
    net = net_of(
        inputs_text(x=IMAGE)
        + layer_text("pool", "Pooling", "x", "p places", "pooling_param { kernel_size: 2 stride: 2 }")
        + layer_text("unpool", "Upsample", "p places")
    )
    with pytest.raises(caffe.CaffeError, match=r"(?s)'pool'.*'unpool'"):
        caffe.convert(net, output="net.onnx")
    assert not list(Path().iterdir())
