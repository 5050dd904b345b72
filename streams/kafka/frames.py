"""Internal messages as Kafka records. A large one spans several, within one transaction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from horocast.streams.kafka.publisher import BATCH_BYTES
from horocast.streams.log.entries import Entry, Partition, Share
from horocast.streams.stages.stage import Received
from horocast.streams.state.encoding import pack, unpack

_MORE, _LAST = b"+", b"."


class Frames:
    """The records of these messages, made each time that they are read."""

    def __init__(self, messages: Sequence[Entry | Share], room: int) -> None:
        self._messages, self._size = messages, min(room, BATCH_BYTES)

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        for data in map(pack, self._messages):
            for start in range(0, len(data), self._size):
                end = start + self._size
                yield _MORE if end < len(data) else _LAST, data[start:end]


class Assembler:
    def __init__(self) -> None:
        self._parts: dict[Partition, list[Any]] = defaultdict(list)

    def messages(
        self, kind: str, partition: Partition, records: Sequence[Any]
    ) -> Iterator[Received]:
        parts = self._parts[partition]
        for record in records:
            parts.append(record)
            if record.key == _LAST:
                data = b"".join(part.value for part in parts)
                yield Received(unpack(kind, data), parts[0].offset, len(data))
                parts.clear()

    def unfinished(self, partition: Partition) -> int | None:
        """Where the message that is still arriving starts."""
        parts = self._parts[partition]
        return parts[0].offset if parts else None
