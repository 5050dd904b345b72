"""One graph's topics and consumer groups on a Kafka cluster."""

import time
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from kafka import KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient, OffsetSpec
from kafka.errors import InvalidPartitionsError, KafkaError, TopicAlreadyExistsError, for_code
from kafka.structs import OffsetAndMetadata

from horocast.streams.events.messages import EMBEDDINGS, EVENTS
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.log.entries import DELTAS, LOG, VECTORS, WALKS, Partition

Offsets = dict[Partition, int]

_READERS = {
    LOG: ("intake", "walker", "embedder", "forecaster"),
    WALKS: ("embedder",),
    DELTAS: ("embedder",),
    VECTORS: ("forecaster",),
}
_UNTIL_TRIMMED = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "max.message.bytes": str(1 << 20),
    # Kafka frees disk by the segment, so a trim only bites once the segment has rolled.
    "segment.bytes": str(128 << 20),
    "segment.ms": str(3600 * 1000),
}


_PATIENCE = 60.0

P = ParamSpec("P")
T = TypeVar("T")


def _patient(request: Callable[P, T]) -> Callable[P, T]:
    """The admin client gives up at once on a broker that is starting or electing a leader."""

    @wraps(request)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return request(*args, **kwargs)
            except KafkaError as error:
                if not error.retriable or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    return retrying


class Topic(NamedTuple):
    id: str
    partitions: int


class Cluster:
    def __init__(self, connection: Connection, settings: TopicSettings) -> None:
        connection.check()
        self.connection, self.settings = connection, settings
        self._admin = KafkaAdminClient(**connection.kafka_python(), request_timeout_ms=20_000)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()

    def topic(self, kind: str) -> str:
        return f"{self.settings.prefix}.{kind}"

    def group(self, role: str, shard: int) -> str:
        """Also the transactional id, by which a new process fences the one before."""
        return f"{self.settings.prefix}.{role}-{shard}"

    @_patient
    def create(self, kinds: Iterable[str], inputs: Iterable[str] = ()) -> None:
        """Create whichever of this graph's topics, and of these topics of events, are missing."""
        wanted: dict[str, dict[str, Any]] = {
            name: {"num_partitions": self.settings.partitions} for name in inputs
        }
        for kind in kinds:
            configs = _UNTIL_TRIMMED if kind in _READERS else {}
            wanted[self.topic(kind)] = {
                "num_partitions": self.settings.partitions if kind == EVENTS else 1,
                "configs": {"cleanup.policy": "compact"} if kind == EMBEDDINGS else configs,
            }
        while missing := wanted.keys() - set(self._admin.list_topics()):
            try:
                self._admin.create_topics({n: wanted[n] for n in missing}, wait_for_metadata=True)
            except TopicAlreadyExistsError:
                continue  # another role is starting too

    def subscriber(self, kinds: list[str], from_start: bool) -> KafkaConsumer:
        """A plain consumer of these public topics, in no group."""
        self.create(kinds)
        return KafkaConsumer(
            *map(self.topic, kinds),
            **self.connection.kafka_python(),
            isolation_level="read_committed",
            auto_offset_reset="earliest" if from_start else "latest",
        )

    @_patient
    def widen(self, kind: str, partitions: int) -> None:
        name = self.topic(kind)
        if self.describe(name).partitions < partitions:
            try:
                self._admin.create_partitions({name: partitions})
            except InvalidPartitionsError:
                return  # another shard got there first

    @_patient
    def describe(self, name: str) -> Topic:
        (topic,) = self._admin.describe_topics([name])
        if topic["error_code"]:
            raise for_code(topic["error_code"])(name)
        return Topic(str(topic["topic_id"]), len(topic["partitions"]))

    @_patient
    def record_limit(self, name: str) -> int:
        resource = ConfigResource("topic", name, {"max.message.bytes": None})
        configs = self._admin.describe_configs([resource], config_filter="all")
        return int(configs["topic"][name]["max.message.bytes"]["value"])

    @_patient
    def extent(self, partition: Partition) -> tuple[int, int]:
        """The first offset that the partition still has, and its end."""
        key = TopicPartition(*partition)
        first, end = (
            self._admin.list_partition_offsets({key: spec})[key].offset
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return first, end

    @_patient
    def committed(self, group: str) -> tuple[Offsets, int]:
        """A group's offsets, and the number that was noted beside them."""
        found = self._admin.list_group_offsets({group: None})[group]
        offsets = {(key.topic, key.partition): value.offset for key, value in found.items()}
        return offsets, max((int(value.metadata or 0) for value in found.values()), default=0)

    def keep(self, role: str, shard: int, shards: int, offsets: Offsets) -> None:
        """Note where this shard's older checkpoint stands, and trim what no reader needs."""
        noted = {
            TopicPartition(*partition): OffsetAndMetadata(offset, str(shards), -1)
            for partition, offset in offsets.items()
        }
        self._admin.alter_group_offsets(f"{self.group(role, shard)}.kept", noted)
        kept = {name: self._kept(name) for name in _READERS[LOG]}
        cuts = {}
        for kind, roles in _READERS.items():
            for partition in (p for p in offsets if p[0] == self.topic(kind)):
                readers = (reader for name in roles for reader in kept[name])
                if cut := min(reader.get(partition, 0) for reader in readers):
                    cuts[TopicPartition(*partition)] = cut
        if cuts:
            self._admin.delete_records(cuts)

    def _kept(self, role: str) -> list[Offsets]:
        first, shards = self.committed(f"{self.group(role, 0)}.kept")
        return [
            first,
            *(self.committed(f"{self.group(role, i)}.kept")[0] for i in range(1, shards)),
        ]
