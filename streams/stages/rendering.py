"""Arrays of ids and scores into the public topics' records."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Raw
from msgspec.json import Encoder
from numba import njit

from horocast.streams.arrays import Array
from horocast.streams.events import limits
from horocast.streams.events.messages import (
    EMBEDDINGS,
    Candidate,
    Embedding,
    Forecast,
    Period,
    Records,
)
from horocast.streams.events.periods import Calendar
from horocast.streams.log.directory import Directory

if TYPE_CHECKING:
    from horocast.forecaster.ranking import Ranked

encode = Encoder().encode

_CHUNK = 4096
_DECIMALS = 6


def period_of(calendar: Calendar, index: int) -> Period:
    return Period(calendar.label(calendar.start(index)), calendar.label(calendar.start(index + 1)))


def candidates(directory: Directory, ranked: "Ranked") -> list[list[Candidate]]:
    offered = ranked.nodes >= 0
    chances = (_rounded(ranked.score[offered]), _rounded(ranked.probability[offered]))
    described = directory.describe(ranked.nodes[offered])
    flat = list(map(Candidate, *described, *chances, ranked.new[offered].tolist()))
    ends = np.cumsum(offered.sum(axis=1)).tolist()
    return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _rounded(chances: Array) -> Any:
    return np.round(chances.astype(np.float64), _DECIMALS).tolist()


def forecast_pairs(
    period: Period,
    keys: list[tuple[str, str, str]],
    ranked: list[list[Candidate]],
    cold: bool = False,
) -> Iterator[tuple[bytes, bytes]]:
    """A record for each (source_type, source, relation)."""
    span = encode(period)
    for (source_type, source, relation), best in zip(keys, ranked, strict=True):
        key = encode((source_type, source, relation))
        identity = blake2b(span + key, digest_size=16).hexdigest()
        forecast = Forecast(identity, period, source, source_type, relation, best, cold)
        while len(value := encode(forecast)) > limits.OUTPUT_BYTES:
            del best[len(best) // 2 :]
        yield key, value


def tombstones(directory: Directory, nodes: Array) -> Records:
    names, types = directory.describe(nodes)
    return Records(EMBEDDINGS, zip(map(encode, zip(types, names, strict=True)), repeat(None)))


def embedding_records(
    directory: Directory, calendar: Calendar, period: int, nodes: Array, vectors: Array
) -> Records:
    # The names are taken now: by the time that the records are read, ids may have been reused.
    names, types = directory.describe(nodes)
    span = Raw(encode(period_of(calendar, period)))

    def pairs() -> Iterator[tuple[bytes, bytes]]:
        for start in range(0, len(names), _CHUNK):
            part = slice(start, start + _CHUNK)
            text = _json_arrays(vectors[part])
            arrays = map(Raw, text.view(f"S{text.shape[1]}").ravel().tolist())
            shapes = map(Embedding, names[part], types[part], repeat(span), arrays)  # type: ignore[arg-type]
            keys = map(encode, zip(types[part], names[part], strict=True))
            yield from zip(keys, map(encode, shapes), strict=True)

    return Records(EMBEDDINGS, pairs())


@njit(cache=True, nogil=True)
def _json_arrays(vectors: Array) -> Array:
    """Each row as a JSON array, padded with NULs. Digits are cut, so points stay in the ball."""
    scale = 10**_DECIMALS
    whole_digits = len(str(int(np.abs(vectors).max())))
    text = np.zeros((len(vectors), vectors.shape[1] * (whole_digits + _DECIMALS + 3) + 1), np.uint8)
    for row in range(len(vectors)):
        out, at = text[row], 0
        for value in vectors[row]:
            out[at] = ord(",") if at else ord("[")
            out[at + 1] = ord("-")
            at += 2 if value < 0 else 1
            digits = np.uint64(abs(np.float64(value)) * scale)
            point, rest = at + 1, digits // np.uint64(10 * scale)
            while rest:
                point, rest = point + 1, rest // np.uint64(10)
            out[point] = ord(".")
            for place in range(point + _DECIMALS, at - 1, -1):
                if place != point:
                    out[place] = ord("0") + digits % np.uint64(10)
                    digits //= np.uint64(10)
            at = point + _DECIMALS + 1
        out[at] = ord("]")
    return text
