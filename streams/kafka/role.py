"""What every role does: restore, fence, then take batches until it is told to stop."""

import asyncio
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.publisher import Outgoing, Publisher
from horocast.streams.kafka.saver import Saver
from horocast.streams.kafka.settings import ServiceSettings
from horocast.streams.settings import Settings

T = TypeVar("T")

BROKER_SILENCE = 30.0
NICENESS = 10


@dataclass(frozen=True)
class Context:
    settings: Settings
    service: ServiceSettings
    cluster: Cluster
    state: Path
    stopping: asyncio.Event


class Role(ABC):
    publisher: Publisher
    feed: Feed | None = None
    saver: Saver | None = None
    _executor: ThreadPoolExecutor | None = None

    def __init__(self, context: Context, name: str, shard: int = 0, shards: int = 1) -> None:
        self.context, self.cluster = context, context.cluster
        self.name, self.shard, self.shards = name, shard, shards
        self.group = self.cluster.group(name, shard)
        self.ready = asyncio.Event()
        self.gauges: dict[str, float] = {}
        self._busy_since: dict[str, float] = {}

    @abstractmethod
    async def open(self, resources: AsyncExitStack) -> None:
        """Restore, fence the process before, and start the feed."""

    @abstractmethod
    async def handle(self, fetched: Fetched) -> None: ...

    async def close(self) -> None:  # noqa: B027
        """Save what a clean stop should save."""

    def backlog(self) -> int:
        """Records that have been fetched, and still wait their turn."""
        return 0

    def make_saver(self) -> Saver:
        context = self.context
        every = context.service.checkpoint_every
        self.saver = Saver(self.cluster, context.state, self.name, self.shard, self.shards, every)
        return self.saver

    async def fence(self, resources: AsyncExitStack) -> None:
        publisher = Publisher(self.cluster.connection, self.group)
        self.publisher = await resources.enter_async_context(publisher)

    def give_way(self) -> None:
        """Work at a lower priority than the process's other threads. Only Linux has that."""
        if sys.platform == "linux":
            self._executor = ThreadPoolExecutor(1, initializer=os.nice, initargs=(NICENESS,))

    async def work(self, function: Callable[..., T], *arguments: object) -> T:
        """Run on a thread, so that the other roles and the Kafka clients keep going."""
        loop = asyncio.get_running_loop()
        with self._busy("working"):
            return await loop.run_in_executor(self._executor, function, *arguments)

    async def commit(
        self, outgoing: Iterable[Outgoing], offsets: Offsets, progress: int = 0
    ) -> None:
        with self._busy("committing"):
            await self.publisher.commit(outgoing, offsets, progress)

    @contextmanager
    def _busy(self, doing: str) -> Iterator[None]:
        self._busy_since[doing] = time.time()
        try:
            yield
        finally:
            self._busy_since.pop(doing, None)

    def fault(self) -> str | None:
        """Why this role is not healthy. One that is merely idle is."""
        since = min(self._busy_since.copy().values(), default=None)
        limit = self.context.service.stuck_after
        if since and time.time() - since > limit:
            return f"{self.name} has been stuck for {time.time() - since:.0f} s"
        if self.feed and self.feed.silence() > min(BROKER_SILENCE, limit):
            return f"{self.name} has not heard from the broker for {self.feed.silence():.0f} s"
        return None

    def readings(self) -> dict[str, float]:
        readings = dict(self.gauges)
        if self.feed:
            readings["lag"] = self.feed.lag + self.backlog()
        if self.saver:
            readings |= {"checkpoint_age": self.saver.age(), "checkpoint_stall": self.saver.stall}
        return readings
