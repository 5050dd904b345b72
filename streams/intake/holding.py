"""The bounds on what intake holds: how much, how far ahead, and for how long."""

import math
from collections.abc import Sequence

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import DAY, HOUR, Calendar
from horocast.streams.intake.evidence import LOOKAHEAD, RUN
from horocast.streams.intake.rows import OFFSET, Fault, Refusal, Rows
from horocast.streams.intake.sequencer import Sequencer
from horocast.streams.log.entries import Partition

AHEAD_BYTES = 8 << 20  # that a partition is read ahead of the rest, besides its share of LOOKAHEAD
MEMORY = 128 << 20  # for waiting rows, besides twice AHEAD_BYTES for each partition
SAMPLES = 32
_RECORD_BYTES = 1024
_REJECTED_AT_ONCE = 20_000


class Holding:
    def __init__(self, sequencer: Sequencer, calendar: Calendar) -> None:
        self._sequencer, self._calendar = sequencer, calendar
        self._queue, self._watermark = sequencer.queue, sequencer.watermark

    def paused(self) -> set[Partition]:
        """The partitions to stop reading. The one that the others wait for is never among them."""
        watermark, sizes = self._watermark, self._queue.memory()
        limit = AHEAD_BYTES + LOOKAHEAD * _RECORD_BYTES // max(len(watermark.partitions), 1)
        if not watermark.busy or max(sizes.values(), default=0) <= limit:
            return set()
        slowest = min(watermark.busy, key=lambda e: (e.passed(math.inf, False), e.reached()))
        return {
            key
            for key, each in watermark.partitions.items()
            if sizes[each.progress.number] > limit
            and each is not slowest
            and each in watermark.busy
        }

    def bound_memory(self) -> None:
        self._queue.shrink(MEMORY + 2 * AHEAD_BYTES * len(self._watermark.partitions))

    def reject_ahead(self, rows: Rows, limit: float, refusals: list[Refusal]) -> Rows:
        """Reject the rows of files that are dated past the limit, as no topic keeps them."""
        time = rows.facts["time"]
        ahead = (time > limit).nonzero()[0].tolist()
        return rows.refuse({row: self._fault(time[row]) for row in ahead}, refusals)

    def reject_whole(self, rows: Rows, now: float, refusals: list[Refusal]) -> Rows:
        """Reject records of several events with one far ahead, which could not be done later."""
        facts = rows.facts
        ahead = (facts["time"] > now + DAY) & rows.adds()
        if self._calendar.steps or not np.count_nonzero(ahead):
            return rows
        ahead &= np.isin(facts["offset"], facts["offset"][facts["address"] > OFFSET])
        offsets, first = np.unique(facts["offset"][ahead], return_index=True)
        for row in np.flatnonzero(ahead)[first].tolist():
            refusals.append(Refusal(rows.record(row), self._fault(facts["time"][row])))
        return rows.where(~np.isin(facts["offset"], offsets))

    def reject_overdue(self, now: float, refusals: list[Refusal]) -> None:
        """Events far past the clock would outwait their topic's retention, so they leave it."""
        position, limit = self._sequencer.position, now + DAY
        if self._calendar.steps or self._queue.last() <= limit:
            position.future_since = None
        elif position.future_since is None:
            position.future_since = now
        elif now - position.future_since >= HOUR:
            before = len(refusals)

            def ahead(rows: Rows) -> Array:
                mask: Array = (rows.facts["time"] > limit) & rows.adds()
                return mask

            for rows in self._queue.remove(lambda chunk: chunk.last > limit, ahead):
                self._watermark.release(rows)
                refusals += map(Refusal, rows.records(), map(self._fault, rows.facts["time"]))
                if len(refusals) - before >= _REJECTED_AT_ONCE:
                    return
            position.future_since = None

    def future(self, now: float) -> int:
        return 0 if self._calendar.steps else self._queue.between(now, math.inf)

    def stall(self, now: float) -> tuple[str | None, str]:
        """Why the open period cannot close, if it should have, and where to look."""
        position, watermark, calendar = self._sequencer.position, self._watermark, self._calendar
        clock = math.inf if calendar.steps else now
        end = -math.inf if position.open is None else calendar.start(position.open + 1)
        where = {
            each: f"partition {n} of {topic}" for (topic, n), each in watermark.partitions.items()
        }
        for each, name in where.items():
            if each.early_streak >= (1 if position.open is None else RUN) and self.future(now):
                return "future", name
        shown = any(each.reached() >= end for each in where if len(each.evidence.recent) >= RUN)
        if watermark.busy and (shown or (position.live and now > end)):
            slowest = min(watermark.busy, key=lambda each: each.passed(clock, position.live))
            if slowest.read.drained and not slowest.read.settled:
                return "transaction", where[slowest]
            if slowest.evidence.contradicted or slowest.read.position < slowest.unsorted_until:
                return "unsorted", where[slowest]
            return ("partition" if len(where) > 1 and self._queue.count else None), where[slowest]
        for each, name in where.items():
            last = each.evidence.recent[-1:]
            if (
                not watermark.busy
                and not position.live
                and self._queue.count
                and (last >= end).any()
            ):
                return "gap", f"{name} has one dated {calendar.label(last[0])}"
        return (
            None,
            "none is open"
            if position.open is None
            else f"the open period ends at {calendar.label(end)}",
        )

    def _fault(self, time: float) -> Fault:
        return Fault("future_time", f"{self._calendar.label(time)} is too far ahead of the clock")


def sample_offsets(start: int, end: int, total: int) -> list[int]:
    """Where to look at one partition's share of a backlog of so many records."""
    if total <= LOOKAHEAD or end <= start:
        return []
    count = max(SAMPLES * (end - start) // total, 2)
    offsets: list[int] = (
        np.linspace(start, max(end - 2 * RUN, start), count + 1).astype(int).tolist()
    )
    return sorted(set(offsets))


def unsorted_until(samples: Sequence[Rows], margin: float, clock: float) -> int:
    """The offset after the last sample that is dated well before an earlier one, or 0."""
    until, latest = 0, -math.inf
    for rows in samples:
        time = rows.facts["time"]
        if len(time := time[time <= clock]):
            typical = float(np.median(time))
            until = int(rows.facts["offset"][-1]) + 1 if typical < latest - margin else until
            latest = max(latest, typical)
    return until
