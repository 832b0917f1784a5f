import copy
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net_spec import NetSpec, assign_proto, to_proto
from pycaffe_lite.net_spec import layers as L
from pycaffe_lite.net_spec import params as P
from pycaffe_lite.proto import caffe_pb2


def test_a_spec_equals_the_prototxt_written_by_hand():
    n = NetSpec()
    n.data, n.label = L.Input(shape=[{"dim": [2, 3, 8, 8]}, {"dim": 2}], ntop=2)
    n.conv = L.Convolution(n.data, num_output=4, kernel_size=3, param=[{"lr_mult": 1}, {"lr_mult": 2}])
    n["relu/1"] = L.ReLU(n.conv, in_place=True)
    n.pool = L.Pooling(n["relu/1"], pool=P.Pooling.AVE, global_pooling=True, name="mean", include={"phase": "TEST"})
    n.hush = L.Silence(n.pool, n.label, ntop=0)

    expected = """
        layer { name: "data" type: "Input" top: "data" top: "label"
                input_param { shape { dim: [2, 3, 8, 8] } shape { dim: 2 } } }
        layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" param { lr_mult: 1 } param { lr_mult: 2 }
                convolution_param { num_output: 4 kernel_size: 3 } }
        layer { name: "relu/1" type: "ReLU" bottom: "conv" top: "conv" }
        layer { name: "mean" type: "Pooling" bottom: "conv" top: "pool" include { phase: TEST }
                pooling_param { pool: AVE global_pooling: true } }
        layer { name: "hush" type: "Silence" bottom: "pool" bottom: "label" }"""
    assert n.to_proto() == copy.deepcopy(n).to_proto() == text_format.Parse(expected, caffe_pb2.NetParameter())


def test_unnamed_layers_are_numbered_by_type_with_inputs_first():
    a, b = L.Input(ntop=2)
    net = to_proto(L.Eltwise(L.ReLU(b), L.ReLU(L.TanH(a), in_place=True)))

    assert [(layer.name, *layer.bottom, *layer.top) for layer in net.layer] == [
        ("Input1", "Input1", "Input2"),
        ("ReLU1", "Input2", "ReLU1"),
        ("TanH1", "Input1", "TanH1"),
        ("ReLU2", "TanH1", "TanH1"),
        ("Eltwise1", "ReLU1", "TanH1", "Eltwise1"),
    ]


def test_depth_is_not_limited_by_recursion():
    x = L.Input()
    for _ in range(3000):
        x = L.Eltwise(x, L.ReLU(x))
    assert len(x.to_proto().layer) == 6001


@pytest.mark.parametrize(
    ("layer_type", "field", "key"),
    [
        ("Deconvolution", "convolution_param", "num_output"),
        ("Normalize", "norm_param", "eps"),
        ("LSTM", "recurrent_param", "num_output"),
        ("SoftmaxWithLoss", "loss_param", "ignore_label"),
        ("ROIPooling", "roi_pooling_param", "pooled_h"),
    ],
)
def test_arguments_reach_irregularly_named_settings(layer_type, field, key):
    layer = getattr(L, layer_type)(**{key: 7}).to_proto().layer[0]
    assert getattr(getattr(layer, field), key) == 7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"num_ouput": 3}, "no field 'num_ouput'.*Did you mean 'num_output'"),
        ({"weight_filler": {"tpye": "xavier"}}, "no field 'tpye'.*Did you mean 'type'"),
        ({"loss_wieght": 1}, "Did you mean 'loss_weight'"),
        ({"num_output": -1}, "num_output cannot be -1"),
        ({"pad": 1.5}, "pad cannot be 1.5"),
        ({"engine": "FAST"}, "one of DEFAULT, CAFFE, CUDNN"),
        ({"weight_filler": "xavier"}, "Give a dict"),
    ],
)
def test_a_bad_argument_is_named_with_its_layer(settings, words):
    n = NetSpec()
    n.conv = L.Convolution(L.Input(), **settings)
    with pytest.raises(CaffeError, match=rf"(?s)layer 'conv' \(Convolution\): .*{words}"):
        n.to_proto()


def test_mistakes_raise_the_types_that_scripts_catch():
    n = NetSpec()
    n.pair = L.Input(ntop=2)
    with pytest.raises(TypeError, match="ReLU input 0 is not a Top"):
        L.ReLU(n.pair)
    with pytest.raises(KeyError, match="Did you mean 'pair'"):
        n["pari"]
    with pytest.raises(CaffeError, match="'pair' is a tuple"):
        n.to_proto()
    assert not hasattr(n, "other")


def test_assign_proto_builds_a_solver_from_python_values():
    solver, top = caffe_pb2.SolverParameter(), L.Input()
    settings = {"stepvalue": np.array([5, 9]), "max_iter": 1e4, "base_lr": np.float32(0.5), "net_param": top}
    for key, value in {**settings, "snapshot_prefix": Path("out"), "test_iter": (), "solver_mode": "CPU"}.items():
        assign_proto(solver, key, value)

    expected = 'stepvalue: [5, 9] max_iter: 10000 base_lr: 0.5 snapshot_prefix: "out" solver_mode: CPU'
    assert solver == text_format.Parse(f"{expected} net_param {{ {top.to_proto()} }}", caffe_pb2.SolverParameter())
