"""At each boundary: score the last forecasts, learn from the period, and forecast the next."""

import copy
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from horocast.forecaster.calibration import MAX_SAMPLE, Calibration
from horocast.forecaster.catalogue import Catalogue
from horocast.forecaster.default.ranker import Ranker
from horocast.forecaster.eth.device import choose_device
from horocast.forecaster.explain import Evidence, explain
from horocast.forecaster.history import Edges, History
from horocast.forecaster.links import EVERY as EVERY
from horocast.forecaster.model import Doubles, Floats, Ids, Longs, Model, Snapshot, State
from horocast.forecaster.queries import pack, unpack
from horocast.forecaster.ranking import Ranked
from horocast.forecaster.report import Published, Report, grade, outcomes
from horocast.forecaster.settings import MAX_TOP, ForecastSettings
from horocast.forecaster.snapshots import OpenPeriod, group_starts
from horocast.forecaster.view import View
from horocast.forecaster.weights import Weights, prefixed, section

# While nothing is published, the calibration learns from a few forecasts made for it alone.
REHEARSE_EVERY, REHEARSED = 4, 64
FORECAST_CHUNK = 512
_NONE = np.zeros(0, np.int32)


class Forecaster:
    """One thread feeds it and closes periods. Others may call `rank`, `link` and `explain`."""

    def __init__(
        self,
        settings: ForecastSettings,
        dim: int,
        seed: int,
        threads: int = 1,
        device: str = "auto",
    ) -> None:
        # The default model's tensors are small, so threads take whole chunks of forecasts instead.
        torch.set_num_threads(threads if settings.model == "eth" else 1)
        self._workers = ThreadPoolExecutor(1 if settings.model == "eth" else threads)
        self.settings, self._seed = settings, seed
        self.scoring = True  # a backtest saves time by not scoring its training periods
        self._random = np.random.default_rng(seed)
        self._open, self._catalogue = OpenPeriod(), Catalogue()
        self._history = History(settings.history_size)
        self._model: Model
        if settings.model == "eth":
            from horocast.forecaster.eth.online import EthModel

            self._model = EthModel(settings, seed, device)
        else:
            # Its network is too small for a GPU to repay the transfers, unless one is asked for.
            place = choose_device("cuda" if device == "cuda" else "cpu")
            self._model = Ranker(settings, self._history, self._catalogue, dim, self._random, place)
        self._view = View(self._model, self._history, self._catalogue, Calibration())
        # Held to read the view from another thread, and to change it. Training never holds it.
        self._lock = threading.Lock()
        self._published = self._nothing()
        self._rehearsal = False
        self._vectors: list[tuple[Ids, Floats]] = []
        self._released: list[Ids] = []
        self._relations = self._closes = self._undone = 0

    def add_nodes(self, nodes: Ids, types: Ids, names: Sequence[str] = ()) -> None:
        nodes = _ids(nodes)
        self._catalogue.add(nodes, types)
        self._reseed(int(nodes.sum()))
        self._model.grow(nodes, self._relations)
        if names and isinstance(self._model, Ranker):
            self._model.words.name(nodes, names)

    def bind_nodes(self, nodes: Ids, keys: list[str]) -> None:
        self._model.bind_nodes(_ids(nodes), keys)

    def bind_relations(self, relations: Ids, names: list[str]) -> None:
        self._grow_relations(relations)
        self._model.bind_relations(_ids(relations), names)

    def observe(self, source: Ids, relation: Ids, target: Ids, period: Longs) -> None:
        self._open.append(source, relation, target, period, 1)

    def retract(self, source: Ids, relation: Ids, target: Ids, period: Longs) -> None:
        """At the next close, take back one edge of each row's period, or with `EVERY` all."""
        self._open.append(source, relation, target, period, -1)

    def release(self, nodes: Ids) -> None:
        nodes = np.unique(_ids(nodes))
        self._open.release(nodes)
        self._released.append(nodes)
        self._vectors = [
            (ids[kept], rows[kept])
            for ids, rows in self._vectors
            for kept in [~np.isin(ids, nodes)]
        ]
        with self._lock:
            self._history.release(nodes)
            self._catalogue.release(nodes)
            self._model.release(nodes)

    def set_embeddings(self, nodes: Ids, vectors: Floats) -> None:
        self._vectors.append((_ids(nodes), np.nan_to_num(vectors, posinf=0, neginf=0)))

    def close(
        self,
        period: int,
        next_period: int,
        watch: tuple[Ids, Ids],
        exam: bool = False,
        publish: bool = True,
    ) -> Report:
        self._closes += 1
        self._reseed(0)
        retracted, added = self._open.close()
        snapshot = _distinct(added)
        on_time = _distinct(Edges._make(column[added.period >= period] for column in added))
        report = Report(_NONE, _NONE, Ranked.blank(0, self.settings.top, next_period))
        if self.scoring or exam:
            sampler = np.random.default_rng([self._seed, self._closes])
            grade(report, self._view, on_time, exam, sampler)
        calibration = self._review(report, on_time)
        calibration.note_volume(int(on_time.events.sum()), next_period - period)

        self._grow_relations(snapshot.relation)
        report.undone = self._model.learn(snapshot, not self.settings.frozen)
        self._undone += report.undone
        report.hierarchy = self._model.hierarchy
        # Shuffled, the front of a hub's list is a fair sample of the period; late edges go behind.
        order = self._random.permutation(len(added.source))
        order = order[np.argsort(added.period[order], kind="stable")]
        added = Edges._make(column[order] for column in added)
        arrivals = self._catalogue.arrivals()
        types = self._catalogue.assigned
        with self._history.advancing(
            retracted, added, types, next_period, self._random, self._lock
        ):
            self._catalogue.admit(arrivals, snapshot, self._relations)
            self._model.commit()
            if isinstance(self._model, Ranker):
                for nodes, vectors in self._vectors:
                    self._model.embeddings[nodes] = vectors
            self._view.calibration, self._view.period = calibration, next_period
        self._vectors = []

        self._published, self._rehearsal = self._nothing(), not publish
        if publish:
            self._forecast(report, watch)
        elif self._closes % REHEARSE_EVERY == 0:
            self._rehearse()
        return report

    def _review(self, report: Report, on_time: Snapshot) -> Calibration:
        """Compare the last forecasts with what happened, and calibrate on them."""
        published, calibration = self._standing(), copy.copy(self._view.calibration)
        events, covered = outcomes(published, on_time)
        if total := int(on_time.events.sum()):
            report.coverage = 0.0 if self._rehearsal else covered / total
            report.published_hit_rate = 0.0 if self._rehearsal else int(events.sum()) / total
        lines = self._random.permutation(len(events))[: max(MAX_SAMPLE // events.shape[1], 1)]
        sources, relations, targets, score = Published._make(part[lines] for part in published)
        if (targets >= 0).any():
            _, query, candidate = self._view.terms(
                sources, 2 * relations, targets, np.log(score + np.float32(1e-30))
            )
            forecast, place = np.nonzero(targets >= 0)
            terms = np.hstack([query[forecast], candidate[forecast, place]])
            calibration.weights, calibration.precision = calibration.fitted(
                terms, events[lines][forecast, place] > 0
            )
        return calibration

    def _forecast(self, report: Report, watch: tuple[Ids, Ids]) -> None:
        settings = self.settings
        *pairs, active = self._history.likeliest_to_act(settings.active_for, settings.max_forecasts)
        keys = pack(*pairs)
        watched = np.setdiff1d(pack(_ids(watch[0]), _ids(watch[1])), keys)
        report.sources, report.relations = unpack(np.append(keys, watched))
        report.omitted = (
            active - len(keys) - self._history.count_active(*unpack(watched), settings.active_for)
        )
        report.ranked = self._keep(report.sources, report.relations)

    def _rehearse(self) -> None:
        sources, relations, _ = self._history.likeliest_to_act(
            self.settings.active_for, self.settings.max_forecasts
        )
        chosen = self._random.permutation(len(sources))[:REHEARSED]
        self._keep(sources[chosen], relations[chosen])

    def _keep(self, sources: Ids, relations: Ids) -> Ranked:
        def rank(start: int) -> Ranked:
            part = slice(start, start + FORECAST_CHUNK)
            return self._view.rank(sources[part], 2 * relations[part], self.settings.top)

        parts = list(self._workers.map(rank, range(0, len(sources) or 1, FORECAST_CHUNK)))
        arrays = zip(*(part[:-1] for part in parts), strict=True)
        ranked = Ranked._make([*map(np.concatenate, arrays), self._view.period])
        self._published = Published(sources, relations, ranked.nodes, ranked.score)
        return ranked

    def _standing(self) -> Published:
        """The last forecasts, less the nodes released since: their ids may be others' by now."""
        released, self._released = np.concatenate([_NONE, *self._released]), []
        kept = ~np.isin(self._published.sources, released)
        self._published = Published._make(column[kept] for column in self._published)
        self._published.targets[np.isin(self._published.targets, released)] = -1
        return self._published

    def _nothing(self) -> Published:
        blank = Ranked.blank(0, self.settings.top, None)
        return Published(_NONE, _NONE, blank.nodes, blank.score)

    def _grow_relations(self, relations: Ids) -> None:
        self._relations = max(self._relations, int(relations.max(initial=-1)) + 1)
        self._model.grow(_NONE, self._relations)

    def _reseed(self, salt: int) -> None:
        """Draws depend on the seed and the position in the stream, so they need no saving."""
        self._random.bit_generator.state = np.random.PCG64(
            [self._seed, self._closes, salt, 1]
        ).state

    def rank(self, nodes: Ids, directed: Ids, top: int, only_new: bool = False) -> Ranked:
        if not 1 <= top <= MAX_TOP:
            raise ValueError(f"top must be from 1 to {MAX_TOP}")
        with self._lock:
            return self._view.rank(_ids(nodes), _ids(directed), top, only_new)

    def link(self, nodes: Ids, directed: Ids, others: Ids) -> tuple[Ranked, Doubles]:
        with self._lock:
            return self._view.link(_ids(nodes), _ids(directed), _ids(others))

    def explain(self, node: int, directed: int, other: int, limit: int = 3) -> list[Evidence]:
        if directed < 0 or other < 0:
            return []
        with self._lock:
            return explain(self._history, int(node), int(directed), int(other), limit)

    def counts(self) -> dict[str, int]:
        return self._history.counts() | {
            "undone": self._undone,
            "gpu_bytes": torch.cuda.memory_reserved(),
        }

    def export_weights(self) -> Weights:
        return self._model.export_weights()

    def _parts(self) -> dict[str, OpenPeriod | Catalogue | History | Model | Calibration]:
        return {
            "open": self._open,
            "catalogue": self._catalogue,
            "history": self._history,
            "model": self._model,
            "calibration": self._view.calibration,
        }

    def export(self) -> State:
        state = {
            "progress": np.array([self._relations, self._closes, self._undone, self._rehearsal])
        }
        state |= prefixed("published", {k: v.copy() for k, v in self._standing()._asdict().items()})
        if self._vectors:
            state["changed"], state["vectors"] = map(
                np.concatenate, zip(*self._vectors, strict=True)
            )
        for name, part in self._parts().items():
            state |= prefixed(name, part.export())
        return state

    def restore(self, state: State) -> None:
        with self._lock:
            for name, part in self._parts().items():
                part.restore(section(name, state))
            self._relations, self._closes, self._undone, self._rehearsal = state[
                "progress"
            ].tolist()
            self._view.period = self._history.now if self._closes else None
        self._published = Published(**{k: v.copy() for k, v in section("published", state).items()})
        if "changed" in state:
            self.set_embeddings(state["changed"], state["vectors"])


def _ids(values: Ids) -> Ids:
    """A private, writable copy: callers may pass views of Kafka messages."""
    return np.array(values, np.int32)


def _distinct(edges: Edges) -> Snapshot:
    """Merge sorted edges that differ only in their period."""
    starts = group_starts(np.stack(edges[:3], 1))
    events = np.add.reduceat(edges.events, starts, dtype=np.int32)
    return Snapshot(edges.source[starts], edges.relation[starts], edges.target[starts], events)
