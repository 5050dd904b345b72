"""Kernels that are compiled for their annotated types alone, when they are first needed.

numba would compile a function again for each constant passed to it, which lengthens a first run.
Kernels allocate nothing, so they do without reference counts.
"""

from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import numba
import numpy as np
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_cast
from numba.np import arrayobj

from horocast.forecaster.arrays import Doubles, Flags, Floats, Ids, Longs
from horocast.kernels import simd
from horocast.kernels.compiled import InnerCompiler, primitive

# numba converts between Python's and numpy's scalars at every call, which mypy cannot follow.
Kernel = Callable[..., Any]
IdMatrix = Annotated[Ids, numba.int32[:, ::1]]
LongMatrix = Annotated[Longs, numba.int64[:, ::1]]
FloatMatrix = Annotated[Floats, numba.float32[:, ::1]]
DoubleMatrix = Annotated[Doubles, numba.float64[:, ::1]]
FlagMatrix = Annotated[Flags, numba.boolean[:, ::1]]
Strided = Annotated[Floats, numba.float32[:, :]]
Single = Annotated[Any, numba.float32]

LANES = 8
load, store = simd.accessors(LANES)
f32: Any = np.float32

_TYPES = {
    bool: numba.boolean,
    int: numba.int64,
    float: numba.float64,
    Ids: numba.int32[::1],
    Longs: numba.int64[::1],
    Floats: numba.float32[::1],
    Doubles: numba.float64[::1],
    Flags: numba.boolean[::1],
}
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler}


def record(dtype: np.dtype[Any]) -> Any:
    """The numba type of one record. Its fields are attributes, which numpy's types cannot say."""
    return numba.from_dtype(dtype)


@lower_cast(numba.types.NestedArray, numba.types.Array)  # type: ignore[untyped-decorator]
def _as_plain_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    """So that a record's field can be passed as an array. The two have one layout."""
    return value


def _type_of(hint: Any) -> Any:
    if hasattr(hint, "_fields"):
        return numba.types.BaseTuple.from_types(_types_of(hint), hint)
    return _TYPES.get(hint) or hint.__metadata__[0]


def _types_of(annotated: Any) -> tuple[Any, ...]:
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_type_of(hint) for name, hint in hints.items() if name != "return")


def _compile_on_demand(function: Kernel, hook: str, **options: Any) -> Kernel:
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    original = getattr(dispatcher, hook)

    def first_use(*arguments: Any) -> Any:
        with global_compiler_lock:
            if not dispatcher.overloads:
                dispatcher.compile(_types_of(function))
                dispatcher.disable_compile()
        return dispatcher if hook == "_compile_for_args" else original(*arguments)

    setattr(dispatcher, hook, first_use)
    result: Kernel = dispatcher
    return result


def kernel(function: Kernel) -> Kernel:
    """A function that Python calls."""
    return _compile_on_demand(function, "_compile_for_args", nogil=True, cache=True)


def inner(function: Kernel) -> Kernel:
    """A function that only kernels call."""
    return _compile_on_demand(function, "get_call_template", **_INNER)


def inline(function: Kernel) -> Kernel:
    """The same, for one that costs less than a call."""
    return _compile_on_demand(function, "get_call_template", forceinline=True, **_INNER)


def stack_array(dtype: Any, length: int) -> Kernel:
    """A function that gives a kernel an uninitialised array on its stack."""
    kind = numba.from_dtype(np.dtype(dtype))[::1]

    @primitive
    def allocate(typing: Any) -> Any:
        def generate(context: Any, builder: Any, *_: Any) -> Any:
            array, item = (
                context.make_array(kind)(context, builder),
                context.get_data_type(kind.dtype),
            )
            data, size = (
                cgutils.alloca_once(builder, item, length),
                cgutils.intp_t(kind.dtype.bitwidth // 8),
            )
            arrayobj.populate_array(array, data, [cgutils.intp_t(length)], [size], size, None)
            return array._getvalue()

        return kind(), generate

    return allocate
