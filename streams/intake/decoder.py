"""Kafka records into rows, by a topic's mapping."""

from collections.abc import Iterator, Sequence
from operator import length_hint
from typing import Any

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import valid
from horocast.streams.events.dates import read_times
from horocast.streams.events.extraction import Events, extract
from horocast.streams.events.faults import Fault, Faults, blame, faulty, first_faults
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.ops import ADD
from horocast.streams.events.paths import ENVELOPE, KEY, split_head
from horocast.streams.events.periods import Calendar
from horocast.streams.events.shared_numbers import SharedNumbers
from horocast.streams.events.times import LATEST
from horocast.streams.intake.metadata import is_metadata, read_metadata
from horocast.streams.intake.parsing import Group, enforce_limits
from horocast.streams.intake.rows import NO_ROWS, Rejection, Rows
from horocast.streams.intake.schemas.framing import RecordReader
from horocast.streams.intake.validation import validate

_CHUNK = 4096  # records whose Python objects fit the processor's cache together
_RECORD_OVERHEAD = 600  # bytes of Python objects around one waiting record
_ROW_OVERHEAD = 200  # and of each further row that it gives


def decoder_for(mapping: Mapping, calendar: Calendar) -> "Decoder":
    from horocast.streams.intake.debezium import DebeziumDecoder

    return (DebeziumDecoder if mapping.format == "debezium" else Decoder)(mapping, calendar)


class Decoder:
    def __init__(self, mapping: Mapping, calendar: Calendar) -> None:
        _check_paths(mapping)
        self.mapping, self.calendar = mapping, calendar
        self._reader = RecordReader(mapping.registry)
        self._beside = tuple(filter(is_metadata, mapping.plan.paths))
        self._paths = tuple(path for path in mapping.plan.paths if path not in self._beside)
        self._reads_keys = any(split_head(path)[0] == KEY for path in self._beside)
        self._numbers: SharedNumbers | None = None
        pa.array([""])  # its first call imports pandas, which the first batch should not wait for

    def prepare(self, records: Sequence[Any]) -> None:
        """Fetch the schemas that `decode` will need. Raises Unavailable, having changed nothing."""
        if self._reader.has_registry:
            keys = [record.key for record in records] if self._reads_keys else []
            self._reader.prepare([record.value for record in records] + keys)

    def decode(self, records: Sequence[Any], last_tick: float, rejections: list[Rejection]) -> Rows:
        """The sound records' rows. The others go to `rejections`, unless the mapping skips them.

        A record's rows are adjacent, and it gives either all of them or none.
        """
        starts = range(0, len(records), _CHUNK)
        return Rows.join(
            [self._chunk(records[i : i + _CHUNK], last_tick, rejections) for i in starts]
        )

    def _chunk(self, records: Sequence[Any], last_tick: float, rejections: list[Rejection]) -> Rows:
        values, faults = [record.value for record in records], Faults()
        sizes = np.fromiter(map(length_hint, values), np.int32, len(values))
        enforce_limits(values, sizes, faults)
        parts = list(self._read(records, values, last_tick, faults))
        rows = Rows.join(parts or [NO_ROWS])
        if len(parts) > 1:
            rows = rows.take(np.argsort(rows.facts["index"], kind="stable"))
        if faults:
            rejections += [
                Rejection(records[at], self._advised(values[at], faults[at]))
                for at in sorted(faults)
            ]
            rows = rows.where(~faulty(faults, len(records))[rows.facts["index"]])
        if len(rows):
            index = rows.facts["index"].astype(np.intp)
            further = np.diff(index, prepend=-1) == 0
            rows.batches.fill(records)
            rows.facts["size"] = np.where(further, _ROW_OVERHEAD, sizes[index] + _RECORD_OVERHEAD)
            rows.facts["offset"] = _offsets(records)[index]
        return rows

    def _advised(self, value: bytes | None, fault: Fault) -> Fault:
        change = value and all(key in value for key in (b'"op"', b'"before"', b'"after"'))
        if change and self.mapping.format != "debezium":
            return fault._replace(message=f"{fault.message}; is --format debezium missing?")
        return fault

    def _read(
        self, records: Sequence[Any], values: list[Any], last_tick: float, faults: Faults
    ) -> Iterator[Rows]:
        for group in self._groups(records, values, self._paths, faults):
            events = extract(group.values, self.mapping, "bad_field")
            yield self._rows(events, records, group.records[events.rows], last_tick, faults)

    def _groups(
        self, records: Sequence[Any], values: list[Any], paths: tuple[str, ...], faults: Faults
    ) -> Iterator[Group]:
        groups = list(self._reader.read(values, paths, faults))
        beside = read_metadata(records, self._beside, self._reader, faults) if self._beside else {}
        for group in groups:
            group.values.members |= {key: of.take(group.records) for key, of in beside.items()}
            yield group

    def _rows(
        self, events: Events, records: Sequence[Any], index: Array, last_tick: float, faults: Faults
    ) -> Rows:
        """A row for each event that is not skipped. `index` has the record that each came from."""
        self._numbers = self._numbers or SharedNumbers(records[0].topic)
        self._numbers.look(events.column)
        time = self._times(events, records, index)
        rows = validate(events.column, events.op, time, events.faults, last_tick)
        rows.facts["index"], rows.facts["weight"] = index, events.weight
        faults |= first_faults(index, events.skipped, events.faults) | faults
        return rows.where(~events.skipped)

    def _times(self, events: Events, records: Sequence[Any], index: Array) -> Array:
        values, steps = events.time, self.calendar.steps
        if steps and pa.types.is_timestamp(values.type):
            values = values.cast(pa.int64())  # steps are numbers, whatever a schema calls them
        time, errors = read_times(values, self.calendar, self.mapping)
        for row, message in errors.items():
            events.faults.setdefault(row, Fault("bad_time", message))
        if values.null_count and not steps:
            stamps = np.array([record.timestamp for record in records], np.float64)[index] / 1000
            stamped = ~valid(values) & (events.op == ADD) & (stamps >= 0)
            message = "there is no time, and the record's timestamp is not in milliseconds"
            blame(events.faults, stamped & (stamps >= LATEST), "bad_time", message)
            time = np.where(stamped, stamps, time)
        return time


def _offsets(records: Sequence[Any]) -> Array:
    first, last = records[0].offset, records[-1].offset
    if last - first == len(records) - 1:
        return np.arange(first, last + 1)
    return np.array([record.offset for record in records], np.int64)


def _check_paths(mapping: Mapping) -> None:
    """Stop at a mapping that would reject every record."""
    heads = {split_head(path)[0] for path in mapping.plan.paths if split_head(path)[1]}
    if ENVELOPE in heads and mapping.format != "debezium":
        raise HorocastError(f"{ENVELOPE} is Debezium's, so it needs --format debezium")
    if own := sorted(heads & mapping.plan.fields.keys() - mapping.fields.keys() - {"weight"}):
        raise HorocastError(f"{own[0]} holds other fields, so map {own[0]} with --field or --set")
