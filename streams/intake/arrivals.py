"""From a fetch to the queue: each row gives its evidence, and is told when it is due."""

import math
from collections import Counter

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.intake.ordering import Retractions
from horocast.streams.intake.partitions import IDLE_AFTER, PartitionState, ReadPosition
from horocast.streams.intake.retractions import Fingerprints, kinds_in
from horocast.streams.intake.rows import NO_ROWS, TICK, Rows
from horocast.streams.intake.waiting import Chunk, WaitingRows
from horocast.streams.intake.watermark import Watermark

SKEW = 5.0  # seconds by which a producer's clock may be ahead of ours

Fetch = list[tuple[PartitionState, Rows, ReadPosition]]


class Arrivals:
    def __init__(
        self, calendar: Calendar, watermark: Watermark, queue: WaitingRows, counts: Counter[str]
    ) -> None:
        self._calendar, self._watermark, self._queue = calendar, watermark, queue
        self._counts = counts
        self._serial = 0
        # Of the fetch in hand.
        self._now = self._clock = 0.0
        self._floor, self._live = NO_PERIOD, False
        self._active: list[PartitionState] = []

    def receive(self, fetch: Fetch, now: float, floor: int, live: bool) -> None:
        """Take in rows that the log lacks. `floor` is the first period that may still open."""
        self._now, self._clock = now, math.inf if self._calendar.steps else now + SKEW
        self._floor, self._live = floor, live
        self._active = [each for each, _, read in fetch if not read.settled]
        for partition, rows, read in fetch:
            partition.note(read)
            progress = partition.progress
            again = int(rows.facts["offset"].searchsorted(progress.position)) if len(rows) else 0
            self._receive(partition, rows[:again] if again else NO_ROWS, first_time=False)
            was_rereading = progress.rereading
            progress.read_to(read.position)
            if was_rereading and not progress.rereading:
                self._recall_evidence(partition)
            self._receive(partition, rows[again:], first_time=True)
        for partition, _, _ in fetch:
            if len(partition.unplaced):
                self._place_among_others(partition)
        self._watermark.hear(self._active, now)

    def bring_forward(self, partition: PartitionState, rows: Rows) -> None:
        """Queue these rows again, with their retractions due at once."""
        rows = rows.take(np.argsort(rows.facts["serial"]))
        rows.facts["due"] = np.where(rows.retractions(), -np.inf, rows.facts["time"])
        self._enqueue(partition, rows, everywhere=False)

    def number(self, partition: PartitionState, rows: Rows) -> None:
        rows.facts["partition"] = partition.progress.number
        rows.facts["serial"] = np.arange(self._serial, self._serial + len(rows))
        self._serial += len(rows)

    def _receive(self, partition: PartitionState, rows: Rows, first_time: bool) -> None:
        if not len(rows):
            return
        self.number(partition, rows)
        partition.progress.hold(rows.facts["address"])
        silent = partition.was_drained and self._now - partition.heard_at >= IDLE_AFTER
        quiet = not partition.files and (silent or partition.heard_at == -math.inf)
        if len(partition.unplaced) or (quiet and math.isnan(rows.facts["time"][0])):
            if not len(partition.unplaced):
                partition.unplaced_since = partition.read.polled
            partition.unplaced = Rows.join([partition.unplaced, rows])
        else:
            # On a live stream, whatever waits was produced before these rows were.
            prompt = self._live and partition.was_drained and partition.watched(self._now)
            self._place(partition, rows, -math.inf, first_time, everywhere=prompt)

    def _place_among_others(self, partition: PartitionState) -> None:
        """Retractions that come first on a quiet partition stand where the other partitions are."""
        rows, others = partition.unplaced, self._watermark.partitions.values()
        time = rows.facts["time"]
        following = time[time <= self._clock][:1]
        # Those that have only such retractions themselves cannot say, and must not be waited for.
        known = (e.drained_at >= partition.unplaced_since or len(e.unplaced) for e in others)
        if len(following) or all(known):
            least = max(each.ordering.stands_at() for each in others)
            least = float(np.nextafter(following, -np.inf).min(initial=least))
            partition.unplaced = NO_ROWS
            self.number(partition, rows)
            self._place(partition, rows, least, True, everywhere=not len(following))

    def _place(
        self,
        partition: PartitionState,
        rows: Rows,
        least: float,
        first_time: bool,
        everywhere: bool = False,
    ) -> None:
        believed = self._observe(partition, rows, first_time)
        partition.ordering.place(rows, None if partition.files else believed, least)
        self._enqueue(partition, rows, everywhere)

    def _observe(self, partition: PartitionState, rows: Rows, first_time: bool) -> Array:
        """The period that is believed at each row, or NO_PERIOD at one that shows nothing."""
        time, evidence, floor = rows.facts["time"], partition.evidence, self._floor
        dated = time <= self._clock
        if np.count_nonzero(dated):
            partition.heard_at = self._now
            self._active.append(partition)
        if not rows.only_adds():
            dated &= rows.facts["op"] != TICK
        if first_time:
            partition.count_early(dated, time > self._clock)
        # Late events are left out, or enough of them would hide the run that the others make.
        on_time = dated & (time >= self._calendar.start(floor)) if floor > NO_PERIOD else dated
        believed = np.where(dated, max(floor, evidence.run), NO_PERIOD)
        if len(at := on_time.nonzero()[0]):
            times = time if len(at) == len(rows) else time[at]
            self._watermark.wake(times)
            believed[at] = evidence.observe(times, floor)
            partition.time_arrivals(rows, at, self._now)
            if first_time and not partition.files:
                self._watermark.read += len(times)
                self._weigh(partition, times)
        return believed

    def _weigh(self, partition: PartitionState, times: Array) -> None:
        read = partition.read
        partition.evidence.weigh(times, read.drained, read.polled, self._watermark.read)

    def _recall_evidence(self, partition: PartitionState) -> None:
        """The rows read again lacked their neighbours, and wrong dates alone could make a run."""
        if traffic := partition.progress.traffic:
            partition.evidence.restore(traffic)
            partition.progress.traffic = None
        self._weigh(partition, np.zeros(0))

    def _enqueue(self, partition: PartitionState, rows: Rows, everywhere: bool) -> None:
        overtaken, retractions = partition.ordering.resolve(rows, self._queue.first)
        if len(retractions.due):
            found = self._drop_waiting(partition, retractions, everywhere)
            rows.facts["found"][rows.retractions()] |= found
        if overtaken is not None and overtaken.any():
            self._drop(rows.where(overtaken))
            rows = rows.where(~overtaken)
        self._queue.push(rows, partition.progress.number)

    def _drop_waiting(
        self, partition: PartitionState, retractions: Retractions, everywhere: bool
    ) -> Array:
        """Drop the waiting events that these would overtake, and say which of them met one.

        Kafka orders nothing across partitions. Unless `everywhere` says that all which waits came
        earlier, it takes from the others only events beyond the clock.
        """
        number, earliest = partition.progress.number, retractions.due.min()
        kinds = {kind: retractions.named == kind for kind in kinds_in(retractions.named)}
        beyond = -math.inf if everywhere else self._clock

        def suspect(chunk: Chunk) -> bool:
            if chunk.last <= earliest or (
                chunk.partition not in (None, number) and chunk.last <= beyond
            ):
                return False
            earlier = retractions.due < chunk.last
            return any(
                self._queue.may_match(chunk, kind, retractions.keys[of_kind & earlier])
                for kind, of_kind in kinds.items()
            )

        def overtaken(rows: Rows) -> Array:
            reached = (rows.facts["partition"] == number) | (rows.facts["time"] > beyond)
            mask: Array = reached & retractions.overtake(rows)
            return mask

        found = np.zeros(len(retractions.due), bool)
        for rows in self._queue.remove(suspect, overtaken):
            found |= np.isin(retractions.keys, Fingerprints(rows).event_keys(list(kinds)))
            self._drop(rows)
        return found

    def _drop(self, rows: Rows) -> None:
        self._counts["skipped"] += len(rows)
        self._watermark.release(rows)
