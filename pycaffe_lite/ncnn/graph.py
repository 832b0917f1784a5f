"""The net that a .param is turned into. Each layer is set up as it is added, so that its shapes are known."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.layers.base import MANY
from pycaffe_lite.layers.registry import layer_class
from pycaffe_lite.ncnn.param import Line
from pycaffe_lite.ncnn.storage import Arrays
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

Reader = Callable[["Graph", Line], object]


class Rule(NamedTuple):
    read: Reader
    keys: frozenset[int]  # any other key must be zero
    inputs: tuple[int, int]
    outputs: tuple[int, int]


RULES: dict[str, Rule] = {}


def reads(
    types: str, keys: Iterable[int] = (), inputs: tuple[int, int] = (1, 1), outputs: tuple[int, int] = (1, 1)
) -> Callable[[Reader], Reader]:
    """Enters a function in the table, for ncnn's layer types named. Keys 30 and 31 are hints, on any layer."""

    def enter(read: Reader) -> Reader:
        RULES.update(dict.fromkeys(types.split(), Rule(read, frozenset([*keys, 30, 31]), inputs, outputs)))
        return read

    return enter


SEVERAL = 1, MANY


class Graph:
    """Steps on the way to a line's result come from `step`, and the result from `finish`."""

    def __init__(self, lines: list[Line], arrays: Arrays, input_shapes: dict[str, Shape]) -> None:
        self.arrays, self.input_shapes, self.line = arrays, input_shapes, lines[0]
        self.net = caffe_pb2.NetParameter()
        self.weights: list[tuple[str, list[np.ndarray]]] = []
        self.constants: set[str] = set()  # blobs whose batch is always 1
        self.quantized: set[str] = set()
        self._blobs: dict[str, Blob] = {}
        self._blob_names = Names(name for line in lines for name in line.outputs)
        self._layer_names = Names(line.name for line in lines)
        self._named: set[str] = set()

    def read(self, line: Line) -> None:
        self.line = line
        for name in line.inputs:
            line.require(name in self._blobs, f"no earlier layer writes its input {name!r}.")
        line.require(len(set(line.outputs) - self._blobs.keys()) == len(line.outputs), "an output's name is taken.")
        RULES[line.type].read(self, line)

    def shape(self, name: str = "") -> Shape:
        """Without the batch axis, as ncnn has it. By default, that of the line's first input."""
        return self._blobs[name or self.line.inputs[0]].shape[1:]

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Ours for one of ncnn's."""
        rank = len(self.shape()) if rank is None else rank
        self.line.require(-rank <= axis < rank, f"there is no axis {axis} among {rank}.")
        return axis % rank + 1

    def add(self, kind: str, bottoms: Sequence[str], tops: Sequence[str], *arrays: np.ndarray, **fields: Any) -> str:
        """The line's name goes to the first layer that writes its output, or that has weights."""
        line = self.line
        if line.name not in self._named and (arrays or tops[0] in line.outputs) and kind != "Parameter":
            self._named.add(name := line.name)
        else:
            name = self._layer_names.fresh(f"{line.name}/{kind.lower()}")
        try:
            param = self.net.layer.add(name=name, type=kind, bottom=bottoms, top=tops, origin=line.origin, **fields)
        except ValueError as error:
            raise line.error(f"a setting is negative or too large ({error}).") from None
        layer = layer_class(param)(param, caffe_pb2.TEST)
        bottom, top = [self._blobs[each] for each in bottoms], [Blob(each) for each in tops]
        with layer:
            layer.setup(bottom, top)
            layer.reshape(bottom, top)
        for blob, array in zip(layer.blobs, arrays):
            fits = array.size == blob.count
            line.require(fits, f"it has {array.size:,} weights, but {bottom[0] if bottom else ''} needs {blob.shape}.")
        if arrays:
            self.weights.append((name, [array.reshape(blob.shape) for blob, array in zip(layer.blobs, arrays)]))
        self._blobs.update(zip(tops, top))
        if kind != "Input" and self.constants.issuperset(bottoms):
            self.constants.update(tops)
        if kind in _KEEP_WHOLE_NUMBERS and self.quantized.issuperset(bottoms):
            self.quantized.update(tops)
        return tops[0]

    def fresh(self, part: str) -> str:
        """A name for a blob on the way to the line's result."""
        return self._blob_names.fresh(f"{self.line.name}/{part}")

    def step(self, kind: str, bottoms: str | Sequence[str], *arrays: np.ndarray, **fields: Any) -> str:
        top = self.fresh(kind.lower())
        return self.add(kind, [bottoms] if isinstance(bottoms, str) else bottoms, [top], *arrays, **fields)

    def finish(self, kind: str, bottoms: str | Sequence[str], *arrays: np.ndarray, **fields: Any) -> str:
        return self.add(kind, [bottoms] if isinstance(bottoms, str) else bottoms, self.line.outputs, *arrays, **fields)

    def then(self, kind: str, *arrays: np.ndarray, **fields: Any) -> str:
        """Works in place on the result."""
        return self.finish(kind, self.line.outputs, *arrays, **fields)

    def same(self, kind: str, *arrays: np.ndarray, **fields: Any) -> str:
        """One layer for the whole line."""
        return self.finish(kind, self.line.inputs, *arrays, **fields)

    def constant(self, array: np.ndarray, is_result: bool = False) -> str:
        fields = {"parameter_param": {"shape": {"dim": [1, *array.shape]}}, "param": [{"lr_mult": 0}]}
        return (self.finish if is_result else self.step)("Parameter", [], array, **fields)

    def raw(self, count: int) -> np.ndarray:
        return self.arrays.raw(self.line, count)

    def tagged(self, count: int, allow_int8: bool = False) -> np.ndarray:
        return self.arrays.tagged(self.line, count, allow_int8)


_KEEP_WHOLE_NUMBERS = "Split", "ReLU", "Pad", "Flatten", "Reshape"


def reshaped(*sizes: int, axis: int = 1, count: int = -1) -> dict[str, Any]:
    """A Reshape's fields. By default it replaces all but the batch axis."""
    return {"reshape_param": {"shape": {"dim": sizes}, "axis": axis, "num_axes": count}}


def permuted(*order: int) -> dict[str, Any]:
    return {"permute_param": {"order": order}}
