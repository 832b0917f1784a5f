"""Conversion from end to end. ONNX Runtime judges the ONNX writer."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite.interchange.comparison import difference
from pycaffe_lite.interchange.rewrites import stock_rewrites
from tests.helpers import assert_close, inputs_text, layer_text, net_of
from tests.interchange.cases import (
    CHAIN,
    IMAGE,
    LAYERS,
    NOT_STOCK,
    forward,
    new_inputs,
    one_layer,
    trained,
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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


@pytest.mark.parametrize("suffix", [".onnx", ".param"])
def test_a_top_that_a_format_lacks_is_refused(suffix):
    pytest.importorskip("onnxruntime")
    text = inputs_text(x=IMAGE) + layer_text("norm", "BN", "x", "y mean", "bn_param { bn_mode: INFERENCE }")
    with pytest.raises(caffe.CaffeError, match="only its first top"):
        caffe.convert(trained(text), output=f"net{suffix}")


@pytest.mark.parametrize("suffix", [".onnx", ".param", ".prototxt"])
@pytest.mark.parametrize(("kind", "shape"), [("Permute", []), ("Reduce", []), ("Pad", [1])])
def test_a_layer_on_a_single_number_is_converted(kind, shape, suffix):
    pytest.importorskip("onnxruntime")
    number = layer_text("number", "Parameter", "", settings=f"parameter_param {{ shape {{ dim: {shape} }} }}")
    text = inputs_text(x=(1, 2)) + number + layer_text("y", kind, "number")
    assert caffe.convert(trained(text + layer_text("z", "ReLU", "x")), output=f"net{suffix}").difference == 0


def test_batch_norm_of_a_vector_is_written_in_stock_layers():
    net = one_layer("BatchNorm", "batch_norm_param { scale_bias: true }", (3,))
    assert caffe.convert(net, output="net.prototxt").difference < 1e-6
    assert "scale_bias" not in Path("net.prototxt").read_text()


def on_an_empty_blob(axis, kind, settings):
    cut = layer_text("none", "Cut", "x", settings=f"cut_param {{ axis: {axis} start: 2 end: 1 }}")
    return net_of(inputs_text(x=IMAGE) + cut + layer_text("y", kind, "none", settings=settings))


def test_a_layer_on_an_empty_blob_is_written_as_it_is():
    caffe.convert(on_an_empty_blob(1, "Reorg", "reorg_param { stride: 1 }"), output="net.prototxt")
    assert 'type: "Reorg"' in Path("net.prototxt").read_text()


@pytest.mark.parametrize(
    ("output", "axis", "kind", "settings"),
    [
        ("net.onnx", 1, "Standardize", "standardize_param { axis: -1 }"),
        ("net.onnx", 1, "Im2col", "convolution_param { kernel_size: 1 }"),
        ("net.onnx", 1, "LocallyConnected", "inner_product_param { num_output: 2 }"),
        ("net.onnx", 2, "LocallyConnected", "inner_product_param { num_output: 2 }"),
        ("net.param", 3, "Standardize", "standardize_param { axis: -1 }"),
        ("net.param", 3, "Tile", "tile_param { tiles: 2 }"),
    ],
)
def test_a_layer_that_a_format_cannot_run_on_an_empty_blob_is_refused(output, axis, kind, settings):
    with pytest.raises(caffe.CaffeError, match=f"{kind}.* empty"):
        caffe.convert(on_an_empty_blob(axis, kind, settings), output=output)


def test_an_im2col_whose_filters_would_take_gigabytes_is_refused():
    columns = layer_text("y", "Im2col", "x", settings="convolution_param { kernel_size: 400 }")
    with pytest.raises(caffe.CaffeError, match=r"Im2col.* 256 MiB"):
        caffe.convert(net_of(inputs_text(x=(1, 1, 400, 400)) + columns), output="net.onnx")


def test_a_rounding_layer_whose_scale_is_not_a_number_is_checked_like_any_other():
    net = one_layer("Quantize", "quantize_param { scale: nan }")
    assert caffe.convert(net, output="net.prototxt").difference == 0


def test_a_scalar_is_scaled_and_shifted_for_ncnn():
    settings = "scale_param { bias_term: true }"
    text = inputs_text(x=(1, 2)) + layer_text("number", "Parameter", "") + layer_text("z", "ReLU", "x")
    net = trained(text + layer_text("y", "Scale", "number number", settings=settings))
    assert caffe.convert(net, output="net.param").difference < 1e-6


def test_an_empty_constant_stays_a_float_in_onnx():
    text = inputs_text(x=(2,)) + layer_text("none", "Parameter", "", settings="parameter_param { shape { dim: 0 } }")
    text += layer_text("scaled", "Scale", "none", settings="scale_param { axis: 0 }")
    net = trained(text + layer_text("y", "Concat", "x scaled", settings="concat_param { axis: 0 }"))
    assert on_onnx_runtime(net, {"x": np.float32([3, 4])})[0].tolist() == [3, 4]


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
    monkeypatch.setitem(stock_rewrites.REWRITES, "Swish", lambda builder, layer, node, x: builder.add("ReLU", x))
    with pytest.raises(caffe.CaffeError, match="'y' differs"):
        caffe.convert(trained(CHAIN), output="net.prototxt")
    assert not list(Path().iterdir())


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


def declared_batch(path):
    dim = pytest.importorskip("onnx").load(path).graph.input[0].type.tensor_type.shape.dim[0]
    return dim.dim_param or dim.dim_value


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("fault", ["wrong", "refused"])
def test_a_batch_is_not_left_open_if_another_size_is_wrong(monkeypatch, batch, fault):
    pytest.importorskip("onnxruntime")
    from pycaffe_lite.onnx import writer

    net, run = one_layer("ReLU", "", (batch, 4)), writer.run_onnx
    caffe.convert(net, output="sound.onnx")
    assert declared_batch("sound.onnx") == "batch"

    def right_at_one_size(path, inputs, inner):
        if len(inputs["x0"]) == batch:
            return run(path, inputs, inner)
        if fault == "refused":
            raise caffe.CaffeError("ONNX Runtime cannot run the model.")
        return {name: values[::-1] for name, values in run(path, inputs, inner).items()}

    monkeypatch.setattr(writer, "run_onnx", right_at_one_size)
    caffe.convert(net, output="net.onnx")
    assert declared_batch("net.onnx") == batch


def test_a_net_that_pairs_its_samples_keeps_an_open_batch():
    net = trained(
        inputs_text(x=(2, 4))
        + layer_text("halves", "Slice", "x", "a b", "slice_param { axis: 0 }")
        + layer_text("y", "Eltwise", "a b")
    )
    x = np.arange(24, dtype=np.float32).reshape(6, 4)
    assert_close(on_onnx_runtime(net, {"x": x})[0], x[:3] + x[3:])


ROWS = [[0, 1, 0.9, 0, 0, 2, 2], [0, 2, 0.9, 1, 1, 4, 4]]


@pytest.mark.parametrize(
    ("got", "wanted", "is_detections", "gap"),
    [
        ([-1, 2], [-1, 3], False, 1 / 4),
        ([4, 5], [4, 4], False, 1 / 4),  # the range includes zero
        ([0.5], [0], False, 0.5),
        ([np.nan, 1], [np.nan, 2], False, 1 / 2),
        ([np.nan, 1], [1, 1], False, np.inf),
        ([np.inf], [-np.inf], False, np.inf),
        (np.ones((2, 3)), np.ones((3, 2)), False, np.inf),
        (ROWS[::-1], ROWS, True, 0),
        (ROWS[:1] * 2, ROWS, True, 2 / 4),
        ([*(row[1:] for row in ROWS), [-1] * 6], ROWS, True, 0),
    ],
)
def test_a_difference_is_a_fraction_of_the_range(got, wanted, is_detections, gap):
    assert difference(np.float32(got), np.float32(wanted), is_detections) == pytest.approx(gap)


def test_a_fault_that_a_softmax_hides_is_found(monkeypatch):
    monkeypatch.setitem(stock_rewrites.REWRITES, "Clip", lambda builder, layer, node, x: builder.affine(x, shift=1))
    clip = layer_text("h", "Clip", "x", settings="clip_param { min: -9 max: 9 }")
    with pytest.raises(caffe.CaffeError, match="'h' differs"):
        caffe.convert(trained(inputs_text(x=(1, 4)) + clip + layer_text("y", "Softmax", "h")), output="net.prototxt")
