"""Refused records for the rejected topic, with Kafka Connect's error headers."""

from typing import Any

from horocast.streams.intake.rows import Fault, Refusal
from horocast.streams.kafka.publisher import Outgoing

_ERRORS = "__connect.errors."
_FRAMING = 1024  # bytes of a batch that are not keys, values or headers

Headers = list[tuple[str, bytes]]


def rejected_records(topic: str, refusals: list[Refusal], limit: int) -> Outgoing:
    fitted = [_fit(refusal.record, refusal.fault, limit - _FRAMING) for refusal in refusals]
    return Outgoing(topic, [pair for pair, _ in fitted], headers=[headers for _, headers in fitted])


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
    ours = [(_ERRORS + name, str(value).encode()) for name, value in context.items()]
    key, value, theirs = record.key, record.value, list(record.headers)
    room -= _size(ours)
    if len(key or b"") + len(value or b"") + _size(theirs) <= room:
        return (key, value), theirs + ours
    note = (_ERRORS + "truncated", f"the value had {len(value or b'')} bytes".encode())
    key = key and key[: room // 2]
    return (key, value and value[: room - len(key or b"")]), [*ours, note]


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + 10 for name, value in headers)
