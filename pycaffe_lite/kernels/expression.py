"""Formulas as data. Running a formula on symbols records its arithmetic, which the CPU back end turns into code.

An expression holds only what its results depend on, so it also shows which inputs a formula reads, and it names the
compiled code exactly, whoever wrote the formula.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.scalar import Formula, Value

ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}  # numpy's names, and LLVM's
COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
LOGIC = "bitwise_and", "bitwise_or"
FUNCTIONS = "negative", "absolute", "exp", "log", "sqrt"

Source = TypeVar("Source", bound=Hashable)


class Instruction(NamedTuple):
    """`operands` are the numbers of earlier instructions. An "input" has its position and a "constant" its bits."""

    operation: str
    operands: tuple[int, ...] = ()
    number: int = 0


@dataclasses.dataclass(frozen=True)
class Expression:
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]

    @property
    def inputs_read(self) -> set[int]:
        return {each.number for each in self.instructions if each.operation == "input"}

    @property
    def is_identity(self) -> bool:
        return [each.operation for each in self.instructions] == ["input"]

    def __call__(self, *inputs: Value) -> Value:
        """An expression is a formula too."""
        values: list[Value] = []
        for operation, operands, number in self.instructions:
            if operation in ("input", "constant"):
                values.append(inputs[number] if operation == "input" else np.uint32(number).view(np.float32))
            else:
                values.append(getattr(np, operation)(*(values[operand] for operand in operands)))
        results = tuple(values[result] for result in self.results)
        return results if len(results) > 1 else results[0]


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, recorded: dict[Instruction, int], instruction: Instruction) -> None:
        self.recorded, self.index = recorded, recorded.setdefault(instruction, len(recorded))

    def __bool__(self) -> bool:
        raise CaffeError("a formula cannot branch on its values.", hint="Use scalar.where, `&` and `|`.")

    def _record(self, operation: str, values: Sequence[Value]) -> "_Symbol":
        operands = tuple(_index(self.recorded, value) for value in values)
        return _Symbol(self.recorded, Instruction(operation, operands))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Value, out: object = None) -> Value:
        if (name := ufunc.__name__) not in (*ARITHMETIC, *COMPARISONS, *LOGIC, *FUNCTIONS):
            raise CaffeError(f"a formula cannot use {name}.", hint="pycaffe_lite.scalar has the functions that it can.")
        if name in ("add", "multiply"):
            neutral = 0 if name == "add" else 1
            if any(not isinstance(value, _Symbol) and value == neutral for value in values):
                return self
        return self._record(name, values)

    def __array_function__(self, function: object, kinds: object, values: Sequence[Value], keywords: object) -> Value:
        if function is not np.where:
            return NotImplemented
        condition, chosen, otherwise = values
        if not isinstance(condition, _Symbol):
            return chosen if condition else otherwise
        return self._record("where", values)


def _index(recorded: dict[Instruction, int], value: Value) -> int:
    if isinstance(value, _Symbol):
        return value.index
    bits = int(np.float32(value).view(np.uint32))  # unlike NaN, its bits equal themselves
    return _Symbol(recorded, Instruction("constant", (), bits)).index


@np.errstate(all="ignore")
def _trace(compute: Callable[[Callable[[int], Value]], Sequence[Value]]) -> Expression:
    recorded: dict[Instruction, int] = {}
    values = compute(lambda position: _Symbol(recorded, Instruction("input", (), position)))
    results = [_index(recorded, value) for value in values]
    needed = set(results)
    for instruction, index in reversed(recorded.items()):
        if index in needed:
            needed.update(instruction.operands)
    renumbered = {old: new for new, old in enumerate(sorted(needed))}
    instructions = tuple(
        instruction._replace(operands=tuple(renumbered[operand] for operand in instruction.operands))
        for instruction, index in recorded.items()
        if index in needed
    )
    return Expression(instructions, tuple(renumbered[result] for result in results))


@functools.lru_cache(1024)
def trace(formula: Formula, inputs: int) -> Expression:
    def compute(load: Callable[[int], Value]) -> Sequence[Value]:
        returned = formula(*map(load, range(inputs)))
        return returned if isinstance(returned, tuple) else [returned]

    return formula if isinstance(formula, Expression) else _trace(compute)


def trace_loads(compute: Callable[[Callable[[Source], Value]], Sequence[Value]]) -> tuple[Expression, list[Source]]:
    """`compute(load)` gives results from the values of `load(source)`. The sources that matter become the inputs."""
    positions: dict[Source, int] = {}
    expression = _trace(lambda load: compute(lambda source: load(positions.setdefault(source, len(positions)))))
    kept = {old: new for new, old in enumerate(sorted(expression.inputs_read))}
    instructions = tuple(
        each._replace(number=kept[each.number]) if each.operation == "input" else each
        for each in expression.instructions
    )
    return Expression(instructions, expression.results), [source for source in positions if positions[source] in kept]
