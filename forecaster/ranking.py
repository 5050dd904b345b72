"""From a model's logits to answers: the type mask, the softmax, the best few, and ranks."""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.catalogue import Catalogue
from horocast.forecaster.model import Doubles, Flags, Floats, Ids, Longs, Scores
from horocast.forecaster.tallies import FlagMatrix, FloatMatrix, IdMatrix, keep_best, kernel


class Ranked(NamedTuple):
    nodes: Ids  # [queries, top], best first; -1 pads
    score: Floats  # if such an event happens, the chance that this is its other end
    probability: Floats  # the chance that this link happens in the period
    new: Flags  # the link is not in the history
    cold: Flags  # [queries]: the node is unknown, so this is the relation's prior
    period: int | None  # the open period, or None before the first boundary

    @classmethod
    def blank(cls, queries: int, top: int, period: int | None) -> "Ranked":
        score, probability = np.zeros((2, queries, top), np.float32)
        nodes, new = np.full((queries, top), -1, np.int32), np.zeros((queries, top), bool)
        return cls(nodes, score, probability, new, np.ones(queries, bool), period)


class Distribution:
    """Each query's log-probabilities over the nodes that may be offered for it."""

    def __init__(self, scores: Scores, directed: Ids, catalogue: Catalogue) -> None:
        self.starts, self.nodes = scores.starts, scores.nodes
        self.logs, self.rest = scores.logits.copy(), scores.rest.copy()
        self.unlisted = catalogue.choices(directed)
        self._id_limit = len(catalogue.types)
        finite = normalise(
            self.starts,
            self.nodes,
            self.logs,
            self.rest,
            self.unlisted,
            directed,
            catalogue.types,
            catalogue.allowed,
        )
        if not finite:
            raise FloatingPointError("the model gave a score that is not finite")

    def best(self, top: int) -> tuple[Ids, Floats]:
        nodes = np.full((len(self.rest), top), -1, np.int32)
        logs = np.full(nodes.shape, -np.inf, np.float32)
        select(self.starts, self.nodes, self.logs, nodes, logs)
        return nodes, logs

    def place(self, query: Longs, answers: Ids) -> tuple[Doubles, Floats]:
        """The ranks and log-probabilities of distinct answers that may be offered, sorted by query.

        A query's other answers are filtered out, and ties get their mean rank. Unlisted nodes tie
        behind the listed ones.
        """
        bounds = np.searchsorted(query, np.arange(len(self.starts)))
        doubled, logs = np.empty(len(answers), np.int64), np.full(len(answers), -np.inf, np.float32)
        marks = np.zeros(self._id_limit, np.int32)  # untouched pages cost nothing
        count_ahead(
            self.starts, self.nodes, self.logs, self.unlisted, bounds, answers, marks, doubled, logs
        )
        share = self.rest - np.log(np.maximum(self.unlisted, 1), dtype=np.float32)
        return 1 + doubled / 2, np.where(np.isfinite(logs), logs, share[query])


@kernel
def normalise(
    starts: Longs,
    nodes: Ids,
    logs: Floats,
    rest: Floats,
    unlisted: Longs,
    directed: Ids,
    types: Ids,
    allowed: FlagMatrix,
) -> bool:
    for i in range(len(rest)):
        peak = np.float32(-1e30)
        for at in range(starts[i], starts[i + 1]):
            node = nodes[at]
            if 0 <= node < len(types) and types[node] >= 0 and allowed[directed[i], types[node]]:
                if not abs(logs[at]) < np.inf:
                    return False
                peak = max(peak, logs[at])
                unlisted[i] -= 1
            else:
                logs[at] = -np.inf
        peak = max(peak, rest[i])
        total = np.exp(rest[i] - peak) + 1e-30
        for at in range(starts[i], starts[i + 1]):
            total += np.exp(logs[at] - peak)
        shift = peak + np.log(total)
        rest[i] -= shift
        for at in range(starts[i], starts[i + 1]):
            logs[at] -= shift
    return True


@kernel
def select(starts: Longs, nodes: Ids, logs: Floats, best: IdMatrix, values: FloatMatrix) -> None:
    for i in range(len(best)):
        size = 0
        for at in range(starts[i], starts[i + 1]):
            if logs[at] > -np.inf:
                size = keep_best(values[i], best[i], size, best.shape[1], logs[at], nodes[at])


@kernel
def count_ahead(
    starts: Longs,
    nodes: Ids,
    logs: Floats,
    unlisted: Longs,
    bounds: Longs,
    answers: Ids,
    marks: Ids,
    doubled: Longs,
    own: Floats,
) -> None:
    """For each answer, count 2 for every rival ahead of it and 1 for every tie."""
    for i in range(len(unlisted)):
        for k in range(bounds[i], bounds[i + 1]):
            marks[answers[k]] = k + 1
        listed, tied = 0, unlisted[i] - (bounds[i + 1] - bounds[i])
        for at in range(starts[i], starts[i + 1]):
            if logs[at] > -np.inf and marks[nodes[at]] > bounds[i]:
                own[marks[nodes[at]] - 1] = logs[at]
                tied += 1
            elif logs[at] > -np.inf:
                listed += 1
        for k in range(bounds[i], bounds[i + 1]):
            doubled[k] = 2 * listed + tied
            if own[k] > -np.inf:
                doubled[k] = 0
                for at in range(starts[i], starts[i + 1]):
                    if logs[at] >= own[k] and marks[nodes[at]] <= bounds[i]:
                        doubled[k] += 2 if logs[at] > own[k] else 1
