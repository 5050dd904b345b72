"""Columns of events as JSON values, with no Python for each row."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import blank, from_texts, rewrite, to_arrow
from horocast.streams.events.periods import Calendar
from horocast.streams.intake.rows import TEXT_FIELDS

_encode = msgspec.json.Encoder().encode


def event_values(
    texts: pa.RecordBatch, time: Array, weight: Array, calendar: Calendar
) -> list[bytes]:
    fields = {"time": _times(time, calendar)}
    fields |= {name: _quoted(texts[name]) for name in (*TEXT_FIELDS, "op")}
    fields["weight"] = _numbers(weight)
    values: list[bytes] = _objects(fields).cast(pa.binary()).to_pylist()
    return values


def _glued(*parts: pa.Array | str, **options: str) -> pa.Array:
    columns = [from_texts([part])[0] if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*columns, **options)


def _objects(fields: dict[str, pa.Array]) -> pa.Array:
    """JSON objects from columns of JSON values. Nulls are left out."""
    members = [_glued(f',"{name}":', values) for name, values in fields.items()]
    body = _glued(*members, null_handling="replace").cast(pa.binary())
    return _glued(pc.binary_replace_slice(body, 0, 1, b"{").cast(pa.string()), "}")


def _quoted(texts: pa.Array) -> pa.Array:
    # One look at all the bytes, as few columns have anything to escape.
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    if ((data < 0x20) | (data == ord('"')) | (data == ord("\\"))).any():
        return rewrite(texts, lambda text: _encode(text).decode())
    return _glued('"', texts, '"')


def _numbers(values: Array) -> pa.Array:
    absent = np.isnan(values)
    if absent.all():
        return pa.nulls(len(values), pa.string())
    return blank(to_arrow(np.where(absent, 0, values)).cast(pa.string()), absent)


def _times(time: Array, calendar: Calendar) -> pa.Array:
    """With a calendar, as ISO 8601, which is never misread."""
    absent = np.isnan(time)
    distinct, index = np.unique(np.where(absent, 0, time), return_inverse=True)
    if calendar.steps:
        whole = (distinct == np.floor(distinct)).all() and np.abs(distinct).max(initial=0) < 2**63
        spelled = to_arrow(distinct.astype(np.int64) if whole else distinct).cast(pa.string())
    else:
        moments = to_arrow(np.rint(distinct * 1e6).astype(np.int64)).cast(pa.timestamp("us"))
        text = pc.replace_substring(moments.cast(pa.string()), " ", "T")
        spelled = _glued('"', pc.replace_substring(text, ".000000", ""), 'Z"')
    return blank(spelled.take(to_arrow(index)), absent)
