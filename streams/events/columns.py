"""Arrow columns to and from numpy and Python.

Arrow's own converters import pandas, which takes longer than reading most files.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
_arrow_type = lru_cache(None)(pa.from_numpy_dtype)


def to_numpy(values: pa.Array) -> NDArray[Any]:
    """Numbers or booleans, read-only, with 0 for null."""
    if pa.types.is_boolean(values.type):
        return _bits(values, 1) & valid(values) if values.null_count else _bits(values, 1)
    if values.null_count:
        values = values.fill_null(to_arrow(np.zeros(1, np.int8)).cast(values.type)[0])
    return np.from_dlpack(values)


def valid(values: pa.Array) -> Mask:
    if 0 < values.null_count < len(values):
        return _bits(values, 0)
    return np.zeros(len(values), bool) if values.null_count else ~np.zeros(len(values), bool)


def _bits(values: pa.Array, buffer: int) -> Mask:
    packed = np.frombuffer(values.buffers()[buffer] or b"", np.uint8)[values.offset // 8 :]
    skipped = values.offset % 8
    bits = np.unpackbits(packed, count=skipped + len(values), bitorder="little")
    return bits[skipped:].view(bool)


@lru_cache(16)
def no_texts(size: int) -> pa.Array:
    return pa.nulls(size, pa.string())


@lru_cache(64)
def same_text(text: str, size: int) -> pa.Array:
    return pa.repeat(from_texts([text])[0], size)


def holds_text(kind: pa.DataType) -> bool:
    named = "string" in str(kind) or "binary" in str(kind) or isinstance(kind, pa.JsonType)
    return named and not pa.types.is_nested(kind)


def text_offsets(texts: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def text_lengths(texts: pa.Array) -> NDArray[np.int32]:
    """In bytes."""
    offsets = text_offsets(texts)
    return offsets[1:] - offsets[:-1]


def text_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """All the strings, end to end."""
    offsets = text_offsets(texts)
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def to_arrow(values: NDArray[Any]) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), buffers)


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
    count = np.count_nonzero(mask)
    return put(values, mask, pa.nulls(count, values.type)) if count else values


def join(left: pa.Array, right: pa.Array, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(left, right, from_texts([between])[0])


def rewrite(values: pa.Array, change: Callable[[Any], str | None]) -> pa.Array:
    """Apply `change` once to each distinct value. Null stays null."""
    coded = values.dictionary_encode()
    return from_texts([change(value) for value in coded.dictionary.to_pylist()]).take(coded.indices)
