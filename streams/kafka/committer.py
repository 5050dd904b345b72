"""The order in which a role's work becomes durable."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.failures import KAFKA_ERRORS, explain
from horocast.streams.kafka.frames import Frames
from horocast.streams.kafka.progress import Progress, progress_record, read_progress
from horocast.streams.kafka.publisher import Outgoing, ProducerLost, Publisher, TakenOver
from horocast.streams.kafka.saver import Saver

log = logging.getLogger(__name__)


class Committer:
    """Entering it fences the role's previous process, and reads how far that one got."""

    def __init__(
        self, cluster: Cluster, role: str, shard: int, shards: int, saver: Saver | None
    ) -> None:
        self._cluster, self._saver = cluster, saver
        self._role, self._shard, self._shards = role, shard, shards
        self._process = uuid.uuid4().hex[:12]
        self._publishing: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self.publisher = Publisher(cluster, cluster.group(role, shard))
        self.progress = Progress()

    async def __aenter__(self) -> "Committer":
        await self.publisher.__aenter__()
        try:
            # Only now, as fencing has settled the last transaction of the process before.
            self.progress = await read_progress(self._cluster, self._role, self._shard)
            await self.commit([], self.progress)
            await self.published()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._publishing:
            self._publishing.cancel()
            await asyncio.gather(self._publishing, return_exceptions=True)
        await self.publisher.__aexit__()

    async def commit(
        self,
        outgoing: Sequence[Outgoing],
        progress: Progress,
        group_offsets: Offsets | None = None,
        copy_state: Callable[[], Any] | None = None,
        needed: bool = False,
    ) -> None:
        """Publish, and with `copy_state` checkpoint. A crash at any point repeats nothing.

        1. The outputs and the progress, in one transaction, after the one before.
        2. The copy of the state, which thus never holds work that is unpublished.
        3. The checkpoint's write. If that fails, a `needed` one raises, and the rest is left out.
        4. The note of what the role must still be able to read.
        5. The trim of the internal topics behind every role's note.

        The role may go on during 1 if there is no checkpoint, and during 3 to 5 unless `needed`.
        """
        await self.published()
        self._publishing = asyncio.create_task(self._publish(outgoing, progress, group_offsets))
        if not copy_state:
            return
        await self.published()
        if self._saving:
            await self._saving
        checkpoint = await asyncio.to_thread(copy_state)

        def save() -> None:
            assert self._saver
            if kept := self._saver.write(checkpoint, needed):
                try:
                    self._cluster.keep(self._role, self._shard, self._shards, kept)
                    self._cluster.trim(kept)
                except KAFKA_ERRORS as error:
                    log.warning("could not trim the internal topics this time: %s", explain(error))

        self._saving = asyncio.create_task(asyncio.to_thread(save))
        if needed:
            await self._saving

    async def published(self) -> None:
        """Wait for the transaction under way, and raise if it failed."""
        if self._publishing:
            await self._publishing
            self._publishing = None

    @property
    def publishing(self) -> bool:
        return bool(self._publishing and not self._publishing.done())

    def checkpoint_due(self) -> bool:
        if self._saving and not self._saving.done():
            return False
        if self._saving:
            self._saving.result()
        return bool(self._saver and self._saver.due())

    async def _publish(
        self, outgoing: Sequence[Outgoing], progress: Progress, group_offsets: Offsets | None
    ) -> None:
        before, progress.process = self.progress.process, self._process
        progress.generation = self.progress.generation
        # Internal topics first, as those are the ones where a trim can make Kafka lose track.
        outgoing = sorted(
            [progress_record(self._cluster, self._role, self._shard, progress), *outgoing],
            key=lambda records: not isinstance(records.pairs, Frames),
        )
        try:
            await self.publisher.commit(outgoing, group_offsets)
        except ProducerLost:
            # A restart would fence a successor. Only after it is a successor's progress final.
            await self._check_last_writer(before)
            await self.publisher.restart()
            await self._check_last_writer(before)
            await self.publisher.commit(outgoing, group_offsets)
        self.progress = progress

    async def _check_last_writer(self, process: str) -> None:
        if (await read_progress(self._cluster, self._role, self._shard)).process != process:
            raise TakenOver(self.publisher.identity)
