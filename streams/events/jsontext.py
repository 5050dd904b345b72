"""JSON text into Python objects, skipping what no path reads."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from types import GenericAlias
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.paths import EACH, split_head

SCHEMA, PAYLOAD = "schema", "payload"  # Kafka Connect's wrapper

# Java and Python write these, though JSON has no such numbers.
_NOT_FINITE = re.compile(rb"NaN|Infinity|\d[eE]\+?\d{3}")
_YEARS = range(1900, 2200)  # with which Java starts a date that it writes as an array
_NO_SCHEMA = msgspec.Raw(b"null")
_KINDS = {list: "an array", dict: "an object", str: "text", bool: "a boolean", type(None): "null"}


class Parsed(NamedTuple):
    objects: list[Any]  # structs, with a blank one for each record that has a fault
    records: Array | None  # the record that each came from, unless there is one for each
    faults: Faults  # by record


class Parser:
    """Reads a record that is an object, an array of them, several lines, or a string of those."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        kinds = _kinds(paths)
        fields: list[Any] = [(f"f{at}", kind, None) for at, kind in enumerate(kinds.values())]
        self.attributes = {key: f"f{at}" for at, key in enumerate(kinds)}
        rename = {attribute: key for key, attribute in self.attributes.items()}
        self.has_schemas = PAYLOAD in kinds and SCHEMA not in kinds
        if self.has_schemas:
            fields.append((SCHEMA, msgspec.Raw, _NO_SCHEMA))
        self._struct: Any = msgspec.defstruct("Record", fields, rename=rename, gc=False)
        self._decoder = msgspec.json.Decoder(self._struct)
        self._decode_array = msgspec.json.Decoder(GenericAlias(list, self._struct)).decode

    def parse(self, texts: Sequence[Any]) -> Parsed:
        return parse_each(texts, self._decoder.decode, self._struct(), self._several)

    def _several(self, text: bytes) -> list[Any]:
        with suppress(ValueError):
            if several := self._decode_array(text):
                return list(several)
        with suppress(ValueError):
            if several := self._decoder.decode_lines(text):
                return list(several)
        try:
            wholes = [_parse(text)]
        except ValueError:
            wholes = [_parse(line) for line in text.splitlines() if line.strip()]
        wholes = [_parse(whole.encode()) if _is_json(whole) else whole for whole in wholes]
        objects = [o for whole in wholes for o in (whole if type(whole) is list else [whole])]
        for whole in objects or wholes:
            if type(whole) is not dict:
                what = "an empty array" if whole == [] else kind_of(whole)
                raise msgspec.ValidationError(f"an event is a JSON object, not {what}")
        if not objects:
            raise ValueError("it is blank")
        return list(map(self._convert, objects))

    def _convert(self, whole: dict[str, Any]) -> Any:
        schema = [msgspec.Raw(msgspec.json.encode(whole.get(SCHEMA)))] * self.has_schemas
        return self._struct(*map(whole.get, self.attributes), *schema)


parser_for = lru_cache(64)(Parser)


def parse_each(
    texts: Sequence[Any],
    decode: Callable[[bytes], Any],
    blank: Any,
    decode_odd: Callable[[bytes], list[Any]],
) -> Parsed:
    """`decode_odd` has a second try at what `decode` fails on, and may find several objects."""
    objects: list[Any] = []
    faults: Faults = {}
    counts: dict[int, int] = {}
    rest, surplus = iter(texts), 0
    while len(objects) - surplus < len(texts):
        try:
            # `extend` keeps what came before a failure, so one odd record costs one retry.
            objects.extend(map(decode, rest))
        except (ValueError, TypeError, RecursionError):
            record = len(objects) - surplus
            try:
                several = decode_odd(texts[record] or b"")
            except (ValueError, RecursionError) as error:
                several, faults[record] = [blank], _diagnose(texts[record], error)
            objects += several
            counts[record] = len(several)
            surplus += len(several) - 1
    if not surplus:
        return Parsed(objects, None, faults)
    repeats = np.ones(len(texts), np.int64)
    repeats[list(counts)] = list(counts.values())
    return Parsed(objects, np.repeat(np.arange(len(texts)), repeats), faults)


def parse_within(value: Any) -> Any:
    """The JSON that a string holds, even if it was encoded twice. Other values stay as they are."""
    with suppress(ValueError, RecursionError):
        while type(value) is bytes or _is_json(value):
            value = _parse(value if type(value) is bytes else value.encode())
    return value


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "a number" if isinstance(value, int | float) else "that")


def _is_json(value: Any) -> bool:
    return type(value) is str and value.lstrip().startswith(("{", "[", '"'))


def _parse(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        if not _NOT_FINITE.search(text):
            raise
        return json.loads(text.decode())


def _kinds(paths: Sequence[str]) -> dict[str, Any]:
    """The type to decode each key into. It admits any JSON, but keeps only what is on a path."""
    below: dict[str, list[str]] = {}
    for path in paths:
        path = path.removeprefix(EACH + ".")
        head, rest = split_head(path)
        below.setdefault(head, []).append(rest)
        if rest and (literal := path.partition(EACH)[0]) != head:
            below.setdefault(literal, []).append("")
    kinds: dict[str, Any] = dict.fromkeys(below, Any)
    for key, rests in below.items():
        if all(rest and rest[0] != "[" for rest in rests):
            inner: Any = TypedDict("inner", _kinds(rests), total=False)  # type: ignore[misc]
            kinds[key] = inner | list[Any] | str | int | float | bool | None
    # msgspec cannot match a key that JSON must escape.
    return {key: kind for key, kind in kinds.items() if not re.search(r'["\\\0-\x1f]', key)}


def _diagnose(text: bytes | None, error: Exception) -> Fault:
    if text is None:
        return Fault("malformed", "the record is a tombstone")
    if not text.strip():
        return Fault("malformed", "the record is empty")
    if isinstance(error, UnicodeError):
        return Fault("malformed", "the record is not valid UTF-8")
    if isinstance(error, msgspec.ValidationError):
        return Fault("bad_field", str(error)[:300])
    if isinstance(error, RecursionError):
        return Fault("malformed", "the record nests too deeply")
    said = str(error)[:300]
    return Fault("malformed", said if "JSON" in said else f"JSON is malformed: {said}")


def leaves(objects: Sequence[Any], depth: int = 6) -> Iterator[tuple[str, Any]]:
    """Each value in these records, and the path to it, to show to a user."""

    def below(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
        value = parse_within(value)
        if depth and type(value) is dict and value and not str(next(iter(value))).startswith("$"):
            for key, inner in value.items():
                yield from below(inner, f"{path}.{key}" if path else key, depth - 1)
        elif depth and type(value) is list and not (3 <= len(value) <= 7 and value[0] in _YEARS):
            for inner in value[:20]:
                yield from below(inner, path and path + EACH, depth - 1)
        elif path:
            yield path, value

    return (leaf for value in objects for leaf in below(value, "", depth))
