"""Kafka records into rows, by a topic's mapping."""

from collections.abc import Sequence
from operator import attrgetter, length_hint
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streams.arrays import Array, objects
from streams.errors import HorocastError
from streams.intake.parsing import parse_all
from streams.intake.rows import Fault, Refusal, Rows
from streams.intake.validation import validate
from streams.mapping import FIELDS, Mapping
from streams.periods import Calendar
from streams.times import parse_times

_RECORD_OVERHEAD = 600  # bytes of Python objects around one waiting record

Columns = dict[str, list[Any]]


class Decoder:
    def __init__(self, mapping: Mapping, calendar: Calendar) -> None:
        self.mapping, self.calendar = mapping, calendar
        unread = {"id", "op"} if mapping.foreign else set()
        paths = {name: [name] for name in FIELDS if name not in unread | mapping.constants.keys()}
        paths |= {name: path.split(".") for name, path in mapping.fields.items()}
        self.shape, attributes = _shape(paths)
        self._getters = {name: attrgetter(path) for name, path in attributes.items()}
        self._decode = msgspec.json.Decoder(self.shape).decode

    def decode(self, records: Sequence[Any], last_tick: float, refusals: list[Refusal]) -> Rows:
        """The sound records as rows. The others go to `refusals`, unless the format skips them."""
        values = list(map(attrgetter("value"), records))
        sizes = np.fromiter(map(length_hint, values), np.int32, len(values))
        columns, faults, skipped = self._read(records, values, sizes)
        self._require_mapped(columns, faults)
        rows = validate(columns, self._times(records, columns, faults), faults, last_tick)
        rows.records = objects(list(records))
        rows.facts["size"] = sizes + _RECORD_OVERHEAD
        rows.facts["offset"] = np.fromiter(map(attrgetter("offset"), records), np.int64, len(rows))
        for row in skipped:
            faults.pop(row, None)
        rows.facts["size"][skipped] = 0
        rows = rows.refuse(faults, refusals)
        return rows.where(rows.facts["size"] > 0)

    def _read(
        self, records: Sequence[Any], values: list[Any], sizes: Array
    ) -> tuple[Columns, dict[int, Fault], list[int]]:
        parsed, faults = parse_all(values, sizes, self._decode, self.shape())
        return self._columns(parsed), faults, []

    def _columns(self, parsed: list[Any]) -> Columns:
        columns = {name: list(map(get, parsed)) for name, get in self._getters.items()}
        return columns | {name: [v] * len(parsed) for name, v in self.mapping.constants.items()}

    def _require_mapped(self, columns: Columns, faults: dict[int, Fault]) -> None:
        ops = columns.get("op")
        for name, path in self.mapping.fields.items():
            if None in columns[name]:
                fault = Fault("missing_field", f"{path}, mapped to {name}, is missing or null")
                for row, value in enumerate(columns[name]):
                    # A retraction or a tick needs only some fields; validation knows which.
                    if value is None and (name == "id" or not _is_partial(ops, row)):
                        faults.setdefault(row, fault)

    def _times(self, records: Sequence[Any], columns: Columns, faults: dict[int, Fault]) -> Array:
        mapping = self.mapping
        values = _time_column(columns["time"])
        time, errors = parse_times(values, self.calendar, mapping.time_unit, mapping.date_format)
        for row, message in errors.items():
            faults.setdefault(row, Fault("bad_time", message))
        if values.null_count and not self.calendar.steps:
            stamps = np.fromiter(map(attrgetter("timestamp"), records), np.float64, len(records))
            absent = np.isnan(time) & (stamps >= 0)
            if any(ops := columns.get("op", [])):
                absent &= [not _is_partial(ops, row) for row in range(len(ops))]
            time = np.where(absent, stamps / 1000, time)
        return time


def _is_partial(ops: list[Any] | None, row: int) -> bool:
    return ops is not None and ops[row] in ("delete", "forget", "tick")


def _time_column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {float}:
        return pa.array(values, pa.float64())
    if kinds == {int} and max(map(abs, filter(None, values)), default=0) < 2**63:
        return pa.array(values, pa.int64())
    if kinds - {str}:
        values = [None if value is None else str(value) for value in values]
    return pa.array(values, pa.string())


def _shape(paths: dict[str, list[str]]) -> tuple[type[msgspec.Struct], dict[str, str]]:
    """A struct that reads these paths and skips the rest, and each field's attribute in it."""
    fields: list[tuple[str, Any, Any]] = []
    keys, attributes = {}, {}
    for number, key in enumerate(dict.fromkeys(path[0] for path in paths.values())):
        slot = f"f{number}"
        keys[slot] = key
        below = {name: path[1:] for name, path in paths.items() if path[0] == key}
        deeper = {name: path for name, path in below.items() if path}
        if not deeper:
            fields.append((slot, (str if "op" in below else str | int | float) | None, None))
            attributes |= dict.fromkeys(below, slot)
        elif len(deeper) < len(below):
            name = next(iter(below.keys() - deeper.keys()))
            raise HorocastError(f"{key} holds other fields, so map {name} with --field or --set")
        else:
            inner, within = _shape(deeper)
            fields.append((slot, inner, msgspec.field(default_factory=inner)))
            attributes |= {name: f"{slot}.{path}" for name, path in within.items()}
    return msgspec.defstruct("Record", fields, rename=keys, gc=False), attributes
