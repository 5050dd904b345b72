"""Reading topics in batches, from offsets that we keep ourselves."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from operator import attrgetter
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from horocast.streams.errors import HorocastError
from horocast.streams.intake.lanes import ReadPosition
from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.connection import Connection
from horocast.streams.log.entries import Partition

Fetched = dict[Partition, tuple[list[Any], ReadPosition]]

_BATCH_BYTES = 3 << 20
_OUTAGE = 3.0
_PULSE = 0.2  # seconds between batches when nothing comes, so that time can pass


class Feed:
    """Gathers all that arrives while its reader is busy, up to a bound, into one batch."""

    def __init__(
        self, connection: Connection, topics: list[str], start: Offsets, skip_gaps: bool = False
    ) -> None:
        self._consumer = AIOKafkaConsumer(
            **connection.aiokafka(),
            isolation_level="read_committed",
            auto_offset_reset="earliest" if skip_gaps else "none",
            enable_auto_commit=False,
            fetch_max_wait_ms=100,
            fetch_max_bytes=2 * _BATCH_BYTES,
            metadata_max_age_ms=2000,
        )
        self._topics, self._positions = topics, dict(start)
        self._reach: dict[Partition, ReadPosition] = {}
        self._paused: set[Partition] = set()
        self._waiting: dict[Partition, list[Any]] = defaultdict(list)
        self._bytes = 0
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._heard = time.time()
        self._outage = False
        self.lag = 0  # records still in Kafka

    async def __aenter__(self) -> "Feed":
        await self._consumer.start()
        self._task = asyncio.create_task(self._fetch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._consumer.stop()

    async def take(self) -> Fetched:
        """Everything fetched since the last call, with how far every partition has been read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULSE):
                await self._arrived.wait()
        if self._task.done():
            self._task.result()
        fetched = {key: (self._waiting.pop(key, []), reach) for key, reach in self._reach.items()}
        if self._outage:
            # Producers were cut off too, so that silence does not make a partition idle.
            fetched = {
                key: (got, reach._replace(settled=False)) for key, (got, reach) in fetched.items()
            }
        self._bytes, self._outage = 0, self.silence() > _OUTAGE
        self._arrived.clear()
        self._taken.set()
        return fetched

    def pause(self, partitions: set[Partition]) -> None:
        """Leave the backlog of these partitions, and only these, in Kafka."""
        self._paused = partitions

    def silence(self) -> float:
        """Seconds for which the broker has owed this feed an answer."""
        return 0 if self._bytes >= _BATCH_BYTES else time.time() - self._heard

    async def _fetch(self) -> None:
        consumer = self._consumer
        # Until a topic is assigned, the client learns nothing of its partitions.
        consumer.assign(firsts := [TopicPartition(topic, 0) for topic in self._topics])
        consumer.pause(*firsts)
        # Reading starts on all at once, or the first partition would close periods alone.
        while not all(map(consumer.partitions_for_topic, self._topics)):
            await asyncio.sleep(0.02)
        await self._assign(self._partitions())
        while True:
            while self._bytes >= _BATCH_BYTES:
                self._taken.clear()
                await self._taken.wait()
                self._heard = time.time()
            if (partitions := self._partitions()) - consumer.assignment():
                await self._assign(partitions | consumer.assignment())
            consumer.pause(*(key for key in consumer.assignment() if key in self._paused))
            consumer.resume(*(consumer.paused() - self._paused))
            try:
                fetched = await consumer.getmany(timeout_ms=50)
            except OffsetOutOfRangeError as error:
                ((topic, number), offset), *_ = error.args[0].items()
                raise gap_error(topic, number, f"no longer has offset {offset}") from None
            for key, records in fetched.items():
                self._waiting[key] += records
                self._bytes += sum(map(attrgetter("serialized_value_size"), records)) + len(records)
                self._arrived.set()
            await self._note_reach()

    def _partitions(self) -> set[TopicPartition]:
        known = self._consumer.partitions_for_topic
        return {TopicPartition(topic, n) for topic in self._topics for n in known(topic) or ()}

    async def _assign(self, partitions: set[TopicPartition]) -> None:
        consumer = self._consumer
        consumer.assign(list(partitions))
        if new := [key for key in partitions if key not in self._positions]:
            self._positions |= await consumer.beginning_offsets(new)
        for key in partitions:
            consumer.seek(key, self._positions[key])

    async def _note_reach(self) -> None:
        consumer, answered, lag = self._consumer, [], 0
        for key in consumer.assignment():
            # Transaction markers take offsets too, so the position says more than the records.
            self._positions[key] = position = await consumer.position(key)
            stable, end = consumer.last_stable_offset(key), consumer.highwater(key)
            polled = (consumer.last_poll_timestamp(key) or -math.inf) / 1000
            drained = stable is not None and position >= stable
            self._reach[key] = ReadPosition(position, drained, drained and position >= end, polled)
            lag += max((stable or 0) - position, 0)
            if key not in self._paused:
                answered.append(polled)
        self.lag = lag
        self._heard = max(self._heard, min(answered, default=time.time()))


def gap_error(topic: str, partition: int, problem: str) -> HorocastError:
    return HorocastError(
        f"partition {partition} of {topic} {problem}, so records may have been lost. "
        "For a topic of events, --accept-gap carries on without them"
    )
