"""Starting up, and reading, writing and converting each format."""

import functools
import os
from pathlib import Path

import ncnn
import numpy as np
import onnxruntime

import pycaffe_lite as caffe
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.darknet.weights import read_weights, write_weights
from pycaffe_lite.detectron.pickles import Checkpoint, read_checkpoint, write_checkpoint
from tools.sweep.common import MODELS, Row, Rows, command_seconds, deployed, fill_weights, python_seconds, seconds


def start_up(folder: Path) -> Rows:
    yield Row("--help", command_seconds("--help"), "Python alone", python_seconds("-c", "pass"))
    imports = "importing numba and protobuf", python_seconds("-c", "import numba, google.protobuf.text_format")
    for name in "lenet", "resnet50":
        script = f"import caffe; caffe.load({str(deployed(name))!r}, keep=[]).forward()"
        yield Row(f"a script's first forward, {name}", python_seconds("-c", script), *imports)
        yield Row(f"summary, {name}", command_seconds("summary", deployed(name)), *imports)


def _plain_read(*paths: Path) -> tuple[str, float]:
    return "reading its bytes", seconds(lambda: [np.fromfile(path, np.uint8) for path in paths])


def _plain_write(*paths: Path) -> tuple[str, float]:
    content = b"".join(path.read_bytes() for path in paths)

    def write() -> None:
        with open(paths[0].with_name("plain"), "wb") as file:
            file.write(content)
            os.fsync(file.fileno())

    return "writing its bytes", seconds(write)


def _first_forward(*files: Path) -> None:
    caffe.load(*files, keep=[]).forward()


def _onnx_runtime(path: Path) -> None:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    session.run(None, {each.name: np.zeros((1, *each.shape[1:]), np.float32) for each in session.get_inputs()})


def _ncnn(param: Path, weights: Path) -> None:
    with ncnn.Net() as net:
        net.load_param(str(param))
        net.load_model(str(weights))
        with net.create_extractor() as extractor:
            extractor.input("data", ncnn.Mat(np.zeros((3, 224, 224), np.float32)).clone())
            extractor.extract(net.output_names()[0])


PEERS = {".onnx": ("ONNX Runtime", _onnx_runtime), ".param": ("ncnn", _ncnn)}


def formats(folder: Path) -> Rows:
    for name in "squeezenet_v1_1", "resnet50":
        net = fill_weights(caffe.load(deployed(name)))
        for suffix, save in (".caffemodel", net.save), (".h5", net.save_hdf5):
            path = folder / f"{name}{suffix}"
            yield Row(f"saving {path.name}", seconds(functools.partial(save, path)), *_plain_write(path))
            yield Row(f"loading {path.name}", seconds(functools.partial(net.copy_from, path)), *_plain_read(path))
        for suffix in ".onnx", ".param":
            convert = functools.partial(caffe.convert, net, output=folder / f"{name}{suffix}", overwrite=True)
            files = convert().files
            yield Row(f"converting to {files[0].name}, with its check", seconds(convert, 1), *_plain_write(*files))
            peer = PEERS[suffix][0], seconds(functools.partial(PEERS[suffix][1], *files))
            yield Row(
                f"{files[0].name} to its first forward", seconds(functools.partial(_first_forward, *files)), *peer
            )
    solver = caffe.SGDSolver(net=str(deployed("resnet50")), snapshot_prefix=str(folder / "run"))
    snapshot, files = seconds(solver.snapshot), sorted(folder.glob("run_*"))
    yield Row("a snapshot of resnet50", snapshot, *_plain_write(*files))
    yield Row("restoring it", seconds(lambda: solver.restore(files[1])), *_plain_read(*files))

    cfg, path = MODELS / "yolo" / "yolo.cfg", folder / "yolo.weights"
    net = build_net(model := read_model(cfg), None)
    yield Row("saving yolo.weights", seconds(lambda: write_weights(path, model, net, 0)), *_plain_write(path))
    yield Row("loading yolo.weights", seconds(lambda: read_weights(path, model, net)), *_plain_read(path))

    path, arrays = folder / "model.pkl", np.random.default_rng(0).standard_normal((40, 1 << 20), np.float32)
    checkpoint = Checkpoint({f"{i}_w": array for i, array in enumerate(arrays)}, [])
    yield Row("saving a .pkl of 160 MB", seconds(lambda: write_checkpoint(path, checkpoint, "")), *_plain_write(path))
    yield Row("loading it", seconds(lambda: read_checkpoint(path)), *_plain_read(path))
