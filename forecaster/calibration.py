"""The chance that a link happens at all: a logistic regression, updated at each boundary."""

import numpy as np

from horocast.forecaster.history import History
from horocast.forecaster.lookups import DESCRIPTION
from horocast.forecaster.model import Flags, Floats, Ids, State
from horocast.forecaster.tallies import NODE, ROLE

# Per query: a constant, the role, the node, and the stream's volume 7 and 24 periods before.
QUERY_TERMS = 3 + 2 * DESCRIPTION
# Per candidate: its log score, that score's square root, its expected count, and the link.
TERMS = QUERY_TERMS + 3 + DESCRIPTION
EXPECTED = QUERY_TERMS + 2
CYCLES = (7, 24)
MEMORY = 0.95  # what a boundary keeps of the earlier evidence
RIDGE = 2.0
MAX_SAMPLE = 8192
NEWTON_STEPS = 3


class Calibration:
    """A Laplace approximation carries the earlier periods, so each is read only once."""

    def __init__(self) -> None:
        self.weights = np.zeros(TERMS)
        self.weights[EXPECTED] = 1
        self.precision = np.zeros((TERMS, TERMS))
        self.volumes = np.zeros(max(CYCLES))  # log events of the last periods, newest first

    def terms(
        self, history: History, nodes: Ids, directed: Ids, links: Ids, logs: Floats
    ) -> tuple[Floats, Floats]:
        """The inputs, by query and by candidate. `links` and `logs` are [queries, top]."""
        role = history.describe(history.find(ROLE, nodes, directed))
        node = history.describe(history.find(NODE, nodes))
        seen = self.volumes[self.volumes > 0]
        swing = [self.volumes[c - 1] - seen.mean() if self.volumes[c - 1] else 0 for c in CYCLES]
        query = np.hstack([np.tile(np.array([1, *swing], np.float32), (len(nodes), 1)), role, node])
        logs = np.maximum(logs, -20)
        # Before any fitting, the odds are the score times the role's events a period.
        expected = logs + np.log(np.expm1(role[:, 1:2]) / 64 + np.float32(0.01))
        link = history.describe(links.ravel()).reshape(*links.shape, DESCRIPTION)
        own = np.stack([logs, np.exp(logs / 2), np.minimum(expected, 2)], 2)
        return query, np.concatenate([own, link], 2)

    def probability(self, query: Floats, candidate: Floats) -> Floats:
        weights = self.weights.astype(np.float32)
        shared = np.einsum("qt,t->q", query, weights[:QUERY_TERMS])
        return _sigmoid(shared[:, None] + np.einsum("qkt,t->qk", candidate, weights[QUERY_TERMS:]))

    def fitted(self, terms: Floats, happened: Flags) -> tuple[np.ndarray, np.ndarray]:
        """The weights and precision after these outcomes."""
        x, start = terms.astype(np.float64), self.weights
        prior = MEMORY * self.precision + RIDGE * np.eye(TERMS)

        def loss(weights: np.ndarray) -> float:
            z, move = x @ weights, weights - start
            return float((np.logaddexp(0, z) - happened * z).sum() + move @ prior @ move / 2)

        weights = start
        for _ in range(NEWTON_STEPS):
            p = _sigmoid(x @ weights)
            curvature = (x.T * (p * (1 - p))) @ x
            step = np.linalg.solve(
                prior + curvature, x.T @ (p - happened) + prior @ (weights - start)
            )
            # A full Newton step overshoots when the stream changes abruptly.
            weights = min((weights - size * step for size in (1, 0.3, 0.05, 0)), key=loss)
        return weights, MEMORY * self.precision + curvature

    def note_volume(self, events: int, periods: int) -> None:
        """A period of so many events has closed, and the next opens so many periods after it."""
        skipped = np.zeros(min(max(periods - 1, 0), len(self.volumes)))
        self.volumes = np.concatenate([skipped, [np.log1p(events)], self.volumes])[: max(CYCLES)]

    def export(self) -> State:
        return {name: value.copy() for name, value in vars(self).items()}

    def restore(self, state: State) -> None:
        vars(self).update({name: value.copy() for name, value in state.items()})


def _sigmoid(z: np.ndarray) -> np.ndarray:
    result: np.ndarray = 1 / (1 + np.exp(-np.clip(z, -30, 30)))
    return result
