"""Every model in a folder, with made-up weights, beside ONNX Runtime on its conversion or else its arithmetic."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import pycaffe_lite as caffe
from pycaffe_lite.kernels.cpu.target import THREADS
from pycaffe_lite.onnx.writer import write_onnx
from tools.sweep.common import Row, Rows, fill_weights, seconds

MOST_MULTIPLICATIONS = 6e10


def _peer(net: caffe.Net, inputs: dict[str, np.ndarray], folder: Path) -> float:
    write_onnx(net, folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    feed = {each.name: inputs[each.name] for each in session.get_inputs()}
    return seconds(lambda: session.run(None, feed))


def models(folder: Path, root: Path) -> Rows:
    square, rng = np.ones((1024, 1024), np.float32), np.random.default_rng(0)
    each_product = seconds(lambda: square @ square) / 1024**3
    for path in sorted(path for suffix in ("prototxt", "cfg", "param") for path in root.rglob(f"*.{suffix}")):
        try:
            net = caffe.load(path, keep=[], forward_only=True)
            products = sum(node.layer.multiplications(node.bottom, node.top) for node in net.plan.nodes)
            if not (net.inputs and 1e6 < products < MOST_MULTIPLICATIONS):
                continue
            inputs = {name: rng.random(net.blobs[name].shape, np.float32) for name in net.inputs}
            if "im_info" in inputs:
                inputs["im_info"].flat[:3] = *net.blobs["data"].shape[2:], 1
            fill_weights(net)
            ours = seconds(lambda net=net, inputs=inputs: net.forward(**inputs))
        except caffe.CaffeError as error:
            print(f"Skipped {path.name}: {error.message}", file=sys.stderr)
            continue
        try:
            yield Row(path.name, ours, "ONNX Runtime", _peer(net, inputs, folder))
        except caffe.CaffeError:
            yield Row(path.name, ours, "its arithmetic", products * each_product)
