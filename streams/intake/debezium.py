"""Debezium's change events as adds, deletes and updates of one row's edge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.events.columns import blank, to_numpy
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.intake.decoder import Decoder, Read
from horocast.streams.intake.parsing import parse_all
from horocast.streams.intake.rows import ADD, DELETE, TEXT_FIELDS, UPDATE, Fault

_OPS = {"c": ADD, "r": ADD, "u": UPDATE, "d": DELETE}
_EDGE = [name for name in TEXT_FIELDS if name != "id"]


class _Key(msgspec.Struct):
    schema: msgspec.Raw
    payload: msgspec.Raw


class DebeziumDecoder(Decoder):
    def __init__(self, mapping: Mapping, calendar: Calendar) -> None:
        super().__init__(replace(mapping, foreign=True), calendar)
        row: Any = self.shape
        fields = [
            ("op", str | None, None),
            ("before", row | None, None),
            ("after", row | None, None),
        ]
        change: Any = msgspec.defstruct("Change", fields)
        self._envelope = msgspec.defstruct("Envelope", [*fields, ("payload", change | None, None)])
        self._decode = msgspec.json.Decoder(self._envelope).decode

    def _read(self, records: Sequence[Any], values: list[Any], sizes: Array) -> Read:
        envelopes, faults = parse_all(values, sizes, self._decode, self._envelope())
        changes = [envelope.payload or envelope for envelope in envelopes]
        empty = self.shape()
        rows = [
            (change.before if change.op == "d" else change.after) or empty for change in changes
        ]
        columns = self._columns(rows, faults)
        if "id" not in self.mapping.fields:
            columns["id"] = pa.array(list(map(_row_id, records)), pa.string())
        op = np.array([_OPS.get(change.op, -1) for change in changes], np.int8)
        for row in np.flatnonzero(op < 0).tolist():
            message = f"a Debezium op is c, r, u or d, not {changes[row].op!r:.60}"
            faults.setdefault(row, Fault("unknown_op", message))
        keyless = Fault("missing_field", "a Debezium update or delete needs a key, or --field id=")
        for row in np.flatnonzero((op > ADD) & to_numpy(columns["id"].is_null())).tolist():
            faults.setdefault(row, keyless)

        skipped = np.array([value is None for value in values])
        edge = [get for name, get in self._getters.items() if name in _EDGE]
        for row in np.flatnonzero(op == UPDATE).tolist():
            if (before := changes[row].before) and row not in faults:
                skipped[row] = all(get(before) == get(rows[row]) for get in edge)
        # Without full replica identity, a delete has made-up values beside its key.
        for name in columns.keys() - {"id"} - ({"relation"} & self.mapping.constants.keys()):
            columns[name] = blank(columns[name], op == DELETE)
        return Read(columns, op, faults, skipped)


def _row_id(record: Any) -> str | None:
    """The row's key, without the schema that changes with the table, and unique across tables."""
    key = record.key
    if not key:
        return None
    with suppress(ValueError, RecursionError):  # a key may have no schema around it
        key = bytes(msgspec.json.decode(key, type=_Key).payload)
    return f"{record.topic} {key.decode('latin-1')}"
