"""Each role as a Faust agent, with a service that restores it before and checkpoints it after.

Faust's own consumer hands over one message at a time, from one group whose partitions move.
Our shards are static and several roles read the one log, each at its own offset, so an agent's
stream is of its feed's batches. None is queued in a channel, where a rebalance would drop it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import faust
import mode
from faust.types import AppT, StreamT

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.kafka.feed import Fetched
from horocast.streams.kafka.role import Role

STOP_SILENCE = 10.0  # seconds without Kafka after which a stop gives up its checkpoint

log = logging.getLogger(__name__)


class _Batches(faust.Channel[Any]):
    """A channel that takes a batch when its agent asks for one, until `take` gives None."""

    def __init__(self, app: AppT, take: Callable[[], Awaitable[Fetched | None]]) -> None:
        super().__init__(app, is_iterator=True)
        self._take = take

    def clone(self, **_: Any) -> "_Batches":
        return self

    async def __anext__(self) -> Any:
        fetched = await self._take()
        # The queue stays empty, and is how Faust ends an agent.
        return await self.queue.get() if fetched is None else fetched


class RoleService(mode.Service):
    """Any failure ends the app: half-changed state must never meet another batch."""

    mundane_level = "debug"

    def __init__(
        self,
        app: AppT,
        role: Role,
        begin: Callable[[], Awaitable[None]],
        fail: Callable[[Exception], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._role, self._begin, self._fail = role, begin, fail
        self._opened, self._ended = asyncio.Event(), asyncio.Event()
        self._error: Exception | None = None
        name = role.cluster.group(role.name, role.shard)
        app.agent(_Batches(app, self._take), name=name)(self._agent)

    async def on_start(self) -> None:
        self._running = self.add_future(self._run())

    async def on_stop(self) -> None:
        role = self._role
        role.context.stopping.set()
        while self.started and (await asyncio.wait([self._running], timeout=0.5))[1]:
            if role.feed and role.feed.silence() > STOP_SILENCE:
                reason = f"{role.feed.last_error}; a restart resumes with nothing lost"
                await self._fail(HorocastError(f"{role.name} stopped with no checkpoint: {reason}"))
                return

    async def _run(self) -> None:
        role = self._role
        async with AsyncExitStack() as resources:
            try:
                with kafka_errors(f"the {role.name} role failed"):
                    await self._begin()
                    if role.context.stopping.is_set():
                        return
                    await role.open(resources)
                    log.info("%s %d/%d is running", role.name, role.shard, role.shards)
                    self._opened.set()
                    await self._ended.wait()
                    if self._error:
                        raise self._error
                    await role.close()
                    if role.saver:
                        role.saver.close()
            except Exception as error:
                await self._fail(error)

    async def _take(self) -> Fetched | None:
        role = self._role
        await self._opened.wait()
        try:
            if role.feed and not (role.context.stopping.is_set() or self._error):
                return await role.feed.take()
        except Exception as error:
            self._error = error
        self._ended.set()
        return None

    async def _agent(self, stream: StreamT[Fetched]) -> None:
        async for fetched in stream:
            self._role.busy_since = time.time()
            try:
                await self._role.handle(fetched)
            except Exception as error:
                # Raised here, Faust would restart the agent and skip the batch.
                self._error = error
            self._role.busy_since = None
