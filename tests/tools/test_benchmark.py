import numpy as np
import pytest

from tools import benchmark
from tools.peers import ncnn_graphs, prepare, run

DETECTOR = """
input: "image" input_shape { dim: [1, 3, 8, 8] }
layer { name: "head" type: "Convolution" bottom: "image" top: "head" param { lr_mult: 0 } }
layer { name: "priors" type: "PriorBox" bottom: "head" bottom: "image" top: "priors" }
layer { name: "all" type: "Concat" bottom: "priors" top: "all" }
layer { name: "boxes" type: "DetectionOutput" bottom: "head" bottom: "all" top: "boxes" }
"""


def test_a_detector_is_cut_at_its_heads_and_unfrozen(tmp_path):
    (tmp_path / "net.prototxt").write_text(DETECTOR)
    source, head = prepare.deployed_net(tmp_path / "net.prototxt", batch=5).layer
    assert source.input_param.shape[0].dim == [5, 3, 8, 8]
    assert (head.bottom, len(head.param)) == (["data"], 0)


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_other_numbers_than_the_reference_stop_the_timing(wrong):
    expected = {"output 0": np.ones(4)}
    run.check({"output 0": np.full((1, 4), 1.00001)}, expected)
    with pytest.raises(SystemExit, match="output 0 differs"):
        run.check({"output 0": np.full(4, wrong)}, expected)


def test_speed_ups_are_against_the_fastest_peer_that_worked():
    def row(name, **times):
        engines = {engine: {"ms": ms, "peak_mb": 100 * ms} if ms else {} for engine, ms in times.items()}
        return {"net": name, "mode": "infer", "batch": 1, "flops": 4e8, "engines": engines}

    rows = [row("a", ours=2, openvino=4, ncnn=5), row("b", ours=1, openvino=None, ncnn=8)]
    assert benchmark.table(rows, markdown=True).splitlines()[2:] == [
        "| a (1) | 2.00 | 4.00 | 5.00 | 2.00x | 200 | 200 | 400 |",
        "| b (1) | 1.00 | failed | 8.00 | 8.00x | 400 | 100 | 800 |",
        "| Geometric mean of 2 |  |  |  | 4.00x |  |  |  |",
    ]


def test_graphs_without_weights_leave_no_zeros_to_skip(tmp_path):
    lines = ["7767517", "2 2", "Input data 0 1 data 0=4 1=4 2=3", "Convolution c 1 1 data c 0=2 1=1 5=1 6=6 9=1"]
    (tmp_path / "graph.param").write_text("\n".join(lines))
    forward, _ = ncnn_graphs.ours(tmp_path / "graph.param")
    assert forward()["c"].min() > 0


def test_two_ranks_are_timed(tmp_path):
    prepare.prepare(tmp_path, str(benchmark.net_argument("lenet")[1]), 2, "train", [])
    assert benchmark.child("ranks", str(tmp_path), 1, 2, engine="ours", steps=1)["images_a_second"] > 0
