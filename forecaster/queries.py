"""Events as the questions that they answer."""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Doubles, Ids, Longs, pack, unpack


class Events(NamedTuple):
    source: Ids
    relation: Ids
    target: Ids
    time: Doubles  # in periods. In a retraction, NaN stands for every event of the link
    weight: Doubles  # NaN for none
    stamp: Doubles  # the time in the stream's own units


class Snapshot(NamedTuple):
    """The distinct edges learned in one period, in their true direction. It may be empty."""

    source: Ids
    relation: Ids
    target: Ids
    events: Ids  # how often each edge happened


class Answers(NamedTuple):
    """Queries and their true answers. Query i owns those from bounds[i] to bounds[i + 1]."""

    nodes: Ids  # [queries]
    directed: Ids  # [queries]
    bounds: Longs  # [queries + 1]
    answer: Ids  # [answers]
    events: Ids  # [answers]

    @classmethod
    def of(cls, snapshot: Snapshot, both_ways: bool) -> tuple["Answers", Longs]:
        """Distinct queries with distinct answers, and which answer each edge is, forwards first."""
        nodes, relation, answer, events = snapshot
        directed = 2 * relation
        if both_ways:
            nodes, answer = np.append(nodes, answer), np.append(answer, nodes)
            directed, events = np.append(directed, directed + 1), np.tile(events, 2)
        keys, query = np.unique(pack(nodes, directed), return_inverse=True)
        lines, line = np.unique(pack(query, answer), return_inverse=True)
        bounds = np.searchsorted(lines >> 32, np.arange(len(keys) + 1))
        counts = np.bincount(line, events, len(lines)).astype(np.int32)
        return cls(*unpack(keys), bounds, unpack(lines)[1], counts), line

    @classmethod
    def each(cls, nodes: Ids, directed: Ids, answer: Ids) -> "Answers":
        return cls(nodes, directed, np.arange(len(nodes) + 1), answer, np.ones_like(answer))

    def queries(self) -> Longs:
        """Each answer's query."""
        return np.repeat(np.arange(len(self.nodes)), np.diff(self.bounds))

    def take(self, queries: Longs) -> tuple["Answers", Longs]:
        """These queries, and where their answers were."""
        first, sizes = self.bounds[queries], np.diff(self.bounds)[queries]
        bounds = np.append(0, np.cumsum(sizes))
        lines = np.arange(bounds[-1]) + np.repeat(first - bounds[:-1], sizes)
        asked = self.nodes[queries], self.directed[queries]
        return Answers(*asked, bounds, self.answer[lines], self.events[lines]), lines
