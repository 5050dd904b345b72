"""The rules that an event must meet, the same for Kafka and for files."""

from itertools import repeat
from operator import length_hint
from types import NoneType
from typing import Any

import numpy as np

from streams import limits
from streams.arrays import Array, objects
from streams.intake.rows import (
    ADD,
    DELETE,
    FORGET,
    RELATION,
    SOURCE_TYPE,
    TARGET_TYPE,
    TEXT_FIELDS,
    TICK,
    UPDATE,
    Fault,
    Rows,
)
from streams.messages import DEFAULT_RELATION, DEFAULT_TYPE

# UPDATE goes by its number, so that no record's text can ask for it.
_OPS = {None: ADD, "add": ADD, "delete": DELETE, "forget": FORGET, "tick": TICK, UPDATE: UPDATE}


def as_name(value: str | int | float) -> str:
    """A JSON name as text: 7 and 7.0 are "7"."""
    if not isinstance(value, float):
        return str(value)
    # Beyond 2^53 a float has lost the digits that told it from its neighbours.
    if not value.is_integer() or abs(value) > 2**53:
        raise ValueError(f"{value!r} is not a name: write it as text or as a whole number")
    return str(int(value))


def validate(
    columns: dict[str, list[Any]], time: Array, faults: dict[int, Fault], last_tick: float
) -> Rows:
    """Rows with their defaults filled in. Each bad row gets its first fault in `faults`."""
    rows = Rows.blank(len(time))
    op = rows.facts["op"]
    rows.facts["time"] = time

    def blame(mask: Array, cause: str, message: str) -> None:
        for row in np.flatnonzero(mask).tolist():
            faults.setdefault(row, Fault(cause, message))

    if "op" in columns:
        op[:] = np.fromiter(map(_OPS.get, columns["op"], repeat(-1)), np.int8, len(rows))
        for row in np.flatnonzero(op < 0).tolist():
            message = f"op is add, delete, forget or tick, not {columns['op'][row]!r:.60}"
            faults.setdefault(row, Fault("unknown_op", message))

    has = {name: np.zeros(len(rows), bool) for name in TEXT_FIELDS}
    for column, name in enumerate(TEXT_FIELDS):
        values = columns.get(name, [])
        kinds = set(map(type, values))
        if kinds <= {NoneType}:
            continue
        if kinds == {int}:
            values = list(map(str, values))
        elif kinds - {str, NoneType}:
            values = _names(name, values, faults)
        text = rows.text[:, column] = objects(values)
        length = np.fromiter(map(length_hint, values), np.int64, len(rows))
        has[name] = length > 0
        if not has[name].all():
            blame(text == "", "bad_name", f"{name} is empty")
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

    # What a forget or a delete by id leaves out stays None, and matches anything.
    rows.text[edge & ~has["relation"], RELATION] = DEFAULT_RELATION
    rows.text[pair & ~has["source_type"], SOURCE_TYPE] = DEFAULT_TYPE
    rows.text[pair & ~has["target_type"], TARGET_TYPE] = DEFAULT_TYPE
    rows.facts["has_id"] = has["id"]
    return rows


def _names(field: str, values: list[Any], faults: dict[int, Fault]) -> list[str | None]:
    names: list[str | None] = []
    for value in values:
        try:
            names.append(None if value is None else as_name(value))
        except ValueError as error:
            faults.setdefault(len(names), Fault("bad_name", f"{field}: {error}"))
            names.append(None)
    return names
