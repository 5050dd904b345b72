"""Queries on Kafka. It has a transaction of its own, so answers never wait for training."""

import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from horocast.streams.events.messages import ANSWERS, QUERIES
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.stages.answering import answer_records
from horocast.streams.stages.forecasting import ForecastStage

_BATCH = 1000
_URGENT_TURN = 2e-5  # seconds


@contextmanager
def _urgently() -> Iterator[None]:
    """The model lets go of the GIL hundreds of times for an answer, and each time waits a turn."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_URGENT_TURN)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class QueryRole(Role):
    def __init__(self, context: Context, forecaster: StageRole) -> None:
        super().__init__(context, "queries")
        self._forecaster = forecaster
        forecaster.give_way()
        self.gauges = {"answers": 0}

    async def open(self, resources: AsyncExitStack) -> None:
        # Before that, answers would come from a boundary older than the published one.
        await self._forecaster.ready.wait()
        await self.fence(resources)
        start, _ = await self.work(self.cluster.committed, self.group)
        # A query that has outlived the topic's retention is one that nobody waits for.
        feed = Feed(self.cluster.connection, [self.cluster.topic(QUERIES)], start, skip_gaps=True)
        self.feed = await resources.enter_async_context(feed)
        self.ready.set()

    async def handle(self, fetched: Fetched) -> None:
        stage = self._forecaster.stage
        assert isinstance(stage, ForecastStage)
        asked = [(key, record) for key, (records, _) in fetched.items() for record in records]
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            offsets = {key: record.offset + 1 for key, record in batch}
            with _urgently():
                answers = await self.work(answer_records, stage, [r.value for _, r in batch])
                await self.commit([Outgoing(self.cluster.topic(ANSWERS), answers.pairs)], offsets)
            self.gauges["answers"] += len(batch)
