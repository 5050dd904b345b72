"""The rules that an event must meet, the same for Kafka and for files."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events import limits
from horocast.streams.events.columns import from_texts, to_arrow, to_numpy
from horocast.streams.events.messages import DEFAULT_RELATION, DEFAULT_TYPE
from horocast.streams.intake.rows import ADD, DELETE, FORGET, TEXT_FIELDS, TICK, UPDATE, Fault, Rows

_OPS = {"add": ADD, "delete": DELETE, "forget": FORGET, "tick": TICK}


def as_name(value: str | int | float) -> str:
    """A JSON name as text: 7 and 7.0 are "7"."""
    if not isinstance(value, float):
        return str(value)
    # Beyond 2^53 a float has lost the digits that told it from its neighbours.
    if not value.is_integer() or abs(value) > 2**53:
        raise ValueError(f"{value!r} is not a name: write it as text or as a whole number")
    return str(int(value))


def read_ops(column: pa.Array, faults: dict[int, Fault]) -> Array:
    coded = column.dictionary_encode()
    codes = np.array([*(_OPS.get(op, -1) for op in coded.dictionary.to_pylist()), ADD], np.int8)
    op: Array = codes[np.where(to_numpy(column.is_valid()), to_numpy(coded.indices), -1)]
    for row in np.flatnonzero(op < 0).tolist():
        message = f"op is add, delete, forget or tick, not {column[row].as_py()!r:.60}"
        faults.setdefault(row, Fault("unknown_op", message))
    return op


def validate(
    text: dict[str, pa.Array], op: Array, time: Array, faults: dict[int, Fault], last_tick: float
) -> Rows:
    """Rows with their defaults filled in. Each bad row gets its first fault in `faults`."""

    def blame(mask: Array, cause: str, message: str) -> None:
        for row in np.flatnonzero(mask).tolist():
            faults.setdefault(row, Fault(cause, message))

    text = {name: text.get(name, pa.nulls(len(op), pa.string())) for name in TEXT_FIELDS}
    has = {name: to_numpy(column.is_valid()) for name, column in text.items()}
    for name in (name for name in text if has[name].any()):
        length = to_numpy(pc.utf8_length(text[name]))
        blame(has[name] & (length == 0), "bad_name", f"{name} is empty")
        too_long = f"{name} is longer than the limit of {limits.NAME_LENGTH} characters"
        blame(length > limits.NAME_LENGTH, "too_large", too_long)

    adds = (op == ADD) | (op == UPDATE)
    by_id = (op == DELETE) & has["id"]
    edge = adds | ((op == DELETE) & ~by_id)
    pair = edge | (by_id & (has["source"] | has["target"]))
    blame((pair | (op == FORGET)) & ~has["source"], "missing_field", "source is missing")
    blame(pair & ~has["target"], "missing_field", "target is missing")
    blame((adds | (op == TICK)) & np.isnan(time), "missing_field", "time is missing")
    too_far = "a tick may be at most one period past the wall clock"
    blame((op == TICK) & (time > last_tick), "future_tick", too_far)

    # What a forget or a delete by id leaves out stays null, and matches anything.
    for name, needed, default in (
        ("relation", edge, DEFAULT_RELATION),
        ("source_type", pair, DEFAULT_TYPE),
        ("target_type", pair, DEFAULT_TYPE),
    ):
        if (absent := needed & ~has[name]).any():
            text[name] = pc.if_else(to_arrow(absent), from_texts([default])[0], text[name])
    rows = Rows.of(len(op), text)
    rows.facts["op"], rows.facts["time"], rows.facts["has_id"] = op, time, has["id"]
    return rows
