"""The lines and files of Darknet's commands, with nets whose results can be worked out by hand."""

import io
import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from pycaffe_lite.cli import main
from pycaffe_lite.cli.plot import log_figure
from pycaffe_lite.darknet import chart
from pycaffe_lite.solvers.training_log import TrainingLog, read_log

# The left and the right half of a picture each give a box of class 0 that fills them, as sure as they are red.
HALVES = (
    "[net] width=2 height=1 channels=3 max_batches=1 [conv] filters=7 activation=linear [yolo] classes=2 anchors=1,1"
)
FILES = "a.data a.cfg a.weights"


def write_net(text, values):
    Path("a.cfg").write_text(text.replace(" ", "\n"))
    Path("a.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 0) + np.float32(values).tobytes())


def add_to_data(line):
    Path("a.data").write_text(f"{line}\n{Path('a.data').read_text()}")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """By falling score: a false alarm at 0.98, hits at 0.88 and 0.5, and another at 0.02. One object is missed."""
    monkeypatch.chdir(tmp_path)
    write_net(HALVES, [0, 0, 0, 0, -4, 30, -30, *[0] * 12, 8, *[0] * 8])
    labels = {"cat_7": "0 .75 .5 .5 1", "dog_8": "0 .25 .5 .5 .8\n0 .75 .1 .1 .1"}
    for (name, text), reds in zip(labels.items(), [(255, 191), (128, 0)]):
        Image.fromarray(np.uint8([[(red, 0, 0) for red in reds for _ in range(50)]] * 40)).save(f"{name}.png")
        Path(f"{name}.txt").write_text(text)
    Path("list").write_text("cat_7.png\ndog_8.png")
    Path("names").write_text("cat\ndog")
    Path("a.data").write_text("classes=2\ntrain=list\nvalid=list\nnames=names")


def test_map_ranks_all_pictures_boxes_together_and_counts_those_above_thresh(run):
    lines = run(f"detector map {FILES}").out.splitlines()
    assert "class_id = 0, name = cat, ap = 44.44%   \t (TP = 2, FP = 1) " in lines
    assert " for conf_thresh = 0.25, precision = 0.67, recall = 0.67, F1-score = 0.67 " in lines
    assert " for conf_thresh = 0.25, TP = 2, FP = 1, FN = 1, average IoU = 60.00 % " in lines
    assert lines[-2:] == [" mean average precision (mAP@0.50) = 0.222222, or 22.22 % ", "mAP@0.50 = 0.2222"]
    text = run(f"detector map {FILES} -thresh .6 -points 11").out
    assert "precision = 0.50, recall = 0.33, F1-score = 0.40" in text and f"{7 / 11 * 2 / 3 / 2:.6f}" in text


def test_recall_keeps_running_totals(run):
    assert run(f"detector recall {FILES}").err.splitlines() == [
        "    0     1     1\tRPs/Img: 2.00\tIOU: 100.00%\tRecall:100.00%",
        "    1     2     3\tRPs/Img: 2.00\tIOU: 60.67%\tRecall:66.67%",
    ]


@pytest.mark.parametrize(
    ("form", "name", "start"),
    [
        ("voc", "comp4_det_test_cat.txt", "cat_7 0.982014 1.000000 1.000000 51.000000 40.000000\n"),
        ("coco", "coco_results.json", '[\n{"image_id": 7, "category_id": 1, "bbox": [0.000000, 0.000000, 50.0000'),
        ("bdd", "bdd_results.json", '[\n{"name": "cat_7", "category": "cat", "bbox": [0.000000, 0.000000, 50.0000'),
        ("kitti", "kitti_results/data/cat_7.txt", "cat -1 -1 -10 0.000000 0.000000 50.000000 40.000000 -1 -1 -1 -1000"),
        ("imagenet", "imagenet-detection.txt", "1 1 0.982014 0.000000 0.000000 50.000000 40.000000\n"),
    ],
)  # fmt: skip
def test_valid_writes_a_benchmarks_files(run, form, name, start):
    add_to_data(f"eval={form}")
    run(f"detector valid {FILES}")
    text = Path("results", name).read_text()
    assert text.startswith(start)
    assert len(json.loads(text) if name.endswith("json") else text.splitlines()) == (2 if form == "kitti" else 4)


def test_a_piped_list_is_printed_as_darknet_does_and_a_bad_picture_loses_nothing(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("missing.png\ncat_7.png\n"))
    printed = run(f"detector test {FILES} -ext_output -out r.json -save_labels", status=1)
    _, _, second, _ = printed.out.split("Enter Image Path: ")
    assert second.startswith("cat_7.png: Predicted in ") and "1 of the 2 pictures" in printed.err
    assert second.splitlines()[2] == "cat: 88%\t(left_x:   50   top_y:    0   width:   50   height:   40)"
    assert [frame["filename"] for frame in json.loads(Path("r.json").read_text())] == ["cat_7.png"]
    assert Path("cat_7.txt").read_text() == "0 0.2500 0.5000 0.5000 1.0000\n0 0.7500 0.5000 0.5000 1.0000\n"
    assert Path("replaced/cat_7.txt").read_text() == "0 .75 .5 .5 1"


def test_idle_flags_get_one_line_and_a_hidden_class_none(run):
    Path("names").write_text("dont_show cat\ndog")
    printed = run(f"detector test {FILES} cat_7.png -dont_show -mjpeg_port 8090 -json_port 8070 -i -1")
    (line,) = (line for line in printed.err.splitlines() if "do nothing" in line)
    assert line.endswith("-dont_show -mjpeg_port -json_port") and not printed.out


def test_input_shape_resizes_the_net(run):
    assert run(f"detector test {FILES} cat_7.png --input-shape 1,3,2,4").out.count("cat:") == 8
    run("detector train a.data a.cfg --input-shape 3,3,4,6 -show_imgs")
    assert Path("backup/a_final.weights").read_bytes()[12] == 3 == len(list(Path().glob("aug_*.jpg")))


def test_demo_goes_through_a_video(run):
    av = pytest.importorskip("av")
    frames = [Image.open(name) for name in ("cat_7.png", "dog_8.png")]
    frames[0].save("clip.gif", save_all=True, append_images=frames[1:], duration=40)
    printed = run(f"detector demo {FILES} clip.gif -out_filename o.mp4 -json_file_output o.json -prefix frames/f").out
    assert [part.count("cat: ") for part in printed.split("Objects:")] == [0, 2, 1] and "AVG_FPS:" in printed
    assert [len(frame["objects"]) for frame in json.loads(Path("o.json").read_text())] == [2, 1]
    with av.open("o.mp4") as copy:
        assert len(list(copy.decode(video=0))) == 2 and Path("frames/f_00000002.jpg").exists()
    assert "video file" in run(f"detector demo {FILES} -c 0", status=1).err


def test_calc_anchors_finds_the_clusters(run, rng):
    sizes = np.repeat([(0.5, 0.25), (0.1, 0.1), (0.2, 0.8)], 20, 0) + np.tile([(0.01, 0.01), (-0.01, -0.01)], (30, 1))
    Path("cat_7.txt").write_text("".join(f"1 .5 .5 {width} {height}\n" for width, height in rng.permutation(sizes)))
    Path("dog_8.txt").write_text("")
    printed = run("detector calc_anchors a.data -num_of_clusters 3 -width 400 -height 200").out
    assert Path("anchors.txt").read_text() == " 40, 20, 200, 50,  80,160" == printed.split("anchors = ")[1].rstrip()
    assert Path("counters_per_class.txt").read_text() == "counters_per_class = 0, 60"
    assert "too few" in run("detector calc_anchors a.data -num_of_clusters 61 -width 9 -height 9", status=1).err


@pytest.mark.parametrize(
    "line", ["detector calc_anchors many.data -width 9 -height 9", "evaluate many.data -model a.cfg"]
)
def test_too_many_classes_are_refused_before_any_is_listed(run, line):
    Path("many.data").write_text("classes=1000001\ntrain=many.data\n")
    assert "past the limit of 1,000,000" in run(line, status=1).err


def test_a_classifier_predicts_and_is_scored_while_it_trains(run):
    text = (
        "[net] width=1 height=1 channels=3 max_batches=1 learning_rate=0 [conv] filters=2 activation=linear [softmax]"
    )
    write_net(text, [0, np.log(3), *[0] * 6])
    assert run(f"classifier predict {FILES} cat_7.png -t 2").out.splitlines()[1:] == ["dog: 0.750000", "cat: 0.250000"]
    add_to_data("top=1")
    run(f"classifier train {FILES} -topk")
    assert read_log("backup/a.log").test[0]["top1"] == 0.5


def test_training_tests_every_map_epochs_and_leaves_its_scores_in_the_chart_and_the_plot(run):
    Path("a.cfg").write_text(Path("a.cfg").read_text().replace("max_batches=1", "max_batches=130\nlearning_rate=0"))
    Path("chart.png").write_text("another run's")
    last = run(f"detector train {FILES} -map -mAP_epochs 60").out.splitlines()[-1]
    assert re.fullmatch(r" 130: \S+, \S+ avg loss, 0.000000 rate, \S+ seconds, 130 images, 0.000000 hours left", last)
    log = read_log("backup/a.log")
    assert_allclose([(row["NumIters"], row["mAP@0.50"]) for row in log.test], [(120, 2 / 9), (130, 2 / 9)], 1e-5)
    assert Image.open("chart.png").size == Image.open("chart_a.png").size
    assert Path("replaced/chart.png").read_text() == "another run's"
    pytest.importorskip("matplotlib")
    (axes,) = (axes for axes in log_figure(log).axes if axes.get_ylabel() == "Accuracy")
    assert axes.lines[0].get_label() == "test mAP@0.50"


@pytest.mark.parametrize(("loss", "row"), [(-2, chart.BOTTOM), (5e-324, chart.BOTTOM), (1.7e308, chart.TOP)])
def test_a_loss_out_of_the_charts_range_lies_on_its_edge(loss, row):
    page = Image.open(io.BytesIO(chart.draw_chart(TrainingLog([], [], [(0, loss), (9, loss)], []), "", 9)))
    red, _, blue = page.getpixel((chart.WIDTH // 2, row))
    assert blue > red + 99


def test_the_chart_draws_the_run_that_went_on():
    """It went back from iteration 90 to 0."""
    scores = [{"NumIters": i, "mAP": score} for i, score in [(10, 0.1), (90, 0.1), (10, 0.8), (90, 0.8)]]
    log = TrainingLog([], scores, [(0, 9), (90, 9), (0, 4), (100, 4)], [])
    page = Image.open(io.BytesIO(chart.draw_chart(log, "", 100, most_loss=10)))
    column = np.asarray(page, int)[chart.TOP : chart.BOTTOM, chart.WIDTH // 2]
    redness = column[:, 0] - column[:, 2]
    assert_allclose(
        [1 - np.flatnonzero(sign * redness > 99).mean() / len(column) for sign in (1, -1)], [0.8, 0.4], 0.01
    )
