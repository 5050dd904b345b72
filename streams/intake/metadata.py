"""What a path reads beside a record's value: `@key`, `@header.NAME` and `@topic`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from horocast.streams.events import scalars
from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.jsontext import parse_within
from horocast.streams.events.logical import connect_shape
from horocast.streams.events.paths import HEADER, KEY, TOPIC, split_arrays, split_head
from horocast.streams.events.values import Values
from horocast.streams.intake.parsing import grouped, picked
from horocast.streams.intake.schemas.framing import FRAME, RecordReader, is_framed


class _Wrapped(msgspec.Struct):
    schema: msgspec.Raw
    payload: msgspec.Raw


_unwrap = msgspec.json.Decoder(_Wrapped).decode


def is_metadata(path: str) -> bool:
    """Other keys may start with @ too, as `@timestamp` does."""
    return split_head(path)[0] in (KEY, HEADER, TOPIC)


def read_metadata(
    records: Sequence[Any], paths: Sequence[str], reader: RecordReader, faults: Faults
) -> dict[str, Values]:
    """The values of these paths, as members to put beside a record's own."""
    members, size = {}, len(records)
    heads = {split_head(path)[0] for path in paths}
    if TOPIC in heads:
        members[TOPIC] = Values([record.topic for record in records], size)
    if HEADER in heads:
        members[HEADER] = Values([dict(record.headers or ()) for record in records], size)
    if within := {split_arrays(path)[0] for path in paths if split_head(path)[0] == KEY}:
        found = read_keys(records, [split_head(path)[1] for path in within], reader, faults)
        members |= dict(zip(within, found, strict=True))
    return members


def read_keys(
    records: Sequence[Any], paths: Sequence[str], reader: RecordReader, faults: Faults
) -> list[Values]:
    """What each key has at each of these paths. The empty path is the whole key."""
    keys = [record.key for record in records]
    found = np.empty((len(paths), len(keys)), object)
    for label, rows in grouped([_label(key, reader) for key in keys]):
        part, bad = picked(keys, rows), Faults()
        for at, values in _keys_as_values(label, part, reader, bad):
            for column, path in zip(found, paths, strict=True):
                column[rows[at]] = np.fromiter(scalars.objects(values.at(path)), object)
        for row, (cause, message) in bad.items():
            faults.setdefault(int(rows[row]), Fault(cause, f"in the key: {message}"))
    return [Values(column.tolist(), len(keys)) for column in found]


def key_text(key: bytes | None) -> str | None:
    """A key's bytes as text, less the schema, which changes with the table."""
    if not key:
        return None
    if not key[0] and is_framed(key):
        return key[FRAME:].decode("latin-1")
    if b'"payload"' in key:
        with suppress(ValueError, RecursionError):
            key = bytes(_unwrap(key).payload)
    return key.decode("latin-1")


def _label(key: bytes | None, reader: RecordReader) -> bytes | None:
    """None for a framed key; else the schema that Kafka Connect wrapped it in, if any."""
    if key and key[0] == 0 and is_framed(key) and (reader.has_registry or len(key) != 8):
        return None
    if key and key[:1] == b"{" and b'"payload"' in key:
        with suppress(ValueError, RecursionError):
            return bytes(_unwrap(key).schema)
    return b""


def _keys_as_values(
    label: bytes | None, keys: list[Any], reader: RecordReader, faults: Faults
) -> list[Any]:
    if label is None:
        return list(reader.read(keys, None, faults))
    if label:
        objects = [parse_within(bytes(_unwrap(key).payload)) for key in keys]
        return [(slice(None), Values(objects, len(keys), connect_shape(parse_within(label))))]
    return [(slice(None), Values(list(map(_plain_key, keys)), len(keys)))]


def _plain_key(key: bytes | None) -> Any:
    if not key:
        return None
    # Java's IntegerSerializer and LongSerializer, whose first byte is never text.
    if key[0] == 0 and len(key) in (4, 8):
        return int.from_bytes(key)
    return parse_within(key) if key[:1] in b'{["' else key
