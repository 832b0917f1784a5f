"""Caffe's entry in the table of formats."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.interchange.format_table import WriteOptions, Written
from pycaffe_lite.interchange.loading import read_back
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def read_graph(path: PathLike, training: bool) -> caffe_pb2.NetParameter:
    return read_net(path)


def load(
    path: PathLike, weights: PathLike | None, phase: int | str, input_shape: Sequence[int] | None, **options: Any
) -> Net:
    return Net(path, phase, weights=weights, **options)


def write(net: Net, files: list[Path], options: WriteOptions) -> Written:
    from pycaffe_lite.interchange.rewrites.caffe_writer import write_caffe  # loading has no need of the rewrites

    write_caffe(net, *files)
    return read_back(*files)
