"""ncnn's detection layers, on values that can be worked out by hand."""

import math

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.writer import write_ncnn
from tests.helpers import assert_close
from tests.ncnn.graphs import forward, input_line, on_ncnn, save


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def results(judge, lines, inputs):
    """The blobs `y` and any `z`, for one image."""
    inputs = {name: np.float32(array) for name, array in inputs.items()}
    save(*(input_line(name, array.shape) for name, array in inputs.items()), *lines)
    net = caffe.load("a.param")
    if judge == "ncnn":
        return on_ncnn("a.param", inputs, net.outputs)
    if judge == "written":
        write_ncnn(net, "b.param")
        net = caffe.load("b.param")
    return {name: y[0] for name, y in net.forward(**{name: x[None] for name, x in inputs.items()}).items()}


JUDGES = pytest.mark.parametrize("judge", ["read", "written", "ncnn"])


@JUDGES
def test_ssd_decodes_its_priors(judge):
    lines = (
        "PriorBox p 2 1 map image priors -23300=1,4.0 -23302=1,4.0 3=0.5 7=0 9=-233 10=-233 13=0.5",
        "DetectionOutput d 3 1 offsets scores priors y 0=3 1=0.9 4=0.3",
    )
    inputs = {"map": np.zeros((1, 1, 1)), "image": np.zeros((1, 10, 20))}
    inputs |= {"offsets": [1, 0, 0, 0, 0, 1, 0, 5 * math.log(2)], "scores": [0.1, 0.2, 0.7, 0.1, 0.8, 0.1]}
    # The priors are 4 x 4 and 8 x 2 pixels. The first moves right by half its width, and the second grows taller.
    wanted = [[1, 0.8, 0.3, 0.32, 0.7, 0.72], [2, 0.7, 0.5, 0.3, 0.7, 0.7]]
    assert_close(results(judge, lines, inputs)["y"], wanted)


def head():
    """One anchor, two classes, and an object in the second of two cells."""
    return {"x": np.transpose([[[0, 0, 0, 0, -9, 0, 0], [0, math.log(3), math.log(2), 0, 2, -1, 1]]], (2, 0, 1))}


@JUDGES
def test_yolov3_scores_its_best_class(judge):
    line = "Yolov3DetectionOutput d 1 1 x y 0=2 1=1 -23304=4,9.0,9.0,4.0,2.0 -23305=1,1065353216 -23306=1,8.0"
    score = 1 / (1 + math.exp(-2) * (1 + math.exp(-1)))
    assert_close(results(judge, [line], head())["y"], [[2, score, 0.5, 0.625, 1, 0.875]], 1e-4)


@JUDGES
def test_yolov2_takes_a_softmax_and_anchors_in_cells(judge):
    line = "YoloDetectionOutput d 1 1 x y 0=2 1=1 -23304=2,0.5,0.25"
    assert_close(results(judge, [line], head())["y"], [[2, sigmoid(2) * sigmoid(2), 0.5, 0.625, 1, 0.875]], 1e-4)


@pytest.mark.parametrize("judge", ["read", "ncnn"])
def test_proposal_gives_its_best_anchor(judge):
    scores = np.zeros((18, 1, 1))
    scores[9 + 3] = 0.9  # the square of 128 pixels about (8, 8)
    offsets = np.zeros((36, 1, 1))
    offsets[12:14] = 1
    found = results(judge, ["Proposal p 3 2 a b c y z 3=1"], {"a": scores, "b": offsets, "c": [150, 400, 1]})
    assert_close(found["y"].ravel(), [72, 72, 200, 149])
    assert_close(found["z"].ravel(), [0.9])


@pytest.mark.parametrize(
    ("line", "formula"),
    [
        ("ROIPooling p 2 1 x r y 0=1 1=1 2=0.5", lambda x, left: x[:, :3, left : left + 3].max((1, 2))),
        ("PSROIPooling p 2 1 x r y 0=1 1=1 2=0.5 3=2", lambda x, left: x[:, :3, left : left + 3].mean((1, 2))),
    ],
)
def test_each_region_is_pooled_from_its_own_image(rng, line, formula):
    x, regions = rng.standard_normal((3, 2, 4, 6)), np.array([[2 * i, 0, 2 * i + 4, 4] for i in range(3)])
    net = caffe.load(save(input_line("x", x.shape[1:]), "Input r 0 1 r", line)[0])
    assert_close(forward(net, x=x, r=regions)["y"][..., 0, 0], [formula(image, i) for i, image in enumerate(x)])
