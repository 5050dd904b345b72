"""One ranking network in training: its gradient gathers over queries, and is applied in steps."""

import numpy as np

from horocast.forecaster.arrays import Floats, State
from horocast.forecaster.history.catalogue import STANDINGS
from horocast.forecaster.history.describing import SCALE
from horocast.forecaster.optimiser import Schedule, Soap, adagrad, flat, initialise
from horocast.forecaster.ranker import layout
from horocast.forecaster.ranker.layout import RELATION_WIDTH, TRAIT, Parameters
from horocast.forecaster.ranker.paths import MEASURES
from horocast.forecaster.weights import prefixed, section

FIRST_BATCH, BATCH = 32, 128
_DEVIATIONS = np.repeat(np.array([0.3, 0.3, 0.1, 0.3], np.float32), TRAIT)
# What each path is taken to earn at first, and how many queries that belief is worth.
_EARNINGS = np.array(
    [1, 0.6, 0.03, 0.1, 0.1, 0.02, 0.05, 0.05, 0.05, 0.3, 0.1, 0.03, 0.02, 0.1, 0.1]
)
PRIOR_QUERIES = 3.0
MEMORY = 0.998  # what a step keeps of the counts of earnings


class Learner:
    def __init__(
        self, schedule: Schedule, relation_rate: float, random: np.random.Generator
    ) -> None:
        self._relation_rate = relation_rate
        shared = initialise(np.zeros(1, layout.WEIGHTS_RECORD), random)
        # So the untrained network ranks by the paths alone.
        shared["direct"][0, layout.EARNED - layout.DIRECT] = 1 / SCALE
        self.optimiser = Soap(shared, schedule)
        self._relations, self._squares = (
            np.zeros((0, RELATION_WIDTH), np.float32),
            np.zeros(0, np.float32),
        )
        self._counts = np.zeros((0, 2 * STANDINGS, MEASURES), np.float32)
        self._lasting = np.zeros((0, 2), np.float32)
        self.gradient = Parameters(
            np.zeros_like(shared), self._relations, self._counts, self._lasting
        )
        self.queries, self.weight = 0, 0.0  # in the gradient
        self.undone = 0
        self._publish()

    @property
    def batch(self) -> int:
        """Queries for a step. A young network gains more from many steps than from exact ones."""
        return min(FIRST_BATCH + self.optimiser.steps // 8, BATCH)

    def _publish(self) -> None:
        """`answering` never changes, so other threads need no lock to read it."""
        earned, offered = self._counts[:, :STANDINGS], self._counts[:, STANDINGS:]
        earnings = np.empty_like(earned)
        for side in range(2):
            # A relation starts from what the paths earn in all relations.
            mine = earned[side::2], offered[side::2]
            usual = _ratio(mine[0].sum(0), mine[1].sum(0), _EARNINGS.repeat(2) / 4)
            earnings[side::2] = _ratio(*mine, usual)
        self.training = Parameters(self.optimiser.weights, self._relations, earnings, self._lasting)
        self.answering = Parameters(
            self.optimiser.average, self._relations.copy(), earnings, self._lasting
        )

    def add_relations(self, rows: Floats) -> None:
        def padded(table: Floats) -> Floats:
            return np.concatenate([table, np.zeros((len(rows), *table.shape[1:]), np.float32)])

        self._relations = np.concatenate([self._relations, rows])
        self._squares, self._counts, self._lasting = map(
            padded, (self._squares, self._counts, self._lasting)
        )
        self.gradient = Parameters(self.gradient.shared, *map(padded, self.gradient[1:]))
        self._publish()

    def assign_relations(self, directed: np.ndarray, stored: State) -> None:
        """From the rows of `learned`."""
        self._lasting = self._lasting.copy()  # `answering` has the old one
        self._relations[directed], self._counts[directed] = stored["relations"], stored["counts"]
        self._lasting[directed], self._squares[directed] = stored["lasting"], stored["squares"]
        self._publish()

    def learned(self) -> State:
        """What belongs to each directed relation."""
        learned = {"relations": self._relations, "squares": self._squares}
        return learned | {"counts": self._counts, "lasting": self._lasting}

    def shared(self) -> State:
        average = self.optimiser.average
        named = {name: average[name][0] for name in layout.WEIGHTS_RECORD.names or ()}
        return named | {"age": np.array([self.optimiser.age])}

    def load(self, shared: State) -> None:
        weights = np.zeros(1, layout.WEIGHTS_RECORD)
        for name in layout.WEIGHTS_RECORD.names or ():
            weights[name] = shared[name]
        progress = np.array([0, shared["age"][0]])
        self.optimiser.restore({"weights": weights, "average": weights, "progress": progress})
        self._publish()

    def imitate(self, other: "Learner") -> None:
        """Take another's weights."""
        self.optimiser.average = other.optimiser.average
        self.optimiser.weights[:] = other.optimiser.average
        self.assign_relations(np.arange(len(self._relations)), other.learned())

    def step(self, ageing: float) -> None:
        """A gradient that is not finite changes nothing."""
        shared, relations, counts, lasting = self.gradient
        length = np.sqrt(np.square(flat(shared)).sum() + np.square(relations).sum())
        if np.isfinite(length + counts.sum()):
            scale = 1 / max(self.weight, self.batch, float(length))
            rows = np.flatnonzero(relations.any(1))
            adagrad(
                self._relations, self._squares, rows, relations[rows] * scale, self._relation_rate
            )
            flat(shared)[:] *= scale
            self.optimiser.age += ageing
            self.optimiser.step(shared)
            self._counts = np.maximum(MEMORY * self._counts + counts, 1e-12)
            self._lasting = np.maximum(MEMORY * self._lasting + lasting, 1e-12)
            self._publish()
        else:
            self.undone += 1
        for part in (flat(shared), relations, counts, lasting):
            part[:] = 0
        self.queries, self.weight = 0, 0.0

    def export(self) -> State:
        state = {name: table.copy() for name, table in self.learned().items()}
        state |= {"progress": np.array([self.queries, self.weight, self.undone])}
        gradient = {name: part.copy() for name, part in self.gradient._asdict().items()}
        return (
            state | prefixed("gradient", gradient) | prefixed("optimiser", self.optimiser.export())
        )

    def restore(self, state: State) -> None:
        self._relations, self._squares = state["relations"].copy(), state["squares"].copy()
        self._counts, self._lasting = state["counts"].copy(), state["lasting"].copy()
        queries, self.weight, undone = state["progress"].tolist()
        self.queries, self.undone = int(queries), int(undone)
        parts = zip(Parameters._fields, self.gradient, strict=True)
        self.gradient = Parameters(
            *(state[f"gradient/{name}"].astype(old.dtype) for name, old in parts)
        )
        self.optimiser.restore(section("optimiser", state))
        self._publish()


def new_relations(count: int, random: np.random.Generator) -> Floats:
    return random.standard_normal((count, RELATION_WIDTH), np.float32) * _DEVIATIONS


def _ratio(earned: Floats, offered: Floats, prior: np.ndarray) -> Floats:
    ratio: Floats = (earned + PRIOR_QUERIES * prior) / (offered + PRIOR_QUERIES)
    return ratio
