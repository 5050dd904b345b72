"""When each of a partition's rows is due, so that sorting by time leaves retractions their meaning.

An event is due at its own time, and a retraction where it stands in its partition. An event that
follows a retraction of it waits for that retraction. One that precedes it, but is dated later,
is dropped.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.intake.evidence import RUN
from horocast.streams.intake.retractions import Fingerprints, greatest_before, kinds_in
from horocast.streams.intake.rows import TICK, Rows


class Retractions(NamedTuple):
    named: Array
    keys: Array
    due: Array

    def where(self, mask: Array) -> "Retractions":
        return Retractions(*(column[mask] for column in self))

    def overtake(self, events: Rows) -> Array:
        """Which of these events, all of which came earlier, are due after a retraction of them."""
        keys = Fingerprints(events).event_keys(kinds_in(self.named))
        own = np.zeros(len(events), np.uint64)
        earliest = -greatest_before(np.append(self.keys, own), np.append(-self.due, own), keys)
        overtaken: Array = earliest < events.facts["due"]
        return overtaken


NO_RETRACTIONS = Retractions(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros(0))


class Ordering:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self.tick = -math.inf
        self.latest = -math.inf  # of all times, right or wrong
        self.believed = NO_PERIOD
        self._waiting = NO_RETRACTIONS

    def stands_at(self) -> float:
        """Where a retraction would stand, if it came next."""
        return max(min(self.latest, self._end(self.believed)), self.tick)

    def place(self, rows: Rows, believed: Array | None, least: float) -> None:
        """Set each row's `due`. No retraction stands before `least`.

        `believed` is the period that each row's evidence supports, or NO_PERIOD for a row that
        gave none. With None every time is believed.
        """
        time, op = rows.facts["time"], rows.facts["op"]
        due = np.maximum(time, self.tick)
        if not rows.only_adds():
            ticks = np.maximum.accumulate(np.where(op == TICK, time, self.tick).clip(self.tick))
            latest = np.fmax(np.fmax.accumulate(time), self.latest)
            at = np.flatnonzero(rows.retractions())
            due = np.maximum(time, ticks)
            if believed is not None:
                latest[at] = np.minimum(latest[at], self._limits(rows, believed, at))
            due[at] = np.maximum(latest[at], ticks[at]).clip(least)
            self.tick = float(ticks[-1])
        rows.facts["due"] = due
        self.latest = float(np.fmax.reduce(time, initial=self.latest))
        if believed is not None and len(dated := believed[believed > NO_PERIOD]):
            self.believed = int(dated[-1])

    def resolve(
        self, rows: Rows, first_waiting: Callable[[], float]
    ) -> tuple[Array | None, Retractions]:
        """Make events wait for the retractions before them.

        Returns a mask of the events that a later row overtakes, if any, and the retractions.
        """
        due = rows.facts["due"]
        if len(self._waiting.due):
            self._waiting = self._waiting.where(self._waiting.due >= first_waiting())
        if rows.only_adds() and not len(self._waiting.due):
            return None, NO_RETRACTIONS
        earlier = self._waiting.where(self._waiting.due > due.min())
        if not len(earlier.due) and not rows.retractions().any():
            return None, NO_RETRACTIONS
        hashes = Fingerprints(rows)
        named = hashes.named()
        keys = hashes.retraction_keys(named)
        event_keys = hashes.event_keys(kinds_in(np.append(earlier.named, named)))
        before = greatest_before(
            np.append(earlier.keys, keys), np.append(earlier.due, due), event_keys
        )
        np.maximum(due, before, out=due)
        earliest = -greatest_before(keys[::-1], -due[::-1], event_keys[:, ::-1])[::-1]
        overtaken = earliest < due
        if overtaken.any():
            rows.facts["found"] = np.isin(keys, event_keys[:, overtaken])
        own = Retractions(named, keys, due).where(named > 0)
        self._waiting = Retractions(*map(np.append, self._waiting, own))
        return overtaken, own

    def start_again(self) -> None:
        """No row that has come so far bears on where the next retraction stands."""
        self.latest, self._waiting = -math.inf, NO_RETRACTIONS

    def _limits(self, rows: Rows, believed: Array, at: Array) -> Array:
        """The end of the period that each of these rows is believed to stand in."""
        dated = np.flatnonzero(believed > NO_PERIOD)
        before = np.append(self.believed, believed[dated])[dated.searchsorted(at, "right")]
        # A gap in time is believed too if all that follows lies beyond it, or a tick does.
        time = np.append(rows.facts["time"][dated], np.full(RUN, np.inf))
        following = sliding_window_view(time, RUN - 1)[dated.searchsorted(at, "right")]
        ticks = np.where(rows.facts["op"] == TICK, rows.facts["time"], np.inf)
        next_tick = np.minimum.accumulate(ticks[::-1])[::-1][at]
        after = np.minimum(following.min(axis=1), np.nextafter(next_tick, -np.inf))
        after[np.isinf(next_tick) & np.isinf(following[:, -1])] = np.nan
        periods, index = np.unique(
            np.maximum(before, self._calendar.indices(after)), return_inverse=True
        )
        limits: Array = np.array([self._end(period) for period in periods.tolist()])[index]
        return limits

    def _end(self, period: int) -> float:
        if period == NO_PERIOD:
            return -math.inf
        return math.nextafter(self._calendar.start(period + 1), -math.inf)
