"""The forecaster: surprises as events come, and at each boundary a summary and forecasts."""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from horocast.forecaster.settings import Mode
from horocast.streams.arrays import Array, objects
from horocast.streams.errors import HorocastError, settings_errors
from horocast.streams.events.messages import FORECASTS, PERIODS, Records, Summary, Surprise
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG, VECTORS, Boundary, Edges, Entry, Names, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.backlog import Backlog
from horocast.streams.stages.node_vectors import NodeVectors
from horocast.streams.stages.reading import GraphReader
from horocast.streams.stages.rendering import encode, forecast_pairs, period_of
from horocast.streams.stages.shared import Shared
from horocast.streams.stages.stage import Inbox, Output, Stage
from horocast.streams.stages.surprises import surprise_records, surprises
from horocast.streams.stages.watchlist import WatchList

if TYPE_CHECKING:
    from horocast.forecaster.forecaster import Forecaster
    from horocast.forecaster.links.scoring import Scores
    from horocast.forecaster.queries import Events
    from horocast.forecaster.report import Ranks

_GAUGED = (
    "mrr",
    "hits_at_1",
    "hits_at_10",
    "baseline_mrr",
    "coverage",
    "published_hit_rate",
    "omitted",
)


class Graded(NamedTuple):
    """What one entry gave, besides its records."""

    entry: Entry
    scores: "Scores | None"  # of its events
    ranks: list["Ranks"]  # as its mode asked
    summary: Summary | None
    forgotten: frozenset[tuple[str, str]] = frozenset()  # types and names


class ForecastStage(Stage):
    role = "forecaster"
    pins = ("dim", "model", "preset", "ablation")
    reads = (LOG, VECTORS)
    queue_bytes = 64 << 20  # to see whether a backlog closes the next period

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._directory, self._vectors = Directory(searchable=True), NodeVectors(settings.train.dim)
        self._shared = shared = Shared(settings, self._directory, self._vectors)
        self._forecaster, self._weights = _forecaster(shared)
        shared.model = self._forecaster.reader if self._forecaster else None
        self.reader = GraphReader(shared)
        self._watch_list, self._backlog = WatchList(settings.stream.watch_list), Backlog()
        self._delay: float | None = None
        self._counts: Counter[str] = Counter()
        self._period_counts: dict[int | None, list[int]] = defaultdict(
            lambda: [0, 0]
        )  # events, and late

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None:
        moved, wanted = inbox.shares(VECTORS, entry.seq) if entry.boundary else [], True
        if moved is None:
            return None
        choosy = self._forecaster and not self.settings.forecast.backlog_forecasts
        if entry.boundary and entry.boundary.forecast and choosy:
            if (worth := self._backlog.worth_forecasting(inbox)) is None:
                return None
            wanted = worth
        return [*self.apply(entry, moved, Mode(forecasts=wanted))[0]]

    def apply(self, entry: Entry, moved: list[Share], mode: Mode) -> tuple[list[Records], Graded]:
        """Take the next entry. `moved` has the embedder's vectors, if it is a boundary."""
        mode = replace(mode, learns=False) if self.settings.forecast.frozen else mode
        records: list[Records] = []
        graded = Graded(entry, None, [], None)
        if entry.renamed:
            with self._shared.lock:
                self._directory.rename(entry.renamed)
                if entry.merged and self._forecaster:
                    self._forecaster.move_links(entry.merged.apply)
        if entry.names:
            self._add(entry.names)
        if entry.edges:
            graded = self._observe(entry, entry.edges, mode, records)
        if entry.retracted and self._forecaster:
            self._forecaster.retract(self._events(entry.retracted, entry.retracted_weights))
        if entry.released is not None:
            graded = graded._replace(forgotten=self._release(entry, entry.released))
        if entry.boundary:
            graded = self._close(graded, entry.boundary, self._move(moved), mode, records)
        self.seq = entry.seq
        return records, graded

    def _add(self, names: Names) -> None:
        if not (len(names.nodes) or names.relations or names.types):
            return
        with self._shared.lock:
            self._directory.add(names)
            self._vectors.grow(self._directory.size)
            if self._forecaster:
                keys = self._node_keys(names.nodes) if self.settings.forecast.weights else []
                self._forecaster.add_nodes(names.nodes, names.node_types, names.node_names, keys)
                if names.relations:
                    self._forecaster.add_relations(names.relations)

    def _node_keys(self, nodes: Array) -> list[str]:
        return weight_keys(*self._directory.describe(nodes))

    def _events(self, edges: Edges, weights: Array | None) -> "Events":
        from horocast.forecaster.queries import Events

        triple = (np.array(column, np.int32) for column in edges[:3])
        weight = np.full(len(edges.time), np.nan) if weights is None else np.array(weights, float)
        stamp = np.array(edges.time, float)
        return Events._make(
            [*triple, in_periods(self.settings.calendar, stamp, edges.period), weight, stamp]
        )

    def _observe(self, entry: Entry, edges: Edges, mode: Mode, records: list[Records]) -> Graded:
        assert entry.period is not None
        self._vectors.count(edges)
        counts = self._period_counts[entry.period]
        counts[0] += len(edges.source)
        counts[1] += int(np.count_nonzero(edges.period < entry.period))
        if not self._forecaster:
            return Graded(entry, None, [], None)
        scores, ranks = self._forecaster.observe(
            self._events(edges, entry.weights), entry.period, mode
        )
        if rate := self._forecaster.surprise_rate:
            found = surprises(entry, scores, rate, self._directory, self.settings.calendar)
            self._counts.update(scored=len(edges.source), surprises=len(found))
            if found:
                with self._shared.lock:
                    self._shared.surprises += found
                records.append(surprise_records(found))
        return Graded(entry, scores, ranks, None)

    def _release(self, entry: Entry, nodes: Array) -> frozenset[tuple[str, str]]:
        """Returns those that were forgotten, and not merely dropped."""
        shared, (names, types) = self._shared, self._directory.describe(nodes)
        gone = frozenset(zip(types, names, strict=True))
        with shared.lock:
            if self._forecaster:
                self._forecaster.release(nodes)
            self._directory.release(nodes)
            self._vectors.release(nodes)
            for _ in range(len(shared.surprises)):
                each = shared.surprises.popleft()
                if gone.isdisjoint(
                    [(each.source_type, each.source), (each.target_type, each.target)]
                ):
                    shared.surprises.append(each)
        forgotten = frozenset() if entry.evicted or entry.merged else gone
        self._watch_list.forget(forgotten)
        return forgotten

    def _move(self, moved: list[Share]) -> tuple[Array, Array]:
        nodes, vectors = (
            np.concatenate([s.arrays[name] for s in moved]) for name in ("nodes", "vectors")
        )
        if vectors.shape[1] != self.settings.train.dim:
            raise HorocastError(f"the embedder runs with --dim {vectors.shape[1]}; match it")
        with self._shared.lock:
            self._vectors.move(nodes, vectors)
        return nodes, np.nan_to_num(vectors, posinf=0, neginf=0)

    def _close(
        self,
        graded: Graded,
        boundary: Boundary,
        moved: tuple[Array, Array],
        mode: Mode,
        records: list[Records],
    ) -> Graded:
        calendar, period = self.settings.calendar, graded.entry.period
        assert period is not None
        # Format 1 did not note the first period until it closed.
        counted = [self._period_counts.pop(key, [0, 0]) for key in (period, None)]
        events, late = map(sum, zip(*counted, strict=True))
        periods = {
            "period": period_of(calendar, period),
            "next_period": period_of(calendar, boundary.next_period),
        }
        summary = Summary(**periods, events=events, late=late)  # type: ignore[arg-type]
        if self._forecaster:
            report = self._forecaster.close(period, boundary.next_period, moved, mode)
            for name, value in vars(report.accuracy).items():
                setattr(summary, name, value if value is None else round(value, 6))
            summary.baseline = report.baseline
            graded.ranks.extend([report.ranks] if report.ranks else [])
            if boundary.forecast and mode.forecasts:
                records.append(self._forecasts(self._forecaster, summary))
        self._counts.update(periods=1, forecasts=summary.next_forecasts)
        with self._shared.lock:
            self._shared.summaries.append(summary)
        self._delay = time.time() - boundary.stamp
        records.append(Records(PERIODS, [(encode(summary.period.start), encode(summary))]))
        return graded._replace(summary=summary)

    def _forecasts(self, forecaster: "Forecaster", summary: Summary) -> Records:
        directory, period = self._directory, summary.next_period
        known, cold = self._watch_list.resolve(directory)
        nodes, relations = np.array(known, np.int32).reshape(-1, 2).T
        forecasts = forecaster.forecast((nodes, relations), summary.events)
        summary.next_forecasts, summary.omitted = (
            len(forecasts.sources) + len(cold),
            forecasts.omitted,
        )
        names, types = directory.describe(forecasts.sources)
        relation_names = objects(directory.relation_names)[forecasts.relations].tolist()
        keys = list(zip(types, names, relation_names, strict=True))
        pairs = [forecast_pairs(directory, period, keys, forecasts.ranked)]
        if cold:
            prior = forecaster.priors(np.array([relation for _, relation in cold], np.int32))
            pairs.append(
                forecast_pairs(directory, period, [key for key, _ in cold], prior, cold=True)
            )
        return Records(FORECASTS, chain(*pairs))

    def save_weights(self, path: Any) -> None:
        from horocast.forecaster import weights

        assert self._forecaster
        keys = self._node_keys(np.arange(self._directory.size))
        weights.save(path, self._forecaster.export_weights(), keys, self._directory.relation_names)

    def gauges(self) -> dict[str, float]:
        gauges: dict[str, float] = {
            name: self._counts[name] for name in ("periods", "forecasts", "scored", "surprises")
        }
        gauges |= self._forecaster.counts() if self._forecaster else {"undone": 0}
        if self._delay is not None:
            gauges["delay"] = self._delay
        if self._shared.summaries:
            values = {name: getattr(self._shared.summaries[-1], name) for name in _GAUGED}
            gauges |= {name: value for name, value in values.items() if value is not None}
        return gauges

    def export(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "forecaster": self._forecaster.export() if self._forecaster else {},
            "directory": self._directory.export(),
            "vectors": self._vectors.export(self._directory.size),
            "summaries": msgspec.to_builtins(list(self._shared.summaries)),
            "surprises": msgspec.to_builtins(list(self._shared.surprises)),
            "counts": dict(self._counts),
            "period_counts": [[period, *counts] for period, counts in self._period_counts.items()],
            "forgotten": sorted(self._watch_list.forgotten),
            "weights": self._weights,
        }

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        self._check_weights(state["weights"])
        self.seq, self._counts = state["seq"], Counter(state["counts"])
        self._period_counts.update({period: counts for period, *counts in state["period_counts"]})
        try:
            if self._forecaster:
                self._forecaster.restore(state["forecaster"])
        except (KeyError, RuntimeError, ValueError):
            # Only ETH's shapes follow a file, and format 1 did not note which.
            if self.settings.forecast.model != "eth":
                raise
            raise HorocastError(_OTHER_WEIGHTS) from None
        self._directory.restore(state["directory"])
        self._vectors.restore(state["vectors"])
        self._shared.summaries.extend(msgspec.convert(state["summaries"], list[Summary]))
        self._shared.surprises.extend(msgspec.convert(state["surprises"], list[Surprise]))
        self._watch_list.forgotten = set(state["forgotten"])

    def _check_weights(self, saved: str | None) -> None:
        """The default model has all its weights in its state, so it needs the file no more."""
        optional = self.settings.forecast.model != "eth" and not self._weights
        if saved is not None and saved != self._weights and not optional:
            raise HorocastError(_OTHER_WEIGHTS)
        self._weights = self._weights or saved or ""


_OTHER_WEIGHTS = "this graph began with other --weights, which cannot change: give the same"


def weight_keys(names: list[str], types: list[str]) -> list[str]:
    """What these nodes are called in a weights file."""
    return [encode(pair).decode() for pair in zip(types, names, strict=True)]


def in_periods(calendar: Calendar, time: Array, period: Array) -> Array:
    """Times counted in periods, whose lengths may differ. NaN stays NaN."""
    if len(period) and period.min() == period.max():
        periods, at = period[:1], np.zeros(len(period), int)
    else:
        periods, at = np.unique(period, return_inverse=True)
    edges = [
        (np.nan, 0) if p == NO_PERIOD else (calendar.start(p), calendar.start(p + 1))
        for p in periods.tolist()
    ]
    start, end = np.array(edges).reshape(-1, 2)[at].T
    inside: Array = np.minimum(
        period + (time - start) / (end - start), np.nextafter(period + 1.0, -np.inf)
    )
    return inside


@settings_errors()
def _forecaster(shared: Shared) -> "tuple[Forecaster | None, str]":
    """With the fingerprint of its weights file, if it has one."""
    settings, compute = shared.settings, shared.settings.compute
    if settings.forecast.model == "none":
        return None, ""
    from horocast.forecaster.forecaster import Forecaster  # its kernels are slow to import
    from horocast.forecaster.weights import fingerprint

    made = Forecaster(
        settings.forecast,
        settings.train.dim,
        compute.seed,
        settings.threads,
        compute.device,
        shared.lock,
    )
    return made, fingerprint(settings.forecast.weights) if settings.forecast.weights else ""
