"""Random nets, written in each format and quantised."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterable

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite import net_spec
from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.interchange.rewrites.stock_rewrites import REWRITES
from pycaffe_lite.layers.registry import layer_classes
from pycaffe_lite.ncnn import writer as ncnn_writer
from pycaffe_lite.onnx import writer as onnx_writer
from pycaffe_lite.proto import caffe_pb2
from tools.fuzz import darknet
from tools.fuzz.cases import generator
from tools.fuzz.mutation import FRACTIONS, randomize
from tools.fuzz.ncnn_graphs import random_line
from tools.fuzz.onnx_graphs import random_operator

TRIES = 20  # for settings that a layer accepts
MOST_VALUES = 10_000  # in a blob
KINDS = {"onnx": onnx_writer.WRITERS, "param": ncnn_writer.WRITERS, "prototxt": REWRITES}
PRODUCTS = "Convolution", "Convolution", "InnerProduct", "Deconvolution"
BETWEEN_PRODUCTS = "ReLU", "BatchNorm", "Scale", "Pooling", "Eltwise", "Concat", "Flatten", "Softmax", "Clip", "Sigmoid"


def add_layer(builder: NetBuilder, kind: str, rng: random.Random) -> None:
    """It reads the latest blob, and perhaps others. Nothing is added if no settings are found for it."""
    cls, name, blobs = layer_classes()[kind], f"layer{len(builder.layers)}", list(builder.shapes)
    for _ in range(TRIES):
        bottoms = [blobs[-1], *rng.choices(blobs, k=4)][: rng.randint(cls.bottoms[0], min(cls.bottoms[1], 5))]
        tops = [f"{name}_{i}" for i in range(rng.randint(cls.tops[0], min(cls.tops[1], max(2, cls.tops[0]))))]
        layer = caffe_pb2.LayerParameter(name=name, type=kind, bottom=bottoms, top=tops)
        for stem in net_spec.SETTINGS.get(kind, ()):
            randomize(getattr(layer, f"{stem}_param"), rng)
        with contextlib.suppress(caffe.CaffeError):
            builder.append(layer)
            return


def random_net(kinds: Iterable[str], rng: random.Random) -> caffe.Net:
    builder, shape = NetBuilder(), rng.choices([1, 2, 2, 3, 4, 6], k=rng.choice([1, 2, 3, 4, 4, 4, 4, 5]))
    builder.add_named("Input", "x", [], ["x"], input_param={"shape": [{"dim": shape}]})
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
    outputs = [rng.choice(list(net.blobs))] if rng.random() < 0.1 else None
    half, folds = suffix == "param" and rng.random() < 0.2, rng.random() < 0.3
    caffe.convert(net, output=f"out/a.{suffix}", half=half, fold_batchnorm=folds, outputs=outputs)


def export_layers(suffix: str, rng: random.Random) -> None:
    kinds = rng.choices(sorted(set(KINDS[suffix]) - {"Input"}), k=rng.choice([1, 1, 2, 3]))
    export(with_weights(random_net(kinds, rng), rng), suffix, rng)


def random_cfg(rng: random.Random) -> caffe.Net:
    darknet.write_with_random_keys(rng.choice([*darknet.CFGS, darknet.RARE_CFG]), rng)
    return caffe.load("c.cfg")


def export_loaded(load: Callable[[random.Random], caffe.Net], rng: random.Random) -> None:
    export(with_weights(load(rng), rng), rng.choice(list(KINDS)), rng)


def quantise(rng: random.Random) -> None:
    kinds = [rng.choice(PRODUCTS), *rng.choices(PRODUCTS + BETWEEN_PRODUCTS, k=rng.randrange(4))]
    net = with_weights(random_net(kinds, rng), rng)
    values = rng.choice([[0, 0.3, 1.7], [-2, 0.3, 1.7], rng.choices(FRACTIONS, k=2)])
    samples = np.resize(rng.choices(values, k=11), (rng.randint(1, 3), *net.blobs["x"].shape[1:]))
    quantised = caffe.quantize(net, samples, tolerance=rng.choice([0.01, 9, 9]), symmetric=rng.random() < 0.5)
    export(quantised, rng.choice(list(KINDS)), rng)


TARGETS = {
    "write-onnx": generator(functools.partial(export_layers, "onnx")),
    "write-ncnn": generator(functools.partial(export_layers, "param")),
    "write-caffe": generator(functools.partial(export_layers, "prototxt")),
    "convert-onnx": generator(functools.partial(export_loaded, random_operator)),
    "convert-ncnn": generator(functools.partial(export_loaded, random_line)),
    "convert-darknet": generator(functools.partial(export_loaded, random_cfg)),
    "quantise": generator(quantise),
}
