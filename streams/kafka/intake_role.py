"""Intake on Kafka. Its decisions cannot be made again, so it resumes from the log it wrote."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from types import SimpleNamespace

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import REJECTED
from horocast.streams.files.reader import EventFile, read_events
from horocast.streams.intake.intake import FILES, Intake, IntakeResult
from horocast.streams.intake.rows import Refusal
from horocast.streams.intake.tables import refused_lines
from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.feed import Feed, Fetched, gap_error
from horocast.streams.kafka.frames import Assembler, frames
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.rejects import rejected_records
from horocast.streams.kafka.role import Context, Role
from horocast.streams.log.entries import LOG, Bookmark


@dataclass(frozen=True)
class Sources:
    topics: dict[str, Mapping]
    history: Sequence[str] = ()
    history_mapping: Mapping | None = None
    cutover: float | None = None


class IntakeRole(Role):
    def __init__(self, context: Context, sources: Sources) -> None:
        super().__init__(context, "intake")
        self._sources = sources
        self._log = (self.cluster.topic(LOG), 0)
        self._log_end = 0
        self._saver = self.make_saver()
        self.intake = Intake(context.settings, sources.topics, sources.cutover)

    async def open(self, resources: AsyncExitStack) -> None:
        await self.work(self._restore)
        await self.fence(resources)
        await self._replay_log()
        self._limit = await self.work(self.cluster.record_limit, self.cluster.topic(REJECTED))
        await self.work(self._check_sources)
        self.gauges = self.intake.gauges()
        self.ready.set()
        if self.intake.cutover is not None and not self.intake.history_done:
            await self._backfill()
        topics = list(self._sources.topics)
        feed = Feed(self.cluster.connection, topics, self._unread())
        self.feed = await resources.enter_async_context(feed)

    def _restore(self) -> None:
        for saved in self._saver.restore(self.intake.pinned):
            self.intake.restore(saved["state"])
            self._log_end = self._saver.offsets[self._log]

    async def _replay_log(self) -> None:
        _, end = await self.work(self.cluster.extent, self._log)
        assembler = Assembler()

        def replay(fetched: Fetched) -> None:
            for partition, (records, reach) in fetched.items():
                for letter in assembler.letters(LOG, partition, records):
                    self.intake.replay(letter.message)
                self._log_end = reach.position

        if self._log_end < end:
            start = {self._log: self._log_end}
            async with Feed(self.cluster.connection, [self._log[0]], start) as feed:
                while self._log_end < end:
                    await self.work(replay, await feed.take())

    def _check_sources(self) -> None:
        intake, sources = self.intake, self._sources
        if not intake.writer.seq:
            intake.cutover = sources.cutover
        if sources.cutover not in (None, intake.cutover):
            raise HorocastError("--cutover cannot be added or changed once a graph has begun")
        if intake.cutover is not None and not intake.history_done and not sources.history:
            raise HorocastError("the backfill is unfinished: give the same --history again")
        for name in sources.topics:
            topic = self.cluster.describe(name)
            recreated = intake.topic_ids.get(name, topic.id) != topic.id
            for partition, bookmark in list(intake.bookmarks.items()):
                if bookmark.topic != name:
                    continue
                exists = bookmark.partition < topic.partitions
                first, end = self.cluster.extent(partition) if exists else (0, 0)
                anew = recreated or bookmark.position > end
                if not anew and _first_unread(bookmark) >= first:
                    continue
                if not self.context.service.accept_gap:
                    lost = f"no longer has offsets {_first_unread(bookmark)} to {first - 1}"
                    raise gap_error(*partition, "was recreated or cut back" if anew else lost)
                intake.skip_to(partition, first, anew)
            intake.topic_ids[name] = topic.id

    async def _backfill(self) -> None:
        sources = self._sources
        assert sources.history_mapping
        calendar = self.context.settings.calendar
        files = await self.work(read_events, sources.history, sources.history_mapping, calendar)
        with files:
            batches = files.batches()
            while (batch := await self.work(next, batches, None)) is not None:
                if self.context.stopping.is_set():
                    return
                taken = await self.work(self.intake.take_table, batch)
                refusals = await asyncio.to_thread(_as_records, files, taken.refusals)
                await self._publish(taken._replace(refusals=refusals))
        await self._publish(await self.work(self.intake.close_files))

    async def handle(self, fetched: Fetched) -> None:
        assert self.feed
        taken = await self.work(self.intake.take_records, fetched)
        self.feed.pause(self.intake.watermark.full())
        if taken.entries or taken.refusals or self.intake.read_so_far() != self.intake.bookmarks:
            await self._publish(taken)
        else:
            self.gauges = self.intake.gauges()
            await self._save_if_due()

    async def _publish(self, taken: IntakeResult, reconcile: bool = False) -> None:
        entries = self.intake.seal(taken.entries, reconcile)
        outgoing = [Outgoing(self._log[0], frames(entries), 0)]
        if taken.refusals:
            topic = self.cluster.topic(REJECTED)
            outgoing.append(rejected_records(topic, taken.refusals, self._limit))
        # A restart goes by the memo. The group's offsets are for Kafka's usual lag tools.
        await self.commit(outgoing, self._unread() if self.feed else {})
        self._log_end = self.publisher.ends[self._log]
        self.gauges = self.intake.gauges()
        self._saver.changed()
        await self._save_if_due()

    def _unread(self) -> Offsets:
        known = self.intake.watermark.lanes if self.feed else self.intake.bookmarks
        bookmarks = self.intake.bookmarks.items()
        return {
            key: _first_unread(mark) for key, mark in bookmarks if key in known and key != FILES
        }

    async def _save_if_due(self) -> None:
        if self._saver.due():
            await self._save(wait=False)

    async def _save(self, wait: bool) -> None:
        await self._saver.save(self.intake.export, {self._log: self._log_end}, wait, steps=0)

    async def close(self) -> None:
        # Embedder workers can change in number only where they have reconciled.
        await self._publish(IntakeResult([], []), reconcile=True)
        await self._save(wait=True)


def _first_unread(bookmark: Bookmark) -> int:
    return bookmark.waiting[0][0] if bookmark.waiting else bookmark.position


def _as_records(files: EventFile, refusals: list[Refusal]) -> list[Refusal]:
    """Refused lines of the history, in the shape of the Kafka records that they stand in for."""
    return [
        Refusal(
            SimpleNamespace(
                topic=line.origin,
                partition=0,
                offset=line.number,
                key=None,
                value=text.encode(),
                headers=(),
            ),
            fault,
        )
        for line, fault, text in refused_lines(files, refusals)
    ]
