"""The bounds on what intake holds: how much, how far ahead, and for how long."""

import math

from horocast.streams.arrays import Array
from horocast.streams.events.periods import DAY, HOUR, Calendar
from horocast.streams.intake.evidence import LOOKAHEAD
from horocast.streams.intake.rows import Fault, Rejection, Rows
from horocast.streams.intake.sequencer import Sequencer
from horocast.streams.log.entries import Partition

AHEAD_BYTES = 8 << 20  # that a partition is read ahead of the rest, besides its share of LOOKAHEAD
MEMORY = 128 << 20  # for waiting rows, besides twice AHEAD_BYTES for each partition
_RECORD_BYTES = 1024
_REJECTED_AT_ONCE = 20_000


class Holding:
    def __init__(self, sequencer: Sequencer, calendar: Calendar) -> None:
        self._sequencer, self._calendar = sequencer, calendar
        self._queue, self._watermark = sequencer.queue, sequencer.watermark

    def paused(self, now: float) -> set[Partition]:
        """The partitions to stop reading. The one that the others wait for is never among them."""
        watermark, sizes = self._watermark, self._queue.memory(self._sequencer.clock_limit(now))
        limit = AHEAD_BYTES + LOOKAHEAD * _RECORD_BYTES // max(len(watermark.partitions), 1)
        if not watermark.busy or max(sizes.values(), default=0) <= limit:
            return set()
        slowest = min(watermark.busy, key=lambda e: (e.passed(math.inf, False), e.reached()))
        ahead = (each for each in watermark.busy if each is not slowest and not each.read.drained)
        # One that is unsorted must be read to its end in any case.
        return {
            e.progress.key for e in ahead if sizes[e.progress.number] > limit and not e.unsorted
        }

    def bound_memory(self) -> None:
        self._queue.shrink(MEMORY + 2 * AHEAD_BYTES * len(self._watermark.partitions))

    def reject_ahead(self, rows: Rows, limit: float, rejections: list[Rejection]) -> Rows:
        """Reject the rows of files that are dated past the limit, as no topic keeps them."""
        time = rows.facts["time"]
        ahead = (time > limit).nonzero()[0].tolist()
        return rows.reject(
            {row: too_far_ahead(self._calendar, time[row]) for row in ahead}, rejections
        )

    def reject_overdue(self, now: float, rejections: list[Rejection]) -> None:
        """Events far past the clock would outwait their topic's retention, so they leave it."""
        position, limit = self._sequencer.position, now + DAY
        if self._calendar.steps or self._queue.last() <= limit:
            position.future_since = None
        elif position.future_since is None:
            position.future_since = now
        elif now - position.future_since >= HOUR:
            before = len(rejections)

            def ahead(rows: Rows) -> Array:
                mask: Array = (rows.facts["time"] > limit) & rows.adds()
                return mask

            for rows in self._queue.remove(lambda chunk: chunk.last > limit, ahead):
                self._watermark.release(rows)
                faults = (too_far_ahead(self._calendar, time) for time in rows.facts["time"])
                rejections += map(Rejection, rows.records(), faults)
                if len(rejections) - before >= _REJECTED_AT_ONCE:
                    return
            position.future_since = None

    def future(self, now: float) -> int:
        return 0 if self._calendar.steps else self._queue.between(now, math.inf)


def too_far_ahead(calendar: Calendar, time: float) -> Fault:
    return Fault("future_time", f"{calendar.label(time)} is too far ahead of the clock")
