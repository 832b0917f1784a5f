"""Small ONNX models from text, and running them on ONNX Runtime and as nets."""

import ast
import re

import numpy as np
import pytest

import pycaffe_lite as caffe

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
runtime.set_default_logger_severity(3)

IMAGE = 4, 6, 8


def model_of(body, shape="N,4,6,8", opset=17):
    """From `x` to `y`. Constants go in backticks. ~(2, 3) is noise of that shape, and +(2, 3) is positive noise."""
    rng, arrays = np.random.default_rng(0), {}

    def constant(match):
        if match[3] is None:
            array = rng.uniform(0.5 if match[1] == "+" else -1, 1, [int(n) for n in re.findall(r"\d+", match[2])])
        else:
            array = np.array(ast.literal_eval(match[3]))
        arrays[name := f"c{len(arrays)}"] = array.astype("f") if array.dtype == float else array
        return name

    body = re.sub(r"([~+])\(([\d, ]*)\)|`(.*?)`", constant, body)
    header = f'<ir_version: 10, opset_import: ["": {opset}]> g (float[{shape}] x) => (y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def saved(model, folder):
    onnx.save(model, path := folder / "model.onnx")
    return path


def on_runtime(path, x):
    options = runtime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL, 1
    return runtime.InferenceSession(path, options).run(None, {"x": x})[0].astype("f")


def on_net(net, x):
    net.blobs["x"].reshape(*x.shape)
    return net.forward(x=x)["y"]


def layer_types(net):
    return [layer.type for layer in net.layers if layer.type not in ("Input", "Split", "Parameter")]


def noise(*shape):
    return 2 * np.random.default_rng(1).standard_normal(shape, np.float32)


def load(body, folder, shape="N,4,6,8", opset=17, **options):
    """The net, and its file."""
    path = saved(model_of(body, shape, opset), folder)
    return caffe.load(path, **options), path
