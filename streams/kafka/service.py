"""A process's roles, each as a Faust agent that is fed in batches.

Faust's own consumer hands over one message at a time, from one group whose partitions move.
Our shards are static and several roles read the one log, each at its own offset, so every
agent's channel is filled by a `Feed` of its own.
"""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import faust
from aiokafka.errors import KafkaError as ClientError
from kafka.errors import KafkaError as AdminError

from horocast.streams.errors import HorocastError
from horocast.streams.events import messages
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.intake_role import IntakeRole, Sources
from horocast.streams.kafka.query_role import QueryRole
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.settings import ServiceSettings
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.log.entries import DELTAS, LOG, VECTORS, WALKS
from horocast.streams.metrics import Reading
from horocast.streams.settings import Settings
from horocast.streams.stages.embedding import EmbedStage
from horocast.streams.stages.forecasting import ForecastStage
from horocast.streams.stages.walking import WalkStage

if TYPE_CHECKING:
    from faust.types import StreamT

_PUBLIC = (
    *(messages.QUERIES, messages.FORECASTS, messages.ANSWERS),
    *(messages.PERIODS, messages.EMBEDDINGS, messages.REJECTED),
)

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        settings: Settings,
        service: ServiceSettings,
        cluster: Cluster,
        state: Path,
        sources: Sources,
        roles: Collection[str],
    ) -> None:
        self._context = context = Context(settings, service, cluster, state, asyncio.Event())
        self._inputs = list(sources.topics)
        self._forecaster: StageRole | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self.roles: list[Role] = [IntakeRole(context, sources)] if "intake" in roles else []
        shard, sharded = (service.index, service.shards), settings
        if "intake" in roles and not settings.compute.threads:
            # Intake is the busiest role, and a trainer on every core would only slow it down.
            compute = replace(settings.compute, threads=max(settings.threads // 2, 1))
            sharded = replace(settings, compute=compute)
        for kind in (WalkStage, EmbedStage):
            if kind.role in roles:
                make = partial(kind, sharded, *shard)
                self.roles.append(StageRole(context, kind.role, make, *shard))
        if "forecaster" in roles:
            self._forecaster = StageRole(context, "forecaster", partial(ForecastStage, settings))
            self.roles += [self._forecaster, QueryRole(context, self._forecaster)]

    @property
    def forecasting(self) -> ForecastStage | None:
        role = self._forecaster
        ready = role and role.ready.is_set() and isinstance(role.stage, ForecastStage)
        return role.stage if role and ready else None  # type: ignore[return-value]

    def readings(self) -> list[Reading]:
        return [Reading(role.name, role.shard, role.readings()) for role in self.roles]

    def faults(self) -> list[str]:
        return [fault for role in self.roles if (fault := role.fault())]

    def ready(self) -> bool:
        return all(role.ready.is_set() for role in self.roles)

    def stop(self) -> None:
        """Finish the batch, checkpoint, and return from `run`. Any thread may call it."""
        if self._loop:
            self._loop.call_soon_threadsafe(self._context.stopping.set)

    def run(self, signals: bool = True) -> None:
        # Batches make many short-lived objects and no cycles, so the collector can mostly rest.
        gc.freeze()
        gc.set_threshold(200_000, 50, 100)
        # Fetching a query waits for the GIL several times, but quick turns cost throughput.
        answering = self._forecaster and self._context.settings.forecast.model != "none"
        sys.setswitchinterval(0.0003 if answering else 0.003)
        # Not asyncio.run: after a failure it would wait for threads that are mid-step.
        self._loop = loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(4 * len(self.roles)))
        for number in (signal.SIGTERM, signal.SIGINT) if signals else ():
            loop.add_signal_handler(number, self._signalled, number)
        try:
            self._create_topics()
            loop.run_until_complete(self._run())
        except (AdminError, ClientError) as error:
            raise HorocastError(f"a request to Kafka failed: {error!r}") from None

    def _signalled(self, number: int) -> None:
        log.info("stopping; another signal ends the process at once, which also loses nothing")
        signal.signal(number, signal.SIG_DFL)
        self.stop()

    def _create_topics(self) -> None:
        cluster = self._context.cluster
        cluster.create((*_PUBLIC, LOG, WALKS, DELTAS, VECTORS), self._inputs)
        for role in self.roles:
            for kind in {"walker": [WALKS], "embedder": [DELTAS, VECTORS]}.get(role.name, []):
                cluster.widen(kind, role.shards)

    async def _run(self) -> None:
        app = faust.App(self._context.cluster.settings.prefix, web_enabled=False)
        drives = [_agent(app, role) for role in self.roles]
        app.finalize()
        app.flow_control.resume()
        await app.agents.start()
        # Any failure ends the process: half-changed state must never meet another batch.
        await asyncio.gather(*map(self._serve, self.roles, drives))
        app.agents.cancel()  # type: ignore[attr-defined]

    async def _serve(self, role: Role, drive: Callable[[], Awaitable[None]]) -> None:
        stopping = self._context.stopping
        async with AsyncExitStack() as resources:
            await role.open(resources)
            log.info("%s %d/%d is running", role.name, role.shard, role.shards)
            while not stopping.is_set():
                await drive()
            role.ready.set()  # for a role that waits on this one, to see that it is to stop
            await role.close()


def _agent(app: faust.App, role: Role) -> Callable[[], Awaitable[None]]:
    """Make the role an agent, and return a function that takes it through one batch."""
    channel = app.channel(maxsize=1)

    async def agent(stream: "StreamT[Any]") -> None:
        async for fetched, handled in stream:
            try:
                await role.handle(fetched)
                handled.set_result(None)
            except Exception as error:
                # Raised here, Faust would restart the agent and skip the batch.
                handled.set_exception(error)

    async def drive() -> None:
        assert role.feed
        handled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        await channel.put((await role.feed.take(), handled))  # type: ignore[arg-type]
        await handled

    app.agent(channel, name=role.name)(agent)
    return drive
