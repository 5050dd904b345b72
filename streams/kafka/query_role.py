"""Queries on Kafka. They have transactions of their own, so answers never wait for training.

Two roles read the topic, each at its own pace: one answers the large queries, one all the rest.
"""

import asyncio
import math
import time
from contextlib import AsyncExitStack

import msgspec

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import ANSWERS, QUERIES, Answer, Problem
from horocast.streams.kafka.feed import Feed, Fetched
from horocast.streams.kafka.progress import Split, listed, read_progress
from horocast.streams.kafka.publisher import Outgoing, TakenOver
from horocast.streams.kafka.query_shares import QueryShare, split_again
from horocast.streams.kafka.records import Record
from horocast.streams.kafka.role import Context, Role
from horocast.streams.kafka.stage_role import StageRole
from horocast.streams.stages.forecasting.stage import ForecastStage

# What makes a query large. A change would repeat or skip answers across the upgrade.
_LARGE_TOP, _LARGE_EXPLAINED_TOP, _LARGE_BYTES = 100, 10, 16 << 10
HEARTBEAT = 1.0  # seconds between the transactions of an idle share, if there are others
_BATCH = 256
_GATHER = 0.2  # seconds of large answers that may share a transaction
_LARGE_PACE = 0.05  # seconds between looks for large queries, which are few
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
    def __init__(self, context: Context, forecaster: StageRole, large: bool, share: int) -> None:
        super().__init__(context, "large-queries" if large else "queries", share, forecaster.shards)
        self._forecaster, self._large = forecaster, large
        self._answers = self.cluster.topic(ANSWERS)
        self._noted_at = 0.0
        self.asked_at = -math.inf
        self.gauges = {"answers": 0}

    async def open(self, resources: AsyncExitStack) -> None:
        # Before that, answers would come from an older graph than the published one.
        while not (self._forecaster.ready.is_set() and await self._may_begin()):
            if self.context.stopping.is_set():
                return
            await asyncio.sleep(0.1 if self._forecaster.ready.is_set() else 0.02)
        await self._check_shards()
        await self.fence(resources)
        self._share = QueryShare(self.shard, await self._split(), self.committer.progress)
        self._room = await self.committer.publisher.room(self._answers)
        # A query that has outlived the topic's retention is one that nobody waits for.
        topics, pace = [self.cluster.topic(QUERIES)], _LARGE_PACE if self._large else 0
        feed = Feed(self.cluster.connection, topics, self._share.offsets, skip_gaps=True, pace=pace)
        self.feed = await resources.enter_async_context(feed)
        if self._share.progress().split_id != self.committer.progress.split_id:
            await self._publish([])
        self.ready.set()

    async def _may_begin(self) -> bool:
        """Share 0 splits the queries anew when the number of forecasters has changed."""
        if not self.shard:
            return True
        return (await read_progress(self.cluster, self.name)).split.shares == self.shards

    async def _split(self) -> Split:
        await self._check_shards()
        first = (
            await read_progress(self.cluster, self.name) if self.shard else self.committer.progress
        )
        if first.split.shares == self.shards:
            return first.split
        if self.shard:
            raise TakenOver(self.committer.publisher.identity)
        return await split_again(self.cluster, self.name, first, self.shards)

    async def _check_shards(self) -> None:
        layout = (await read_progress(self.cluster, self._forecaster.name)).layout
        if layout and layout.shards != self.shards:
            raise HorocastError(f"the graph now has {layout.shards} forecasters, not {self.shards}")

    async def handle(self, fetched: Fetched) -> None:
        if not self.committer.publishing:
            await self.committer.published()
        queries = (query for records, _ in fetched.values() for query in records)
        asked = [q for q in filter(self._share.owes, queries) if is_large(q.value) == self._large]
        while asked:
            if self.context.stopping.is_set():
                return
            self.asked_at = time.monotonic()
            answers = await self._answer(asked)
            done, asked = asked[: len(answers)], asked[len(answers) :]
            self._share.offsets |= {(r.topic, r.partition): r.offset + 1 for r in done}
            await self._publish([Outgoing(self._answers, answers)])
            self.gauges["answers"] += len(answers)
        self._share.offsets |= {key: read.position for key, (_, read) in fetched.items()}
        moved = listed(self._share.offsets) != self.committer.progress.offsets
        quiet = time.monotonic() - self._noted_at
        if (moved and quiet > _NOTE_EVERY) or (self.shards > 1 and quiet > HEARTBEAT):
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
        pairs = stage.reader.answer_records([record.value for record in asked]).pairs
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
        await self.committer.commit(outgoing, self._share.progress())

    async def close(self) -> None:
        if self.feed:
            await super().close()
