"""The one place where a model's format is chosen."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycaffe_lite.detectron import is_config
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.net import Net
from pycaffe_lite.support.paths import PathLike


def _suffix(model: Any) -> str:
    return Path(model).suffix.lower() if isinstance(model, str | os.PathLike) else ""


def read_graph(model: PathLike, training: bool = False) -> Any:
    """A model's NetParameter, without building a net. `training` picks that form of a Darknet or Detectron model."""
    if (suffix := _suffix(model)) == ".onnx":
        from pycaffe_lite.onnx.reader import read_onnx

        return read_onnx(model, None)[0]
    if suffix == ".param":
        from pycaffe_lite.ncnn.reader import read_ncnn

        return read_ncnn(model)[0]
    if suffix == ".cfg":
        from pycaffe_lite.darknet.model import read_model

        return read_model(model, training).net
    if is_config(suffix):
        from pycaffe_lite.detectron.config import read_config
        from pycaffe_lite.detectron.model import build_model

        return build_model(read_config(model), training)
    return read_net(model)


def load(
    model: Any, weights: PathLike | None = None, *, phase: int | str = "TEST",
    input_shape: Sequence[int] | None = None, **options: Any,
) -> Net:  # fmt: skip
    """A net from a model's file, whose suffix says its format, or from a NetParameter or a NetSpec.

    `input_shape` is a new shape for the first input. `options` are those of `Net`.
    """
    if (suffix := _suffix(model)) == ".onnx":
        from pycaffe_lite.onnx.reader import read_onnx

        param, stored = read_onnx(model, input_shape)
        net = Net(param, phase, **options)
        net._load(stored, model)
        if weights is not None:
            net.copy_from(weights)
    elif suffix == ".param":
        from pycaffe_lite.ncnn.reader import read_ncnn

        is_caffe = Path(weights or "").suffix.lower() in (".caffemodel", ".h5")  # as fine-tuning saves them
        param, stored = read_ncnn(model, None if is_caffe else weights, input_shape)
        net = Net(param, phase, weights=weights if is_caffe else None, **options)
        if stored:
            net._load(stored, weights)
    elif suffix == ".cfg":
        from pycaffe_lite.darknet.nets import load_darknet

        net = load_darknet(model, weights, phase, **options)
    elif is_config(suffix):
        from pycaffe_lite.detectron.config import read_config
        from pycaffe_lite.detectron.inference import load_net

        net, _ = load_net(read_config(model), weights, phase, **options)
    else:
        net = Net(model, phase, weights=weights, **options)
    if input_shape:
        if not net.inputs:
            raise CaffeError("an input shape was given, but the net has no Input layer.")
        net.blobs[net.inputs[0]].reshape(*input_shape)
        net.reshape()
    return net
