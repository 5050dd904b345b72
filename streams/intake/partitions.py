"""One partition: how far it has been read, whether it is idle, and what time it has passed."""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.intake.bookmarks import Progress
from horocast.streams.intake.evidence import RUN, Evidence
from horocast.streams.intake.ordering import Ordering
from horocast.streams.intake.rows import NO_ROWS, Rows
from horocast.streams.log.entries import Partition

FILES: Partition = ("", 0)  # what files, and feeds from Python, go by
IDLE_AFTER = 5.0
PAUSE = 2.0  # seconds with no word from the broker, which mean that one of us had stopped


class ReadPosition(NamedTuple):
    """What the latest fetch showed of a partition."""

    position: int
    drained: bool  # every committed record has been read
    settled: bool  # and no transaction is open on it
    polled: float  # when the broker said so, by the wall clock


class PartitionState:
    def __init__(self, progress: Progress, calendar: Calendar, lateness: float) -> None:
        self.progress = progress
        self.files = progress.key == FILES  # sorted already, so there is nothing to wait for
        self.evidence = Evidence(calendar, lateness)
        self.ordering = Ordering(calendar)
        self.read = ReadPosition(0, False, False, -math.inf)
        self.unplaced = NO_ROWS  # retractions that wait to learn where the other partitions are
        self.unplaced_since = self.drained_at = self.heard_at = -math.inf
        self.heard_while_busy = 0.0  # the watermark's count of busy seconds at the latest record
        self.unsorted_until = 0  # an offset, from a preview of the backlog
        self.early_streak = 0  # the latest records, if all came from beyond the clock
        self.was_drained = False  # at the fetch before
        self._calendar, self._lateness = calendar, lateness
        self._watched_since = self._settled_since = math.inf
        self._on_time_at = -math.inf
        self._delays: list[float] = []

    def note(self, read: ReadPosition) -> None:
        if not read.polled - self.read.polled <= PAUSE:
            self._watched_since = read.polled
        self._settled_since = min(self._settled_since, read.polled) if read.settled else math.inf
        self.drained_at = read.polled if read.drained else self.drained_at
        self.was_drained, self.read = self.read.drained, read

    def watched(self, now: float) -> bool:
        """Whether silence here is the stream's own, and not that of a pause or a restart."""
        polled = self.read.polled
        return now - polled <= PAUSE and polled - self._watched_since >= IDLE_AFTER

    @property
    def settled(self) -> bool:
        """Whether it has been read to its end for long enough to be idle."""
        return self.read.polled - self._settled_since >= IDLE_AFTER

    def count_early(self, dated: Array, early: Array) -> None:
        """Note the rows from beyond the clock, beside those that are dated within it."""
        self.evidence.early += (count := int(np.count_nonzero(early)))
        if np.count_nonzero(dated):
            self.early_streak = 0
            count = count and int(np.count_nonzero(early[dated.nonzero()[0][-1] :]))
        self.early_streak += count

    def time_arrivals(self, rows: Rows, dated: Array, now: float) -> None:
        """Note how long after their own times the latest of these rows, all on time, arrived."""
        if now - self._on_time_at >= IDLE_AFTER:
            self._delays.clear()  # they say nothing of how the producers are now
        self._on_time_at = now
        backlog = not self.files and not (self.was_drained and self.watched(now))
        for row in dated[1 - RUN :].tolist():
            produced = rows.record(row).timestamp / 1000 if backlog else now
            arrived = produced if 0 < produced < now else now
            self._delays.append(arrived - float(rows.facts["time"][row]))
        del self._delays[: 1 - RUN]

    @property
    def delay(self) -> float:
        """How far its producers are behind the clock, in seconds."""
        return median(self._delays) if self._delays else 0.0

    @property
    def unsorted(self) -> bool:
        """Whether older records have lately followed a run, or are known to lie ahead."""
        return self.evidence.contradicted or self.read.position < self.unsorted_until

    def confirm(self, read: int, partitions: int) -> None:
        if self.progress.rereading or self.read.position < self.unsorted_until:
            return
        self.evidence.confirm_by_count(read, partitions)
        if self.read.drained:
            self.evidence.confirm_by_time(self.read.polled, self._watched_since, IDLE_AFTER)

    def passed(self, now: float, live: bool) -> float:
        """The time before which nothing more is expected here. `now` is inf for plain steps."""
        passed = -math.inf
        if self.evidence.passed > NO_PERIOD:
            passed = min(self._calendar.start(self.evidence.passed), now - self._lateness)
        # One that sends only late events has fallen behind, and time waits for it to catch up.
        only_late = self._on_time_at + IDLE_AFTER <= self.heard_at > now - IDLE_AFTER
        prompt = self.delay <= self._lateness and not only_late
        if live and prompt and self.read.settled and self.watched(now):
            passed = max(passed, self.read.polled - self._lateness)
        return max(passed, self.ordering.tick)

    def reached(self) -> float:
        """About where its backlog has been read to."""
        recent = self.evidence.recent
        reached = self.evidence.reached() if len(recent) >= RUN else -math.inf
        return max(float(np.min(recent)) if len(recent) else reached, reached, self.ordering.tick)
