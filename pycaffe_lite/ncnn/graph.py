"""The net that a .param is turned into, and the table of the functions that read its lines."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.layers.base import MANY
from pycaffe_lite.ncnn.param import Line
from pycaffe_lite.ncnn.storage import Arrays
from pycaffe_lite.tensor import Shape

Reader = Callable[["Graph", Line], None]
Fields = dict[str, object]  # of a message
SEVERAL = 1, MANY
END = 1 << 31  # of any axis
FILLER = {"type": "xavier"}  # for a graph that is loaded without its weights

_KEEP_WHOLE_NUMBERS = {"Split", "ReLU", "Pad", "Flatten", "Reshape"}
_BATCH_OF_FIRST_BOTTOM = {"Crop", "Resample", "DynamicReshape", "DynamicCut", "DynamicResample"}
# The layers that reject only shapes which ncnn could not run either.
_AS_STRICT_AS_NCNN = {
    *("Convolution", "Deconvolution", "InnerProduct", "MatMul", "Pooling", "BatchNorm", "Scale", "PReLU"),
    *("Binary", "Eltwise", "Concat", "Slice", "Reshape", "DynamicReshape", "DetectionOutput"),
}


class WrongSize(CaffeError):
    """The graph itself does not fit the input's size."""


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


class Graph:
    """Steps on the way to a line's result come from `step`, and the result from `finish`."""

    def __init__(self, lines: list[Line], arrays: Arrays, input_shapes: dict[str, Shape]) -> None:
        self.arrays, self.input_shapes, self.line = arrays, input_shapes, lines[0]
        self.builder = NetBuilder((line.name for line in lines), (name for line in lines for name in line.outputs))
        self.unbatched: set[str] = set()  # blobs whose batch is always 1: constants and prior boxes
        self.quantized: set[str] = set()  # blobs that ncnn holds as int8
        self.off_grid: set[str] = set()  # those of them that the plan does not know to be whole numbers
        self.indices = {name for line in lines if line.type == "Embed" for name in line.inputs}  # int32 in ncnn
        self._named: set[str] = set()

    def read(self, line: Line) -> None:
        self.line, self.builder.origin, known = line, line.origin, self.builder.shapes
        for name in line.inputs:
            line.require(name in known, f"no earlier layer writes its input {name!r}.")
        new_names = {name for name in line.outputs if name not in known}
        line.require(len(new_names) == len(line.outputs), "an output's name is taken.")
        RULES[line.type].read(self, line)

    def shape(self, name: str = "") -> Shape:
        """Without the batch axis, as ncnn has it. By default, that of the line's first input."""
        return self.builder.shapes[name or self.line.inputs[0]][1:]

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Ours for one of ncnn's."""
        rank = len(self.shape()) if rank is None else rank
        self.require_fit(-rank <= axis < rank, f"there is no axis {axis} among {rank}.")
        return axis % rank + 1

    def require_fit(self, condition: object, message: str) -> None:
        if not condition:
            raise WrongSize(message, where=self.line.label)

    def require_axes(self, *counts: int, name: str = "") -> None:
        wanted, shape = " or ".join(map(str, counts)), self.shape(name)
        self.line.require(len(shape) in counts, f"an input of {wanted} axes is supported, and not {shape}.")

    def add(
        self, kind: str, bottoms: str | Sequence[str], tops: Sequence[str], *arrays: np.ndarray, **fields: object
    ) -> str:
        bottoms = [bottoms] if isinstance(bottoms, str) else bottoms
        try:
            top = self.builder.add_named(kind, self._name(kind, tops, arrays), bottoms, tops, arrays, **fields)
        except CaffeError as error:
            if kind in _AS_STRICT_AS_NCNN:
                raise WrongSize(error.message, where=error.where, hint=error.hint) from None
            raise
        batched = bottoms[:1] if kind in _BATCH_OF_FIRST_BOTTOM else bottoms
        if kind == "PriorBox" or (kind != "Input" and self.unbatched.issuperset(batched)):
            self.unbatched.update(tops)
        if kind in _KEEP_WHOLE_NUMBERS and self.quantized.issuperset(bottoms):
            self.quantized.update(tops)
            if kind in ("ReLU", "Pad") or self.off_grid.issuperset(bottoms):
                self.off_grid.update(tops)
        return top

    def _name(self, kind: str, tops: Sequence[str], arrays: Sequence[np.ndarray]) -> str:
        """The line's name goes to the first layer that writes its output, or that has weights."""
        line = self.line
        if line.name not in self._named and (arrays or set(tops) & set(line.outputs)) and kind != "Parameter":
            self._named.add(line.name)
            return line.name
        return self.builder.layer_names.fresh(f"{line.name}/{kind.lower()}")

    def fresh(self, part: str) -> str:
        """A name for a blob on the way to the line's result."""
        return self.builder.blob_names.fresh(f"{self.line.name}/{part}")

    def step(self, kind: str, bottoms: str | Sequence[str], *arrays: np.ndarray, **fields: object) -> str:
        return self.add(kind, bottoms, [self.fresh(kind.lower())], *arrays, **fields)

    def finish(self, kind: str, bottoms: str | Sequence[str], *arrays: np.ndarray, **fields: object) -> str:
        return self.add(kind, bottoms, self.line.outputs, *arrays, **fields)

    def then(self, kind: str, *arrays: np.ndarray, **fields: object) -> str:
        """Works in place on the result."""
        return self.finish(kind, self.line.outputs, *arrays, **fields)

    def same(self, kind: str, *arrays: np.ndarray, **fields: object) -> str:
        """One layer for the whole line."""
        return self.finish(kind, self.line.inputs, *arrays, **fields)

    def constant(self, array: np.ndarray, is_result: bool = False) -> str:
        add = self.finish if is_result else self.step
        return add(
            "Parameter", [], array, parameter_param={"shape": {"dim": [1, *array.shape]}}, param=[{"lr_mult": 0}]
        )

    def with_one_batch(self, names: Sequence[str]) -> list[str]:
        """The blobs, with any constant among them repeated for each sample, however many there will be."""
        varying = [name for name in names if name not in self.unbatched]
        if not varying:
            return list(names)
        return [name if name in varying else self.step("BatchTile", [name, varying[0]]) for name in names]

    def raw(self, count: int) -> np.ndarray:
        return self.arrays.raw(self.line, count)

    def tagged(self, count: int, allow_int8: bool = False) -> np.ndarray:
        return self.arrays.tagged(self.line, count, allow_int8)


def reshaped(*sizes: int, axis: int = 1, count: int = -1) -> Fields:
    """A Reshape's fields. By default it replaces all but the batch axis."""
    return {"reshape_param": {"shape": {"dim": sizes}, "axis": axis, "num_axes": count}}


def permuted(*order: int) -> Fields:
    return {"permute_param": {"order": order}}


def linear(outputs: int, has_bias: bool = True) -> Fields:
    """The fields of an InnerProduct along the last axis."""
    return {"inner_product_param": {"num_output": outputs, "axis": -1, "bias_term": has_bias, "weight_filler": FILLER}}
