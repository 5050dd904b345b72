"""A stage that follows the log, on Kafka: commit, then checkpoint.

Each transaction notes how many steps the stage has taken. After a restart it takes the steps
since its checkpoint again, and publishes only from that count on.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.frames import Assembler, frames
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.role import Context, Role
from horocast.streams.log.entries import Partition
from horocast.streams.stages.stage import Inbox, Output, ShareOutput, Stage

_QUEUE_BYTES = 8 << 20
_GATHER = 0.2  # seconds of steps that may share a transaction


class StageRole(Role):
    stage: Stage

    def __init__(
        self,
        context: Context,
        name: str,
        make: Callable[[], Stage],
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        super().__init__(context, name, shard, shards)
        self._make = make
        self._saver = self.make_saver()
        self._inbox, self._assembler = Inbox(), Assembler()
        self._positions: Offsets = {}
        self._steps = self._published = 0
        self._committing: asyncio.Task[None] | None = None

    async def open(self, resources: AsyncExitStack) -> None:
        await self.work(self._restore)
        await self.fence(resources)
        resources.callback(lambda: self._committing and self._committing.cancel())
        # Only now, as fencing has settled the last transaction of the process before.
        _, self._published = await self.work(self.cluster.committed, self.group)
        self._kinds = {self.cluster.topic(kind): kind for kind in self.stage.reads}
        self._positions = {p: at for p, at in self._saver.offsets.items() if p[0] in self._kinds}
        feed = Feed(self.cluster.connection, list(self._kinds), self._positions)
        self.feed = await resources.enter_async_context(feed)
        # The settings are on disk before anything that depends on them is published.
        if not self._positions:
            await self._save(wait=True)

    def _restore(self) -> None:
        self.stage = self._make()
        if saved := self._saver.restore(self.context.settings.pinned(*self.stage.pins)):
            self.stage.restore(*(each["state"] for each in saved))
            self._steps = saved[0]["steps"]
        self.gauges = self.stage.gauges()

    async def handle(self, fetched: Fetched) -> None:
        assert self.feed
        for partition, (_, reach) in fetched.items():
            self._positions[partition] = reach.position
        if any(records for records, _ in fetched.values()):
            await self.work(self._receive, fetched)
        self.feed.pause(self._full())
        while not self.context.stopping.is_set():
            before = self._steps
            outputs, gauges = await self.work(self._advance)
            if outputs:
                await self._committed()
                commit = self.commit(map(self._outgoing, outputs), self._offsets(), self._steps)
                self._committing = asyncio.create_task(commit)
            if self._committing and (self._committing.done() or not self.stage.runs_ahead):
                await self._committed()
            self.gauges = gauges
            self.feed.pause(self._full())
            if self._steps >= self._published:
                self.ready.set()
            if self._steps > before:
                self._saver.changed()
            if self._saver.due() and self.ready.is_set():
                await self._checkpoint(wait=False)
            if self._steps == before:
                break

    async def _committed(self) -> None:
        if self._committing:
            await self._committing
            self._committing = None

    def _receive(self, fetched: Fetched) -> None:
        for partition, (records, _) in fetched.items():
            kind = self._kinds[partition[0]]
            self._inbox.queues[kind, partition[1]] += self._assembler.letters(
                kind, partition, records
            )

    def _advance(self) -> tuple[list[Output], dict[str, float]]:
        outputs: list[Output] = []
        before, deadline = self._steps, time.monotonic() + _GATHER
        while time.monotonic() < deadline:
            publish = self._steps >= self._published
            if (made := self.stage.step(self._inbox, publish)) is None:
                break
            self._steps += 1
            outputs += made if publish else []
        return outputs, self.stage.gauges() if self._steps > before else self.gauges

    def _outgoing(self, output: Output) -> Outgoing:
        topic = self.cluster.topic(output.topic)
        if isinstance(output, ShareOutput):
            return Outgoing(topic, frames([output.share]), output.shard)
        return Outgoing(topic, output.pairs)

    def _full(self) -> set[Partition]:
        return {
            (self.cluster.topic(kind), number)
            for (kind, number), queue in self._inbox.queues.items()
            if sum(letter.size for letter in queue) > _QUEUE_BYTES
        }

    def backlog(self) -> int:
        return sum(map(len, list(self._inbox.queues.values()))) + bool(self._committing)

    def _offsets(self) -> Offsets:
        """Where each partition's first unused message starts."""
        offsets = {}
        for partition, position in self._positions.items():
            queue = self._inbox.queues[self._kinds[partition[0]], partition[1]]
            start = queue[0].offset if queue else self._assembler.unfinished(partition)
            offsets[partition] = position if start is None else start
        return offsets

    async def _checkpoint(self, wait: bool, settled: bool = False) -> None:
        await self._committed()
        # Steps with no output need no transaction, but this one finds out if we were fenced.
        await self.commit([], self._offsets(), max(self._steps, self._published))
        await self._save(wait, settled)

    async def _save(self, wait: bool, settled: bool = False) -> None:
        notes = {"steps": self._steps, "settled": settled}
        await self._saver.save(self.stage.export, self._offsets(), wait, **notes)

    async def close(self) -> None:
        await self._checkpoint(True, settled=self._steps >= self._published and self.stage.settled)
