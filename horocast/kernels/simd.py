"""A vector of float32 as a numba type, so that a kernel reads as arithmetic on whole rows.

LLVM splits a vector of any width over the registers that the machine has. Arithmetic works on
two vectors, or on a vector and a number.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from horocast.kernels.compiled import Array, primitive

_FAST = ("contract", "reassoc", "nsz", "nnan")


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.machine = ir.VectorType(ir.FloatType(), width)
        super().__init__(name=f"Vector{width}")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine))


def as_rows(matrix: Array) -> Array:
    """View a float32 matrix with each row as one item, whose size tells the compiler the width."""
    return matrix.view(np.dtype(f"S{4 * matrix.shape[1]}"))[:, 0]


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    number, zero = context.cast(builder, value, kind, numba.float32), ir.IntType(32)(0)
    first = builder.insert_element(vector.machine(ir.Undefined), number, zero)
    return builder.shuffle_vector(first, first, ir.VectorType(zero.type, vector.width)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{arguments[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, arguments, fastmath=_FAST)


def _elementwise(function: Callable[..., Any], emit: Callable[..., Any], *shapes: Any) -> None:
    """Let kernels apply `function` to arguments of these shapes, at least one a vector."""

    def result(*kinds: Any) -> Vector | None:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    typers: dict[int, Any] = {1: lambda one: result(one), 2: lambda one, other: result(one, other)}
    type_callable(function)(lambda context: typers[len(shapes[0])])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *p, signature.return_type) for p in pairs))

    for shape in shapes:
        lower_builtin(function, *shape)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, one, other: getattr(builder, name)(one, other, flags=("contract",))


def _intrinsic(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: _call(builder, name, vectors[0].type, *vectors)


def _greater(builder: Any, one: Any, other: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered(">", one, other), one.type)


_BINARY = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)
_elementwise(operator.add, _arithmetic("fadd"), *_BINARY)
_elementwise(operator.sub, _arithmetic("fsub"), *_BINARY)
_elementwise(operator.mul, _arithmetic("fmul"), *_BINARY)
_elementwise(operator.truediv, _arithmetic("fdiv"), *_BINARY)
_elementwise(operator.gt, _greater, *_BINARY)  # 1 where true and 0 elsewhere, to multiply by.


def _function(name: str, *shapes: Any, emit: Any = None) -> Callable[..., Any]:
    def only_in_kernels(*vectors: Any) -> Any:
        raise NotImplementedError(name)

    _elementwise(only_in_kernels, emit or _intrinsic(name), *shapes)
    return only_in_kernels


sqrt = _function("sqrt", (Vector,))
exp = _function("exp", (Vector,))
maximum = _function("maxnum", *_BINARY)
minimum = _function("minnum", *_BINARY)


def accessors(width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`load` and `store` of `width` lanes of a float32 array, or of an item of `as_rows`.

    The index is a number or a tuple. A number that is stored fills every lane.
    """

    def vector_in(array: Any) -> Vector:
        return Vector(width if array.dtype == numba.float32 else array.dtype.count // 4)

    def pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = signature.args[0], arguments[1]
        indices = cgutils.unpack_tuple(builder, index) if kind.ndim > 1 else [index]
        array = context.make_array(kind)(context, builder, arguments[0])
        item = cgutils.get_item_pointer(context, builder, kind, array, indices)
        return builder.bitcast(item, vector_in(kind).machine.as_pointer())

    def index_of(array: Any) -> Any:
        return types.UniTuple(numba.int64, array.ndim) if array.ndim > 1 else numba.int64

    @primitive
    def load(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, *call: Any) -> Any:
            return builder.load(pointer(context, builder, *call), align=4)

        return vector_in(array)(array, index_of(array)), generate

    @primitive
    def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            spread = _spread(context, builder, arguments[2], value, vector_in(array))
            builder.store(spread, pointer(context, builder, signature, arguments), align=4)

        return numba.void(array, index_of(array), value), generate

    return load, store


@primitive
def lane(typing: Any, vector: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return numba.float32(vector, numba.int64), generate


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), *arguments)

    return numba.float32(vector), generate


def _polynomial(builder: Any, x: Any, *coefficients: float) -> Any:
    """By Horner's rule, from the highest power down."""
    result = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        result = builder.fadd(
            builder.fmul(result, x, flags=_FAST), x.type(coefficient), flags=_FAST
        )
    return result


def _exp2(builder: Any, x: Any) -> Any:
    words = ir.VectorType(ir.IntType(32), x.type.count)
    for side, limit in (("<", -60.0), (">", 60.0)):
        x = builder.select(builder.fcmp_ordered(side, x, x.type(limit)), x.type(limit), x)
    whole = _call(builder, "floor", x.type, x)
    power = builder.shl(builder.add(builder.fptosi(whole, words), words(127)), words(23))
    terms = (0.001867130, 0.009017031, 0.055799913, 0.240164450, 0.693151312, 1.0)
    part = _polynomial(builder, builder.fsub(x, whole), *terms)
    return builder.fmul(part, builder.bitcast(power, x.type))


def _log2(builder: Any, x: Any) -> Any:
    words = ir.VectorType(ir.IntType(32), x.type.count)
    bits = builder.bitcast(x, words)
    whole = builder.sitofp(builder.sub(builder.ashr(bits, words(23)), words(127)), x.type)
    mantissa = builder.or_(builder.and_(bits, words(0x7FFFFF)), words(127 << 23))
    excess = builder.fsub(builder.bitcast(mantissa, x.type), x.type(1.0))
    terms = (-0.08001, 0.31547, -0.67293, 1.43747, 0.0)
    return builder.fadd(whole, _polynomial(builder, excess, *terms))


# LLVM would call the C library for each lane. These are exact at 2⁰ and at log 1.
exp2 = _function("exp2", (Vector,), emit=_exp2)  # to 3e-7 of itself, from 2⁻⁶⁰ to 2⁶⁰
log2 = _function("log2", (Vector,), emit=_log2)  # to 2e-4
