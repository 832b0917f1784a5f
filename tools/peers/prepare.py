"""Fills a folder with one net, its weights and its inputs, in the format of each engine that will run it."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.plan.layer_filter import filter_layers
from pycaffe_lite.proto import caffe_pb2

BOX_DECODING = ("PriorBox", "DetectionOutput")  # the peers lack these, so a detector is timed up to its heads


def deployed_net(path: str, batch: int) -> Any:
    """The net with one input, `data`, and with nothing frozen, so that it can also be trained."""
    source, net = filter_layers(read_net(path), caffe_pb2.TEST), caffe_pb2.NetParameter()
    if not source.layer or source.layer[0].type != "Input" or len(source.layer[0].top) != 1:
        raise CaffeError("the benchmark takes a deploy net with one input.", where=path)
    input_name, dropped = source.layer[0].top[0], set()
    for layer in source.layer:
        if layer.type in BOX_DECODING or dropped.intersection(layer.bottom):
            dropped.update(layer.top)
            continue
        for names in (layer.bottom, layer.top):
            names[:] = ["data" if name == input_name else name for name in names]
        layer.ClearField("param")
        if layer.type == "BatchNorm":
            layer.batch_norm_param.ClearField("use_global_stats")
        net.layer.append(layer)
    net.layer[0].input_param.shape[0].dim[0] = batch
    return net


def outputs_of(net: Any) -> list[str]:
    unread: set[str] = set()
    for layer in net.layer:
        unread = unread.difference(layer.bottom).union(layer.top)
    return sorted(unread)


def add_loss(net: Any, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    """A classifier gets random labels. Any other net is trained to shrink its outputs."""
    outputs, last, batch = outputs_of(net), net.layer[-1], len(inputs["data"])
    if len(outputs) == 1 and last.type == "Softmax":
        last.type, last.top[0] = "SoftmaxWithLoss", "loss"
        last.bottom.append("label")
        net.layer[0].top.append("label")
        net.layer[0].input_param.shape.add(dim=[batch])
        inputs["label"] = rng.integers(2, size=batch)
        return
    for output in outputs:
        name, settings = f"{output}_loss", {"operation": "SUMSQ", "coeff": 1e-5}
        net.layer.add(
            name=name, type="Reduction", bottom=[output], top=[name], loss_weight=[1], reduction_param=settings
        )


def write_peer_models(folder: Path, net: Any, inputs: dict[str, np.ndarray], mode: str, engines: list[str]) -> int:
    """Returns the direct method's floating-point operations for one pass or step."""
    import torch

    from tools.peers import export
    from tools.peers.torch_module import Translation, straight_line

    torch.manual_seed(0)
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    translation = Translation(net, tensors, outputs_of(net))
    module = straight_line(translation).eval()

    def save(purpose: str) -> None:
        weights = {
            f"{index} {name}": blob.detach().numpy()
            for name, blobs in translation.weights.items()
            for index, blob in enumerate(blobs)
        }
        np.savez(folder / f"{purpose}.npz", **weights)
        torch.save(module, folder / f"{purpose}.pt")

    save("timed")
    if mode == "train":
        # Between BatchNorms, ReLUs that are half shut magnify rounding until no two engines' gradients agree.
        for layer in net.layer:
            if layer.type == "Scale" and layer.scale_param.bias_term:
                translation.weights[layer.name][1].data += 1.5
        save("checked")
    if {"onnxruntime", "openvino"}.intersection(engines):
        export.to_onnx(module, tensors["data"], folder)
    if "ncnn" in engines:
        export.to_ncnn(module, tensors["data"], folder)
    forward = 2 * sum(translation.multiply_adds)
    # Backward is two more products a layer, but the first layer needs no gradient for its input.
    return 3 * forward - 2 * translation.multiply_adds[0] if mode == "train" else forward


def prepare(folder: Path, path: str, batch: int, mode: str, engines: list[str]) -> dict[str, Any]:
    net, rng = deployed_net(path, batch), np.random.default_rng(0)
    inputs = {"data": rng.standard_normal(tuple(net.layer[0].input_param.shape[0].dim), np.float32)}
    if mode == "train":
        add_loss(net, inputs, rng)
    np.savez(folder / "inputs.npz", **inputs)
    flops = None
    if importlib.util.find_spec("torch"):
        flops = write_peer_models(folder, net, inputs, mode, engines)
    else:
        for layer in net.layer:
            for settings in (layer.convolution_param, layer.inner_product_param):
                if settings.num_output:
                    settings.weight_filler.type = "xavier"
    (folder / "net.prototxt").write_text(str(net), encoding="utf-8")
    return {"flops": flops}


if __name__ == "__main__":
    try:
        print(json.dumps(prepare(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
    except CaffeError as error:
        sys.exit(str(error))
