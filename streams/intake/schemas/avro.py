"""Avro records, a batch at once where the fast decoder knows all their types."""

import io
import json
from collections.abc import Iterator
from itertools import count
from typing import Any

import fastavro
import pyarrow as pa
import pyruhvro

from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.logical import PLAIN, Shape, named_shape
from horocast.streams.events.values import Values
from horocast.streams.intake.schemas.registry import BadSchema, Schema

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string", "bytes")
_TYPES = 100_000
_DAMAGED = (ValueError, EOFError, IndexError, OverflowError, MemoryError, RecursionError)


class AvroReader:
    def __init__(self, schema: Schema) -> None:
        self._named: dict[str, Any] = {}
        for text in (*schema.references.values(), schema.text):
            # This gives each named type its full name, and notes it.
            parsed = fastavro.parse_schema(json.loads(text), self._named)
        self._numbers = count()
        self._whole = True  # until a type turns up that the fast decoder lacks
        self._open: dict[str, tuple[str, Shape]] = {}  # records that are being written out
        plain, self._shape = self._plain(parsed)
        self._slow = fastavro.parse_schema(plain)
        self._fast = None
        if self._whole and isinstance(plain, dict) and plain["type"] == "record":
            # It has no `bytes`, but on the wire they are strings, which it copies unchecked.
            self._fast = json.dumps(_as_strings(plain))

    def read(self, payloads: list[bytes], faults: Faults) -> Values:
        if self._fast:
            try:
                batch = pyruhvro.deserialize_array(payloads, self._fast).to_struct_array()
                return Values(batch.view(_as_binary(batch.type)), len(payloads), self._shape)
            except (ValueError, pa.ArrowException):
                pass  # one by one, to find the bad ones
        return Values(list(self._one_by_one(payloads, faults)), len(payloads), self._shape)

    def _one_by_one(self, payloads: list[bytes], faults: Faults) -> Iterator[Any]:
        for row, payload in enumerate(payloads):
            try:
                yield fastavro.schemaless_reader(
                    io.BytesIO(payload), self._slow, None, handle_unicode_errors="surrogateescape"
                )
            except _DAMAGED:
                faults[row] = Fault("malformed", "the record does not fit its Avro schema")
                yield None

    def _plain(self, kind: Any) -> tuple[Any, Shape]:
        """The type with no logical types, which its shape holds instead."""
        if isinstance(kind, list):
            parts = list(map(self._plain, kind))
            shapes = [shape for plain, shape in parts if plain != "null"]
            self._whole &= len(shapes) == 1
            return [plain for plain, _ in parts], _either(shapes)
        if isinstance(kind, str) and kind in _PRIMITIVES:
            return kind, PLAIN
        if isinstance(kind, str) and kind in self._open:
            self._whole = False
            return self._open[kind]
        kind = self._named[kind] if isinstance(kind, str) else kind
        # Debezium says "no zone" only by Kafka Connect's name for the type.
        shape = named_shape(kind.get("logicalType") or kind.get("connect.name"), kind.get("scale"))
        if kind["type"] in _PRIMITIVES:
            return kind["type"], shape
        plain = {key: kind[key] for key in ("type", "size", "symbols") if key in kind}
        if "name" in kind:
            # Each use of a named type is written out, which the fast decoder needs.
            if (number := next(self._numbers)) > _TYPES:
                raise BadSchema(f"it has more than {_TYPES} named types")
            plain["name"] = f"t{number}"
        self._whole &= kind["type"] != "fixed" and kind.get("fields") != []
        if "fields" in kind:
            self._open[kind["name"]], plain["fields"] = (plain["name"], shape), []
            for field in kind["fields"]:
                inner, shape.members[field["name"]] = self._plain(field["type"])
                plain["fields"].append({"name": field["name"], "type": inner})
            del self._open[kind["name"]]
        for key in {"items", "values"} & kind.keys():
            plain[key], shape.items = self._plain(kind[key])
        return plain, shape


def _either(shapes: list[Shape]) -> Shape:
    """The shape of a union. A value does not say which branch it took, so only one has a type."""
    if len(shapes) == 1:
        return shapes[0]
    members = {key: member for shape in shapes for key, member in shape.members.items()}
    return Shape(members=members, items=next((s.items for s in shapes if s.items), None))


def _as_strings(plain: Any) -> Any:
    if isinstance(plain, list):
        return list(map(_as_strings, plain))
    if isinstance(plain, dict):
        inner = {"type", "fields", "items", "values"} & plain.keys()
        return plain | {key: _as_strings(plain[key]) for key in inner}
    return "string" if plain == "bytes" else plain


def _as_binary(kind: pa.DataType) -> pa.DataType:
    """Strings as bytes again, so that each is checked where a path reads it."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _as_binary(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(pa.binary(), _as_binary(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_as_binary(kind.value_type))
    return pa.binary() if pa.types.is_string(kind) else kind
