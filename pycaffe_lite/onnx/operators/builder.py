"""The table of operators' readers, and the builder that they add layers to."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycaffe_lite.interchange.builder import NetBuilder
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.onnx.operators.operation import Operand
from pycaffe_lite.tensor import Shape

# (builder, operation, *operands) -> the result, or a list of several. An operand that is left out is None, and
# a sequence of tensors is a tuple.
Reader = Callable[..., Operand | Sequence[Operand]]
READERS: dict[str, Reader] = {}
Function = TypeVar("Function", bound=Reader)

END = 1 << 62  # past the end of any axis


def reads(*operators: str) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        READERS.update(dict.fromkeys(operators, function))
        return function

    return add


def reshape_dims(changes: Sequence[tuple[Shape, Shape]]) -> list[int]:
    """The dims of a Reshape layer that turns each old shape into its new one. It is valid with at most one -1."""
    dims = []
    for axis, sizes in enumerate(zip(*(new for _, new in changes))):
        if len(set(sizes)) == 1 and sizes[0]:
            dims.append(sizes[0])
        else:
            dims.append(0 if all(old[axis : axis + 1] == (new[axis],) for old, new in changes) else -1)
    return dims


class Levels(NamedTuple):
    """What a blob of 8-bit integers stands for."""

    source: str  # the values before rounding
    values: str  # and after
    grid: Grid


class Builder(NetBuilder):
    """Its methods take constants wherever they take blobs."""

    def __init__(self, blob_names: Sequence[str] = ()) -> None:
        super().__init__(blob_names=blob_names)
        self._reshaped_from: dict[str, str] = {}
        self.expanded_from: dict[str, Operand] = {}  # Expand is needless before an operator that broadcasts
        self.grids: dict[str, Grid] = {}  # of the blobs whose values are rounded
        self.levels: dict[str, Levels] = {}
        self.has_lists = False  # some length follows the data
        self.extra_rows = 0  # added to the lengths that follow the data, to see what depends on them

    def shape(self, x: Operand) -> Shape:
        return self.shapes[x] if isinstance(x, str) else x.shape

    def blob(self, x: Operand) -> str:
        if isinstance(x, str):
            return x
        return self.frozen(super().add("Parameter", arrays=[x], parameter={"shape": {"dim": x.shape}}))

    def add(self, kind: str, *bottoms: Operand, **settings: Any) -> Any:
        return super().add(kind, *map(self.blob, bottoms), **settings)

    def affine(self, x: Operand, scale: float = 1, shift: float = 0, power: float = 1) -> str:
        return super().affine(self.blob(x), scale, shift, power)

    def reshape(self, x: Operand, shape: Sequence[int]) -> str:
        """Always a layer, for the present sizes. `sizes.py` later opens those that vary, and drops needless ones."""
        if not isinstance(x, str):
            return self.blob(x.reshape(shape))
        x = self._reshaped_from.get(x, x)
        y = self.add("Reshape", x, reshape={"shape": {"dim": reshape_dims([(self.shapes[x], tuple(shape))])}})
        self._reshaped_from[y] = x
        return y

    def permute(self, x: Operand, order: Sequence[int]) -> str:
        return self.add("Permute", x, permute={"order": order})

    def cut(self, x: Operand, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.add(
            "Cut", x, cut={"axis": [axis], "start": [start], "end": [end], "step": [step] if step != 1 else []}
        )

    def reverse(self, x: Operand, axis: int) -> str:
        return self.cut(x, axis, -1, -END, -1)

    def concat(self, xs: Sequence[Operand], axis: int) -> str:
        return self.blob(xs[0]) if len(xs) == 1 else self.add("Concat", *xs, concat={"axis": axis})

    def function(self, name: str, x: Operand) -> str:
        return self.add("Function", x, function={"name": name})

    def compare(self, name: str, a: Operand, b: Operand | float) -> str:
        if isinstance(b, str) or (isinstance(b, np.ndarray) and b.ndim):
            return self.add("Compare", a, b, compare={"operation": name})
        return self.add("Compare", a, compare={"operation": name, "scalar": float(b)})

    def scale(self, x: Operand, gain: np.ndarray, bias: np.ndarray | None, axis: int = 1) -> str:
        settings: dict[str, int] = {"bias_term": bias is not None}
        if (axis, gain.ndim) != (1, 1):
            settings |= {"axis": axis, "num_axes": gain.ndim}
        return self.add("Scale", x, arrays=given(gain, bias), scale=settings)


def given(*arrays: np.ndarray | None) -> list[np.ndarray]:
    return [each for each in arrays if each is not None]
