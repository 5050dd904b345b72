"""Topics' records into the rows that the log lacks, and a look ahead into a large backlog."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import DAY, Calendar
from horocast.streams.intake.bookmarks import Progress, addresses
from horocast.streams.intake.decoder import decoder_for
from horocast.streams.intake.evidence import LOOKAHEAD, RUN
from horocast.streams.intake.holding import too_far_ahead
from horocast.streams.intake.rows import NO_ROWS, OFFSET, Rejection, Rows

SAMPLES = 32


def last_tick(calendar: Calendar, now: float) -> float:
    """The latest time that a tick may have."""
    if calendar.steps:
        return math.inf
    return max(now + calendar.length, calendar.start(calendar.index(now) + 1))


class TopicReader:
    def __init__(self, mapping: Mapping, calendar: Calendar, counts: Counter[str]) -> None:
        self.decoder = decoder_for(mapping, calendar)
        self._calendar, self._counts = calendar, counts

    def rows_of(
        self,
        records: Sequence[Any],
        progress: Progress,
        cutover: float | None,
        now: float,
        rejections: list[Rejection],
    ) -> Rows:
        position, new = progress.position, len(records)
        if again := records[0].offset < position:
            offsets = np.array([record.offset for record in records], np.int64)
            records = [records[row] for row in np.flatnonzero(progress.needs(offsets)).tolist()]
            new = int((offsets >= position).sum())
        if not len(records):
            return NO_ROWS
        rejected: list[Rejection] = []
        rows = self.decoder.decode(records, last_tick(self._calendar, now), rejected)
        rows.facts["address"] = addresses(rows.facts["offset"])
        if cutover is not None:
            rows = rows.where(~(rows.facts["time"] < cutover))
        if again and len(rows):
            facts = rows.facts
            rows = rows.where((facts["offset"] >= position) | progress.owes(facts["address"]))
        if not self._calendar.steps:
            rows = self._reject_whole(rows, now + DAY, rejected)
        offsets = np.maximum(rows.facts["offset"], position - 1)
        new -= int(np.count_nonzero(np.diff(offsets, prepend=position - 1)))
        self._counts["skipped"] += new - sum(each.record.offset >= position for each in rejected)
        rejections += rejected
        return rows

    def unsorted_until(self, samples: list[Sequence[Any]], lateness: float, now: float) -> int:
        """The offset after the last sample that is dated before an earlier one, or 0."""
        self.decoder.prepare([record for records in samples for record in records])
        until, latest, clock = 0, -math.inf, math.inf if self._calendar.steps else now
        for records in filter(len, samples):
            time = self.decoder.decode(records, math.inf, []).facts["time"]
            if len(time := time[time <= clock]):
                typical = float(np.median(time))
                until = records[-1].offset + 1 if typical < latest - lateness else until
                latest = max(latest, typical)
        return until

    def _reject_whole(self, rows: Rows, limit: float, rejections: list[Rejection]) -> Rows:
        """Reject records of several events with one far ahead, which could not be done later."""
        facts = rows.facts
        if not np.count_nonzero(ahead := facts["time"] > limit):
            return rows
        ahead &= rows.adds() & np.isin(facts["offset"], facts["offset"][facts["address"] > OFFSET])
        offsets, first = np.unique(facts["offset"][ahead], return_index=True)
        for row in np.flatnonzero(ahead)[first].tolist():
            fault = too_far_ahead(self._calendar, facts["time"][row])
            rejections.append(Rejection(rows.record(row), fault))
        return rows.where(~np.isin(facts["offset"], offsets))


def sample_offsets(start: int, end: int, total: int) -> list[int]:
    """Where to look at one partition's share of a backlog of so many records."""
    if total <= LOOKAHEAD or end <= start:
        return []
    count = max(SAMPLES * (end - start) // total, 2)
    offsets = np.linspace(start, max(end - 2 * RUN, start), count + 1)
    return sorted(set(offsets.astype(int).tolist()))
