"""Training from each data source, beside the same net with nothing to read, plus the time that decoding takes."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite.darknet.batches import DetectionBatches
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.kernels.cpu.target import THREADS
from tools.sweep.common import MODELS, Row, Rows, command_seconds, cpu_seconds, decode, deployed, write_pictures

BATCH, PICTURES = 16, 64
IDLE = "no data, plus decoding"


def _in_turns(run: Callable[[], Any], idle: Callable[[], Any]) -> tuple[float, float]:
    """The seconds of one call to each. Work left for a background thread is part of the next call."""
    times: list[list[float]] = [[], []]
    for _ in range(5):
        for each, its_times in zip((run, idle), times):
            each()
            start = time.perf_counter()
            each(), each()
            its_times.append((time.perf_counter() - start) / 2)
    return statistics.median(times[0][1:]), statistics.median(times[1][1:])


def _resnet(**data_layer: Any) -> caffe.Solver:
    net = read_net(deployed("resnet18"))
    net.layer[0].CopyFrom(type(net.layer[0])(name="data", top=["data", "label"], **data_layer))
    net.layer[-1].type = "SoftmaxWithLoss"
    net.layer[-1].bottom.append("label")
    return caffe.SGDSolver(net, keep=[], base_lr=1e-4)


def caffe_sources(folder: Path) -> Rows:
    large, small = (
        write_pictures(folder / "large", PICTURES, 500, 375),
        write_pictures(folder / "small", PICTURES, 256, 256),
    )
    large_time, small_time = (
        cpu_seconds(lambda p=paths: list(map(decode, p))) * BATCH / PICTURES for paths in (large, small)
    )
    for name, options in {"raw": [], "jpeg": ["--encoded"], "leveldb": ["--backend", "leveldb"]}.items():
        cli.main(["convert_imageset", "", str(folder / "small" / "list"), str(folder / name), *options])
    with h5py.File(folder / "a.h5", "w") as file:
        file["data"], file["label"] = np.ones((PICTURES, 3, 224, 224), np.float32), np.zeros(PICTURES)
    (folder / "h5").write_text(str(folder / "a.h5"))
    boxes = "3 375 500 2\n1 0.9 20 20 300 300\n0 0.1 100 50 400 200\n"
    (folder / "windows").write_text("".join(f"# {i}\n{path}\n{boxes}" for i, path in enumerate(large)))

    def layer(kind: str, field: str, source: str, **settings: Any) -> dict[str, Any]:
        changes = {"crop_size": 224, "mirror": True, "mean_value": [104, 117, 123]} if kind != "HDF5Data" else {}
        settings |= {"source": str(folder / source), "batch_size": BATCH}
        return {"type": kind, f"{field}_param": settings, "transform_param": changes}

    resized = {"new_height": 256, "new_width": 256, "shuffle": True}
    idle = _resnet(type="DummyData", dummy_data_param={"shape": [{"dim": [BATCH, 3, 224, 224]}, {"dim": [BATCH]}]})
    for name, fields, decoding in [
        ("a raw LMDB", layer("Data", "data", "raw"), 0),
        ("an LMDB of JPEGs", layer("Data", "data", "jpeg"), small_time),
        ("a LevelDB", layer("Data", "data", "leveldb"), 0),
        ("a list of pictures", layer("ImageData", "image_data", "large/list", **resized), large_time),
        ("HDF5", layer("HDF5Data", "hdf5_data", "h5", shuffle=True), 0),
        ("windows", layer("WindowData", "window_data", "windows"), large_time),
    ]:
        ours, alone = _in_turns(lambda solver=_resnet(**fields): solver.step(1), lambda: idle.step(1))  # noqa: B008
        yield Row(f"a ResNet-18 step from {name}", ours, IDLE, alone + decoding / THREADS)


def darknet_source(folder: Path) -> Rows:
    pictures, model = (
        write_pictures(folder / "boxes", PICTURES, 640, 480),
        read_model(MODELS / "yolo" / "yolo.cfg", True),
    )
    source = DetectionBatches(pictures, model.options, model.batch_shape, model.sections[-1], False)
    solver = DarknetSolver(model, source, folder)
    solver.param.snapshot = 0

    def on_the_last_batch() -> None:
        solver.net.forward_backward(fresh=True)
        solver.apply_update()

    ours, alone = _in_turns(lambda: solver.step(1), on_the_last_batch)
    yield Row("a YOLO step from pictures in memory", ours, "no data", alone)


def databases(folder: Path) -> Rows:
    for name, count, width, height in ("small", 8000, 64, 64), ("large", 1500, 640, 480):
        paths = write_pictures(folder / f"{name} set", 50, width, height)
        (folder / name).write_text("".join(f"{paths[i % 50]} 0\n" for i in range(count)))
        side, arguments = min(256, width), ["", folder / name, folder / f"{name} db", "--overwrite"]
        ours = command_seconds("convert_imageset", *arguments, "--resize_height", side, "--resize_width", side)
        resized = (np.asarray(Image.open(path).resize((side, side), Image.Resampling.NEAREST)) for path in paths * 4)
        decoding = cpu_seconds(lambda resized=resized: list(resized)) * count / 200
        yield Row(f"convert_imageset, {count} {name} JPEGs", ours, "decoding on all cores", decoding / THREADS)
