"""The first stage: records in, one ordered log out. It alone reads a clock."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.events.columns import to_arrow, to_numpy
from horocast.streams.events.mapping import Mapping
from horocast.streams.intake.decoder import decoder_for
from horocast.streams.intake.lanes import ReadPosition
from horocast.streams.intake.log_writer import LogWriter
from horocast.streams.intake.rows import NO_ROWS, TICK, Refusal, Rows
from horocast.streams.intake.tables import table_rows
from horocast.streams.intake.watermark import Watermark
from horocast.streams.log.entries import Bookmark, Boundary, Entry, Memo, Partition
from horocast.streams.settings import Settings

FILES: Partition = ("", 0)


class IntakeResult(NamedTuple):
    entries: list[Entry]
    refusals: list[Refusal]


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
        self._calendar_flags = settings.calendar_flags
        self.counts: Counter[str] = Counter()
        self.writer = LogWriter(settings, self.counts)
        self.watermark = Watermark(calendar, settings.lateness, settings.stream.max_jump)
        self.topic_ids: dict[str, str] = {}
        self.history_done = False
        self.behind = False  # as the latest entry has it
        self.bookmarks: dict[Partition, Bookmark] = {}  # as of the latest memo
        self._resumed: dict[Partition, Bookmark] = {}
        self.cutover, self._clock = cutover, clock
        self._decoders = {
            topic: decoder_for(mapping, calendar) for topic, mapping in (topics or {}).items()
        }

    @property
    def open(self) -> int | None:
        """The open period."""
        return self.watermark.open

    @property
    def more(self) -> bool:
        """Whether another call has rows to give, even if it brings no records."""
        return False

    def paused(self) -> set[Partition]:
        """The partitions to stop reading for now."""
        return self.watermark.full()

    def moved(self) -> bool:
        """Whether reading has got anywhere since the last `seal`."""
        return self.read_so_far() != self.bookmarks

    def skips(self) -> dict[Partition, int]:
        """Offsets to seek to, past records that a restart need not read again."""
        return {}

    def samples_wanted(self, ends: dict[Partition, int]) -> dict[Partition, list[int]]:
        """Offsets in the backlog up to these ends, whose records `preview` should be shown."""
        return {}

    def preview(self, partition: Partition, samples: list[Sequence[Any]]) -> None:
        """Learn whether a backlog is sorted, from a few records at each offset wanted."""

    def prepare(self, fetched: dict[Partition, tuple[Sequence[Any], ReadPosition]]) -> None:
        """Fetch what decoding these records needs. It changes nothing, so it may be retried."""
        for (topic, _), (records, _) in fetched.items():
            self._decoders[topic].prepare(records)

    def end_feed(self) -> IntakeResult:
        """Say that the batches of one feed are over, and more may be long in coming."""
        return IntakeResult([], [])

    def close_open(self) -> IntakeResult:
        """Close the period of the latest event fed, if it has been fed anything."""
        return IntakeResult([], []) if self.open is None else self.close(self.open)

    def take_records(
        self, fetched: dict[Partition, tuple[Sequence[Any], ReadPosition]]
    ) -> IntakeResult:
        """Take what one fetch brought. It names every partition, even those with nothing new."""
        now, refusals, decoded = self._clock(), list[Refusal](), {}
        for partition, (records, reach) in fetched.items():
            if bookmark := self._rereading(partition, reach.position):
                owed = _owed(bookmark, np.array([record.offset for record in records], np.int64))
                records = [records[row] for row in np.flatnonzero(owed).tolist()]
            rows, refused = NO_ROWS, len(refusals)
            if records:
                rows = self._decoders[partition[0]].decode(records, self._last_tick(now), refusals)
                if self.cutover is not None:
                    rows = rows.where(~(rows.facts["time"] < self.cutover))
                self.counts["skipped"] += len(records) - len(rows) - (len(refusals) - refused)
                rows.facts["origin"] = self.writer.origin(*partition)
            decoded[partition] = rows, reach
        entries, _ = self._advance(decoded, now, refusals)
        behind = not fetched or not all(reach.drained for _, reach in fetched.values())
        if self.behind and not behind and not entries:
            entries.append(self.writer.entry(self.watermark.open))
        # Even the fetch that catches up may close several periods, and only the last is news.
        last = max((n for n, entry in enumerate(entries) if entry.boundary), default=0)
        several = sum(entry.boundary is not None for entry in entries) > 1
        for number, entry in enumerate(entries):
            self.behind = entry.behind = behind or (several and number < last)
        return IntakeResult(entries, refusals)

    def take_table(self, batch: pa.RecordBatch) -> IntakeResult:
        """Take the next batch of files that are read in time order."""
        now, refusals = self._clock(), list[Refusal]()
        first = self.watermark.lane(FILES, ordered=True).reach.position
        position = first + len(batch)
        owed = np.ones(len(batch), bool)
        if bookmark := self._rereading(FILES, position):
            owed = _owed(bookmark, np.arange(first, position))
        if self.cutover is not None:
            owed &= ~(to_numpy(batch["time"]) >= self.cutover)
        rows = table_rows(
            batch if owed.all() else batch.filter(to_arrow(owed)), self._last_tick(now), refusals
        )
        index = np.flatnonzero(owed)[rows.facts["index"]]
        files = [self.writer.origin(name, -1) for name in batch["origin"].dictionary.to_pylist()]
        rows.facts["origin"] = np.array(files)[to_numpy(batch["origin"].indices)[index]]
        rows.facts["offset"], rows.facts["line"] = first + index, to_numpy(batch["line"])[index]
        return self._advance(
            {FILES: (rows, ReadPosition(position, True, False, now))}, now, refusals
        )

    def close_files(self) -> IntakeResult:
        """Close the period of the files' last event, or with a cutover all periods before it."""
        latest = self.watermark.lane(FILES, ordered=True).latest
        if self.cutover is None:
            return (
                self.close(self.calendar.index(latest))
                if latest > -math.inf
                else IntakeResult([], [])
            )
        taken = self._tick(self.cutover)
        self.history_done = True
        del self.watermark.lanes[FILES]
        self.bookmarks.pop(FILES, None)
        return taken

    def close(self, period: int) -> IntakeResult:
        """Close this period and those before it, as a tick in the files would."""
        return self._tick(self.calendar.start(period + 1))

    def _tick(self, time: float) -> IntakeResult:
        reach = self.watermark.lane(FILES, ordered=True).reach._replace(drained=True)
        tick = Rows.of(1, {})
        tick.facts["op"], tick.facts["time"], tick.facts["offset"] = TICK, time, reach.position
        return self._advance({FILES: (tick, reach)}, self._clock(), [])

    def _advance(
        self,
        decoded: dict[Partition, tuple[Rows, ReadPosition]],
        now: float,
        refusals: list[Refusal],
    ) -> IntakeResult:
        entries: list[Entry] = []
        self.watermark.receive(decoded, now)
        for period, rows, next_period in self.watermark.advance(now, refusals):
            entries += self.writer.write(period, rows, refusals)
            if next_period is not None:
                cutover = -math.inf if self.cutover is None else self.cutover
                boundary = Boundary(
                    next_period, self.calendar.start(next_period + 1) > cutover, now
                )
                entries.append(self.writer.entry(period, boundary=boundary, reconcile=True))
        if FILES in decoded and self.cutover is not None:
            for entry in entries:
                self.behind = entry.behind = True
        self.counts.update(f"rejected:{refusal.fault.cause}" for refusal in refusals)
        return IntakeResult(entries, refusals)

    def _last_tick(self, now: float) -> float:
        if self.calendar.steps:
            return math.inf
        return max(now + self.calendar.length, self.calendar.start(self.calendar.index(now) + 1))

    def _rereading(self, partition: Partition, position: int) -> Bookmark | None:
        """The bookmark that a restart resumed from, until reading has got past it again."""
        bookmark = self._resumed.get(partition)
        if bookmark and position >= bookmark.position:
            del self._resumed[partition]
        return bookmark

    def seal(self, entries: list[Entry], reconcile: bool = False) -> list[Entry]:
        """End a transaction's entries with a memo, from which a restart can carry on."""
        period = self.watermark.open
        last = entries[-1] if entries else self.writer.entry(period, behind=self.behind)
        self.bookmarks = self.read_so_far()
        last.memo = self._memo()
        last.reconcile |= reconcile
        return entries or [last]

    def read_so_far(self) -> dict[Partition, Bookmark]:
        bookmarks = dict(self.bookmarks)
        for partition, lane in self.watermark.lanes.items():
            position, waiting = lane.reach.position, _ranges(self.watermark.waiting(lane))
            if old := self._resumed.get(partition):
                waiting += [
                    (max(start, position), end) for start, end in old.waiting if end > position
                ]
                position = old.position
            bookmarks[partition] = Bookmark(*partition, position, waiting)
        return bookmarks

    def skip_to(self, partition: Partition, position: int, recreated: bool) -> None:
        """Give up on the records before `position`, which Kafka no longer has."""
        old = self.bookmarks[partition]
        waiting = [(max(start, position), end) for start, end in old.waiting if end > position]
        new = Bookmark(*partition, max(position, old.position), waiting)
        new = Bookmark(*partition, position, []) if recreated else new
        self.bookmarks[partition] = self._resumed[partition] = new

    def _memo(self) -> Memo:
        watermark, bookmarks = self.watermark, list(self.bookmarks.values())
        counts, ids = dict(self.counts), dict(self.topic_ids)
        history = self.cutover, self.history_done
        return Memo(bookmarks, watermark.open, watermark.live, counts, ids, *history)

    def replay(self, entry: Entry) -> None:
        """Follow an entry that this intake wrote before a restart."""
        entry.check("intake", self.writer.seq, self._calendar_flags)
        self.writer.replay(entry)
        self.behind = entry.behind
        if entry.memo:
            self._recall(entry.memo)

    def _recall(self, memo: Memo) -> None:
        self.bookmarks = {(mark.topic, mark.partition): mark for mark in memo.bookmarks}
        self._resumed = dict(self.bookmarks)
        self.watermark.open, self.watermark.live = memo.open, memo.live
        self.topic_ids, self.history_done = memo.topic_ids, memo.history_done
        self.cutover = memo.cutover
        self.counts.clear()
        self.counts.update(memo.counts)

    def gauges(self) -> dict[str, float]:
        directory = self.writer.registrar.directory
        watermark, due = self.watermark, {}
        if watermark.live and watermark.open is not None:
            due["closes_at"] = self.calendar.start(watermark.open + 1) + watermark.lateness
        return {
            **self.counts,
            **due,
            "nodes": directory.count,
            "relations": len(directory.relations),
            "ids": self.writer.window.size,
            "held": self.watermark.held(),
            "watermark": self.watermark.time,
        }

    def export(self) -> dict[str, Any]:
        return {"scribe": self.writer.export(), "memo": msgspec.to_builtins(self._memo())}

    def restore(self, state: dict[str, Any]) -> None:
        self.writer.restore(state["scribe"])
        self._recall(msgspec.convert(state["memo"], Memo))


def _ranges(offsets: Array) -> list[tuple[int, int]]:
    offsets = np.sort(offsets)
    starts = offsets[np.diff(offsets, prepend=-2) > 1]
    ends = offsets[np.diff(offsets, append=np.iinfo(np.int64).max) > 1] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _owed(bookmark: Bookmark, offsets: Array) -> Array:
    """Which of these offsets the log does not have yet."""
    edges = np.array([*np.ravel(bookmark.waiting), bookmark.position], np.int64)
    owed: Array = np.searchsorted(edges, offsets, side="right") % 2 == 1
    return owed
