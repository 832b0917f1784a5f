"""Telling a model's format, and what reading one may cost."""

import subprocess
import sys
from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.interchange.format_table import format_of
from pycaffe_lite.interchange.loading import read_graph
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support import seeds
from tests.helpers import inputs_text, layer_text, net_of

MODELS = Path(__file__).parents[2] / "models"
BUILT = MODELS / "yolo" / "yolo.cfg", MODELS / "faster_rcnn" / "faster_rcnn.yaml"
TEXTS = {
    "Caffe": "# not a [net]\n" + inputs_text(x=(1, 3, 4, 4)) + layer_text("y", "ReLU", "x"),
    "Darknet": "\ufeff[net]\r\nwidth=4\nheight=4\nchannels=3\n[activation]\n",
    "Detectron": BUILT[1].read_text("utf-8"),
    "ncnn": "7767517\n2 2\nInput x 0 1 x 0=4 1=4 2=3\nReLU relu 1 1 x y\n",
}


@pytest.mark.parametrize("suffix", ["", ".txt", ".cfg", ".onnx"])
@pytest.mark.parametrize("name", TEXTS)
def test_a_model_is_known_under_any_name(tmp_path, name, suffix):
    (path := tmp_path / f"model{suffix}").write_text(TEXTS[name], "utf-8")
    assert format_of(path).name == name
    assert read_graph(path).layer[0].input_param.shape[0].dim[:2] == [1, 3]


def test_an_onnx_model_loads_under_any_name(tmp_path):
    pytest.importorskip("onnxruntime")
    (path,) = caffe.convert(net_of(TEXTS["Caffe"]), output=tmp_path / "a.onnx").files
    assert caffe.load(path.rename(tmp_path / "a.pb")).outputs == ["y"]


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("a.CFG", b"width=4", "Darknet"),
        ("a.param", b"<html>", "ncnn"),
        ("a.yml", b"layers: {}\nMODEL: {}", "Detectron"),
        ("a.tar", b"a.cfg\0\0\n[net]", "Caffe"),
        ("a.solverstate", caffe_pb2.SolverState(iter=9, learned_net="a.caffemodel").SerializeToString(), "Caffe"),
    ],
)
def test_the_suffix_decides_where_the_contents_do_not(tmp_path, name, content, wanted):
    (tmp_path / name).write_bytes(content)
    assert format_of(tmp_path / name).name == wanted


@pytest.mark.parametrize("model", BUILT)
def test_working_out_shapes_draws_no_seeds(model):
    caffe.set_random_seed(1)
    first = seeds.next_seed()
    caffe.set_random_seed(1)
    read_graph(model, training=True)
    assert seeds.next_seed() == first


def test_reading_a_graph_imports_no_compiler_and_no_other_format():
    code = f"""
import sys
from pycaffe_lite.interchange.loading import read_graph
assert not [name for name in ("darknet", "detectron", "ncnn", "onnx") if "pycaffe_lite." + name in sys.modules]
for model in {list(map(str, BUILT))}:
    read_graph(model), read_graph(model, training=True)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
