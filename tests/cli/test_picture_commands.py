import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite import layers as L
from pycaffe_lite.formats.blobs import write_blob_file

COLOURS = {"red": (200, 20, 10), "green": (30, 180, 0), "sub/blué sky": (0, 40, 250)}
NET = ["--model", "net.prototxt", "--weights", "net.caffemodel"]


def save(spec, **weights):
    Path("net.prototxt").write_text(str(spec.to_proto()))
    net = caffe.load(spec)
    for name, values in weights.items():
        net.params[name][0].data.flat = values
    net.save("net.caffemodel")


@pytest.fixture(autouse=True)
def channel_means(tmp_path, monkeypatch):
    """Three plain pictures, and a net whose scores are the means of its input's channels."""
    monkeypatch.chdir(tmp_path)
    Path("photos/sub").mkdir(parents=True)
    for name, colour in COLOURS.items():
        Image.new("RGB", (200, 100), colour).save(f"photos/{name}.png")
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [2, 3, 4, 4]})
    n.scores = L.InnerProduct(L.Pooling(n.data, pool="AVE", global_pooling=True), num_output=3)
    save(n, scores=np.eye(3))


def results(capsys, *arguments, status=0):
    assert cli.main([*arguments, *NET, "--json"]) == status
    return {Path(entry["file"]).stem: entry for entry in json.loads(capsys.readouterr().out)}


def scores(entry):
    return [each["score"] for each in sorted(entry["classes"], key=lambda each: each["class"])]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [10, 20, 200]),
        ("--rgb --size 6x9 --batch_size 5", [200, 20, 10]),
        ("--mean 1,2,4 --scale 1/2", [4.5, 9, 98]),
        ("--mean 10 --scale 1,2,3", [0, 20, 570]),
        ("--mean mean.binaryproto", [9, 19, 199]),
        ("--mean mean.npy", [9, 19, 199]),
        ("--mean mean.npy --resize 5", [9.75, 19.75, 199.75]),
    ],
)
def test_pictures_are_prepared_as_the_options_say(capsys, options, expected):
    mean = np.pad(np.ones((3, 4, 4), np.float32), [(0, 0), (2, 2), (2, 2)])
    write_blob_file("mean.binaryproto", mean)
    np.save("mean.npy", mean)
    found = results(capsys, "classify", "photos", *options.split())
    assert len(found) == 3 and scores(found["red"]) == pytest.approx(expected)


def test_text_names_the_best_classes(capsys):
    Path("names.txt").write_bytes(b"\xef\xbb\xbfsky blue\r\ngreen\r\nred\r\n\r\n")
    assert cli.main(["classify", "photos", *NET, "--labels", "names.txt", "--top", "1"]) == 0
    rows = [line.split("\t")[1:] for line in capsys.readouterr().out.splitlines()]
    assert rows == [["180.0000", "green"], ["200.0000", "red"], ["250.0000", "sky blue"]]


def test_a_damaged_picture_is_skipped_and_fails_the_run(capsys):
    Path("photos/bad.jpg").write_text("no picture")
    assert len(results(capsys, "classify", "photos", status=1)) == 3


def test_copies_replace_nothing_unasked(capsys):
    command = ["classify", "photos", *NET, "--annotate"]
    assert cli.main([*command, "out"]) == 0
    with Image.open("out/sub/blué sky.png") as copy:
        assert copy.height > 100 and copy.getpixel((5, 5)) == COLOURS["sub/blué sky"]
    assert cli.main([*command, "out"]) == 1
    assert cli.main([*command, "out", "--overwrite"]) == 0
    assert cli.main([*command, "photos", "--overwrite"]) == 1
    assert "replace this original" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify nowhere", "does not exist"),
        ("classify photos --mean 1,2", "--mean has 2 channels"),
        ("classify photos --mean net.prototxt", "not a BlobProto"),
        ("classify photos --labels net.prototxt", "has 3 classes"),
        ("classify photos --resize 2", "smaller than the input"),
        ("classify photos --blob data", "not a row of scores"),
        ("classify photos --blob score", "Did you mean 'scores'"),
        ("detect photos --labels map.txt", "a label map"),
        ("detect photos", "does not hold boxes"),
    ],
)
def test_mistakes_are_named(capsys, arguments, message):
    Path("map.txt").write_text('item {\n  name: "cat"\n  label: 1\n}')
    assert cli.main([*arguments.split(), *NET]) == 1
    assert message in capsys.readouterr().err


def test_boxes_are_in_each_pictures_own_pixels(capsys):
    """One prior, the central half of the picture, whose confidence is the picture's mean red."""
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [2, 3, 4, 4]})
    n.pool = L.Pooling(n.data, pool="AVE", global_pooling=True)
    n.loc, n.conf = L.InnerProduct(n.pool, num_output=4), L.InnerProduct(n.pool, num_output=2)
    n.prior = L.PriorBox(n.pool, n.data, min_size=2, variance=0.1)
    n.out = L.DetectionOutput(
        n.loc,
        n.conf,
        n.prior,
        num_classes=2,
        confidence_threshold=0.05,
        code_type="CENTER_SIZE",
        nms_param={"nms_threshold": 0.5},
    )
    save(n, conf=[0, 0, 0, 0, 0, 1 / 250])
    found = results(capsys, "detect", "photos", "--annotate", "out")
    assert found["red"]["boxes"] == [{"class": 1, "label": "1", "score": pytest.approx(0.8), "box": [50, 25, 150, 75]}]
    assert found["green"]["boxes"] == found["blué sky"]["boxes"] == []
    with Image.open("out/red.png") as copy:
        assert copy.getpixel((50, 50)) != copy.getpixel((100, 50)) == COLOURS["red"]


@pytest.mark.parametrize("output", ["a.onnx", "a.param", "a.prototxt"])
def test_a_converted_model_carries_its_usage(output):
    usage = {"rgb": True, "scale": [0.5], "labels": ["r", "g", "b"]}
    files = caffe.convert("net.prototxt", "net.caffemodel", output=output, usage=usage).files
    result = caffe.Predictor(*files[:2])(Image.open("photos/red.png"))
    assert result.labels == ["r", "g", "b"] and result.scores == pytest.approx([100, 10, 5])


@pytest.mark.parametrize(
    ("shape", "head", "row"),
    [
        ((6, 21), None, [16, 16, 16, 8, 0, 0.9]),
        ((63, 7), None, [16, 16, 16, 8, 1, 0, 0.9]),
        ((5, 6), "end2end", [8, 12, 24, 20, 0.9, 1]),
    ],
)
def test_raw_yolo_heads_are_taken_out_of_their_letterbox(shape, head, row):
    output = np.zeros(shape)
    (output.T if shape == (6, 21) else output)[0] = row
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 32, 32]})
    n.flat = L.InnerProduct(n.data, num_output=output.size)
    n.out = L.Reshape(n.flat, shape={"dim": [1, *shape]})
    save(n)
    predictor = caffe.Predictor("net.prototxt", "net.caffemodel", head=head)
    predictor.net.params["flat"][1].data.flat = output
    result = predictor("photos/red.png")
    assert result.classes.tolist() == [1] and result.boxes[0] == pytest.approx([50, 25, 150, 75])
