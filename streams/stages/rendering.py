"""Arrays of ids and scores into the public topics' records."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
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
    ANSWERS,
    EMBEDDINGS,
    Answer,
    Candidate,
    Embedding,
    Forecast,
    Period,
    Problem,
    Reason,
    Records,
)
from horocast.streams.events.periods import Calendar
from horocast.streams.log.directory import Directory

if TYPE_CHECKING:
    from horocast.forecaster.explain import Evidence
    from horocast.forecaster.reader import Ranked

encode = Encoder().encode

Key = tuple[str, str, str]  # source_type, source, relation

_CHUNK, _FORECAST_CHUNK = 4096, 256
_DECIMALS = 6


@lru_cache(64)
def period_of(calendar: Calendar, index: int) -> Period:
    return Period(calendar.label(calendar.start(index)), calendar.label(calendar.start(index + 1)))


def significant(values: Array) -> Any:
    """As Python's floats with six significant digits, which print as no more."""
    values = values.astype(np.float64)
    digits = _DECIMALS - 1 - np.floor(np.log10(np.abs(values) + 1e-300))
    scale = 10.0 ** np.minimum(np.maximum(digits, 0), 22)
    return (np.rint(values * scale) / scale).tolist()


def candidates(names: list[str], types: list[str], ranked: "Ranked") -> list[list[Candidate]]:
    """The names and types are those of the nodes offered, in order."""
    offered = ranked.nodes >= 0
    chances = significant(np.stack([ranked.score[offered], ranked.probability[offered]]))
    flat = list(map(Candidate, names, types, *chances, ranked.new[offered].tolist()))
    weights = ranked.weight[offered]
    if len(weighted := np.flatnonzero(weights == weights)):
        for line, weight in zip(weighted.tolist(), significant(weights[weighted]), strict=True):
            flat[line].expected_weight = weight
    ends = np.cumsum(offered.sum(axis=1)).tolist()
    return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def forecast_pairs(
    directory: Directory, period: Period, keys: list[Key], ranked: "Ranked", cold: bool = False
) -> Iterator[tuple[bytes, bytes]]:
    """A record for each key. The names are taken now, since ids may be reused before it is read."""
    names, types = directory.describe(ranked.nodes[ranked.nodes >= 0])
    ends, span = np.append(0, np.cumsum((ranked.nodes >= 0).sum(axis=1))), encode(period)
    raw: Any = Raw(span)

    def pairs() -> Iterator[tuple[bytes, bytes]]:
        for start in range(0, len(keys), _FORECAST_CHUNK):
            part = slice(start, min(start + _FORECAST_CHUNK, len(keys)))
            lines = slice(ends[part.start], ends[part.stop])
            lists = candidates(names[lines], types[lines], ranked.part(part))
            for (source_type, source, relation), best in zip(keys[part], lists, strict=True):
                key = encode((source_type, source, relation))
                identity = blake2b(span + key, digest_size=16).hexdigest()
                forecast = Forecast(identity, raw, source, source_type, relation, best, cold)
                while len(value := encode(forecast)) > limits.OUTPUT_BYTES:
                    del best[len(best) // 2 :]
                yield key, value

    return pairs()


def reasons(directory: Directory, calendar: Calendar, events: list["Evidence"]) -> list[Reason]:
    found = []
    for source, relation, target, period, count, weight in events:
        names, types = directory.describe(np.array([source, target]))
        link = names[0], types[0], directory.relation_names[relation], names[1], types[1]
        found.append(Reason(*link, period_of(calendar, period), count, round(weight, _DECIMALS)))
    return found


def answer_records(answers: Iterable[Answer]) -> Records:
    return Records(ANSWERS, [(encode(answer.id), _fitted(answer)) for answer in answers])


def _fitted(answer: Answer) -> bytes:
    if len(value := encode(answer)) <= limits.OUTPUT_BYTES:
        return value
    message = f"the answer is past the limit of {limits.OUTPUT_BYTES} bytes: lower top"
    return encode(Answer(answer.id, error=Problem("too_large", message)))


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
