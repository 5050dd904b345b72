"""Writing to Kafka in transactions that also record the writer's progress."""

import asyncio
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, ProducerFenced
from aiokafka.structs import OffsetAndMetadata

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Offsets
from horocast.streams.kafka.connection import Connection

BATCH_BYTES = 512 << 10
TRANSACTION_SECONDS = 300


class Outgoing(NamedTuple):
    topic: str
    pairs: Iterable[tuple[bytes | None, bytes | None]]
    partition: int | None = None  # by the key's CRC-32, as librdkafka does, when not given
    headers: Iterable[Sequence[tuple[str, bytes]]] | None = None


def batches(
    producer: AIOKafkaProducer, records: Outgoing, partitions: int
) -> Iterator[tuple[int, Any]]:
    """The records as Kafka batches, each with its partition."""
    # The wall clock, not event time, or retention would delete a backfill at once.
    stamp = int(time.time() * 1000)
    spread = records.partition is None and partitions > 1
    number = records.partition or 0
    filling = [producer.create_batch() for _ in range(max(partitions, number + 1))]
    all_headers = None if records.headers is None else iter(records.headers)
    for key, value in records.pairs:
        headers = [] if all_headers is None else next(all_headers)
        if spread:
            number = zlib.crc32(key or b"") % partitions
        while not filling[number].append(timestamp=stamp, key=key, value=value, headers=headers):
            yield number, filling[number]
            filling[number] = producer.create_batch()
    yield from ((number, batch) for number, batch in enumerate(filling) if batch.record_count())


class Publisher:
    """Entering it fences any other process with the same identity."""

    def __init__(self, connection: Connection, identity: str) -> None:
        self._identity = identity
        self._producer = AIOKafkaProducer(
            **connection.aiokafka(),
            transactional_id=identity,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            max_batch_size=BATCH_BYTES,
            retry_backoff_ms=20,
        )
        self.ends: Offsets = {}  # just past the last record written to each partition

    async def __aenter__(self) -> "Publisher":
        await self._producer.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        # It would wait for ever to flush to a broker that is down.
        await asyncio.wait([asyncio.create_task(self._producer.stop())], timeout=3)

    async def commit(
        self, outgoing: Iterable[Outgoing], offsets: Offsets, progress: int = 0
    ) -> None:
        """Publish all of these and the offsets, or else none, and raise."""
        producer = self._producer
        noted = {
            TopicPartition(*key): OffsetAndMetadata(n, str(progress)) for key, n in offsets.items()
        }
        try:
            async with asyncio.timeout(TRANSACTION_SECONDS):
                await producer.begin_transaction()
                sends = [send for records in outgoing for send in await self._send(records)]
                if noted:
                    await producer.send_offsets_to_transaction(noted, self._identity)
                # aiokafka would commit the rest of a transaction in which one send failed.
                written = await asyncio.gather(*(future for future, _ in sends))
                await producer.commit_transaction()
        except (KafkaError, TimeoutError) as error:
            await self._abort()
            raise HorocastError(self._explain(error)) from None
        for first, (_, count) in zip(written, sends, strict=True):
            self.ends[first.topic, first.partition] = first.offset + count

    async def _send(self, records: Outgoing) -> list[tuple[Any, int]]:
        producer, sends = self._producer, []
        # A shard's own partition may be newer than this client's view of the topic.
        while len(known := await producer.partitions_for(records.topic)) <= (
            records.partition or 0
        ):
            await producer.client.force_metadata_update()
        made = batches(producer, records, len(known))
        # Off the event loop unless they are rendered already: a boundary's can take seconds.
        lazy = not isinstance(records.pairs, list)
        while ready := await asyncio.to_thread(next, made, None) if lazy else next(made, None):
            number, batch = ready
            future = await producer.send_batch(batch, records.topic, partition=number)
            sends.append((future, batch.record_count()))
        return sends

    async def _abort(self) -> None:
        """Let readers past the failed transaction now. If this fails, the next start does it."""
        abort = asyncio.create_task(self._producer.abort_transaction())
        abort.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([abort], timeout=3)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ProducerFenced):
            return f"another process has taken over as {self._identity}"
        return (
            f"{self._identity} could not publish ({error!r}); a restart resumes with nothing lost"
        )
