"""pycaffe's private names, the types that it raises, and what its forks add."""

import io
import logging
from collections import Counter

import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format
from PIL import Image

import caffe
from caffe import layers as L
from pycaffe_lite.support.log import standard_error


@pytest.fixture
def spec():
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [2, 3]})
    n.fc = L.InnerProduct(n.data, num_output=3)
    n.relu = L.ReLU(n.fc, in_place=True)
    n.loss = L.EuclideanLoss(n.relu, n.data)
    return n


def test_wiring_by_index_is_caffes(spec):
    net = caffe.Net(spec, caffe.TEST)
    assert [net._bottom_ids(i) for i in range(5)] == [[], [0], [1], [3], [3, 2]]
    assert [net._top_ids(i) for i in range(5)] == [[0], [1, 2], [3], [3], [4]]
    assert (net._inputs, net._outputs, net._blob_loss_weights) == ([0], [4], [0, 0, 0, 0, 1])
    assert type(net.params["fc"]) is caffe._caffe.BlobVec
    assert [batch["data"].tolist() for batch in net._batch({"data": np.arange(1, 4)})] == [[1, 2], [3, 0]]
    assert caffe.pycaffe._Net_forward is caffe.Net.forward


def test_a_loss_without_a_named_top_has_an_index(spec):
    spec.loss = L.EuclideanLoss(spec.relu, spec.data, ntop=0)
    assert caffe.Net(spec, caffe.TEST)._top_ids(4) == [4]


def test_mistakes_raise_the_types_that_pycaffe_raises(spec, tmp_path):
    net = caffe.Net(spec, caffe.TEST)
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff broken")
    for kind, call in [
        (ValueError, lambda: net.forward(start="nothing")),
        (ValueError, lambda: net.forward(data=np.ones((2, 5)))),
        (KeyError, lambda: net._blob("nothing")),
        (RuntimeError, lambda: caffe.Net(tmp_path / "gone.prototxt", caffe.TEST)),
        (RuntimeError, lambda: caffe.Net(spec, caffe.TEST, weights=tmp_path / "gone.caffemodel")),
        (FileNotFoundError, lambda: caffe.io.load_image(tmp_path / "gone.jpg")),
        (OSError, lambda: caffe.io.load_image(tmp_path / "broken.jpg")),
    ]:
        with pytest.raises(kind, match=r"nothing|\(2, 5\)|gone|broken") as caught:
            call()
        assert isinstance(caught.value, caffe.CaffeError)


def test_a_solver_with_no_test_iterations_keeps_its_test_net(spec):
    solver = caffe.SGDSolver(spec, base_lr=0.1, test_iter=0, test_interval=1)
    solver.test_all()
    assert solver.test_nets[0].outputs == ["loss"]


def test_a_python_layer_has_fast_rcnns_names(monkeypatch):
    from pycaffe_lite.layers.registry import layer_classes

    monkeypatch.setitem(layer_classes(), "Old", None)
    caffe.register_layer("Old", type("Old", (caffe.Layer,), {}))
    layer = caffe.Net(L.Old(param_str="16").to_proto(), caffe.TRAIN).layers[0]
    assert (layer.param_str_, str(layer.phase), f"{layer.phase}", layer.phase) == ("16", "TRAIN", "TRAIN", 0)


def test_a_net_spec_has_ssds_methods_unless_a_top_has_the_name(spec):
    spec.update("fc", {"num_output": 7})
    del spec["loss"]
    assert (spec.keys(), spec.vals()[-1]) == (["data", "fc", "relu"], spec.relu)
    assert spec.to_proto().layer[1].inner_product_param.num_output == 7
    spec.update = gate = L.Sigmoid(spec.relu)
    assert spec.update is gate


def test_a_script_can_write_its_own_to_proto(spec):
    layers = {}
    spec.relu._to_proto(layers, {spec.fc: "mine"}, Counter())
    assert [(x.name, *x.top) for x in layers.values()] == [("Input1", "Input1"), ("mine", "mine"), ("ReLU1", "mine")]


def test_ssds_messages_have_its_field_numbers():
    names = text_format.Parse('item { name: "a" label: 8 display_name: "A" }', caffe_pb2.LabelMap())
    assert names.SerializeToString() == b"\x0a\x08\x0a\x01a\x10\x08\x1a\x01A"
    record = caffe_pb2.AnnotatedDatum.FromString(b"\x10\x00\x1a\x0b\x08\x03\x12\x07\x12\x05\x1d\x00\x00\x00\x3f")
    group = record.annotation_group[0]
    assert (record.type, group.group_label, group.annotation[0].bbox.xmax) == (record.BBOX, 3, 0.5)


def test_logging_can_be_disabled(monkeypatch, capsys):
    monkeypatch.setattr(standard_error, "level", logging.NOTSET)
    caffe.log("before")
    caffe.set_logging_disabled()
    caffe.log("after")
    assert capsys.readouterr().err.endswith("before\n")


def test_load_image_reads_a_file_object():
    pixels, stream = np.arange(48, dtype=np.uint8).reshape(4, 4, 3), io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    stream.seek(0)
    np.testing.assert_allclose(caffe.io.load_image(stream), pixels / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.25, 0.25, 0.75, 0.75]),
        ({"mode": "edge", "preserve_range": True}, [0, 63.75, 191.25, 255]),
        ({"mode": "constant"}, [0, 0.25, 0.75, 0.75]),
        ({"order": 0}, [0, 0, 255, 255]),
    ],
)
def test_resize_follows_scikit_image(settings, expected):
    np.testing.assert_allclose(caffe.io.resize(np.array([[0, 255]], np.uint8), (1, 4), **settings), [expected])


def test_resize_smooths_before_it_shrinks_and_keeps_later_axes():
    spike = np.zeros((9, 1, 2))
    spike[4] = 1
    np.testing.assert_allclose(caffe.io.resize(spike, (3, 1))[1], [[0.39894347] * 2], rtol=1e-6)
