"""The open period: which waiting rows it takes, and when the next one opens."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from horocast.streams.events.periods import NO_PERIOD
from horocast.streams.intake.arrivals import SKEW, Arrivals, Fetch
from horocast.streams.intake.evidence import LOOKAHEAD, RUN
from horocast.streams.intake.partitions import IDLE_AFTER, PartitionState
from horocast.streams.intake.rows import NO_ROWS, TICK, Rows
from horocast.streams.intake.waiting import WaitingRows
from horocast.streams.intake.watermark import Watermark
from horocast.streams.log.entries import Position, Tentative
from horocast.streams.settings import Settings

RECENT = 60.0  # seconds within which a prompt event shows that the stream is live
_FROM_SPOOL = 65_536  # rows at a time


class Cut(NamedTuple):
    """Rows to learn in a period, and the period that opens after them if it closes."""

    period: int
    rows: Rows
    next_period: int | None


class Sequencer:
    def __init__(self, settings: Settings, counts: Counter[str]) -> None:
        self.calendar, self._lateness = settings.calendar, settings.lateness
        self.position = Position()
        self.queue = queue = WaitingRows()
        self.watermark = Watermark(self.calendar, self._lateness, settings.stream.max_jump, queue)
        self.arrivals = Arrivals(self.calendar, self.watermark, queue, counts)

    def receive(self, fetch: Fetch, now: float) -> None:
        position = self.position
        floor = position.tentative.floor if position.tentative else position.open
        self.arrivals.receive(fetch, now, NO_PERIOD if floor is None else floor, position.live)

    def advance(self, now: float) -> list[Cut]:
        """Give out the rows whose turn has come, closing periods on the way."""
        position, watermark = self.position, self.watermark
        if position.tentative and position.open is not None:
            self._review(position.tentative, position.open, now)
        watermark.advance(now, position)
        if position.open is None and not self._open_first(now):
            return []
        cuts = self._cuts(watermark.time, now)
        # An event dated now needs no more evidence if an empty period is all that it closes, or
        # if it is fed to a live graph, whose periods the clock does not close.
        ready = watermark.from_files if position.live else not position.events
        if ready and self.queue.count and not watermark.busy:
            latest = self.queue.latest(self.clock_limit(now), 1)
            if len(latest) and not self.calendar.steps and self._is_current(latest[0], now):
                cuts += self.take_until(float(latest[0]), now)
        return cuts

    def pass_through(self, partition: PartitionState, rows: Rows, now: float) -> Cut | None:
        """The same for a sorted batch of events that the open period takes whole, but quicker."""
        position, time = self.position, rows.facts["time"]
        if position.open is None or position.tentative or self.queue.count or not len(time):
            return None
        if not rows.only_adds() or time[-1] >= self.calendar.start(position.open + 1):
            return None
        position.events += len(rows)
        partition.ordering.latest = latest = max(partition.ordering.latest, float(time[-1]))
        if not self.calendar.steps and latest >= self.calendar.start(position.open):
            self._judge_liveness(latest, now - latest, now)
        return Cut(position.open, rows, None)

    def clock_limit(self, now: float) -> float:
        """The start of the first period that only a tick or a close may open."""
        calendar = self.calendar
        return math.inf if calendar.steps else calendar.start(calendar.index(now) + 1)

    def closing_soon(self) -> bool:
        """Whether rows wait only for the partitions to fall idle, on a stream that is not live."""
        waiting = self.queue.count >= RUN and not self.position.live
        return waiting and bool(self.watermark.busy) and self.watermark.quiet

    def take_until(self, time: float, now: float) -> list[Cut]:
        """Move to this time with no evidence for it, in a way that can be taken back."""
        position = self.position
        if position.open is None and not self._open_first(now, regardless=True):
            return []
        assert position.open is not None
        floor = position.open + bool(position.events)
        floor = position.tentative.floor if position.tentative and not position.events else floor
        was_live, cuts = position.live, self._cuts(time, now)
        if len(cuts) > 1 and not was_live:
            position.tentative = Tentative(floor, sum(len(cut.rows) for cut in cuts[1:]), now)
        return cuts

    def doubt(self, now: float) -> None:
        """Let go of an open period that no tick could have opened by now."""
        if self.position.open is not None:
            self.position.tentative, self.position.live = Tentative(NO_PERIOD, 0, now), False
            self.position.events = 0

    def _review(self, tentative: Tentative, period: int, now: float) -> None:
        """Take a tentative move back if more events are dated before it than it rests on."""
        start = self.calendar.start
        floor = -np.finfo(float).max if tentative.floor == NO_PERIOD else start(tentative.floor)
        clock = math.inf if self.calendar.steps else now + SKEW
        few = min(tentative.events, RUN - 1) if tentative.floor == NO_PERIOD else RUN - 1
        if self.queue.between(floor, min(start(period), clock)) > few:
            left = period if self.position.events else None
            self.position.left = left if self.position.left is None else self.position.left
            self.position.open, self.position.live = None, False
            self.watermark.take_back()
        elif tentative.events >= RUN and (
            now - tentative.since >= IDLE_AFTER or self.watermark.from_files
        ):
            self.position.tentative = None

    def _open_first(self, now: float, regardless: bool = False) -> bool:
        position, watermark, calendar = self.position, self.watermark, self.calendar
        if (first := self.queue.first(dated=True)) == math.inf:
            return False
        period, partitions = calendar.index(first), watermark.partitions.values()
        passed = calendar.start(period) <= watermark.time
        # A period that holds a whole backlog need not wait for the lateness to pass.
        passed |= watermark.time > -math.inf and self.queue.count >= LOOKAHEAD
        idle = regardless or (not watermark.busy and first < self.clock_limit(now))
        current = not calendar.steps and period == calendar.index(now - self._lateness)
        if not (passed or idle or (current and all(each.read.drained for each in partitions))):
            return False
        floor = position.tentative.floor if position.tentative else NO_PERIOD
        position.open, position.events = max(period, floor), 0
        position.tentative = None if passed and watermark.busy else Tentative(floor, 0, now)
        return True

    def _cuts(self, time: float, now: float) -> list[Cut]:
        position, calendar, watermark = self.position, self.calendar, self.watermark
        first = position.open
        assert first is not None
        last = first if time < calendar.start(first + 1) else calendar.index(time)
        # Within the last period too, partitions are merged by time while one has a backlog.
        reached = (each.reached() for each in watermark.busy if not each.read.drained)
        before = math.nextafter(max(min(reached, default=math.inf), calendar.start(last)), math.inf)
        rows = self.queue.pop(min(before, calendar.start(last + 1)), _FROM_SPOOL)
        if position.tentative and len(rows):
            rows = self._keep_earlier(position.tentative, rows, calendar.start(first))
        watermark.release(rows)

        periods, ends = [first], [len(rows)]
        if last > first:
            due = rows.facts["due"]
            later = due[due.searchsorted(calendar.start(first + 1)) :]
            opened = set(calendar.holding(later))
            if self.queue.more:
                last = max(opened, default=first)
            elif position.live and not watermark.from_files and time >= now - self._lateness - SKEW:
                opened.add(last)
            if position.left is not None and first < position.left <= last:
                opened.add(position.left)
            periods += sorted(opened)
            ends = [*due.searchsorted([calendar.start(p) for p in periods[1:]]).tolist(), len(rows)]
        spans = zip(periods, [0, *ends], ends, [*periods[1:], None], strict=False)
        cuts = [
            Cut(period, rows[a:b] if a < b else NO_ROWS, after) for period, a, b, after in spans
        ]
        self._move(cuts, rows, now)
        return cuts

    def _keep_earlier(self, tentative: Tentative, rows: Rows, start: float) -> Rows:
        """Rows from before a tentative period wait, in case time goes back to them."""
        due = rows.facts["due"]
        floor = -math.inf if tentative.floor == NO_PERIOD else self.calendar.start(tentative.floor)
        earlier = (due < start) & (due >= floor) & (due > -math.inf)
        if not rows.only_adds() and not rows.where(~earlier).adds().all():
            # A tick settles it, and a retraction must not pass them.
            self.position.tentative = None
            return rows
        self.queue.push(rows.where(earlier) if np.count_nonzero(earlier) else NO_ROWS)
        rows = rows.where(~earlier)
        tentative.events += len(rows)
        return rows

    def _move(self, cuts: list[Cut], rows: Rows, now: float) -> None:
        position, period = self.position, cuts[-1].period
        if len(cuts) > 1:
            position.events = int(period == position.left)
            position.after_gap = period > cuts[-2].period + 1
            if position.left is not None and position.left <= period:
                position.left = None
            # Periods that the clock alone closes are no evidence.
            position.tentative = position.tentative if position.live else None
        position.open = period
        if not len(rows):
            return
        position.events += int(np.count_nonzero(cuts[-1].rows.facts["op"] != TICK))
        if not self.calendar.steps and len(events := rows.adds().nonzero()[0]):
            latest = rows.facts[events[-1]]
            if latest["time"] >= self.calendar.start(cuts[0].period):
                partitions = self.watermark.partitions.values()
                (own,) = (e for e in partitions if e.progress.number == latest["partition"])
                self._judge_liveness(float(latest["time"]), own.delay, now)

    def _judge_liveness(self, time: float, delay: float, now: float) -> None:
        recent = self.position.live or time >= now - RECENT
        # The whole current period counts, since dates with no time of day fall on its start.
        today = time >= self.calendar.start(self.calendar.index(now))
        self.position.live = today or (recent and delay <= self._lateness + SKEW)

    def _is_current(self, time: float, now: float) -> bool:
        return time >= min(self.calendar.start(self.calendar.index(now)), now - RECENT)
