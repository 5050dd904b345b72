"""The snapshot aggregator and forecaster: at each boundary, a summary and the next forecasts."""

import time
from collections import deque
from itertools import chain
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from horocast.streams.arrays import Array, objects
from horocast.streams.errors import HorocastError, settings_errors
from horocast.streams.events.messages import FORECASTS, PERIODS, Records, Summary
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG, VECTORS, Boundary, Entry, Names, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.node_vectors import NodeVectors
from horocast.streams.stages.rendering import candidates, encode, forecast_pairs, period_of
from horocast.streams.stages.stage import Inbox, Output, Stage
from horocast.streams.stages.watchlist import Key, WatchList

if TYPE_CHECKING:
    from horocast.forecaster.forecaster import Forecaster
    from horocast.forecaster.report import Report

RECENT_SUMMARIES = 1000
_ACCURACY = (
    *("mrr", "hits_at_1", "hits_at_10", "baseline_mrr"),
    *("coverage", "published_hit_rate", "hierarchy"),
)


class ForecastStage(Stage):
    role = "forecaster"
    pins = ("dim", "model", "preset", "ablation")
    reads = (LOG, VECTORS)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.watch_list = WatchList(settings.stream.watch_list)
        self.forecaster = _forecaster(settings)
        self.directory = Directory(searchable=True)
        self.atlas = NodeVectors(settings.train.dim)
        self.summaries: deque[Summary] = deque(maxlen=RECENT_SUMMARIES)
        # Held while names change, so that another thread never reads an id as the wrong node.
        self.lock = Lock()
        # A backtest asks for every event's rank instead of forecasts, and reads `report`.
        self.exam, self.forecasts = False, True
        self.report: Report | None = None
        self.open: int | None = None  # the period that the last boundary opened
        self._delay: float | None = None
        self._counts = dict.fromkeys(("events", "late", "periods", "forecasts", "undone"), 0)

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None:
        moved = inbox.shares(VECTORS, entry.seq) if entry.boundary else []
        if moved is None:
            return None
        forecaster = self.forecaster
        if entry.names:
            self._add(entry.names)
        if edges := entry.edges:
            self.atlas.count(edges)
            self._counts["events"] += len(edges.source)
            self._counts["late"] += int((edges.period < entry.period).sum())
            if forecaster:
                forecaster.observe(edges.source, edges.relation, edges.target, edges.period)
        if (edges := entry.retracted) and forecaster:
            forecaster.retract(edges.source, edges.relation, edges.target, edges.period)
        if entry.released is not None:
            self._release(entry.released)
        if entry.boundary:
            assert entry.period is not None
            self._move(moved)
            return self._close(entry.period, entry.boundary)
        return []

    def _add(self, names: Names) -> None:
        with self.lock:
            self.directory.add(names)
            self.atlas.grow(self.directory.size)
            if not self.forecaster:
                return
            self.forecaster.add_nodes(names.nodes, names.node_types, names.node_names)
            if self.settings.forecast.weights:
                relations = [self.directory.relations[name] for name in names.relations]
                self.forecaster.bind_nodes(names.nodes, self.node_keys(names.nodes))
                self.forecaster.bind_relations(np.array(relations, np.int32), names.relations)

    def node_keys(self, nodes: Array) -> list[str]:
        return weight_keys(*self.directory.describe(nodes))

    def _release(self, nodes: Array) -> None:
        self.watch_list.resolve(self.directory)  # notes the watched nodes that are about to go
        with self.lock:
            if self.forecaster:
                self.forecaster.release(nodes)
            self.directory.release(nodes)
            self.atlas.release(nodes)

    def _move(self, moved: list[Share]) -> None:
        for share in moved:
            nodes, vectors = share.arrays["nodes"], share.arrays["vectors"]
            if vectors.shape[1] != self.settings.train.dim:
                raise HorocastError(f"the embedder runs with --dim {vectors.shape[1]}; match it")
            with self.lock:
                self.atlas.move(nodes, vectors)
            if self.forecaster:
                self.forecaster.set_embeddings(nodes, vectors)

    def _close(self, period: int, boundary: Boundary) -> list[Output]:
        calendar, counts = self.settings.calendar, self._counts
        summary = Summary(
            period=period_of(calendar, period),
            events=counts["events"],
            late=counts["late"],
            next_period=period_of(calendar, boundary.next_period),
        )
        outputs: list[Output] = []
        if self.forecaster:
            wanted = boundary.forecast and self.forecasts
            known, cold = self.watch_list.resolve(self.directory) if wanted else ([], [])
            nodes, relations = np.array(known, np.int32).reshape(-1, 2).T.copy()
            self.report = report = self.forecaster.close(
                period, boundary.next_period, (nodes, relations), self.exam, wanted
            )
            for name in _ACCURACY:
                if (value := getattr(report, name)) is not None:
                    setattr(summary, name, round(float(value), 6))
            summary.scored, summary.omitted = int(report.scored), int(report.omitted)
            counts["undone"] += int(report.undone)
            if wanted:
                summary.next_forecasts = len(report.sources) + len(cold)
                outputs.append(self._forecasts(summary, report, cold))
        counts |= {"events": 0, "late": 0, "periods": counts["periods"] + 1}
        counts["forecasts"] += summary.next_forecasts
        with self.lock:
            self.summaries.append(summary)
        self.open, self._delay = boundary.next_period, time.time() - boundary.stamp
        return [*outputs, Records(PERIODS, [(encode(summary.period.start), encode(summary))])]

    def _forecasts(
        self, summary: Summary, report: "Report", cold: list[tuple[Key, int]]
    ) -> Records:
        assert self.forecaster
        directory, period = self.directory, summary.next_period
        names, types = directory.describe(report.sources)
        relations = objects(directory.relation_names)[report.relations].tolist()
        keys = list(zip(types, names, relations, strict=True))
        pairs = [forecast_pairs(period, keys, candidates(directory, report.ranked))]
        if cold:
            directed = np.array([max(2 * relation, -1) for _, relation in cold], np.int32)
            nobody = np.full(len(cold), -1, np.int32)
            prior = self.forecaster.rank(nobody, directed, self.settings.forecast.top)
            keys = [key for key, _ in cold]
            pairs.append(forecast_pairs(period, keys, candidates(directory, prior), cold=True))
        return Records(FORECASTS, chain(*pairs))

    def gauges(self) -> dict[str, float]:
        gauges: dict[str, float] = {
            name: self._counts[name] for name in ("periods", "forecasts", "undone")
        }
        if self.forecaster:
            gauges |= self.forecaster.counts()
        if self._delay is not None:
            gauges["delay"] = self._delay
        if self.summaries:
            last = self.summaries[-1]
            values = {name: getattr(last, name) for name in (*_ACCURACY, "omitted")}
            gauges |= {name: value for name, value in values.items() if value is not None}
        return gauges

    def export(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "open": self.open,
            "forecaster": self.forecaster.export() if self.forecaster else {},
            "directory": self.directory.export(),
            "atlas": self.atlas.export(self.directory.size),
            "summaries": msgspec.to_builtins(list(self.summaries)),
            "counts": dict(self._counts),
            "watched": sorted(self.watch_list.met),
        }

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        self.seq, self.open, self._counts = state["seq"], state["open"], state["counts"]
        if self.forecaster:
            self.forecaster.restore(state["forecaster"])
        self.directory.restore(state["directory"])
        self.atlas.restore(state["atlas"])
        self.summaries.extend(msgspec.convert(state["summaries"], list[Summary]))
        self.watch_list.met = set(state["watched"])


def weight_keys(names: list[str], types: list[str]) -> list[str]:
    """What these nodes are called in a weights file."""
    return [encode(pair).decode() for pair in zip(types, names, strict=True)]


@settings_errors()
def _forecaster(settings: Settings) -> "Forecaster | None":
    if settings.forecast.model == "none":
        return None
    from horocast.forecaster.forecaster import Forecaster  # torch is slow to import

    compute = settings.compute
    return Forecaster(
        settings.forecast, settings.train.dim, compute.seed, settings.threads, compute.device
    )
