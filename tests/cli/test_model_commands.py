import csv
import re
import subprocess
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite.formats.pretrained import MODELS
from pycaffe_lite.layers.registry import layer_classes
from pycaffe_lite.proto import caffe_pb2

TRAIN = "train -solver lenet_solver.prototxt --set display=5 --set test_iter=1"
MODEL = "lenet_train_test.prototxt"


def run(command):
    return cli.main(command.split())


@pytest.fixture(autouse=True)
def lenet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("example lenet .") == 0


@pytest.fixture
def net():
    caffe.set_random_seed(0)
    net = caffe.load(MODEL)
    net.save("w.caffemodel")
    return net


def test_example_leaves_edited_files_alone(capsys):
    Path(MODEL).write_text("mine")
    assert run("example lenet .") == 1
    assert Path(MODEL).read_text() == "mine" and MODEL in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(path.name for path in MODELS.iterdir()))
def test_example_prints_commands_that_name_its_own_files(name, capsys):
    assert run(f"example {name} {name}") == 0
    printed = capsys.readouterr().out.splitlines()
    files = re.findall(r"\w+\.(?:prototxt|cfg|data|yaml)", printed[-1])
    assert f"  cd {name}" in printed and files and all(Path(name, file).exists() for file in files)


def test_training_a_net_that_nothing_feeds_warns(capsys):
    assert run(f"{TRAIN} --set max_iter=1") == 0
    assert "trains on zeros" not in capsys.readouterr().err
    assert run("example cifar10_quick .") == run("train --solver solver.prototxt --set max_iter=1") == 0
    assert "trains on zeros" in capsys.readouterr().err


def test_a_python_data_layer_trains_with_no_warning(capsys, monkeypatch):
    class Ones(caffe.Layer):
        def reshape(self, bottom, top):
            top[0].reshape(1)

        def forward(self, bottom, top):
            top[0].data[...] = 1

    monkeypatch.setitem(layer_classes(), "Ones", None)  # so that it is gone after the test
    caffe.register_layer("Ones", Ones)
    Path("ones.prototxt").write_text('layer { name: "x" type: "Ones" top: "x" loss_weight: 1 }')
    Path("s.prototxt").write_text('net: "ones.prototxt" base_lr: 0.1 max_iter: 1 snapshot_prefix: "ones"')
    assert run("train --solver s.prototxt") == 0
    assert "trains on zeros" not in capsys.readouterr().err


def test_a_resumed_run_equals_an_unbroken_one_and_leaves_its_figures():
    assert run(f"{TRAIN} --set max_iter=20 --set snapshot_prefix=whole/run") == 0
    assert run(f"{TRAIN} --set max_iter=10 --resume") == run(f"{TRAIN} --set max_iter=20 --resume") == 0
    assert Path("lenet_iter_20.caffemodel").read_bytes() == Path("whole/run_iter_20.caffemodel").read_bytes()
    rows = list(csv.DictReader(Path("lenet_train.csv").read_text().splitlines()))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"])


def test_training_again_keeps_the_earlier_weights():
    assert run(f"{TRAIN} --set max_iter=1") == 0
    earlier = Path("lenet_iter_1.caffemodel").read_bytes()
    assert run(f"{TRAIN} --set max_iter=1 --set random_seed=2") == 0
    assert (
        Path("replaced/lenet_iter_1.caffemodel").read_bytes() == earlier != Path("lenet_iter_1.caffemodel").read_bytes()
    )


def test_fine_tuning_starts_from_the_weights(net):
    assert run(f"{TRAIN} --set max_iter=1 --set base_lr=0 --weights w.caffemodel") == 0
    assert np.array_equal(caffe.load(MODEL, "lenet_iter_1.caffemodel").params["ip1"][0].data, net.params["ip1"][0].data)


def test_test_prints_the_mean_of_each_output(net, capsys):
    assert run(f"test --model={MODEL} -weights w.caffemodel -iterations 3") == 0
    log, batches = capsys.readouterr().err, [{k: float(v) for k, v in net.forward().items()} for _ in range(3)]
    for name in "accuracy", "loss":
        assert float(re.search(rf"\] {name} = (\S+)", log)[1]) == pytest.approx(
            np.mean([b[name] for b in batches]), 1e-4
        )


def test_test_prints_the_mean_loss_of_all_batches(net, capsys):
    assert run(f"test --model={MODEL} -weights w.caffemodel -iterations 3") == 0
    printed = float(re.search(r"\] Loss: (\S+)", capsys.readouterr().err)[1])
    assert printed == pytest.approx(np.mean([float(net.forward()["loss"]) for _ in range(3)]), 1e-4)


def test_time_covers_every_layer(capsys):
    assert run(f"time --model {MODEL} --iterations 1") == 0
    log = capsys.readouterr().err
    assert all(
        f"{name}\t{way}: " in log for name in caffe.Net(MODEL, "TRAIN").layer_dict for way in ("forward", "backward")
    )
    assert re.search(r"conv2\tforward: \S+ ms. \S+ GFLOP/s", log)


def test_summary_counts_lenet(capsys):
    assert run("summary lenet_deploy.prototxt") == 0
    batch = caffe.load("lenet_deploy.prototxt").blobs["data"].num
    multiplications = 24 * 24 * 20 * 25 + 8 * 8 * 50 * 500 + 800 * 500 + 500 * 10
    printed = capsys.readouterr().out
    assert re.search(rf"conv2 +Convolution +{batch}x50x8x8 +25,050 ", printed)
    assert re.search(rf"Total +431,080 +{2 * batch * multiplications:,} ", printed)


def test_extract_features_writes_each_sample_once(net):
    command = f"extract_features w.caffemodel {MODEL} pool2,label pools,labels 2 lmdb"
    assert (run(command), run(command), run(f"{command} CPU --overwrite")) == (0, 1, 0)
    net.forward()
    net.forward()
    for name, folder in ("pool2", "pools"), ("label", "labels"):
        with lmdb.open(folder, readonly=True) as database, database.begin() as records:
            assert database.stat()["entries"] == 200
            found = caffe.io.datum_to_array(caffe_pb2.Datum.FromString(records.get(b"0000000103")))
        np.testing.assert_allclose(found.squeeze(), net.blobs[name].data[3], atol=1e-5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        (f"{TRAIN} --set max_itr=1", "Did you mean 'max_iter'"),
        ("test --model lenet_deploy.prototxt --weights w.caffemodel", "nothing fills its input"),
        (f"extract_features w.caffemodel {MODEL} ip1,ip2 db,./db 1", "a database of its own"),
    ],
)
def test_mistakes_are_named(net, capsys, command, message):
    assert run(command) == 1
    assert message in capsys.readouterr().err


def test_help_and_summary_need_no_numba():
    script = f"""
import contextlib, sys
from pycaffe_lite import cli
for name in cli.COMMANDS:
    with contextlib.suppress(SystemExit):
        cli.main([name, "--help"])
assert cli.main(["summary", {MODEL!r}]) == 0
assert "numba" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
