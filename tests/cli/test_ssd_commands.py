import json
import re
from pathlib import Path

import lmdb
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from pycaffe_lite.cli import main
from pycaffe_lite.proto import caffe_pb2

OBJECTS = [("dog", 4, 2, 20, 10, 0), ("cat", 0, 0, 40, 20, 1), ("dog", 10, 5, 30, 15, 0)]
ITEMS = [{"category_id": name, "bbox": [x, y, r - x, b - y], "iscrowd": hard} for name, x, y, r, b, hard in OBJECTS]
BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
XML = "<object><name>{}</name>" + BOX + "<difficult>{}</difficult></object>"
LABELS = {
    "xml": f"<annotation>{''.join(XML.format(*each) for each in OBJECTS)}</annotation>",
    "json": json.dumps({"image": {"height": 20, "width": 40}, "annotation": ITEMS}),
    "txt": "2 4 2 20 10\n1 0 0 40 20\n2 10 5 30 15\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Image.new("RGB", (40, 20)).save(f"{name}.jpg")
    Path("list.txt").write_text("a.jpg a.labels\nb.jpg missing.labels\n")
    Path("names.txt").write_text("cat\ndog\n")
    assert main(["create_label_map", "--include_background", "names.txt", "map.prototxt"]) == 0


@pytest.fixture
def command(capsys):
    def run(line, fails=False):
        status, output = main(line.split()), capsys.readouterr()
        assert status == int(fails), output.err
        return output.err + output.out

    return run


def stored():
    with lmdb.open("db", readonly=True, lock=False) as environment, environment.begin() as transaction:
        return [caffe_pb2.AnnotatedDatum.FromString(value) for _, value in transaction.cursor()]


def assert_objects(record, is_difficult=True):
    rows = [
        (
            group.group_label,
            each.instance_id,
            each.bbox.xmin,
            each.bbox.ymin,
            each.bbox.xmax,
            each.bbox.ymax,
            each.bbox.difficult,
        )
        for group in record.annotation_group
        for each in group.annotation
    ]
    assert_allclose(
        rows, [(2, 0, 0.1, 0.1, 0.5, 0.5, 0), (2, 1, 0.25, 0.25, 0.75, 0.75, 0), (1, 0, 0, 0, 1, 1, is_difficult)]
    )


@pytest.mark.parametrize("kind", LABELS)
def test_label_files_with_the_flags_that_ssds_script_passes(command, kind):
    Path("a.labels").write_text(LABELS[kind])
    log = command(
        f"convert_annoset --anno_type=detection --label_type={kind} --label_map_file=map.prototxt --check_label=True"
        " --min_dim=30 --max_dim=50 --resize_height=0 --resize_width=0 --backend=lmdb --shuffle=False"
        " --check_size=False --encode_type=jpg --encoded=True --gray=False ./ list.txt db"
    )
    assert "1 label files are missing" in log
    first, second = stored()
    assert (first.datum.encoded, first.datum.height, first.datum.width, first.datum.label) == (True, 25, 50, -1)
    assert_objects(first, is_difficult=kind != "txt")
    assert second.HasField("type")
    assert not second.annotation_group


def test_a_whole_coco_file(command):
    annotations = [
        item | {"id": i, "image_id": 9, "category_id": {"cat": 2, "dog": 5}[item["category_id"]]}
        for i, item in enumerate(ITEMS)
    ]
    content = {
        "images": [{"id": 9, "file_name": "a.jpg", "height": 20, "width": 40}],
        "categories": [{"id": 2, "name": "cat"}, {"id": 5, "name": "dog"}],
        "annotations": annotations,
    }
    Path("all.json").write_text(json.dumps(content))
    assert "Labels: 1 cat, 2 dog." in command("convert_annoset . all.json db")
    assert_objects(*stored())


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("xml", LABELS["xml"].replace("dog", "dogs"), "no class 'dogs'"),
        ("xml", LABELS["xml"][:50], "cannot read this XML"),
        ("json", '{"annotations": []}', "whole COCO file"),
        ("json", json.dumps({"image": {"height": 9, "width": 10**400}, "annotation": []}), "out of range"),
        ("txt", "1 2 3 4\n", "a.labels:1"),
        ("txt", "1 9 9 3 4\n", "ends before it starts"),
        ("txt", "1 0.5 0.5 0.1 0.1\n", "YOLO"),
    ],
)
def test_wrong_labels_are_explained_and_leave_no_database(command, kind, content, message):
    Path("a.labels").write_text(content)
    log = command(f"convert_annoset --label_type {kind} --label_map_file map.prototxt . list.txt db", fails=True)
    assert "list.txt:1" in log
    assert message in log
    assert not Path("db").exists()


def test_label_maps_and_sizes(command):
    Path("names.txt").write_text("n01,7,tabby cat\n")
    command("create_label_map --delimiter=, names.txt map.prototxt")
    assert (
        " ".join(Path("map.prototxt").read_text().split()) == 'item { name: "n01" label: 7 display_name: "tabby cat" }'
    )
    command("get_image_size . list.txt sizes.txt")
    assert Path("sizes.txt").read_text() == "a 20 40\nb 20 40\n"
    Path("ids.txt").write_text("b 2\na 1\n")
    command("get_image_size --name_id_file=ids.txt . list.txt sizes.txt")
    assert Path("sizes.txt").read_text() == "1 20 40\n2 20 40\n"


def test_the_example_learns_to_find_squares(command, rng):
    for number in range(16):
        pixels, label, (x, y) = rng.integers(90, 130, (48, 64, 3), np.uint8), number % 3 + 1, rng.integers(0, 28, 2)
        pixels[y : y + 20, x : x + 20, label - 1] = 250
        Image.fromarray(pixels).save(f"{number}.png")
        Path(f"{number}.txt").write_text(f"{label} {x} {y} {x + 20} {y + 20}")
    Path("list.txt").write_text("".join(f"{number}.png {number}.txt\n" for number in range(16)))
    command("example ssd .")
    for name in "train", "test":
        command(f"convert_annoset --anno_type detection --label_type txt . list.txt {name}_lmdb")
    for path in map(Path, ("train.prototxt", "test.prototxt", "deploy.prototxt")):
        path.write_text(re.sub(r"192( \w+: )256", r"48\g<1>64", path.read_text()))
    settings = "--set max_iter=100 --set warmup_iter=10 --set test_interval=100 --set test_iter=16"
    assert float(re.search(r"detection_eval = (\S+)", command(f"train --solver solver.prototxt {settings}"))[1]) > 0.9
    found = command("detect 15.png --model deploy.prototxt --weights ssd_iter_100.caffemodel --json")
    best = json.loads(found[found.index("[") :])[0]["boxes"][0]
    assert_allclose(best["box"], (x, y, x + 20, y + 20), atol=4)
