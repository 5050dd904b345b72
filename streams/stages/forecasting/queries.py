"""Reading queries from JSON, each bad one into the answer that says why."""

from collections.abc import Collection
from difflib import SequenceMatcher
from functools import lru_cache

import msgspec
import numpy as np

from horocast.streams.events import limits
from horocast.streams.events.messages import Answer, Name, Problem, Query
from horocast.streams.intake.parsing import parse_all

_FIELDS = {name.replace("_", ""): name for name in Query.__struct_fields__} | {
    "topk": "top",
    "topn": "top",
}


class _Identified(msgspec.Struct):
    id: str | int | float | None = None


_decode = msgspec.json.Decoder(Query).decode
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def near_miss(keys: Collection[str]) -> str | None:
    """Why one of these keys looks like a slip for a field. Ignoring it would change the answer."""
    for key in keys:
        plain = "".join(filter(str.isalnum, key[:40].casefold()))
        for spelled, name in _FIELDS.items() if key not in Query.__struct_fields__ else ():
            swapped = len(plain) > 4 and sorted(plain) == sorted(spelled)
            if name not in keys and (
                swapped or SequenceMatcher(None, plain, spelled).ratio() >= 0.9
            ):
                return f"a query has no field {key!r:.60}: did you mean {name!r}?"
    return None


def _slip(keys: tuple[str, ...]) -> str | None:
    """A client's queries all have the same few keys."""
    return _remembered(keys) if sum(map(len, keys)) < 1000 else near_miss(keys[:100])


_remembered = lru_cache(256)(near_miss)


def read_queries(values: list[bytes | None]) -> list[Query | Answer]:
    sizes = np.array([len(value or b"") for value in values])
    read, faults = parse_all(list(values), sizes, _decode, None)
    for row, value in enumerate(values):
        if row in faults:
            read[row] = Answer(_identity(value), error=Problem(*faults[row]))
        elif slip := _slip(tuple(_decode_keys(value or b""))):
            read[row] = Answer(read[row].id, error=Problem("bad_field", slip))
    return read


def _identity(value: bytes | None) -> Name | None:
    """The id of a bad query, so that whoever asked still finds the error."""
    try:
        identity = msgspec.json.decode(value or b"", type=_Identified).id
    except (ValueError, RecursionError):
        return None
    return identity if len(str(identity)) <= limits.NAME_LENGTH else None
