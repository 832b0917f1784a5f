"""Caffe's own files: nets, solvers, snapshots, logs and data."""

import gzip
import importlib
import io
import logging
import struct
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from PIL import ExifTags, Image

import pycaffe_lite as caffe
from pycaffe_lite.data import images
from pycaffe_lite.data.databases import PLYVEL, write_database
from pycaffe_lite.data.records import raw_record
from pycaffe_lite.formats.blobs import write_blob_file
from pycaffe_lite.formats.upgrade_weights import upgraded_weights
from pycaffe_lite.solvers import training_log
from pycaffe_lite.support.log import GlogFormatter, logger
from tools.fuzz.cases import PIXELS, reader, write_pictures

BODY = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "h" param { lr_mult: 1 name: "w" }
  convolution_param { num_output: 4 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "h" top: "h" }
layer { name: "drop" type: "Dropout" bottom: "h" top: "h" include { phase: TRAIN } }
layer { name: "pool" type: "Pooling" bottom: "h" top: "p" pooling_param { pool: MAX kernel_size: 2 stride: 2 } }
layer { name: "fc" type: "InnerProduct" bottom: "p" top: "scores" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
"""
SOURCES = {
    "lmdb": 'type: "Data" data_param { source: "db" batch_size: 4 } transform_param { mean_file: "mean" }',
    "leveldb": 'type: "Data" data_param { source: "level" batch_size: 4 }',
    "idx": 'type: "Data" data_param { source: "a-images-idx3-ubyte" batch_size: 4 }',
    "images": 'type: "ImageData" image_data_param { source: "list" batch_size: 4 }',
    "hdf5": 'type: "HDF5Data" hdf5_data_param { source: "parts" batch_size: 4 }',
    "windows": 'type: "WindowData" window_data_param { source: "windows" batch_size: 4 }'
    " transform_param { crop_size: 4 }",
}
SOLVER = """net: "lmdb.prototxt" base_lr: 0.001 momentum: 0.9 lr_policy: "step" stepsize: 2 gamma: 0.5 display: 1
type: "Adam" average_loss: 2 clip_gradients: 1 random_seed: 1 snapshot_prefix: "run" test_initialization: false
test_iter: 1 test_interval: 9
"""


def write_project() -> None:
    for name, source in SOURCES.items():
        Path(f"{name}.prototxt").write_text(f'layer {{ name: "feed" top: "data" top: "label" {source} }}{BODY}')
    write_database("db", ((b"%d" % i, raw_record(image, i % 3)) for i, image in enumerate(PIXELS)))
    Path("record").write_bytes(raw_record(PIXELS[0], 1))
    write_blob_file("mean", PIXELS.mean(0, np.float32))
    Path("a-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 4, 6, 6) + PIXELS[:, 0].tobytes())
    Path("a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I", 0x801, 4) + bytes([0, 1, 2, 0])))
    write_pictures("a.png", "a.jpg", "a.bmp")
    for kind in "png", "tif":
        Image.fromarray(PIXELS[0, 0] * np.uint16(257)).save(f"deep.{kind}", compression="tiff_lzw")
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "a camera", 6
    Image.fromarray(PIXELS[0, 0]).save("turned.jpg", exif=exif, optimize=True)
    Image.fromarray(PIXELS[0, 0] % 4).convert("P").save("turned.png", exif=exif, transparency=1, bits=2)
    Image.fromarray(PIXELS[0, 0]).save("turned.tif", exif=exif)
    Path("list").write_text("a.png 0\na.jpg 1\na.bmp 2\n")
    Path("windows").write_text("# 0\na.png\n3\n6\n6\n2\n1 0.9 0 0 4 4\n0 0.1 1 1 5 5\n")
    Path("parts").write_text("part.h5\n")
    with h5py.File("part.h5", "w") as file:
        file["data"], file["label"] = PIXELS / 255, np.arange(4.0) % 3
    Path("solver").write_text(SOLVER)
    handler = logging.StreamHandler(log := io.StringIO())
    handler.setFormatter(GlogFormatter())
    logger.addHandler(handler)
    for snapshot_format in "BINARYPROTO", "HDF5":
        solver = caffe.get_solver("solver", snapshot_format=snapshot_format, test_initialization=True)
        solver.step(2)
        solver.snapshot()
    logger.removeHandler(handler)
    Path("log").write_text(log.getvalue())


def write_leveldb() -> None:
    """With some records in a table and some in the log."""
    write_project()
    write_database("level", [(b"%d" % i, raw_record(image, i % 3)) for i, image in enumerate(PIXELS)], "leveldb")
    database = importlib.import_module(PLYVEL).DB("level")  # opening it moves the log into a table
    database.put(b"4", Path("record").read_bytes())
    database.close()


def train(net: str) -> Callable[[], object]:
    return lambda: caffe.SGDSolver(net=f"{net}.prototxt", base_lr=1e-6, keep=[]).step(2)


def train_on_record() -> None:
    write_database("db", [(b"0", Path("record").read_bytes())], overwrite=True)
    train("lmdb")()


def load(name: str) -> Callable[[], object]:
    return lambda: caffe.Net("lmdb.prototxt", caffe.TEST, weights=name).forward()


def resume(name: str) -> Callable[[], object]:
    return lambda: ((solver := caffe.get_solver("solver")).restore(name), solver.step(1))


def load_turned() -> None:
    for name in "turned.jpg", "turned.png", "turned.tif":
        caffe.io.load_image(name)
        images.read_size(Path(name))
        images.read_image(Path(name))


def step_solver() -> None:
    caffe.get_solver("solver", iter_size=1, test_iter=1, snapshot=0).step(2)  # more of these is only more work


# target -> the files that it may damage, and what then reads them
READERS: dict[str, tuple[list[str], Callable[[], object]]] = {
    "net": (["lmdb.prototxt"], train("lmdb")),
    "solver": (["solver"], step_solver),
    "weights": (["run_iter_2.caffemodel"], load("run_iter_2.caffemodel")),
    "weights-hdf5": (["run_iter_2.caffemodel.h5"], load("run_iter_2.caffemodel.h5")),
    "state": (["run_iter_2.solverstate"], resume("run_iter_2.solverstate")),
    "state-hdf5": (["run_iter_2.solverstate.h5"], resume("run_iter_2.solverstate.h5")),
    "mean": (["mean"], train("lmdb")),
    "lmdb": (["db/data.mdb"], train("lmdb")),
    "deep-pictures": (["deep.png", "deep.tif"], lambda: [caffe.io.load_image(f"deep.{end}") for end in ("png", "tif")]),
    "picture-metadata": (["turned.jpg", "turned.png", "turned.tif"], load_turned),
    "record": (["record"], train_on_record),
    "idx": (["a-images-idx3-ubyte", "a-labels-idx1-ubyte.gz"], train("idx")),
    "images": (["list", "list", "a.png", "a.jpg", "a.bmp"], train("images")),
    "hdf5": (["parts", "part.h5"], train("hdf5")),
    "windows": (["windows"], train("windows")),
    "upgrade": (["run_iter_2.caffemodel"], lambda: upgraded_weights("run_iter_2.caffemodel")),
    "log": (["log"], lambda: training_log.read_log("log")),
}
TARGETS = {name: reader(write_project, names, read) for name, (names, read) in READERS.items()}
LEVELDB_FILES = [f"level/{name}" for name in ("CURRENT", "MANIFEST-000004", "000005.ldb", "000006.log")]
TARGETS["leveldb"] = reader(write_leveldb, LEVELDB_FILES, train("leveldb"))
