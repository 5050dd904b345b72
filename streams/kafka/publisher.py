"""Writing to Kafka in transactions."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import (
    IllegalOperation,
    InvalidProducerIdMapping,
    KafkaConnectionError,
    NodeNotReadyError,
    OutOfOrderSequenceNumber,
    ProducerFenced,
    UnknownProducerId,
)
from aiokafka.structs import OffsetAndMetadata

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.batches import Outgoing, batches
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.failures import KAFKA_ERRORS, explain, kafka_errors, root_cause

__all__ = ["BATCH_BYTES", "Outgoing", "ProducerLost", "Publisher", "TakenOver"]

BATCH_BYTES = 512 << 10
TRANSACTION_SECONDS = 300
_FRAMING = 1024  # bytes of a batch that are not keys, values or headers
_LOST = (InvalidProducerIdMapping, OutOfOrderSequenceNumber, UnknownProducerId)


class _Send(NamedTuple):
    written: asyncio.Future[Any]
    records: int


class TakenOver(HorocastError):
    def __init__(self, identity: str) -> None:
        super().__init__(f"another process has taken over as {identity}")


class ProducerLost(HorocastError):
    """Kafka has lost track of this producer. After a restart, the same records can be sent.

    A quiet transactional id expires, and a new leader knows no sequence numbers from before a trim.
    """


class Publisher:
    """Entering it fences any other process with the same identity."""

    def __init__(self, cluster: Cluster, identity: str, seconds: int = TRANSACTION_SECONDS) -> None:
        self._cluster, self.identity, self._seconds = cluster, identity, seconds
        self._limits: dict[str, int] = {}
        self.ends: Offsets = {}  # just past the last record written to each partition

    async def __aenter__(self) -> "Publisher":
        self._producer = AIOKafkaProducer(
            **self._cluster.connection.aiokafka(),
            transactional_id=self.identity,
            transaction_timeout_ms=self._seconds * 1000,
            retry_backoff_ms=20,
        )
        _retry_lookups(self._producer.client)
        try:
            with kafka_errors(f"cannot start transactions as {self.identity}"):
                await asyncio.wait_for(self._producer.start(), self._seconds)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        # It would wait for ever to flush to a broker that is down.
        await _briefly(self._producer.stop())

    async def restart(self) -> None:
        await self.__aexit__()
        await self.__aenter__()

    async def room(self, topic: str) -> int:
        """The most bytes that one record of this topic may have."""
        if topic not in self._limits:
            self._limits[topic] = await asyncio.to_thread(self._cluster.record_limit, topic)
        return self._limits[topic] - _FRAMING

    async def commit(
        self, outgoing: Sequence[Outgoing], offsets: Offsets | None = None, note: str = ""
    ) -> None:
        """Publish all of these and the offsets of the identity's group, or else none, and raise."""
        producer, sends = self._producer, list[_Send]()
        repeatable = True
        try:
            async with asyncio.timeout(self._seconds):
                await producer.begin_transaction()
                for records in outgoing:
                    if repeatable and isinstance(records.pairs, Iterator):
                        # These can be read only once, so first see that Kafka takes the others.
                        await asyncio.gather(*(send.written for send in sends))
                        repeatable = False
                    await self._send(records, sends)
                if offsets:
                    noted = {
                        TopicPartition(*key): OffsetAndMetadata(n, note)
                        for key, n in offsets.items()
                    }
                    await producer.send_offsets_to_transaction(noted, self.identity)
                # aiokafka would commit the rest of a transaction in which one send failed.
                written = await asyncio.gather(*(send.written for send in sends))
                await producer.commit_transaction()
        except asyncio.CancelledError:
            await _briefly(producer.abort_transaction())
            raise
        except (*KAFKA_ERRORS, IllegalOperation, AssertionError) as error:
            # Let readers past the failed transaction now. If this fails, the next start does it.
            await _briefly(producer.abort_transaction())
            # After a failed send, aiokafka may only say that there is no transaction.
            done = (each for each, _ in sends if each.done() and not each.cancelled())
            cause = root_cause(next(filter(None, map(asyncio.Future.exception, done)), error))
            if not isinstance(cause, KAFKA_ERRORS):
                raise
            raise self._failure(cause, outgoing, repeatable) from None
        for first, send in zip(written, sends, strict=True):
            self.ends[first.topic, first.partition] = first.offset + send.records

    async def _send(self, records: Outgoing, sends: list[_Send]) -> None:
        producer = self._producer
        # A shard's own partition may be newer than this client's view of the topic.
        while len(known := await producer.partitions_for(records.topic)) <= (
            records.partition or 0
        ):
            await producer.client.force_metadata_update()
        size = min(await self.room(records.topic), BATCH_BYTES)
        made = batches(records, len(known), size)
        # Off the event loop unless they are rendered already: a boundary's can take seconds.
        lazy = isinstance(records.pairs, Iterator)
        if not (lazy or isinstance(records.pairs, list)):
            # All at once, so that these and the next go to Kafka in one request.
            made = iter(await asyncio.to_thread(list, made))
        while ready := await asyncio.to_thread(next, made, None) if lazy else next(made, None):
            number, batch = ready
            future = await producer.send_batch(batch, records.topic, partition=number)
            sends.append(_Send(future, batch.record_count()))

    def _failure(
        self, cause: BaseException, outgoing: Sequence[Outgoing], repeatable: bool
    ) -> HorocastError:
        if isinstance(cause, ProducerFenced):
            return TakenOver(self.identity)
        topics = ", ".join(dict.fromkeys(records.topic for records in outgoing))
        return (ProducerLost if repeatable and isinstance(cause, _LOST) else HorocastError)(
            f"{self.identity} could not publish to {topics}: {explain(cause)}; "
            "a restart resumes with nothing lost"
        )


def _retry_lookups(client: AIOKafkaClient) -> None:
    """A producer gives up for good if the broker that it asks for its coordinator goes down."""
    lookup = client.coordinator_lookup

    async def retried(*arguments: Any) -> Any:
        try:
            return await lookup(*arguments)
        except KafkaConnectionError as error:
            raise NodeNotReadyError(*error.args) from None

    client.coordinator_lookup = retried


async def _briefly(work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task], timeout=3)
