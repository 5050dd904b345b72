"""Queries on Kafka. They have transactions of their own, so answers never wait for training.

Two roles read the topic, each at its own pace: one answers the large queries, one all the rest.
"""

import asyncio
import math
import time
from contextlib import AsyncExitStack

import msgspec

from horocast.streams.events.messages import ANSWERS, QUERIES, Answer, Problem
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.progress import Progress, keyed, listed
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.records import Record
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.stages.answering import answer_records
from horocast.streams.stages.forecasting import ForecastStage

# What makes a query large. A change would repeat or skip answers across the upgrade.
_LARGE_TOP, _LARGE_EXPLAINED_TOP, _LARGE_BYTES = 100, 10, 16 << 10
_BATCH = 256
_GATHER = 0.2  # seconds of large answers that may share a transaction
_NOTE_EVERY = 10.0  # seconds between transactions that only pass over the other role's queries


class _Size(msgspec.Struct):
    top: int | None = None
    explain: bool = False


_size_of = msgspec.json.Decoder(_Size).decode


def is_large(query: bytes | None) -> bool:
    try:
        size = _size_of(query or b"")
    except (ValueError, RecursionError):
        return False
    most = _LARGE_EXPLAINED_TOP if size.explain else _LARGE_TOP
    return (size.top or 0) > most or len(query or b"") > _LARGE_BYTES


class QueryRole(Role):
    def __init__(self, context: Context, forecaster: StageRole, large: bool) -> None:
        super().__init__(context, "large-queries" if large else "queries")
        self._forecaster, self._large = forecaster, large
        self._answers = self.cluster.topic(ANSWERS)
        self._noted_at = 0.0
        self.asked_at = -math.inf
        self.gauges = {"answers": 0}
        if large:
            self.lower_priority()

    async def open(self, resources: AsyncExitStack) -> None:
        # Before that, answers would come from an older graph than the published one.
        while not self._forecaster.ready.is_set():
            if self.context.stopping.is_set():
                return
            await asyncio.sleep(0.02)
        await self.fence(resources)
        self._room = await self.committer.publisher.room(self._answers)
        self._offsets = keyed(self.committer.progress.offsets)
        # A query that has outlived the topic's retention is one that nobody waits for.
        topics = [self.cluster.topic(QUERIES)]
        feed = Feed(self.cluster.connection, topics, self._offsets, skip_gaps=True)
        self.feed = await resources.enter_async_context(feed)
        self.ready.set()

    async def handle(self, fetched: Fetched) -> None:
        if not self.committer.publishing:
            await self.committer.published()
        asked = [r for got, _ in fetched.values() for r in got if is_large(r.value) == self._large]
        while asked:
            if self.context.stopping.is_set():
                return
            self.asked_at = time.monotonic()
            answers = await self._answer(asked)
            done, asked = asked[: len(answers)], asked[len(answers) :]
            self._offsets |= {(r.topic, r.partition): r.offset + 1 for r in done}
            await self._publish([Outgoing(self._answers, answers)])
            self.gauges["answers"] += len(answers)
        self._offsets |= {key: read.position for key, (_, read) in fetched.items()}
        moved = listed(self._offsets) != self.committer.progress.offsets
        if moved and time.monotonic() - self._noted_at > _NOTE_EVERY:
            await self._publish([])

    async def _answer(self, asked: list[Record]) -> list[tuple[bytes, bytes | None]]:
        """Answers to the first few. Between large ones, the model is free for others."""
        if not self._large:
            return await self.work(self._render, asked[:_BATCH])
        answers, deadline = [], time.monotonic() + _GATHER
        for record in asked:
            answers += await self.work(self._render, [record])
            if time.monotonic() > deadline:
                break
        return answers

    def _render(self, asked: list[Record]) -> list[tuple[bytes, bytes | None]]:
        stage = self._forecaster.stage
        assert isinstance(stage, ForecastStage)
        pairs = answer_records(stage, [record.value for record in asked]).pairs
        return [
            (key, value if len(key) + len(value or b"") <= self._room else self._too_large(key))
            for key, value in pairs
        ]

    def _too_large(self, key: bytes) -> bytes:
        message = f"the answer is past the max.message.bytes of {self._answers}: lower top"
        answer = Answer(msgspec.json.decode(key), error=Problem("too_large", message))
        return msgspec.json.encode(answer)

    async def _publish(self, outgoing: list[Outgoing]) -> None:
        self._noted_at = time.monotonic()
        await self.committer.commit(outgoing, Progress(offsets=listed(self._offsets)))

    async def close(self) -> None:
        if self.feed:
            await super().close()
