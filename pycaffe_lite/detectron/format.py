"""Detectron's entry in the table of formats."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.detectron.config import read_config
from pycaffe_lite.detectron.inference import load_net
from pycaffe_lite.detectron.model import build_model
from pycaffe_lite.interchange.usage import Usage
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def read_graph(path: PathLike, training: bool) -> caffe_pb2.NetParameter:
    return build_model(read_config(path), training)


def load(
    path: PathLike, weights: PathLike | None, phase: int | str, input_shape: Sequence[int] | None, **options: Any
) -> Net:
    return load_net(read_config(path), weights, phase, **options)[0]


def read_usage(path: PathLike) -> Usage:
    """Nothing: `ObjectFinder` follows the config."""
    return {}
