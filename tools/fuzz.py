"""Feeds mutated files and random layers to the product. Only CaffeError may come out: no crash, hang or other error.

    python tools/fuzz.py [--seconds 600] [TARGET ...]
    python tools/fuzz.py --replay SEED TARGET

Each target runs for that long in a process of its own. A case depends only on its target and its seed.
"""

import argparse
import contextlib
import faulthandler
import gzip
import io
import logging
import multiprocessing
import os
import random
import re
import shutil
import struct
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, MutableSequence, Sequence
from pathlib import Path

import h5py
import numpy as np
from google.protobuf.message import Message
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite import cli, net_spec
from pycaffe_lite.darknet.batches import DetectionBatches
from pycaffe_lite.darknet.files import DataFile
from pycaffe_lite.darknet.inference import head_sections
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.data.coco import CocoSet, Location
from pycaffe_lite.data.databases import write_database
from pycaffe_lite.data.records import raw_record
from pycaffe_lite.detectron.batches import TrainingBatches
from pycaffe_lite.detectron.config import read_config
from pycaffe_lite.detectron.model import build_model
from pycaffe_lite.detectron.pickles import Checkpoint, read_checkpoint, write_checkpoint
from pycaffe_lite.detectron.rates import DetectronRates
from pycaffe_lite.formats.blobs import write_blob_file
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.layers.registry import layer_classes
from pycaffe_lite.onnx.writer import write_onnx
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.solvers import training_log
from pycaffe_lite.support.log import GlogFormatter, logger
from pycaffe_lite.tensor import shapes

HANG_SECONDS = 120
MEMORY_BYTES = 64 << 20  # the machine that the product is told it has, so that large cases are refused and not run
NUMBERS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, -1, -1, -2, 100, 65536, 2**31 - 1, 2**32 - 1, -(2**31)]
FRACTIONS = [0, 0.1, 0.5, 0.5, 1, 1, 2, 16, -1, 1e-30, 1e30, float("inf"), float("nan")]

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
    "idx": 'type: "Data" data_param { source: "a-images-idx3-ubyte" batch_size: 4 }',
    "images": 'type: "ImageData" image_data_param { source: "list" batch_size: 4 }',
    "hdf5": 'type: "HDF5Data" hdf5_data_param { source: "parts" batch_size: 4 }',
    "windows": 'type: "WindowData" window_data_param { source: "windows" batch_size: 4 }'
    " transform_param { crop_size: 4 }",
}
NCNN = """7767517\n13 15
Input in 0 1 x 0=6 1=6 2=3
Convolution conv 1 1 x a 0=4 1=3 2=1 3=1 4=1 15=1 5=1 6=108 9=2 -23310=1,0.1
BatchNorm norm 1 1 a b 0=4 1=0.1
Slice cut 1 2 b c d -23300=2,2,-233 1=0
Interp grow 1 1 c e 0=2 1=2.0 2=2.0 6=0
Pooling pool 1 1 e f 0=1 1=3 2=2 3=1 5=1 6=0
BinaryOp add 2 1 f d g 0=0
Deconvolution up 1 1 g h 0=2 1=2 3=2 4=0 18=1 6=16
Padding pad 1 1 h i 0=1 1=1 2=1 3=1 4=2
Crop crop 1 1 i j -23309=1,1 -23310=1,5 -23311=1,1
Reduction mean 1 1 j k 0=3 1=0 -23303=1,2 4=1 5=1
Reshape flat 1 1 k l 0=4 1=-1
InnerProduct fc 1 1 l y 0=3 2=12
"""
SOLVER = """net: "lmdb.prototxt" base_lr: 0.001 momentum: 0.9 lr_policy: "step" stepsize: 2 gamma: 0.5 display: 1
type: "Adam" average_loss: 2 clip_gradients: 1 random_seed: 1 snapshot_prefix: "run" test_initialization: false
test_iter: 1 test_interval: 9
"""
CFG = """[net] width=8 height=8 channels=3 batch=2 max_batches=1 policy=steps steps=1 scales=.1
mosaic=1 hue=.1 exposure=2 [conv] filters=4 size=3 pad=1 batch_normalize=1 activation=leaky
[maxpool] size=2 stride=2 [upsample] stride=2 [shortcut] from=0 [route] layers=-1,0 groups=2 group_id=1
[conv] filters=6 activation=linear [yolo] classes=1 num=2 mask=1 anchors=2,2,3,4 iou_loss=ciou jitter=.2 max=9"""
RARE_CFG = """[net] width=8 height=8 channels=4 time_steps=2 [reorg] stride=2 [reorg] stride=2 reverse=1 [lrn] size=3
[conv] filters=2 size=3 pad=1 stride=2 antialiasing=1 dilation=1 [shortcut] from=1 weights_type=per_channel
[crnn] output=2 hidden=3 size=3 pad=1 [history] history_size=2 [max] maxpool_depth=1 out_channels=2
[deconv] filters=2 size=2 stride=2 [crop] crop_height=4 crop_width=4 [local] filters=2 size=3 [lstm] output=4
[soft] groups=2"""
YAML = """MODEL: {TYPE: generalized_rcnn, CONV_BODY: FPN.add_fpn_ResNet50_conv5_body, FASTER_RCNN: True, NUM_CLASSES: 2,
  BBOX_REG_WEIGHTS: [10, 10, 5, 5]}
FPN: {FPN_ON: True, MULTILEVEL_RPN: True, MULTILEVEL_ROIS: True, DIM: 8, RPN_MAX_LEVEL: 4, RPN_ASPECT_RATIOS: [0.5, 1]}
FAST_RCNN: {ROI_BOX_HEAD: fast_rcnn_heads.add_roi_2mlp_head, ROI_XFORM_METHOD: RoIAlign, ROI_XFORM_RESOLUTION: 2}
SOLVER: {BASE_LR: 1e-3, LR_POLICY: steps_with_decay, STEPS: [0, 2], GAMMA: 0.1, WARM_UP_ITERS: 5, MAX_ITER: 9}
TRAIN:
  SCALES: (32, 40)
  MAX_SIZE: 64
  IMS_PER_BATCH: 2
  FG_FRACTION: 0.25
  FREEZE_AT: 2
"""
ANCHORS = "pyramid_anchor_param { stride: 4 size: 4 ratio: 1 }"
PYRAMID = f"""force_backward: true
layer {{ name: "a" type: "RPNTargets" bottom: ["info", "truths", "data"] top: ["a", "b", "c", "d"] {ANCHORS}
  box_sampling_param {{ batch_size: 4 fg_fraction: 0.5 straddle_thresh: 1 }} }}
layer {{ name: "e" type: "FPNProposals" bottom: ["info", "scores", "offsets"] top: "e" {ANCHORS}
  fpn_proposal_param {{ pre_nms_topn: 3 post_nms_topn: 5 nms_thresh: 0.7 min_size: 1 }} }}
layer {{ name: "f" type: "RoITargets" bottom: ["info", "truths", "e"] top: ["f", "g", "h", "i"]
  box_sampling_param {{ batch_size: 4 num_classes: 2 fg_thresh: 0.5 bbox_thresh: 0.5 }} }}
layer {{ name: "j" type: "FPNRoIAlign" bottom: ["f", "data", "data"] top: "j"
  fpn_roi_align_param {{ resolution: 2 sampling_ratio: 0 spatial_scale: [1, 0.5] canonical_size: 4 }} }}"""
COCO = """{"images": [{"id": 1, "file_name": "a.png", "width": 6}, {"id": 2, "file_name": "a.jpg"}],
"categories": [{"id": 3, "name": "a"}],
"annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [1, 1, 4, 3.5], "area": 9, "iscrowd": 0}]}"""


def make_project() -> None:
    """Writes a clean file of every kind into the working directory."""
    pixels = np.random.default_rng(0).integers(256, size=(4, 3, 6, 6), dtype=np.uint8)
    for name, source in SOURCES.items():
        Path(f"{name}.prototxt").write_text(f'layer {{ name: "feed" top: "data" top: "label" {source} }}{BODY}')
    write_database("db", ((b"%d" % i, raw_record(image, i % 3)) for i, image in enumerate(pixels)))
    Path("record").write_bytes(raw_record(pixels[0], 1))
    write_blob_file("mean", pixels.mean(0, np.float32))
    Path("a-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 4, 6, 6) + pixels[:, 0].tobytes())
    Path("a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I", 0x801, 4) + bytes([0, 1, 2, 0])))
    for kind in "png", "jpg", "bmp":
        Image.fromarray(pixels[0].transpose(1, 2, 0)).save(f"a.{kind}")
    for kind in "png", "tif":
        Image.fromarray(pixels[0, 0] * np.uint16(257)).save(f"deep.{kind}", compression="tiff_lzw")
    Path("list").write_text("a.png 0\na.jpg 1\na.bmp 2\n")
    Path("windows").write_text("# 0\na.png\n3\n6\n6\n2\n1 0.9 0 0 4 4\n0 0.1 1 1 5 5\n")
    Path("parts").write_text("part.h5\n")
    with h5py.File("part.h5", "w") as file:
        file["data"], file["label"] = pixels / 255, np.arange(4.0) % 3
    Path("a.param").write_text(NCNN)
    Path("a.bin").write_bytes(bytes(4 * (113 + 16 + 17 + 13)))
    Path("solver").write_text(SOLVER)
    deployed = 'input: "data" input_dim: [1, 3, 6, 6]' + BODY[: BODY.index('layer { name: "loss"')]
    write_onnx(caffe.Net(parse_net(deployed), caffe.TEST), "a.onnx")
    handler = logging.StreamHandler(log := io.StringIO())
    handler.setFormatter(GlogFormatter())
    logger.addHandler(handler)
    for snapshot_format in "BINARYPROTO", "HDF5":
        solver = caffe.get_solver("solver", snapshot_format=snapshot_format, test_initialization=True)
        solver.step(2)
        solver.snapshot()
    logger.removeHandler(handler)
    Path("log").write_text(log.getvalue())
    Path("a.cfg").write_text(CFG.replace(" ", "\n"))
    Path("b.cfg").write_text(RARE_CFG.replace(" ", "\n"))
    Path("a.data").write_text("classes = 1\ntrain = pictures\nvalid = pictures\nbackup = .\n")
    Path("pictures").write_text("a.png\na.jpg\n")
    Path("a.txt").write_text("0 0.5 0.5 0.4 0.3\n0 0.2 0.7 0.1 0.2\n")
    cli.main(["detector", "train", "a.data", "a.cfg"])
    Path("a.yaml").write_text(YAML)
    Path("a.json").write_text(COCO)
    write_checkpoint("a.pkl", Checkpoint({"conv1_w": pixels[0, 0] / 255, "b": np.ones(2, np.float32)}, ["a"]), "A: 1")


def detectron() -> None:
    config = read_config("a.yaml")
    DetectronRates(config).rate(3)
    build_model(config, training=False)
    caffe.Net(build_model(config, training=True), caffe.TRAIN)
    TrainingBatches(config, [CocoSet("a", Location(".", "a.json"))]).batch(0, 0)


def darknet() -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        cli.main(["detector", "map", "a.data", "a.cfg", "a_final.weights"])
    model = read_model("a.cfg", training=True)
    pictures, head = DataFile("a.data").pictures("train"), [*head_sections(model).values()][-1]
    DarknetSolver(model, DetectionBatches(pictures, model.options, model.batch_shape, head, False), Path()).step(1)


def train(net: str) -> Callable[[], object]:
    return lambda: caffe.SGDSolver(net=f"{net}.prototxt", base_lr=1e-6, keep=[]).step(2)


def train_on_record() -> None:
    write_database("db", [(b"0", Path("record").read_bytes())], overwrite=True)
    train("lmdb")()


def load(name: str) -> Callable[[], object]:
    return lambda: caffe.Net("lmdb.prototxt", caffe.TEST, weights=name).forward()


def resume(name: str) -> Callable[[], object]:
    return lambda: ((solver := caffe.get_solver("solver")).restore(name), solver.step(1))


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
    "record": (["record"], train_on_record),
    "idx": (["a-images-idx3-ubyte", "a-labels-idx1-ubyte.gz"], train("idx")),
    "images": (["list", "list", "a.png", "a.jpg", "a.bmp"], train("images")),
    "hdf5": (["parts", "part.h5"], train("hdf5")),
    "windows": (["windows"], train("windows")),
    "darknet": (["a.cfg", "a.cfg", "a.data", "a.txt", "pictures", "a_final.weights"], darknet),
    "darknet-sections": (["b.cfg"], lambda: caffe.load("b.cfg").forward()),
    "ncnn": (["a.param", "a.param", "a.bin"], lambda: caffe.load("a.param", "a.bin").forward()),
    "onnx": (["a.onnx"], lambda: caffe.load("a.onnx").forward()),
    "detectron": (["a.yaml", "a.json"], detectron),
    "pkl": (["a.pkl"], lambda: read_checkpoint("a.pkl")),
    "log": (["log"], lambda: training_log.read_log("log")),
}


def mutate(content: bytes, rng: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other, way = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1), rng.random()
        numbers = [match.span() for match in re.finditer(rb"\d+(\.\d+)?", data)] if data.isascii() else []
        if way < 0.5 and numbers:
            data[slice(*rng.choice(numbers))] = str(rng.choice(NUMBERS + FRACTIONS)).encode()
        elif way < 0.75:
            data[at : at + 1] = rng.choice([rng.randbytes(1), data[other : other + 1], b"\xff", b"\0"])
        elif way < 0.95:
            data[at : at + rng.randrange(9)] = data[other : other + rng.randrange(20)]
        else:
            del data[at:]
    return bytes(data)


def damage_and_read(target: str, rng: random.Random) -> None:
    names, read = READERS[target]
    path = Path(rng.choice(names))
    clean = path.read_bytes()
    try:
        path.write_bytes(mutate(clean, rng))
        read()
    finally:
        path.write_bytes(clean)


def randomize(message: Message, rng: random.Random) -> None:
    fraction = rng.choice([0.1, 0.3, 0.6])
    for field in message.DESCRIPTOR.fields:
        if rng.random() > (0.9 if field.name in ("num_output", "kernel_size", "shape", "dim") else fraction):
            continue
        is_list = hasattr(getattr(message, field.name), "extend")
        for _ in range(rng.choice([1, 1, 1, 2, 3, 4]) if is_list else 1):
            if field.message_type:
                randomize(getattr(message, field.name).add() if is_list else getattr(message, field.name), rng)
                continue
            choices: Sequence[object] = {field.TYPE_FLOAT: FRACTIONS, field.TYPE_BOOL: [True, False]}.get(
                field.type, NUMBERS
            )
            if field.enum_type or field.type == field.TYPE_STRING:
                choices = (
                    list(field.enum_type.values_by_number) if field.enum_type else ["xavier", "bilinear", "gaussian"]
                )
            value = rng.choice(choices)
            try:
                getattr(message, field.name).append(value) if is_list else setattr(message, field.name, value)
            except ValueError:  # out of the field's range
                continue


def random_layer(rng: random.Random) -> None:
    kind, cls = rng.choice(
        [item for item in sorted(layer_classes().items()) if item[0] not in ("Python", "HDF5Output")]
    )
    net = parse_net(f"force_backward: {rng.random() < 0.8}")

    def shape() -> list[int]:
        return [
            rng.choice([0, 1, 1, 2, 2, 3, 4, 4, 5, 5, 6, 8, 17])
            for _ in range(rng.choice([0, 1, 2, 2, 3, 4, 4, 4, 4, 5]))
        ]

    first = shape()
    related = [first, first, first[:1], first[:2], [*first[:1], 1, *first[2:]], [*first[:2], 1, 1], [3, 5], shape()]
    shapes = [first, *rng.choices(related, k=4)][: rng.randint(cls.bottoms[0], min(cls.bottoms[1], 5))]
    for i, sizes in enumerate(shapes):
        net.layer.add(name=f"x{i}", type="Input", top=[f"x{i}"]).input_param.shape.add(dim=sizes)
    tops = [f"y{i}" for i in range(rng.randint(cls.tops[0], min(cls.tops[1], max(3, cls.tops[0]))))]
    layer = net.layer.add(name="layer", type=kind, bottom=[f"x{i}" for i in range(len(shapes))], top=tops)
    if tops and shapes and rng.random() < 0.15:
        layer.top[0] = "x0"
    for stem in net_spec.SETTINGS.get(kind, ()):
        randomize(getattr(layer, f"{stem}_param"), rng)

    built, values = caffe.Net(net, rng.choice([caffe_pb2.TRAIN, caffe_pb2.TEST])), np.random.default_rng(0)
    for turn in range(2):
        for name in built.inputs:
            blob = built.blobs[name]
            if turn and rng.random() < 0.5:
                blob.reshape(*rng.choice([shape(), [size + rng.randint(0, 1) for size in blob.shape]]))
            blob.data[...] = values.choice(rng.choice([[0, 1], [0, 0.3, 1.7], FRACTIONS]), blob.shape)
        if not turn or rng.random() < 0.8:
            built.forward()
        built.backward()


def random_pyramid(rng: random.Random) -> None:
    """Detectron's layers, whose bottoms and settings must agree too closely for `random_layer` to reach them."""
    inputs = {"info": [2, 3], "truths": [3, 6], "data": [2, 3, 8, 8], "scores": [2, 1, 2, 2], "offsets": [2, 4, 2, 2]}
    text = "".join(f'input: "{name}" input_shape {{ dim: {shape} }} ' for name, shape in inputs.items()) + PYRAMID
    net = caffe.Net(parse_net(mutate(text.encode(), rng).decode("latin1") if rng.random() < 0.5 else text), caffe.TRAIN)
    values = np.random.default_rng(rng.getrandbits(32))
    for name in net.inputs:
        array = net.blobs[name].data
        array[...] = {"info": 8, "truths": [0, 1, 1, 5, 6, 1] * (array.shape[1:] == (6,)) or 0}.get(name, 0.1)
        is_odd = values.random(array.shape) < rng.choice([0, 0, 0.1])
        array[is_odd] = values.choice(FRACTIONS + NUMBERS, is_odd.sum())
    net.forward()
    net.backward()


GENERATORS = {"layers": random_layer, "pyramid": random_pyramid}


def run_case(target: str, seed: int) -> bool:
    """Whether the input was accepted."""
    rng = random.Random(seed)
    caffe.set_random_seed(seed)
    try:
        GENERATORS[target](rng) if target in GENERATORS else damage_and_read(target, rng)
    except caffe.CaffeError:
        return False
    return True


def fuzz(target: str, first: int, seconds: float, folder: str, counts: MutableSequence[int]) -> None:
    """`counts` is the current seed, the accepted cases and the findings. It outlives a crash."""
    os.chdir(folder)
    logger.handlers.clear()
    logger.addHandler(logging.NullHandler())
    make_project()
    shapes.MEMORY_BYTES = MEMORY_BYTES
    end, found = time.monotonic() + seconds, set()
    for counts[0] in range(first, sys.maxsize):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            with np.errstate(all="ignore"):
                counts[1] += run_case(target, counts[0])
        except Exception as error:
            place = type(error), *(frame.lineno for frame in traceback.extract_tb(error.__traceback__)[-2:])
            counts[2] += 1
            if place not in found:
                found.add(place)
                print(f"{target}, seed {counts[0]}:\n{traceback.format_exc(-4)}", flush=True)
        if time.monotonic() > end:
            return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=[*READERS, *GENERATORS], metavar="TARGET")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this one case")
    args = parser.parse_args()
    first, seconds = (args.seed, args.seconds) if args.replay is None else (args.replay, 0)
    context, runs, failed = multiprocessing.get_context("spawn"), [], False
    for target in args.targets:
        folder, counts = tempfile.mkdtemp(), context.Array("q", 3, lock=False)
        runs.append(
            (target, folder, counts, context.Process(target=fuzz, args=(target, first, seconds, folder, counts)))
        )
        runs[-1][-1].start()
    for target, folder, counts, process in runs:
        process.join()
        shutil.rmtree(folder)
        ending = f"; died with status {process.exitcode} at seed {counts[0]}" if process.exitcode else ""
        print(f"{target}: {counts[0] + 1 - first} cases, {counts[1]} accepted, {counts[2]} foreign errors{ending}")
        failed |= bool(process.exitcode or counts[2])
    return failed


if __name__ == "__main__":
    sys.exit(main())
