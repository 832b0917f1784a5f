"""One ONNX node's type and attributes, and the rules that hold for constants and data alike."""

import math
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.tensor import Shape

MOST_NUMBERS = 1024  # sizes, axes or indices in one operand


class Operation(NamedTuple):
    type: str
    attributes: dict[str, Any]
    outputs: int
    opset: int

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise CaffeError(message)

    def known(self, value: Any, what: str) -> Any:
        self.require(not isinstance(value, str), f"its {what} must be constant, and cannot depend on the data.")
        return value

    def numbers(self, name: str, value: Any = None) -> list[Any]:
        """What older opsets give as an attribute, and newer ones as an input. Empty if it is neither."""
        value = self.get(name, []) if value is None else self.known(value, name)
        self.require(np.size(value) <= MOST_NUMBERS, f"it has more than {MOST_NUMBERS:,} values of {name}.")
        return np.ravel(value).tolist()

    def new_shape(self, old: Shape, operand: Any = None) -> list[int]:
        """For Reshape, Flatten, Squeeze and Unsqueeze."""
        if self.type == "Flatten":
            return [math.prod(old[: self.get("axis", 1)]), math.prod(old[self.get("axis", 1) :])]
        if self.type == "Reshape":
            sizes = self.numbers("shape", operand)
            sizes = sizes if self.get("allowzero") else [size or old[i] for i, size in enumerate(sizes)]
            return [math.prod(old) // -math.prod(sizes) if size == -1 else size for size in sizes]
        axes, stand_in = tuple(self.numbers("axes", operand)), np.broadcast_to(0, old)
        return list(
            (stand_in.squeeze(axes or None) if self.type == "Squeeze" else np.expand_dims(stand_in, axes)).shape
        )

    def cuts(self, *operands: Any) -> list[tuple[int, ...]]:
        """For Slice: each axis, with its start, end and step."""
        names = "starts", "ends", "axes", "steps"
        starts, ends, axes, steps = map(self.numbers, names, [*operands, *[None] * 4])
        return list(zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True))

    def split_points(self, size: int, operand: Any = None) -> list[int]:
        sizes = self.numbers("split", operand) or [-(-size // self.outputs)] * self.outputs
        return np.cumsum(sizes[:-1]).tolist()
