"""Training on several real processes, under mpiexec."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from pycaffe_lite.cli import main
from pycaffe_lite.data.databases import write_database
from pycaffe_lite.data.records import raw_record
from pycaffe_lite.formats.weights import read_weights
from pycaffe_lite.kernels import devices
from tests.helpers import MPIEXEC, assert_close, launch, layer_text

pytest.importorskip("mpi4py")
RECORDS = 24
FILLER = 'weight_filler { type: "xavier" }'
TRAIN = "-m", "pycaffe_lite", "train", "--solver", "solver"
SCRIPT = "import os, sys, caffe\nrank = caffe.solver_rank()\nsolver = caffe.get_solver('solver')\n"


def write_project(batch, middle="", settings="", source='Data data_param { source: "db"'):
    """`wide` is large enough for a bucket of its own."""
    kind, source = source.split(" ", 1)
    changes = "transform_param { scale: 0.01 mirror: true crop_size: 6 }" * (kind != "HDF5Data")
    text = layer_text(
        "train", kind, "", "data label", f"{source} batch_size: {batch} }} {changes} include {{ phase: TRAIN }}"
    )
    text += layer_text("test", kind, "", "data label", f"{source} batch_size: 2 }} {changes} include {{ phase: TEST }}")
    text += layer_text(
        "conv", "Convolution", "data", settings=f"convolution_param {{ num_output: 8 kernel_size: 3 {FILLER} }}"
    )
    text += middle + layer_text(
        "wide", "InnerProduct", "conv", settings=f"inner_product_param {{ num_output: 2100 {FILLER} }}"
    )
    text += layer_text("tanh", "TanH", "wide", "wide") + layer_text("drop", "Dropout", "wide", "wide")
    text += layer_text(
        "scores", "InnerProduct", "wide", settings=f"inner_product_param {{ num_output: {RECORDS} {FILLER} }}"
    )
    Path("net").write_text(text + layer_text("loss", "SoftmaxWithLoss", "scores label"))
    Path("solver").write_text(
        'net: "net" base_lr: 0.01 momentum: 0.9 weight_decay: 0.01 max_iter: 6 display: 3 random_seed: 1'
        f' test_iter: 5 test_interval: 3 snapshot_prefix: "run" {settings}'
    )


def succeed(count, *arguments):
    result = launch(count, *arguments)
    assert result.returncode == 0, result.stderr
    return result


def weights(path):
    return [array.copy() for _, arrays in read_weights(path) for array in arrays]


def figures(log):
    return [float(value) for value in re.findall(r"loss = (\S+)", log)]


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    pixels = rng.integers(256, size=(RECORDS, 3, 8, 8), dtype=np.uint8)
    write_database("db", ((b"%02d" % i, raw_record(image, i)) for i, image in enumerate(pixels)))
    return pixels


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("settings", ["iter_size: 2 clip_gradients: 5", 'type: "Adam" delta: 0.01'])
def test_ranks_give_the_weights_and_scores_of_one_process(capsys, count, settings):
    write_project(2 * count, settings=settings)
    assert main(TRAIN[2:]) == 0
    wanted, log = weights("run_iter_6.caffemodel"), capsys.readouterr().err
    write_project(2, settings=settings)
    assert figures(succeed(count, *TRAIN).stderr) == pytest.approx(figures(log), rel=1e-4)
    for got, want in zip(weights("run_iter_6.caffemodel"), wanted, strict=True):
        assert_close(got, want, 1e-4)


@pytest.mark.parametrize("source", ["lmdb", "list", "hdf5"])
def test_an_epoch_reads_each_record_once(database, source):
    import h5py

    for i, image in enumerate(database):
        Image.fromarray(image.transpose(1, 2, 0)).save(f"{i}.png")
    Path("list").write_text("".join(f"{i}.png {i}\n" for i in range(RECORDS)))
    with h5py.File("a.h5", "w") as file:
        file["data"], file["label"] = database / 255, np.arange(RECORDS)
    Path("files").write_text("a.h5")
    sources = {
        "lmdb": 'Data data_param { source: "db" rand_skip: 9',
        "list": 'ImageData image_data_param { source: "list" shuffle: true',
        "hdf5": 'HDF5Data hdf5_data_param { source: "files" shuffle: true',
    }
    write_project(2, source=sources[source])
    Path("solver").write_text('net: "net" base_lr: 0.01')  # with no seed, the ranks must still agree on one
    loop = "for i in range(8):\n solver.step(1)\n solver.net.blobs['label'].data.tofile(f'seen_{i // 4}_{i}_{rank}')"
    succeed(3, "-c", SCRIPT + loop)
    for epoch in 0, 1:
        seen = [label for path in Path().glob(f"seen_{epoch}*") for label in np.fromfile(path, np.float32)]
        assert sorted(seen) == list(range(RECORDS))


def test_rank_zeros_weights_and_merged_statistics_reach_all_ranks():
    write_project(2, layer_text("norm", "BatchNorm", "conv", "conv"))
    script = """
if rank == 0:
    solver.net.params['conv'][0].data[...] = 0.5
solver.net.params['conv'][0].data[0] += rank
solver.step(1)
import numpy as np
images = solver.net.blobs['data'].data
np.save(f'mean{rank}', np.mean([images[:, :, i:i + 4, j:j + 4] for i in range(3) for j in range(3)]))
np.save(f'statistics{rank}', solver.net.params['norm'][0].data)
solver.net.forward_backward(fresh=True)
solver.apply_update()
solver.step(1)
solver.net.save(f'rank{rank}')
if rank == 0:
    solver.snapshot()
"""
    succeed(2, "-c", SCRIPT + script)
    assert Path("rank0").read_bytes() == Path("rank1").read_bytes() == Path("run_iter_3.caffemodel").read_bytes()
    mean = 0.5 * 27 * (np.load("mean0.npy") + np.load("mean1.npy")) / 2
    assert np.load("statistics1.npy") == pytest.approx(mean, rel=1e-5)


def test_resuming_is_exact_at_the_same_size_and_right_at_another():
    recurrent = "dummy_data_param { shape { dim: [2, 8] } data_filler { value: 1 } }"
    recurrent = layer_text("norm", "BatchNorm", "conv", "conv") + layer_text(
        "cont", "DummyData", "", settings=recurrent
    )
    recurrent += layer_text(
        "lstm", "LSTM", "conv cont", settings=f"recurrent_param {{ num_output: 2 {FILLER} }} loss_weight: 0.1"
    )
    write_project(2, recurrent, "snapshot: 4")
    succeed(2, *TRAIN)
    unbroken = Path("run_iter_6.caffemodel").read_bytes()
    succeed(2, *TRAIN, "--snapshot", "run_iter_4.solverstate")
    assert Path("run_iter_6.caffemodel").read_bytes() == unbroken

    write_project(2, settings="snapshot: 4")
    succeed(2, *TRAIN)
    unbroken = weights("run_iter_6.caffemodel")
    assert main([*TRAIN[2:], "--snapshot", "run_iter_4.solverstate", "--set", "iter_size=2"]) == 0
    for got, want in zip(weights("run_iter_6.caffemodel"), unbroken, strict=True):
        assert_close(got, want, 1e-4)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit()", "rank 1: error: this rank ended"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("solver.test_all()", "the same calls"),
    ],
)
def test_one_ranks_trouble_ends_the_job(trouble, message):
    write_project(2)
    callback = f"solver.add_callback(lambda: rank == 1 and solver.iter == 2 and {trouble}, lambda: None)\n"
    result = launch(2, "-c", SCRIPT + callback + "solver.step(10**9)")
    assert result.returncode and message in result.stderr + result.stdout


def test_a_bad_record_on_one_rank_is_told(database):
    write_database("db", [(b"%d" % i, raw_record(database[0], 99 * (i == 3))) for i in range(4)], overwrite=True)
    write_project(2, settings="test_initialization: false")
    result = launch(2, *TRAIN)
    assert result.returncode and "rank 1: error:" in result.stderr and "99" in result.stderr


@pytest.mark.parametrize("target", ["one rank", "the launcher"])
def test_a_signal_gives_one_snapshot_that_resumes_exactly(target):
    write_project(2)
    with open("log", "w") as log:
        job = subprocess.Popen([MPIEXEC, "-n", "2", sys.executable, *TRAIN, "--set", "max_iter=100000"], stderr=log)
    try:
        while not (line := re.search(r" (\d+) \S+ Iteration 3,", Path("log").read_text())) and job.poll() is None:
            time.sleep(0.02)
        os.kill(int(line[1]) if target == "one rank" else job.pid, signal.SIGINT)
        job.wait(120)
    finally:
        job.kill()
    (state,) = Path().glob("*.solverstate")
    end, results = int(state.stem.rpartition("_")[2]) + 2, []
    for start in ["--resume"], []:
        succeed(2, *TRAIN, "--set", f"max_iter={end}", *start)
        results.append(Path(f"run_iter_{end}.caffemodel").read_bytes())
    assert results[0] == results[1]


def test_a_launcher_that_mpi_does_not_know_is_an_error():
    write_project(2)

    def train(**variables):
        environment = os.environ | {"OMPI_COMM_WORLD_SIZE": "2"} | variables
        return subprocess.run([sys.executable, *TRAIN], env=environment, capture_output=True, text=True)

    assert "the launcher started 2 processes" in train().stderr and not list(Path().glob("run*"))
    assert train(PYCAFFE_LITE_MPI="0").returncode == 0


def test_several_gpus_start_a_rank_each(monkeypatch):
    def execve(path, command, environment):
        raise SystemExit(command)

    monkeypatch.setattr(os, "execve", execve)
    monkeypatch.setattr(devices, "gpu_count", lambda: 3)
    for words in ["train", "--solver", "s", "--gpu", "all"], ["detector", "train", "d", "c", "--gpus", "0,1,2"]:
        with pytest.raises(SystemExit) as started:
            main(words)
        assert started.value.code == [MPIEXEC, "-n", "3", sys.executable, "-m", "pycaffe_lite", *words]


def test_gradients_pass_through_the_host_on_simulated_gpus(monkeypatch):
    source = 'data_param { source: "db" batch_size: 1 } transform_param { crop_size: 2 scale: 0.01 }'
    text = layer_text("data", "Data", "", "data label", source)
    text += layer_text("y", "InnerProduct", "data", settings=f"inner_product_param {{ num_output: 1 {FILLER} }}")
    Path("net").write_text(text + layer_text("loss", "EuclideanLoss", "y label"))
    Path("solver").write_text('net: "net" base_lr: 0.01 max_iter: 2 random_seed: 1 snapshot_prefix: "run"')
    assert main([*TRAIN[2:], "--set", "iter_size=2"]) == 0
    wanted = weights("run_iter_2.caffemodel")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    succeed(2, *TRAIN, "--gpu", "0")
    for got, want in zip(weights("run_iter_2.caffemodel"), wanted, strict=True):
        assert_close(got, want)


def test_darknet_ranks_equal_one_process_with_a_larger_batch_and_rate(database):
    for i, image in enumerate(database):
        Image.fromarray(image.transpose(1, 2, 0)).save(f"{('cat', 'dog')[i % 2]}{i}.png")
    Path("list").write_text("\n".join(sorted(map(str, Path().glob("*.png")))))
    Path("names").write_text("cat\ndog\n")
    Path("a.data").write_text("classes = 2\ntrain = list\nnames = names\nbackup = .\n")
    text = "[net] width=8 height=8 channels=3 hue=.1 {} [conv] filters=2 size=3 activation=leaky [avgpool] [softmax]"
    Path("one.cfg").write_text(text.format("batch=8 learning_rate=.2 max_batches=5").replace(" ", "\n"))
    Path("two.cfg").write_text(text.format("batch=4 learning_rate=.1 max_batches=10").replace(" ", "\n"))
    assert main(["classifier", "train", "a.data", "one.cfg"]) == 0
    succeed(2, "-m", "pycaffe_lite", "classifier", "train", "a.data", "two.cfg")
    one, two = (np.fromfile(f"{name}_final.weights", np.float32) for name in ("one", "two"))
    assert_array_equal(one[:5].view(np.int32), two[:5].view(np.int32))  # the header, with the count of images
    assert_close(two[5:], one[5:], 1e-5)
