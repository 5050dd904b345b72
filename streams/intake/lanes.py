"""One partition's progress through event time."""

import math
from typing import NamedTuple

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import Calendar
from horocast.streams.intake.rows import ADD, NO_ROWS, TICK, Rows

IDLE_AFTER = 5.0
BURST = 1.0  # records this close together, in seconds, are taken to have been sent together


class ReadPosition(NamedTuple):
    """What the latest fetch showed of a partition."""

    position: int
    drained: bool  # every committed record has been read
    settled: bool  # and no transaction is open on it
    polled: float  # when the broker said so, by the wall clock


class Lane:
    def __init__(self, number: int, lateness: float, ordered: bool) -> None:
        self.number, self.lateness = number, lateness
        self.ordered = ordered  # a sorted file: no date in it is suspect, and no clock bounds it
        self.reach = ReadPosition(0, False, False, -math.inf)
        self.queue = NO_ROWS  # not yet given a place
        self.quiet_since = math.inf
        self._heard, self._spared = -math.inf, False
        self.latest = -math.inf  # the latest event accepted
        self.tick = -math.inf
        self._order = -math.inf
        self._passed = -math.inf
        self._barrier = -math.inf

    def receive(self, rows: Rows, reach: ReadPosition) -> None:
        rows.facts["lane"] = self.number
        self.queue = Rows.join([self.queue, rows])
        self.reach = reach
        if not reach.settled:
            self.quiet_since = math.inf
        elif self.quiet_since == math.inf or is_traffic(rows):
            self.quiet_since = self._heard = reach.polled
            self._spared = False

    def idle(self, woken: float, polled: float | None = None) -> bool:
        return (polled or self.reach.polled) - max(self.quiet_since, woken) >= IDLE_AFTER

    def overhear(self, new_burst: bool) -> None:
        """Another lane has traffic. A burst reaches partitions one by one, so stay awake for it."""
        if self.quiet_since == math.inf:
            return
        if self.reach.polled - self._heard <= BURST:
            self.quiet_since = self.reach.polled
        elif new_burst and not self._spared:
            # Only once, or a trickle on another partition would keep this one awake for ever.
            self.quiet_since, self._spared = self.reach.polled, True

    def reached(self, now: float) -> float:
        """The latest time seen here, which no event may carry past the wall clock."""
        return max(self.latest if self.ordered else min(self.latest, now), self.tick)

    def passed(self, now: float) -> float:
        """The time before which nothing more is expected here."""
        return max(self.reached(now) - self.lateness, self.tick)

    def place(self, rows: Rows, calendar: Calendar, now: float, floor: float) -> None:
        """Say when each accepted row may be learned. Leading rows with no time stand at `floor`."""
        op, time = rows.facts["op"], rows.facts["time"]
        tick = op == TICK
        clocked = time if self.ordered else np.where(tick, time, np.minimum(time, now))
        order = _running_max(max(self._order, floor), clocked)
        passed = _running_max(self._passed, np.where(tick, time, clocked - self.lateness))
        # Nothing overtakes a retraction, and a retraction overtakes nothing.
        barrier = _running_max(self._barrier, np.where((op == ADD) | tick, np.nan, order))
        earliest = np.fmax(time, barrier)
        rows.detach(time > clocked + calendar.length)
        rows.facts["order"] = order
        rows.facts["earliest"] = _periods(calendar, earliest)
        rows.facts["due"] = _periods(calendar, np.maximum(earliest, passed))
        self._order, self._passed, self._barrier = order[-1], passed[-1], barrier[-1]
        self.latest = float(np.fmax.reduce(time[~tick], initial=self.latest))
        self.tick = float(time[tick].max(initial=self.tick))


def is_traffic(rows: Rows) -> bool:
    """Records with no time say nothing of event time, so they must not hold periods open."""
    return not np.isnan(rows.facts["time"]).all()


def _running_max(start: float, values: Array) -> Array:
    running: Array = np.fmax(np.fmax.accumulate(values), start)
    return running


def _periods(calendar: Calendar, time: Array) -> Array:
    return calendar.indices(np.where(np.isfinite(time), time, np.nan))
