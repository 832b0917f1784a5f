"""ncnn's entry in the table of formats."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.interchange.format_table import WriteOptions, Written
from pycaffe_lite.interchange.loading import read_back
from pycaffe_lite.interchange.usage import Usage, parse_usage, ultralytics_usage, usage_file
from pycaffe_lite.ncnn.reader import read_ncnn
from pycaffe_lite.net import Net
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def read_graph(path: PathLike, training: bool) -> caffe_pb2.NetParameter:
    return read_ncnn(path)[0]


def load(
    path: PathLike, weights: PathLike | None, phase: int | str, input_shape: Sequence[int] | None, **options: Any
) -> Net:
    if Path(weights or "").suffix.lower() in (".caffemodel", ".h5"):  # as fine-tuning saves them
        param, _ = read_ncnn(path, None, input_shape)
        if any(layer.type == "Quantize" for layer in param.layer):
            hint = "Convert the .param and its .bin to a .prototxt, and load these weights with that."
            raise CaffeError("an int8 graph needs the input scales in its .bin.", where=path, hint=hint)
        return Net(param, phase, weights=weights, **options)
    param, stored = read_ncnn(path, weights, input_shape)
    net = Net(param, phase, **options)
    if stored:
        net._load(stored, weights)
    return net


def write(net: Net, files: list[Path], options: WriteOptions) -> Written:
    from pycaffe_lite.ncnn.writer import write_ncnn  # loading has no need of it

    write_ncnn(net, files[0], half=options.half)
    return read_back(*files)


def read_usage(path: PathLike) -> Usage:
    if (file := usage_file(path)).is_file():
        return parse_usage(read_text(file), file)
    file = Path(path).with_name("metadata.yaml")
    if Path(path).name != "model.ncnn.param" or not file.is_file():  # as Ultralytics names them
        return {}
    try:
        metadata = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise CaffeError(f"this is not YAML: {error}", where=file) from None
    return ultralytics_usage(metadata, file) if isinstance(metadata, dict) else {}
