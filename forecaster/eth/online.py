"""The published model, taking one training step at each boundary."""

import math

import numpy as np

from horocast.forecaster import weights
from horocast.forecaster.arrays import Floats, Ids, State
from horocast.forecaster.eth.learner import Learner
from horocast.forecaster.eth.view import View, Viewer
from horocast.forecaster.eth.window import NO_EDGES, both_directions
from horocast.forecaster.eth.window import Ids as Longs
from horocast.forecaster.queries import Snapshot
from horocast.forecaster.settings import ForecastSettings


class _Boundary:
    """What answers the queries of one period."""

    def __init__(self, viewer: Viewer, window: list[Longs]) -> None:
        self.viewer = viewer
        self.window = window
        self._view: View | None = None

    def view(self) -> View:
        if self._view is None:
            self._view = self.viewer.view(self.window)
        return self._view


class OnlineEth:
    """`score` reads what the last `commit` left, so another thread may call it during `learn`."""

    def __init__(self, settings: ForecastSettings, seed: int, device: str = "auto") -> None:
        self._learner = Learner.of(settings, seed, device)
        self._rewritten: list[Ids] = []  # nodes whose rows changed since the last view
        self._current = self._next = self._fresh_boundary([])

    @property
    def width(self) -> int:
        return self._current.viewer.network.nodes

    def grow(self, nodes: Ids, relations: int) -> None:
        self._learner.grow(nodes.astype(np.int64), relations)
        self._rewritten.append(nodes.copy())

    def release(self, nodes: Ids) -> None:
        gone = nodes[nodes < self._learner.network.nodes].astype(np.int64)
        self._learner.release(gone)
        self._rewritten.append(gone.astype(np.int32))
        old = self._current
        window = [edges[~np.isin(edges[:, ::2], gone).any(1)] for edges in old.window]
        if sum(map(len, window)) < sum(map(len, old.window)):
            # Their neighbours are encoded again, but only once a query needs it.
            self._current = self._next = _Boundary(old.viewer, window)

    def learn(self, snapshot: Snapshot, train: bool) -> int:
        learner, window = self._learner, self._current.window
        source, relation, target = (column.astype(np.int64) for column in snapshot[:3])
        edges = both_directions(source, relation, target)
        learner.count(edges)
        stepped = train and len(edges) > 0
        undone = stepped and math.isnan(learner.step(window, edges))

        window = [*window, edges][-learner.network.architecture.history :]
        viewer = self._current.viewer
        if stepped or len(window) != viewer.length:
            self._next = self._fresh_boundary(window)
        else:
            nodes = np.unique(np.concatenate([NO_EDGES[:, 0], *self._rewritten]))
            self._next = _Boundary(viewer.updated(learner.averaged(), nodes), window)
        self._rewritten.clear()
        self._next.view()
        return int(undone)

    def _fresh_boundary(self, window: list[Longs]) -> _Boundary:
        return _Boundary(Viewer(self._learner.averaged(), len(window)), window)

    def commit(self) -> None:
        self._current = self._next

    def score(self, nodes: Ids, directed: Ids) -> Floats:
        """The logits of queries by node ids."""
        view = self._current.view()
        logits = np.empty((len(nodes), len(view.h)), np.float32)
        for block, scores in view.logits(nodes.astype(np.int64), directed.astype(np.int64)):
            logits[block] = scores.cpu().numpy()
        return logits

    def bind_nodes(self, nodes: Ids, keys: list[str]) -> None:
        self._learner.bind("node", nodes, keys)
        self._rewritten.append(nodes.copy())

    def bind_relations(self, relations: Ids, names: list[str]) -> None:
        self._learner.bind("relation", relations, names)

    def export_weights(self) -> weights.Weights:
        return self._learner.export_weights()

    def export(self) -> State:
        window = self._current.window
        return weights.prefixed("learner", self._learner.export()) | {
            "edges": np.concatenate([NO_EDGES, *window]),
            "ends": np.cumsum([len(edges) for edges in window], dtype=np.int64),
        }

    def restore(self, state: State) -> None:
        self._learner.restore(weights.section("learner", state))
        window = np.split(state["edges"].copy(), state["ends"])[:-1]
        self._current = self._next = self._fresh_boundary(window)
