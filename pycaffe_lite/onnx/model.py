"""An ONNX file's nodes, weights and inputs."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, inliner, numpy_helper

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import open_input
from pycaffe_lite.formats.wire import map_file
from pycaffe_lite.interchange.cutting import needed_layers
from pycaffe_lite.onnx.operators.builder import READERS
from pycaffe_lite.onnx.operators.constants import CONSTANTS
from pycaffe_lite.onnx.operators.operation import Operation
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import check_fits

OLDEST_OPSET = 7  # from which operands broadcast as in NumPy
MOST_INLINED = 1 << 18  # nodes: functions that call each other twice over can stand for any number
_OWN_DOMAINS = "", "ai.onnx"
# What operands of the wrong number, type or shape raise.
MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Node(NamedTuple):
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    operation: Operation


class Graph(NamedTuple):
    weights: dict[str, np.ndarray]
    nodes: list[Node]  # those that an output depends on
    outputs: list[str]


class Input(NamedTuple):
    name: str
    type: np.dtype
    sizes: list[int | str] | None  # an open size has a name, which may be empty. None if even the rank is open.


class Model:
    """With `outputs`, the graph ends at those tensors. `ends` are the file's own outputs."""

    def __init__(self, path: PathLike, outputs: Sequence[str] = ()) -> None:
        self.where, self._folder = os.fspath(path).encode(errors="backslashreplace").decode(), Path(path).parent
        model = _parse(path)
        self.name = model.graph.name if isinstance(model.graph.name, str) else ""
        self._producer = model.producer_name
        self._opset = max((each.version for each in model.opset_import if each.domain in _OWN_DOMAINS), default=0)
        try:
            graph = (_inlined(model) if model.functions else model).graph
            self.ends = {each.name for each in graph.output}
            if outputs:
                _end_at(graph, outputs)
            _refuse_unknown(graph)
            if self._opset < OLDEST_OPSET:
                raise CaffeError(f"its opset is {self._opset}.", hint=f"Export it with opset {OLDEST_OPSET} or later.")
            self.graph = self._graph(graph)
            self.inputs = _inputs(each for each in graph.input if each.name not in self.graph.weights)
        except CaffeError as error:
            error.where = self.where
            raise
        except (*MISFITS, RuntimeError, onnx.checker.ValidationError) as error:
            raise CaffeError(f"this is not valid ONNX ({type(error).__name__}: {error}).", where=self.where) from None

    def _graph(self, graph: onnx.GraphProto) -> Graph:
        weights = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        weights |= {tensor.values.name: self._dense(tensor) for tensor in graph.sparse_initializer}
        if not all(isinstance(each.name, str) for each in (*graph.input, *graph.output)):
            raise CaffeError("this is not valid ONNX: the name of an input or an output is not UTF-8.")
        return Graph(weights, [self._node(node) for node in _needed(graph)], [each.name for each in graph.output])

    def _node(self, node: onnx.NodeProto) -> Node:
        attributes = {each.name: self._attribute(each) for each in node.attribute}
        operation = Operation(_operator(node), attributes, len(node.output), self._opset, self._producer)
        return Node(node.name or next(filter(None, node.output)), tuple(node.input), tuple(node.output), operation)

    def _attribute(self, attribute: onnx.AttributeProto) -> object:
        match helper.get_attribute_value(attribute):
            case onnx.TensorProto() as tensor:
                return self._array(tensor)
            case onnx.SparseTensorProto() as tensor:
                return self._dense(tensor)
            case onnx.GraphProto() as graph:
                return self._graph(graph)
            case bytes() as text:
                return text.decode(errors="replace")
            case value:
                return value

    def _dense(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        check_fits(2 * math.prod(tensor.dims), f"tensor {tensor.values.name!r}")
        values, indices = self._array(tensor.values), self._array(tensor.indices)
        array = np.zeros(tensor.dims, values.dtype)
        array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = values
        return array

    def _array(self, tensor: onnx.TensorProto) -> np.ndarray:
        check_fits(math.prod(tensor.dims), f"tensor {tensor.name!r}")
        dtype = _number_type(tensor.data_type, f"tensor {tensor.name!r}")
        if tensor.data_location != tensor.EXTERNAL:
            return numpy_helper.to_array(tensor)
        place = {entry.key: entry.value for entry in tensor.external_data}
        path = Path(os.path.realpath(self._folder / place["location"]))
        stored = f"tensor {tensor.name!r} is stored in {place['location']!r}"
        if not path.is_relative_to(os.path.realpath(self._folder)):
            hint = "Keep the data file itself, and not a link to it, beside the model."
            raise CaffeError(f"{stored}, which is outside the model's folder.", hint=hint)
        if not path.is_file():
            raise CaffeError(f"{stored}, which is missing.", hint="Keep that file beside the model.")
        with open_input(path) as file:
            file.seek(int(place.get("offset", 0)))
            content = file.read(size := math.prod(tensor.dims) * dtype.itemsize)
        if len(content) != size:
            raise CaffeError(
                f"tensor {tensor.name!r} takes {size:,} bytes, and {path.name} has {len(content):,} for it."
            )
        return np.frombuffer(content, dtype.newbyteorder("<")).reshape(tensor.dims)


def _parse(path: PathLike) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(bytes(map_file(path, "an ONNX model")))
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        hint = "Compare its size with the original's, and fetch it again."
        raise CaffeError("this file is truncated or damaged, or is not an ONNX model.", where=path, hint=hint)
    return model


def _with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and those in its branches."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner_nodes(inner)


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    uncounted = {(each.domain, each.name, each.overload): each.node for each in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def count(nodes: Iterable[onnx.NodeProto]) -> int:
        keys = [(each.domain, each.op_type, each.overload) for node in nodes for each in _with_inner_nodes(node)]
        for key in keys:
            if key in uncounted:  # the inliner refuses a function that calls itself
                sizes[key] = 1 + count(uncounted.pop(key))
        return sum(sizes.get(key, 1) for key in keys)

    if count(model.graph.node) > MOST_INLINED:
        raise CaffeError(f"its functions unfold into more than the limit of {MOST_INLINED:,} nodes.")
    return inliner.inline_local_functions(model)


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    wanted, nodes = {each.name for each in graph.output}, []
    for node in reversed(graph.node):
        if any(name and name in wanted for name in node.output):
            wanted.update(name for each in _with_inner_nodes(node) for name in each.input)
            nodes.append(node)
    return nodes[::-1]


def _end_at(graph: onnx.GraphProto, outputs: Sequence[str]) -> None:
    """Inputs that are no longer read go too, since their sizes may be open. The first stays, for `input_shape`."""
    inputs = [each.name for each in graph.input]
    needed_layers([("", [], inputs), *((node.name, node.input, node.output) for node in graph.node)], outputs)
    for name in set(inputs).intersection(outputs):
        raise CaffeError(f"{name!r} is an input, so nothing would be left.", hint="Name a tensor that a node makes.")
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    read = {name for node in _needed(graph) for each in _with_inner_nodes(node) for name in each.input}
    for index in reversed(range(1, len(inputs))):
        if inputs[index] not in read:
            del graph.input[index]


def _operator(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _OWN_DOMAINS else f"{node.domain}.{node.op_type}"


def _refuse_unknown(graph: onnx.GraphProto) -> None:
    known = {*READERS, *CONSTANTS, "Shape", "Size", "If"}
    used = Counter(map(_operator, _needed(graph)))
    if listed := ", ".join(f"{name} ({count})" for name, count in used.items() if name not in known):
        hint = "Export the network alone, in eval mode and float32, without its post-processing."
        raise CaffeError(f"these operators are not supported: {listed}.", hint=hint)


def _number_type(code: int, what: str) -> np.dtype:
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind in "Oc":
        raise CaffeError(f"{what} holds strings or complex numbers, which are not supported.")
    return dtype


def _inputs(infos: Iterable[onnx.ValueInfoProto]) -> list[Input]:
    inputs: dict[str, Input] = {}
    for each in map(_input, infos):
        if inputs.setdefault(each.name, each) != each:
            raise CaffeError(f"this is not valid ONNX: two different inputs are named {each.name!r}.")
    return list(inputs.values())


def _input(info: onnx.ValueInfoProto) -> Input:
    if not info.type.HasField("tensor_type"):
        raise CaffeError(f"input {info.name!r} is not a tensor, and only those are supported.")
    tensor = info.type.tensor_type
    sizes: list[int | str] = [dim.dim_value if dim.dim_value > 0 else dim.dim_param for dim in tensor.shape.dim]
    dtype = _number_type(tensor.elem_type or onnx.TensorProto.FLOAT, f"input {info.name!r}")
    return Input(info.name, dtype, sizes if tensor.HasField("shape") else None)
