"""Confluent's framing: a zero byte, a schema's id in four more, and then the record."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.errors import Unavailable
from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.logical import PLAIN, Shape, json_schema_shape
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.intake.parsing import Group, Paths, grouped, parse_json, picked
from horocast.streams.intake.schemas.registry import BadSchema, Registry

FRAME = 5
_REMEMBERED = 100_000  # ids that were of no use, which binary noise can bring without end
_NO_REGISTRY = Fault(
    "schema_registry", "the record is framed for a schema registry; give --schema-registry URL"
)


def is_framed(value: bytes | None) -> bool:
    # No schema has the id 0, though a number that is written in binary may start so.
    return _schema_id(value) > 0


def _by_schema(values: Sequence[Any]) -> Iterable[tuple[int, Array]]:
    """Each id that the values' frames have, or 0 for no frame, and the rows that have it."""
    with suppress(TypeError, ValueError):  # a tombstone, or no value at all
        # All that sorts between two values with one frame has that frame too.
        if (frame := min(values)[:FRAME]) == max(values)[:FRAME]:
            return [(_schema_id(frame), np.arange(len(values)))]
    return grouped(list(map(_schema_id, values)))


def _schema_id(value: bytes | None) -> int:
    return int.from_bytes(value[:FRAME]) if value and len(value) >= FRAME and not value[0] else 0


class RecordReader:
    """Reads values or keys: those that are framed by their schemas, and the others as JSON."""

    def __init__(self, settings: RegistrySettings | None) -> None:
        self._registry = Registry(settings) if settings and settings.schema_registry else None
        self.has_registry = self._registry is not None
        self._readers: dict[int, Any] = {}  # by id; for a JSON Schema, its shape
        # Asked for again after each `prepare`, since the registry may have been mended.
        self._unreadable: dict[int, Fault] = {}

    def prepare(self, values: Sequence[bytes | None]) -> None:
        """Fetch the schemas that these need. Raises Unavailable."""
        if self._registry:
            numbers = {number for number, _ in _by_schema(values) if number}
            kept = [*self._unreadable.items()][-_REMEMBERED:]
            self._unreadable = {number: fault for number, fault in kept if number not in numbers}
            for number in numbers:
                self._reader(number)

    def read(self, values: list[Any], paths: Paths, faults: Faults) -> Iterator[Group]:
        if self._registry or is_framed(values[0]):
            yield from self._by_frame(values, paths, faults)
            return
        # Most topics have no frames, so they are looked for only among what is not JSON.
        found = Faults()
        groups = list(parse_json(values, paths, found))
        if any(is_framed(values[record]) for record in found):
            yield from self._by_frame(values, paths, faults)
        else:
            faults |= found | faults
            yield from groups

    def _by_frame(self, values: list[Any], paths: Paths, faults: Faults) -> Iterator[Group]:
        for number, rows in _by_schema(values):
            part = picked(values, rows)
            found = Faults()
            for group in self._read(number, part, paths, found):
                yield Group(rows[group.records], group.values)
            for row, fault in found.items():
                faults.setdefault(int(rows[row]), fault)

    def _read(
        self, number: int, values: list[Any], paths: Paths, faults: Faults
    ) -> Iterator[Group]:
        if not number:
            yield from parse_json(values, paths, faults)
            return
        reader = self._reader(number)
        if isinstance(reader, Shape | Fault):
            # JSON can be read without its schema.
            shape = reader if isinstance(reader, Shape) else PLAIN
            yield from parse_json(_from(FRAME, values), paths, faults, shape)
            if isinstance(reader, Fault):
                faults |= dict.fromkeys(faults, reader)
        elif not hasattr(reader, "message_at"):
            yield Group(np.arange(len(values)), reader.read(_from(FRAME, values), faults))
        else:
            yield from _read_messages(reader, number, values, faults)

    def _reader(self, number: int) -> Any:
        """What reads the records of this schema, or else the fault that they all have."""
        if self._registry is None:
            return _NO_REGISTRY
        if number not in self._readers and number not in self._unreadable:
            try:
                self._readers[number] = _reader_of(self._registry, number)
            except (Unavailable, ImportError, OSError, MemoryError):
                raise
            except Exception as error:  # each library has its own for a schema that it rejects
                self._unreadable[number] = _unreadable(number, error)
        return self._readers.get(number) or self._unreadable[number]


def _reader_of(registry: Registry, number: int) -> Any:
    schema = registry.schema(number)
    if schema.kind == "JSON":
        return json_schema_shape(json.loads(schema.text))
    if schema.kind == "PROTOBUF":
        from horocast.streams.intake.schemas.protobuf import ProtobufReader

        return ProtobufReader(schema)
    from horocast.streams.intake.schemas.avro import AvroReader

    return AvroReader(schema)


def _read_messages(reader: Any, number: int, values: list[Any], faults: Faults) -> Iterator[Group]:
    """Protobuf's frame goes on to say which of the schema's messages the record is."""
    first = values[0][: _indexes(values[0])[1]]
    starts = list(map(itemgetter(slice(len(first))), values))
    if starts.count(first) < len(starts) or first == values[0]:
        starts = [value[: _indexes(value)[1]] for value in values]
    for start, rows in grouped(starts):
        part = picked(values, rows)
        found = Faults()
        try:
            message = reader.message_at(_indexes(start)[0])
            yield Group(rows, reader.read(message, _from(len(start), part), found))
        except BadSchema as error:
            found = dict.fromkeys(range(len(rows)), _unreadable(number, error))
        faults |= {int(rows[row]): fault for row, fault in found.items()}


def _indexes(value: bytes) -> tuple[list[int], int]:
    """The message's indexes, and where they end: a count and then each, as zigzag varints."""
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(value[FRAME : FRAME + 64], FRAME + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append((number >> 1) ^ -(number & 1))
            number = shift = 0
            if len(numbers) > numbers[0]:
                return numbers[1:] or [0], end
    return [-1], len(value)


def _from(start: int, values: list[Any]) -> list[bytes]:
    return list(map(itemgetter(slice(start, None)), values))


def _unreadable(number: int, error: Exception) -> Fault:
    message = f"the record's schema, number {number}, cannot be used: {error}"
    return Fault("schema_registry", message[:300])
