"""Fetch requests, made directly: a consumer would spend more on each record than intake does."""

import asyncio
import random
import time
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from horocast.streams.kafka.admin import RETRY_SECONDS, Offsets
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.records import Record, committed_records
from horocast.streams.log.entries import Partition

NO_LEADER = -1
_WAIT_MS = 100
_PARTITION_BYTES, _RESPONSE_BYTES = 1 << 20, 6 << 20
_READ_COMMITTED, _EARLIEST, _CONSUMER = 1, -2, -1


class Chunk(NamedTuple):
    """What one fetch brought from one partition."""

    records: list[Record]
    size: int
    position: int
    stable: int  # where the first open transaction starts, or else the end
    end: int


class Fetcher:
    def __init__(self, connection: Connection) -> None:
        self._client = AIOKafkaClient(**connection.aiokafka(), request_timeout_ms=20_000)

    async def __aenter__(self) -> "Fetcher":
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                await self._client.bootstrap()
                return self
            except errors.KafkaConnectionError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.2)

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def leaders(self, topics: list[str]) -> dict[Partition, int]:
        """Each partition's broker. A topic that does not exist has no partitions."""
        client = self._client
        request = MetadataRequest(topics, allow_auto_topic_creation=False)
        try:
            response = await client.send(client.get_random_node(), request)
        except errors.KafkaError:
            await client.bootstrap()  # every broker may have a new address by now
            raise
        client.cluster.update_metadata(response)
        leaders: dict[Partition, int] = {}
        for code, topic, _, partitions in response.topics:
            if code not in (0, errors.UnknownTopicOrPartitionError.errno):
                raise errors.for_code(code)(topic)
            leaders |= {(topic, number): leader for _, number, leader, *_ in partitions}
        return leaders

    async def first_offset(self, broker: int, partition: Partition) -> int:
        topic, number = partition
        request = OffsetRequest(_CONSUMER, _READ_COMMITTED, [(topic, [(number, _EARLIEST)])])
        ((_, ((_, code, _, offset, *_),)),) = (await self._client.send(broker, request)).topics
        if code:
            raise errors.for_code(code)(topic)
        return int(offset)

    async def fetch(
        self, broker: int, topic: str, positions: Offsets, size: int = _PARTITION_BYTES
    ) -> dict[Partition, Chunk | errors.KafkaError]:
        """Wait briefly for records of one topic."""
        wanted = [(number, at, size) for (_, number), at in positions.items()]
        random.shuffle(wanted)  # a response is filled in this order
        request = FetchRequest(_WAIT_MS, 1, _RESPONSE_BYTES, _READ_COMMITTED, [(topic, wanted)])
        # A connection for each topic, as requests on one are answered in turn.
        response = await self._client.send(broker, request, group=topic)
        return {
            (topic, fields[0]): _chunk((topic, fields[0]), fields, positions, response.API_VERSION)
            for _, partitions in response.topics
            for fields in partitions
        }


def _chunk(
    partition: Partition, fields: Any, positions: Offsets, version: int
) -> Chunk | errors.KafkaError:
    _, code, end, stable, *_, data = fields
    if code:
        return errors.for_code(code)(partition[0])
    aborted = fields[-3 if version >= 11 else -2] or []
    records, position = committed_records(partition, data or b"", aborted, positions[partition])
    return Chunk(records, len(data or b""), position, stable, end)
