"""The default model. It keeps two networks of one shape.

The period network learns at each boundary, from the history as it stood when the period opened.
It makes the forecasts, and answers until the next event. The live network learns as events come.
"""

import threading
from collections.abc import Sequence
from itertools import count

import numpy as np

from horocast.forecaster import weights
from horocast.forecaster.arrays import NO_IDS, Floats, Ids, State, grown
from horocast.forecaster.history.history import History, Moment
from horocast.forecaster.listing import Listing
from horocast.forecaster.optimiser import Schedule, adagrad
from horocast.forecaster.queries import Answers, Snapshot
from horocast.forecaster.ranker import conversion, passes, words
from horocast.forecaster.ranker.layout import (
    RELATION_WIDTH,
    TRAIT,
    Parameters,
    Portrayer,
    RowGradients,
    Workspace,
)
from horocast.forecaster.ranker.learner import BATCH, Learner, new_relations
from horocast.forecaster.ranker.paths import POOL
from horocast.forecaster.settings import ForecastSettings
from horocast.forecaster.weights import prefixed, section

PERIOD_SCHEDULE = Schedule(5e-3, 25_000, 5e-4, 0.99)
LIVE_SCHEDULE = Schedule(4e-3, 25_000, 5e-4, 0.97)
# A stream changes between periods, so no one period ages the optimiser by more queries than this.
FULL_PERIOD = 512
PERIOD_RELATION_RATE, LIVE_RELATION_RATE = 0.08, 0.03
ROW_RATES = {"nodes": 0.05, "words": 0.1}
_NO_ROWS = np.zeros((0, TRAIT), np.float32)
_FIXED = RowGradients(_NO_ROWS, _NO_ROWS, NO_IDS)
_versions = count(1)


class _Rows:
    """Learned rows by id. Their gradient gathers until a boundary.

    Rows that moved sooner would tell the network who is active in the period that it learns from.
    """

    def __init__(self, size: int) -> None:
        self.values, self.gradient = np.zeros((2, size, TRAIT), np.float32)
        self.squares = np.zeros(size, np.float32)

    def grow(self, size: int) -> None:
        self.values, self.gradient = grown(self.values, size), grown(self.gradient, size)
        self.squares = grown(self.squares, size)

    def step(self, rows: Ids, rate: float) -> None:
        gradient = np.nan_to_num(self.gradient[rows], posinf=0, neginf=0) / np.float32(BATCH)
        adagrad(self.values, self.squares, rows, gradient, rate)
        self.gradient[rows] = 0

    def clear(self, rows: Ids) -> None:
        self.values[rows] = self.squares[rows] = 0

    def export(self) -> State:
        rows = np.flatnonzero(self.values.any(1))
        return {"rows": rows, "values": self.values[rows], "squares": self.squares[rows]}

    def restore(self, state: State) -> None:
        self.values[state["rows"]], self.squares[state["rows"]] = state["values"], state["squares"]


class Ranker:
    """Provides `model.Model`."""

    is_live, width, gpu_bytes = True, POOL, 0

    def __init__(self, settings: ForecastSettings, history: History, dim: int, seed: int) -> None:
        self._history, self._width, self._seed = history, settings.shortlist, seed
        random = np.random.default_rng(seed)
        self.period = Learner(PERIOD_SCHEDULE, PERIOD_RELATION_RATE, random)
        self.live = Learner(LIVE_SCHEDULE, LIVE_RELATION_RATE, random)
        self.words = words.Words()
        self.rows = {"nodes": _Rows(1), "words": _Rows(words.ROWS)}
        self._embeddings = np.zeros((0, dim), np.float32)
        self._touched = np.zeros(0, np.int32)
        self._local = threading.local()
        self._size = 0
        self._stored = weights.load(settings.weights, "default") if settings.weights else None
        if self._stored:
            self._stored = conversion.upgraded(self._stored)
            self.load(self._stored.shared)
        self._answering = self.period.answering
        self._version = next(_versions)

    @property
    def undone(self) -> int:
        return self.period.undone + self.live.undone

    def add_nodes(self, nodes: Ids, names: Sequence[str], keys: Sequence[str]) -> None:
        self._size = max(self._size, int(nodes.max(initial=-1)) + 1)
        self.rows["nodes"].grow(self._size)
        self._embeddings = grown(self._embeddings, self._size)
        self.words.add(nodes, names)
        if self._stored:
            found, rows = self._stored.nodes.bind(nodes, keys)
            self.rows["nodes"].values[found] = rows["values"]

    def add_relations(self, names: Sequence[str]) -> None:
        first = len(self._answering.relations) // 2
        numbers = range(first, first + len(names))
        rows = [new_relations(2, np.random.default_rng([self._seed, n])) for n in numbers]
        for learner in (self.period, self.live):
            learner.add_relations(np.reshape(rows, (-1, RELATION_WIDTH)).astype(np.float32))
        if self._stored:
            self.load_relations(*self._stored.relations.bind(numbers, names))
        self._answering = self.period.answering

    def release(self, nodes: Ids) -> None:
        """What was learned of a word goes with the last name that has it."""
        self.rows["nodes"].clear(nodes)
        self.rows["words"].clear(self.words.release(nodes))
        self._embeddings[nodes] = 0
        self._version = next(_versions)

    def learn_events(self, answers: Answers, first: int, end: int) -> None:
        live, moment = self.live, self._history.now()
        while first < end:
            stop = min(end, first + live.batch - live.queries)
            ranking = self._ranking(moment, live.training, self._answering, self._version)
            live.weight += passes.add_gradients(
                ranking, self._space(), answers, first, stop, live.gradient, _FIXED
            )
            live.queries, first = live.queries + stop - first, stop
            if live.queries == live.batch:
                live.step(live.batch)

    def learn_period(self, snapshot: Snapshot, queries: int, random: np.random.Generator) -> None:
        if not queries:
            return
        answers, moment = Answers.of(snapshot, both_ways=True)[0], self._history.settled()
        chosen = np.flatnonzero(moment.offer.allowed[answers.directed].any(1))
        answers = answers.take(random.permutation(chosen)[:queries])[0]
        period, total, first = self.period, len(answers.nodes), 0
        touched = np.zeros(min(total * POOL, 2 * self._size) + 1024, np.int32)
        rows = RowGradients(self.rows["words"].gradient, self.rows["nodes"].gradient, touched)
        while first < total:
            # In even steps, unless the period is too small for one.
            steps = max(round((total - first + period.queries) / period.batch), 1)
            stop = first + max((total - first + period.queries) // steps - period.queries, 1)
            ranking = self._ranking(moment, period.training, period.training, next(_versions))
            period.weight += passes.add_gradients(
                ranking, self._space(), answers, first, stop, period.gradient, rows
            )
            period.queries, first = period.queries + stop - first, stop
            if period.queries >= period.batch // 2:
                period.step(period.queries * min(FULL_PERIOD / total, 1))
        self._touched = np.unique(touched[1 : touched[0] + 1])

    def commit(self, nodes: Ids, vectors: Floats) -> None:
        self._embeddings[nodes] = vectors
        self.words.count()
        self.rows["nodes"].step(self._touched, ROW_RATES["nodes"])
        self.rows["words"].step(np.unique(self.words.of(self._touched)), ROW_RATES["words"])
        self._touched = self._touched[:0]
        # Where all of a period's events share one time, the live network has nothing to learn from.
        if 8 * self.live.optimiser.steps < self.period.optimiser.steps:
            self.live.imitate(self.period)
        self._answering, self._version = self.period.answering, next(_versions)

    def list(self, moment: Moment, nodes: Ids, directed: Ids, depth: int) -> Listing:
        network = self._answering if moment.at_start else self.live.answering
        ranking = self._ranking(moment, network, self._answering, self._version)
        listing = Listing.empty(len(nodes), POOL * len(nodes))
        passes.list_candidates(ranking, self._space(), nodes, directed, depth, listing)
        return listing

    def _ranking(
        self, moment: Moment, network: Parameters, portraying: Parameters, version: int
    ) -> passes.Ranking:
        tables = self.rows["nodes"].values, self.rows["words"].values, self.words.names
        portrayer = Portrayer(version, portraying, *tables, self.words.users, self._embeddings)
        settled = self._history.settled().view
        return passes.Ranking(moment.view, settled, moment.offer, network, portrayer, self._width)

    def _space(self) -> Workspace:
        if not hasattr(self._local, "space"):
            self._local.space = Workspace.empty()
        space: Workspace = self._local.space
        return space

    def _learners(self) -> dict[str, Learner]:
        return {"period": self.period, "live": self.live}

    def export_weights(self, nodes: Ids) -> weights.Weights:
        shared, per_relation = prefixed("words", self.rows["words"].export()), State()
        for name, learner in self._learners().items():
            shared |= prefixed(name, learner.shared())
            rows = {key: t.reshape(-1, 2, *t.shape[1:]) for key, t in learner.learned().items()}
            per_relation |= prefixed(name, rows)
        per_node = {"values": self.rows["nodes"].values[nodes]}
        return weights.Weights("default", {}, shared, nodes, per_node, per_relation)

    def load(self, shared: State) -> None:
        """From the parts of `export_weights`."""
        self.rows["words"].restore(section("words", shared))
        for name, learner in self._learners().items():
            learner.load(section(name, shared))
        self._answering = self.period.answering

    def load_relations(self, relations: np.ndarray, stored: State) -> None:
        directed = (2 * relations[:, None] + [0, 1]).ravel()
        for name, learner in self._learners().items():
            rows = {key: t.reshape(-1, *t.shape[2:]) for key, t in section(name, stored).items()}
            learner.assign_relations(directed, rows)
        self._answering = self.period.answering

    def _parts(self) -> dict[str, Learner | _Rows]:
        return {**self._learners(), **self.rows}

    def export(self) -> State:
        state = {"embeddings": self._embeddings[: self._size].copy()}
        state |= prefixed("names", self.words.export(self._size))
        for name, part in self._parts().items():
            state |= prefixed(name, part.export())
        return state

    def restore(self, state: State) -> None:
        self._embeddings, self._size = state["embeddings"].copy(), len(state["embeddings"])
        self.words.restore(section("names", state))
        self.rows["nodes"].grow(self._size)
        for name, part in self._parts().items():
            part.restore(section(name, state))
        self._answering, self._version = self.period.answering, next(_versions)
