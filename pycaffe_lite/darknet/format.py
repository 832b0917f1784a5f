"""Darknet's entry in the table of formats."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.darknet.inference import darknet_usage
from pycaffe_lite.darknet.model import read_model
from pycaffe_lite.darknet.nets import build_net
from pycaffe_lite.interchange.usage import Usage
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def read_graph(path: PathLike, training: bool) -> caffe_pb2.NetParameter:
    return read_model(path, training).net


def load(
    path: PathLike, weights: PathLike | None, phase: int | str, input_shape: Sequence[int] | None, **options: Any
) -> Net:
    return build_net(read_model(path, phase in ("TRAIN", caffe_pb2.TRAIN)), weights, phase, **options)


def read_usage(path: PathLike) -> Usage:
    return darknet_usage(read_model(path))
