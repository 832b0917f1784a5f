"""Fills a folder with one model of the wide suite as an ONNX file, and with a photograph as its input."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

import pycaffe_lite
from pycaffe_lite.plan.costs import layer_costs
from tools.peers import zoo

WEIGHTS = {".cfg": ".weights", ".param": ".bin", ".prototxt": ".caffemodel"}


def prepare(folder: Path, model: str, exports: str, pictures: str) -> dict[str, int]:
    """`model` is an architecture, whose export is kept in `exports`, or a file with its weights beside it."""
    target = folder / "model.onnx"
    if model in zoo.ARCHITECTURES:
        if not (source := Path(exports, f"{model}.onnx")).exists():
            zoo.export(model, Path(pictures), source)
        shutil.copy(source, target)
    elif (source := Path(model)).suffix == ".onnx":
        shutil.copy(source, target)
    else:
        pycaffe_lite.convert(source, source.with_suffix(WEIGHTS[source.suffix]), output=target)
    net = pycaffe_lite.load(target)
    (name,) = net.inputs
    if model in zoo.ARCHITECTURES:
        image = np.load(source.with_suffix(".npy"))
    else:
        _, channels, height, width = net.blobs[name].shape
        image = zoo.photographs(Path(pictures), height, width, most=1)[:, :channels]
    np.savez(folder / "inputs.npz", **{name: image})
    return {"flops": sum(cost.flops for cost in layer_costs(net.plan).values())}


if __name__ == "__main__":
    print(json.dumps(prepare(Path(sys.argv[1]), **json.loads(sys.argv[2]))))
