"""The window of recent event ids: dropping repeats, and finding the edge that a delete means.

It is a ring of slots with two hash chains through it, newest first. A link to a slot that the
ring has overwritten ends its chain, so nothing is ever removed.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from horocast.streams.arrays import Array, grown
from horocast.streams.events.columns import to_numpy
from horocast.streams.intake.rows import ADD, DELETE, TEXT_FIELDS, UPDATE, Rows
from horocast.streams.log.entries import Edges

# A mark is one record's fingerprints. `pair` and `relation` are 0 where a delete leaves them out.
_MARK = np.dtype(
    [("id", "u8"), ("edge", "u8"), ("pair", "u4"), ("relation", "u4"), ("op", "i4"), ("row", "i4")]
)
_SLOT = np.dtype(
    [
        *[("id", "u8"), ("edge", "u8"), ("pair", "u4"), ("relation", "u4"), ("op", "i4")],
        *[("source", "i4"), ("kind", "i4"), ("target", "i4"), ("time", "f8")],
        *[("same_id", "i8"), ("same_edge", "i8")],
    ]
)
FRESH, REPEAT, UNKNOWN = 0, 1, 2


class Sifted(NamedTuple):
    marks: Array
    verdict: Array  # for each mark
    stored: Array  # the position given to each mark, or 0
    retracted: Array  # positions


def marks_of(rows: Rows) -> Array | None:
    """The fingerprints of the rows that have an id, as bytes that can travel in the log."""
    index = np.flatnonzero(rows.facts["has_id"])
    if not len(index):
        return None
    text = rows.where(rows.facts["has_id"]).text
    parts = {name: _hashes(text[name]) for name in TEXT_FIELDS}
    marks = np.zeros(len(index), _MARK)
    marks["id"], marks["edge"] = parts["id"], _combined(*parts.values())
    marks["pair"] = _combined(parts["source"], parts["target"]) >> np.uint64(32)
    marks["relation"] = parts["relation"] >> np.uint64(32)
    marks["op"], marks["row"] = rows.facts["op"][index], index
    return marks.view(np.uint8)


class IdWindow:
    def __init__(self, window: int, batch: int) -> None:
        self.count = 0  # positions run from 1 to this
        self._window = window
        # The spare slots keep what a batch retracts readable until that batch is done.
        self._slots = np.zeros(window + batch, _SLOT)
        self._heads = np.zeros((2, 1 << (window // 2).bit_length()), np.int64)
        self._released = np.zeros(0, np.int64)  # by node: slots up to here meant another node
        self._weights: Array | None = None  # by slot, from the first weight on

    @property
    def size(self) -> int:
        return min(self.count, len(self._slots))

    def sift(self, marks: Array) -> Sifted:
        marks = marks.view(_MARK)
        verdict, stored, retracted, self.count = _sift(
            self._slots, self._heads, self._window, self.count, marks
        )
        return Sifted(marks, verdict, stored, np.array(retracted[1:], np.int64))

    def fill(self, sifted: Sifted, edges: Edges, weights: Array | None) -> None:
        """Record which edge each new slot stands for. `row` must by now index `edges`."""
        adds = (sifted.stored > 0) & np.isin(sifted.marks["op"], (ADD, UPDATE))
        at, rows = (sifted.stored[adds] - 1) % len(self._slots), sifted.marks["row"][adds]
        for name, column in zip(("source", "kind", "target", "time"), edges, strict=False):
            self._slots[name][at] = column[rows]
        if weights is not None and self._weights is None:
            self._weights = np.full(len(self._slots), np.nan)
        if self._weights is not None:
            self._weights[at] = np.nan if weights is None else weights[rows]

    def edges(self, positions: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The edges in these slots with their weights, less those whose nodes have gone since."""
        slots = self._slots[(positions - 1) % len(self._slots)]
        ends = np.stack([slots["source"], slots["target"]])
        self._released = grown(self._released, int(ends.max(initial=0)) + 1)
        standing = positions > self._released[ends].max(axis=0)
        slots, at = slots[standing], (positions[standing] - 1) % len(self._slots)
        weights = np.full(len(at), np.nan) if self._weights is None else self._weights[at]
        return slots["source"], slots["kind"], slots["target"], slots["time"], weights

    def release(self, nodes: Array, position: int) -> None:
        if position:
            self._released = grown(self._released, int(nodes.max()) + 1)
            self._released[nodes] = position

    def export(self) -> dict[str, Any]:
        slots = self._slots[: self.size].view(np.uint8).copy()
        state = {"count": self.count, "slots": slots, "released": self._released.copy()}
        return state | {"weights": None if self._weights is None else self._weights.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self._released = state["count"], state["released"]
        self._weights = state.get("weights")
        self._slots.view(np.uint8)[: len(state["slots"])] = state["slots"]
        positions = np.arange(self.count - self.size + 1, self.count + 1)
        buckets = np.uint64(self._heads.shape[1] - 1)
        for heads, name in zip(self._heads, ("id", "edge"), strict=True):
            keys = self._slots[name][(positions - 1) % len(self._slots)]
            np.maximum.at(heads, (keys & buckets).astype(np.int64), positions)


def _combined(*parts: Array) -> Array:
    return reduce(lambda so_far, part: so_far * np.uint64(0xD1342543DE82EF95) + part, parts)


def _hashes(column: pa.Array) -> Array:
    _, offsets, data = column.buffers()
    # Copies, so that numba sees one kind of array whether or not Arrow's memory is writable.
    starts = np.frombuffer(offsets, np.int32)[column.offset :][: len(column) + 1].copy()
    text = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]].copy()
    hashes: Array = _hash(starts - starts[0], text) * to_numpy(column.is_valid())
    return hashes


@njit(cache=True, nogil=True)
def _hash(offsets: Array, data: Array) -> Array:
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        h = np.uint64(0)
        for j in range(offsets[i], offsets[i + 1]):
            h = (h + np.uint64(data[j]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            h ^= h >> np.uint64(29)
        hashes[i] = h
    return hashes


@njit(cache=True, nogil=True)
def _sift(
    slots: Array, heads: Array, window: int, count: int, marks: Array
) -> tuple[Array, Array, Any, int]:
    size, buckets = len(slots), np.uint64(heads.shape[1] - 1)
    verdict = np.zeros(len(marks), np.int8)
    stored = np.zeros(len(marks), np.int64)
    retracted = [0]
    for i in range(len(marks)):
        mark = marks[i]
        oldest = max(count - window, 0)
        op = ADD if mark["op"] == UPDATE else mark["op"]
        same = heads[1, mark["edge"] & buckets]
        while same > oldest and slots[(same - 1) % size]["edge"] != mark["edge"]:
            same = slots[(same - 1) % size]["same_edge"]
        known = same > oldest
        if known and slots[(same - 1) % size]["op"] == op:
            verdict[i] = REPEAT
        elif known and op == DELETE and slots[(same - 1) % size]["op"] == ADD:
            slots[(same - 1) % size]["op"] = DELETE
            retracted.append(same)
        elif op == DELETE or mark["op"] == UPDATE:
            found, before = False, len(retracted)
            at = heads[0, mark["id"] & buckets]
            while at > oldest:
                slot = slots[(at - 1) % size]
                if slot["id"] == mark["id"] and (
                    op == ADD
                    or (
                        (mark["pair"] == 0 or mark["pair"] == slot["pair"])
                        and (mark["relation"] == 0 or mark["relation"] == slot["relation"])
                    )
                ):
                    found = True
                    if slot["op"] == ADD:
                        slot["op"] = DELETE
                        retracted.append(at)
                at = slot["same_id"]
            if op == DELETE and len(retracted) == before:
                # Until the window has moved, an id that it lacks was never learned.
                verdict[i] = REPEAT if found else UNKNOWN if oldest else FRESH
        if op != DELETE and verdict[i] == FRESH:
            count += 1
            slot = slots[(count - 1) % size]
            slot["id"], slot["edge"], slot["op"] = mark["id"], mark["edge"], op
            slot["pair"], slot["relation"] = mark["pair"], mark["relation"]
            slot["same_id"] = heads[0, mark["id"] & buckets]
            slot["same_edge"] = heads[1, mark["edge"] & buckets]
            heads[0, mark["id"] & buckets] = heads[1, mark["edge"] & buckets] = count
            stored[i] = count
    return verdict, stored, retracted, count
