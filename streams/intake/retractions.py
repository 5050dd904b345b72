"""Which events a retraction takes back. The rule is written here alone.

A retraction names some fields. It takes back the events that came before it in its partition and
have the same values there. Values are compared by their 64-bit hashes.
"""

import numpy as np
import pyarrow as pa
from numba import njit

from horocast.streams.arrays import Array
from horocast.streams.events.columns import to_numpy
from horocast.streams.intake.rows import DELETE, FORGET, TEXT_FIELDS, TRUNCATE, Rows

FIELDS = (*TEXT_FIELDS, "scope")
SOURCE, RELATION, TARGET, SOURCE_TYPE, TARGET_TYPE, ID, SCOPE = (1 << n for n in range(7))
TRIPLE = SOURCE | RELATION | TARGET | SOURCE_TYPE | TARGET_TYPE

_MIX = np.uint64(0xD1342543DE82EF95)
_ENDS_SWAPPED = [2, 1, 0, 4, 3, 5, 6]  # places in FIELDS

# The fields that each kind of retraction must give, and those by which it may narrow itself.
_SWEEP = TRIPLE, 0
_BY_ID = ID | SCOPE, SOURCE | RELATION | TARGET
_FORGET = SOURCE, SOURCE_TYPE
_TRUNCATE = SCOPE, 0


def is_sweep(rows: Rows) -> Array:
    """Deletes with no id, which take every edge of their triple."""
    sweeps: Array = (rows.facts["op"] == DELETE) & ~rows.facts["has_id"]
    return sweeps


class Fingerprints:
    """The hashes of some rows' fields, and the fields that each retraction among them names."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._hashes = np.zeros((len(FIELDS), len(rows)), np.uint64)  # 0 for null
        for column, hashes in zip(rows.text.columns, self._hashes, strict=False):
            _hash_column(column, hashes)
        self._hashes[-1] = rows.facts["scope"]

    def of(self, fields: int) -> Array:
        """One hash of these fields, for each row."""
        hashes: Array = _combine(self._hashes, fields)
        return hashes

    def named(self) -> Array:
        """The fields that each row names as a retraction, or 0."""
        op, has_id = self._rows.facts["op"], self._rows.facts["has_id"]
        given = (1 << np.arange(len(FIELDS))) @ (self._hashes != 0)
        named = np.zeros(len(op), np.int64)
        for kind, (needed, optional) in (
            (is_sweep(self._rows), _SWEEP),
            ((op == DELETE) & has_id, _BY_ID),
            (op == FORGET, _FORGET),
            (op == TRUNCATE, _TRUNCATE),
        ):
            named[kind] = needed | given[kind] & optional
        return named

    def retraction_keys(self, named: Array) -> Array:
        """Each row's key as a retraction of the fields that it names, or 0."""
        keys = np.zeros(len(named), np.uint64)
        for fields in kinds_in(named):
            keys[named == fields] = _keys(self._hashes[:, named == fields], fields)
        return keys

    def event_keys(self, kinds: list[int]) -> Array:
        """The keys under which retractions of these kinds take each row back: a column a row."""
        keys = []
        for fields in kinds:
            keys.append(_keys(self._hashes, fields))
            if fields & ~_FORGET[1] == _FORGET[0]:  # a node is forgotten at either end
                keys.append(_keys(self._hashes[_ENDS_SWAPPED], fields))
        matrix: Array = np.array(keys, np.uint64).reshape(len(keys), len(self._rows))
        matrix[:, ~self._rows.adds()] = 0
        return matrix


def kinds_in(named: Array) -> list[int]:
    kinds: list[int] = np.unique(named[named > 0]).tolist()
    return kinds


def greatest_before(keys: Array, values: Array, event_keys: Array) -> Array:
    """For each event, the greatest value among the earlier retractions that match it, or -inf.

    `keys` and `values` may start with more retractions, which precede all the events.
    """
    arrays = map(np.ascontiguousarray, (keys, values.astype(np.float64), event_keys))
    found: Array = _greatest_before(*arrays)
    return found


def _keys(hashes: Array, fields: int) -> Array:
    keys: Array = _combine(np.ascontiguousarray(hashes), fields) * _MIX + np.uint64(fields)
    return keys


def _hash_column(column: pa.Array, hashes: Array) -> None:
    if (nulls := column.null_count) == len(column):
        return
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    text = np.frombuffer(data or b"", np.uint8)
    # So that numba sees one kind of array, whether or not Arrow's memory is writable.
    starts.flags.writeable = text.flags.writeable = False
    _hash(starts, text, hashes)
    if nulls:
        hashes *= to_numpy(column.is_valid())


@njit(cache=True, nogil=True)
def _hash(offsets: Array, data: Array, hashes: Array) -> None:
    for i in range(len(hashes)):
        h = np.uint64(0)
        for j in range(offsets[i], offsets[i + 1]):
            h = (h + np.uint64(data[j]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            h ^= h >> np.uint64(29)
        hashes[i] = h


@njit(cache=True, nogil=True)
def _combine(hashes: Array, fields: int) -> Array:
    combined = np.zeros(hashes.shape[1], np.uint64)
    for field in range(len(hashes)):
        if fields >> field & 1:
            for i in range(len(combined)):
                combined[i] = combined[i] * _MIX + hashes[field, i]
    return combined


@njit(cache=True, nogil=True)
def _greatest_before(keys: Array, values: Array, event_keys: Array) -> Array:
    greatest = {np.uint64(0): -np.inf}
    earlier = len(keys) - event_keys.shape[1]
    found = np.full(event_keys.shape[1], -np.inf)
    for i in range(len(keys)):
        if keys[i]:
            greatest[keys[i]] = max(values[i], greatest.get(keys[i], -np.inf))
        elif i >= earlier:
            for kind in range(len(event_keys)):
                value = greatest.get(event_keys[kind, i - earlier], -np.inf)
                found[i - earlier] = max(found[i - earlier], value)
    return found
