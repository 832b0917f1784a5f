import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import pycaffe_lite as caffe
from pycaffe_lite.finetuning import training
from pycaffe_lite.finetuning.evaluation import evaluate
from pycaffe_lite.finetuning.training import finetune
from tests.detectron.conftest import CONFIG
from tests.finetuning.models import CLASSIFIER, DETECTOR, POOLED_CLASSIFIER, save_model
from tests.finetuning.pictures import class_folders, coco_text, paint, voc_folder, write


@pytest.mark.parametrize(
    ("text", "suffix"),
    [(POOLED_CLASSIFIER, ".cfg"), *((CLASSIFIER, each) for each in (".prototxt", ".param", ".onnx"))],
    ids=["cfg", "prototxt", "ncnn", "onnx"],
)
def test_a_classifier_of_any_format_learns_new_classes(rng, text, suffix):
    class_folders("train", rng, names=["blue", "green", "red"])
    class_folders("unseen", rng, names=["green", "red"])
    predictor = finetune("train", "run", *save_model(text, suffix), epochs=4)
    assert predictor.labels == ["blue", "green", "red"]
    assert predictor("unseen/red/0.png").labels[0] == "red"
    assert evaluate("unseen", "run")["accuracy"] >= 0.95
    old, new = (
        next(iter(net.params.values()))[0].data for net in (caffe.load("old.cfg", "old.weights"), predictor.net)
    )
    assert np.corrcoef(old.ravel(), new.ravel())[0, 1] > 0.99


def test_the_folder_is_a_model_for_every_command_and_trains_further(command, rng):
    class_folders("set", rng)
    write("old.cfg", CLASSIFIER)
    assert "random start" in command("finetune set --output set/run --model old.cfg --epochs 40").err
    shutil.move("set/run", "moved")
    assert "\tred\n" in command("classify set/red/0.png --model moved --top 1").out
    shutil.move("moved", "set/run")
    for line in "summary set/run", "convert set/run --output a.onnx", "time --model set/run --iterations 1":
        command(line)
    scores = json.loads(command("evaluate set/run/data --model a.onnx --json").out)
    assert (scores["pictures"], scores["accuracy"]) == (4, 1)
    assert "was trained on 16 of these" in command("evaluate set --model set/run").err
    assert all(Image.open(f"set/run/{name}").width > 500 for name in ("curves.png", "predictions.jpg"))
    assert len(Path("set/run/results.csv").read_text().splitlines()) == 11
    command("train --solver set/run/solver.prototxt --set max_iter=10")
    further = "set/run/snapshots/model_iter_10.caffemodel"
    assert evaluate("set", "set/run", further)["accuracy"] == 1


@pytest.mark.parametrize("text", [CLASSIFIER, DETECTOR], ids=["new heads", "cfg"])
def test_a_detector_learns_and_trains_further(command, rng, text):
    voc_folder("set", rng)
    voc_folder("unseen", rng, 10)
    predictor = finetune("set", "run", *save_model(text), epochs=80, rate=0.01)
    assert evaluate("unseen", "run")["AP50"] > 0.8
    assert predictor("unseen/1.png").labels[0] == "red"
    if text == DETECTOR:
        assert "mAP@0.50" in command("detector map run/data/model.data run/model.cfg run/best.weights").out
        write("run/model.cfg", Path("run/model.cfg").read_text().replace("max_batches=200", "max_batches=2"))
        command("detector train run/data/model.data run/model.cfg run/best.weights")
        assert Path("run/snapshots/model_final.weights").exists()
    else:
        command("train --solver run/solver.prototxt --set max_iter=2")
        again = finetune("unseen", "again", "run", epochs=1, rate=1e-9, size=64)
        assert list(again.net.params) == list(predictor.net.params)
        np.testing.assert_allclose(
            again.net.params["boxes0"][1].data, predictor.net.params["boxes0"][1].data, atol=1e-6
        )
    command("convert run --output a.onnx")
    assert evaluate("unseen", "a.onnx")["AP50"] == pytest.approx(evaluate("unseen", "run")["AP50"], abs=1e-3)


def test_a_cfg_keeps_the_filters_of_its_boxes_and_objectness(rng):
    voc_folder("set", rng, 8)
    new = finetune("set", "run", *save_model(DETECTOR), epochs=1, rate=1e-9).net.params["layer4"][0].data
    old = caffe.load("old.cfg", "old.weights").params["layer4"][0].data
    np.testing.assert_allclose(new.reshape(2, 7, -1)[:, :5], old.reshape(2, 9, -1)[:, :5], atol=1e-6)


def test_a_detectron_config_takes_new_classes(command, rng):
    voc_folder("set", rng, 8)
    write("old.yaml", CONFIG)
    write("old.json", coco_text({"0.png": [("thing", (5, 5, 40, 40))]}, [{"id": 1, "name": "thing"}]))
    command("train --cfg old.yaml --dataset train=set,old.json --skip-test MODEL.NUM_CLASSES 2 SOLVER.MAX_ITER 1")
    predictor = finetune("set", "run", "old.yaml", next(Path("out").rglob("model_final.pkl")), epochs=1)
    assert predictor.labels == ["background", "blue", "red"]
    assert evaluate("set", "run").classes["red"]["boxes"] == 4
    sets = "--dataset train=.,run/data/train.json --dataset val=.,run/data/val.json"
    assert "AP50" in command(f"train --cfg run/config.yaml {sets} SOLVER.MAX_ITER 1").out


def test_pictures_are_not_mirrored_when_that_changes_their_class(rng):
    for number in range(10):
        paint(path := f"set/left/{number}.png", [("red", (0, 0, 20 + number, 60))], rng)
        Path("set/right").mkdir(exist_ok=True)
        ImageOps.mirror(Image.open(path)).save(f"set/right/{number}.png")
    finetune("set", "run", *save_model(CLASSIFIER.replace("[avgpool]\n", "")), epochs=1)
    assert "mirror: false" in Path("run/train.prototxt").read_text()
    assert evaluate("set", "run")["accuracy"] == 1


@pytest.mark.parametrize(
    ("text", "dies_in"), [(CLASSIFIER, "write_state"), (DETECTOR, "score")], ids=["prototxt", "cfg"]
)
def test_a_run_that_dies_goes_on_to_the_same_result(monkeypatch, rng, text, dies_in):
    voc_folder("set", rng, 12)
    model, original, calls = save_model(text), getattr(training, dies_in), []
    finetune("set", "broken", *model, epochs=8)
    Path("broken").rename("whole")  # a caffemodel holds its data layer's path

    def die(*arguments):
        calls.append(original(*arguments))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(training, dies_in, die)
    with pytest.raises(KeyboardInterrupt):
        finetune("set", "broken", *model, epochs=8)
    assert json.loads(Path("broken/finetune.json").read_text())["iteration"] >= 2
    finetune("set", "broken", *model, epochs=8)
    for path in Path("whole/results.csv"), *Path("whole").glob("best.*"):
        assert path.read_bytes() == Path("broken", path.name).read_bytes()
    assert not Path("broken/.resume").exists()


def test_nothing_is_overwritten_and_a_mistake_leaves_nothing(command, rng):
    class_folders("set", rng, 4)
    line = "finetune set --model {} --weights {} --epochs 1 --output ".format(*save_model(CLASSIFIER))
    write("mine/deploy.prototxt", "mine")
    assert "other files" in command(line + "mine", 1).err
    assert "not a folder" in command(line + "old.cfg", 1).err
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]
    assert "--mean has 2" in command(line + "run --mean 1,2", 1).err
    assert not Path("run").exists()

    command(line + "run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    assert "has finished" in command(line + "run").err
    assert "differs in its rate" in command(line + "run --rate 0.1", 1).err
    paint("set/red/more.png")
    assert "differs in its data" in command(line + "run", 1).err
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before
    command("finetune set --model run --epochs 1 --output again")


def test_python_opens_the_commands_run_however_its_numbers_are_written(command, rng):
    class_folders("set", rng, 4)
    model, weights = save_model(CLASSIFIER)
    command(f"finetune set --model {model} --weights {weights} --output run --epochs 1 --size 16 --mean 9 --scale 1")
    same = {"epochs": 1, "size": (16, 16), "mean": [9], "scale": 1}
    assert finetune("set", "run", model, weights, **same).labels
    with pytest.raises(caffe.CaffeError, match="differs in its mean"):
        finetune("set", "run", model, weights, **same | {"mean": 10})


def test_the_default_model_takes_timm_weights_from_a_file(rng):
    """They are random here, and named as PyTorch names them."""
    from safetensors.numpy import save_file

    tensors = {}
    for name, blobs in caffe.load(Path(__file__).parents[2] / "models/resnet18/deploy.prototxt").params.items():
        shape, module = blobs[0].shape, name.replace("_", ".").replace("downsample", "downsample.0")
        if len(shape) > 1:
            tensors[f"{module}.weight"] = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
            norm = module.replace("conv", "bn").replace("downsample.0", "downsample.1")
            parts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1} if len(shape) == 4 else {"bias": 0}
            tensors |= {f"{norm}.{part}": np.full(shape[0], value, np.float32) for part, value in parts.items()}
    save_file(tensors, "model.safetensors")
    class_folders("set", rng, 4)
    predictor = finetune("set", "run", weights="model.safetensors", epochs=1, size=32)
    assert predictor("set/blue/0.png").labels[0] == "blue"
    usage = json.loads(Path("run/deploy.prototxt").read_text().partition("# usage:")[2])
    assert usage["rgb"] and usage["mean"] == pytest.approx([255 * mean for mean in (0.485, 0.456, 0.406)])


def test_weights_need_not_have_the_old_head(command, rng):
    class_folders("set", rng, 4)
    save_model(CLASSIFIER)
    for count in 2, 4:
        command(f"partial old.cfg old.weights {count}.conv {count}")
    line = "finetune set --output run --model old.cfg --epochs 1 --weights"
    assert "no weights for layer2" in command(f"{line} 2.conv", 1).err
    command(f"{line} 4.conv")


def test_a_run_that_fails_before_saving_can_be_put_right(command, rng):
    voc_folder("set", rng, 8)
    for path in Path("set").glob("[01].png"):
        path.write_bytes(path.read_bytes()[:200])
    line = "finetune set --output run --model {} --weights {} --epochs 1".format(*save_model(DETECTOR))
    assert "damaged" in command(line, 1).err
    for path in Path("set").glob("[01].*"):
        path.unlink()
    command(line)


def test_ctrl_c_saves_a_state_and_fails_the_command(command, monkeypatch, rng):
    class_folders("set", rng, 4)
    line = "finetune set --output run --model {} --weights {} --epochs 8".format(*save_model(CLASSIFIER))
    with monkeypatch.context() as patch:
        patch.setattr(training.reports, "write_history", lambda *_: signal.raise_signal(signal.SIGINT))
        assert "Stopped at iteration 0" in command(line, 130).err
    assert "To use the model" in command(line).out
