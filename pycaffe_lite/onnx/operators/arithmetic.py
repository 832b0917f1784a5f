"""Operators on several operands that broadcast together, and casts.

Blobs hold integers and booleans as float32, so the operators that would leave a fraction or overflow put that right.
"""

import functools
import math

import numpy as np

from pycaffe_lite.layers.indexing import LARGEST_INDEX
from pycaffe_lite.onnx.operators.builder import READERS, Builder, reads
from pycaffe_lite.onnx.operators.operation import COMPARISONS, Operand, Operation

_ELTWISE = {"ADD": "SUM", "MUL": "PROD", "MAX": "MAX"}
_PLAIN_TYPES = {np.dtype(code).type for code in "?bBhHiIlLqQefd"}
_MIRRORED = {"LESS": "GREATER", "LESS_OR_EQUAL": "GREATER_OR_EQUAL", "EQUAL": "EQUAL"}
_MIRRORED |= {second: first for first, second in _MIRRORED.items()}


def _without_repeats(constant: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes an Expand along the axes where broadcasting against `shape` does the same."""
    sizes = ((1,) * constant.ndim + shape)[len(shape) :]
    repeats = [step == 0 and own == size for step, own, size in zip(constant.strides, constant.shape, sizes)]
    if constant.ndim == len(shape) > 1 and (constant == constant[:1]).all():  # worked out for each sample alike
        repeats[0] = True
    return constant[..., *(slice(1 if repeated else None) for repeated in repeats)]


def combine(s: Builder, name: str, a: Operand, b: Operand, learns: bool = True) -> str:
    """A BinaryParameter's operation, in stock layers where there are some. With `learns`, a constant is a weight."""
    if not isinstance(a, str) and name in ("ADD", "MUL", "MAX", "MIN"):
        a, b = b, a
    if isinstance(a, str) and isinstance(b, str) and (a in s.expanded_from) != (b in s.expanded_from):
        sources = [s.expanded_from.get(each, each) for each in (a, b)]
        if np.broadcast_shapes(*map(s.shape, sources)) == np.broadcast_shapes(s.shape(a), s.shape(b)):
            return s.add("Binary", *sources, binary={"operation": name})
    if isinstance(a, str) and isinstance(b, str) and s.shape(a) == s.shape(b) and name in _ELTWISE:
        return s.add("Eltwise", a, b, eltwise={"operation": _ELTWISE[name]})
    reverse = not isinstance(a, str)
    x, constant = (b, a) if reverse else (a, b)
    shape = s.shape(x)
    if isinstance(x, str) and not isinstance(constant, str) and np.broadcast_shapes(shape, constant.shape) == shape:
        constant = _without_repeats(constant, shape)
        if constant.size == 1:
            return s.add("Binary", x, binary={"operation": name, "scalar": float(constant.item()), "reverse": reverse})
        if learns and not reverse and name in ("ADD", "SUB", "MUL", "DIV"):
            return _scale_or_bias(s, name, x, constant)
        a, b = (constant, x) if reverse else (x, constant)
    return s.add("Binary", a, b, binary={"operation": name})


def _scale_or_bias(s: Builder, name: str, x: str, constant: np.ndarray) -> str:
    aligned = (1,) * (len(s.shape(x)) - constant.ndim) + constant.shape
    varying = [axis for axis, size in enumerate(aligned) if size != 1]
    axes = slice(varying[0], varying[-1] + 1)
    block = np.broadcast_to(constant.reshape(aligned[axes]), s.shape(x)[axes]).astype(np.float32)
    if name in ("MUL", "DIV"):
        return s.scale(x, block if name == "MUL" else 1 / block, None, axes.start)
    settings = {"axis": axes.start, "num_axes": block.ndim}
    return s.add("Bias", x, arrays=[block if name == "ADD" else -block], bias=settings)


def _floor_remainder(s: Builder, a: Operand, b: Operand) -> str:
    """With the divisor's sign, as in Python."""
    rest, b = s.add("Remainder", a, b), s.blob(b)
    signs_differ = s.compare("LESS", combine(s, "MUL", rest, s.add("Clip", b, clip={"min": -1, "max": 1})), 0)
    return s.add("Where", signs_differ, combine(s, "ADD", rest, b), rest)


def _require_exact(op: Operation, operands: tuple[Operand, ...]) -> None:
    constants = [each for each in operands if op.gives_integers and not isinstance(each, str)]
    is_exact = all((abs(each) <= LARGEST_INDEX).all() for each in constants)
    op.require(is_exact, f"its integers pass {LARGEST_INDEX:,}, and float32 blobs count exactly only that far.")


def _wrapped(s: Builder, x: str, dtype: np.dtype) -> str:
    """Overflow of 8 and 16 bits. Longer integers pass what float32 can count before they overflow."""
    if dtype.itemsize > 2:
        return x
    span, lowest = 1 << 8 * dtype.itemsize, np.iinfo(dtype).min
    return combine(s, "SUB", x, s.affine(s.function("FLOOR", s.affine(x, 1 / span, -lowest / span)), span))


@reads("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean")
def arithmetic(s: Builder, op: Operation, *operands: Operand) -> Operand:
    name = "ADD" if op.type in ("Sum", "Mean") else op.type.upper()
    if name not in ("MAX", "MIN"):
        _require_exact(op, operands)
    if name == "POW" and op.gives_integers:
        return _whole_power(s, op, operands[0], op.known(operands[1], "exponent"))
    y = functools.reduce(lambda a, b: combine(s, name, a, b, learns=not op.gives_integers), operands)
    if op.type == "Mean":
        return s.affine(y, 1 / len(operands))
    if not op.gives_integers or name in ("MAX", "MIN"):
        return y
    if name == "DIV":
        return s.function("TRUNC", y)
    return _wrapped(s, s.blob(y), op.result_type())


def _whole_power(s: Builder, op: Operation, x: Operand, exponent: np.ndarray) -> str:
    """By squaring and multiplying, since a power that goes through logarithms is not exact."""
    is_count = exponent.size == 1 and exponent.ndim <= len(s.shape(x)) and exponent.item() >= 1 and not exponent % 1
    op.require(is_count, "integers can be raised only to one whole, positive power.")
    y = x = s.blob(x)
    for bit in f"{int(exponent.item()):b}"[1:]:
        y = combine(s, "MUL", y, y)
        y = combine(s, "MUL", y, x) if bit == "1" else y
    return y


@reads("Mod")
def mod(s: Builder, op: Operation, a: Operand, b: Operand) -> str:
    _require_exact(op, (a, b))
    return s.add("Remainder", a, b) if op.get("fmod") else _floor_remainder(s, a, b)


@reads("Cast", "CastLike")
def cast(s: Builder, op: Operation, x: Operand, like: Operand | None = None) -> Operand:
    old, new = op.types[0], op.result_type()
    op.require(new.name == "bfloat16" or new.type in _PLAIN_TYPES, f"type {new.name} is not supported.")
    if not isinstance(x, str):
        return x.astype(new)
    if new.kind == "b" and old.kind != "b":
        return _negation(s, s.compare("EQUAL", x, 0))
    if new.kind in "iu" and not np.can_cast(old, new):
        return _wrapped(s, x if old.kind in "iu" else s.function("TRUNC", x), new)
    return x


@reads(*COMPARISONS)
def compare(s: Builder, op: Operation, a: Operand, b: Operand) -> str:
    name = op.type.replace("Or", "_or_").upper()
    return s.compare(name, a, b) if isinstance(a, str) else s.compare(_MIRRORED[name], b, a)


def _negation(s: Builder, x: Operand) -> str:
    return s.affine(x, -1, 1)


@reads("IsInf")
def is_inf(s: Builder, op: Operation, x: Operand) -> str:
    positive = s.compare("EQUAL", x, math.inf if op.get("detect_positive", 1) else math.nan)
    return combine(s, "MAX", positive, s.compare("EQUAL", x, -math.inf if op.get("detect_negative", 1) else math.nan))


@reads("Where")
def where(s: Builder, op: Operation, condition: Operand, *choices: Operand) -> str:
    return s.add("Where", condition, *choices)


READERS.update(
    And=lambda s, op, a, b: combine(s, "MUL", a, b, learns=False),
    Or=lambda s, op, a, b: combine(s, "MAX", a, b),
    Xor=lambda s, op, a, b: _negation(s, s.compare("EQUAL", a, b)),
    Not=lambda s, op, x: _negation(s, x),
    IsNaN=lambda s, op, x: _negation(s, s.compare("GREATER_OR_EQUAL", x, -math.inf)),
)
