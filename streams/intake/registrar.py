"""Giving out and freeing integer ids. No other stage does."""

from typing import Any

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array, grown
from horocast.streams.events import limits
from horocast.streams.events.columns import keep, to_numpy
from horocast.streams.intake.rows import Fault
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import Edges, Names

_GONE = np.iinfo(np.int64).max
_FEW = 48  # edges for which a loop is quicker than Arrow
_NONE = np.zeros(0, np.int32)

# The sources and then the targets, the relations, and the new nodes' names and types. Until they
# have ids, the new nodes go by -1, -2 and so on.
_Found = tuple[Array, Array, list[str], list[int]]


class Registrar:
    def __init__(self, max_nodes: int) -> None:
        self.directory = Directory(searchable=True)
        self._max_nodes = max_nodes
        self._clock = 0  # edges so far
        self._seen = np.zeros(0, np.int64)  # by node, on that clock
        self._free: list[int] = []
        self._stalest = np.zeros((2, 0), np.int64)  # nodes, and when each had last been seen

    def has_room(self, edges: int) -> bool:
        """Whether so many edges are within the limits, whatever they are."""
        types, relations = len(self.directory.types), len(self.directory.relations)
        return types + 2 * edges <= limits.TYPES and relations + edges <= limits.RELATIONS

    def past_limits(self, text: pa.RecordBatch) -> dict[int, Fault]:
        """The edges that bring one relation or type too many."""
        faults: dict[int, Fault] = {}
        for what, known, limit, labels in (
            ("relations", self.directory.relations, limits.RELATIONS, text["relation"]),
            ("types", self.directory.types, limits.TYPES, _both_ends(text, "_type")),
        ):
            distinct, codes = _coded(labels)
            unknown = [code for code, label in enumerate(distinct) if label not in known]
            if excess := unknown[limit - len(known) :]:
                fault = Fault("too_many", f"the graph is at its limit of {limit} {what}")
                rows = np.flatnonzero(np.isin(codes, excess)) % len(text)
                faults |= dict.fromkeys(rows.tolist(), fault)
        return faults

    def register(self, text: pa.RecordBatch) -> tuple[Array, Names, Array, Array, Array]:
        """Ids for these edges: the nodes evicted to make room, the new names, and the triples."""
        directory = self.directory
        types, relations = len(directory.type_names), len(directory.relation_names)
        look_up = self._look_up_each if len(text) <= _FEW else self._look_up_distinct
        nodes, relation, new_names, new_kinds = look_up(text)
        born = Names(_NONE, _NONE, new_names, [], [])
        evicted = _NONE
        if new_names:
            new = nodes < 0
            evicted = self._make_room(len(new_names), nodes[~new])
            born.nodes, born.node_types = (
                self._next_ids(len(new_names)),
                np.array(new_kinds, np.int32),
            )
            self.add(born)
            nodes[new] = born.nodes[-1 - nodes[new]]
        born.types, born.relations = (
            directory.type_names[types:],
            directory.relation_names[relations:],
        )
        return evicted, born, nodes[: len(text)], relation, nodes[len(text) :]

    def _look_up_distinct(self, text: pa.RecordBatch) -> _Found:
        relations, relation_codes = _coded(text["relation"])
        types, type_codes = _coded(_both_ends(text, "_type"))
        relation = np.array(self._numbered(relations, types), np.int32)[relation_codes]
        ends = _both_ends(text, "")
        nodes = np.empty(len(ends), np.int32)
        new_names: list[str] = []
        new_kinds: list[int] = []
        for code, kind in enumerate(self.directory.types[label] for label in types):
            rows = type_codes == code
            names, codes = _coded(keep(ends, rows))
            found = self.directory.ids(kind, names)
            new = np.flatnonzero(found < 0)
            found[new] = -1 - len(new_names) - np.arange(len(new))
            nodes[rows] = found[codes]
            new_names += [names[i] for i in new.tolist()]
            new_kinds += [kind] * len(new)
        return nodes, relation, new_names, new_kinds

    def _look_up_each(self, text: pa.RecordBatch) -> _Found:
        source, relations, target, source_type, target_type = (
            text.column(number).to_pylist() for number in range(5)
        )
        relation = np.array(self._numbered(relations, types := source_type + target_type), np.int32)
        new: dict[tuple[str, str], int] = {}
        nodes = [
            (self.directory.find(*end) or [new.setdefault(end, -1 - len(new))])[0]
            for end in zip(source + target, types, strict=True)
        ]
        kinds = [self.directory.types[label] for _, label in new]
        return np.array(nodes, np.int32), relation, [name for name, _ in new], kinds

    def _numbered(self, relations: list[str], types: list[str]) -> list[int]:
        """Number the labels that are new, and return the numbers of the relations."""
        directory = self.directory
        directory.add_labels(
            [label for label in dict.fromkeys(types) if label not in directory.types],
            [label for label in dict.fromkeys(relations) if label not in directory.relations],
        )
        return [directory.relations[label] for label in relations]

    def add(self, names: Names) -> None:
        del self._free[max(len(self._free) - len(names.nodes), 0) :]
        self.directory.add(names)
        self._seen = grown(self._seen, self.directory.size)

    def touch(self, edges: Edges) -> None:
        stamps = np.arange(self._clock + 1, self._clock + 1 + len(edges.source))
        self._clock += len(stamps)
        self._seen[edges.source] = stamps
        np.maximum.at(self._seen, edges.target, stamps)

    def release(self, nodes: Array) -> None:
        self.directory.release(nodes)
        self._seen[nodes] = _GONE
        self._free += nodes.tolist()

    def triples(self, text: pa.RecordBatch) -> Array:
        """The ids of these edges, as three rows, less those with a part that was never seen."""
        directory, found = self.directory, []
        for row in text.to_pylist():
            source = directory.find(row["source"], row["source_type"])
            target = directory.find(row["target"], row["target_type"])
            if source and target and row["relation"] in directory.relations:
                found.append((source[0], directory.relations[row["relation"]], target[0]))
        return np.array(found, np.int32).reshape(-1, 3).T

    def _next_ids(self, count: int) -> Array:
        reused = self._free[max(len(self._free) - count, 0) :]
        size = self.directory.size
        return np.array([*reused, *range(size, size + count - len(reused))], np.int32)

    def _make_room(self, count: int, in_use: Array) -> Array:
        excess = self.directory.count + count - self._max_nodes
        if excess <= 0:
            return _NONE
        # A release costs the later stages a pass over their state, so make room for a while.
        excess = max(excess, self._max_nodes // 1000)
        self._seen[in_use] = self._clock + 1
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


def _both_ends(text: pa.RecordBatch, suffix: str) -> pa.Array:
    return pa.concat_arrays([text["source" + suffix], text["target" + suffix]])


def _coded(labels: pa.Array) -> tuple[list[str], Array]:
    """The distinct labels in the order that they came, and each row's place among them."""
    coded = labels.dictionary_encode()
    return coded.dictionary.to_pylist(), to_numpy(coded.indices)
