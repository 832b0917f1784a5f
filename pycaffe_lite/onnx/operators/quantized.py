"""Quantised operators, in the QDQ form and the QLinear form.

A tensor of 8-bit integers is a blob like any other, made from the rounded values that it stands for. The operators
here go back to those values, so the layers that make the integers are left unread and are dropped.
"""

import numpy as np

from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.onnx.operators.builder import READERS, Builder, Levels, reads
from pycaffe_lite.onnx.operators.constants import CONSTANTS
from pycaffe_lite.onnx.operators.operation import MICROSOFT, Operand, Operation

BYTES = "uint8", "int8"
_MOVERS = {"Concat", "Flatten", "Identity", "MaxPool", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}


def _require_type(op: Operation, dtype: np.dtype, *names: str) -> None:
    op.require(dtype.name in names, f"quantisation with type {dtype.name} is not supported.")


def _parameters(op: Operation, scale: Operand, zero: Operand | None) -> tuple[np.ndarray, np.ndarray]:
    op.require(not op.get("block_size"), "blocked quantisation is not supported.")
    op.require(op.get("precision", 0) in (0, 1), "a precision other than float32 is not supported.")
    scale = op.known(scale, "scale")
    _require_type(op, scale.dtype, "float32")
    return scale, np.zeros((), np.int64) if zero is None else op.known(zero, "zero point").astype(np.int64)


def _along(op: Operation, x: np.ndarray, axis: int, scale: Operand, zero: Operand | None) -> list[np.ndarray]:
    """The scale and the zero point of a constant, with as many axes as it has."""
    parameters = _parameters(op, scale, zero)
    op.require(all(each.ndim <= 1 for each in parameters), "it takes one scale, or a row of them.")
    return [each.reshape([-1 if axis in (i, i - x.ndim) else 1 for i in range(x.ndim)]) for each in parameters]


def _quantize_constant(op: Operation, x: np.ndarray, scale: np.ndarray, zero: np.ndarray | None = None) -> np.ndarray:
    _require_type(op, dtype := op.result_type(), *BYTES)
    scale, zero = _along(op, x, op.get("axis", 1), scale, zero)
    return (np.rint(x / scale) + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _dequantize_constant(op: Operation, x: np.ndarray, scale: Operand, zero: Operand | None = None) -> np.ndarray:
    _require_type(op, x.dtype, *BYTES, "int32")
    op.require(op.get("output_dtype", 0) in (0, 1), "an output other than float32 is not supported.")
    scale, zero = _along(op, x, op.get("axis", 1), scale, zero)
    return (x - zero).astype(np.float32) * scale


CONSTANTS.update(QuantizeLinear=_quantize_constant, DequantizeLinear=_dequantize_constant)


def weight_steps(op: Operation, x: np.ndarray, scale: Operand, zero: Operand | None = None) -> np.ndarray | None:
    """The scales of a dequantised constant, with as many axes as it has, if its values are signed bytes times those."""
    scale, zero = _along(op, x, op.get("axis", 1), scale, zero)
    return scale if x.dtype.name in BYTES and (zero + _to_unsigned(x.dtype) == 128).all() else None


def _to_unsigned(dtype: np.dtype) -> int:
    """What to add to an integer of this type, for its level."""
    return 128 if dtype.kind == "i" else 0


def _grid(op: Operation, dtype: np.dtype, scale: Operand, zero: Operand | None) -> Grid:
    _require_type(op, dtype, *BYTES)
    scale, zero = _parameters(op, scale, zero)
    op.require(scale.size == zero.size == 1, "a scale for each channel is supported for weights, and not for data.")
    return Grid(scale.item(), zero.item() + _to_unsigned(dtype))


def _rounded(s: Builder, x: str, grid: Grid) -> str:
    old = s.grids.get(x)
    if old and (old.step, old.zero) == (grid.step, grid.zero) and grid.low <= old.low and old.high <= grid.high:
        return x
    settings = {"scale": grid.step, "zero_point": grid.zero}
    if (grid.low, grid.high) != (0, 255):
        settings |= {"lowest": grid.low, "highest": grid.high}
    y = s.add("FakeQuantize", x, fake_quantize=settings)
    s.grids[y] = grid
    return y


def _quantize(s: Builder, x: str, grid: Grid, dtype: np.dtype) -> str:
    values = _rounded(s, x, grid)
    y = s.function("ROUND", s.affine(values, 1 / grid.step, grid.zero - _to_unsigned(dtype)))
    s.levels[y] = Levels(x, values, grid)
    return y


def _dequantize(
    s: Builder, op: Operation, dtype: np.dtype, x: Operand, scale: Operand, zero: Operand | None
) -> Operand:
    if not isinstance(x, str):
        return _dequantize_constant(op, x, scale, zero)
    grid, levels = _grid(op, dtype, scale, zero), s.levels.get(x)
    if levels and (levels.grid.step, levels.grid.zero) == (grid.step, grid.zero):
        return levels.values
    return _rounded(s, s.affine(x, grid.step, grid.step * (_to_unsigned(dtype) - grid.zero)), grid)


@reads("QuantizeLinear")
def quantize(s: Builder, op: Operation, x: Operand, scale: Operand, zero: Operand | None = None) -> str:
    return _quantize(s, s.blob(x), _grid(op, op.result_type(), scale, zero), op.result_type())


@reads("DequantizeLinear")
def dequantize(s: Builder, op: Operation, x: Operand, scale: Operand, zero: Operand | None = None) -> Operand:
    _require_type(op, op.result_type(), "float32")
    return _dequantize(s, op, op.types[0], x, scale, zero)


def read_keeping_grids(s: Builder, op: Operation, operands: list) -> list:
    """Reads any operator. Values that are only moved stay on their grid, and integers move as the values they mean."""
    count = len(operands) if op.type == "Concat" else 1
    blobs = [each if isinstance(each, str) else "" for each in operands[:count]]
    levels = [s.levels[name] for name in blobs if name in s.levels]
    if len(levels) == count and len({each.grid for each in levels}) == 1:
        if op.type in _MOVERS:
            moved = read_keeping_grids(s, op, [*(each.values for each in levels), *operands[count:]])
            return [_quantize(s, each, levels[0].grid, op.types[0]) for each in moved]
        if op.type == "Clip" and (grid := _clipped(op, levels[0].grid, *operands[1:])):
            return [_quantize(s, levels[0].source, grid, op.types[0])]
    result = READERS[op.type](s, op, *operands)
    results: list = result if isinstance(result, list) else [result]
    if op.type in _MOVERS and len({s.grids.get(name) for name in blobs}) == 1 and blobs[0] in s.grids:
        s.grids.update(dict.fromkeys(results, s.grids[blobs[0]]))
    return results


def _clipped(op: Operation, grid: Grid, low: Operand | None = None, high: Operand | None = None) -> Grid | None:
    if isinstance(low, str) or isinstance(high, str):
        return None
    shift = _to_unsigned(op.types[0])
    least = max(grid.low, op.number("min", low, -np.inf) + shift)
    most = min(grid.high, op.number("max", high, np.inf) + shift)
    return grid._replace(low=least, high=most) if least <= grid.zero <= most else None


class _QLinear:
    """An operator that is a float one between a DequantizeLinear for each operand and a QuantizeLinear."""

    def __init__(self, s: Builder, op: Operation, operands: tuple[Operand | None, ...]) -> None:
        self.builder, self.op, self.operands = s, op, dict(enumerate(operands))
        self.weight_steps: np.ndarray | None = None

    def _take(self, first: int, count: int) -> list:
        return [self.operands.get(i) for i in range(first, first + count)]

    def input(self, first: int) -> Operand:
        """The operand at this index, by the scale and the zero point that follow it."""
        x, scale, zero = self._take(first, 3)
        self.op.require(np.size(scale) == np.size(zero) == 1, "only weights can have more than one scale.")
        return _dequantize(self.builder, self.op, self.op.types[first], x, scale, zero)

    def weights(self, axis: int) -> Operand:
        """A product's second factor, whose outputs lie along `axis`."""
        if isinstance(self.operands[3], str):
            return self.input(3)
        op = self.op._replace(attributes={"axis": axis})
        self.weight_steps = weight_steps(op, *self._take(3, 3))
        return _dequantize_constant(op, *self._take(3, 3))

    def bias(self, index: int) -> np.ndarray | None:
        """It counts steps of the product's sums."""
        if (bias := self.operands.get(index)) is None:
            return None
        _, x_scale, _, _, weight_scale = self._take(0, 5)
        return self.op.known(bias, "bias").astype(np.float32) * (np.ravel(x_scale) * np.ravel(weight_scale))

    def run(self, name: str, *inputs: Operand | None) -> str:
        floats = (np.dtype(np.float32),) * len(inputs)
        op = self.op._replace(type=name, types=floats, weight_steps=self.weight_steps)
        return self.builder.blob(read_keeping_grids(self.builder, op, list(inputs))[0])

    def output(self, y: str, first: int) -> str:
        dtype = self.op.result_type()
        return _quantize(self.builder, y, _grid(self.op, dtype, *self._take(first, 2)), dtype)


@reads("QLinearConv")
def convolution(s: Builder, op: Operation, *operands: Operand | None) -> str:
    node = _QLinear(s, op, operands)
    return node.output(node.run("Conv", node.input(0), node.weights(axis=0), node.bias(8)), 6)


@reads("QLinearMatMul")
def mat_mul(s: Builder, op: Operation, *operands: Operand | None) -> str:
    node = _QLinear(s, op, operands)
    return node.output(node.run("MatMul", node.input(0), node.weights(axis=-1)), 6)


@reads(f"{MICROSOFT}QGemm")
def gemm(s: Builder, op: Operation, *operands: Operand | None) -> str:
    """Its alpha scales the bias too, and without a scale for its output it gives floats."""
    node = _QLinear(s, op._replace(attributes=op.attributes | {"beta": op.get("alpha", 1)}), operands)
    y = node.run("Gemm", node.input(0), node.weights(0 if op.get("transB") else 1), node.bias(6))
    return y if node.operands.get(7) is None else node.output(y, 7)


def _float_name(op: Operation) -> str:
    return op.type.removeprefix(f"{MICROSOFT}QLinear")


@reads(f"{MICROSOFT}QLinearAdd", f"{MICROSOFT}QLinearMul")
def binary(s: Builder, op: Operation, *operands: Operand | None) -> str:
    node = _QLinear(s, op, operands)
    return node.output(node.run(_float_name(op), node.input(0), node.input(3)), 6)


@reads(
    *(f"{MICROSOFT}QLinear{name}" for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"))
)
def unary(s: Builder, op: Operation, *operands: Operand | None) -> str:
    op.require_defaults(channels_last=0)
    node = _QLinear(s, op._replace(opset=op.get("opset", op.opset)), operands)
    return node.output(node.run(_float_name(op), node.input(0)), 3)


@reads(f"{MICROSOFT}QLinearConcat")
def concat(s: Builder, op: Operation, *operands: Operand | None) -> str:
    node = _QLinear(s, op, operands)
    return node.output(node.run("Concat", *map(node.input, range(2, len(operands), 3))), 0)
