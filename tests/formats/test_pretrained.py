"""PyTorch's names and batch norms, in the ResNets of models/."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.formats.pretrained import is_hub_name

RESNET = Path(__file__).parents[2] / "models/resnet18/deploy.prototxt"


def test_safetensors_weights_reach_their_layers(tmp_path, rng):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    tensors = {"layer2.0.downsample.0.weight": rng.random((128, 64, 1, 1), np.float32)}
    for module, size in ("bn1", 64), ("layer1.1.bn2", 64), ("layer2.0.downsample.1", 128):
        parts = "weight", "bias", "running_mean", "running_var"
        tensors |= {f"{module}.{part}": rng.random(size, np.float32) for part in parts}
        tensors[f"{module}.num_batches_tracked"] = np.array(7)
    save_file(tensors, tmp_path / "model.safetensors")
    net = caffe.load(RESNET, tmp_path / "model.safetensors")
    for layer, index, name in [
        ("layer2_0_downsample", 0, "layer2.0.downsample.0.weight"),
        ("layer2_0_downsample_bn", 1, "layer2.0.downsample.1.running_var"),
        ("layer1_1_conv2_scale", 1, "layer1.1.bn2.bias"),
        ("conv1_bn", 0, "bn1.running_mean"),
    ]:
        np.testing.assert_array_equal(net.params[layer][index].data, tensors[name])
    assert net.blobs["pool1"].shape == (1, 64, 56, 56)


def test_a_damaged_file_is_refused(tmp_path):
    pytest.importorskip("safetensors")
    (tmp_path / "model.safetensors").write_bytes(b"\xff" * 20)
    with pytest.raises(caffe.CaffeError, match="cannot read this safetensors file"):
        caffe.load(RESNET, tmp_path / "model.safetensors")


def test_a_mistyped_path_is_not_taken_for_a_hub_name():
    assert is_hub_name("timm/resnet18.a1_in1k")
    assert not is_hub_name("runs/resnet18.caffemodel")
