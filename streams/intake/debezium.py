"""Debezium's change events, so that the graph's edges stay those of the table's rows."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events import scalars
from horocast.streams.events.columns import blank, no_texts, to_arrow, valid
from horocast.streams.events.extraction import Events, extract
from horocast.streams.events.faults import Fault, Faults, blame, faulty
from horocast.streams.events.jsontext import PAYLOAD
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.ops import ADD, DELETE, UNKNOWN, code_ops
from horocast.streams.events.paths import EACH, ENVELOPE, split_head
from horocast.streams.events.periods import Calendar
from horocast.streams.events.values import Values
from horocast.streams.intake.decoder import Decoder
from horocast.streams.intake.metadata import is_metadata, key_text, read_keys
from horocast.streams.intake.rows import TRUNCATE, UPDATE, Rows

_CREATED, _READ, _UPDATED, _DELETED, _TRUNCATED, _MESSAGE = range(6)
_CHANGES = dict(zip("crudtm", range(6), strict=True))
_TOMBSTONE = b'{"op":"d"}'

# What stands for a large value that an update left alone, in a column of each type.
_UNAVAILABLE = "__debezium_unavailable_value"
_AS_BYTES = _UNAVAILABLE.encode()
_PLACEHOLDERS = (
    *(_UNAVAILABLE, _AS_BYTES, base64.b64encode(_AS_BYTES).decode()),
    *([_UNAVAILABLE], [_AS_BYTES], list(_AS_BYTES)),
)


class DebeziumDecoder(Decoder):
    def __init__(self, mapping: Mapping, calendar: Calendar) -> None:
        if "op" in mapping.fields | mapping.constants or EACH in mapping.path("id"):
            raise HorocastError("with --format debezium, op is the change's, and id is the row's")
        super().__init__(replace(mapping, format="debezium"), calendar)
        in_row = [path for path in self._paths if split_head(path)[0] != ENVELOPE]
        paths = ["op", *(f"after.{path}" for path in in_row)]
        paths += (split_head(path)[1] for path in self._paths if path not in in_row)
        self._id = mapping.fields.get("id") if mapping.fields.get("id") in in_row else None
        paths += [f"before.{self._id}"] if self._id else []
        self._reads_keys |= bool(self._id)
        self._paths = (*paths, *(f"{PAYLOAD}.{path}" for path in paths))
        self._in_row = in_row

    def _read(
        self, records: Sequence[Any], values: list[Any], last_tick: float, faults: Faults
    ) -> Iterator[Rows]:
        values = [_TOMBSTONE if value is None else value for value in values]
        for group in self._groups(records, values, self._paths, faults):
            beside = {key: of for key, of in group.values.members.items() if is_metadata(key)}
            payload = group.values.member(PAYLOAD)
            wrapped = payload.given()
            for envelope, mask in ((payload, wrapped), (group.values, ~wrapped)):
                if len(at := np.flatnonzero(mask)):
                    members = beside | {ENVELOPE: envelope}
                    if not mask.all():
                        members = {key: member.take(at) for key, member in members.items()}
                    yield self._changes(records, group.records[at], members, last_tick, faults)

    def _changes(
        self,
        records: Sequence[Any],
        index: Array,
        members: dict[str, Values],
        last_tick: float,
        faults: Faults,
    ) -> Rows:
        envelope = members[ENVELOPE]
        after = envelope.member("after")
        row = Values(after.data, after.size, after.shape)
        row.members |= members
        changes = _read_changes(envelope)
        events = extract(row, self.mapping, "bad_field")
        change = changes[events.rows]
        self._leave_out_nulls(events, row, change)
        self._find_placeholders(events, row, changes)
        ids = self._ids(records, index, envelope, events, changes)

        # One row retracts the edges of a table's row that is gone, or that now has none.
        first = np.diff(events.rows, prepend=-1) > 0
        edges = np.bincount(events.rows, ~events.skipped & (change <= _UPDATED))[events.rows]
        gone = first & (edges == 0) & (change >= _READ) & (change <= _DELETED)
        truncates = first & (change == _TRUNCATED)
        bare = gone | truncates
        events.op = np.select([gone, truncates], [DELETE, TRUNCATE], ADD).astype(np.int8)
        events.skipped = (events.skipped | (change > _UPDATED)) & ~bare
        events.faults = {at: fault for at, fault in events.faults.items() if not bare[at]}
        events.text = {name: blank(column, bare) for name, column in events.text.items()}
        events.text["id"] = blank(ids, truncates)
        events.time, events.weight[bare] = blank(events.time, bare), np.nan
        _blame_changes(events, envelope, change)
        index = index[events.rows]
        for at in np.flatnonzero(gone & ~valid(ids)).tolist():
            events.skipped[at] = records[index[at]].value is None

        rows = self._rows(events, records, index, last_tick, faults)
        rows.facts["op"][rows.facts["op"] == ADD] = UPDATE
        rows.facts["scope"] = zlib.crc32(records[0].topic.encode()) | 1
        return rows

    def _leave_out_nulls(self, events: Events, row: Values, change: Array) -> None:
        """A row with NULL in a mapped column has no edge. One with no such column is mis-mapped."""
        missing = {at: f for at, f in events.faults.items() if f.cause == "missing_field"}
        if not missing:
            return
        there = row.given()
        # A document has no columns: an update takes a key away as a table's would set it to NULL.
        documents = np.array([isinstance(value, str | bytes) for value in row.objects()], bool)
        loose = (there & documents)[events.rows] & (change == _UPDATED)
        for name in {*self.mapping.fields, "source", "target"} - {
            *self.mapping.constants,
            "weight",
        }:
            if (path := self.mapping.path(name)) in self._in_row:
                there = there & (row.holds(path) | row.holds(split_head(path)[0]))
        events.skipped |= faulty(missing, len(events)) & (there[events.rows] | loose)

    def _find_placeholders(self, events: Events, row: Values, changes: Array) -> None:
        updates = np.flatnonzero(changes == _UPDATED)
        columns = {split_head(path)[0] for path in self._in_row} if len(updates) else ()
        for name in sorted(columns):
            if (column := row.member(name)).data is None:
                continue
            held = np.zeros(len(changes), bool)
            held[updates] = list(map(_PLACEHOLDERS.__contains__, column.take(updates).objects()))
            message = (
                f"Debezium left out {name}, a large value that this update did not change, so the"
                " row's edge stays as it was; set the table's REPLICA IDENTITY to FULL"
            )
            for at in np.flatnonzero(held[events.rows]).tolist():
                events.faults[at], events.skipped[at] = Fault("missing_field", message), False

    def _ids(
        self, records: Sequence[Any], index: Array, envelope: Values, events: Events, changes: Array
    ) -> pa.Array:
        """For each event, what tells its row from the table's others."""
        if "id" not in self.mapping.fields:
            keyed = zip(map(records.__getitem__, index.tolist()), changes.tolist(), strict=True)
            ids = pa.array([_row_id(record, change) for record, change in keyed], pa.string())
            return ids if len(ids) == len(events) else ids.take(to_arrow(events.rows))
        ids = events.column("id")
        if self._id and (deletes := changes == _DELETED).any():
            # A tombstone has only its key.
            (keys,) = read_keys(
                [records[at] for at in index.tolist()], [self._id], self._reader, Faults()
            )
            for values in (envelope.member("before").at(self._id), keys):
                known = no_texts(len(index)) if values.data is None else scalars.texts(values)[0]
                ids = pc.coalesce(ids, blank(known, ~deletes).take(to_arrow(events.rows)))
        return ids


def _read_changes(envelope: Values) -> Array:
    op = envelope.member("op")
    column = no_texts(op.size) if op.data is None else scalars.texts(op)[0]
    return code_ops(column, _CHANGES, UNKNOWN)


def _blame_changes(events: Events, envelope: Values, change: Array) -> None:
    found = Faults()
    for at in np.flatnonzero(change == UNKNOWN).tolist():
        (op,) = envelope.member("op").take(events.rows[at : at + 1]).objects()
        message = f"a Debezium op is c, r, u, d or t, not {op!r:.60}"
        found[at] = Fault("unknown_op", message if op else "the record is not a change event")
    no_row = (change <= _UPDATED) & ~envelope.member("after").given()[events.rows]
    message = "the change has no `after`; for MongoDB, capture.mode must give the full document"
    blame(found, no_row, "missing_field", message)
    keyless = (change >= _UPDATED) & (change <= _DELETED) & ~valid(events.text["id"])
    message = "a Debezium update or delete needs a key, or --field id=COLUMN"
    blame(found, keyless & (events.op == DELETE), "missing_field", message)
    blame(events.faults, keyless, "missing_field", message)
    events.faults |= found
    # A snapshot's row that has neither an id nor an edge leaves nothing to retract.
    events.skipped |= (events.op == DELETE) & (change == _READ) & ~valid(events.text["id"])
    events.skipped &= ~faulty(found, len(events))


def _row_id(record: Any, change: int) -> str | None:
    if key := key_text(record.key):
        return f"{record.topic} {key}"
    # A table with no key can still be truncated.
    return f"{record.topic}-{record.partition}@{record.offset}" if change <= _READ else None
