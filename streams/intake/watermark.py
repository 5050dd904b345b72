"""The time before which nothing more is expected, on any partition.

It moves only on evidence: a run of traffic, a tick, or the clock on a stream that is live.
"""

import math

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.intake.evidence import ORDERLY, RUN
from horocast.streams.intake.partitions import FILES, IDLE_AFTER, PartitionState
from horocast.streams.intake.rows import Rows
from horocast.streams.intake.waiting import WaitingRows
from horocast.streams.log.entries import Partition, Position

_BURST = 1.0  # seconds after a record for which the stream counts as busy


class Watermark:
    def __init__(self, calendar: Calendar, lateness: float, step: int, queue: WaitingRows) -> None:
        self.partitions: dict[Partition, PartitionState] = {}
        self.busy: list[PartitionState] = []
        self.time = -math.inf
        self.read = 0  # records that were evidence
        self._calendar, self._lateness, self._step, self._queue = calendar, lateness, step, queue
        self._heard, self._counted = -math.inf, 0.0
        self._busy_seconds = 0.0
        self.quiet = False  # nothing has come in the latest fetch but the end of a backlog
        self._backlog = True
        self._asleep = False  # all have been idle since the last record with a time

    @property
    def from_files(self) -> bool:
        return FILES in self.partitions

    def release(self, rows: Rows) -> None:
        """These rows wait no longer."""
        numbers, address = rows.facts["partition"], rows.facts["address"]
        for partition in self.partitions.values() if len(rows) else ():
            if partition.progress.tracked:
                partition.progress.release(address[numbers == partition.progress.number])

    def hear(self, active: list[PartitionState], now: float) -> None:
        """Note which partitions had traffic in this fetch, or have more to read."""
        self._busy_seconds += max(min(now, self._heard + _BURST) - self._counted, 0)
        self._counted = now
        self.quiet = not active or self._backlog
        self._backlog = any(not each.read.drained for each in active)
        if active:
            # After a silence all wake, or whichever is read first could close periods alone.
            for partition in self.partitions.values() if not self.busy else active:
                partition.heard_while_busy = self._busy_seconds
            self._heard = now

    def wake(self, times: Array) -> None:
        """Records with these times have come."""
        if self._asleep:
            self._asleep, latest = False, float(times[times.argmax()])
            end = self._calendar.start(self._calendar.index(latest) + 1)
            for partition in self.partitions.values():
                partition.evidence.wake(max(end, latest + self._lateness))

    def advance(self, now: float, position: Position) -> None:
        partitions = list(self.partitions.values())
        clock = math.inf if self._calendar.steps else now
        self.busy = [each for each in partitions if not self._idle(each, now)]
        for partition in partitions:
            partition.confirm(self.read, len(partitions))
        if self.busy:
            time = min(each.passed(clock, position.live) for each in self.busy)
        else:
            self._asleep = True
            time = max((each.passed(clock, False) for each in partitions), default=-math.inf)
            time = max(time, self._when_idle(now, clock, position, time))
        self.time = max(self.time, time)

    def take_back(self) -> None:
        self.time = -math.inf
        for partition in self.partitions.values():
            partition.evidence.take_back()

    def _idle(self, partition: PartitionState, now: float) -> bool:
        others = self._busy_seconds - partition.heard_while_busy
        silence = partition.read.polled - self._heard if partition.watched(now) else 0
        return partition.files or (partition.settled and max(others, silence) >= IDLE_AFTER)

    def _when_idle(self, now: float, clock: float, position: Position, passed: float) -> float:
        calendar, partitions = self._calendar, self.partitions.values()
        lateness = 0 if self.from_files else self._lateness
        if not self.from_files and not all(each.watched(now) for each in partitions):
            return -math.inf
        if position.live and partitions and not self.from_files:
            return min(each.read.polled for each in partitions) - lateness
        start = position.open
        if start is None:
            if (first := self._queue.first(dated=True)) >= clock:
                return -math.inf
            start = calendar.index(first)
        if passed > -math.inf:
            start = max(start, calendar.index(passed))
        period = self._furthest(start, clock, position.left)
        time = min(calendar.start(period), clock - lateness)
        # Silence serves for the lateness, but plain steps have no clock to tell it by.
        unserved = lateness - (0 if calendar.steps else now - self._heard)
        if unserved > 0 and len(latest := self._queue.latest(calendar.start(period + 1), 1)):
            time = min(time, float(latest[0]) - unserved)
        return time

    def _furthest(self, period: int, clock: float, left: int | None) -> int:
        """Where runs have got to, and single events from there, each a short step ahead."""
        shown = [each.evidence for each in self.partitions.values()]
        period = max([period, *(each.stepped for each in shown if each.run > NO_PERIOD)])
        witnesses: list[Array] = [np.sort(np.concatenate([[], *(e.recent[-RUN:] for e in shown)]))]
        if any(each.unsorted or each.early >= RUN for each in shown):
            witnesses.append(self._queue.latest(clock, RUN))
        # A run that orderly traffic has since fallen behind counts only if it was no few records.
        highest = max((each.highest_run for each in shown), default=period)
        many = self._queue.latest(clock, ORDERLY) if highest > period else np.zeros(0)
        if len(many) == ORDERLY and period < self._calendar.index(many[0]) <= highest:
            witnesses.append(many[-RUN:])
        steps = [] if left is None else [left]
        for times in witnesses:
            periods = self._calendar.indices(times).tolist()
            period = max(period, periods[-RUN]) if len(periods) >= RUN else period
            steps += periods
        for step in sorted(steps):
            period = step if period < step <= period + self._step else period
        return period
