"""What every kernel builds on: compiler options, prefetching, random bits and growing arrays."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64
AHEAD = 12
"""How many items ahead a loop asks for memory that it will need."""

# Kernels never allocate, so they do without reference counts, which cost more than their work.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _UnfinishedLibrary(JITCodeLibrary):
    """numba would optimise and assemble each inner function, and again in each caller above it."""

    @property
    def codegen(self) -> Any:
        """With no machine code, there is nowhere to note the function's Python environment."""
        return SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class InnerCompiler(Compiler):
    """Leaves a function to be optimised once, within the kernel that calls it."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = _UnfinishedLibrary(target.codegen(), "inner")  # type: ignore[no-untyped-call]
        Compiler.__init__(self, typing, target, library, *rest)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
    return cast(Function, numba.njit(forceinline=True, **options, **_OPTIONS)(function))


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation that is written in LLVM's own instructions."""
    return cast(Callable[..., Any], intrinsic(typer))


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """The LLVM pointer to `array[index]`, along the first axis."""
    fields = context.make_array(array_type)(context, builder, array)
    stride = builder.extract_value(fields.strides, 0)
    start = builder.bitcast(fields.data, cgutils.voidptr_t)
    return builder.gep(start, [builder.mul(index, stride)])


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`, or its first cache lines. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, array, *arguments)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        for offset in range(0, size, CACHE_LINE):
            builder.call(call, [builder.gep(pointer, [word(offset)]), word(0), word(3), word(1)])

    return numba.void(array, numba.int64), generate


@inner
def mix(key: int, counter: int) -> int:
    """63 random bits for each (key, counter), by SplitMix64's finaliser.

    Randomness with no state gives the same result however work is split, ordered or resumed.
    """
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inner
def below(bits: int, limit: int) -> int:
    """A uniform integer under `limit`, from the high half of `bits`."""
    return ((bits >> 32) * limit) >> 31


@inner
def fraction(bits: int) -> float:
    """A uniform number in [0, 1), from the low half of `bits`."""
    return (bits & 0xFFFFFFFF) / 2.0**32


def key_for(seed: int, purpose: int) -> int:
    """A key for `mix`, unrelated to those of other seeds and purposes."""
    sequence = np.random.SeedSequence([seed % 2**64, purpose])
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def grown(array: Array, rows: int) -> Array:
    """`array`, or a copy padded with zeros and aligned to cache lines, with at least `rows`."""
    if rows <= len(array):
        return array
    shape = (max(rows, 2 * len(array)), *array.shape[1:])
    size = int(np.prod(shape)) * array.itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    memory = memory[start : start + size]
    # Bytes copy at the speed of memory; records would go field by field.
    memory[: array.nbytes] = array.reshape(-1).view(np.uint8)
    return memory.view(array.dtype).reshape(shape)


def ids(values: Array) -> NDArray[np.int32]:
    """A private copy of ids, of the one type that the kernels are compiled for."""
    copy = np.array(values, np.int32)
    if copy.size and copy.min() < 0:
        raise ValueError("ids must not be negative")
    return copy
