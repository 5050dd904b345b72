"""The names behind the integer ids, kept in step with the log."""

import zlib
from itertools import repeat
from typing import Any

import numpy as np

from horocast.streams.arrays import Array, grown, objects
from horocast.streams.log.entries import Names


class Directory:
    def __init__(self, searchable: bool) -> None:
        self.names: Array = np.zeros(0, object)  # None in the row of a node that is gone
        self.node_types: Array = np.zeros(0, np.int32)
        self.size = 0
        self.count = 0
        self.types: dict[str, int] = {}
        self.relations: dict[str, int] = {}
        self.type_names: list[str] = []
        self.relation_names: list[str] = []
        # A stage that only writes names out is spared the memory of looking them up.
        self._ids: list[dict[str, int]] | None = [] if searchable else None

    def add(self, names: Names) -> None:
        self.add_labels(names.types, names.relations)
        self.size = max(self.size, int(names.nodes.max(initial=-1)) + 1)
        self.count += len(names.nodes)
        self.names = grown(self.names, self.size)
        self.node_types = grown(self.node_types, self.size)
        self.names[names.nodes] = objects(names.node_names)
        self.node_types[names.nodes] = names.node_types
        if self._ids is not None:
            for kind in set(names.node_types.tolist()):
                nodes = names.nodes[names.node_types == kind]
                self._ids[kind].update(zip(self.names[nodes].tolist(), nodes.tolist(), strict=True))

    def add_labels(self, types: list[str], relations: list[str]) -> None:
        for name in types:
            self.types[name] = len(self.type_names)
            self.type_names.append(name)
            if self._ids is not None:
                self._ids.append({})
        for name in relations:
            self.relations[name] = len(self.relation_names)
            self.relation_names.append(name)

    def rename(self, names: Names) -> None:
        """Give these nodes other names and types, and spell all the labels anew."""
        self.type_names, self.relation_names = list(names.types), list(names.relations)
        self.types = {name: at for at, name in enumerate(names.types)}
        self.relations = {name: at for at, name in enumerate(names.relations)}
        self.release(names.nodes)
        self.add(Names(names.nodes, names.node_types, names.node_names, [], []))

    def release(self, nodes: Array) -> None:
        if self._ids is not None:
            for name, kind in zip(self.names[nodes], self.node_types[nodes].tolist(), strict=True):
                del self._ids[kind][name]
        self.names[nodes] = None
        self.count -= len(nodes)

    def ids(self, kind: int, names: list[str]) -> Array:
        """The ids of these names within one type; -1 where there is none."""
        assert self._ids is not None
        return np.fromiter(map(self._ids[kind].get, names, repeat(-1)), np.int32, len(names))

    def find(self, name: str, type_name: str | None) -> list[int]:
        """The nodes of this name: in one type, or with None in every type."""
        assert self._ids is not None
        tables = self._ids
        if type_name is not None:
            tables = [tables[self.types[type_name]]] if type_name in self.types else []
        return [table[name] for table in tables if name in table]

    def describe(self, nodes: Array) -> tuple[list[str], list[str]]:
        """The nodes' names, and the names of their types."""
        return self.names[nodes].tolist(), objects(self.type_names)[self.node_types[nodes]].tolist()

    def fingerprints(self, nodes: Array) -> Array:
        """A number for each node's name that is the same in every process."""
        names = map(str.encode, self.names[nodes].tolist())
        return np.fromiter(map(zlib.crc32, names), np.int64, len(nodes))

    def live(self) -> Array:
        return np.flatnonzero(self.names[: self.size].astype(bool)).astype(np.int32)

    def export(self) -> dict[str, Any]:
        return {
            "names": self.names[: self.size].tolist(),
            "node_types": self.node_types[: self.size].copy(),
            "types": list(self.type_names),
            "relations": list(self.relation_names),
        }

    def restore(self, state: dict[str, Any]) -> None:
        names = objects(state["names"])
        nodes = np.flatnonzero(names.astype(bool))
        self.size = len(names)
        kinds = state["node_types"][nodes]
        self.add(Names(nodes, kinds, names[nodes].tolist(), state["types"], state["relations"]))
