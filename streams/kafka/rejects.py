"""Rejected records for the rejected topic, with Kafka Connect's error headers."""

from typing import Any

from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import Fault, Rejection
from horocast.streams.intake.tables import rejected_lines
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.records import Record

ERRORS = "__connect.errors."

Headers = list[tuple[str, bytes]]


def rejected_records(topic: str, rejections: list[Rejection], room: int) -> Outgoing:
    fitted = [_fit(rejection.record, rejection.fault, room) for rejection in rejections]
    return Outgoing(topic, [pair for pair, _ in fitted], headers=[headers for _, headers in fitted])


def as_records(files: EventFile, rejections: list[Rejection]) -> list[Rejection]:
    """Rejected lines of the history, in the shape of the Kafka records that they stand in for."""
    return [
        Rejection(Record(line.origin, 0, line.number, None, None, text.encode()), fault)
        for line, fault, text in rejected_lines(files, rejections)
    ]


def _fit(record: Any, fault: Fault, room: int) -> tuple[tuple[Any, Any], Headers]:
    context = {
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "connector.name": "horocast",
        "stage": "VALUE_CONVERTER",
        "exception.class.name": fault.cause,
        "exception.message": fault.message,
    }
    ours = [(ERRORS + name, str(value).encode()) for name, value in context.items()]
    key, value, theirs = record.key, record.value, list(record.headers)
    room -= _size(ours)
    if len(key or b"") + len(value or b"") + _size(theirs) <= room:
        return (key, value), theirs + ours
    note = (ERRORS + "truncated", f"the value had {len(value or b'')} bytes".encode())
    key = key and key[: room // 2]
    return (key, value and value[: room - len(key or b"")]), [*ours, note]


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + 10 for name, value in headers)
