import re
from xml.etree import ElementTree

import pytest

from pycaffe_lite import draw
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net_spec import NetSpec
from pycaffe_lite.net_spec import layers as L
from pycaffe_lite.proto import caffe_pb2


def links(dot):
    labels = dict(re.findall(r'^  (\d+) \[label="([^"]*)"', dot, re.MULTILINE))
    return {(labels[source], labels[target]) for source, target in re.findall(r"(\d+) -> (\d+)", dot)}


def test_a_blob_follows_its_in_place_layers_and_phases_are_obeyed():
    n = NetSpec()
    n.x = L.Input()
    n.relu = L.ReLU(n.x, in_place=True)
    n.y = L.Pooling(n.relu, pool="AVE", kernel_h=2, kernel_w=3, include={"phase": "TEST"})
    pool = "y (Pooling AVE) kernel size: 2x3 stride: 1 pad: 0"
    both_phases = {("x (Input)", "relu (ReLU)"), ("relu (ReLU)", "x")}

    assert links(draw.get_pydot_graph(n, "TB").to_string()) == both_phases | {("x", pool), (pool, "y")}
    assert links(draw.draw_net(n.to_proto(), "TB", "dot", caffe_pb2.TRAIN).decode()) == both_phases


@pytest.mark.parametrize("name", ['a" URL="x', "<b>&lt;{a|b}</b>", "\\N \\n end\\", "größe:1"])
def test_names_stay_text_in_a_picture(tmp_path, name):
    pytest.importorskip("pygraphviz")
    n = NetSpec()
    n[name] = L.Input()
    net = n.to_proto()
    net.name = name
    draw.draw_net_to_file(net, tmp_path / "net.svg")
    texts = [element.text for element in ElementTree.parse(tmp_path / "net.svg").iterfind(".//{*}text")]
    assert texts == [name, "(Input)", name]


def test_an_unknown_format_leaves_the_file_alone(tmp_path):
    (path := tmp_path / "net.prototxt").write_text("mine")
    with pytest.raises(CaffeError, match="format 'prototxt'"):
        draw.draw_net_to_file(L.Input(), path)
    assert path.read_text() == "mine"
