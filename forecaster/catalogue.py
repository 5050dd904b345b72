"""Which nodes may be offered for which relation, as of the last boundary."""

import numpy as np

from horocast.forecaster.model import Flags, Ids, Longs, Snapshot, State
from horocast.forecaster.tables import distinct, grown


class Catalogue:
    def __init__(self) -> None:
        self.types = np.full(1, -1, np.int32)  # -1: not a candidate
        self.allowed = np.zeros((0, 0), bool)  # [directed relation, type of its targets]
        self.population = np.zeros(0, np.int64)  # by type
        self.assigned = self.types.copy()  # the same, with the open period's new nodes
        self._arrivals = [np.zeros(0, np.int32)]

    def add(self, nodes: Ids, types: Ids) -> None:
        self.assigned = grown(self.assigned, nodes.max(initial=0) + 1, -1)
        self.assigned[nodes] = types
        self._arrivals.append(nodes)

    def release(self, nodes: Ids) -> None:
        self.assigned[nodes[nodes < len(self.assigned)]] = -1
        nodes = nodes[self.knows(nodes)]
        np.subtract.at(self.population, self.types[nodes], 1)
        self.types[nodes] = -1

    def arrivals(self) -> Ids:
        nodes = distinct(np.concatenate(self._arrivals))
        return nodes[(self.assigned[nodes] >= 0) & ~self.knows(nodes)]

    def admit(self, nodes: Ids, snapshot: Snapshot, relations: int) -> None:
        """Make the arrivals candidates, and note the types at each end of the snapshot's edges."""
        types = self.assigned[nodes]
        self._arrivals = [nodes[:0]]
        self.types = grown(self.types, len(self.assigned), -1)
        self.types[nodes] = types
        self.population = grown(self.population, types.max(initial=0) + 1)
        np.add.at(self.population, types, 1)
        missing = np.subtract((2 * relations, len(self.population)), self.allowed.shape)
        if missing.any():
            self.allowed = np.pad(self.allowed, [(0, missing[0]), (0, missing[1])])
        self.allowed[2 * snapshot.relation, self.types[snapshot.target]] = True
        self.allowed[2 * snapshot.relation + 1, self.types[snapshot.source]] = True

    def knows(self, nodes: Ids) -> Flags:
        inside = (nodes >= 0) & (nodes < len(self.types))
        known: Flags = inside & (self.types[np.where(inside, nodes, 0)] >= 0)
        return known

    def knows_relation(self, directed: Ids) -> Flags:
        return (directed >= 0) & (directed < len(self.allowed))

    def offers(self, directed: Ids, nodes: Ids) -> Flags:
        offered = self.knows(nodes) & self.knows_relation(directed)
        offered[offered] = self.allowed[directed[offered], self.types[nodes[offered]]]
        return offered

    def choices(self, directed: Ids) -> Longs:
        """How many nodes may be offered for each of these known relations."""
        return self.allowed[directed] @ self.population

    def export(self) -> State:
        arrivals = self.arrivals()
        return {
            "types": self.types[: np.flatnonzero(self.types >= 0).max(initial=0) + 1].copy(),
            "allowed": self.allowed.astype(np.uint8),
            "population": self.population.copy(),
            "arrivals": np.stack([arrivals, self.assigned[arrivals]]),
        }

    def restore(self, state: State) -> None:
        self.types, self.population = state["types"].copy(), state["population"].copy()
        self.allowed, self.assigned = state["allowed"].astype(bool), self.types.copy()
        self.add(*state["arrivals"].copy())
