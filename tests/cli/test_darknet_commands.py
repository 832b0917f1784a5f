import colorsys
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from pycaffe_lite.cli import main
from pycaffe_lite.darknet.batches import DetectionBatches, fit_picture
from pycaffe_lite.darknet.files import DataFile
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.kernels.cpu.warp import shift_colours

BODY = """[net] width=32 height=32 channels=3 batch=8 subdivisions=2 adam=1 learning_rate=.01 exposure=1.1 {}
[conv] filters=16 size=4 stride=4 batch_normalize=1 activation=leaky
[conv] filters=16 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky """
DETECTOR = BODY + "[conv] filters=7 size=3 pad=1 activation=linear [yolo] classes=2 anchors=12,16 jitter=.1"
CLASSIFIER = BODY + "[conv] filters=2 activation=linear [avgpool] [softmax] [cost]"


def write_cfg(text, settings):
    Path("a.cfg").write_text(text.format(settings).replace(" ", "\n"))


def run(capsys, line, status=0):
    assert main(line.split()) == status
    return capsys.readouterr()[status]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, rng):
    """Red and green squares on black. The list has CRLF and trailing blanks, and sits beside its .data file."""
    monkeypatch.chdir(tmp_path)
    for name in "images", "labels":
        Path("set", name).mkdir(parents=True)
    names = [f"{('red', 'green')[i % 2]} {i}" for i in range(16)]
    for i, name in enumerate(names):
        pixels, (x, y) = np.zeros((48, 64, 3), np.uint8), rng.integers(2, (38, 22))
        pixels[y : y + 24, x : x + 24, i % 2] = 255
        Image.fromarray(pixels).save(f"set/images/{name}.png")
        Path(f"set/labels/{name}.txt").write_text(f"{i % 2} {(x + 12) / 64} {(y + 12) / 48} 0.375 0.5\n")
    Path("set/list.txt").write_bytes("".join(f"images/{name}.png \r\n" for name in names).encode())
    Path("set/names").write_text("red\ngreen\n")
    Path("set/a.data").write_text("classes = 2\ntrain = list.txt\nvalid = data/list.txt\nnames = names\nbackup = out\n")


def test_a_detector_learns_and_every_command_uses_it(capsys):
    write_cfg(DETECTOR, "max_batches=300 policy=poly power=1")
    run(capsys, "detector train set/a.data a.cfg -map -dont_show")
    assert Path("set/out/a_best.weights").exists()
    last = run(capsys, "detector map set/a.data a.cfg set/out/a_final.weights").splitlines()[-1]
    assert last.startswith("mAP@0.50 = ") and float(last.split()[-1]) > 0.9

    Path("set/images/green 1.png").rename("g.png")
    assert run(capsys, "detector test set/a.data a.cfg set/out/a_final.weights g.png").startswith("green: ")
    assert Image.open("predictions.jpg").format == "JPEG"
    best = json.loads(run(capsys, "detect --model a.cfg --weights set/out/a_last.weights --json g.png"))[0]["boxes"][0]
    assert_allclose(best["box"], Image.open("g.png").getbbox(), atol=6)
    assert "BFLOPs" in run(capsys, "summary a.cfg")
    run(capsys, "time --model a.cfg --iterations 1")
    run(capsys, "draw a.cfg a.dot")
    assert "layer3" in Path("a.dot").read_text()


def test_weights_that_are_not_finite_are_never_the_best(capsys, monkeypatch):
    def diverge_and_test(solver, *_):
        next(iter(solver.net.params.values()))[0].data[...] = np.nan
        solver.checkpoints.save_best(solver)

    monkeypatch.setattr(DarknetSolver, "solve", diverge_and_test)
    write_cfg(DETECTOR, "max_batches=10")
    assert "are not finite" in run(capsys, "detector train set/a.data a.cfg", status=1)
    assert not Path("set/out/a_best.weights").exists()


def test_a_resumed_run_replaces_the_best_weights_only_with_better_ones(capsys):
    best, resume = Path("set/out/a_best.weights"), "detector train set/a.data a.cfg set/out/a_last.weights -map"
    write_cfg(DETECTOR, "max_batches=2")
    run(capsys, "detector train set/a.data a.cfg -map")
    write_cfg(DETECTOR, "max_batches=150")
    run(capsys, resume)
    good = best.read_bytes()
    assert int.from_bytes(good[12:20], "little") >= 100 * 8
    write_cfg(DETECTOR.replace("learning_rate=.01", "learning_rate=1"), "max_batches=153")
    run(capsys, resume)
    assert best.read_bytes() == good

    best.write_bytes(good[:-4])
    write_cfg(DETECTOR, "max_batches=154")
    run(capsys, resume)
    assert len(best.read_bytes()) == len(good) and good[:-4] in map(Path.read_bytes, best.parent.rglob(best.name))


def test_a_classifier_learns(capsys):
    write_cfg(CLASSIFIER, "max_batches=150 max_crop=36 angle=7 aspect=.9")
    run(capsys, "classifier train set/a.data a.cfg")
    assert run(capsys, "classifier valid set/a.data a.cfg set/out/a_final.weights") == "top 1: 1.0000\n"
    found = json.loads(run(capsys, "classify --model a.cfg --weights set/out/a_final.weights --json set/images"))
    assert [each["classes"][0]["class"] for each in found] == ["green" in each["file"] for each in found]


def test_a_resumed_run_equals_an_unbroken_one(capsys):
    text = DETECTOR.replace("[conv] filters=7", "[dropout] [conv] filters=7") + " random=1"
    final = Path("set/out/a_final.weights")
    write_cfg(text, "max_batches=24 mosaic=1 hue=.1 resize_step=8")
    run(capsys, "detector train set/a.data a.cfg -seed 5")
    unbroken = final.read_bytes()
    assert "-clear" in run(capsys, f"detector train set/a.data a.cfg {final}", 1)
    write_cfg(text, "max_batches=7 mosaic=1 hue=.1 resize_step=8")
    run(capsys, "detector train set/a.data a.cfg -seed 5")
    assert Path("set/out/replaced/a_final.weights").read_bytes() == unbroken
    write_cfg(text, "max_batches=24 mosaic=1 hue=.1 resize_step=8")
    run(capsys, "detector train set/a.data a.cfg set/out/a_last.weights")
    assert final.read_bytes() == unbroken


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no label file"),
        ("2 .5 .5 .1 .1", "0.txt:1: class 2"),
        ("\n0 20 20 8 8", "0.txt:2: the box"),
        ("0 1", "five"),
    ],
)
def test_bad_labels_are_named(capsys, labels, message):
    write_cfg(DETECTOR, "max_batches=1")
    path = Path("set/labels/red 0.txt")
    path.write_text(labels) if labels else path.unlink()
    assert message in run(capsys, "detector train set/a.data a.cfg", 1)


@pytest.mark.parametrize("letterbox", [False, True])
def test_augmented_boxes_cover_exactly_their_objects(letterbox):
    write_cfg(DETECTOR.replace("exposure=1.1", ""), "mosaic=1")
    model, pictures = read_model("a.cfg", training=True), DataFile("set/a.data").pictures("train")
    source = DetectionBatches(pictures, model.options, (16, 3, 96, 128), model.sections[-1], letterbox)
    ys, xs = (np.mgrid[:96, :128] + 0.5) / np.reshape([96, 128], (2, 1, 1))
    for image, truth in zip(*source.batch(1, 0)):
        x, y, width, height, label = truth.T[:, :, None, None]
        inside = (abs(xs - x) < width / 2) & (abs(ys - y) < height / 2)
        painted = (inside & (label == 0)).any(0) * 1 - (inside & (label == 1)).any(0)
        assert (painted != np.round(image[0] - image[1])).mean() < 0.01


def test_letterboxing_aligns_corners_and_fills_with_grey():
    result = fit_picture(np.uint8([[[0, 51, 102, 255]] * 2]), (6, 8), "letterbox")[0]
    assert (result[[0, 5]] == 0.5).all()
    assert_allclose(result[1:5], [np.interp(np.linspace(0, 3, 8), range(4), [0, 0.2, 0.4, 1])] * 4, atol=1e-6)


def test_colours_shift_in_hsv(rng):
    image = rng.random((3, 2, 19), np.float32)
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(3, -1).T]
    shift_colours(image, -0.2, 0.7, 1.3)
    want = [colorsys.hsv_to_rgb((h - 0.2) % 1, s * 0.7, v * 1.3) for h, s, v in hsv]
    assert_allclose(image.reshape(3, -1).T, np.clip(want, 0, 1), atol=1e-5)


def test_a_folder_in_a_list_of_pictures_is_named(capsys):
    write_cfg(DETECTOR, "max_batches=1")
    Path("set/list.txt").write_text(".\n")
    assert "this is a folder" in run(capsys, "detector train set/a.data a.cfg", 1)
