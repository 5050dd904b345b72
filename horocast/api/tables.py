"""The outputs' records as flat tables, with one row for each candidate."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from horocast.streams.events import messages

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_NUMERIC_TIME = re.compile(rb'"(?:start|time)": ?[-\d]')


def table(output: str, values: Sequence[bytes], steps: bool | None = None) -> pa.Table:
    """`values` are JSON records. Times are numbers if they count `steps`, and else instants."""
    text = b"\n".join(map(_with_text_id, values) if output == messages.ANSWERS else values)
    if steps is None:
        steps = bool(_NUMERIC_TIME.search(text))
    schema = pa.schema(_fields(_REAL if steps else pa.timestamp("us", "UTC"))[output])
    records = schema.empty_table()
    if values:
        records = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(
                use_threads=False, block_size=(1 << 20) + max(map(len, values))
            ),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
    if "cold_start" in schema.names:
        cold = records["cold_start"].fill_null(False)
        records = records.set_column(schema.get_field_index("cold_start"), "cold_start", cold)
        records = _by_candidate(records)
    flat = records.flatten()
    return flat.rename_columns([name.replace(".", "_") for name in flat.column_names])


def _with_text_id(value: bytes) -> bytes:
    """A query's id may be text or a number, but a column has one type."""
    answer = msgspec.json.decode(value)
    return (
        value if answer["id"] is None else msgspec.json.encode(answer | {"id": str(answer["id"])})
    )


def _by_candidate(records: pa.Table) -> pa.Table:
    """A record with no candidates keeps one row, so that its error is not lost."""
    lists = records["candidates"].combine_chunks()
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.maximum(sizes, 1)
    parents = np.repeat(np.arange(len(sizes)), rows)
    places, none = np.arange(len(parents)) - (np.cumsum(rows) - rows)[parents], sizes[parents] == 0
    picked = pa.array((np.cumsum(sizes) - sizes)[parents] + places, mask=none)
    candidates = lists.flatten().take(picked)
    flat = records.drop_columns("candidates").take(parents)
    flat = flat.append_column("position", pa.array(places + 1, mask=none))
    for field, column in zip(candidates.type, candidates.flatten(), strict=True):
        flat = flat.append_column(field.name, column)
    return flat


def _each(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


def _fields(time: pa.DataType) -> dict[str, dict[str, pa.DataType]]:
    period = pa.struct(_each(time, "start end"))
    link = _each(_TEXT, "source source_type relation target target_type")
    origin = {"topic": _TEXT, **_each(_WHOLE, "partition offset"), "file": _TEXT, "line": _WHOLE}
    candidate = {
        **_each(_TEXT, "node type"),
        **_each(_REAL, "score probability"),
        "new": _FLAG,
        "expected_weight": _REAL,
    }
    reason = pa.struct({**link, "period": period, "count": _WHOLE, "weight": _REAL})
    judged = {**candidate, **_each(_REAL, "rank surprise rarity"), "because": pa.list_(reason)}
    return {
        messages.FORECASTS: {
            "id": _TEXT,
            "period": period,
            **_each(_TEXT, "source source_type relation"),
            "cold_start": _FLAG,
            "candidates": pa.list_(pa.struct(candidate)),
        },
        messages.ANSWERS: {
            **{"id": _TEXT, "period": period, "as_of": time, **link, "cold_start": _FLAG},
            "error": pa.struct(_each(_TEXT, "code message")),
            "candidates": pa.list_(pa.struct(judged)),
        },
        messages.SURPRISES: {
            **{"id": _TEXT, "time": time, **link, **_each(_REAL, "weight surprise rarity")},
            "reasons": pa.list_(_TEXT),
            "origin": pa.struct(origin),
        },
        messages.PERIODS: {
            "period": period,
            **_each(_WHOLE, "events late scored"),
            **_each(_REAL, "mrr hits_at_1 hits_at_10"),
            "baseline": _TEXT,
            **_each(_REAL, "baseline_mrr coverage published_hit_rate hierarchy"),
            "next_period": period,
            **_each(_WHOLE, "next_forecasts omitted"),
        },
        messages.EMBEDDINGS: {
            **_each(_TEXT, "node type"),
            "period": period,
            "vector": pa.list_(pa.float32()),
        },
        messages.REJECTED: {**origin, **_each(_TEXT, "cause message record")},
    }
