"""Scripts that replace, add and remove a layer's parameters."""

import copy

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.formats.weights import read_weights
from pycaffe_lite.proto import caffe_pb2
from tests.helpers import inputs_text, layer_text, net_of

CONV = "convolution_param { num_output: 1 kernel_size: 2 bias_term: false weight_filler { value: %s } }"


def summing_text(weight):
    return inputs_text(x=(1, 2, 2, 2)) + layer_text("y", "Convolution", "x", settings=CONV % weight)


def weight_in_use(net):
    return net.forward(x=np.ones((1, 2, 2, 2)))["y"].item() / 8


def test_a_replaced_parameter_is_shared_run_and_saved(tmp_path):
    net, source = net_of(summing_text(1)), net_of(summing_text(2))
    assert (weight_in_use(net), weight_in_use(source)) == (1, 2)
    net.params["y"][0] = source.params["y"][0]
    assert weight_in_use(net) == 2
    held = net.layers[1].blobs[0].data
    for value in 3, 4, 5, 6:
        held[...] = value
        assert (weight_in_use(net), weight_in_use(source)) == (value, value)
    held[...] = 7
    net.save(tmp_path / "w")
    assert set(dict(read_weights(tmp_path / "w"))["y"][0].flat) == {7}


def test_parameters_can_be_swapped_and_put_back():
    nets = net_of(summing_text(1)), net_of(summing_text(2))
    a, b = (net.params["y"] for net in nets)
    first = a[0]
    for expected in [2, 1], [1, 2], [2, 1]:
        a[0], b[0] = b[0], a[0]
        assert [weight_in_use(net) for net in nets] == expected
    assert set(first.data.flat) == {1}
    a[0] = first
    assert weight_in_use(nets[0]) == 1


def test_a_solver_trains_a_replaced_parameter():
    solver = caffe.SGDSolver(
        parse_net(summing_text(1).replace("convolution_param", "loss_weight: 1 convolution_param")), base_lr=1
    )
    solver.net.blobs["x"].data[...] = 1
    solver.step(1)
    solver.net.params["y"][0] = net_of(summing_text(5)).params["y"][0]
    solver.step(2)
    assert weight_in_use(solver.net) == 3


def test_added_and_reshaped_parameters_are_saved(tmp_path):
    net = net_of(summing_text(1))
    blobs = net.params["y"]
    blobs.add_blob(1, 2, 1, 2)
    blobs[1].data.flat = range(4)
    assert weight_in_use(net) == 1
    blobs[0].data.flat = range(8)
    blobs[0].reshape(2, 3)
    net.save(tmp_path / "w")
    assert [a.tolist() for a in dict(read_weights(tmp_path / "w"))["y"]] == [
        [[0, 1, 2], [3, 4, 5]],
        [[[[0, 1]], [[2, 3]]]],
    ]


def test_a_parameter_that_is_missing_or_does_not_fit_is_refused():
    net = net_of(summing_text(1))
    blobs = net.params["y"]
    with pytest.raises(caffe.CaffeError, match="this is a ndarray"):
        blobs[0] = np.zeros((1, 2, 2, 2))
    assert weight_in_use(net) == 1
    del blobs[0]
    with pytest.raises(caffe.CaffeError, match="needs 1 parameters, and has 0"):
        net.forward()
    blobs.add_blob(3)
    with pytest.raises(caffe.CaffeError, match=r"must be \(1, 2, 2, 2\)"):
        net.forward()
    blobs[0].reshape(1, 2, 2, 2)
    blobs[0].data[...] = 4
    assert weight_in_use(net) == 4


def test_another_nets_output_can_be_a_parameter():
    net, source = (
        net_of(summing_text(1)),
        net_of(inputs_text(x=(1, 2, 2, 2)) + layer_text("a", "Power", "x") + layer_text("b", "Power", "a")),
    )
    net.params["y"][0] = source.blobs["a"]
    for value in 2, 3, 4:
        source.forward(x=np.full((1, 2, 2, 2), value))
        assert weight_in_use(net) == value


def test_a_saved_model_has_its_layers_settings_and_no_local_path(tmp_path):
    (tmp_path / "private.prototxt").write_text(summing_text(1))
    caffe.Net(tmp_path / "private.prototxt", caffe.TEST).save(tmp_path / "w")
    content = (tmp_path / "w").read_bytes()
    layer = caffe_pb2.NetParameter.FromString(content).layer[1]
    assert (layer.convolution_param.kernel_size, layer.phase, len(layer.blobs)) == ([2], caffe.TEST, 1)
    assert b"private" not in content


def test_a_net_refuses_to_be_copied():
    with pytest.raises(caffe.CaffeError, match="cannot be copied"):
        copy.deepcopy(net_of(summing_text(1)))
