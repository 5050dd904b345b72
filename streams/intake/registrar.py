"""Giving out and freeing integer ids. No other stage does."""

from typing import Any

import numpy as np

from streams import limits
from streams.arrays import Array, grown
from streams.directory import Directory
from streams.intake.rows import RELATION, SOURCE, SOURCE_TYPE, TARGET, TARGET_TYPE, Fault
from streams.log import Edges, Names

_GONE = np.iinfo(np.int64).max


class Registrar:
    def __init__(self, max_nodes: int) -> None:
        self.directory = Directory(searchable=True)
        self._max_nodes = max_nodes
        self._clock = 0  # edges so far
        self._seen = np.zeros(0, np.int64)  # by node, on that clock
        self._free: list[int] = []
        self._stalest = np.zeros((2, 0), np.int64)  # nodes, and when each had last been seen

    def past_limits(self, text: Array) -> dict[int, Fault]:
        """The edges that bring one relation or type too many."""
        faults = {}
        for what, known, limit, columns in (
            ("relations", self.directory.relations, limits.RELATIONS, [RELATION]),
            ("types", self.directory.types, limits.TYPES, [SOURCE_TYPE, TARGET_TYPE]),
        ):
            labels = text[:, columns].ravel().tolist()
            if excess := set(_unknown(labels, known)[limit - len(known) :]):
                fault = Fault("too_many", f"the graph is at its limit of {limit} {what}")
                faults |= {i // len(columns): fault for i, x in enumerate(labels) if x in excess}
        return faults

    def register(self, text: Array) -> tuple[Array, Names, Array, Array, Array]:
        """Ids for these edges: the nodes evicted to make room, the new names, and the triples."""
        directory = self.directory
        relations = text[:, RELATION].tolist()
        types = text[:, SOURCE_TYPE].tolist() + text[:, TARGET_TYPE].tolist()
        new_types = _unknown(types, directory.types)
        new_relations = _unknown(relations, directory.relations)
        directory.add_labels(new_types, new_relations)

        names = np.concatenate([text[:, SOURCE], text[:, TARGET]])
        kinds = _numbers(types, directory.types)
        nodes = np.empty(len(names), np.int32)
        new_names: list[str] = []
        new_kinds: list[int] = []
        for kind in np.flatnonzero(np.bincount(kinds)).tolist():
            rows = np.flatnonzero(kinds == kind)
            nodes[rows] = found = directory.ids(kind, names[rows].tolist())
            rows = rows[found < 0]
            strangers = names[rows].tolist()
            # Until they have ids, the new nodes go by -1, -2 and so on.
            order = {x: -i for i, x in enumerate(dict.fromkeys(strangers), len(new_names) + 1)}
            nodes[rows] = _numbers(strangers, order)
            new_names += order
            new_kinds += [kind] * len(order)

        evicted = self._make_room(len(new_names), keep=nodes[nodes >= 0])
        born = Names(
            self._next_ids(len(new_names)), np.array(new_kinds, np.int32), new_names, [], []
        )
        self.add(born)
        born.types, born.relations = new_types, new_relations
        nodes[nodes < 0] = born.nodes[-1 - nodes[nodes < 0]]
        source, target = nodes.reshape(2, -1)
        return evicted, born, source, _numbers(relations, directory.relations), target

    def add(self, names: Names) -> None:
        del self._free[max(len(self._free) - len(names.nodes), 0) :]
        self.directory.add(names)
        self._seen = grown(self._seen, self.directory.size)

    def touch(self, edges: Edges) -> None:
        stamps = np.arange(1, len(edges.source) + 1) + self._clock
        self._clock += len(stamps)
        self._seen[edges.source] = stamps
        self._seen[edges.target] = np.maximum(self._seen[edges.target], stamps)

    def release(self, nodes: Array) -> None:
        self.directory.release(nodes)
        self._seen[nodes] = _GONE
        self._free += nodes.tolist()

    def triples(self, text: Array) -> Array:
        """The ids of these edges, as three rows, less those with a part that was never seen."""
        directory, found = self.directory, []
        for row in text:
            source = directory.find(row[SOURCE], row[SOURCE_TYPE])
            target = directory.find(row[TARGET], row[TARGET_TYPE])
            if source and target and row[RELATION] in directory.relations:
                found.append((source[0], directory.relations[row[RELATION]], target[0]))
        return np.array(found, np.int32).reshape(-1, 3).T

    def _next_ids(self, count: int) -> Array:
        reused = self._free[max(len(self._free) - count, 0) :]
        size = self.directory.size
        return np.array([*reused, *range(size, size + count - len(reused))], np.int32)

    def _make_room(self, count: int, keep: Array) -> Array:
        excess = self.directory.count + count - self._max_nodes
        if excess <= 0:
            return np.zeros(0, np.int32)
        self._seen[keep] = self._clock + 1
        # The ranking lasts for many batches: a node seen since then simply drops out of it.
        stalest = self._stalest[:, self._seen[self._stalest[0]] == self._stalest[1]]
        if stalest.shape[1] < excess:
            seen = self._seen[: self.directory.size]
            nodes = np.flatnonzero(seen <= self._clock)
            nodes = nodes[np.argsort(seen[nodes], kind="stable")[: excess + len(nodes) // 32]]
            stalest = np.stack([nodes, seen[nodes]])
        evicted, self._stalest = stalest[0, :excess].astype(np.int32), stalest[:, excess:]
        self.release(evicted)
        return evicted

    def export(self) -> dict[str, Any]:
        return {
            "directory": self.directory.export(),
            "clock": self._clock,
            "seen": self._seen[: self.directory.size].copy(),
            "free": np.array(self._free, np.int32),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.directory.restore(state["directory"])
        self._clock, self._seen, self._free = state["clock"], state["seen"], state["free"].tolist()


def _unknown(labels: list[str], known: dict[str, int]) -> list[str]:
    """The labels that have no number yet, in the order that they came."""
    if known.keys() >= set(labels):
        return []
    return [label for label in dict.fromkeys(labels) if label not in known]


def _numbers(labels: list[str], known: dict[str, int]) -> Array:
    return np.fromiter(map(known.__getitem__, labels), np.int32, len(labels))
