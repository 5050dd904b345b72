"""Records into events, by a mapping: the one set of rules for topics, files and Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events import limits, scalars
from horocast.streams.events.columns import (
    blank,
    from_texts,
    no_texts,
    same_text,
    text_lengths,
    to_arrow,
    to_numpy,
    valid,
)
from horocast.streams.events.faults import Fault, Faults, blame, faulty
from horocast.streams.events.mapping import NAME_FIELDS, Condition, Mapping
from horocast.streams.events.names import NotAName, compose, composed
from horocast.streams.events.ops import ADD, DELETE, FORGET, read_ops
from horocast.streams.events.values import Values
from horocast.streams.events.weights import A_WEIGHT, read_weights

_FEW = 32


@dataclass(slots=True)
class Events:
    rows: Array  # for each event, the row of the records that it came from
    text: dict[str, pa.Array]  # the names, and `op`, that any event has
    op: Array
    time: pa.Array  # as it was written
    weight: Array
    bad_weight: Array  # a mask of those whose weight was given, but is no number
    skipped: Array  # a mask of those that a filter leaves out, or that stand for an empty array
    faults: Faults

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pa.Array:
        return self.text[name] if name in self.text else no_texts(len(self))


def extract(records: Values, mapping: Mapping, wrong_type: str | None = None) -> Events:
    """`wrong_type` is the cause to give a value of a type that its field cannot have."""
    levels = _Levels(records, mapping.plan.arrays)
    size, faults = len(levels.rows), Faults()
    text: dict[str, pa.Array] = {}
    time, weight = no_texts(size), np.full(size, np.nan)
    for name, (depth, values) in levels.fields(mapping).items():
        if name == "weight":
            weight = levels.spread(read_weights(values), depth)
            continue
        column, errors = (scalars.numbers_or_texts if name == "time" else scalars.texts)(values)
        found: Faults = {}
        for row, error in errors.items():
            cause = "bad_time" if name == "time" else "bad_name"
            cause = (isinstance(error, NotAName) and wrong_type) or cause
            found[row] = Fault(cause, f"{_described(mapping, name).removesuffix(',')}: {error}")
        if name == "time":
            time = levels.spread(column, depth)
        else:
            checked = name == "op" or _are_plain(values)
            text[name] = levels.spread(column if checked else _checked(name, column, found), depth)
        faults = levels.spread_faults(found, depth) | faults if found else faults

    op = read_ops(text["op"], faults) if "op" in text else np.zeros(size, np.int8)
    events = Events(levels.rows, text, op, time, weight, np.isinf(weight), levels.empty, faults)
    if np.count_nonzero(events.bad_weight):
        weight[events.bad_weight] = np.nan
        if "weight" in mapping.fields:
            message = f"{_described(mapping, 'weight')} is not {A_WEIGHT}"
            blame(faults, events.bad_weight & (op == ADD), "bad_weight", message)
    _require_fields(events, mapping)
    for depth, condition in mapping.plan.conditions:
        met = _meets(levels.values[depth].at(condition.path), condition)
        events.skipped = events.skipped | ~levels.spread(met, depth)
    if np.count_nonzero(events.skipped):
        events.skipped = events.skipped & (op <= ADD)
        events.faults = {row: f for row, f in faults.items() if not events.skipped[row]}
    return events


class _Levels:
    """The records, the elements of the array that is fanned out, those of one within it, ..."""

    def __init__(self, records: Values, arrays: tuple[str, ...]) -> None:
        self.values = [records]
        self._above: list[Array] = []  # for each level but the last, each event's row in it
        self.empty = np.zeros(records.size, bool)
        for path in arrays:
            elements, rows, empty = self.values[-1].at(path).elements()
            self.values.append(elements)
            self._above = [*(above[rows] for above in self._above), rows]
            self.empty = self.empty[rows] | empty
        self.rows = self._above[0] if arrays else np.arange(records.size)

    def fields(self, mapping: Mapping) -> dict[str, tuple[int, Values]]:
        """The fields that any record has, and the level of each."""
        found, size = {}, self.values[0].size
        for name, (depth, path) in mapping.plan.fields.items():
            if (values := self.values[depth].at(path)).data is not None:
                found[name] = depth, values
        for name, value in mapping.constants.items():
            found[name] = 0, Values(same_text(value, size), size)
        return found

    def spread(self, column: Any, depth: int) -> Any:
        """A column of one level, in numpy or Arrow, with a row for each event."""
        if depth == len(self._above):
            return column
        rows = self._above[depth]
        return column[rows] if isinstance(column, np.ndarray) else column.take(to_arrow(rows))

    def spread_faults(self, faults: Faults, depth: int) -> Faults:
        if depth == len(self._above):
            return faults
        above = self._above[depth]
        rows = np.flatnonzero(faulty(faults, self.values[depth].size)[above])
        return {
            row: faults[at] for row, at in zip(rows.tolist(), above[rows].tolist(), strict=True)
        }


def _are_plain(names: Values) -> bool:
    """For the few names of one `feed`, Python sees sooner than Arrow that nothing is amiss."""
    if names.size > _FEW or type(names.data) is not list or names.shape.logical:
        return False
    return all(
        type(n) is str and 0 < len(n) <= limits.NAME_LENGTH and n.isascii() for n in names.data
    )


def _checked(name: str, column: pa.Array, faults: Faults) -> pa.Array:
    # An id is only ever compared with itself, by a hash that stored graphs hold.
    column = column if name == "id" else compose(column)
    lengths = text_lengths(column)
    if np.count_nonzero(lengths) < len(column):
        blame(faults, (lengths == 0) & valid(column), "bad_name", f"{name} is empty")
    if np.count_nonzero(lengths > limits.NAME_LENGTH):
        too_long = to_numpy(pc.utf8_length(column)) > limits.NAME_LENGTH
        message = f"{name} is longer than the limit of {limits.NAME_LENGTH} characters"
        blame(faults, too_long, "too_large", message)
        column = blank(column, too_long)
    return column


def _require_fields(events: Events, mapping: Mapping) -> None:
    """An add needs both ends and all that is mapped. The other ops need only some of it."""
    needed = {*mapping.fields, "source", "target"} - {"weight"}
    columns = {name: events.time if name == "time" else events.column(name) for name in needed}
    if not any(column.null_count for column in columns.values()):
        return
    op = events.op
    source, target, has_id = (valid(events.column(name)) for name in ("source", "target", "id"))
    pair = (op == ADD) | ((op == DELETE) & (~has_id | source | target))
    needs = {"id": (op == ADD) | (op == DELETE), "source": pair | (op == FORGET), "target": pair}
    for name in (name for name in ("time", "op", *NAME_FIELDS) if name in needed):
        message = f"{_described(mapping, name)} is missing or null"
        absent = needs.get(name, op == ADD) & ~valid(columns[name])
        blame(events.faults, absent, "missing_field", message)


def _meets(values: Values, condition: Condition) -> Array:
    if values.data is None:
        return np.full(values.size, condition.negated)
    column = compose(scalars.texts(values, scalars.spell_any)[0])
    wanted = from_texts(list(map(composed, condition.values)))
    return to_numpy(pc.is_in(column, wanted)) != condition.negated  # type: ignore[no-any-return]


def _described(mapping: Mapping, name: str) -> str:
    return f"{mapping.fields[name]}, mapped to {name}," if name in mapping.fields else name
