"""Events are scored and learned as they come. A boundary grades a period and forecasts the next."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Floats, Ids, State, ids, pack, unpack
from horocast.forecaster.eth.hierarchy import krackhardt
from horocast.forecaster.history.history import History, triples
from horocast.forecaster.links.chance import Chance
from horocast.forecaster.links.recorder import Recorder
from horocast.forecaster.links.scoring import Scores
from horocast.forecaster.listing import NO_FILTER, ONLY_NEW
from horocast.forecaster.lock import FairLock
from horocast.forecaster.model import Model
from horocast.forecaster.probing import Prober
from horocast.forecaster.queries import Events, Snapshot
from horocast.forecaster.ranker.ranker import Ranker
from horocast.forecaster.reader import Ranked, Reader
from horocast.forecaster.report import Forecasts, Ranks, Report, grade, outcomes, rank_all
from horocast.forecaster.sampling import PROBES, Learning, boundary_probes, period_queries, plan
from horocast.forecaster.settings import FEWEST_FORECASTS, MOST_FORECASTS, ForecastSettings, Mode
from horocast.forecaster.weights import Weights, prefixed, section

AT_ONCE = 512  # retractions or forecasts in one call, so that other threads get their turn


class Observed(NamedTuple):
    scores: Scores
    ranks: list[Ranks]  # for each time, if the mode asks for them


class Forecaster:
    """One thread feeds it and closes periods. Others may use `reader` while they hold `lock`.

    Shard i of n learns all that the others do, and scores and forecasts only its own sources.
    """

    def __init__(
        self,
        settings: ForecastSettings,
        dim: int,
        seed: int,
        threads: int = 1,
        device: str = "auto",
        lock: FairLock | None = None,
        shard: tuple[int, int] = (0, 1),
        day: float = 1.0,  # in periods
    ) -> None:
        self.settings, self._seed, self._shard = settings, seed, shard
        self.history = History(settings.history_size, day)
        self.model: Model
        if settings.model == "eth":
            from horocast.forecaster.eth.model import Eth  # torch is slow to import

            self.model, threads = Eth(settings, self.history, seed, threads, device), 1
        else:
            self.model = Ranker(settings, self.history, dim, seed)
        self.surprise_rate = settings.surprise_rate if self.model.is_live else 0.0
        self.recorder = Recorder(self.history, self.surprise_rate, seed, shard)
        self._chance = Chance(np.random.default_rng([seed, 2]))
        self.reader = Reader(self.history, self.model, self.recorder, self._chance)
        self._prober = Prober(self.history, self.reader, self._chance)
        self.lock = lock or FairLock()
        self._workers = ThreadPoolExecutor(threads) if threads > 1 else None
        self._published: tuple[Ids, Ids, Ids] | None = None  # sources, relations and targets
        self._baselines = np.zeros(2, np.float32)
        self._relations = self._closes = 0

    def add_nodes(
        self, nodes: Ids, types: Ids, names: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> None:
        """The caller holds the lock, as for `add_relations` and `release`."""
        self.history.catalogue.add(nodes := ids(nodes), types)
        self.model.add_nodes(nodes, names, keys)

    def add_relations(self, names: Sequence[str]) -> None:
        self._relations += len(names)
        self.history.catalogue.add_relations(self._relations)
        self.recorder.add_relations(self._relations)
        self.model.add_relations(names)

    def release(self, nodes: Ids) -> None:
        self.history.release(nodes := np.unique(ids(nodes)))
        self.model.release(nodes)
        self._chance.release(nodes)
        if self._published:
            kept = ~np.isin(self._published[0], nodes)
            sources, relations, targets = (column[kept] for column in self._published)
            self._published = sources, relations, np.where(np.isin(targets, nodes), -1, targets)

    def add_counted(self, events: Events, counts: Ids) -> None:
        """Put events into the history, each so many times, with no scoring or learning."""
        size = len(counts)
        self.recorder.record(events, np.zeros(size, bool), 0, size, Scores.empty(0), counts)

    def move_links(self, renumbered: Callable[[Ids, Ids, Ids], tuple[Ids, Ids, Ids]]) -> None:
        """Give links other ends or relations, when names turn out to be the same."""
        history = self.history
        links = history.links_of(np.arange(history.catalogue.size, dtype=np.int32))
        old = triples(history.store.rows, links)
        links = links[np.not_equal(old, renumbered(*old)).any(0)]
        events, counts = history.events_of(links)
        history.erase(links)
        self.add_counted(Events._make([*map(ids, renumbered(*events[:3])), *events[3:]]), counts)

    def retract(self, events: Events) -> None:
        for start in range(0, len(events.source), AT_ONCE):
            with self.lock:
                self.history.retract(
                    Events._make(column[start : start + AT_ONCE] for column in events)
                )

    def observe(self, events: Events, period: int, mode: Mode) -> Observed:
        """Events that share a time are all ranked and learned from before any is in the history."""
        history, before = self.history, self.recorder.events
        with self.lock:
            history.open(period, weighted=not np.isnan(events.weight).all())
        live = self.model.is_live
        learning = Learning(live and mode.learns, live and mode.rates, self.recorder.room_in_batch)
        work = plan(events, before, history.events, self._seed, learning, mode.ranks == "events")
        observed = Observed(Scores.empty(len(events.time)), [])
        for start, end in pairwise(work.stops):
            if start in work.probes and history.events:
                random = self._random(before + start)
                self._prober.keep(*self._prober.make_up(PROBES, random), random)
            if run := work.runs.get(start):
                if mode.ranks == "events":
                    observed.ranks.append(self._rank_events(events, slice(start, run.end), mode))
                if history.events:
                    self.model.learn_events(work.queries, run.first_query, run.end_query)
            with self.lock:
                self.recorder.record(events, work.scorer_learns, start, end, observed.scores)
            self.recorder.step_if_due()
        if history.links > history.size * 5 // 4 + 4096:
            with self.lock:
                history.evict(self._random(before))
        return observed

    def _rank_events(self, events: Events, tied: slice, mode: Mode) -> Ranks:
        source, relation, target = (column[tied] for column in events[:3])
        edges = Snapshot._make((source, relation, target, np.ones_like(source)))
        return rank_all(self.reader, self.reader.moment(), edges, mode.both_ways, mode.baselines)

    def close(self, period: int, next_period: int, moved: tuple[Ids, Floats], mode: Mode) -> Report:
        """`moved` has the embeddings that changed in the period."""
        history = self.history
        with self.lock:
            history.open(period)
        self._closes += 1
        random, (on_time, learned) = self._random(self._closes, 1), history.snapshots()
        # Learning changes nothing that grading reads, so a second core can take it.
        grading = partial(self._grade, on_time, learned, mode)
        graded = self._workers.submit(grading).result if self._workers else grading
        queries = period_queries(history.events, self.recorder.events)
        self.model.learn_period(learned, queries * mode.learns, random)
        report = graded()
        self._chance.learn(history, next_period - period, random)
        probes = boundary_probes(history.events, self.recorder.events) * mode.rates
        asked = self._prober.make_up(probes, random)
        with self.lock:
            if history.links > history.size:
                history.evict(random)
            history.settle(next_period)
            self.model.commit(*moved)
        self._prober.keep(*asked, random)
        self._published = None
        return report

    def _grade(self, on_time: Snapshot, learned: Snapshot, mode: Mode) -> Report:
        reader, settled, report = self.reader, self.history.settled(), Report()
        if mode.grades:
            report = grade(reader, settled, on_time, self._baselines, self._random(self._closes, 2))
        if mode.ranks == "periods":
            report.ranks = rank_all(reader, settled, on_time, mode.both_ways, mode.baselines)
        accuracy = report.accuracy
        if self._published and len(on_time.source):
            accuracy.coverage, accuracy.published_hit_rate = outcomes(*self._published, on_time)
        accuracy.hierarchy = krackhardt(learned.source, learned.target)
        return report

    def forecast(self, watched: tuple[Ids, Ids], events: int) -> Forecasts:
        """Just after a boundary, whose period had so many events."""
        settings, history, moment = self.settings, self.history, self.reader.moment()
        limit = settings.max_forecasts
        limit = min(max(events, FEWEST_FORECASTS), MOST_FORECASTS) if limit is None else limit
        *pairs, active = history.likeliest_to_act(settings.active_for, limit)
        keys = pack(*pairs)
        extra = np.setdiff1d(pack(*watched), keys)
        omitted = active - len(keys) - history.count_active(*unpack(extra), settings.active_for)
        sources, relations = unpack(np.append(keys, extra))
        own = sources % self._shard[1] == self._shard[0]
        sources, relations = sources[own], relations[own]
        wanted = ONLY_NEW if settings.only_new else NO_FILTER

        def rank(start: int) -> Ranked:
            part = slice(start, start + AT_ONCE)
            return self.reader.rank(
                moment, sources[part], 2 * relations[part], settings.top, wanted
            )

        parts = (self._workers.map if self._workers else map)(
            rank, range(0, len(sources) or 1, AT_ONCE)
        )
        ranked = Ranked._make(map(np.concatenate, zip(*parts, strict=True)))
        self._published = sources, relations, ranked.nodes
        return Forecasts(sources, relations, ranked, omitted)

    def priors(self, relations: Ids) -> Ranked:
        """The forecasts for sources never seen. A relation of -1 has no candidates."""
        directed, at = np.unique(np.maximum(2 * relations, -1), return_inverse=True)
        ranked = self.reader.rank(
            self.reader.moment(), np.full_like(directed, -1), directed, self.settings.top
        )
        return ranked.part(at)

    def _random(self, *place: int) -> np.random.Generator:
        """Draws depend on the seed and the place in the stream, so they need no saving."""
        return np.random.default_rng([self._seed, *place, len(place)])

    def counts(self) -> dict[str, int]:
        model = self.model
        return {"history": self.history.links, "undone": model.undone, "gpu_bytes": model.gpu_bytes}

    def export_weights(self) -> Weights:
        arrived = self.history.catalogue.live.nodes["arrival"]
        return self.model.export_weights(ids(np.flatnonzero(arrived)))

    def _parts(self) -> dict[str, History | Model | Recorder | Chance]:
        return {
            "history": self.history,
            "model": self.model,
            "recorder": self.recorder,
            "chance": self._chance,
        }

    def export(self) -> State:
        state = {
            "progress": np.array([self._relations, self._closes]),
            "baselines": self._baselines.copy(),
        }
        state |= dict(zip(("sources", "relations", "targets"), self._published or (), strict=False))
        for name, part in self._parts().items():
            state |= prefixed(name, part.export())
        return state

    def restore(self, state: State) -> None:
        self._relations, self._closes = state["progress"].tolist()
        self._baselines = state["baselines"].copy()
        if "sources" in state:
            self._published = state["sources"], state["relations"], state["targets"]
        for name, part in self._parts().items():
            part.restore(section(name, state))
