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

from horocast.embedder.compiled import Array, address, primitive
from horocast.embedder.settings import TILE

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


def _vector_in(array: Any) -> Vector:
    return Vector(TILE if array.dtype == numba.float32 else array.dtype.count // 4)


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


def _function(name: str, *shapes: Any) -> Callable[..., Any]:
    def only_in_kernels(*vectors: Any) -> Any:
        raise NotImplementedError(name)

    _elementwise(only_in_kernels, _intrinsic(name), *shapes)
    return only_in_kernels


sqrt = _function("sqrt", (Vector,))
exp = _function("exp", (Vector,))
maximum = _function("maxnum", *_BINARY)
minimum = _function("minnum", *_BINARY)


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    """One item of `as_rows`, or a tile's worth of lanes from any index of a float32 array."""
    vector = _vector_in(array)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, array, *arguments)
        return builder.load(builder.bitcast(pointer, vector.machine.as_pointer()), align=4)

    return vector(array, numba.int64), generate


@primitive
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`. A number fills every lane."""
    vector = _vector_in(array)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, array, *arguments[:2])
        spread = _spread(context, builder, arguments[2], value, vector)
        builder.store(spread, builder.bitcast(pointer, vector.machine.as_pointer()), align=4)

    return numba.void(array, numba.int64, value), generate


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), *arguments)

    return numba.float32(vector), generate
