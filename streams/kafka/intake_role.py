"""Intake on Kafka. Its decisions cannot be made again, so it resumes from the log it wrote."""

import asyncio
import math
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import REJECTED
from horocast.streams.files.reader import read_events
from horocast.streams.intake.intake import FILES, Intake, IntakeResult
from horocast.streams.kafka import sources
from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.frames import Frames
from horocast.streams.kafka.progress import Progress, keyed
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.rebuild.forgotten import Forgotten
from horocast.streams.kafka.rebuild.generation import input_key
from horocast.streams.kafka.rebuild.repeats import new_rejections
from horocast.streams.kafka.rejects import as_records, rejected_records
from horocast.streams.kafka.replaying import replay_log
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.sampling import sample_backlog
from horocast.streams.kafka.sources import Sources
from horocast.streams.kafka.unread import unread_output
from horocast.streams.log.entries import LOG, Partition

_PACE = 0.025  # the fewest seconds between transactions, each of which costs every role a step
_BACKLOG = 200_000  # records of lag at which intake looks ahead again
_CHECK_EVERY = 0.25  # seconds between looks at the topics' ids
_REPORT_EVERY = 1.0  # seconds between commits of the group's offsets


class IntakeRole(Role):
    intake: Intake

    def __init__(self, context: Context, given: Sources) -> None:
        super().__init__(context, "intake")
        self._sources = given
        self._log = (self.cluster.topic(LOG), 0)
        self._log_start = self._log_end = 0
        self._saver = self.make_saver()
        self._reading: set[Partition] = set()
        self._lag = math.inf  # which the look at the backlog in `open` has covered
        self._reported: Offsets = {}
        self._checked_at = self._reported_at = 0.0

    async def open(self, resources: AsyncExitStack) -> None:
        await self.work(self._restore)
        await self.fence(resources)
        self._log_end = await replay_log(self, self.intake, self._log_end)
        await self.work(self._check_sources)
        await self._begin_log()
        self.gauges = self.intake.gauges()
        self.ready.set()
        if self.intake.cutover is not None and not self.intake.history_done:
            await self._backfill()
        await self._preview()
        feed = Feed(self.cluster.connection, list(self._sources.topics), self._unread())
        self.feed = await resources.enter_async_context(feed)

    def _restore(self) -> None:
        mappings = sources.mappings_of(self.cluster, self._sources)
        self.intake = Intake(self.context.settings, mappings, self._sources.cutover)
        generation = self.context.generation
        if saved := next(iter(self._saver.load(self.intake.pinned, generation)), None):
            self.intake.restore(saved["state"])
        generation.check_copy(saved, self.intake.writer.seq)
        self._log_end = (self._saver.offsets or keyed(generation.starts)).get(self._log, 0)
        self.check_readable(self._saver.offsets)
        self._log_start = self.cluster.extent(self._log)[0]

    def _check_sources(self) -> None:
        sources.check_history(self.intake, self._sources)
        accept = self.context.service.accept_gap
        sources.check_gaps(self.cluster, self.intake, self._sources, accept)

    async def _begin_log(self) -> None:
        """What comes before any event: a migration's new names, and a rebuild's forgets."""
        intake, generation, noted = self.intake, self.context.generation, self.committer.progress
        self._forgotten = forgotten = Forgotten(self.cluster, intake.writer)
        self._position = noted.position
        if generation.number and not generation.published_by("intake").is_before(intake.open):
            await forgotten.apply()
        entries = (await self.work(intake.respell)).entries
        if noted.rebuilding:
            nodes = await self.work(forgotten.nodes_since, generation.forgotten_from)
            entries.append(intake.writer.entry(intake.open))  # even with none, to clear the flag
            entries += [intake.writer.forget_nodes(intake.open, nodes)] if len(nodes) else []
            for entry in entries:
                entry.behind = intake.behind = True
        if entries:
            await self._publish(IntakeResult(entries, []))

    async def _backfill(self) -> None:
        given = self._sources
        assert given.history_mapping
        calendar = self.context.settings.calendar
        files = await self.work(read_events, given.history, given.history_mapping, calendar)
        with files:
            batches = files.batches()
            while (batch := await self.work(next, batches, None)) is not None:
                if self.context.stopping.is_set():
                    return
                taken = await self.work(self.intake.take_table, batch)
                rejections = await self.work(as_records, files, taken.rejections)
                await self._publish(taken._replace(rejections=rejections))
        await self._publish(await self.work(self.intake.close_files))

    async def handle(self, fetched: Fetched) -> None:
        assert self.feed
        started, self._reading = time.monotonic(), set(fetched)
        if self.feed.lag > _BACKLOG >= self._lag:
            await self._preview()
        self._lag = self.feed.lag
        if not (taken := await self.work_retrying(self._take, fetched)):
            return
        self.feed.pause(self.intake.paused())
        for partition, offset in self.intake.skips().items():
            self.feed.seek(partition, offset)
        if self.intake.more:
            self.feed.wake()
        if taken.entries or taken.rejections or self.intake.moved():
            await self._publish(taken)
            await asyncio.sleep(started + _PACE - time.monotonic())
            return
        await self.committer.published()
        self.gauges = self.intake.gauges()
        if self.committer.checkpoint_due() or self._report_due():
            await self._commit([])

    async def _preview(self) -> None:
        samples = await sample_backlog(self.cluster, self.intake, self._sources.topics)
        for partition, records in samples.items():
            await self.work_retrying(self.intake.preview, partition, records)

    def _take(self, fetched: Fetched) -> IntakeResult:
        read = {topic for (topic, _), (records, _) in fetched.items() if records}
        if read and time.monotonic() - self._checked_at > _CHECK_EVERY:
            self._checked_at = time.monotonic()
            sources.check_same_topics(self.cluster, self.intake, read)
        self.intake.prepare(fetched)
        return self.intake.take_records(fetched)

    async def _publish(self, taken: IntakeResult) -> None:
        entries = self.intake.seal(taken.entries)
        room = self.committer.publisher.room
        outgoing = [Outgoing(self._log[0], Frames(entries, await room(self._log[0])), 0)]
        forgets, self._position = self._forgotten.record(entries, self._position)
        outgoing += [forgets] if forgets.pairs else []
        if new := new_rejections(taken.rejections, self.context.generation, self.intake.topic_ids):
            topic = self.cluster.topic(REJECTED)
            outgoing.append(rejected_records(topic, new, await room(topic)))
        self._saver.changed()
        await self._commit(outgoing)
        self.gauges = self.intake.gauges()

    async def _commit(
        self, outgoing: list[Outgoing], closing: bool = False, **notes: object
    ) -> None:
        # A restart goes by the memo in the log. The group's offsets are for Kafka's lag tools.
        report = self._report_due() or closing
        if report:
            self._reported, self._reported_at = self._unread(), time.monotonic()
        checkpoint = closing or self.committer.checkpoint_due()
        await self.committer.commit(
            outgoing,
            self._progress(),
            {key: at for key, at in self._reported.items() if report and key in self._reading},
            partial(self._copy_state, notes) if checkpoint else None,
            needed=closing,
        )
        # In a backlog, the next batch is decoded while this one is committed.
        if not (self.feed and self.feed.lag):
            await self.committer.published()

    def _report_due(self) -> bool:
        due = time.monotonic() - self._reported_at > _REPORT_EVERY
        return due and bool(self.feed) and self._unread() != self._reported

    def _progress(self) -> Progress:
        intake = self.intake
        read = {
            input_key(topic, intake.topic_ids.get(topic), number): bookmark.position
            for (topic, number), bookmark in intake.bookmarks.items()
        }
        calendar, done = self.context.settings.calendar_flags, intake.history_done
        return Progress(position=self._position, read=read, history_done=done, calendar=calendar)

    def _copy_state(self, notes: dict[str, object]) -> Any:
        end = self.committer.publisher.ends.get(self._log, self._log_end)
        with suppress(HorocastError):
            self._log_start = self.cluster.extent(self._log)[0]
            notes["forgotten"] = self.cluster.extent(self._forgotten.partition)[1]
        return self._saver.copy(self.intake.export, {self._log: end}, steps=0, **notes)

    def _unread(self) -> Offsets:
        return {
            key: mark.first_unread for key, mark in self.intake.bookmarks.items() if key != FILES
        }

    def readings(self) -> dict[str, float]:
        return super().readings() | ({"log_start": self._log_start} if self.gauges else {})

    async def close(self) -> None:
        await self.committer.published()
        await self._commit([], closing=True, unread=await unread_output(self.cluster, "intake", 0))
