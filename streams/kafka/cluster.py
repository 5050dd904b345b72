"""One graph's topics and consumer groups on a Kafka cluster."""

from collections.abc import Iterable

from kafka import KafkaConsumer

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import EVENTS
from horocast.streams.kafka.admin import Admin, Offsets, Topic
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.kafka.topics import READERS, check_topic_settings, create_topic
from horocast.streams.log.entries import LOG, Partition

__all__ = ["Cluster", "Offsets"]

DEFAULT_RECORD_LIMIT = 1_000_012  # Kafka's default for max.message.bytes, at its lowest


class Cluster:
    """Entering it checks that Kafka can be reached."""

    def __init__(self, connection: Connection, settings: TopicSettings) -> None:
        self.connection, self.settings = connection, settings
        self.admin = Admin(connection)

    def __enter__(self) -> "Cluster":
        self.connection.check()
        return self

    def __exit__(self, *_: object) -> None:
        self.admin.close()

    def topic(self, kind: str) -> str:
        return f"{self.settings.prefix}.{kind}"

    def group(self, role: str, shard: int) -> str:
        """Also the transactional id, by which a new process fences the one before."""
        return f"{self.settings.prefix}.{role}-{shard}"

    def create(self, kinds: Iterable[str], check: bool = False) -> None:
        """Create whichever of these topics are missing, and with `check` mend the others."""
        names = {self.topic(kind): kind for kind in kinds}
        with kafka_errors(f"cannot prepare the topics of --prefix {self.settings.prefix}"):
            existing = self.admin.topics()
            for name in names.keys() - existing:
                partitions = self.settings.partitions if names[name] == EVENTS else 1
                create_topic(self.admin, name, names[name], partitions)
            for name, kind in names.items():
                self.admin.describe(name)  # which waits for the brokers to hear of it
                if check:
                    check_topic_settings(self.admin, name, kind)

    def subscriber(self, kinds: list[str], from_start: bool) -> KafkaConsumer:
        """A plain consumer of these public topics, in no group."""
        self.create(kinds)
        return KafkaConsumer(
            *map(self.topic, kinds),
            **self.connection.kafka_python(),
            isolation_level="read_committed",
            auto_offset_reset="earliest" if from_start else "latest",
        )

    def widen(self, kind: str, partitions: int) -> None:
        with kafka_errors(f"cannot give {self.topic(kind)} {partitions} partitions"):
            self.admin.widen(self.topic(kind), partitions)

    def describe(self, name: str) -> Topic:
        with kafka_errors(f"cannot describe the topic {name}"):
            return self.admin.describe(name)

    def partitions(self, name: str) -> list[Partition]:
        return [(name, number) for number in range(self.describe(name).partitions)]

    def extent(self, partition: Partition, committed: bool = False) -> tuple[int, int]:
        """The first offset that the partition still has, and its end."""
        with kafka_errors(f"cannot read the offsets of {partition[0]}"):
            return self.admin.extent(partition, committed)

    def check_readable(self, role: str, offsets: Offsets) -> None:
        """Stop unless Kafka has these offsets, and the log's first if they have none of the log."""
        for partition, offset in ({(self.topic(LOG), 0): 0} | offsets).items():
            first, end = self.extent(partition)
            if not first <= offset <= end:
                raise HorocastError(
                    f"the {role} needs {partition[0]} from offset {offset}, but it holds {first} "
                    f"to {end}. Give the --state that this graph last ran with, or add --rebuild"
                )

    def record_limit(self, name: str) -> int:
        return int(self.admin.configs(name).get("max.message.bytes", DEFAULT_RECORD_LIMIT))

    def keep(self, role: str, shard: int, shards: int, offsets: Offsets) -> None:
        """Note the offsets from which this shard may yet have to read."""
        self.admin.set_group_offsets(f"{self.group(role, shard)}.kept", offsets, shards)

    def trim(self, partitions: Iterable[Partition]) -> None:
        """Delete from these internal partitions what no reader has asked to keep."""
        kept = {name: self._kept(name) for name in READERS[LOG]}
        roles = {self.topic(kind): names for kind, names in READERS.items()}
        cuts = {
            key: min(shard.get(key, 0) for role in roles[key[0]] for shard in kept[role])
            for key in partitions
        }
        if cuts := {partition: cut for partition, cut in cuts.items() if cut}:
            self.admin.delete_before(cuts)

    def _kept(self, role: str) -> list[Offsets]:
        def noted(shard: int) -> tuple[Offsets, int]:
            return self.admin.group_offsets(f"{self.group(role, shard)}.kept", optional=True)

        first, shards = noted(0)
        return [first, *(noted(shard)[0] for shard in range(1, shards))]
