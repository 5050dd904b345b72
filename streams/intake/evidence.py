"""What one partition's records show of event time. A few wrong dates among them show nothing.

A *run* has reached a time when RUN of the latest WINDOW records are dated at or after it. The
partition has *passed* a period's start once a run has, and the records after that bear it out.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.log.entries import Traffic

RUN, WINDOW = 8, 32
LOOKAHEAD = 65_536  # records of a backlog that must bear a run out
PATIENCE = 1.0  # seconds that do the same once the partition has been read to its end
ORDERLY = 256  # records in order, after which earlier disorder is put down to wrong dates
_CLAIMS = 64


@dataclass(slots=True)
class Claim:
    """That a run has reached a period, with the counts since it did or was last contradicted."""

    since: float  # by the wall clock
    read_before: int  # records of all partitions
    seen: int = 0
    older: int = 0
    contradicted: bool = False


class Evidence:
    def __init__(self, calendar: Calendar, lateness: float) -> None:
        self._calendar, self._lateness = calendar, lateness
        self.recent: Array = np.zeros(0)  # the latest WINDOW times, in the order that they came
        self.passed = NO_PERIOD
        self.run = self.highest_run = NO_PERIOD  # as periods
        self.stepped = NO_PERIOD  # reached from `run` by single events, each in the next period
        self.seen = self.behind = 0  # records, and those more than a period behind the run
        self.early = 0  # records from beyond the clock
        self._claims: dict[int, Claim] = {}
        self._sorted_backlog = False

    @property
    def unsorted(self) -> bool:
        return self.behind >= max(RUN, self.seen // 16)

    @property
    def contradicted(self) -> bool:
        return any(claim.contradicted for claim in self._claims.values())

    def reached(self) -> float:
        """The time that the latest run has reached."""
        return float(np.sort(self.recent)[-RUN]) if len(self.recent) >= RUN else -math.inf

    def observe(self, time: Array, floor: int) -> Array:
        """Take the next times in, and return the period that is believed at each.

        `floor` is the first period that may still be opened.
        """
        known, time = len(self.recent), np.concatenate([self.recent, time])
        period = self._calendar.indices(time)
        self.recent = time[-WINDOW:].copy()
        believed, self.run, self.stepped, behind = _follow(
            period, known, floor, self.run, self.stepped
        )
        self.highest_run = max(self.highest_run, self.run)
        self.seen, self.behind = self.seen + len(believed), self.behind + behind
        periods: Array = believed
        return periods

    def weigh(self, time: Array, drained: bool, now: float, read: int) -> None:
        """Hold the latest times against the runs before them, then note the run that they make."""
        start = self._calendar.start
        if self._claims:
            older = np.sort(time[time < start(max(self._claims))])
            for period, claim in self._claims.items():
                claim.seen += len(time)
                claim.older += int(older.searchsorted(start(period)))
                # A trickle of wrong dates must not stop a stream that has no end.
                if claim.older >= max(RUN, claim.seen // 64 if drained else 0):
                    self._claims[period] = Claim(now, read, contradicted=True)
                    self._sorted_backlog = False
        if (period := self._claimed()) > self.passed and period not in self._claims:
            if len(self._claims) == _CLAIMS:
                del self._claims[max(self._claims)]
            self._claims[period] = Claim(now, read)

    def confirm_by_count(self, read: int, partitions: int) -> None:
        for period, claim in sorted(self._claims.items()):
            if read - claim.read_before >= LOOKAHEAD and claim.seen >= LOOKAHEAD // partitions:
                self._pass(period)
                self._sorted_backlog = True

    def confirm_by_time(self, now: float, watched_since: float, long_patience: float) -> None:
        """For a partition that has been read to its end."""
        for period, claim in sorted(self._claims.items()):
            patience = long_patience if claim.contradicted or self.unsorted else PATIENCE
            if self._sorted_backlog or now - max(claim.since, watched_since) >= patience:
                self._pass(period)
        self._sorted_backlog = False

    def wake(self, end: float) -> None:
        """Traffic has resumed, all of it before this time, so later dates were no sign of time."""
        self.recent = self.recent[self.recent < end]
        self.seen = self.behind = 0

    def take_back(self) -> None:
        self.passed = self.run = self.highest_run = self.stepped = NO_PERIOD

    def _claimed(self) -> int:
        reached = self.reached()
        return NO_PERIOD if reached == -math.inf else self._calendar.index(reached - self._lateness)

    def _pass(self, period: int) -> None:
        claim, claimed = self._claims.pop(period), self._claimed()
        self.passed = max(self.passed, min(period, claimed))
        if claim.seen >= ORDERLY and claimed > NO_PERIOD:
            if self.run > (run := self._calendar.index(self.reached())):
                self.run = self.stepped = run
            self.seen = self.behind = self.early = 0

    def export(self) -> Traffic:
        runs, counts = (self.run, self.highest_run), (self.seen, self.behind, self.early)
        return Traffic(self.recent.tolist(), *runs, self.stepped, *counts)

    def restore(self, traffic: Traffic) -> None:
        self.recent, self.stepped = np.array(traffic.recent, np.float64), traffic.stepped
        self.run, self.highest_run = traffic.run, traffic.highest_run
        self.seen, self.behind, self.early = traffic.seen, traffic.behind, traffic.early
        self._claims.clear()


@njit(cache=True, nogil=True)
def _follow(
    period: Array, known: int, floor: int, run: int, stepped: int
) -> tuple[Array, int, int, int]:
    believed, behind = np.empty(len(period) - known, np.int64), 0
    for i in range(known, len(period)):
        this, first = period[i], max(i + 1 - WINDOW, 0)
        if this > run and i + 1 - first >= RUN:
            run = max(run, _run_in(period[first : i + 1]))
        elif this + 1 < run:
            behind += 1
        if run == NO_PERIOD and (max(stepped, floor) == NO_PERIOD or this < stepped):
            stepped = this
        stepped = max(stepped, run, floor)
        if this == stepped + 1:
            stepped = this
        believed[i - known] = max(run, floor, min(stepped, this))
    return believed, run, stepped, behind


@njit(cache=True, nogil=True)
def _run_in(period: Array) -> int:
    """The latest period that RUN of these have reached."""
    run: int = NO_PERIOD
    for i in range(len(period) - 1, -1, -1):
        if period[i] > run:
            reached = 0
            for other in period:
                reached += other >= period[i]
            if reached >= RUN:
                run = period[i]
    return run
