"""A Net from a .cfg file and its .weights."""

from typing import Any

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.weights import read_weights, start_weights
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def load_darknet(cfg: PathLike, weights: PathLike | None, phase: int | str = "TEST", **options: Any) -> Net:
    return build_net(read_model(cfg, phase in ("TRAIN", caffe_pb2.TRAIN)), weights, phase, **options)


def build_net(model: Builder, weights: PathLike | None, phase: int | str = "TEST", **options: Any) -> Net:
    net = Net(model.net, phase, **options)
    start_weights(model, net)
    if weights is not None:
        read_weights(weights, model, net)
    return net
