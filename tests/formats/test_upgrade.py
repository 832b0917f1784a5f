import argparse

import pytest

from pycaffe_lite.cli import upgrade as commands
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import parse_net, read_net, to_text
from pycaffe_lite.proto import caffe_pb2

V0 = """
layers { layer { name: "d" type: "images" source: "list" batchsize: 2 cropsize: 5 shuffle_images: true } top: "x" }
layers { layer { name: "p" type: "padding" pad: 2 } bottom: "x" top: "padded" }
layers { layer { name: "c" type: "conv" kernelsize: 3 biasterm: false blobs_lr: 2 weight_filler { std: 2 } }
         bottom: "padded" top: "y" }
layers { layer { name: "w" type: "window_data" det_fg_fraction: 0.5 } }
"""
V0_TODAY = """
layer { name: "d" type: "ImageData" top: "x" transform_param { crop_size: 5 }
        image_data_param { source: "list" batch_size: 2 shuffle: true } }
layer { name: "c" type: "Convolution" bottom: "x" top: "y" param { lr_mult: 2 }
        convolution_param { pad: 2 kernel_size: 3 bias_term: false weight_filler { std: 2 } } }
layer { name: "w" type: "WindowData" window_data_param { fg_fraction: 0.5 } }
"""
V1 = """
layers { type: DATA data_param { source: "db" scale: 0.5 mirror: true } include { phase: TEST } }
layers { type: INNER_PRODUCT param: "w" blob_share_mode: PERMISSIVE blobs_lr: 1 blobs_lr: 2 weight_decay: 0 }
layers { type: SOFTMAX_LOSS loss_weight: 3 } layers { type: IM2COL } layers { type: TANH } layers { type: HDF5_DATA }
"""
V1_TODAY = """
layer { type: "Data" data_param { source: "db" } transform_param { scale: 0.5 mirror: true } include { phase: TEST } }
layer { type: "InnerProduct" param { name: "w" share_mode: PERMISSIVE lr_mult: 1 decay_mult: 0 } param { lr_mult: 2 } }
layer { type: "SoftmaxWithLoss" loss_weight: 3 } layer { type: "Im2col" } layer { type: "TanH" }
layer { type: "HDF5Data" }
"""
INPUTS = 'input: ["a", "b"] input_dim: [1, 2, 3, 4, 5, 6, 7, 8]'
INPUTS_TODAY = """layer { name: "input" type: "Input" top: ["a", "b"]
                          input_param { shape { dim: [1, 2, 3, 4] } shape { dim: [5, 6, 7, 8] } } }"""


@pytest.mark.parametrize(("old", "new"), [(V0, V0_TODAY), (V1, V1_TODAY), (INPUTS, INPUTS_TODAY)])
def test_old_nets_become_their_modern_twins(old, new):
    net = parse_net(old)
    assert to_text(net) == to_text(parse_net(new))
    assert read_net(net) == net


def test_origins_survive_the_removal_of_padding():
    assert [layer.origin for layer in parse_net(V0).layer] == ["<text>:2", "<text>:4", "<text>:6"]


@pytest.mark.parametrize(("specs", "rates"), [(3, [0, 0, 0]), (5, [0, 0, 0, 2, 2])])
def test_batch_norm_statistics_are_frozen(specs, rates):
    net = parse_net('layer { type: "BatchNorm" ' + "param { lr_mult: 2 } " * specs + "}")
    assert [spec.lr_mult for spec in net.layer[0].param] == rates


@pytest.mark.parametrize("wrong_type", ["cnov", "relu"])
def test_bad_v0_layers_are_located(wrong_type):
    with pytest.raises(CaffeError, match="<text>:4: layer 'c'"):
        parse_net(V0.replace("conv", wrong_type))


def run(command, *arguments):
    parser = argparse.ArgumentParser()
    getattr(commands, f"{command}_arguments")(parser)
    getattr(commands, command)(parser.parse_args([str(argument) for argument in arguments]))


def test_the_text_commands_rewrite_files_but_overwrite_only_when_asked(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text(V1)
    run("upgrade_net_proto_text", old, new)
    assert new.read_text() == to_text(parse_net(V1_TODAY))

    old.write_text("solver_type: ADAM net_param { layers { type: RELU } }")
    with pytest.raises(CaffeError, match="--overwrite"):
        run("upgrade_solver_proto_text", old, new)
    run("upgrade_solver_proto_text", old, new, "--overwrite")
    assert " ".join(new.read_text().split()) == 'net_param { layer { type: "ReLU" } } type: "Adam"'


def test_the_binary_command_keeps_the_weights(tmp_path):
    blob = {"num": 1, "channels": 1, "height": 1, "width": 2, "data": [1, 2]}
    old = caffe_pb2.NetParameter(input=["x"], layers=[{"layer": {"name": "c", "type": "conv", "blobs": [blob]}}])
    (tmp_path / "old").write_bytes(old.SerializeToString())
    run("upgrade_net_proto_binary", tmp_path / "old", tmp_path / "new")
    new = caffe_pb2.NetParameter.FromString((tmp_path / "new").read_bytes())
    assert new == caffe_pb2.NetParameter(layer=[{"name": "c", "type": "Convolution", "blobs": [blob]}])


@pytest.mark.parametrize(
    "links", ['bottom: "x"', 'top: "y"', 'bottom: ["x", "z"] top: "y"', 'bottom: "x" top: ["y", "z"]']
)
def test_a_padding_layer_has_one_bottom_and_one_top(links):
    with pytest.raises(CaffeError, match="padding layer 'p' needs one bottom and one top"):
        parse_net(f'layers {{ layer {{ name: "p" type: "padding" pad: 1 }} {links} }}')
