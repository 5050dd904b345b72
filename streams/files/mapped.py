"""One source's records as events, each with its line and any fault."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import matches, valid
from horocast.streams.events.dates import read_times
from horocast.streams.events.extraction import Events, extract
from horocast.streams.events.faults import Fault, Faults, blame, faulty, first_faults
from horocast.streams.events.jsontext import leaves
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.ops import ADD
from horocast.streams.events.periods import Calendar
from horocast.streams.files.day_order import is_day_first
from horocast.streams.files.layout import SAMPLE
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.source import Source
from horocast.streams.files.spool import Scratch, as_text

# Steps long enough for any number, even Unix nanoseconds, to pass through.
PLAIN_STEPS = "10000"
_DATE = r"\d[-/. ]\d+[-/. ]\d|[A-Za-z]{3}.*\d\d|\d:\d\d"
_HOPELESS = 1000


class Mapped(NamedTuple):
    records: Records
    events: Events
    lines: Array
    times: Array
    kept: Array  # a mask. A record with a fault keeps only the event that has it.


class MappedSource:
    def __init__(
        self, source: Source, mapping: Mapping, calendar: Calendar | None, scratch: Scratch
    ) -> None:
        self.calendar, self._mapping = calendar, mapping
        self._source, self._scratch = source, scratch

    def _read(self) -> Iterator[Records]:
        return (read for read in self._source.read(self._mapping, self._scratch) if len(read.lines))

    def __iter__(self) -> Iterator[Mapped]:
        untimed, timed, reason, checked = 0, False, "", False
        for records in self._read():
            events = extract(records.values, self._mapping)
            index = events.rows if records.owners is None else records.owners[events.rows]
            lines, faults = records.lines[index], events.faults
            if events.time.null_count:
                untimed_adds = ~valid(events.time) & (events.op == ADD)
                blame(faults, untimed_adds, "missing_field", "an event in a file needs a time")
            checked = checked or self._check_keys(records, events)
            times, errors = self._times(events.time)
            for row, error in errors.items():
                if not events.skipped[row]:
                    faults.setdefault(row, Fault("bad_time", error))
                    untimed, reason = untimed + 1, reason or f"line {lines[row]}: {error}"
            timed = timed or int(np.count_nonzero(np.isnan(times))) < len(times)
            if untimed >= _HOPELESS and not timed:
                break
            kept = _reject_whole(events, index, records.faults)
            yield Mapped(records, events, lines, times, kept)
        # One message about a flag serves better than a rejection for every row.
        if untimed and not timed:
            raise HorocastError(f"none of its times can be read; {reason}")

    def _check_keys(self, records: Records, events: Events) -> bool:
        """Stop if no event has a field that all need. False if there was none to judge by."""
        adds = (events.op == ADD) & ~events.skipped
        if events.faults and np.count_nonzero(adds):
            found = {*events.text, "time" if events.time.null_count < len(events) else "", "weight"}
            wanted = Wanted(self._mapping)
            missing = [name for name in wanted.fields if name not in found]
            if missing and len(records.faults) < len(records.lines):
                sample = list(map(as_text, records.raw[:SAMPLE]))
                keys = list(dict(leaves(sample)))
                missing = [name for name in missing if wanted.fields[name] not in keys]
                if keys and missing:
                    raise wanted.error(missing, keys, "key")
        return bool(np.count_nonzero(adds))

    def _times(self, values: pa.Array) -> tuple[Array, dict[int, str]]:
        if values.null_count == len(values):
            return np.full(len(values), np.nan), {}
        if self.calendar is None:
            text, mapping = pa.types.is_string(values.type), self._mapping
            dated = matches(values, _DATE).any() if text else pa.types.is_temporal(values.type)
            dated = dated or mapping.time_unit or mapping.date_format
            self.calendar = Calendar("1d" if dated else PLAIN_STEPS)
        return read_times(values, self.calendar, self._mapping, lambda: self._day_first)

    @cached_property
    def _day_first(self) -> bool:
        return is_day_first(extract(read.values, self._mapping).time for read in self._read())


def _reject_whole(events: Events, index: Array, by_record: Faults) -> Array:
    if not events.faults and not by_record:
        return ~events.skipped
    rejected = first_faults(index, events.skipped, events.faults) | by_record
    rows = np.searchsorted(index, list(rejected))
    events.faults = dict(zip(rows.tolist(), rejected.values(), strict=True))
    sound = ~events.skipped & ~faulty(rejected, index[-1] + 1)[index]
    return sound | faulty(events.faults, len(index))
