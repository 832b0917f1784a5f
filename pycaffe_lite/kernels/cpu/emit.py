"""Building blocks of LLVM vector code, for the primitives that kernels call."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from pycaffe_lite.kernels.cpu.target import HAS_CHEAP_MASKS, LANES, PERMUTE_INSTRUCTION
from pycaffe_lite.kernels.formulas import WHOLE

Builder: TypeAlias = ir.IRBuilder
Code: TypeAlias = ir.Value

I32, I64, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
VECTOR, INTEGERS, MASK = (ir.VectorType(element, LANES) for element in (FLOAT, I32, ir.IntType(1)))
I8 = ir.IntType(8)
BYTES = ir.VectorType(I8, LANES)
FUSE = ("contract",)
LOWEST = float(np.finfo(np.float32).min)


def constant(value: float, kind: ir.VectorType = VECTOR) -> Code:
    return ir.Constant(kind, [value] * LANES)


def call(builder: Builder, name: str, result: ir.Type, *args: Code) -> Code:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def variable(builder: Builder, first: Code) -> Code:
    """The address of a local variable, which LLVM keeps in a register."""
    return cgutils.alloca_once_value(builder, first)


@contextlib.contextmanager
def loop(builder: Builder, end: Code, step: int = 1) -> Iterator[Code]:
    """The block's code runs for each index in range(0, end, step)."""
    with cgutils.for_range_slice(builder, I64(0), end, I64(step)) as (index, _):
        yield index


def cases(
    builder: Builder, rows: Code, vectors: Code, most_rows: dict[int, int], heights: int = 16
) -> Iterator[tuple[int, int]]:
    """The caller writes code for each size of tile, up to that many `heights` a width, and one of them runs."""
    done = builder.append_basic_block()
    switch = builder.switch(builder.add(builder.mul(vectors, I64(16)), rows), done)
    for vector_count, most in most_rows.items():
        for row_count in range(1, most + 1)[-heights:]:
            builder.position_at_end(case := builder.append_basic_block())
            switch.add_case(I64(vector_count * 16 + row_count), case)
            yield row_count, vector_count
            builder.branch(done)
    builder.position_at_end(done)


def shuffle(builder: Builder, a: Code, b: Code, order: Sequence[int]) -> Code:
    return builder.shuffle_vector(a, b, ir.Constant(INTEGERS, list(order)))


def splat(builder: Builder, scalar: Code) -> Code:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, I32(0))
    return shuffle(builder, first, first, [0] * LANES)


def multiply_add(builder: Builder, a: Code, b: Code, c: Code) -> Code:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, a, b, c)


def compare(builder: Builder, symbol: str, a: Code, b: Code) -> Code:
    """As in Python, only != is true of NaN."""
    return builder.fcmp_unordered(symbol, a, b) if symbol == "!=" else builder.fcmp_ordered(symbol, a, b)


def maximum(builder: Builder, a: Code, b: Code) -> Code:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def minimum(builder: Builder, a: Code, b: Code) -> Code:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def rectify(builder: Builder, x: Code, slope: Code, ceiling: Code) -> Code:
    """`formulas.rectify` for a slope from 0 to 1. Multiplying by a slope of 0 would turn an infinity into NaN."""
    scaled = builder.select(compare(builder, "==", slope, constant(0)), constant(0), builder.fmul(x, slope))
    return minimum(builder, ceiling, maximum(builder, scaled, x))


def mask_bits(builder: Builder, mask: Code) -> Code:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), I64)


def first_lanes(builder: Builder, count: Code) -> Code:
    count = builder.trunc(call(builder, "llvm.smin.i64", I64, count, I64(LANES)), I32)
    return builder.icmp_signed("<", ir.Constant(INTEGERS, list(range(LANES))), splat(builder, count))


def rounded(builder: Builder, value: Code) -> Code:
    """Integers whose lowest bytes are those of the nearest whole numbers, halves going to even."""
    return builder.bitcast(builder.fadd(value, constant(WHOLE)), INTEGERS)


def to_bytes(builder: Builder, value: Code) -> Code:
    return builder.trunc(value if value.type == INTEGERS else rounded(builder, value), BYTES)


def _vector_pointer(builder: Builder, pointer: Code, index: Code | int) -> tuple[Code, ir.VectorType, str]:
    """Also the vector's type, and its name in intrinsics."""
    index = I64(index) if isinstance(index, int) else index
    kind, name = (BYTES, "i8") if pointer.type.pointee == I8 else (VECTOR, "f32")
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer()), kind, f"v{LANES}{name}.p0"


def load(builder: Builder, pointer: Code, index: Code | int, count: Code | None = None) -> Code:
    """The floats, or bytes as floats, at pointer[index]. Lanes from `count` on are not read, and are zero."""
    address, kind, name = _vector_pointer(builder, pointer, index)

    def masked() -> Code:
        return call(builder, f"llvm.masked.load.{name}", kind, address, I32(1), first_lanes(builder, count), kind(None))

    if count is None:
        value = builder.load(address, align=1)
    elif HAS_CHEAP_MASKS:
        value = masked()
    else:
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(address, align=1), result)
            with partial:
                builder.store(masked(), result)
        value = builder.load(result)
    return builder.uitofp(value, VECTOR) if kind == BYTES else value


def store(builder: Builder, pointer: Code, index: Code | int, value: Code, count: Code | None = None) -> None:
    """Writes the first `count` lanes, or all, to pointer[index]. For bytes, floats from 0 to 255 are rounded."""
    address, kind, name = _vector_pointer(builder, pointer, index)
    if kind == BYTES:
        value = to_bytes(builder, value)
    if count is None:
        builder.store(value, address, align=1)
        return
    masked = f"llvm.masked.store.{name}", ir.VoidType(), value, address, I32(1), first_lanes(builder, count)
    if HAS_CHEAP_MASKS:
        call(builder, *masked)
        return
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, partial):
        with whole:
            builder.store(value, address, align=1)
        with partial:
            call(builder, *masked)


def load_some(builder: Builder, pointer: Code, step: Code, most: int, count: Code, lanes: Code) -> list[Code]:
    """`most` vectors that lie `step` apart. Those from `count` on are not read, and are zero."""
    counts = (builder.select(builder.icmp_signed("<", I64(i), count), lanes, I64(0)) for i in range(most))
    return [load(builder, pointer, builder.mul(I64(i), step), n) for i, n in enumerate(counts)]


def permute(builder: Builder, vector: Code, picks: Code) -> Code:
    """Lane i of the result is lane picks[i] of the vector."""
    if PERMUTE_INSTRUCTION:
        return call(builder, PERMUTE_INSTRUCTION, VECTOR, vector, picks)
    result = vector
    for lane in map(I32, range(LANES)):
        picked = builder.extract_element(vector, builder.extract_element(picks, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def prefetch(builder: Builder, pointer: Code, locality: int = 2) -> None:
    """Locality 3 asks for the first-level cache, 2 for the second. Any address is safe."""
    address = builder.bitcast(pointer, I8.as_pointer())  # a kernel can declare the intrinsic for one type only
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(locality), I32(1))


def opaque(builder: Builder, index: Code) -> Code:
    """Hides how an index advances, so that LLVM keeps it and does not step a pointer for each of its uses instead."""
    return builder.asm(ir.FunctionType(index.type, [index.type]), "", "=r,0", [index], side_effect=False)


def in_order(builder: Builder, vector: Code) -> Code:
    """Vectors that pass through this are made in the order written. LLVM's own order can need too many registers."""
    if not HAS_CHEAP_MASKS:
        return vector
    return builder.asm(ir.FunctionType(vector.type, [vector.type]), "", "=v,0", [vector], side_effect=True)


def add_product(builder: Builder, total: Code, a: Code, b: Code) -> None:
    """Adds to a variable `in_order`, and in its own register, which LLVM would often swap for a factor's."""
    if not HAS_CHEAP_MASKS:
        builder.store(multiply_add(builder, a, b, builder.load(total)), total)
        return
    kind, operands = ir.FunctionType(VECTOR, [VECTOR] * 3), [builder.load(total), a, b]
    builder.store(builder.asm(kind, "vfmadd231ps $3, $2, $0", "=v,0,v,v", operands, side_effect=True), total)


def advance(builder: Builder, variable: Code, step: Code) -> Code:
    """Adds to a variable that holds an index or a pointer, and gives its old value."""
    value = builder.load(variable)
    builder.store(builder.add(value, step) if value.type == I64 else builder.gep(value, [step]), variable)
    return value


def across(builder: Builder, value: Code, combine: Callable[[Code, Code], Code]) -> Code:
    """Combines all lanes, and leaves the result in each."""
    for bit in range(LANES.bit_length() - 1):
        value = combine(value, shuffle(builder, value, value, [lane ^ 1 << bit for lane in range(LANES)]))
    return value


def _polynomial(builder: Builder, x: Code, coefficients: Sequence[float]) -> Code:
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(builder, total, x, constant(coefficient))
    return total


def exp(builder: Builder, x: Code) -> Code:
    """2ⁿ · eʳ with |r| ≤ ln 2 / 2. The power comes in two halves, so that overflow gives infinity."""
    x = minimum(builder, constant(89), maximum(builder, constant(-104), x))
    rounder = constant(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
    shifted = multiply_add(builder, x, constant(math.log2(math.e)), rounder)
    n = builder.fsub(shifted, rounder)
    ln2_high = 0.693359375  # few enough bits that n times it is exact
    r = multiply_add(builder, n, constant(-ln2_high), x)
    r = multiply_add(builder, n, constant(ln2_high - math.log(2)), r)
    # Pairs of terms do not wait for each other, which halves the longest chain of operations.
    square = builder.fmul(r, r)
    pairs = [_polynomial(builder, r, [1 / math.factorial(k), 1 / math.factorial(k + 1)]) for k in (2, 4, 6)]
    rest = multiply_add(builder, multiply_add(builder, pairs[2], square, pairs[1]), square, pairs[0])
    result = builder.fadd(multiply_add(builder, rest, square, r), constant(1))
    if HAS_CHEAP_MASKS:  # AVX-512 scales in one instruction
        return call(
            builder, "llvm.x86.avx512.mask.scalef.ps.512", VECTOR, result, n, result, ir.IntType(16)(-1), I32(4)
        )
    power = builder.sub(builder.bitcast(shifted, INTEGERS), builder.bitcast(rounder, INTEGERS))
    half = builder.ashr(power, constant(1, INTEGERS))
    for part in half, builder.sub(power, half):
        bits = builder.shl(builder.add(part, constant(127, INTEGERS)), constant(23, INTEGERS))
        result = builder.fmul(result, builder.bitcast(bits, VECTOR))
    return result


def log(builder: Builder, x: Code) -> Code:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), for x = 2ⁿ · m with m between √½ and √2."""
    bits = builder.bitcast(x, INTEGERS)
    n = builder.ashr(builder.sub(bits, constant(0x3F3504F3, INTEGERS)), constant(23, INTEGERS))
    m = builder.bitcast(builder.sub(bits, builder.shl(n, constant(23, INTEGERS))), VECTOR)
    s = builder.fdiv(builder.fsub(m, constant(1)), builder.fadd(m, constant(1)))
    series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / k for k in (1, 3, 5, 7, 9)]))
    result = multiply_add(builder, builder.sitofp(n, VECTOR), constant(math.log(2)), series)
    for comparison, edge, value in ("==", math.inf, math.inf), ("==", 0, -math.inf), ("<", 0, math.nan):
        result = builder.select(builder.fcmp_unordered(comparison, x, constant(edge)), constant(value), result)
    return result


def _intrinsic(name: str) -> Callable[[Builder, Code], Code]:
    return lambda builder, x: call(builder, f"llvm.{name}.v{LANES}f32", VECTOR, x)


FUNCTIONS = {
    "negative": Builder.fneg,
    "absolute": _intrinsic("fabs"),
    "sqrt": _intrinsic("sqrt"),
    "exp": exp,
    "log": log,
}
