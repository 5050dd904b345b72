"""What every role does: restore, fence, then take batches until it is told to stop."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from horocast.streams.errors import HorocastError, Unavailable
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.committer import Committer
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.progress import keyed
from horocast.streams.kafka.rebuild.generation import Generation
from horocast.streams.kafka.saver import Saver
from horocast.streams.kafka.settings import ServiceSettings
from horocast.streams.settings import Settings

T = TypeVar("T")

BROKER_SILENCE = 30.0

log = logging.getLogger(__name__)


@dataclass
class Context:
    settings: Settings
    service: ServiceSettings
    cluster: Cluster
    state: str
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    generation: Generation = field(default_factory=Generation)  # read before any role opens


class Role(ABC):
    committer: Committer
    feed: Feed | None = None
    saver: Saver | None = None

    def __init__(self, context: Context, name: str, shard: int = 0, shards: int = 1) -> None:
        self.context, self.cluster = context, context.cluster
        self.name, self.shard, self.shards = name, shard, shards
        self.ready = asyncio.Event()
        self.gauges: dict[str, float] = {}
        self.waiting_for: str | None = None  # something outside Kafka that is down
        self.busy_since: float | None = None
        self._executor = ThreadPoolExecutor(1, name)

    @abstractmethod
    async def open(self, resources: AsyncExitStack) -> None:
        """Restore, fence the process before, and start the feed."""

    @abstractmethod
    async def handle(self, fetched: Fetched) -> None: ...

    async def close(self) -> None:
        """Save what a clean stop should save."""
        await self.committer.published()

    def backlog(self) -> int:
        """Records that have been fetched, and still wait their turn."""
        return 0

    def make_saver(self) -> Saver:
        context = self.context
        every = context.service.checkpoint_every
        self.saver = Saver(self.cluster, context.state, self.name, self.shard, self.shards, every)
        return self.saver

    def check_readable(self, offsets: Offsets) -> None:
        """Called before fencing, so that a start that cannot work does not stop one that does."""
        self.cluster.check_readable(self.name, offsets or keyed(self.context.generation.starts))

    async def fence(self, resources: AsyncExitStack) -> None:
        committer = Committer(self.cluster, self.name, self.shard, self.shards, self.saver)
        self.committer = await resources.enter_async_context(committer)
        noted, number = committer.progress, self.context.generation.number
        if self.saver and noted.generation > number:
            raise HorocastError(f"the graph was rebuilt as the {self.name} began: start it again")
        noted.generation = number

    async def work(self, function: Callable[..., T], *arguments: object) -> T:
        """Run on the role's thread, so that the other roles and the Kafka clients keep going."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._executor, function, *arguments)

    async def work_retrying(self, function: Callable[..., T], *arguments: object) -> T | None:
        """Work, waiting out another service's outage. None if the role is told to stop first."""
        while not self.context.stopping.is_set():
            try:
                result = await self.work(function, *arguments)
            except Unavailable as error:
                if not self.waiting_for:
                    log.warning("%s is waiting: %s", self.name, error)
                self.waiting_for = str(error)
                await asyncio.sleep(1)
            else:
                self.waiting_for = None
                return result
        return None

    def fault(self) -> str | None:
        """Why this role is not healthy. One that is merely idle is."""
        since, limit = self.busy_since, self.context.service.stuck_after
        if self.waiting_for:
            return f"{self.name} is waiting: {self.waiting_for}"
        if self.feed and (silence := self.feed.silence()) > min(BROKER_SILENCE, limit):
            reason = self.feed.last_error
            return f"{self.name} has not heard from the broker for {silence:.0f} s: {reason}"
        if since and time.time() - since > limit:
            return f"{self.name} has been stuck for {time.time() - since:.0f} s"
        return None

    def readings(self) -> dict[str, float]:
        readings = dict(self.gauges)
        if self.feed:
            readings["lag"] = self.feed.lag + self.backlog()
        if self.saver:
            readings |= {"checkpoint_age": self.saver.age(), "checkpoint_stall": self.saver.stall}
        return readings
