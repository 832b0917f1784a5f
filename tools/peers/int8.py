"""Fills a folder as `wide` does, and adds each engine's int8 form of the model, with every product quantised."""

import json
import math
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnxruntime import quantization

import pycaffe_lite
from tools.peers import wide


def prepare(folder: Path, **model: str) -> dict[str, int]:
    row, source = wide.prepare(folder, **model), folder / "model.onnx"
    inputs = dict(np.load(folder / "inputs.npz"))
    net, (image,) = pycaffe_lite.load(source), inputs.values()
    for name, symmetric in ("ours.onnx", False), ("traced.ncnn.param", True):
        quantized = pycaffe_lite.quantize(net, image, tolerance=math.inf, symmetric=symmetric)
        pycaffe_lite.convert(quantized, output=folder / name)
    feeds, target = iter([inputs]), folder / "onnxruntime.onnx"
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(
        target, target, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    shutil.copy(target, folder / "openvino.onnx")
    return row


if __name__ == "__main__":
    print(json.dumps(prepare(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
