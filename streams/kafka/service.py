"""A process's roles, as the agents and services of a Faust app."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial

import mode
from faust.types import AppT

from horocast.streams.events.messages import EVENTS
from horocast.streams.kafka.agents import RoleService
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.kafka.intake_role import IntakeRole
from horocast.streams.kafka.progress import WRITERS, partition_of
from horocast.streams.kafka.query_failover import SharedQueryRole
from horocast.streams.kafka.query_role import QueryRole
from horocast.streams.kafka.rebuild.begin import current_generation
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.settings import ServiceSettings
from horocast.streams.kafka.shard_role import ShardRole
from horocast.streams.kafka.sources import Sources, check_exist
from horocast.streams.kafka.topics import INTERNAL, PROGRESS, PUBLIC, WRITES
from horocast.streams.metrics import Reading
from horocast.streams.settings import Settings
from horocast.streams.stages.embedding import EmbedStage
from horocast.streams.stages.forecasting.reading import GraphReader
from horocast.streams.stages.forecasting.shards import ForecastShard
from horocast.streams.stages.forecasting.stage import ForecastStage
from horocast.streams.stages.walking import WalkStage

Fail = Callable[[Exception], Awaitable[None]]


log = logging.getLogger(__name__)


class Service:
    """Making one touches neither Kafka nor the state."""

    def __init__(
        self,
        settings: Settings,
        service: ServiceSettings,
        cluster: Cluster,
        state: str,
        sources: Sources,
        roles: Collection[str],
    ) -> None:
        self.context = context = Context(settings, service, cluster, state)
        self._sources = sources if "intake" in roles else Sources({})
        self._beginning: asyncio.Task[None] | None = None
        self._forecaster: ShardRole | None = None
        self.roles: list[Role] = [IntakeRole(context, sources)] if "intake" in roles else []
        shard, sharded = (service.index, service.shards), settings
        if "intake" in roles and not settings.compute.threads:
            # Intake is the busiest role, and a trainer on every core would only slow it down.
            compute = replace(settings.compute, threads=max(settings.threads // 2, 1))
            sharded = replace(settings, compute=compute)
        for kind in (WalkStage, EmbedStage):
            if kind.role in roles:
                self.roles.append(ShardRole(context, kind.role, partial(kind, sharded), *shard))
        if "forecaster" in roles:
            self._forecaster = ShardRole(
                context, "forecaster", partial(ForecastShard, settings), *shard
            )
            kind_of = SharedQueryRole if service.shards > 1 else QueryRole
            answering = [
                kind_of(context, self._forecaster, large, shard[0]) for large in (False, True)
            ]
            self.roles += [self._forecaster, *answering]

    def prepare_topics(self) -> None:
        cluster = self.context.cluster
        with kafka_errors("cannot list the topics"):
            check_exist(cluster, self._sources)
        own = [EVENTS] if cluster.topic(EVENTS) in self._sources.topics else []
        cluster.create((*own, *PUBLIC, *INTERNAL), check=True)
        last = partition_of(cluster, WRITERS[-1], self.context.service.shards - 1)
        cluster.widen(PROGRESS, last[1] + 1)
        for role in self.roles:
            for kind in WRITES.get(role.name, []):
                cluster.widen(kind, role.shards)

    def add_to(self, app: AppT, fail: Fail) -> None:
        """The roles start once the app has, and stop before its agents do."""
        services = [RoleService(app, role, self._begin, fail) for role in self.roles]
        app.service(_Roles(services, self.context.stopping))  # type: ignore[arg-type]

    async def _begin(self) -> None:
        """What must come before any role opens. It is done once, for all of them."""

        async def begin() -> None:
            names = {role.name for role in self.roles}
            self.context.generation = await current_generation(self.context, self._sources, names)

        self._beginning = self._beginning or asyncio.create_task(begin())
        await asyncio.shield(self._beginning)

    @property
    def reader(self) -> GraphReader | None:
        role = self._forecaster
        stage = role.stage if role and role.ready.is_set() else None
        return stage.reader if isinstance(stage, ForecastStage) else None

    def readings(self) -> list[Reading]:
        totals: dict[tuple[str, int], Counter[str]] = {}
        for role in self.roles:
            key = role.name.removeprefix("large-"), role.shard
            totals.setdefault(key, Counter()).update(role.readings())
        shards = {role.name: role.shards for role in self.roles}
        return [Reading(*key, {**sums, "shards": shards[key[0]]}) for key, sums in totals.items()]

    def faults(self) -> list[str]:
        return [fault for role in self.roles if (fault := role.fault())]

    def ready(self) -> bool:
        # A rolling update reaches shard 0 only once the shards that wait for it are ready.
        waiting = any(isinstance(role, ShardRole) and role.standing_by for role in self.roles)
        return waiting or all(role.ready.is_set() for role in self.roles)


class _Roles(mode.Service):
    mundane_level = "debug"

    def __init__(self, services: list[RoleService], stopping: asyncio.Event) -> None:
        super().__init__()
        self._services, self._stopping = services, stopping

    def on_init_dependencies(self) -> list[RoleService]:
        return self._services

    async def on_stop(self) -> None:
        self._stopping.set()  # for all at once, as Faust stops them one by one
