"""The committed records in the bytes that a fetch brings."""

from collections.abc import Sequence
from typing import Any

from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from msgspec import Struct

from horocast.streams.errors import HorocastError
from horocast.streams.log.entries import Partition


class Record(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


def committed_records(
    partition: Partition, data: bytes, aborted: list[tuple[int, int]], position: int
) -> tuple[list[Record], int]:
    """The records from `position` on, and the position after them.

    `aborted` has the producer and the first offset of each aborted transaction in the data.
    """
    topic, number = partition
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    records: list[Record] = []
    batches = MemoryRecords(data)
    while (batch := batches.next_batch()) is not None:
        if not batch.validate_crc():
            raise HorocastError(f"partition {number} of {topic} is corrupt at offset {position}")
        while upcoming and upcoming[-1][1] < batch.next_offset:
            aborting.add(upcoming.pop()[0])
        if batch.is_control_batch:
            if _is_abort(batch):
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            read = [
                Record(topic, number, r.offset, r.timestamp, r.key, r.value, r.headers or ())
                for r in batch
            ]
            early = read and read[0].offset < position
            records += [record for record in read if record.offset >= position] if early else read
        position = max(position, batch.next_offset)
    return records, position


def _is_abort(batch: Any) -> bool:
    # Compaction can leave a control batch with no record.
    return any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch)
