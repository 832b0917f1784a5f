"""Fills a folder as `wide` does, and adds each engine's int8 form of the model, with every product quantised."""

import json
import math
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

import pycaffe_lite
from tools.peers import wide


def _after_last_products(path: Path) -> list[str]:
    """Nodes such as a detector's decoding, which rounding would only slow down. We leave them in float too."""
    needed, names = set(), []
    for node in reversed(onnx.load(path).graph.node):
        if node.op_type in ("Conv", "Gemm", "MatMul") or needed.intersection(node.output):
            needed.update(node.input)
        else:
            names.append(node.name)
    return names


def prepare(folder: Path, **model: str) -> dict[str, int]:
    row, source = wide.prepare(folder, **model), folder / "model.onnx"
    inputs = dict(np.load(folder / "inputs.npz"))
    net, (image,), path = pycaffe_lite.load(source), inputs.values(), Path(model["model"])
    # ncnn lacks operators that the ONNX form of a YOLO's head has.
    original = (
        pycaffe_lite.load(path, path.with_suffix(wide.WEIGHTS[path.suffix])) if path.suffix in wide.WEIGHTS else net
    )
    for each, name, symmetric in (net, "ours.onnx", False), (original, "traced.ncnn.param", True):
        quantized = pycaffe_lite.quantize(each, image, tolerance=math.inf, symmetric=symmetric)
        pycaffe_lite.convert(quantized, output=folder / name)
    feeds, target = iter([inputs]), folder / "onnxruntime.onnx"
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    settings = {"activation_type": quantization.QuantType.QUInt8, "nodes_to_exclude": _after_last_products(target)}
    quantization.quantize_static(target, target, reader, per_channel=True, **settings)
    shutil.copy(target, folder / "openvino.onnx")
    return row


if __name__ == "__main__":
    print(json.dumps(prepare(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
