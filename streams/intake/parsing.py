"""Records' values as JSON or by their schemas, in groups that share a shape."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events import limits
from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.jsontext import PAYLOAD, SCHEMA, parse_each, parse_within, parser_for
from horocast.streams.events.logical import PLAIN, Shape, connect_shape
from horocast.streams.events.values import Values, json_values

_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


Paths = tuple[str, ...] | None  # those that will be read; None for the whole record


class Group(NamedTuple):
    records: Array  # the record that each row came from, in order
    values: Values


def parse_json(
    texts: list[Any], paths: Paths, faults: Faults, shape: Shape = PLAIN
) -> Iterator[Group]:
    if paths is None:
        wholes = list(map(parse_within, texts))
        unread = (row for row, whole in enumerate(wholes) if type(whole) is bytes)
        faults |= dict.fromkeys(unread, Fault("malformed", "the record is not JSON")) | faults
        yield Group(np.arange(len(texts)), Values(wholes, len(texts), shape))
        return
    parser = parser_for(paths)
    objects, records, found = parser.parse(texts)
    faults |= found | faults
    records = np.arange(len(texts)) if records is None else records
    if not parser.has_schemas or shape is not PLAIN:
        yield Group(records, json_values(parser, objects, shape))
        return
    for schema, rows in grouped(list(map(bytes, map(attrgetter(SCHEMA), objects)))):
        part = picked(objects, rows)
        yield Group(records[rows], json_values(parser, part, _wrapped_shape(schema)))


def parse_all(
    values: list[Any], sizes: Array, decode: Callable[[bytes], Any], blank: Any
) -> tuple[list[Any], Faults]:
    """Decode each value as one object, with `blank` in the place of each that has a fault."""
    enforce_limits(values, sizes, faults := Faults())
    parsed = parse_each(values, decode, blank, lambda value: [decode(value)])
    return parsed.objects, parsed.faults | faults


def grouped(labels: list[Any]) -> Iterator[tuple[Any, Array]]:
    """Each distinct label, and the rows that have it."""
    if labels and labels.count(labels[0]) == len(labels):
        yield labels[0], np.arange(len(labels))
        return
    rows: dict[Any, list[int]] = {}
    for row, label in enumerate(labels):
        rows.setdefault(label, []).append(row)
    yield from ((label, np.array(found)) for label, found in rows.items())


def picked(values: Sequence[Any], rows: Array) -> Any:
    """The values in these distinct rows, which are in order."""
    return values if len(rows) == len(values) else list(map(values.__getitem__, rows.tolist()))


def enforce_limits(values: list[Any], sizes: Array, faults: Faults) -> None:
    """Put an empty value in the place of each that is too large or too deep."""
    for row in np.flatnonzero(sizes > 2 * limits.NESTING).tolist():
        if fault := _past_limit(values[row]):
            faults[row], values[row] = fault, b""


@lru_cache(64)
def _wrapped_shape(schema: bytes) -> Shape:
    return Shape(members={PAYLOAD: connect_shape(parse_within(schema))})


def _past_limit(value: bytes) -> Fault | None:
    if len(value) > limits.RECORD_BYTES:
        return Fault("too_large", f"the record is past the limit of {limits.RECORD_BYTES} bytes")
    # After a registry's frame, which starts with a zero, there may be no JSON.
    if (value[0] or value[5:7] == b'{"') and value.count(b"[") + value.count(b"{") > limits.NESTING:
        folded = np.frombuffer(_STRINGS.sub(b"", value), np.uint8) | 0x20  # [ and ] to { and }
        depth = np.cumsum((folded == ord("{")).astype(np.int32) - (folded == ord("}")))
        if depth.max(initial=0) > limits.NESTING:
            return Fault("too_large", f"the record nests past the limit of {limits.NESTING} levels")
    return None
