"""Random nets, written in each format, quantised, and read again."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite import net_spec
from pycaffe_lite.formats.fork_layers import translate_forks
from pycaffe_lite.formats.prototxt import parse_net
from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.interchange.rewrites.stock_rewrites import REWRITES
from pycaffe_lite.layers.registry import layer_classes
from pycaffe_lite.ncnn import writer as ncnn_writer
from pycaffe_lite.onnx import writer as onnx_writer
from pycaffe_lite.proto import caffe_pb2
from tools.fuzz import darknet, models
from tools.fuzz.cases import generator
from tools.fuzz.layers import layer
from tools.fuzz.mutation import FRACTIONS, NUMBERS, mutate_file, mutate_message, randomize
from tools.fuzz.ncnn_graphs import random_line
from tools.fuzz.onnx_graphs import random_operator

TRIES = 60  # for settings that a layer accepts
SMALL = 0, 1, 1, 1, 2, 2, 3
MOST_VALUES = 10_000  # in a blob
EMPTY_SHARE = 0.1  # of nets, whose layers read an empty blob. Random settings seldom make one
KINDS = {"onnx": onnx_writer.WRITERS, "param": ncnn_writer.WRITERS, "prototxt": REWRITES}
PRODUCTS = "Convolution", "Convolution", "InnerProduct"
BETWEEN_PRODUCTS = (
    "Deconvolution", "ReLU", "BatchNorm", "Scale", "Pooling", "Eltwise", "Concat", "Flatten", "Softmax", "Clip",
    "Swish", "Slice", "Pad", "Upsample", "Permute", "ArgMax",
)  # fmt: skip


def inputs(**shapes: list[int]) -> str:
    return "".join(f'input: "{name}" input_shape {{ dim: {shape} }} ' for name, shape in shapes.items())


# Nets whose layers must agree too closely to be wired at random.
WIRED = [
    models.SSD,
    inputs(scores=[1, 2, 2, 2], offsets=[1, 4, 2, 2], info=[1, 3])
    + layer("Proposal", "scores offsets info", "proposal_param { ratio: 1 scale: 1 feat_stride: 1 min_size: 0 }")
    + layer("ROIPooling", "offsets Proposal", "roi_pooling_param { pooled_h: 2 pooled_w: 2 }"),
    *(
        inputs(x=[3, 1, 2], marks=[3, 1]) + layer(kind, "x marks", "recurrent_param { num_output: 2 }")
        for kind in ("LSTM", "GRU", "RNN")
    ),
    inputs(x=[1, 3]) + layer("Embed", "x", "embed_param { num_output: 2 input_dim: 3 }"),
    inputs(x=[1, 2, 4, 4], grid=[1, 3, 3, 2]) + layer("GridSample", "x grid", "grid_sample_param {}"),
]


def _count(allowed: tuple[int, int], rng: random.Random) -> int:
    return min(allowed[0] + rng.choice([0, 0, 0, 1, 1, 2]), allowed[1])


def add_layer(builder: NetBuilder, kind: str, rng: random.Random) -> None:
    """It reads the latest blob, and perhaps others. Nothing is added if no settings are found for it."""
    cls, name, blobs = layer_classes()[kind], f"layer{len(builder.layers)}", list(builder.shapes)
    for _ in range(TRIES):
        bottoms = [blobs[-1], *rng.choices(blobs, k=4)][: _count(cls.bottoms, rng)]
        tops = [f"{name}_{i}" for i in range(_count(cls.tops, rng))]
        param = caffe_pb2.LayerParameter(name=name, type=kind, bottom=bottoms, top=tops)
        for stem in net_spec.SETTINGS.get(kind, ()):
            randomize(getattr(param, f"{stem}_param"), rng, rng.choice([NUMBERS, SMALL, SMALL]))
        if not param.IsInitialized():
            continue
        with contextlib.suppress(caffe.CaffeError):
            builder.append(translate_forks(caffe_pb2.NetParameter(layer=[param])).layer[0])
            return


def random_net(kinds: Iterable[str], axes: int, rng: random.Random) -> caffe.Net:
    builder, shape = NetBuilder(), rng.choices([1, 2, 2, 3, 4, 6], k=axes)
    builder.add_named("Input", "x", [], ["x"], input_param={"shape": [{"dim": shape}]})
    if rng.random() < EMPTY_SHARE:
        nothing = {"axis": [rng.randrange(axes)], "start": [2], "end": [1]}
        builder.add_named("Cut", "empty", ["x"], ["empty"], cut_param=nothing)
    for kind in kinds:
        add_layer(builder, kind, rng)
    return caffe.Net(builder.to_proto("random"), caffe_pb2.TEST)


def with_weights(net: caffe.Net, rng: random.Random) -> caffe.Net:
    weights = [blob for blobs in net.params.values() for blob in blobs]
    if max(blob.count for blob in [*weights, *net.blobs.values()]) > MOST_VALUES:
        raise caffe.CaffeError("this net is only more work.")
    for blob in weights:
        blob.data.flat = rng.choices(FRACTIONS if rng.random() < 0.05 else [0.1, 0.3, 0.5, 1], k=7)
    return net


def export(net: caffe.Net, suffix: str, rng: random.Random) -> None:
    outputs = [rng.choice([*net.blobs][-2:])] if rng.random() < 0.05 else None
    half, folds = suffix == "param" and rng.random() < 0.2, rng.random() < 0.3
    caffe.convert(net, output=f"out/a.{suffix}", half=half, fold_batchnorm=folds, outputs=outputs)


def net_for(suffix: str, rng: random.Random) -> caffe.Net:
    """Of the types of layer that the format's writer knows."""
    kinds = rng.choices(sorted(set(KINDS[suffix]) - {"Input"}), k=rng.choice([1, 1, 2, 3]))
    return with_weights(random_net(kinds, rng.choice([1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 5]), rng), rng)


def export_layers(suffix: str, rng: random.Random) -> None:
    export(net_for(suffix, rng), suffix, rng)


def read_written(suffix: str, rng: random.Random) -> None:
    """Written files hold more kinds of graph than any made by hand. One is damaged, then run at two sizes, or cut."""
    source, path = net_for(suffix, rng) if rng.random() < 0.9 else changed_net(rng), Path(f"a.{suffix}")
    (onnx_writer.write_onnx if suffix == "onnx" else ncnn_writer.write_ncnn)(source, path)
    path.write_bytes(mutate_file(path.name, path.read_bytes(), rng))
    weights = None if suffix == "onnx" else "a.bin"
    if rng.random() < 0.1:
        caffe.convert(path, weights, output="out/a.prototxt", outputs=[rng.choice(list(source.blobs))])
        return
    net = caffe.load(path, weights)
    net.forward()
    for name in net.inputs:
        net.blobs[name].reshape(*(size + rng.randint(0, 1) for size in net.blobs[name].shape))
    net.forward()


def changed_net(rng: random.Random) -> caffe.Net:
    param = parse_net(rng.choice(WIRED))
    settings = [value for each in param.layer for field, value in each.ListFields() if field.name.endswith("_param")]
    mutate_message(rng.choice([*settings, settings[-1]]), rng)
    return caffe.Net(parse_net(str(param)), caffe_pb2.TEST)


def random_cfg(rng: random.Random) -> caffe.Net:
    darknet.write_with_random_keys(rng.choice([*darknet.CFGS, darknet.RARE_CFG]), rng)
    return caffe.load("c.cfg")


def export_loaded(load: Callable[[random.Random], caffe.Net], rng: random.Random) -> None:
    export(with_weights(load(rng), rng), rng.choice(list(KINDS)), rng)


def quantise(rng: random.Random) -> None:
    kinds = [rng.choice(PRODUCTS), *rng.choices([*PRODUCTS, *BETWEEN_PRODUCTS], k=rng.randrange(4))]
    net = with_weights(random_net(kinds, rng.choice([3, 4, 4, 4, 4, 5]), rng), rng)
    values = rng.choice([[0, 0.3, 1.7], [-2, 0.3, 1.7], rng.choices(FRACTIONS, k=2)])
    samples = np.resize(rng.choices(values, k=11), (rng.randint(1, 3), *net.blobs["x"].shape[1:]))
    quantised = caffe.quantize(net, samples, tolerance=rng.choice([0.01, 9, 9]), symmetric=rng.random() < 0.5)
    export(quantised, rng.choice(list(KINDS)), rng)


TARGETS = {
    "write-onnx": generator(functools.partial(export_layers, "onnx")),
    "write-ncnn": generator(functools.partial(export_layers, "param")),
    "write-caffe": generator(functools.partial(export_layers, "prototxt")),
    "onnx-written": generator(functools.partial(read_written, "onnx")),
    "ncnn-written": generator(functools.partial(read_written, "param")),
    "convert-caffe": generator(functools.partial(export_loaded, changed_net)),
    "convert-onnx": generator(functools.partial(export_loaded, random_operator)),
    "convert-ncnn": generator(functools.partial(export_loaded, random_line)),
    "convert-darknet": generator(functools.partial(export_loaded, random_cfg)),
    "quantise": generator(quantise),
}
