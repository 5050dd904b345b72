"""A stage that follows the log, on Kafka.

Each transaction notes how many steps the stage has taken. After a restart it takes the steps
since its checkpoint again, and publishes only from that count on.
"""

import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from horocast.streams.events.messages import PERIODS
from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.frames import Assembler, Frames
from horocast.streams.kafka.progress import Layout, Progress, keyed, listed
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.rebuild.repeats import Repeats
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.saver import offsets_of
from horocast.streams.log.entries import LOG, Partition
from horocast.streams.stages.stage import Inbox, Output, ShareOutput, Stage
from horocast.streams.state.checkpoints import State

_GATHER = 0.2  # seconds of steps that may share a transaction


class StageRole(Role):
    stage: Stage

    def __init__(
        self,
        context: Context,
        name: str,
        make: Callable[[int, int], Stage],
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        super().__init__(context, name, shard, shards)
        self.make = make
        self.layout: Layout | None = None
        self.steps = self._published = 0
        self._saver = self.make_saver()
        self._inbox, self._assembler = Inbox(), Assembler()
        self._inbox.drained = False
        self._log = (self.cluster.topic(LOG), 0)
        self._positions: Offsets = {}
        self._released = False  # since the last commit

    def restore(self, saved: State | None) -> None:
        """Put a newly made stage where a checkpoint was taken."""
        self._kinds = {self.cluster.topic(kind): kind for kind in self.stage.reads}
        generation = self.context.generation
        if saved:
            self.stage.restore(saved["state"])
            self.steps = saved["steps"]
        generation.check_copy(saved, self.stage.seq)
        offsets = offsets_of(saved) if saved and saved["offsets"] else keyed(generation.starts)
        self._positions = {key: at for key, at in offsets.items() if key[0] in self._kinds}
        self.check_readable(self._positions)
        self.gauges = self.stage.gauges()

    async def start_reading(self, resources: AsyncExitStack) -> None:
        """After `restore` and the fence."""
        self._published = self.committer.progress.steps
        self._repeats = Repeats(
            self.context.generation, self.name, self.shard, self.committer.progress
        )
        feed = Feed(self.cluster.connection, list(self._kinds), self._positions)
        self.feed = await resources.enter_async_context(feed)

    @abstractmethod
    async def checkpoint_due(self) -> bool: ...

    async def handle(self, fetched: Fetched) -> None:
        assert self.feed
        before = self.steps
        outputs, gauges, more = await self.work(self._advance, fetched)
        self.feed.pause(self._full())
        if self.steps > before:
            self._saver.changed()
        caught_up = self.steps >= self._published
        checkpoint = caught_up and await self.checkpoint_due()
        # A restart answers nothing until it is back at its progress, so that must follow a forget.
        if outputs or checkpoint or self._released:
            await self.commit(outputs, checkpoint)
        if not (self.stage.runs_ahead and self.committer.publishing):
            await self.committer.published()
        self.gauges = gauges
        if caught_up and not self._repeats.rebuilding:
            self.ready.set()
        if more:
            self.feed.wake()

    def _advance(self, fetched: Fetched) -> tuple[list[Output], dict[str, float], bool]:
        """Take steps for a while: their outputs, the gauges, and whether there may be more."""
        self._receive(fetched)
        outputs: list[Output] = []
        before, deadline = self.steps, time.monotonic() + _GATHER
        while more := self._step(outputs):
            if time.monotonic() > deadline:
                break
        return outputs, self.stage.gauges() if self.steps > before else self.gauges, more

    def _step(self, outputs: list[Output]) -> bool:
        entry, publish = self._inbox.entry(), self.steps >= self._published
        if not entry:
            return False
        if (made := self.stage.step(self._inbox, publish and self._repeats.wants(entry))) is None:
            return False
        self.steps += 1
        if publish:
            outputs += self._repeats.without_repeats(entry, made, self.stage.midway)
            self._released |= entry.released is not None
        self._inbox.full = self._inbox.full and self._is_full(LOG, 0)
        return True

    def _receive(self, fetched: Fetched) -> None:
        inbox = self._inbox
        for partition, (records, read) in fetched.items():
            kind = self._kinds[partition[0]]
            inbox.queues[kind, partition[1]] += self._assembler.messages(kind, partition, records)
            self._positions[partition] = read.position
            if partition == self._log:
                inbox.drained, inbox.full = read.drained, self._is_full(LOG, 0)
        # A rebuild's log begins where the slowest role of the copy was.
        inbox.finish(self.stage.seq)

    def _is_full(self, kind: str, number: int) -> bool:
        queue = self._inbox.queues[kind, number]
        return sum(received.size for received in queue) > self.stage.queue_bytes

    def _full(self) -> set[Partition]:
        return {key for key in self._positions if self._is_full(self._kinds[key[0]], key[1])}

    def backlog(self) -> int:
        return sum(map(len, list(self._inbox.queues.values()))) + self.committer.publishing

    def offsets(self) -> Offsets:
        """Where each partition's first unused message starts."""
        offsets = {}
        for partition, position in self._positions.items():
            queue = self._inbox.queues[self._kinds[partition[0]], partition[1]]
            start = queue[0].offset if queue else self._assembler.unfinished(partition)
            offsets[partition] = position if start is None else start
        return offsets

    async def _outgoing(self, output: Output) -> Outgoing:
        topic = self.cluster.topic(output.topic)
        if isinstance(output, ShareOutput):
            room = await self.committer.publisher.room(topic)
            return Outgoing(topic, Frames([output.share], room), output.shard)
        # Summaries keep their order even if a subscriber created the topic with more partitions.
        return Outgoing(topic, output.pairs, 0 if output.topic == PERIODS else None)

    async def commit(
        self, outputs: list[Output], checkpoint: bool = False, needed: bool = False, **notes: object
    ) -> None:
        assert self.layout
        offsets, steps = self.offsets(), self.steps
        self._released = False
        notes |= {"steps": steps, "epoch": self.layout.epoch}
        copy = partial(self._saver.copy, self.stage.export, offsets, **notes)
        await self.committer.commit(
            [await self._outgoing(output) for output in outputs],
            Progress(
                steps=max(steps, self._published),
                offsets=listed(offsets),
                layout=None if self.shard else self.layout,
                rebuilding=self._repeats.rebuilding,
                position=self._repeats.position,
            ),
            copy_state=copy if checkpoint else None,
            needed=needed,
        )
