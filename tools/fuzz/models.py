"""Models as a predictor takes them, what they say of their use, and videos."""

import json
import random
from collections import deque
from collections.abc import Callable
from pathlib import Path

import onnx

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.interchange.model_folder import write_index
from pycaffe_lite.interchange.usage import usage_of
from pycaffe_lite.ncnn.writer import write_ncnn
from pycaffe_lite.onnx.format import USAGE_KEY
from pycaffe_lite.onnx.writer import write_onnx
from pycaffe_lite.vision.annotation import write_video
from tools.fuzz.caffe_files import BODY
from tools.fuzz.cases import PIXELS, Target, reader, write_pictures, write_texts
from tools.fuzz.mutation import mutate_file, mutate_tree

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
CLASSIFIER = 'input: "data" input_dim: [1, 3, 6, 6]' + BODY[: BODY.index('layer { name: "loss"')]
DETECTOR = """input: "data" input_dim: [1, 3, 6, 6]
layer { name: "head" type: "Convolution" bottom: "data" top: "head"
  convolution_param { num_output: 7 kernel_size: 3 } }"""
SSD = """# usage: {"scale": [0.001]}
input: "data" input_dim: [1, 3, 6, 6]
layer { name: "map" type: "Convolution" bottom: "data" top: "map" convolution_param { num_output: 4 kernel_size: 5 } }
layer { name: "a" type: "Convolution" bottom: "map" top: "a" convolution_param { num_output: 4 kernel_size: 1 } }
layer { name: "b" type: "Convolution" bottom: "map" top: "b" convolution_param { num_output: 3 kernel_size: 1 } }
layer { name: "turn_a" type: "Permute" bottom: "a" top: "c" permute_param { order: [0, 2, 3, 1] } }
layer { name: "turn_b" type: "Permute" bottom: "b" top: "d" permute_param { order: [0, 2, 3, 1] } }
layer { name: "offsets" type: "Flatten" bottom: "c" top: "offsets" }
layer { name: "logits" type: "Flatten" bottom: "d" top: "logits" }
layer { name: "rows" type: "Reshape" bottom: "logits" top: "rows" reshape_param { shape { dim: [0, -1, 3] } } }
layer { name: "chances" type: "Softmax" bottom: "rows" top: "chances" softmax_param { axis: 2 } }
layer { name: "scores" type: "Flatten" bottom: "chances" top: "scores" }
layer { name: "priors" type: "PriorBox" bottom: ["map", "data"] top: "priors" prior_box_param { min_size: 2 } }
layer { name: "found" type: "DetectionOutput" bottom: ["offsets", "scores", "priors"] top: "found"
  detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 9 nms_param { top_k: 9 } } }"""
USAGE = {
    "size": [6, 6], "resize": [7, 8], "fit": "cover", "rgb": True, "mean": [1, 2, 3], "scale": [0.01],
    "labels": ["a", "b", "c"], "head": "scores", "classes": 3, "background": 0,
}  # fmt: skip
HEAD = {"kind": "yolo", "keys": {"classes": "2", "nms_kind": "greedynms"}, "yolo_param": "classes: 2 anchors: [2, 3]"}
DARKNET_USAGE = {"fit": "darknet letterbox", "mean": [[[1]]], "head": "darknet", "darknet_heads": {"head": HEAD}}
METADATA = "stride: 32\ntask: classify\nimgsz: [6, 6]\nnames: {0: a, 1: b, 2: c}\nargs: {nms: false}\nat: 2020-01-02"
CODECS = {"a.mp4": "mpeg4", "a.mkv": "mpeg4", "a.avi": "mpeg4", "a.ts": "mpeg2video"}


def trained(text: str) -> caffe.Net:
    net = caffe.Net(parse_net(text), caffe.TEST)
    for blobs in net.params.values():
        for blob in blobs:
            blob.data.flat = PIXELS / 255
    return net


def write_project() -> None:
    write_pictures("a.png")
    write_texts({"a.prototxt": CLASSIFIER, "metadata.yaml": METADATA})
    write_texts(dict.fromkeys(["a.param", "model.ncnn.param"], NCNN))
    Path("a.bin").write_bytes(bytes(4 * (113 + 16 + 17 + 13)))
    write_index(Path(), "a.prototxt", "a.caffemodel")
    for name, text in ("a", CLASSIFIER), ("b", DETECTOR):
        (net := trained(text)).save(f"{name}.caffemodel")
        write_onnx(net, f"{name}.onnx")
    write_ncnn(caffe.load("."), Path("b.param"))
    Path("b.param.json").write_text(json.dumps(USAGE))


def write_int8() -> None:
    write_ncnn(caffe.quantize(trained(CLASSIFIER), PIXELS / 255, tolerance=9, symmetric=True), "a.param")


def predict(*files: str) -> Callable[[], object]:
    def run() -> None:
        result = caffe.Predictor(*files)("a.png")
        result.to_json()
        result.plot()

    return run


def random_usage(rng: random.Random) -> None:
    name, text, usage = rng.choice([("a", CLASSIFIER, USAGE), ("b", DETECTOR, DARKNET_USAGE)])
    damaged = mutate_file("usage.json", json.dumps(usage).encode(), rng)
    if rng.random() < 0.5:
        Path("c.prototxt").write_bytes(b"# usage: " + damaged + b"\n" + text.encode())
        predict("c.prototxt", f"{name}.caffemodel")()
        return
    model, metadata = onnx.load(f"{name}.onnx"), {USAGE_KEY: damaged.decode(errors="replace")}
    if rng.random() < 0.3:
        literals = {"names": {0: "a", 1: "b", 2: "c"}, "imgsz": [6, 6], "args": {"nms": False}}
        key = rng.choice(list(literals))
        metadata = {each: ascii(mutate_tree(value, rng) if each == key else value) for each, value in literals.items()}
        metadata |= {"stride": "32", "task": "classify"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "c.onnx")
    predict("c.onnx")()


def write_clip(name: str) -> None:
    import av  # an extra, of which the other targets have no need

    with av.open(name, "w") as container:
        stream = container.add_stream(CODECS[name], 25)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width = stream.codec_context.height = 16
        for picture in [*PIXELS] * 4:  # FFmpeg does not recognise a shorter .ts file
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.transpose(1, 2, 0).copy(), "rgb24")))
        container.mux(stream.encode())


def write_videos() -> None:
    write_project()
    for name in CODECS:
        write_clip(name)


def copy_video(name: str) -> Callable[[], object]:
    return lambda: deque(write_video(caffe.Predictor(".").stream(name), Path(f"copy_of_{name}")), 0)


TARGETS = {
    "ncnn": reader(write_project, ["a.param", "a.param", "a.bin"], lambda: caffe.load("a.param", "a.bin").forward()),
    "ncnn-int8": reader(write_int8, ["a.param", "a.param", "a.bin"], lambda: caffe.load("a.param", "a.bin").forward()),
    "onnx": reader(write_project, ["a.onnx"], lambda: caffe.load("a.onnx").forward()),
    "usage": Target(write_project, random_usage),
    "ncnn-usage": reader(write_project, ["b.param.json"], predict("b.param", "b.bin")),
    "ncnn-metadata": reader(write_project, ["metadata.yaml"], lambda: usage_of("model.ncnn.param")),
    "model-folder": reader(write_project, ["model.json"], predict(".")),
    **{f"video-{name[2:]}": reader(write_videos, [name], copy_video(name)) for name in CODECS},
}
