"""JSON records into structs, each bad one with its cause."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events import limits
from horocast.streams.intake.rows import Fault

_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse_all(
    values: list[Any], sizes: Array, decode: Callable[[bytes], Any], blank: Any
) -> tuple[list[Any], dict[int, Fault]]:
    """Decode every value, with `blank` in the place of each that has a fault."""
    faults = {}
    for row in np.flatnonzero(sizes > 2 * limits.NESTING).tolist():
        if fault := _past_limit(values[row]):
            faults[row], values[row] = fault, b""
    parsed: list[Any] = []
    rest = iter(values)
    while len(parsed) < len(values):
        try:
            # `extend` keeps what came before a failure, so one bad record costs one retry.
            parsed.extend(map(decode, rest))
        except (ValueError, TypeError) as error:
            faults.setdefault(len(parsed), _diagnose(values[len(parsed)], error))
            parsed.append(blank)
    return parsed, faults


def _past_limit(value: bytes) -> Fault | None:
    if len(value) > limits.RECORD_BYTES:
        return Fault("too_large", f"the record is past the limit of {limits.RECORD_BYTES} bytes")
    if value.count(b"[") + value.count(b"{") > limits.NESTING:
        folded = np.frombuffer(_STRINGS.sub(b"", value), np.uint8) | 0x20  # [ and ] to { and }
        depth = np.cumsum((folded == ord("{")).astype(np.int32) - (folded == ord("}")))
        if depth.max(initial=0) > limits.NESTING:
            return Fault("too_large", f"the record nests past the limit of {limits.NESTING} levels")
    return None


def _diagnose(value: bytes | None, error: Exception) -> Fault:
    if value is None:
        return Fault("malformed", "the record is a tombstone")
    if not value:
        return Fault("malformed", "the record is empty")
    if value[0] == 0 and len(value) > 5:
        framed = "the record is framed for a schema registry; Horocast reads plain JSON"
        return Fault("schema_registry", framed)
    if isinstance(error, UnicodeDecodeError):
        return Fault("malformed", "the record is not valid UTF-8")
    if isinstance(error, msgspec.ValidationError):
        return Fault("bad_field", str(error)[:300])
    return Fault("malformed", str(error)[:300])
