"""Takes a role from one number of shards to another. Its new shard 0 does all of it.

The old shards may have stopped anywhere, or may still run. It fences them, takes each one's place
up to the furthest step that any had published, and merges their states there. One transaction then
hands that state over and begins the new layout. A crash before it only means starting again.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack
from copy import deepcopy
from itertools import chain

from msgspec.structs import replace

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.committer import Committer
from horocast.streams.kafka.handover import Handover
from horocast.streams.kafka.progress import Layout, keyed, listed, read_progress
from horocast.streams.kafka.saver import offsets_of
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.kafka.topics import READERS
from horocast.streams.stages.stage import Output
from horocast.streams.state.checkpoints import State
from horocast.streams.state.stores import Shard

log = logging.getLogger(__name__)


class Resharding:
    def __init__(self, leader: StageRole, old: Layout) -> None:
        assert leader.saver
        self._leader, self._saver, self._old = leader, leader.saver, replace(old, ending=True)
        self._handover = Handover(leader.cluster, leader.name)
        self._states: list[State | None] = []

    async def prepare(self) -> None:
        """Find a state for each old shard, before anything is done that would stop them."""
        leader = self._leader
        handed = await self._handover.read(self._old)
        for shard in range(self._old.shards):
            published = (await read_progress(leader.cluster, leader.name, shard)).steps
            self._states.append(await leader.work(self._state_for, shard, published, handed))

    async def run(self) -> tuple[Layout, State] | None:
        """The new layout and its state, or None on a stop. The leader must have fenced shard 0."""
        leader, old = self._leader, self._old
        log.info("going from %d %s shards to %d", old.shards, leader.name, leader.shards)
        committer = leader.committer
        await committer.commit([], replace(committer.progress, layout=old))
        await committer.published()
        # After a rebuild, the checkpoints of the copy are ahead of what has been published.
        target = max([committer.progress.steps, *(each["steps"] for each in self._states if each)])
        for shard in range(1, old.shards):
            async with Committer(leader.cluster, leader.name, shard, old.shards, None) as fenced:
                target = max(target, fenced.progress.steps)
        if not await self._level(target):
            return None
        saved = await leader.work(self._merged)
        room = await committer.publisher.room(self._handover.topic)
        records, offsets = await leader.work(self._handover.records, saved, room)
        new = Layout(leader.shards, saved["epoch"], saved["steps"], offsets)
        await committer.commit([records], replace(committer.progress, steps=new.steps, layout=new))
        await committer.published()
        return new, saved

    def _state_for(self, shard: int, published: int, handed: State | None) -> State | None:
        """Its own if that is here. Any other will do that is not past what it published."""
        old, role = self._old, self._leader.name
        own, first = (self._kept(number) for number in (shard, 0))
        others = chain(first, filter(None, [handed]))
        behind = (saved for saved in others if saved["steps"] <= max(published, old.steps))
        for saved in chain(own, behind):
            if saved["epoch"] == old.epoch:
                self._saver.check(saved)
                if self._is_readable(saved):
                    # A stage takes over the arrays that it restores.
                    return deepcopy(saved) if saved is handed else saved
        if old.epoch == 0 and self._is_readable(None):
            return None
        raise HorocastError(
            f"--state {self._saver.location} has no checkpoint from which shard {shard} of the "
            f"{old.shards} {role} shards can go on. Give shard 0 the --state that it last ran "
            f"with, or run all {old.shards} again until each has saved a checkpoint"
        )

    def _kept(self, shard: int) -> Iterator[State]:
        store = self._saver.location.store(Shard(self._leader.name, shard, self._old.shards))
        return filter(None, map(self._leader.context.generation.adopt, store.kept()))

    def _is_readable(self, saved: State | None) -> bool:
        leader = self._leader
        topics = [leader.cluster.topic(kind) for kind in READERS if leader.name in READERS[kind]]
        offsets = offsets_of(saved) if saved else keyed(leader.context.generation.starts)
        try:
            leader.check_readable({key: at for key, at in offsets.items() if key[0] in topics})
        except HorocastError:
            return False
        return True

    async def _level(self, target: int) -> bool:
        """Bring every state to the end of one entry. One stage at a time, to spare memory."""
        leader, midway = self._leader, dict[int, bool]()
        while not leader.context.stopping.is_set():
            for shard, saved in enumerate(self._states):
                if not saved or saved["steps"] < target or shard not in midway:
                    stand_in = _StandIn(leader, self._old, shard, saved, target)
                    self._states[shard] = await stand_in.run()
                    midway[shard] = stand_in.stage.midway
            if any(saved and saved["steps"] < target for saved in self._states):
                await asyncio.sleep(0.1)  # One needs what a later one has only now published.
            elif any(midway.values()):
                target += 1
            else:
                return True
        return False

    def _merged(self) -> State:
        states = [saved for saved in self._states if saved]
        self._states = []
        state = states[0]["state"]
        if len(states) > 1:
            stage = self._leader.make(0, 1)
            stage.restore(*(saved.pop("state") for saved in states))
            state = stage.export()
        each = [offsets_of(saved) for saved in states]
        offsets = {key: min(own[key] for own in each if key in own) for key in chain(*each)}
        return states[0] | {
            "epoch": self._old.epoch + 1,
            "offsets": listed(offsets),
            "state": state,
        }


class _StandIn(StageRole):
    """An old shard, which publishes under that shard's identity and saves nothing."""

    def __init__(
        self, leader: StageRole, layout: Layout, shard: int, saved: State | None, target: int
    ) -> None:
        super().__init__(leader.context, leader.name, leader.make, shard, layout.shards)
        self.layout, self._leader, self._saved, self._target = layout, leader, saved, target

    async def open(self, resources: AsyncExitStack) -> None:
        self.stage = await self.work(self.make, self.shard, self.shards)
        await self.work(self.restore, self._saved)
        if self.shard:
            await self.fence(resources)
        else:
            self.committer = self._leader.committer
        await self.start_reading(resources)

    async def run(self) -> State:
        """Its state at the target, or where its input ran out."""
        async with AsyncExitStack() as resources:
            await self.open(resources)
            assert self.feed and self.layout and self._leader.saver
            while self.steps < self._target and not self.context.stopping.is_set():
                before, fetched = self.steps, await self.feed.take()
                await self.handle(fetched)
                unread = {key for key, (_, read) in fetched.items() if not read.drained}
                if fetched and self.steps == before and unread <= self._full():
                    break
            await self.committer.published()
        notes = {"steps": self.steps, "epoch": self.layout.epoch, "offsets": listed(self.offsets())}
        return self._leader.saver.header | notes | {"state": await self.work(self.stage.export)}

    async def checkpoint_due(self) -> bool:
        return False

    def _step(self, outputs: list[Output]) -> bool:
        return self.steps < self._target and super()._step(outputs)
