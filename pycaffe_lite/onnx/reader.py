"""Reading an ONNX model as a NetParameter and its weights."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.onnx.operation import Operation
from pycaffe_lite.onnx.read_constants import CONSTANTS
from pycaffe_lite.onnx.read_layers import READERS, as_blob
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import check_fits

OLDEST_OPSET = 7  # from which operands broadcast as in NumPy
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)  # what bad operands raise
_IN_PLACE = {"BatchNorm", "Scale", "ReLU", "ReLU6"}
_OVERWRITABLE = {"Convolution", "Deconvolution", "InnerProduct", "Eltwise", "BatchNorm", "Scale"}


def read_onnx(path: PathLike, input_shape: Sequence[int] | None = None) -> tuple[Any, list[tuple[str, list[Any]]]]:
    """Inputs and outputs keep their names. `input_shape` is the first input's; an open batch is otherwise 1."""
    model, where = _parse(path), os.fspath(path).encode(errors="backslashreplace").decode()
    graph = model.graph
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    if opset < OLDEST_OPSET:
        raise CaffeError(f"its opset is {opset}.", where=where, hint=f"Export it with opset {OLDEST_OPSET} or later.")
    nodes = _needed(graph)
    _refuse_unknown(nodes, where)
    builder, label = NetBuilder(blob_names=[each.name for each in graph.output]), "its weights and inputs"
    builder.origin, folder = where, Path(path).parent
    try:
        values: dict[str, Any] = {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
        for i, info in enumerate([each for each in graph.input if each.name not in values]):
            builder.scope, shape = info.name, _input_shape(info, None if i else input_shape)
            values[info.name] = builder.add("Input", input={"shape": [{"dim": shape}]})
        for node in nodes:
            label = f"node {node.name or node.output[0]!r} ({node.op_type})"
            builder.scope = node.name or node.output[0]
            if unknown := [name for name in node.input if name and name not in values]:
                raise CaffeError(f"no earlier node makes its input {unknown[0]!r}.")
            settings = {each.name: _attribute(each, folder) for each in node.attribute}
            operation = Operation(node.op_type, settings, len(node.output), opset)
            results = _read_node(builder, operation, [values.get(name) for name in node.input])
            values.update(zip(node.output, results if isinstance(results, list) else [results]))
        label = "its outputs"
        _name_outputs(builder, {each.name: values[each.name] for each in graph.output})
    except CaffeError as error:
        error.where = f"{where}: {label}"
        raise
    except _MALFORMED as error:
        raise CaffeError(
            f"this is not valid ONNX ({type(error).__name__}: {error}).", where=f"{where}: {label}"
        ) from None
    _work_in_place(builder)
    name = graph.name if isinstance(graph.name, str) else ""
    net = caffe_pb2.NetParameter(name=name, layer=[draft.param for draft in builder.layers])
    return net, [(param.name, arrays) for param, arrays in builder.layers if arrays]


def _parse(path: PathLike) -> Any:
    with open_input(path) as file:
        refuse_impostor(head := file.read(HEAD_BYTES), path, "an ONNX model")
        try:
            model = onnx.ModelProto.FromString(head + file.read())
        except DecodeError:
            model = onnx.ModelProto()
    if not model.graph.output:
        hint = "Compare its size with the original's, and fetch it again."
        raise CaffeError("this file is truncated or damaged, or is not an ONNX model.", where=path, hint=hint)
    return model


def _needed(graph: Any) -> list[Any]:
    """The nodes that an output depends on."""
    wanted, nodes = {each.name for each in graph.output}, []
    for node in reversed(graph.node):
        if any(name and name in wanted for name in node.output):
            wanted.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _refuse_unknown(nodes: list[Any], where: str) -> None:
    known = {*READERS, *CONSTANTS, "Shape", "Size"}
    unknown = Counter(
        node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}" for node in nodes
    )
    if listed := ", ".join(f"{name} ({count})" for name, count in unknown.items() if name not in known):
        hint = "Export the convolutional network alone, in eval mode and float32, without its post-processing."
        raise CaffeError(f"these operators are not supported: {listed}.", where=where, hint=hint)


def _array(tensor: Any, folder: Path) -> np.ndarray:
    check_fits(math.prod(tensor.dims), f"tensor {tensor.name!r}")
    if tensor.data_location != tensor.EXTERNAL:
        return numpy_helper.to_array(tensor)
    place = {entry.key: entry.value for entry in tensor.external_data}
    path = Path(os.path.realpath(folder / place["location"]))
    if not path.is_relative_to(os.path.realpath(folder)):
        message = f"tensor {tensor.name!r} is stored in {place['location']!r}, which is outside the model's folder."
        raise CaffeError(message, hint="Keep the data file itself, and not a link to it, beside the model.")
    if not path.is_file():
        message = f"tensor {tensor.name!r} is stored in {place['location']!r}, which is missing."
        raise CaffeError(message, hint="Keep that file beside the model.")
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type).newbyteorder("<")
    with open_input(path) as file:
        file.seek(int(place.get("offset", 0)))
        content = file.read(size := math.prod(tensor.dims) * dtype.itemsize)
    if len(content) != size:
        raise CaffeError(f"tensor {tensor.name!r} takes {size:,} bytes, and {path.name} has {len(content):,} for it.")
    return np.frombuffer(content, dtype).reshape(tensor.dims)


def _attribute(attribute: Any, folder: Path) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(value, folder)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _input_shape(info: Any, given: Sequence[int] | None) -> list[int]:
    sizes = [max(0, dim.dim_value) for dim in info.type.tensor_type.shape.dim]
    if given:
        return list(given)
    if not sizes or not all(sizes[1:]):
        hint = "Give it with --input-shape 1,3,224,224, or input_shape=(1, 3, 224, 224)."
        raise CaffeError(f"the file leaves the size of input {info.name!r} open.", hint=hint)
    return [sizes[0] or 1, *sizes[1:]]


@np.errstate(all="ignore")
def _read_node(builder: NetBuilder, op: Operation, inputs: list[Any]) -> Any:
    """An input is a blob's name, an array that is known already, or None if it is left out."""
    if op.type in ("Shape", "Size"):
        shape = builder.shapes[inputs[0]] if isinstance(inputs[0], str) else inputs[0].shape
        return np.array(math.prod(shape) if op.type == "Size" else shape[op.get("start") : op.get("end")], np.int64)
    if op.type in CONSTANTS and not any(isinstance(each, str) for each in inputs):
        result = CONSTANTS[op.type](op, *inputs)
        return result if isinstance(result, list) else np.asarray(result)
    op.require(op.type in READERS, "it is supported on constants and shapes only, and not on data.")
    return READERS[op.type](builder, op, *inputs)


def _name_outputs(builder: NetBuilder, outputs: dict[str, Any]) -> None:
    """A net's outputs are its unread blobs: those that are read get a copy, and other unread ones a Silence."""
    read = {name for draft in builder.layers for name in draft.param.bottom}
    inputs = {draft.param.top[0] for draft in builder.layers if draft.param.type == "Input"}
    names: dict[str, str] = {}
    uses = Counter(value for value in outputs.values() if isinstance(value, str))
    for name, value in outputs.items():
        builder.scope = name
        blob = as_blob(builder, value)
        if blob in read or blob in inputs or uses[blob] > 1:
            read.add(blob)
            blob = builder.affine(blob)
        names[blob] = name
    if unread := [name for name in builder.shapes if name not in read and name not in names]:
        builder.scope = "unused"
        builder.add("Silence", *unread, tops=0)
    builder.rename(names)


def _work_in_place(builder: NetBuilder) -> None:
    """As Caffe nets are written, which is also the form that fuses."""
    readers = Counter(name for draft in builder.layers for name in draft.param.bottom)
    makers = {name: draft.param.type for draft in builder.layers for name in draft.param.top}
    names: dict[str, str] = {}
    for param, _ in builder.layers:
        if param.type in _IN_PLACE and len(param.bottom) == 1:
            x, y = param.bottom[0], param.top[0]
            if readers[x] == 1 and readers[y] and makers[x] in _OVERWRITABLE:
                names[y] = names.get(x, x)
    builder.rename(names)
