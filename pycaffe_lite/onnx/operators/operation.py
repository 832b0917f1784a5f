"""One ONNX node's type and attributes, and the rules that hold for constants and data alike."""

import math
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.tensor import Shape

Operand = str | np.ndarray  # a blob's name, or values that are known while the model is read

MOST_NUMBERS = 1024  # sizes or axes in one operand
COMPARISONS = "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"
MICROSOFT = "com.microsoft."  # the domain of ONNX Runtime's own operators
_GIVE_BOOLEANS = {*COMPARISONS, "IsNaN", "IsInf"}
_GIVE_INDICES = {"ArgMax", "ArgMin", "NonMaxSuppression"}
# The operand whose type the result has, where that is not the first.
_TYPED_BY = {
    "Where": 1, "CastLike": 1, "DequantizeLinear": 1, "QuantizeLinear": 2, "QLinearConv": 7, "QLinearMatMul": 7,
    f"{MICROSOFT}QLinearConcat": 1, f"{MICROSOFT}QGemm": 8,
}  # fmt: skip


class Operation(NamedTuple):
    type: str
    attributes: dict[str, Any]
    outputs: int
    opset: int
    producer: str  # the program that wrote the file
    types: tuple[np.dtype, ...] = ()  # the operands', though every blob holds float32
    weight_steps: np.ndarray | None = None  # if the second operand is signed bytes times these, which have its axes

    def get(self, name: str, default: object = None) -> Any:
        return self.attributes.get(name, default)

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise CaffeError(message)

    def require_defaults(self, **defaults: object) -> None:
        for name, default in defaults.items():
            self.require(self.get(name, default) == default, f"{name} {self.get(name)!r} is not supported.")

    def choice(self, name: str, default: str, meanings: dict[str, str]) -> str:
        """What an attribute that is one of several words stands for."""
        word = self.get(name, default)
        self.require(word in meanings, f"{name} {word!r} is not supported.")
        return meanings[word]

    def known(self, value: Operand, what: str) -> np.ndarray:
        if isinstance(value, str):
            raise CaffeError(f"its {what} must be constant, and cannot depend on the data.")
        return value

    def numbers(self, name: str, value: Operand | None = None) -> list[Any]:
        """What older opsets give as an attribute, and newer ones as an input. Empty if it is neither."""
        given = self.get(name, []) if value is None else self.known(value, name)
        self.require(np.size(given) <= MOST_NUMBERS, f"it has more than {MOST_NUMBERS:,} values of {name}.")
        return np.ravel(given).tolist()

    def number(self, name: str, value: Operand | None, default: float) -> float:
        return (self.numbers(name, value) or [default])[0]

    def axis(self, rank: int, default: int | None = None) -> int:
        """The attribute `axis`, counted from the front."""
        axis = self.get("axis", default)
        self.require(-rank <= axis < rank, f"its input has no axis {axis}.")
        return axis % rank

    def result_type(self, output: int = 0) -> np.dtype:
        if self.type in _GIVE_BOOLEANS:
            return np.dtype(bool)
        if self.type in _GIVE_INDICES or (self.type, output) == ("TopK", 1):
            return np.dtype(np.int64)
        if self.type == "Cast":
            return helper.tensor_dtype_to_np_dtype(self.get("to"))
        if self.get("output_dtype"):
            return helper.tensor_dtype_to_np_dtype(self.get("output_dtype"))
        index = _TYPED_BY.get(self.type, 0)
        dtype = self.types[index] if index < len(self.types) else np.dtype(np.float32)  # as for any that is left out
        return np.dtype(np.uint8) if self.type == "QuantizeLinear" and dtype == np.float32 else dtype

    def weight_scale(self, output_axis: int, gain: float = 1) -> dict[str, list[float]] | None:
        """A product's `weight_scale_param`, if its weights are quantised with at most one scale for each output."""
        steps = self.weight_steps
        if steps is None or steps.size != steps.shape[output_axis]:
            return None
        return {"scale": (gain * steps).ravel().tolist()}

    @property
    def gives_integers(self) -> bool:
        return self.result_type().kind in "iu"

    def new_shape(self, old: Shape, operand: Operand | None = None) -> list[int]:
        """For Reshape, Flatten, Squeeze and Unsqueeze."""
        if self.type == "Flatten":
            return [math.prod(old[: self.get("axis", 1)]), math.prod(old[self.get("axis", 1) :])]
        if self.type == "Reshape":
            sizes = self.numbers("shape", operand)
            sizes = sizes if self.get("allowzero") else [size or old[i] for i, size in enumerate(sizes)]
            shape = [math.prod(old) // -math.prod(sizes) if size == -1 else size for size in sizes]
            self.require(math.prod(shape) == math.prod(old), f"shape {tuple(sizes)} does not fit its input {old}.")
            return shape
        axes, stand_in = tuple(self.numbers("axes", operand)), np.broadcast_to(0, old)
        result = stand_in.squeeze(axes or None) if self.type == "Squeeze" else np.expand_dims(stand_in, axes)
        return list(result.shape)

    def cuts(self, shape: Shape, *operands: Operand | None) -> list[tuple[int, int, int, int]]:
        """For Slice: each axis, with its start, end and step as Python takes them."""
        names = "starts", "ends", "axes", "steps"
        starts, ends, axes, steps = map(self.numbers, names, [*operands, None, None, None, None])
        cuts = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
        # Going backward, ONNX takes a start before the first element as that element, and Python as none.
        return [(axis, 0 if step < 0 and start < -shape[axis] else start, end, step) for axis, start, end, step in cuts]

    def split_points(self, size: int, operand: Operand | None = None) -> list[int]:
        sizes = self.numbers("split", operand) or [-(-size // self.outputs)] * self.outputs
        return np.cumsum(sizes[:-1]).tolist()
