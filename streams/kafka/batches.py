"""Records for one topic, packed into Kafka's batches."""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from aiokafka.producer.message_accumulator import BatchBuilder


class Outgoing(NamedTuple):
    topic: str
    pairs: Iterable[tuple[bytes | None, bytes | None]]
    partition: int | None = None  # by the key's CRC-32, as librdkafka does, when not given
    headers: Iterable[Sequence[tuple[str, bytes]]] | None = None


def batches(
    records: Outgoing, partitions: int, size: int, transactional: bool = True
) -> Iterator[tuple[int, Any]]:
    """Batches of up to `size` bytes, each with its partition."""
    # The wall clock, not event time, or retention would delete a backfill at once.
    stamp = int(time.time() * 1000)
    spread = records.partition is None and partitions > 1
    number = records.partition or 0
    filling = {n: _Batch(size, transactional) for n in (range(partitions) if spread else [number])}
    batch = filling[number]
    for (key, value), headers in zip(records.pairs, records.headers or repeat([]), strict=False):
        if spread:
            batch = filling[number := zlib.crc32(key or b"") % partitions]
        while batch.append(batch.count, stamp, key, value, headers) is None:
            yield number, batch.closed()
            batch = filling[number] = _Batch(size, transactional)
        batch.count += 1
    yield from ((number, batch.closed()) for number, batch in filling.items() if batch.count)


class _Batch:
    """Appends straight to aiokafka's compiled builder, whose wrapper would double the cost."""

    __slots__ = ("_wrapper", "append", "count")

    def __init__(self, size: int, transactional: bool) -> None:
        self._wrapper = BatchBuilder(size, 0, is_transactional=transactional)
        self.append, self.count = self._wrapper._builder.append, 0

    def closed(self) -> Any:
        self._wrapper._relative_offset = self.count
        self._wrapper.close()
        return self._wrapper
