"""Compiles a formula into a loop over a block of rows and columns.

The elementwise kernel calls such a loop for each part of its arrays, and a product calls it on each tile of results
while they are in the cache. Both call it by address, so a new formula compiles in hundredths of a second.
"""

import enum
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from pycaffe_lite.kernels.arrays import address, require_type
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.compiler import inline, load_module
from pycaffe_lite.kernels.cpu.emit import FLOAT, FUSE, I8, I32, I64, MASK, VECTOR, Builder, Code
from pycaffe_lite.kernels.cpu.program import table
from pycaffe_lite.kernels.cpu.simd import Ints, call
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.expression import ARITHMETIC, COMPARISONS, LOGIC, Expression

# A loop's table is the address of its code, then these words for each operand. Steps are in elements.
ADDRESS, COLUMN_STEP, ROW_STEP, OPERAND_WORDS = range(4)


class Access(enum.Enum):
    """How an operand moves from one column to the next."""

    SCALAR = enum.auto()  # not even from one row to the next
    FIXED = enum.auto()
    DENSE = enum.auto()
    STRIDED = enum.auto()


Kind = tuple[Access, bool]  # and whether the operand is bytes


class Operand(NamedTuple):
    array: np.ndarray
    column_step: int
    row_step: int

    @property
    def access(self) -> Access:
        if self.column_step:
            return Access.DENSE if self.column_step == 1 else Access.STRIDED
        return Access.FIXED if self.row_step else Access.SCALAR


def loop_table(expression: Expression, operands: Sequence[Operand], stores: int) -> np.ndarray:
    """Operands come in the order: the `stores` results to store, the results to sum, the inputs."""
    holds_bytes = tuple(operand.array.dtype == np.uint8 for operand in operands)
    require_type(np.float32, *(operand.array for operand, is_bytes in zip(operands, holds_bytes) if not is_bytes))
    code = _compiled(expression, tuple(zip((operand.access for operand in operands), holds_bytes)), stores)
    return table([code, *(word for array, *steps in operands for word in (address(array), *steps))])


@inline
def run_loop(loop: Ints, first_row: int, rows: int, first_column: int, columns: int) -> None:
    call(loop[0], loop + 1, first_row, rows, first_column, columns)


def evaluate(builder: Builder, expression: Expression, inputs: dict[int, Code]) -> list[Code]:
    def number(value: Code) -> Code:
        return builder.uitofp(value, VECTOR) if value.type == MASK else value

    def condition(value: Code) -> Code:
        return value if value.type == MASK else emit.compare(builder, "!=", value, emit.constant(0))

    values: list[Code] = []
    for operation, operands, word in expression.instructions:
        given = [values[operand] for operand in operands]
        if operation == "input":
            value = inputs[word]
        elif operation == "constant":
            value = emit.constant(float(np.uint32(word).view(np.float32)))
        elif operation == "where":
            value = builder.select(condition(given[0]), number(given[1]), number(given[2]))
        elif operation in LOGIC:
            value = (builder.and_ if operation == "bitwise_and" else builder.or_)(*map(condition, given))
        elif operation in COMPARISONS:
            value = emit.compare(builder, COMPARISONS[operation], *map(number, given))
        elif operation in ARITHMETIC:
            value = getattr(builder, f"f{ARITHMETIC[operation]}")(*map(number, given), flags=FUSE)
        else:
            value = emit.FUNCTIONS[operation](builder, number(given[0]))
        values.append(value)
    return [number(values[result]) for result in expression.results]


class _Cursor:
    """An operand's place in the loop that is being written. `count` is None for a whole vector."""

    def __init__(self, builder: Builder, words: Code, kind: Kind, first_row: Code, first_column: Code) -> None:
        access, self.is_bytes = kind
        start, self.step, self.row_step = (builder.load(builder.gep(words, [I64(i)])) for i in range(OPERAND_WORDS))
        offset = builder.add(builder.mul(first_row, self.row_step), builder.mul(first_column, self.step))
        self.builder, self.access = builder, access
        self.start = self.row = builder.gep(
            builder.inttoptr(start, (I8 if self.is_bytes else FLOAT).as_pointer()), [offset]
        )
        self.is_fixed = access in (Access.SCALAR, Access.FIXED)

    def go_to(self, row: Code) -> None:
        if self.access != Access.SCALAR:
            self.row = self.builder.gep(self.start, [self.builder.mul(row, self.row_step)])

    def _lanes(self, column: Code, count: Code | None) -> Iterator[tuple[Code, Code]]:
        """Each lane's number and address: straight code for a whole vector, and a loop for part of one."""
        builder = self.builder

        def place(lane: Code) -> tuple[Code, Code]:
            return lane, builder.gep(self.row, [builder.mul(builder.add(column, lane), self.step)])

        if count is None:
            yield from (place(I64(lane)) for lane in range(LANES))
        else:
            with emit.loop(builder, count) as lane:
                yield place(lane)

    def _read_one(self, pointer: Code) -> Code:
        value = self.builder.load(pointer)
        return self.builder.uitofp(value, FLOAT) if self.is_bytes else value

    def _write_one(self, vector: Code, lane: Code, pointer: Code) -> None:
        vector = emit.to_bytes(self.builder, vector) if self.is_bytes else vector
        self.builder.store(self.builder.extract_element(vector, lane), pointer)

    def read(self, column: Code | None = None, count: Code | None = None) -> Code:
        builder = self.builder
        if self.is_fixed:
            return emit.splat(builder, self._read_one(self.row))
        if self.access == Access.DENSE:
            return emit.load(builder, self.row, column, count)
        vector = emit.variable(builder, emit.constant(0))
        for lane, pointer in self._lanes(column, count):
            builder.store(builder.insert_element(builder.load(vector), self._read_one(pointer), lane), vector)
        return builder.load(vector)

    def write(self, value: Code, column: Code | None = None, count: Code | None = None) -> None:
        if self.is_fixed:
            self._write_one(value, I32(0), self.row)
        elif self.access == Access.DENSE:
            emit.store(self.builder, self.row, column, value, count)
        else:
            for lane, pointer in self._lanes(column, count):
                self._write_one(value, lane, pointer)


def _write_loop(function: ir.Function, expression: Expression, kinds: tuple[Kind, ...], stores: int) -> None:
    builder, (words, first_row, rows, first_column, columns) = Builder(function.append_basic_block()), function.args
    cursors = [
        _Cursor(builder, builder.gep(words, [I64(i * OPERAND_WORDS)]), kind, first_row, first_column)
        for i, kind in enumerate(kinds)
    ]
    results = cursors[: len(expression.results)]
    inputs = {i: cursors[len(results) + i] for i in sorted(expression.inputs_read)}
    known = {i: cursor.read() for i, cursor in inputs.items() if cursor.access == Access.SCALAR}
    rest = builder.and_(columns, I64(LANES - 1))
    whole = builder.sub(columns, rest)

    def one_vector(column: Code, count: Code | None) -> None:
        read = {i: cursor.read(column, count) for i, cursor in inputs.items() if not cursor.is_fixed}
        for i, (cursor, value) in enumerate(zip(results, evaluate(builder, expression, known | read))):
            if i < stores:
                cursor.write(value, column, count)
            elif cursor in row_sums:
                if count is not None:
                    value = builder.select(emit.first_lanes(builder, count), value, emit.constant(0))
                builder.store(builder.fadd(builder.load(row_sums[cursor]), value), row_sums[cursor])
            else:
                cursor.write(builder.fadd(cursor.read(column, count), value, flags=FUSE), column, count)

    with emit.loop(builder, rows) as row:
        for cursor in cursors:
            cursor.go_to(row)
        known |= {i: cursor.read() for i, cursor in inputs.items() if cursor.access == Access.FIXED}
        row_sums = {cursor: emit.variable(builder, emit.constant(0)) for cursor in results[stores:] if cursor.is_fixed}
        with emit.loop(builder, whole, LANES) as column:
            one_vector(column, None)
        with builder.if_then(builder.icmp_signed("!=", rest, I64(0))):
            one_vector(whole, rest)
        for cursor, total in row_sums.items():
            cursor.write(builder.fadd(cursor.read(), emit.across(builder, builder.load(total), builder.fadd)))
    builder.ret_void()


@functools.cache
def _compiled(expression: Expression, kinds: tuple[Kind, ...], stores: int) -> int:
    def write(module: ir.Module, name: str) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64, I64, I64])
        _write_loop(ir.Function(module, kind, name), expression, kinds, stores)

    return load_module("formula", (expression, kinds, stores), __name__, write)
