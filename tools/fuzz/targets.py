"""Every target, by name."""

from tools.fuzz import (
    caffe_files,
    darknet,
    darknet_commands,
    detectron,
    exports,
    finetuning,
    labels,
    layers,
    models,
    ncnn_graphs,
    onnx_graphs,
    outputs,
)

MODULES = (
    caffe_files,
    darknet,
    darknet_commands,
    detectron,
    exports,
    finetuning,
    labels,
    layers,
    models,
    ncnn_graphs,
    onnx_graphs,
    outputs,
)
TARGETS = {name: target for module in MODULES for name, target in module.TARGETS.items()}
