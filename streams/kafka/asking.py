"""Asking a graph over Kafka: a query goes out, and the answer with its id is awaited."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import ANSWERS, Answer, Query
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.kafka.feed import Feed


class Asker:
    """It reads every partition of the answers, as a consumer group would hand over only some."""

    def __init__(self, cluster: Cluster, send: Callable[[Query], Awaitable[Any]]) -> None:
        self._cluster, self._send = cluster, send
        self._waiting: dict[bytes, asyncio.Future[bytes]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()

    async def ask(self, query: Query, timeout: float) -> Answer:
        query = msgspec.structs.replace(query, id=uuid.uuid4().hex)
        key = msgspec.json.encode(query.id)
        self._waiting[key] = reply = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(timeout):
                await self._start_listening()
                await self._send(query)
                answer = msgspec.json.decode(await reply, type=Answer)
        except TimeoutError:
            raise TimeoutError(f"no forecaster answered within {timeout:g} s") from None
        finally:
            del self._waiting[key]
        if answer.error is not msgspec.UNSET:
            raise HorocastError(f"{answer.error.code}: {answer.error.message}")
        return answer

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            with suppress(asyncio.CancelledError):
                await self._listening

    async def _start_listening(self) -> None:
        async with self._starting:
            if not self._listening or self._listening.done():
                ends = await asyncio.to_thread(self._ends)
                self._listening = asyncio.create_task(self._listen(ends))

    def _ends(self) -> Offsets:
        partitions = self._cluster.partitions(self._cluster.topic(ANSWERS))
        return {partition: self._cluster.extent(partition)[1] for partition in partitions}

    async def _listen(self, start: Offsets) -> None:
        topic = self._cluster.topic(ANSWERS)
        try:
            with kafka_errors(f"cannot read {topic}"):
                async with Feed(self._cluster.connection, [topic], start, skip_gaps=True) as feed:
                    while True:
                        for records, _ in (await feed.take()).values():
                            self._deliver(records)
        except HorocastError as error:
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(error)

    def _deliver(self, records: Sequence[Any]) -> None:
        for record in records:
            if (reply := self._waiting.get(record.key)) and not reply.done():
                reply.set_result(record.value)
