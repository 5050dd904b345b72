"""The window of recent event ids: dropping repeats, and finding the edges that a delete means."""

from typing import Any, NamedTuple

import numpy as np

from horocast.streams.arrays import Array, grown
from horocast.streams.intake import id_chains
from horocast.streams.intake.id_chains import SWEEP
from horocast.streams.intake.retractions import (
    ID,
    RELATION,
    SOURCE,
    TARGET,
    TRIPLE,
    Fingerprints,
    is_sweep,
)
from horocast.streams.intake.rows import ADD, FORGET, OFFSET_BITS, TRUNCATE, UPDATE, Rows
from horocast.streams.log.entries import Edges, Merged

# `pair` and `relation` are 0 where a delete leaves them out. `order` is a partition and an offset.
_HASHES = [("id", "u8"), ("edge", "u8"), ("pair", "u4"), ("relation", "u4"), ("scope", "u4")]
_MARK = np.dtype([*_HASHES, ("row", "i4"), ("order", "i8"), ("op", "i1")])
_STORED = [*_HASHES, ("source", "i4"), ("order", "i8"), ("time", "f8"), ("target", "i4")]
_STORED += [("kind", "i2"), ("op", "i2")]
_SLOT = np.dtype([*_STORED, ("same_id", "i4"), ("same_edge", "i4")])  # one cache line
_UPPER_HALF = np.uint64(32)


class Marks(NamedTuple):
    """What the window needs of the rows that concern it. It travels in the log, for restarts."""

    hashes: Array
    weights: Array | None


class Checked(NamedTuple):
    marks: Array
    verdict: Array  # for each mark
    stored: Array  # the position given to each mark, or 0
    retracted: Array  # positions


class IdWindow:
    def __init__(self, window: int, batch: int) -> None:
        self.count = 0  # positions run from 1 to this
        self._window = window
        # The spare slots keep what a batch retracts readable until that batch is done.
        self._slots = np.zeros(window + batch, _SLOT)
        self._weights = np.zeros(0)  # by slot, from the first weight on
        self._heads = np.zeros((2, 1 << (window // 2).bit_length()), np.int64)
        self._released = np.zeros(0, np.int64)  # by node: slots up to here meant another node

    @property
    def size(self) -> int:
        return min(self.count, len(self._slots))

    @property
    def complete(self) -> bool:
        """Whether it still has every id that it was given."""
        return self.count <= self._window

    def marks_of(self, rows: Rows) -> Marks | None:
        facts = rows.facts
        concerns = facts["has_id"]
        if not (plain := rows.only_adds()) and (self.count or concerns.any()):
            concerns = concerns & (facts["op"] != FORGET)
            concerns |= is_sweep(rows) | (facts["op"] == TRUNCATE)
        if not len(index := concerns.nonzero()[0]):
            return None
        rows = rows.where(concerns)
        facts, hashes = rows.facts, Fingerprints(rows)
        marks = np.empty(len(index), _MARK)
        marks["id"], marks["edge"] = hashes.of(ID), hashes.of(TRIPLE | ID)
        marks["pair"] = hashes.of(SOURCE | TARGET) >> _UPPER_HALF
        marks["relation"] = hashes.of(RELATION) >> _UPPER_HALF
        marks["order"] = facts["partition"].astype(np.int64) << OFFSET_BITS | facts["offset"]
        marks["op"] = ADD if plain else np.where(is_sweep(rows), SWEEP, facts["op"])
        marks["scope"], marks["row"] = facts["scope"], index
        return Marks(marks, if_any(facts["weight"]))

    def check(self, marks: Array, weights: Array | None) -> Checked:
        """Store the new ids, and apply the retractions to those that are there."""
        if weights is not None and not len(self._weights):
            self._weights = np.zeros(len(self._slots))
            self._weights[: self.size] = np.nan
        if weights is None:
            weights = np.full(len(marks) if len(self._weights) else 0, np.nan)
        verdict, stored, retracted, self.count = id_chains.check(
            self._slots, self._weights, self._heads, self._window, self.count, marks, weights
        )
        return Checked(marks, verdict, stored, np.array(retracted[1:], np.int64))

    def fill(self, checked: Checked, edges: Edges) -> None:
        """Record which edge each new slot stands for. `row` must by now index `edges`."""
        op = checked.marks["op"]
        adds = (checked.stored > 0) & ((op == ADD) | (op == UPDATE))
        at, rows = (checked.stored[adds] - 1) % len(self._slots), checked.marks["row"][adds]
        for name, column in zip(("source", "kind", "target", "time"), edges, strict=False):
            self._slots[name][at] = column[rows]

    def edges(self, positions: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The edges in these slots with their weights, less those whose nodes have gone since."""
        at = self._with_nodes(positions)
        slots = self._slots.take(at)
        weights = self._weights[at] if len(self._weights) else np.full(len(at), np.nan)
        relation = slots["kind"].astype(np.int32)
        return slots["source"], relation, slots["target"], slots["time"], weights

    def merge(self, merged: Merged) -> None:
        """Make each slot stand for its edge as it is after this merge."""
        at = self._with_nodes(np.arange(self.count - self.size + 1, self.count + 1))
        columns = [self._slots[name] for name in ("source", "kind", "target")]
        for column, moved in zip(columns, merged.apply(*(c[at] for c in columns)), strict=True):
            column[at] = moved

    def _with_nodes(self, positions: Array) -> Array:
        """The slots at these positions, less those whose nodes have gone since."""
        at = (positions - 1) % len(self._slots)
        ends = np.stack([self._slots["source"][at], self._slots["target"][at]])
        self._released = grown(self._released, int(ends.max(initial=0)) + 1)
        kept: Array = at[positions > self._released[ends].max(axis=0)]
        return kept

    def release(self, nodes: Array, position: int) -> None:
        if position:
            self._released = grown(self._released, int(nodes.max()) + 1)
            self._released[nodes] = position

    def export(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "slots": {name: self._slots[name][: self.size].copy() for name, _ in _STORED},
            "weights": self._weights[: self.size].copy(),
            "released": self._released.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self._released = state["count"], state["released"]
        for name, column in state["slots"].items():
            self._slots[name][: self.size] = column
        if len(state["weights"]):
            self._weights = np.zeros(len(self._slots))
            self._weights[: self.size] = state["weights"]
        id_chains.link(self._slots, self._heads, self.count - self.size + 1, self.count + 1)


def if_any(weights: Array) -> Array | None:
    """A column of weights for the log, which leaves out one that has none."""
    return weights.copy() if np.count_nonzero(weights == weights) else None
