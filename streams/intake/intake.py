"""The first stage: records in, one ordered log out. It alone reads a clock."""

import copy
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import to_arrow, to_numpy
from horocast.streams.events.mapping import Mapping
from horocast.streams.intake.bookmarks import Bookmarks
from horocast.streams.intake.feeding import Feeding
from horocast.streams.intake.health import Health
from horocast.streams.intake.holding import Holding
from horocast.streams.intake.log_writer import LogWriter
from horocast.streams.intake.partitions import FILES, PartitionState, ReadPosition
from horocast.streams.intake.reading import TopicReader, last_tick, sample_offsets
from horocast.streams.intake.rows import NO_ROWS, Rejection, Rows
from horocast.streams.intake.sequencer import RECENT, Cut, Sequencer
from horocast.streams.intake.stalls import find_stall
from horocast.streams.log.entries import Bookmark, Boundary, Entry, Partition, ResumePoint, Traffic
from horocast.streams.settings import Settings

__all__ = ["FILES", "Intake", "IntakeResult"]

Fetched = dict[Partition, tuple[Sequence[Any], ReadPosition]]

_WORTH_A_SEEK = 100_000  # records


class IntakeResult(NamedTuple):
    entries: list[Entry]
    rejections: list[Rejection]


class Intake:
    def __init__(
        self,
        settings: Settings,
        topics: dict[str, Mapping] | None = None,
        cutover: float | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.pinned = settings.pinned("id_window")
        self.calendar = calendar = settings.calendar
        self._calendar_flags, self._lateness = settings.calendar_flags, settings.lateness
        self.counts: Counter[str] = Counter()
        self.writer = LogWriter(settings, self.counts)
        self.topic_ids: dict[str, str] = {}
        self.history_done = False
        self.behind = False  # as the latest entry has it
        self.cutover, self._clock = cutover, clock
        self._sequencer = Sequencer(settings, self.counts)
        self._partitions = self._sequencer.watermark.partitions
        self._holding = Holding(self._sequencer, calendar)
        self._bookmarks, self._health = Bookmarks(), Health(self.counts)
        self._readers = {
            topic: TopicReader(mapping, calendar, self.counts)
            for topic, mapping in (topics or {}).items()
        }

    @property
    def open(self) -> int | None:
        """The open period, as the log has it."""
        return self.writer.period

    @property
    def held(self) -> int:
        """Rows that have been read, and wait for their time."""
        unplaced = sum(len(each.unplaced) for each in self._partitions.values())
        return self._sequencer.queue.count + unplaced

    # Topics

    @property
    def bookmarks(self) -> dict[Partition, Bookmark]:
        """As of the latest `seal`."""
        return self._bookmarks.logged

    @property
    def more(self) -> bool:
        """Whether another call has rows to give, even if it brings no records."""
        return self._sequencer.queue.more

    def paused(self) -> set[Partition]:
        """The partitions to stop reading for now."""
        return self._holding.paused(self._clock())

    def moved(self) -> bool:
        """Whether reading has got anywhere since the last `seal`."""
        return any(progress.moved for progress in self._bookmarks.progress.values())

    def skips(self) -> dict[Partition, int]:
        """Offsets to seek to, past records that a restart need not read again."""
        needed = {key: each.progress.next_needed() for key, each in self._partitions.items()}
        far = {key: at - self._partitions[key].read.position for key, at in needed.items()}
        return {key: needed[key] for key in needed if key != FILES and far[key] > _WORTH_A_SEEK}

    def skip_to(self, partition: Partition, position: int, recreated: bool) -> None:
        """Give up on the records before `position`, which Kafka no longer has."""
        self._bookmarks.skip_to(partition, position, recreated)

    def samples_wanted(self, ends: dict[Partition, int]) -> dict[Partition, list[int]]:
        """Offsets in the backlog up to these ends, whose records `preview` should be shown."""
        progress = self._bookmarks.progress
        starts = {key: progress[key].position if key in progress else 0 for key in ends}
        total = sum(max(ends[key] - start, 0) for key, start in starts.items())
        wanted = {key: sample_offsets(start, ends[key], total) for key, start in starts.items()}
        return {key: offsets for key, offsets in wanted.items() if offsets}

    def preview(self, partition: Partition, samples: list[Sequence[Any]]) -> None:
        """Learn whether a backlog is sorted, from a few records at each offset wanted."""
        state, reader = self._state(partition), self._readers[partition[0]]
        until = reader.unsorted_until(samples, self._lateness, self._clock())
        state.unsorted_until = max(state.unsorted_until, until)

    def prepare(self, fetched: Fetched) -> None:
        """Fetch what decoding these records needs. It changes nothing, so it may be retried."""
        for (topic, _), (records, _) in fetched.items():
            self._readers[topic].decoder.prepare(records)

    def take_records(self, fetched: Fetched) -> IntakeResult:
        """Take what one fetch brought. It names every partition, even those with nothing new."""
        now, rejections, sequencer = self._clock(), list[Rejection](), self._sequencer
        self._health.start(now)
        fetch = [
            (self._state(key), self._decode(key, records, now, rejections), read)
            for key, (records, read) in fetched.items()
        ]
        sequencer.receive(fetch, now)
        cuts = sequencer.advance(now) if fetched else []
        self._holding.reject_overdue(now, rejections)
        self._holding.bound_memory()
        taken = self._write(cuts, now, rejections)
        self._mark_behind(taken.entries, not fetched or any(not r.drained for _, _, r in fetch))
        self._health.note(now, self.open, *find_stall(sequencer, self.calendar, now))
        return taken

    def _state(self, key: Partition) -> PartitionState:
        if key not in self._partitions:
            progress = self._bookmarks.of(key)
            lateness = 0 if key == FILES else self._lateness
            self._partitions[key] = PartitionState(progress, self.calendar, lateness)
        return self._partitions[key]

    def _decode(
        self, key: Partition, records: Sequence[Any], now: float, rejections: list[Rejection]
    ) -> Rows:
        if not len(records):
            return NO_ROWS
        progress = self._bookmarks.of(key)
        rows = self._readers[key[0]].rows_of(records, progress, self.cutover, now, rejections)
        rows.facts["origin"] = self.writer.origin(*key)
        return rows

    def _mark_behind(self, entries: list[Entry], unread: bool) -> None:
        # Once it is read, the end of a backlog may still wait to be sorted.
        catching_up = self.behind or not self.writer.seq
        behind = unread or self.more or (catching_up and self._sequencer.closing_soon())
        if self.behind and not behind and not entries:
            entries.append(self.writer.entry(self.open))
        # Even the fetch that catches up may close several periods, and only the last is news.
        closing = [number for number, entry in enumerate(entries) if entry.boundary]
        news = closing[-1] if len(closing) > 1 else 0
        for number, entry in enumerate(entries):
            entry.behind = behind or number < news
        self.behind = behind and (bool(entries) or catching_up)

    # Files, and feeds from Python

    @cached_property
    def _feeding(self) -> Feeding:
        state = self._state(FILES)
        state.progress.tracked = self.cutover is not None
        return Feeding(state, self._sequencer, self.writer)

    def take_table(self, batch: pa.RecordBatch, only_input: bool = False) -> IntakeResult:
        """Take the next batch of files that are read in time order.

        If they are the graph's `only_input`, nothing older can follow, so every gap is believed.
        """
        now, rejections, feeding, wanted = self._clock(), list[Rejection](), self._feeding, None
        if self.cutover is not None and len(batch):
            needed = self._bookmarks.of(FILES).needs(feeding.position + np.arange(len(batch)))
            wanted = to_arrow(needed & ~(to_numpy(batch["time"]) >= self.cutover))
        self._health.start(now)
        limit = last_tick(self.calendar, now)
        rows = feeding.rows_of(batch, wanted, limit, rejections)
        rows = self._holding.reject_ahead(rows, max(limit, now + RECENT), rejections)
        cuts = feeding.take(rows, now)
        return self._write(cuts + (feeding.take_held(now) if only_input else []), now, rejections)

    def end_feed(self) -> IntakeResult:
        """Say that the batches of one feed are over, and more may be long in coming."""
        now = self._clock()
        taken = self._write(self._feeding.end(now), now, [])
        if self.counts["late"]:
            self._health.start(now)
            self._health.note(now, self.open, None, "in what has been fed")
        return taken

    def close_open(self) -> IntakeResult:
        """Close the period of the latest event fed, unless nothing has been since the last."""
        now = self._clock()
        return self._write(self._feeding.close(now), now, [])

    def close_files(self) -> IntakeResult:
        """Close the period of the files' last event, or with a cutover all periods before it."""
        if self.cutover is None:
            return self.close_open()
        now = self._clock()
        taken = self._write(self._feeding.tick(self.cutover, now), now, [])
        self.history_done = True
        del self._partitions[FILES]
        self._bookmarks.drop(FILES)
        return taken

    # The log

    def respell(self) -> IntakeResult:
        """Bring into NFC the names of a graph that was stored before they had to be."""
        return IntakeResult(self.writer.respell(), [])

    def _write(self, cuts: list[Cut], now: float, rejections: list[Rejection]) -> IntakeResult:
        entries: list[Entry] = []
        cutover = -math.inf if self.cutover is None else self.cutover
        for period, rows, following in cuts:
            entries += self.writer.write(period, rows, rejections) if rows is not NO_ROWS else ()
            if following is not None:
                boundary = Boundary(following, self.calendar.start(following + 1) > cutover, now)
                entries.append(self.writer.entry(period, boundary=boundary, reconcile=True))
        if cuts:
            self.writer.period = cuts[-1].period
        for entry in entries if self.cutover is not None and not self.history_done else ():
            self.behind = entry.behind = True
        for rejection in rejections:
            self.counts[f"rejected:{rejection.fault.cause}"] += 1
        return IntakeResult(entries, rejections)

    def seal(self, entries: list[Entry], reconcile: bool = False) -> list[Entry]:
        """End a transaction's entries with the point from which a restart can carry on."""
        last = entries[-1] if entries else self.writer.entry(self.open, behind=self.behind)
        last.resume = self._resume_point(self._bookmarks.seal(self._traffic))
        last.reconcile |= reconcile
        return entries or [last]

    def _traffic(self, key: Partition) -> Traffic | None:
        return self._partitions[key].evidence.export() if key in self._partitions else None

    def _resume_point(self, bookmarks: list[Bookmark]) -> ResumePoint:
        position = copy.deepcopy(self._sequencer.position)
        counts, ids = dict(self.counts), dict(self.topic_ids)
        return ResumePoint(bookmarks, position, counts, ids, self.cutover, self.history_done)

    def replay(self, entry: Entry) -> None:
        """Follow an entry that this intake wrote before a restart."""
        entry.check("intake", self.writer.seq, self._calendar_flags)
        self.writer.replay(entry)
        self.behind = entry.behind
        if entry.resume:
            self._resume(entry.resume)

    def _resume(self, point: ResumePoint) -> None:
        self._bookmarks.resume(point.bookmarks)
        self._sequencer.position = position = copy.deepcopy(point.position)
        now = self._clock()
        limit = last_tick(self.calendar, now)
        if position.open is not None and self.calendar.start(position.open - 1) > limit:
            self._sequencer.doubt(now)
        self.topic_ids, self.history_done = point.topic_ids, point.history_done
        self.cutover = point.cutover
        self.counts.clear()
        self.counts.update(point.counts)

    def gauges(self) -> dict[str, float]:
        directory, position = self.writer.registrar.directory, self._sequencer.position
        watermark, due = self._sequencer.watermark.time, {}
        if position.open is not None:
            watermark = max(watermark, self.calendar.start(position.open))
            if position.live:
                due["closes_at"] = self.calendar.start(position.open + 1) + self._lateness
        return {
            **self.counts,
            **due,
            **self._health.gauges(),
            "nodes": directory.count,
            "relations": len(directory.relations),
            "ids": self.writer.window.size,
            "held": self.held,
            "future": self._holding.future(self._clock()),
            "watermark": watermark,
        }

    def export(self) -> dict[str, Any]:
        point = self._resume_point(list(self.bookmarks.values()))
        fed = FILES in self._partitions and self.cutover is None
        return {
            "writer": self.writer.export(),
            "resume": msgspec.to_builtins(point),
            "behind": self.behind,
            "fed": self._feeding.export() if fed else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.writer.restore(state["writer"])
        self._resume(msgspec.convert(state["resume"], ResumePoint))
        self.behind = state["behind"]
        if state["fed"]:
            self._feeding.restore(state["fed"])
