"""Caffe's entry in the table of formats."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycaffe_lite.formats.prototxt import read_net
from pycaffe_lite.interchange.format_table import WriteOptions, Written
from pycaffe_lite.interchange.loading import read_back
from pycaffe_lite.interchange.usage import Usage, parse_usage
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
    if options.usage:
        with files[0].open("a", encoding="utf-8") as file:
            print("\n# usage:", json.dumps(options.usage), file=file)
    return read_back(*files)


def read_usage(path: PathLike) -> Usage:
    """It is in a comment, so that Caffe still reads the file."""
    comment = re.search(rb'(?m)^# usage: (\{".*)', Path(path).read_bytes())
    return parse_usage(comment[1].decode(errors="replace"), path) if comment else {}
