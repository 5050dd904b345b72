"""Debezium's change events as adds, deletes and updates of one row's edge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from streams.arrays import Array
from streams.intake.decoder import Columns, Decoder
from streams.intake.parsing import parse_all
from streams.intake.rows import TEXT_FIELDS, UPDATE, Fault
from streams.mapping import Mapping
from streams.periods import Calendar

_OPS = {"c": "add", "r": "add", "u": UPDATE, "d": "delete"}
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

    def _read(
        self, records: Sequence[Any], values: list[Any], sizes: Array
    ) -> tuple[Columns, dict[int, Fault], list[int]]:
        envelopes, faults = parse_all(values, sizes, self._decode, self._envelope())
        changes = [envelope.payload or envelope for envelope in envelopes]
        blank = self.shape()
        columns = self._columns([(c.before if c.op == "d" else c.after) or blank for c in changes])
        before = self._columns([change.before or blank for change in changes])
        columns["op"] = [_OPS.get(change.op) for change in changes]
        if "id" not in self.mapping.fields:
            columns["id"] = list(map(_row_id, records))

        skipped = []
        for row, change in enumerate(changes):
            if values[row] is None:
                skipped.append(row)
            elif change.op not in _OPS:
                message = f"a Debezium op is c, r, u or d, not {change.op!r:.60}"
                faults.setdefault(row, Fault("unknown_op", message))
            elif change.op in "ud" and columns["id"][row] is None:
                message = "a Debezium update or delete needs a key, or --field id=COLUMN"
                faults.setdefault(row, Fault("missing_field", message))
            elif change.op == "u" and all(before[f][row] == columns[f][row] for f in _EDGE):
                if change.before is not None:
                    skipped.append(row)
            elif change.op == "d":
                # Without full replica identity, `before` holds made-up values beside the key.
                for name in (*_EDGE, "time"):
                    if name != "relation" or name not in self.mapping.constants:
                        columns[name][row] = None
        return columns, faults, skipped


def _row_id(record: Any) -> str | None:
    """The row's key, without the schema that changes with the table, and unique across tables."""
    key = record.key
    if not key:
        return None
    with suppress(ValueError, RecursionError):  # a key may have no schema around it
        key = bytes(msgspec.json.decode(key, type=_Key).payload)
    return f"{record.topic} {key.decode('latin-1')}"
