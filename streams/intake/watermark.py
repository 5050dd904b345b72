"""Merging partitions by event time, and deciding when a period closes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.intake.jumps import ACCEPTED, HELD, REJECTED, vet
from horocast.streams.intake.lanes import BURST, Lane, ReadPosition, is_traffic
from horocast.streams.intake.rows import ADD, NO_ROWS, TICK, Fault, Refusal, Rows, retracts
from horocast.streams.log.entries import Partition

ABOUT_NOW = 60.0
LANE_BYTES = 24 << 20  # a partition that is this far ahead waits in Kafka


class Cut(NamedTuple):
    """Rows to learn in a period, and the period that opens after them if it closes."""

    period: int
    rows: Rows
    next_period: int | None


class Watermark:
    def __init__(self, calendar: Calendar, lateness: float, max_jump: int) -> None:
        self.calendar, self.lateness, self.max_jump = calendar, lateness, max_jump
        self.lanes: dict[Partition, Lane] = {}
        self.open: int | None = None
        self.live = False
        self.time = -math.inf
        self._placed = NO_ROWS
        self._woken = self._heard = -math.inf
        self._ticked = -math.inf
        self._lanes_made = 0

    def lane(self, partition: Partition, ordered: bool = False) -> Lane:
        if partition not in self.lanes:
            self.lanes[partition] = Lane(self._lanes_made, 0 if ordered else self.lateness, ordered)
            self._lanes_made += 1
        return self.lanes[partition]

    def receive(self, fetched: dict[Partition, tuple[Rows, ReadPosition]], now: float) -> None:
        polled = {partition: reach.polled for partition, (_, reach) in fetched.items()}
        awake = [x for key, x in self.lanes.items() if not x.idle(self._woken, polled.get(key))]
        for partition, (rows, reach) in fetched.items():
            self.lane(partition).receive(rows, reach)
            ticks = rows.facts["time"][rows.facts["op"] == TICK]
            self._ticked = float(ticks.max(initial=self._ticked))
        if any(is_traffic(rows) or not reach.settled for rows, reach in fetched.values()):
            for lane in awake:
                lane.overhear(new_burst=now - self._heard > BURST)
            self._woken, self._heard = self._woken if awake else now, now

    def advance(self, now: float, refusals: list[Refusal]) -> Iterator[Cut]:
        """Give out every row whose turn has come, closing periods on the way."""
        now = math.inf if self.calendar.steps else now
        # As the watermark moves it brings held events within reach, and they must not be late.
        self._mark(now)
        held = None
        while held not in (0, self.held()):
            held = self.held()
            self._admit(now, refusals)
            self._mark(now)
        yield from self._cuts(now)

    def waiting(self, lane: Lane) -> Array:
        """The offsets of this lane's rows that have not been given out."""
        placed = self._placed.facts
        return np.append(
            placed["offset"][placed["lane"] == lane.number], lane.queue.facts["offset"]
        )

    def held(self) -> int:
        return sum(len(lane.queue) for lane in self.lanes.values())

    def full(self) -> set[Partition]:
        """The partitions to stop reading. The one that the others wait for is never among them."""
        facts = self._placed.facts
        sizes = np.bincount(facts["lane"], facts["size"], self._lanes_made)
        behind = min((x.latest for x in self.lanes.values() if not x.reach.drained), default=0)
        end = -math.inf if self.open is None else self.calendar.start(self.open + 1)
        return {
            partition
            for partition, lane in self.lanes.items()
            if sizes[lane.number] > LANE_BYTES
            and (lane.latest > behind or lane.latest - lane.lateness >= end)
        }

    def _admit(self, now: float, refusals: list[Refusal]) -> None:
        lanes = list(self.lanes.values())
        drained = all(lane.reach.drained for lane in lanes)
        about_now = self._about_now(now) if drained else (math.inf, math.inf)
        # Earliest first, so that the stream's first event is the one that others are judged by.
        for lane in sorted((lane for lane in lanes if len(lane.queue)), key=_first_time):
            queue, idle = lane.queue, lane.idle(self._woken)
            time = np.where(queue.facts["op"] == TICK, np.nan, queue.facts["time"])
            floor = -math.inf
            if np.isnan(queue.facts["time"][0]) and (idle or lane.reached(now) == -math.inf):
                # A retraction on a quiet partition stands where the other partitions are.
                if not drained and _first_time(lane) == math.inf:
                    continue
                before_next = math.nextafter(_first_time(lane), -math.inf)
                floor = min(max(other.reached(now) for other in lanes), before_next)
            verdict = self._vet(lane, time, about_now, idle)
            for row in np.flatnonzero(verdict == REJECTED).tolist():
                refusals.append(Refusal(queue.record(row), self._stray(time[row])))
            lane.queue = queue.where(verdict == HELD)
            if len(rows := queue.where(verdict == ACCEPTED)):
                lane.place(rows, self.calendar, now, floor)
                self._placed = Rows.join([self._placed, rows])
                if not lane.ordered:
                    self._cancel(rows, lane, now)
                    self._judge_liveness(time[verdict == ACCEPTED], now)

    def _vet(self, lane: Lane, time: Array, about_now: tuple[float, float], idle: bool) -> Array:
        if lane.ordered:
            return np.full(len(time), ACCEPTED)
        if self.open is not None:
            rest = max(self.calendar.start(self.open), self.time)
        else:
            known = [other.latest for other in self.lanes.values() if other.latest > -math.inf]
            # With nothing to go by, a lone event is believed once its partition is idle.
            lone = (~np.isnan(time)).sum() == 1
            rest = min(known, default=_first_time(lane) if idle and lone else -math.inf)
        jump = float(self.max_jump * self.calendar.length)
        verdict: Array = vet(
            time, float(max(lane.latest, rest)), jump, self._ticked, about_now, idle
        )
        return verdict

    def _stray(self, time: float) -> Fault:
        return Fault(
            "time_jump",
            f"{self.calendar.label(time)} is more than {self.max_jump} periods (--max-jump) "
            "ahead of the traffic that followed it",
        )

    def _about_now(self, now: float) -> tuple[float, float]:
        if now == math.inf:
            return math.inf, math.inf
        # The whole current period counts, since dates with no time of day fall on its start.
        return min(self.calendar.start(self.calendar.index(now)), now - ABOUT_NOW), now + ABOUT_NOW

    def _judge_liveness(self, time: Array, now: float) -> None:
        latest = float(np.fmax.reduce(time, initial=-math.inf))
        on_time = self.open is None or latest >= self.calendar.start(self.open)
        if on_time and latest > -math.inf:
            self.live = latest >= self._about_now(now)[0]

    def _cancel(self, rows: Rows, lane: Lane, now: float) -> None:
        """Drop the waiting events that these rows retract, and would otherwise overtake."""
        facts = rows.facts
        retractions = np.flatnonzero((facts["op"] != ADD) & (facts["op"] != TICK))
        if not len(retractions):
            return
        placed = self._placed
        future = np.flatnonzero(placed.facts["time"] > now)
        waiting = Rows.join([placed.take(future), lane.queue])
        due = np.append(placed.facts["due"][future], np.full(len(lane.queue), np.inf))
        gone = np.zeros(len(waiting), bool)
        for row in retractions.tolist() if len(waiting) else ():
            before = (waiting.facts["lane"] != lane.number) | (
                waiting.facts["offset"] < facts["offset"][row]
            )
            gone |= before & (due > facts["due"][row]) & retracts(rows, row, waiting)
        kept = np.ones(len(placed), bool)
        kept[future] = ~gone[: len(future)]
        self._placed, lane.queue = placed.where(kept), lane.queue.where(~gone[len(future) :])

    def _mark(self, now: float) -> list[Lane]:
        """Set the watermark, and return the lanes that are not idle."""
        lanes = self.lanes.values()
        busy = [lane for lane in lanes if not lane.idle(self._woken)]
        if busy:
            self.time = min(lane.passed(now) for lane in busy)
        else:
            self.time = max((lane.passed(now) for lane in lanes), default=-math.inf)
            if self.live:
                self.time = max(self.time, now - self.lateness)
        return busy

    def _cuts(self, now: float) -> Iterator[Cut]:
        lanes = self.lanes.values()
        busy = self._mark(now)
        facts = self._placed.facts
        if self.open is None:
            dated = facts["due"][facts["due"] > NO_PERIOD]
            if self.time == -math.inf or not len(dated):
                return
            self.open = int(dated.min())

        steps = self._periods_to_open(busy, now)
        # Each row goes to the first period that is open when it is due.
        opened = np.array([self.open, *steps])
        turn = np.searchsorted(opened, facts["due"])
        backlog = min(
            (lane.reached(now) for lane in lanes if not lane.reach.drained), default=math.inf
        )
        last = turn >= len(steps)
        ready = ~last | ((facts["earliest"] <= opened[-1]) & (facts["order"] <= backlog))
        turn = np.minimum(turn, len(steps))
        chosen = np.flatnonzero(ready)
        chosen = chosen[np.lexsort((facts["order"][chosen], turn[chosen]))]
        ends = np.searchsorted(turn[chosen], np.arange(len(opened) + 1))
        rows, self._placed = self._placed.take(chosen), self._placed.where(~ready)
        self.open = int(opened[-1])
        for number, period in enumerate(opened.tolist()):
            next_period = steps[number] if number < len(steps) else None
            yield Cut(period, rows[ends[number] : ends[number + 1]], next_period)

    def _periods_to_open(self, busy: list[Lane], now: float) -> list[int]:
        assert self.open is not None
        if self.time < self.calendar.start(self.open + 1):
            return []
        current = self.calendar.index(self.time)
        due = self._placed.facts["due"]
        ahead = np.unique(due[due > self.open])
        steps: list[int] = ahead[ahead <= current].tolist()
        if steps and steps[-1] == current:
            return steps
        # Nothing is due in the period that the watermark is in. Events within the lateness
        # of it show a gap, which is believed once no partition can still fill it.
        later = ahead[ahead > current]
        if len(later) and self.calendar.start(int(later[0])) <= self.time + self.lateness:
            return steps if busy else [*steps, int(later[0])]
        return [*steps, current]


def _first_time(lane: Lane) -> float:
    time = lane.queue.facts["time"]
    dated = np.flatnonzero(~np.isnan(time))
    return float(time[dated[0]]) if len(dated) else math.inf
