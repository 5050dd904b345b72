"""Logical types: what a schema says that its numbers and bytes stand for."""

import base64
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

DATE, DECIMAL, UUID_BYTES = pa.date32(), "decimal", "uuid"
_DECIMAL_BYTES = 512  # Python takes quadratic time to write out a long number

# By Avro's `logicalType`, or the name of a Kafka Connect schema.
_LOGICAL: dict[str, Any] = {
    "date": DATE,
    "decimal": DECIMAL,
    "uuid": UUID_BYTES,
    "org.apache.kafka.connect.data.Date": DATE,
    "org.apache.kafka.connect.data.Decimal": DECIMAL,
    "org.apache.kafka.connect.data.Timestamp": pa.timestamp("ms", "UTC"),
    "io.debezium.time.Date": DATE,
    # A column with no zone, whose clock reading is counted as if it were UTC.
    "io.debezium.time.Timestamp": pa.timestamp("ms"),
    "io.debezium.time.MicroTimestamp": pa.timestamp("us"),
    "io.debezium.time.NanoTimestamp": pa.timestamp("ns"),
    **{
        f"{local}timestamp-{name}": pa.timestamp(unit, zone)
        for local, zone in (("", "UTC"), ("local-", None))
        for name, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
    },
}


@dataclass(eq=False)
class Shape:
    """The logical types at and below one place in a record. A schema may make it a cycle."""

    logical: Any = None  # an Arrow type of time, DECIMAL or UUID_BYTES
    scale: int = 0
    members: dict[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None  # of an array or a map
    # Protobuf cannot leave out a string: it reads as "".
    empty_is_null: bool = False

    def member(self, key: str) -> "Shape":
        return self.members.get(key) or self.element()

    def element(self) -> "Shape":
        return self.items or (self if self.empty_is_null else PLAIN)


PLAIN = Shape()


def named_shape(name: Any, scale: Any = 0) -> Shape:
    digits = str(scale).removeprefix("-")
    sound = digits.isdecimal() and len(digits) <= 4
    return Shape(_LOGICAL.get(str(name)), int(scale) if sound else 0)


def connect_shape(schema: Any) -> Shape:
    """From the `schema` that Kafka Connect's JSON converter puts beside a `payload`."""
    with suppress(AttributeError, KeyError, TypeError):  # another kind of `schema` says nothing
        shape = named_shape(schema.get("name"), (schema.get("parameters") or {}).get("scale"))
        shape.members = {part["field"]: connect_shape(part) for part in schema.get("fields", ())}
        if items := schema.get("items") or schema.get("values"):
            shape.items = connect_shape(items)
        return shape
    return PLAIN


def json_schema_shape(schema: Any) -> Shape:
    """From a JSON Schema, in which Kafka Connect names a logical type by `title`."""
    with suppress(AttributeError, TypeError):
        for choice in schema.get("oneOf", ()):
            if choice.get("type") != "null":
                return json_schema_shape(choice)
        shape = named_shape(schema.get("title"), schema.get("connect.parameters", {}).get("scale"))
        shape.members = {k: json_schema_shape(v) for k, v in schema.get("properties", {}).items()}
        if "items" in schema:
            shape.items = json_schema_shape(schema["items"])
        return shape
    return PLAIN


def decimal_of(value: Any, scale: int) -> Any:
    """Digits in two's complement, which JSON writes in base64. Anything else stays as it is."""
    with suppress(ValueError, TypeError, ArithmeticError):
        digits = base64.b64decode(value, validate=True) if isinstance(value, str) else value
        if isinstance(digits, bytes) and 0 < len(digits) <= _DECIMAL_BYTES:
            return Decimal(f"{int.from_bytes(digits, signed=True)}E{-scale}")
    return value


def uuid_of(value: Any) -> Any:
    return UUID(bytes=value) if isinstance(value, bytes) and len(value) == 16 else value
