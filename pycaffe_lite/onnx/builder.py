"""An ONNX graph under construction, and what the functions that write layers need to know about blobs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from pycaffe_lite.blob import Blob
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.elementwise import Placed
from pycaffe_lite.tensor import Shape

OPSET, IR_VERSION = 17, 8

Kind_co = TypeVar("Kind_co", bound=Layer, covariant=True)


class Node(Placed, Protocol[Kind_co]):
    """One of the net's nodes, whose layer is of the class that a function writes."""

    @property
    def layer(self) -> Kind_co: ...


# (graph, the net's node, its bottoms' values) -> its top's value, or a list of them
Writer = Callable[..., str | Sequence[str]]
WRITERS: dict[str, Writer] = {}
Function = TypeVar("Function", bound=Writer)


def writes(*types: str) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        WRITERS.update(dict.fromkeys(types, function))
        return function

    return add


class Graph:
    """`graph.Add(x, 1.0)` adds a node and returns its output's name. An input that is no name becomes a constant."""

    def __init__(self, names: Names, batch: int, doubled: dict[Blob, Shape]) -> None:
        self.names, self.batch = names, batch
        self.doubled = doubled  # each blob's shape at twice the batch
        self.grids: dict[Blob, Grid] = {}  # of the blobs whose values are rounded
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = ""

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: Blob | ArrayLike, outputs: int | None = None, **attributes: Any) -> str | list[str]:
            results = [self.names.fresh(f"{self.scope}/{operator}") for _ in range(outputs or 1)]
            operands = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            # An empty list, such as a scalar's axes, has no type in ONNX, and is the default.
            given: dict[str, Any] = {
                name: value for name, value in attributes.items() if not isinstance(value, list) or value
            }
            self.nodes.append(helper.make_node(operator, operands, results, results[0], **given))
            return results if outputs else results[0]

        return add

    def constant(self, value: Blob | ArrayLike, dtype: type[np.generic] | None = None) -> str:
        """Without a `dtype`, whole numbers become int64, and others float32."""
        array = value.read() if isinstance(value, Blob) else np.asarray(value)
        is_whole = array.dtype.kind in "iu" or (not array.size and array.dtype != np.float32)
        dtype = dtype or (np.int64 if is_whole else np.float32)
        name = self.names.fresh(value.name if isinstance(value, Blob) else f"{self.scope}/constant")
        self.constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name

    @contextlib.contextmanager
    def body(self, count: int) -> Iterator[tuple[GraphProto, list[str], list[str]]]:
        """Nodes added meanwhile go into a subgraph. Yields it, its `count` inputs, and a list for its outputs."""
        inputs, outputs = [self.names.fresh(f"{self.scope}/step") for _ in range(count)], list[str]()
        body, first = helper.make_graph([], self.scope, [], []), len(self.nodes)
        yield body, inputs, outputs
        body.node.extend(self.nodes[first:])
        del self.nodes[first:]
        for field, names in (body.input, inputs), (body.output, outputs):
            field.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)

    def sizes(self, blob: Blob) -> list[int]:
        """The blob's shape, with -1 where it follows the batch."""
        return [size if size == other else -1 for size, other in zip(blob.shape, self.doubled[blob])]

    def shaped_as(self, x: str, blob: Blob) -> str:
        return self.Reshape(x, self.sizes(blob))

    def affine(self, x: str, gain: np.ndarray | float, bias: np.ndarray | float = 0) -> str:
        x = self.Mul(x, np.float32(gain)) if np.any(gain != 1) else x
        return self.Add(x, np.float32(bias)) if np.any(bias != 0) else x

    def floats(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.FLOAT)

    def integers(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.INT64)

    def cut(self, x: str, axis: int, start: int, end: int) -> str:
        return self.Slice(x, [start], [end], [axis])

    def pad_image(self, x: str, before: Sequence[int], after: Sequence[int], value: float = 0) -> str:
        return self.Pad(x, [0, 0, *before, 0, 0, *after], np.float32(value))
