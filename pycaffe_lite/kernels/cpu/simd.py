"""A vector type for numba, with which kernels are ordinary Python arithmetic."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from pycaffe_lite.kernels import numba_internals, scalar
from pycaffe_lite.kernels.cpu import emit
from pycaffe_lite.kernels.cpu.emit import FLOAT, FUSE, MASK, VECTOR, Builder, Code


class VectorType(types.Type):
    def can_convert_from(self, context: Any, other: types.Type) -> Any:
        return numba_internals.SAFE_CONVERSION if isinstance(other, types.Integer | types.Float) else None


class MaskType(types.Type):
    """What comparing two vectors gives."""


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
register_model(MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, MASK))

if TYPE_CHECKING:
    Vector = Any
    Mask = Any
    Floats = Any
    Ints = Any
    Bytes = Any
else:
    Vector, Mask = VectorType("Vector"), MaskType("Mask")
    Floats, Ints, Bytes = (types.CPointer(kind) for kind in (types.float32, types.int64, types.uint8))


def pointer_to(array: np.ndarray) -> Any:
    """The annotation for a kernel that has a variant for floats and one for bytes."""
    return Bytes if array.dtype == np.uint8 else Floats


def numba_type(annotation: Any) -> Any:
    return {int: types.int64, float: types.float64, None: types.void}.get(annotation, annotation)


@lower_cast(types.Integer, VectorType)
@lower_cast(types.Float, VectorType)
def _number_to_vector(context: Any, builder: Builder, source: Any, target: Any, value: Code) -> Code:
    return emit.splat(builder, context.cast(builder, value, source, types.float32))


def _define(function: Any, build: Callable[..., Code], result: Any, *params: Any, only_for: Any = None) -> None:
    signature = numba_type(result)(*map(numba_type, params))
    numba_internals.declare(function, signature, only_for)
    lower_builtin(function, *signature.args)(lambda context, builder, _, args: build(builder, *args))


def primitive(result: Any, *params: Any) -> Callable[[Callable[..., Code]], Any]:
    """Makes `build(builder, *args)`, which writes LLVM code, callable from kernels as `build(*args)`."""

    def define(build: Callable[..., Code]) -> Any:
        _define(build, build, result, *params)
        return build

    return define


def _define_arithmetic(name: str, instruction: str) -> None:
    for function in getattr(operator, name), getattr(operator, "i" + name):
        _define(function, lambda b, *xy: getattr(b, instruction)(*xy, flags=FUSE), *[Vector] * 3, only_for=Vector)


def _define_comparison(name: str, symbol: str) -> None:
    function = getattr(operator, name)
    _define(function, lambda b, x, y: emit.compare(b, symbol, x, y), Mask, Vector, Vector, only_for=Vector)


for _pair in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_arithmetic(*_pair)
for _pair in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!="):
    _define_comparison(*_pair)
for _pointer in Floats, Ints, Bytes:
    _define(operator.add, lambda b, start, offset: b.gep(start, [offset]), _pointer, _pointer, int, only_for=_pointer)
_define(operator.and_, ir.IRBuilder.and_, Mask, Mask, Mask, only_for=Mask)
_define(operator.or_, ir.IRBuilder.or_, Mask, Mask, Mask, only_for=Mask)
_define(operator.neg, ir.IRBuilder.fneg, Vector, Vector, only_for=Vector)
_define(abs, emit.FUNCTIONS["absolute"], Vector, Vector, only_for=Vector)
_define(scalar.where, ir.IRBuilder.select, Vector, Mask, Vector, Vector)
_define(scalar.maximum, emit.maximum, Vector, Vector, Vector)
_define(scalar.minimum, emit.minimum, Vector, Vector, Vector)
_define(scalar.sqrt, emit.FUNCTIONS["sqrt"], Vector, Vector)
_define(scalar.exp, emit.exp, Vector, Vector)
_define(scalar.log, emit.log, Vector, Vector)

# load(pointer, index[, count]) and store(pointer, index, value[, count]) touch only the first `count` lanes.
load: Any = emit.load
store: Any = emit.store
for _pointer in Floats, Bytes:
    primitive(Vector, _pointer, int)(primitive(Vector, _pointer, int, int)(load))
    primitive(None, _pointer, int, Vector)(primitive(None, _pointer, int, Vector, int)(store))
rectify = primitive(Vector, Vector, Vector, Vector)(emit.rectify)


@primitive(Vector, Vector)
def splat(builder: Builder, number: Code) -> Code:
    return number


@primitive(Mask, int)
def first_lanes(builder: Builder, count: Code) -> Code:
    return emit.first_lanes(builder, count)


@primitive(Vector, Vector)
def sum_of_lanes(builder: Builder, value: Code) -> Code:
    return emit.across(builder, value, builder.fadd)


@primitive(Vector, Vector)
def max_of_lanes(builder: Builder, value: Code) -> Code:
    return emit.across(builder, value, lambda a, b: emit.maximum(builder, a, b))


@primitive(Vector, Vector)
def power_of_two(builder: Builder, value: Code) -> Code:
    """The largest that is at most the value's magnitude."""
    exponent = builder.and_(builder.bitcast(value, emit.INTEGERS), emit.constant(0x7F800000, emit.INTEGERS))
    return builder.bitcast(exponent, VECTOR)


@primitive(types.float32, Vector)
def first_lane(builder: Builder, value: Code) -> Code:
    return builder.extract_element(value, emit.I32(0))


@primitive(None, Floats)
@primitive(None, Bytes)
def prefetch(builder: Builder, pointer: Code) -> None:
    emit.prefetch(builder, pointer)


@primitive(types.boolean, Floats)
@primitive(types.boolean, Ints)
def given(builder: Builder, pointer: Code) -> Code:
    """False for an argument that was passed as None."""
    return cgutils.is_not_null(builder, pointer)


@primitive(Floats)
def absent(builder: Builder) -> Code:
    return FLOAT.as_pointer()(None)


@primitive(Floats, Floats, int)
@primitive(Bytes, Bytes, int)
def offset_if_given(builder: Builder, pointer: Code, offset: Code) -> Code:
    return builder.select(cgutils.is_not_null(builder, pointer), builder.gep(pointer, [offset]), pointer)


@primitive(int, Floats, Floats)
def distance(builder: Builder, start: Code, end: Code) -> Code:
    """The index at which `start` reaches `end`."""
    start, end = (builder.ptrtoint(pointer, emit.I64) for pointer in (start, end))
    return builder.ashr(builder.sub(end, start), emit.I64(2))


@primitive(Ints, Floats)
@primitive(Ints, int)
def as_ints(builder: Builder, address: Code) -> Code:
    convert = builder.inttoptr if address.type == emit.I64 else builder.bitcast
    return convert(address, emit.I64.as_pointer())


@primitive(Floats, int)
def as_floats(builder: Builder, address: Code) -> Code:
    return builder.inttoptr(address, FLOAT.as_pointer())


@intrinsic
def call(typing_context: Any, address: Any, *args: Any) -> Any:
    """Calls a routine by its address. Each argument must already be of the type that the routine declares."""
    kinds = [types.unliteral(kind) for kind in args]

    def build(context: Any, builder: Builder, signature: Any, values: Any) -> None:
        arguments = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.int64, types.StarArgTuple.from_types(kinds)), build
