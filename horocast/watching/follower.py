"""Reading one output's committed records as JSON, from a bookmark on."""

from collections.abc import Iterator
from time import monotonic
from typing import Any

import msgspec
from kafka import KafkaConsumer, TopicPartition

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import REJECTED
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.failures import kafka_errors
from horocast.watching.bookmark import Bookmark

_HEADER = "__connect.errors."
_QUIET_SECONDS = 10.0


class Follower:
    def __init__(
        self, cluster: Cluster, output: str, bookmark: Bookmark | None, from_start: bool
    ) -> None:
        cluster.create([output])
        self._cluster, self._output, self._topic = cluster, output, cluster.topic(output)
        self._heard = monotonic()
        extents = self._extents()
        if bookmark:
            self._check(bookmark)
        self._ends = {number: end for number, (_, end) in extents.items()}
        firsts = {number: first for number, (first, _) in extents.items()}
        self.bookmark = bookmark or Bookmark(self._topic, cluster.describe(self._topic).id, {})
        starts = firsts if from_start or bookmark else self._ends
        self.bookmark.offsets = starts | self.bookmark.offsets
        self._consumer = KafkaConsumer(
            **cluster.connection.kafka_python(),
            isolation_level="read_committed",
            auto_offset_reset="none",  # records that expire unread must not pass unseen
            max_poll_records=10_000,
        )
        self._assign()

    def close(self) -> None:
        self._consumer.close()

    @property
    def at_end(self) -> bool:
        """Whether all is read that the topic held at the start."""
        return all(self.bookmark.offsets[number] >= end for number, end in self._ends.items())

    def check_progress(self) -> None:
        """The consumer retries for ever and in silence, which a job that should end must not."""
        if monotonic() - self._heard > _QUIET_SECONDS:
            self._check(self.bookmark)
            self._heard = monotonic()

    def poll(self, wait_ms: int) -> Iterator[bytes]:
        """The next records. The bookmark passes each as it is given."""
        with kafka_errors(f"cannot read {self._topic}"):
            yield from self._poll(wait_ms)

    def _poll(self, wait_ms: int) -> Iterator[bytes]:
        offsets = self.bookmark.offsets
        if added := (self._consumer.partitions_for_topic(self._topic) or set()) - offsets.keys():
            offsets |= dict.fromkeys(added, 0)
            self._assign()
        for records in self._consumer.poll(wait_ms).values():
            self._heard = monotonic()
            for record in records:
                offsets[record.partition] = record.offset + 1
                yield self._json(record)
        # Transactions' markers and aborted records have offsets too.
        for partition in self._consumer.assignment():
            offsets[partition.partition] = self._consumer.position(partition)

    def _assign(self) -> None:
        starts = {TopicPartition(self._topic, n): at for n, at in self.bookmark.offsets.items()}
        self._consumer.assign(list(starts))
        for partition, offset in starts.items():
            self._consumer.seek(partition, offset)

    def _extents(self) -> dict[int, tuple[int, int]]:
        partitions = self._cluster.partitions(self._topic)
        return {key[1]: self._cluster.extent(key, committed=True) for key in partitions}

    def _check(self, saved: Bookmark) -> None:
        topic, extents = self._cluster.describe(self._topic), self._extents()
        if saved.topic != self._topic:
            raise HorocastError(f"the bookmark is of {saved.topic}, not of {self._topic}")
        again = "remove the bookmark to start again"
        if not topic.may_be(saved.topic_id):
            raise HorocastError(f"{self._topic} was created anew since the bookmark: {again}")
        for number, offset in saved.offsets.items():
            first, end = extents.get(number, (0, 0))
            if not first <= offset <= end:
                raise HorocastError(
                    f"the bookmark is at offset {offset} of {self._topic}, which holds {first} to "
                    f"{end}, so records were lost: {again}"
                )

    def _json(self, record: Any) -> bytes:
        if self._output == REJECTED:
            return msgspec.json.encode(_rejection(record))
        if record.value is None:  # an embedding's tombstone
            kind, name = msgspec.json.decode(record.key)
            return msgspec.json.encode({"node": name, "type": kind, "vector": None})
        return bytes(record.value)


def _rejection(record: Any) -> dict[str, Any]:
    """The record is the original's, and the rest is in its headers."""
    said = {
        key.removeprefix(_HEADER): value.decode()
        for key, value in record.headers
        if key.startswith(_HEADER)
    }
    return {
        "topic": said.get("topic"),
        **{name: int(said[name]) for name in ("partition", "offset") if name in said},
        "cause": said.get("exception.class.name"),
        "message": said.get("exception.message"),
        "record": record.value and record.value.decode(errors="backslashreplace"),
    }
