import json
import re
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.precision import AP_VERSIONS
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import parse_net
from tests.helpers import assert_close, inputs_text, layer_text, net_of

OBJECTS = [[0, 1, 0, 0.1, 0.1, 0.3, 0.3, 0], [0, 1, 1, 0.6, 0.6, 0.9, 0.9, 1], [1, 2, 0, 0.1, 0.1, 0.3, 0.3, 0]]
FOUND = [
    [0, 1, 0.5, 0.1, 0.1, 0.3, 0.3],  # a better one has taken its object
    [0, 1, 0.9, 0.1, 0.1, 0.3, 0.28],
    [0, 1, 0.7, 0.6, 0.6, 0.9, 0.9],  # a difficult object
    [0, 2, 0.8, 0.1, 0.1, 0.3, 0.3],  # of the wrong class
    [1, 2, 0.6, 0.1, 0.1, 0.3, 0.19],  # an overlap of 0.45, or of 0.56 in a picture 20 pixels high
    [2, -1, -1, -1, -1, -1, -1],
]


@pytest.fixture(autouse=True)
def side_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sizes.txt").write_text("a 100 200\n7 20 40\nc 50 50\n")
    Path("map.txt").write_text(
        'item { name: "none" label: 0 } item { name: "cat" label: 1 } item { name: "18" label: 2 }'
    )


def evaluating(settings):
    settings = f"detection_evaluate_param {{ num_classes: 3 {settings} }}"
    return inputs_text(found=(1, 1, 6, 7), label=(1, 1, 3, 8)) + layer_text(
        "map", "DetectionEvaluate", "found label", None, settings
    )


def filled(net):
    net.blobs["found"].data[...], net.blobs["label"].data[...] = FOUND, OBJECTS
    return net


@pytest.mark.parametrize(
    ("settings", "count", "difficult", "small"),
    [("", 2, [1, 0], [0, 1]), ('evaluate_difficult_gt: false name_size_file: "sizes.txt"', 1, [0, 0], [1, 0])],
)
def test_detections_are_marked_as_hits_and_misses(settings, count, difficult, small):
    counts = [[-1, 1, count, -1, -1], [-1, 2, 1, -1, -1]]
    verdicts = [[0, 1, 0.9, 1, 0], [0, 1, 0.7, *difficult], [0, 1, 0.5, 0, 1], [0, 2, 0.8, 0, 1], [1, 2, 0.6, *small]]
    net = filled(net_of(evaluating(settings)))
    for _ in range(2):
        assert_close(net.forward()["map"][0, 0], counts + verdicts)


@pytest.mark.parametrize("readers", [1, 2])
def test_a_batch_that_ends_in_an_empty_picture_still_takes_a_size_for_it(readers):
    """The detection overlaps its object by a half only in the third picture, which is 20 pixels high."""
    Path("sizes.txt").write_text("a 500 500\nb 500 500\nc 20 40\nd 500 500\n")
    text = inputs_text(offsets=(2, 4), scores=(2, 2), priors=(1, 2, 4), label=(1, 1, 1, 8))
    settings = "detection_output_param { num_classes: 2 confidence_threshold: 0.5 }"
    text += layer_text("found", "DetectionOutput", "offsets scores priors", None, settings)
    settings = 'detection_evaluate_param { num_classes: 2 name_size_file: "sizes.txt" }'
    for reader in range(readers):
        text += layer_text(f"map{reader}", "DetectionEvaluate", "found label", None, settings)
    net = net_of(text)
    net.blobs["scores"].data[...], net.blobs["priors"].data[...] = [[0, 1], [1, 0]], [0.1, 0.1, 0.3, 0.19]
    net.blobs["label"].data[...] = OBJECTS[0]
    assert [net.forward()["map0"][0, 0, -1, 3] for _ in range(4)] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("version", "want"),
    [("Integral", (1 + 2 / 4 + 3 / 5) / 4), ("MaxIntegral", (1 + 2 * 3 / 5) / 4), ("11point", (3 + 5 * 3 / 5) / 11)],
)
def test_average_precision(version, want):
    average_precision = AP_VERSIONS[version]
    assert average_precision(np.array([1, 0, 0, 1, 1, 0], bool), 4) == pytest.approx(want)
    assert average_precision(np.zeros(0, bool), 4) == average_precision(np.zeros(2, bool), 0) == 0


def test_a_solver_logs_mean_average_precision(capsys):
    net = parse_net(evaluating('name_size_file: "sizes.txt"'))
    settings = {"eval_type": "detection", "ap_version": "11point", "show_per_class_result": True, "test_interval": 1}
    solver = caffe.Solver(train_net=net, test_net=net, test_iter=2, solver_mode="CPU", **settings)
    filled(solver.test_nets[0])
    solver.test_all()
    lines = re.findall(r"\] (class.*| +Test net output.*)", capsys.readouterr().err)
    assert lines == ["class1: 1", "class2: 0.5", "    Test net output #0: map = 0.75"]
    with pytest.raises(CaffeError, match="unknown ap_version 'voc'"):
        caffe.Solver(net, ap_version="voc")


def saving(kind, more=""):
    """One prior, which is a cat in every picture."""
    files = f'output_directory: "out" output_name_prefix: "det_" label_map_file: "map.txt" {more}'
    files += ' name_size_file: "sizes.txt"'
    settings = f'num_classes: 3 confidence_threshold: 0.5 save_output_param {{ {files} output_format: "{kind}" }}'
    text = inputs_text(offsets=(1, 4), scores=(1, 3), priors=(1, 2, 4))
    net = net_of(
        text
        + layer_text("y", "DetectionOutput", "offsets scores priors", None, f"detection_output_param {{ {settings} }}")
    )
    net.blobs["scores"].data[...], net.blobs["priors"].data[...] = [0, 0.75, 0.25], [0.125, 0.375, 0.5, 1.5]
    return net


@pytest.mark.parametrize(
    ("kind", "want"),
    [
        ("VOC", {"det_cat.txt": "a 0.75 25 37 100 99\n7 0.75 5 7 20 19\n", "det_18.txt": ""}),
        ("ILSVRC", {"det_.txt": "a 1 0.75 25 37 100 99\n7 1 0.75 5 7 20 19\n"}),
    ],
)
def test_detections_are_saved_once_the_set_has_been_seen(kind, want):
    net = saving(kind, "num_test_image: 2")
    net.forward()
    assert not Path("out").exists()
    for _ in range(4):
        net.forward()
        assert {path.name: path.read_text() for path in Path("out").iterdir()} == want


def test_a_slash_in_a_class_names_no_folder():
    Path("map.txt").write_text('item { name: "tv/monitor" label: 1 } item { name: "/a" label: 2 }')
    saving("VOC", "num_test_image: 1").forward()
    assert sorted(path.name for path in Path("out").iterdir()) == ["det__a.txt", "det_tv_monitor.txt"]


def test_coco_results_undo_the_padding():
    net = saving("COCO", "resize_param { height: 8 width: 8 resize_mode: FIT_LARGE_SIZE_AND_PAD }")
    for _ in range(3):
        net.forward()
    assert json.loads(Path("out/det_.json").read_text())[:2] == [
        {"image_id": "a", "category_id": "cat", "bbox": [25, 25, 75, 75], "score": 0.75},
        {"image_id": 7, "category_id": "cat", "bbox": [5, 5, 15, 15], "score": 0.75},
    ]


def test_a_published_net_runs_without_its_authors_files(capsys):
    Path("map.txt").unlink()
    assert saving("VOC").forward()["y"][0, 0, 0, 1] == 1
    assert "not saved" in capsys.readouterr().err
    assert not Path("out").exists()
