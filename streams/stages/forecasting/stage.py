"""The forecaster: surprises as events come, and at each boundary a summary and forecasts."""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from horocast.forecaster.settings import Mode
from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import PERIODS, Records, Summary, Surprise
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG, VECTORS, Boundary, Edges, Entry, Names, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.backlog import Backlog
from horocast.streams.stages.forecasting.model_events import model_events
from horocast.streams.stages.forecasting.model_loading import (
    OTHER_WEIGHTS,
    checked_weights,
    load_forecaster,
    weight_keys,
)
from horocast.streams.stages.forecasting.node_vectors import NodeVectors
from horocast.streams.stages.forecasting.period_forecasts import period_forecasts
from horocast.streams.stages.forecasting.reading import GraphReader
from horocast.streams.stages.forecasting.shared import Shared
from horocast.streams.stages.forecasting.surprises import surprise_records, surprises
from horocast.streams.stages.forecasting.watchlist import WatchList
from horocast.streams.stages.rendering import encode, period_of
from horocast.streams.stages.stage import Inbox, Output, Stage

if TYPE_CHECKING:
    from horocast.forecaster.links.scoring import Scores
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
    reads: tuple[str, ...] = (LOG, VECTORS)
    queue_bytes = 64 << 20  # to see whether a backlog closes the next period

    def __init__(self, settings: Settings, shard: int = 0, shards: int = 1) -> None:
        super().__init__(settings)
        self._shard, self._shards = shard, shards
        self._directory, self._vectors = Directory(searchable=True), NodeVectors(settings.train.dim)
        self._shared = shared = Shared(settings, self._directory, self._vectors)
        self._forecaster, self._weights = load_forecaster(shared, (shard, shards))
        shared.model = self._forecaster.reader if self._forecaster else None
        self.reader = GraphReader(shared)
        self._watch_list, self._backlog = WatchList(settings.stream.watch_list), Backlog()
        self._delay: float | None = None
        self._counts: Counter[str] = Counter()
        # Each open period's events, and how many of them are late.
        self._period_counts: dict[int | None, list[int]] = defaultdict(lambda: [0, 0])

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None:
        moved = inbox.shares(VECTORS, entry.seq) if entry.boundary else []
        if moved is None or (wanted := self._wants_forecasts(entry, inbox)) is None:
            return None
        return [*self.apply(entry, moved, Mode(forecasts=wanted))[0]]

    def _wants_forecasts(self, entry: Entry, inbox: Inbox) -> bool | None:
        """None until more of the log has come."""
        choosy = self._forecaster and not self.settings.forecast.backlog_forecasts
        if entry.boundary and entry.boundary.forecast and choosy:
            return self._backlog.worth_forecasting(inbox)
        return True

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
            self._forecaster.retract(
                model_events(self.settings.calendar, entry.retracted, entry.retracted_weights)
            )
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

    def _observe(self, entry: Entry, edges: Edges, mode: Mode, records: list[Records]) -> Graded:
        assert entry.period is not None
        self._vectors.count(edges)
        counts = self._period_counts[entry.period]
        counts[0] += len(edges.source)
        counts[1] += int(np.count_nonzero(edges.period < entry.period))
        if not self._forecaster:
            return Graded(entry, None, [], None)
        scores, ranks = self._forecaster.observe(
            model_events(self.settings.calendar, edges, entry.weights), entry.period, mode
        )
        if rate := self._forecaster.surprise_rate:
            found = surprises(entry, scores, rate, self._directory, self.settings.calendar)
            own = int(np.count_nonzero(edges.source % self._shards == self._shard))
            self._counts.update(scored=own, surprises=len(found))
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
                records.append(
                    period_forecasts(
                        self._forecaster, self._directory, self._watch_list, summary, self._shard
                    )
                )
        self._counts.update(periods=1, forecasts=summary.next_forecasts)
        with self._shared.lock:
            self._shared.summaries.append(summary)
        self._delay = time.time() - boundary.stamp
        records.append(summary_records(summary))
        return graded._replace(summary=summary)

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
        self._weights = checked_weights(self.settings, self._weights, state["weights"])
        self.seq, self._counts = state["seq"], Counter(state["counts"])
        self._period_counts.update({period: counts for period, *counts in state["period_counts"]})
        try:
            if self._forecaster:
                self._forecaster.restore(state["forecaster"])
        except (KeyError, RuntimeError, ValueError):
            # Only ETH's shapes follow a file, and format 1 did not note which.
            if self.settings.forecast.model != "eth":
                raise
            raise HorocastError(OTHER_WEIGHTS) from None
        self._directory.restore(state["directory"])
        self._vectors.restore(state["vectors"])
        self._shared.summaries.extend(msgspec.convert(state["summaries"], list[Summary]))
        self._shared.surprises.extend(msgspec.convert(state["surprises"], list[Surprise]))
        self._watch_list.forgotten = set(state["forgotten"])


def summary_records(summary: Summary) -> Records:
    return Records(PERIODS, [(encode(summary.period.start), encode(summary))])
