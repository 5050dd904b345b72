"""Kafka records into rows, by a topic's mapping."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter, length_hint
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import to_numpy
from horocast.streams.events.mapping import FIELDS, Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_times
from horocast.streams.events.weights import parse_weights
from horocast.streams.intake.parsing import parse_all
from horocast.streams.intake.rows import ADD, DELETE, UPDATE, Fault, Refusal, Rows
from horocast.streams.intake.validation import as_name, read_ops, validate

_CHUNK = 4096  # records whose Python objects fit the processor's cache together
_RECORD_OVERHEAD = 600  # bytes of Python objects around one waiting record


class Read(NamedTuple):
    columns: dict[str, pa.Array]
    op: Array
    faults: dict[int, Fault]
    skipped: Array  # a mask of the records that the format passes over


class Decoder:
    def __init__(self, mapping: Mapping, calendar: Calendar) -> None:
        self.mapping, self.calendar = mapping, calendar
        unread = {"id", "op"} if mapping.foreign else set()
        paths = {name: [name] for name in FIELDS if name not in unread | mapping.constants.keys()}
        paths |= {name: path.split(".") for name, path in mapping.fields.items()}
        self.shape, attributes = _shape(paths)
        self._getters = {name: attrgetter(path) for name, path in attributes.items()}
        self._decode = msgspec.json.Decoder(self.shape).decode
        pa.array([""])  # its first call imports pandas, which the first batch should not wait for

    def decode(self, records: Sequence[Any], last_tick: float, refusals: list[Refusal]) -> Rows:
        """The sound records as rows. The others go to `refusals`, unless the format skips them."""
        starts = range(0, len(records), _CHUNK)
        return Rows.join([self._rows(records[i : i + _CHUNK], last_tick, refusals) for i in starts])

    def _rows(self, records: Sequence[Any], last_tick: float, refusals: list[Refusal]) -> Rows:
        values = [record.value for record in records]
        sizes = np.fromiter(map(length_hint, values), np.int32, len(values))
        columns, op, faults, skipped = self._read(records, values, sizes)
        whole = (op == ADD) | (op == UPDATE)
        for name, path in self.mapping.fields.items():
            # A retraction or a tick needs only some fields, and validation knows which.
            absent = to_numpy(columns[name].is_null()) & (whole | ((name == "id") & (op == DELETE)))
            absent &= name != "weight"
            fault = Fault("missing_field", f"{path}, mapped to {name}, is missing or null")
            faults = dict.fromkeys(np.flatnonzero(absent).tolist(), fault) | faults
        time = self._times(records, columns["time"], whole, faults)
        rows = validate(columns, op, time, faults, last_tick)
        rows.facts["weight"], bad = parse_weights(columns["weight"])
        if "weight" in self.mapping.fields:
            for row in np.flatnonzero(bad & whole).tolist():
                faults.setdefault(row, Fault("bad_weight", "weight is not a finite number"))
        rows.batches.fill(records)
        rows.facts["size"] = np.where(skipped, 0, sizes + _RECORD_OVERHEAD)
        first, last = records[0].offset, records[-1].offset
        gapless = last - first == len(records) - 1
        rows.facts["offset"] = (
            np.arange(first, last + 1) if gapless else [r.offset for r in records]
        )
        rows = rows.refuse({row: f for row, f in faults.items() if not skipped[row]}, refusals)
        return rows.where(rows.facts["size"] > 0)

    def _read(self, records: Sequence[Any], values: list[Any], sizes: Array) -> Read:
        parsed, faults = parse_all(values, sizes, self._decode, self.shape())
        columns = self._columns(parsed, faults)
        op = read_ops(columns["op"], faults) if "op" in columns else np.full(len(parsed), ADD)
        return Read(columns, op, faults, np.zeros(len(parsed), bool))

    def _columns(self, parsed: list[Any], faults: dict[int, Fault]) -> dict[str, pa.Array]:
        columns = {
            n: _column(n, list(map(get, parsed)), faults) for n, get in self._getters.items()
        }
        return columns | {n: pa.repeat(v, len(parsed)) for n, v in self.mapping.constants.items()}

    def _times(
        self, records: Sequence[Any], values: pa.Array, whole: Array, faults: dict[int, Fault]
    ) -> Array:
        mapping = self.mapping
        time, errors = parse_times(values, self.calendar, mapping.time_unit, mapping.date_format)
        for row, message in errors.items():
            faults.setdefault(row, Fault("bad_time", message))
        if values.null_count and not self.calendar.steps:
            stamps = np.array([record.timestamp for record in records], np.float64)
            time = np.where(np.isnan(time) & whole & (stamps >= 0), stamps / 1000, time)
        return time


def _column(field: str, values: list[Any], faults: dict[int, Fault]) -> pa.Array:
    """One field's values as text, or for times as numbers too. Most columns are of one type."""
    for kind in (pa.string(), None):
        with suppress(pa.ArrowException, OverflowError):
            column = pa.array(values, kind)
            if field in ("time", "weight") or column.type != pa.float64():
                return column if field in ("time", "weight") else column.cast(pa.string())
    if field == "weight":
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    texts: list[str | None] = []
    for value in values:
        try:
            texts.append(
                value if value is None else str(value) if field == "time" else as_name(value)
            )
        except ValueError as error:
            faults.setdefault(len(texts), Fault("bad_name", f"{field}: {error}"))
            texts.append(None)
    return pa.array(texts, pa.string())


def _shape(paths: dict[str, list[str]]) -> tuple[type[msgspec.Struct], dict[str, str]]:
    """A struct that reads these paths and skips the rest, and each field's attribute in it."""
    fields: list[tuple[str, Any, Any]] = []
    keys: dict[str, str] = {}
    attributes: dict[str, str] = {}
    for number, key in enumerate(dict.fromkeys(path[0] for path in paths.values())):
        slot = f"f{number}"
        keys[slot] = key
        below = {name: path[1:] for name, path in paths.items() if path[0] == key}
        deeper = {name: path for name, path in below.items() if path}
        if not deeper:
            kind = (str if "op" in below else str | int | float) | None
            fields.append((slot, Any if list(below) == ["weight"] else kind, None))
            attributes |= dict.fromkeys(below, slot)
        elif len(deeper) < len(below):
            name = next(iter(below.keys() - deeper.keys()))
            raise HorocastError(f"{key} holds other fields, so map {name} with --field or --set")
        else:
            inner, within = _shape(deeper)
            fields.append((slot, inner, msgspec.field(default_factory=inner)))
            attributes |= {name: f"{slot}.{path}" for name, path in within.items()}
    return msgspec.defstruct("Record", fields, rename=keys, gc=False), attributes
