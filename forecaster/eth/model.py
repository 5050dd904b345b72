"""`--model eth` as the forecaster's model. It answers from the last boundary."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from horocast.forecaster.arrays import NO_IDS, Floats, Ids, State
from horocast.forecaster.baselines import MOST_LISTED, as_chances, list_baseline
from horocast.forecaster.eth.online import OnlineEth
from horocast.forecaster.history.catalogue import knows
from horocast.forecaster.history.history import History, Moment
from horocast.forecaster.listing import LEAST_SCORE, Listing
from horocast.forecaster.queries import Answers, Snapshot
from horocast.forecaster.settings import ForecastSettings
from horocast.forecaster.weights import Weights


class Eth:
    """Provides `model.Model`."""

    is_live = False

    def __init__(
        self, settings: ForecastSettings, history: History, seed: int, threads: int, device: str
    ) -> None:
        self._online, self._history, self._threads = (
            OnlineEth(settings, seed, device),
            history,
            threads,
        )
        self._relations = self.undone = 0

    @property
    def width(self) -> int:
        return max(self._online.width, MOST_LISTED)

    @property
    def gpu_bytes(self) -> int:
        return torch.cuda.memory_reserved()

    @contextmanager
    def _own_threads(self) -> Iterator[None]:
        """The count is the whole process's, and the program around us may have set it."""
        usual = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        try:
            yield
        finally:
            torch.set_num_threads(usual)

    def add_nodes(self, nodes: Ids, names: Sequence[str], keys: Sequence[str]) -> None:
        self._online.grow(nodes, self._relations)
        if keys:
            self._online.bind_nodes(nodes, list(keys))

    def add_relations(self, names: Sequence[str]) -> None:
        first, self._relations = self._relations, self._relations + len(names)
        self._online.grow(NO_IDS, self._relations)
        self._online.bind_relations(np.arange(first, self._relations, dtype=np.int32), list(names))

    def release(self, nodes: Ids) -> None:
        self._online.release(nodes)

    def learn_events(self, answers: Answers, first: int, end: int) -> None:
        """The paper's model learns from whole snapshots only."""

    def learn_period(self, snapshot: Snapshot, queries: int, random: np.random.Generator) -> None:
        order = np.lexsort(snapshot[2::-1])
        with self._own_threads():
            self.undone += self._online.learn(
                Snapshot._make(part[order] for part in snapshot), queries > 0
            )

    def commit(self, nodes: Ids, vectors: Floats) -> None:
        self._online.commit()

    def list(self, moment: Moment, nodes: Ids, directed: Ids, depth: int) -> Listing:
        """A softmax over all nodes. A node that it has no row for gets the relation's prior."""
        offer = moment.offer
        known = knows(offer, nodes) & offer.allowed[directed].any(1)
        everyone = np.flatnonzero(
            knows(offer, np.arange(self._history.catalogue.size, dtype=np.int32))
        )
        scores = np.zeros((len(nodes), len(everyone)), np.float32)
        offered = offer.allowed[directed][:, offer.nodes["type"][everyone]]
        offered &= (everyone != nodes[:, None]) | offer.loops[directed, None]
        if known.any():
            with self._own_threads():
                logits = self._online.score(nodes[known], directed[known])[:, everyone]
            if not np.isfinite(logits).all():
                raise FloatingPointError("the model gave a score that is not finite")
            logits[~offered[known]] = -1e30
            shares = np.exp(logits - logits.max(1, keepdims=True, initial=-1e30))
            scores[known] = shares / shares.sum(1, keepdims=True)
        if not known.all():
            cold, marks = np.flatnonzero(~known), np.zeros(self._history.catalogue.size, np.int32)
            prior = as_chances(
                list_baseline("recurrence", moment, True, nodes[cold], directed[cold], marks)
            )
            query, size = cold.repeat(np.diff(prior.starts)), prior.starts[-1]
            scores[query, np.searchsorted(everyone, prior.nodes[:size])] = prior.scores[:size]
        listed = np.broadcast_to(everyone.astype(np.int32), offered.shape)[offered]
        starts, least = np.append(0, np.cumsum(offered.sum(1))), np.float32(LEAST_SCORE)
        return Listing(
            starts, listed, np.maximum(scores[offered], least), np.full(len(nodes), least)
        )

    def export_weights(self, nodes: Ids) -> Weights:
        return self._online.export_weights()

    def export(self) -> State:
        return self._online.export() | {"progress": np.array([self._relations, self.undone])}

    def restore(self, state: State) -> None:
        self._relations, self.undone = state["progress"].tolist()
        self._online.restore(state)
