"""Kafka's admin requests, retried while leaders and coordinators move."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, KafkaAdminClient, OffsetSpec
from kafka.structs import OffsetAndMetadata

from horocast.streams.kafka.connection import Connection
from horocast.streams.log.entries import Partition

T = TypeVar("T")
Offsets = dict[Partition, int]

RETRY_SECONDS = 60.0
_OPTIONAL_SECONDS = 3.0  # for a request that will be made again anyway
_READ_COMMITTED = 1
_NO_ID = str(None)


class Topic(NamedTuple):
    id: str
    partitions: int

    def may_be(self, other_id: str | None) -> bool:
        """Whether this could be the topic that had that id. Before Kafka 2.8 there are none."""
        return _NO_ID in (self.id, str(other_id)) or self.id == other_id


class Admin:
    """Any thread may use it. It connects at the first request."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client: KafkaAdminClient | None = None
        self._lock = Lock()
        self._closed = False

    def close(self) -> None:
        """A request that is under way is not tried again."""
        self._closed = True
        if self._lock.acquire(timeout=0.5):
            self._disconnect()
            self._lock.release()

    def _disconnect(self) -> None:
        if client := self._client:
            self._client = None
            client.close()

    def _request(self, send: Callable[[KafkaAdminClient], T], seconds: float = RETRY_SECONDS) -> T:
        deadline = time.monotonic() + seconds
        while True:
            with self._lock:
                if self._closed:
                    raise errors.KafkaConnectionError("the client has been closed")
                try:
                    self._client = self._client or KafkaAdminClient(
                        **self._connection.kafka_python(),
                        request_timeout_ms=10_000,
                        bootstrap_timeout_ms=5_000,
                    )
                    return send(self._client)
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                    # The client would ask the same coordinator again for ever.
                    self._disconnect()
                    if time.monotonic() > deadline:
                        raise
            time.sleep(0.1)

    def topics(self) -> set[str]:
        return set(self._request(lambda client: client.list_topics()))

    def create(self, name: str, partitions: int, configs: dict[str, str]) -> None:
        details = {name: {"num_partitions": partitions, "configs": configs}}
        with suppress(errors.TopicAlreadyExistsError):  # another role is starting too
            self._request(lambda client: client.create_topics(details))

    def widen(self, name: str, partitions: int) -> None:
        if self.describe(name).partitions < partitions:
            with suppress(errors.InvalidPartitionsError):  # another shard got there first
                self._request(lambda client: client.create_partitions({name: partitions}))

    def describe(self, name: str) -> Topic:
        def send(client: KafkaAdminClient) -> Topic:
            (topic,) = client.describe_topics([name])
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])(name)
            return Topic(str(topic.get("topic_id")), len(topic["partitions"]))

        return self._request(send)

    def configs(self, name: str) -> dict[str, str]:
        """A topic's settings; none without the right to describe them."""
        resources = [ConfigResource("topic", name)]
        found = self._request(lambda client: client.describe_configs(resources, False, "all"))
        return {key: config["value"] for key, config in found["topic"][name].items()}

    def alter(self, name: str, configs: dict[str, str]) -> str | None:
        """Change a topic's settings, or say why not."""
        resources = [ConfigResource("topic", name, configs)]
        found = self._request(lambda client: client.alter_configs(resources, False, False))
        result: str = found["topic"][name]
        return None if result == "OK" else result

    def extent(self, partition: Partition, committed: bool = False) -> tuple[int, int]:
        """A partition's first offset and its end, or where its first open transaction starts."""
        key = TopicPartition(*partition)
        level = _READ_COMMITTED if committed else 0

        def send(client: KafkaAdminClient) -> tuple[int, int]:
            first, end = (
                client.list_partition_offsets({key: spec}, level)[key].offset
                for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
            return first, end

        return self._request(send)

    def group_offsets(self, group: str, optional: bool = False) -> tuple[Offsets, int]:
        """A group's offsets, and the number that was noted beside them."""
        found = self._request(
            lambda client: client.list_group_offsets({group: None})[group],
            _OPTIONAL_SECONDS if optional else RETRY_SECONDS,
        )
        offsets = {(key.topic, key.partition): value.offset for key, value in found.items()}
        return offsets, max((int(value.metadata or 0) for value in found.values()), default=0)

    def set_group_offsets(self, group: str, offsets: Offsets, number: int) -> None:
        noted = {
            TopicPartition(*partition): OffsetAndMetadata(offset, str(number), -1)
            for partition, offset in offsets.items()
        }

        def send(client: KafkaAdminClient) -> None:
            results: dict[Any, Any] = client.alter_group_offsets(group, noted)
            for error in set(results.values()) - {errors.NoError}:
                raise error(group)

        self._request(send, _OPTIONAL_SECONDS)

    def delete_group(self, group: str) -> bool:
        return bool(self._request(lambda client: client.delete_groups([group]))[group] == "OK")

    def delete_before(self, offsets: Offsets) -> None:
        cuts = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._request(lambda client: client.delete_records(cuts), _OPTIONAL_SECONDS)
