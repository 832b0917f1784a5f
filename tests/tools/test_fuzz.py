"""The fuzzer's clean files must be accepted, or it would try nothing but refusals."""

import random

import numpy as np
import pytest

from pycaffe_lite.kernels import cpu
from tools.fuzz import layers
from tools.fuzz.bounds import checked_bounds
from tools.fuzz.targets import TARGETS

EXTRAS = {"coco": "faster_coco_eval", "video-mp4": "av"}
SAMPLE = [
    "net", "darknet", "darknet-valid", "pkl", "coco", "ssd", "usage", "video-mp4", "onnx-quantised", "ncnn-layers",
    "write-ncnn", "detection-files", "finetune-classifier",
]  # fmt: skip


@pytest.mark.parametrize("name", SAMPLE)
def test_some_cases_are_accepted_and_some_refused(name, tmp_path, monkeypatch):
    if name in EXTRAS:
        pytest.importorskip(EXTRAS[name])
    monkeypatch.chdir(tmp_path)
    TARGETS[name].prepare()
    outcomes = set()
    for seed in range(60):
        outcomes.add(TARGETS[name].accepts(seed))
        if len(outcomes) == 2:
            break
    assert outcomes == {True, False}


class Unchanging(random.Random):
    def choice(self, options):
        return options[0]


@pytest.mark.parametrize("name", layers.WIRED)
def test_a_wired_net_runs_within_bounds(name):
    with checked_bounds():
        net = layers.wired_net(*layers.WIRED[name], Unchanging(0))
    assert all(np.isfinite(net.blobs[output].data).all() for output in net.outputs)


def read_next(item, results, values):
    results[item] = values[item + 1]


def test_a_read_past_the_end_is_noticed():
    with checked_bounds(), pytest.raises(IndexError):
        cpu.for_each(read_next, 2, np.zeros(2, np.float32), np.zeros(2, np.float32))
