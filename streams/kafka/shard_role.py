"""One shard of a stage: when it may run, what it starts from, and when it may checkpoint."""

import asyncio
import logging
import math
import time
from contextlib import AsyncExitStack

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.failures import KAFKA_ERRORS, explain
from horocast.streams.kafka.handover import Handover
from horocast.streams.kafka.progress import Layout, read_progress
from horocast.streams.kafka.resharding import Resharding
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.kafka.unread import unread_output
from horocast.streams.state.checkpoints import State

_LOOK_EVERY = 0.5  # seconds between looks at what the other shards have published

log = logging.getLogger(__name__)


class ShardRole(StageRole):
    standing_by = False  # for shard 0 to have the same number of shards
    _saved_steps = 0
    _looked_at = -math.inf
    _handover_deleted = False

    async def open(self, resources: AsyncExitStack) -> None:
        self.stage = await self.work(self.make, self.shard, self.shards)
        recorded = await self._await_layout() if self.shard else await self._recorded_layout()
        if self.context.stopping.is_set():
            return
        pinned = self.context.settings.pinned(*self.stage.pins)
        saved = next(iter(await self.work(self._saver.load, pinned, self.context.generation)), None)
        layout = recorded or await self.work(self._stored_layout, saved)
        stored = bool(saved and saved["epoch"] == layout.epoch)
        if layout.shards != self.shards or layout.ending:
            await (resharding := Resharding(self, layout)).prepare()
            await self._take_over(resources, recorded)
            if not (done := await resharding.run()):
                return
            (layout, saved), stored = done, False
            await self.work(self._go_on_from, saved)
        else:
            await self.work(self._go_on_from, saved if stored else await self._handed(layout))
            await self._take_over(resources, recorded)
        self.layout, self._saved_steps = layout, self.steps
        await self.start_reading(resources)
        location = self._saver.location
        # Listed before a commit, which fails if any of these belongs to a later layout.
        others = await self.work(location.shards, self.name)
        # The settings are stored before anything that depends on them is published.
        await self.commit([], checkpoint=not stored, needed=True)
        await self.committer.published()
        for shard in others:
            if shard.shards != self.shards:
                await self.work(location.store(shard).clear)

    async def _recorded_layout(self) -> Layout | None:
        return (await read_progress(self.cluster, self.name)).layout

    async def _await_layout(self) -> Layout | None:
        while not self.context.stopping.is_set():
            layout = await self._recorded_layout()
            if layout and layout.shards == self.shards and not layout.ending:
                self.standing_by = False
                return layout
            if not self.standing_by:
                place = self.name, self.shard, self.shards, self.shards
                log.info("%s %d/%d waits for shard 0/%d to run", *place)
            self.standing_by = True
            await asyncio.sleep(_LOOK_EVERY)
        return None

    def _stored_layout(self, own: State | None) -> Layout:
        """For a role that has recorded none yet: that of shard 0's most advanced checkpoint."""
        location = self._saver.location
        found = [(own["steps"], Layout(self.shards, own["epoch"]))] if own else []
        for shard in location.shards(self.name):
            other = shard.number == 0 and shard.shards != self.shards
            if other and (saved := self.context.generation.adopt(location.store(shard).latest())):
                found.append((saved["steps"], Layout(shard.shards, saved["epoch"])))
        return max(found, key=lambda each: each[0])[1] if found else Layout(self.shards)

    async def _handed(self, layout: Layout) -> State | None:
        saved = await Handover(self.cluster, self.name).read(layout)
        if layout.epoch and not saved:
            raise HorocastError(
                f"--state {self._saver.location} has no checkpoint of {self.name} "
                f"{self.shard}/{self.shards}. Give the --state that this shard last ran with"
            )
        return saved

    def _go_on_from(self, saved: State | None) -> None:
        self._saver.go_on_from(saved)
        self.restore(saved)

    async def _take_over(self, resources: AsyncExitStack, expected: Layout | None) -> None:
        await self.fence(resources)
        found = await self._recorded_layout() if self.shard else self.committer.progress.layout
        if found != expected:
            raise HorocastError(f"the {self.name} shards changed as this one began: start it again")

    async def checkpoint_due(self) -> bool:
        if not self.committer.checkpoint_due():
            return False
        if self.shard == 0 < self.shards - 1 and time.monotonic() < self._looked_at + _LOOK_EVERY:
            return False
        return await self._may_checkpoint()

    async def _may_checkpoint(self) -> bool:
        """Shard 0 always keeps a checkpoint that no shard is behind, to stand in for any of them.

        So it drops its older one only once they have all published past its newer one.
        """
        assert self.layout
        if self.shard:
            return True
        others = [await read_progress(self.cluster, self.name, n) for n in range(1, self.shards)]
        slowest = min((progress.steps for progress in others), default=math.inf)
        self._looked_at = time.monotonic()
        # A shard publishes nothing before it has stored what was handed over.
        if slowest > self.layout.steps:
            await self._delete_handover(self.layout)
        if max(slowest, self.layout.steps) < self._saved_steps:
            return False
        self._saved_steps = self.steps
        return True

    async def _delete_handover(self, layout: Layout) -> None:
        if layout.handover[1] and not self._handover_deleted:
            try:
                await asyncio.to_thread(Handover(self.cluster, self.name).delete, layout)
                self._handover_deleted = True
            except KAFKA_ERRORS as error:
                log.warning("could not delete the handed-over state this time: %s", explain(error))

    async def close(self) -> None:
        if self.feed:
            await self.committer.published()
            unread = await unread_output(self.cluster, self.name, self.shard)
            await self.commit([], await self._may_checkpoint(), needed=True, unread=unread)
            await self.committer.published()
