"""Which nodes may be offered for which relation: now, and as of the last boundary."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from horocast.forecaster.arrays import Flags, Ids, Longs, State, grown
from horocast.forecaster.compiled import FlagMatrix, LongMatrix, inline, inner, kernel, record

ENTRY = np.dtype(
    [
        ("type", np.int32),
        ("previous", np.int32),  # the node of its type that came before it, or -1
        ("arrival", np.int64),  # counts the nodes from 1; 0 until the node's first event
    ]
)
Entries = Annotated[Any, record(ENTRY)[::1]]
# How a node stands to another, for a relation: linked by it, met under another, or neither.
LINKED, MET, STRANGER, STANDINGS = range(4)
# A relation is taken never to have a standing that so few of at least so many events had.
RARE, ENOUGH = 0.001, 100


class Offer(NamedTuple):
    nodes: Entries
    allowed: FlagMatrix  # [directed relation, type of its targets]
    loops: Flags  # by directed relation: whether a node has been its own target
    # By directed relation: the events of returning sources, by how their targets stood to them.
    standings: LongMatrix
    newest: Ids  # by type
    population: Longs  # by type
    arrivals: Longs  # [1]


@inline
def is_known(offer: Offer, node: int) -> bool:
    return 0 <= node < len(offer.nodes) and 0 < offer.nodes[node].arrival <= offer.arrivals[0]


@inline
def may_offer(offer: Offer, node: int, directed: int, other: int) -> bool:
    if not is_known(offer, other) or (other == node and not offer.loops[directed]):
        return False
    return offer.allowed[directed, offer.nodes[other].type]


@inner
def never_happens(offer: Offer, directed: int, standing: int) -> bool:
    counts = offer.standings[directed]
    events = counts[LINKED] + counts[MET] + counts[STRANGER]
    return standing != STRANGER and events >= ENOUGH and counts[standing] < RARE * events


@inner
def count_choices(offer: Offer, node: int, directed: int) -> int:
    choices = 0
    for kind in range(len(offer.population)):
        choices += offer.population[kind] * offer.allowed[directed, kind]
    if is_known(offer, node) and not offer.loops[directed]:
        choices -= offer.allowed[directed, offer.nodes[node].type]
    return choices


@inner
def admit(offer: Offer, node: int, directed: int, other: int) -> None:
    """Note that `other` has been the target of this directed relation."""
    entry = offer.nodes[other]
    if not entry.arrival:
        offer.arrivals[0] += 1
        entry.arrival, entry.previous = offer.arrivals[0], offer.newest[entry.type]
        offer.newest[entry.type] = other
        offer.population[entry.type] += 1
    offer.allowed[directed, entry.type] = True
    offer.loops[directed] |= node == other


@kernel
def _skip_released(live: Offer, settled: Offer) -> None:
    for kind in range(len(live.newest)):
        node, later = live.newest[kind], -1
        live.newest[kind] = settled.newest[kind] = -1
        while node >= 0:
            entry = live.nodes[node]
            previous = entry.previous
            if entry.arrival:
                if later < 0:
                    live.newest[kind] = node
                else:
                    live.nodes[later].previous = node
                if settled.newest[kind] < 0 and is_known(settled, node):
                    settled.newest[kind] = node
                later, entry.previous = node, -1
            node = previous


class Catalogue:
    def __init__(self) -> None:
        tables = np.zeros((0, 0), bool), np.zeros(0, bool), np.zeros((0, STANDINGS), np.int64)
        counts = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(1, np.int64)
        self.live = self.settled = Offer(np.zeros(0, ENTRY), *tables, *counts)
        self.size = 0  # one more than the highest id
        self.settle()

    def add(self, nodes: Ids, types: Ids) -> None:
        self.size = max(self.size, int(nodes.max(initial=-1)) + 1)
        self._resize(0, int(types.max(initial=-1)) + 1)
        self.live.nodes["type"][nodes] = types

    def add_relations(self, relations: int) -> None:
        self._resize(2 * relations, 0)

    def _resize(self, directed: int, types: int) -> None:
        have = self.live.allowed.shape
        more = max(directed - have[0], 0), max(types - have[1], 0)
        if not any(more) and self.size <= len(self.live.nodes):
            return
        nodes = grown(self.live.nodes, self.size)
        self.live, self.settled = (
            Offer(
                nodes,
                np.pad(offer.allowed, [(0, more[0]), (0, more[1])]),
                np.pad(offer.loops, (0, more[0])),
                np.pad(offer.standings, [(0, more[0]), (0, 0)]),
                np.pad(offer.newest, (0, more[1]), constant_values=-1),
                np.pad(offer.population, (0, more[1])),
                offer.arrivals,
            )
            for offer in (self.live, self.settled)
        )

    def release(self, nodes: Ids) -> None:
        for offer in (self.live, self.settled):
            np.subtract.at(offer.population, offer.nodes["type"][nodes[knows(offer, nodes)]], 1)
        self.live.nodes["arrival"][nodes] = 0
        _skip_released(self.live, self.settled)

    def settle(self) -> None:
        self.settled = Offer(self.live.nodes, *(table.copy() for table in self.live[1:]))  # type: ignore[arg-type]

    def export(self) -> State:
        state = {"nodes": self.live.nodes[: self.size].copy()}
        for name, offer in (("live", self.live), ("settled", self.settled)):
            state |= {f"{name}_{key}": getattr(offer, key).copy() for key in Offer._fields[1:]}
        return state

    def restore(self, state: State) -> None:
        nodes, self.size = state["nodes"].astype(ENTRY), len(state["nodes"])
        self.live, self.settled = (
            Offer(nodes, *(state[f"{name}_{key}"].copy() for key in Offer._fields[1:]))
            for name in ("live", "settled")
        )


def knows(offer: Offer, nodes: Ids) -> Flags:
    known: Flags = (nodes >= 0) & (nodes < len(offer.nodes))
    arrival = offer.nodes["arrival"][nodes[known]]
    known[known] = (arrival > 0) & (arrival <= offer.arrivals[0])
    return known
