"""Arrow columns to and from numpy and Python.

Arrow's own converters import pandas, which takes longer than reading most files.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def to_numpy(values: pa.Array) -> NDArray[Any]:
    """Numbers or booleans, read-only, with 0 for null."""
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).view(bool)
    if values.null_count:
        values = values.fill_null(to_arrow(np.zeros(1, np.int8)).cast(values.type)[0])
    return np.from_dlpack(values)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    column = cut(b"".join(encoded), np.cumsum([len(text) for text in encoded]))
    return blank(column, np.array([text is None for text in texts], bool))


def cut(data: bytes, ends: NDArray[Any]) -> pa.Array:
    """The strings that end at these offsets of UTF-8 `data`."""
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(ends), buffers)


def cut_lines(data: bytes) -> pa.Array:
    """Each line with its newline; `data` ends with one."""
    return cut(data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)


def matches(texts: pa.Array, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def keep(values: pa.Array, mask: Mask) -> pa.Array:
    return values if mask.all() else values.filter(to_arrow(mask))


def put(values: pa.Array, mask: Mask, others: pa.Array) -> pa.Array:
    """`values`, with `others` in turn in the places that `mask` marks."""
    return pc.replace_with_mask(values, to_arrow(mask), others) if mask.any() else values


def blank(values: pa.Array, mask: Mask) -> pa.Array:
    return put(values, mask, pa.nulls(int(mask.sum()), values.type))


def join(left: pa.Array, right: pa.Array, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(left, right, from_texts([between])[0])


def rewrite(values: pa.Array, change: Callable[[Any], str | None]) -> pa.Array:
    """Apply `change` once to each distinct value. Null stays null."""
    coded = values.dictionary_encode()
    return from_texts([change(value) for value in coded.dictionary.to_pylist()]).take(coded.indices)
