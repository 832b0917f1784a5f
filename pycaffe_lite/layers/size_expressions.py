"""ncnn's shape expressions, such as `//(+(0w,1),2)`, in which 0w is the first blob's width.

An operator comes before its operands, so an expression is worked out from its end. Values are ints or float32s.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.tensor import Shape

Number = int | np.float32
AXIS_LETTERS = {1: "w", 2: "hw", 3: "chw", 4: "cdhw"}  # by the count of axes after the batch
LARGEST = (1 << 31) - 1
_SIZE = re.compile(r"\d[whdcn]", re.ASCII)


def _divide_down(a: Number, b: Number) -> Number:
    """Two ints are divided as in C, toward zero."""
    return int(a / b) if isinstance(a, int) and isinstance(b, int) else np.floor(np.float32(a / b))


def _in_float32(function: Callable[..., float]) -> Callable[..., Number]:
    return lambda *operands: np.float32(function(*map(np.float32, operands)))


_REAL = "acos acosh asin asinh atan atanh cos cosh erf exp log log10 sin sinh sqrt tan tanh"
_UNARY: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "neg": operator.neg,
    "sign": lambda a: type(a)(np.sign(a)),
    "square": lambda a: a * a,
    "trunc": int,
    "ceil": math.ceil,
    "floor": math.floor,
    "round": lambda a: int(math.copysign(math.floor(abs(float(a)) + 0.5), a)),
    "reciprocal": _in_float32(lambda a: 1 / a),
    "rsqrt": _in_float32(lambda a: 1 / np.sqrt(a)),
    **{name: _in_float32(getattr(math, name)) for name in _REAL.split()},
}
_BINARY: dict[str, Callable[..., Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": _divide_down,
    "max": max,
    "min": min,
    "/": _in_float32(operator.truediv),
    "pow": _in_float32(math.pow),
    "atan2": _in_float32(math.atan2),
    "fmod": _in_float32(math.fmod),
    "remainder": _in_float32(lambda a, b: math.fmod(a, b) + (b if a * b < 0 else 0)),
    "logaddexp": _in_float32(np.logaddexp),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lshift": lambda a, b: a << min(b, 32),
    "rshift": operator.rshift,
}


def _tokens(text: str) -> list[str]:
    return re.findall(r"[^(),\s]+", text)


def split_list(text: str) -> list[str]:
    """The expressions in a list such as `*(0w,2),0h`."""
    expressions, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            expressions.append("")
        else:
            expressions[-1] += character
    return [expression for expression in expressions if expression]


def blobs_needed(expressions: Sequence[str]) -> int:
    """One more than the highest number of a blob in them, so 0 if they are constants."""
    return max((int(token[0]) + 1 for token in _tokens(",".join(expressions)) if _SIZE.fullmatch(token)), default=0)


def evaluate(expression: str, shapes: Sequence[Shape] = ()) -> int:
    """The shapes have no batch axis. An axis that a shape lacks has the size 1."""
    stack: list[Number] = []
    try:
        with np.errstate(all="raise"):
            for token in reversed(_tokens(expression)):
                if token in _BINARY:
                    stack.append(_BINARY[token](stack.pop(), stack.pop()))
                else:
                    stack.append(_UNARY[token](stack.pop()) if token in _UNARY else _operand(token, shapes))
                if not abs(float(stack[-1])) <= LARGEST + 1:
                    raise OverflowError("a value is out of range")
        (result,) = stack
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise CaffeError(f"the expression {expression[:80]!r} has no value for {list(shapes)} ({error}).") from None
    return int(result)


def _operand(token: str, shapes: Sequence[Shape]) -> Number:
    if _SIZE.fullmatch(token):
        shape = shapes[int(token[0])]
        return dict(zip(AXIS_LETTERS[len(shape)], shape)).get(token[1], 1)
    value = float(token)
    return min(max(int(value), -LARGEST), LARGEST) if value.is_integer() else np.float32(value)
