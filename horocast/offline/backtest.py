"""A backtest, through the stages that `serve` runs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from horocast.forecaster.baselines import BASELINES
from horocast.forecaster.report import MODEL, Ranks
from horocast.forecaster.settings import Mode
from horocast.offline.accuracy import summarise
from horocast.offline.batches import taken_until
from horocast.streams.errors import HorocastError
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import Rejection
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline

SPLITS = ("valid", "test")
RUNS = ("online", "frozen")
PLOTTED_POINTS = 120


class Protocol(NamedTuple):
    next_event: bool  # or else each event is ranked from its period's start
    direction: str
    valid_from: float
    test_from: float


class Point(NamedTuple):
    period: int
    scored: int
    mrr: float


class Backtest:
    """One run up to validation, and from there two: one that learns and one frozen.

    Stored weights have seen the training periods already, so with them the first run is frozen.
    """

    def __init__(self, settings: Settings, protocol: Protocol, plotted: bool) -> None:
        forecast = settings.forecast
        if forecast.model == "none":
            raise HorocastError("--model none makes no forecasts to evaluate")
        if protocol.valid_from > protocol.test_from:
            raise HorocastError("--valid-from must not be after --test-from")
        self.settings = replace(settings, forecast=replace(forecast, surprise_rate=0.0))
        self.protocol = protocol
        self.rejections: list[Rejection] = []
        self.curves: dict[str, list[Point]] = defaultdict(list)
        self._mode = Mode(
            forecasts=False, grades=plotted, rates=False, both_ways=protocol.direction != "forward"
        )
        self._ranks: dict[tuple[str, str], list[Ranks]] = defaultdict(list)
        self._first = "frozen" if forecast.weights or forecast.frozen else "online"
        self._runs = {self._first: Pipeline(self.settings)}

    def run(self, events: EventFile, advance: Callable[[int], None]) -> None:
        starts = self.protocol.valid_from, self.protocol.test_from
        for passed, taken in taken_until(self._runs[self._first].intake, events, starts):
            self.rejections += taken.rejections
            for entry in taken.entries:
                if not self.protocol.next_event and entry.period is not None:
                    passed = int(
                        np.searchsorted(starts, self.settings.calendar.start(entry.period), "right")
                    )
                if passed and len(self._runs) == 1 and not self.settings.forecast.frozen:
                    self._fork()
                for run, pipeline in self._runs.items():
                    for result in pipeline.follow_entry(entry, self._mode_of(run, passed)):
                        if isinstance(result, Graded):
                            self._record(run, passed, result)
                advance(len(entry.edges.source) if entry.edges else 0)

    def _mode_of(self, run: str, passed: int) -> Mode:
        ranks = ("events" if self.protocol.next_event else "periods") if passed else None
        # The baselines learn nothing, so one run's are enough.
        baselines = BASELINES if run == self._first else ()
        return replace(self._mode, learns=run == "online", ranks=ranks, baselines=baselines)

    def _fork(self) -> None:
        twin = self._runs["online" if self._first == "frozen" else "frozen"] = Pipeline(
            self.settings
        )
        for stage, other in zip(self._runs[self._first].stages, twin.stages, strict=True):
            other.restore(stage.export())

    def _record(self, run: str, passed: int, graded: Graded) -> None:
        if graded.ranks:
            self._ranks[SPLITS[passed - 1], run] += graded.ranks
        if (summary := graded.summary) and summary.scored and graded.entry.period is not None:
            curves = {run: summary.mrr} | (
                {"baseline": summary.baseline_mrr} if run == self._first else {}
            )
            for name, mrr in curves.items():
                self.curves[name].append(Point(graded.entry.period, summary.scored, mrr or 0.0))

    def results(self) -> dict[str, Any]:
        """By split, run or baseline, and kind of link. `baseline` is the best on validation."""
        results: dict[str, Any] = {}
        how = self.protocol.direction, self.settings.forecast.top
        for (split, run), parts in self._ranks.items():
            found = results.setdefault(split, {})
            for name in parts[0].by if any(len(part.query) for part in parts) else ():
                found[run if name == MODEL else name] = summarise(parts, name, *how)
        results = {split: results[split] for split in SPLITS if results.get(split)}
        if not results:
            return results
        chooser = next(iter(results.values()))
        best = max(BASELINES, key=lambda name: chooser[name]["all"]["mrr"])
        return {split: found | {"baseline": found[best]} for split, found in results.items()} | {
            "baseline": best
        }

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        calendar = self.settings.calendar

        def moments(starts: Any) -> Any:
            return starts if calendar.steps else (np.array(starts) * 1000).astype("datetime64[ms]")

        figure = Figure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        stride = -(-len(self.curves["baseline"]) // PLOTTED_POINTS) or 1
        for name in (*RUNS, "baseline"):
            if self.curves[name]:
                periods, scored, mrr = map(np.array, zip(*self.curves[name], strict=True))
                bins = np.arange(0, len(periods), stride)
                means = np.add.reduceat(scored * mrr, bins) / np.add.reduceat(scored, bins)
                axes.plot(
                    moments([calendar.start(period) for period in periods[bins]]), means, label=name
                )
        for moment in moments([self.protocol.valid_from, self.protocol.test_from]):
            axes.axvline(moment, color="grey", linestyle=":")
        axes.set(
            title="Dotted lines: validation and the test begin",
            ylabel="MRR of the period's targets",
        )
        axes.legend()
        figure.savefig(path)
