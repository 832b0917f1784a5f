"""A run outlives its terminal and its log, and `--resume` finds where it stopped."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pycaffe_lite.cli import main
from pycaffe_lite.solvers.checkpoints import latest_state
from tests.helpers import layer_text

TRAIN = ["train", "--solver", "solver.prototxt"]
COMMAND = [sys.executable, "-m", "pycaffe_lite", *TRAIN]
NET = layer_text("x", "DummyData", "", "x", "dummy_data_param { shape { dim: [2, 3] } }")
NET += layer_text("y", "InnerProduct", "x", settings="inner_product_param { num_output: 1 } loss_weight: 1")
TALKER = """
import sys, pycaffe_lite
class Talker(pycaffe_lite.Layer):
    def forward(self, bottom, top):
        print("to the output")
        print("to the errors", file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("net.prototxt").write_text(NET)
    Path("solver.prototxt").write_text('net: "net.prototxt" base_lr: 0.01 display: 50 snapshot_prefix: "run"')


def wait_for_training(descriptor):
    seen = b""
    while b"lr = " not in seen:
        more = os.read(descriptor, 4096)
        assert more, seen
        seen += more


@pytest.mark.parametrize("connect", [os.pipe, pty.openpty])
def test_a_run_whose_reader_has_gone_still_stops_with_a_snapshot(connect):
    """As when Ctrl-C ends `tee` first, or a terminal with a progress bar on it is dropped."""
    reader, writer = connect()
    with subprocess.Popen([*COMMAND, "--set", "max_iter=100000000"], stdout=writer, stderr=writer) as process:
        try:
            os.close(writer)
            wait_for_training(reader)
            os.close(reader)
            process.send_signal(signal.SIGHUP)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert latest_state("run") and "Optimization stopped early" in Path("run.log").read_text()


@pytest.mark.parametrize("redirection", [">/dev/full 2>&1", "<&- >&- 2>&-"])
def test_a_run_that_cannot_print_goes_on_to_the_end(redirection):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("this system has no device that is always full")
    Path("talker.py").write_text(TALKER)
    talker = layer_text("talk", "Python", "x", "", 'python_param { module: "talker" layer: "Talker" }')
    Path("net.prototxt").write_text(NET + talker)
    subprocess.run(["sh", "-c", f'"$@" --set max_iter=3 {redirection}', "sh", *COMMAND], check=True, timeout=100)
    assert latest_state("run") == Path("run_iter_3.solverstate")


def train(iterations, *words):
    assert main([*TRAIN, "--set", f"max_iter={iterations}", "--set", "snapshot=5", *words]) == 0


def test_resume_goes_by_iteration_whatever_the_dates(capsys):
    train(10)
    os.utime("run_iter_10.solverstate", (0, 0))
    Path("run_iter_5_iter_99.solverstate").touch()  # another prefix's
    train(12, "--resume")
    assert "Resuming from run_iter_10.solverstate" in capsys.readouterr().err


def test_resume_does_not_jump_to_an_earlier_run_that_went_further(capsys):
    train(20)
    train(7)
    train(12, "--resume")
    train(21, "--resume")
    resumed = [line.split()[-1] for line in capsys.readouterr().err.splitlines() if "Resuming from" in line]
    assert resumed == ["run_iter_7.solverstate", "run_iter_12.solverstate"]
    assert latest_state("run") == Path("run_iter_21.solverstate") and not Path("run.latest").exists()
