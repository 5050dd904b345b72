"""One forecaster's share of the queries, and any other share whose forecaster has gone quiet.

Whoever serves a share writes its progress every second. Taking one over is only fencing, so a
forecaster that was merely slow loses nothing, and takes its share back.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, suppress

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.feed import Fetched
from horocast.streams.kafka.progress import partition_of
from horocast.streams.kafka.publisher import TakenOver
from horocast.streams.kafka.query_role import HEARTBEAT, QueryRole

# Seconds of quiet before the next shard takes over, and for each shard further along.
QUIET, STAGGER = 3.0, 1.5

log = logging.getLogger(__name__)


class SharedQueryRole(QueryRole):
    _watches: tuple[asyncio.Task[None], ...] = ()

    async def open(self, resources: AsyncExitStack) -> None:
        self._own = await resources.enter_async_context(AsyncExitStack())
        await self._take_own()
        if self.feed:
            others = set(range(self.shards)) - {self.shard}
            self._watches = tuple(asyncio.create_task(self._watch(other)) for other in others)
            for watch in self._watches:
                resources.callback(watch.cancel)

    async def handle(self, fetched: Fetched) -> None:
        for watch in self._watches:
            if watch.done():
                watch.result()
        try:
            await super().handle(fetched)
        except TakenOver:
            await asyncio.sleep(HEARTBEAT)
            await self._take_own()

    async def close(self) -> None:
        await asyncio.gather(*self._watches)
        with suppress(TakenOver):
            await super().close()

    async def _take_own(self) -> None:
        while not self.context.stopping.is_set():
            await self._own.aclose()
            self.feed = None
            with suppress(TakenOver):
                return await super().open(self._own)

    async def _watch(self, share: int) -> None:
        partition = partition_of(self.cluster, self.name, share)
        patience = QUIET + STAGGER * ((self.shard - share) % self.shards - 1)
        seen, since = None, time.monotonic()
        while not self.context.stopping.is_set():
            end = None
            with suppress(HorocastError):  # Kafka's silence says nothing of the other forecaster.
                end = (await asyncio.to_thread(self.cluster.extent, partition))[1]
            if end is None or end != seen:
                seen, since = end, time.monotonic()
            elif time.monotonic() - since > patience:
                with suppress(TakenOver):
                    await self._stand_in(share)
                since = time.monotonic()
            await asyncio.sleep(HEARTBEAT / 2)

    async def _stand_in(self, share: int) -> None:
        log.warning("forecaster %d is quiet, so this one answers its %s", share, self.name)
        role = QueryRole(self.context, self._forecaster, self._large, share)
        role.gauges = self.gauges
        async with AsyncExitStack() as resources:
            await role.open(resources)
            while role.feed and not self.context.stopping.is_set():
                await role.handle(await role.feed.take())
                self.asked_at = max(self.asked_at, role.asked_at)
            await role.close()
