"""A period's edges as the questions that they answer."""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.model import Ids, Longs, Snapshot


class Answers(NamedTuple):
    """Distinct queries, and their true answers sorted by query and then by node."""

    nodes: Ids  # [queries]
    directed: Ids  # [queries]
    query: Longs  # [answers]
    answer: Ids  # [answers]
    events: Ids  # [answers]

    @classmethod
    def of(cls, nodes: Ids, directed: Ids, answer: Ids, events: Ids) -> "Answers":
        keys, query = np.unique(pack(nodes, directed), return_inverse=True)
        order = np.argsort(pack(query, answer))
        return cls(*unpack(keys), query[order], answer[order], events[order])

    @classmethod
    def forwards(cls, snapshot: Snapshot) -> "Answers":
        source, relation, target, events = snapshot
        return cls.of(source, 2 * relation, target, events)

    @classmethod
    def both_ways(cls, snapshot: Snapshot) -> "Answers":
        source, relation, target, events = snapshot
        directed = np.append(2 * relation, 2 * relation + 1)
        return cls.of(
            np.append(source, target), directed, np.append(target, source), np.tile(events, 2)
        )

    def lines(self, queries: Longs) -> tuple[Longs, Longs]:
        """Where these queries' answers are, and which of the queries each belongs to."""
        first, end = np.searchsorted(self.query, [queries, queries + 1])
        owner = np.repeat(np.arange(len(queries)), end - first)
        return np.arange(len(owner)) + (end - np.cumsum(end - first))[owner], owner

    def take(self, queries: Longs) -> "Answers":
        lines, owner = self.lines(queries)
        return Answers(
            self.nodes[queries],
            self.directed[queries],
            owner,
            self.answer[lines],
            self.events[lines],
        )

    def events_of(self, query: np.ndarray, nodes: Ids) -> Ids:
        """How often each node answered each query. Query -1 and node -1 never did."""
        at = position(pack(self.query, self.answer), pack(query, nodes))
        return np.append(self.events, np.int32(0))[at]


def pack(high: np.ndarray, low: np.ndarray) -> Longs:
    keys: Longs = high.astype(np.int64) << 32 | low
    return keys


def unpack(keys: Longs) -> tuple[Ids, Ids]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def position(keys: Longs, wanted: Longs) -> Longs:
    """Where each wanted key is among the sorted `keys`, or -1."""
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, np.iinfo(np.int64).max)[at] == wanted, at, -1)
