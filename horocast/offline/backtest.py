"""A backtest by the benchmark protocol, through the stages that `serve` runs."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from horocast.streams.errors import HorocastError
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.intake import IntakeResult
from horocast.streams.intake.rows import Refusal
from horocast.streams.log.entries import Entry
from horocast.streams.settings import Settings
from horocast.streams.stages.pipeline import Pipeline

SPLITS = ("valid", "test")
MODES = ("online", "frozen", "baseline")
LINKS = ("all", "repeated", "new")
HITS = (1, 3, 10)
PLOTTED_POINTS = 120


class Point(NamedTuple):
    period: int
    scored: int
    mrr: float


class Backtest:
    """One run up to the validation periods, and from there two: one that learns and one frozen.

    Stored weights have seen the training periods already, so with them the first run is frozen.
    """

    def __init__(self, settings: Settings, valid_from: int, test_from: int, plotted: bool) -> None:
        if settings.forecast.model == "none":
            raise HorocastError("--model none makes no forecasts to evaluate")
        if valid_from > test_from:
            raise HorocastError("--valid-from must not be after --test-from")
        self.settings, self.valid_from, self.test_from = settings, valid_from, test_from
        self.plotted = plotted
        self.refusals: list[Refusal] = []
        self.curves: dict[str, list[Point]] = defaultdict(list)
        self._sums: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        self._first = (
            "frozen" if settings.forecast.weights or settings.forecast.frozen else "online"
        )
        self._runs = {self._first: self._pipeline(self._first)}

    def _pipeline(self, mode: str) -> Pipeline:
        forecast = replace(self.settings.forecast, frozen=mode == "frozen")
        pipeline = Pipeline(replace(self.settings, forecast=forecast))
        stage = pipeline.forecasting
        assert stage.forecaster
        stage.forecasts, stage.forecaster.scoring = False, self.plotted
        return pipeline

    def run(self, events: EventFile, advance: Callable[[int], None]) -> None:
        intake = self._runs[self._first].intake
        for batch in events.batches():
            self._follow(intake.take_table(batch), advance)
        self._follow(intake.close_files(), advance)

    def _follow(self, taken: IntakeResult, advance: Callable[[int], None]) -> None:
        self.refusals += taken.refusals
        for entry in taken.entries:
            examined = entry.period is not None and entry.period >= self.valid_from
            if examined and len(self._runs) == 1 and not self.settings.forecast.frozen:
                self._fork()
            for mode, pipeline in self._runs.items():
                pipeline.forecasting.exam = examined
                for _ in pipeline.follow(IntakeResult(entries=[entry], refusals=[])):
                    pass
                if entry.boundary:
                    self._record(mode, entry)
            if entry.boundary:
                advance(self._runs[self._first].forecasting.summaries[-1].events)

    def _fork(self) -> None:
        mode = "online" if self._first == "frozen" else "frozen"
        self._runs[mode] = self._pipeline(mode)
        for stage, twin in zip(
            self._runs[self._first].stages, self._runs[mode].stages, strict=True
        ):
            twin.restore(stage.export())

    def _record(self, mode: str, entry: Entry) -> None:
        report = self._runs[mode].forecasting.report
        assert report
        assert entry.period is not None
        # Recurrence learns nothing, so one run's is enough.
        names = (mode, "baseline") if mode == self._first else (mode,)
        for name, mrr in zip(names, (report.mrr, report.baseline_mrr), strict=False):
            if mrr is not None:
                self.curves[name].append(Point(entry.period, report.scored, mrr))
        if exam := report.exam:
            split = "test" if entry.period >= self.test_from else "valid"
            for name, ranks in zip(names, (exam.rank, exam.baseline_rank), strict=False):
                parts = ranks, ranks[exam.repeated], ranks[~exam.repeated]
                for links, part in zip(LINKS, parts, strict=True):
                    sums = {"queries": len(part), "mrr": (1 / part).sum()}
                    sums |= {f"hits_at_{k}": (part <= k).sum() for k in HITS}
                    self._sums[split, name, links].update(sums)

    def results(self) -> dict[str, Any]:
        """By split, mode and kind of link: the number of queries and their mean metrics."""
        results: dict[str, Any] = {}
        for (split, mode, links), sums in self._sums.items():
            count = sums["queries"]
            means = {
                name: round(total / count, 6) if count else None for name, total in sums.items()
            }
            results.setdefault(split, {}).setdefault(mode, {})[links] = means | {"queries": count}
        return results

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        calendar = self.settings.calendar

        def moments(periods: Any) -> Any:
            starts = np.array([calendar.start(period) for period in periods])
            return starts if calendar.steps else (starts * 1000).astype("datetime64[ms]")

        figure = Figure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        stride = -(-len(self.curves["baseline"]) // PLOTTED_POINTS) or 1
        for mode in MODES:
            if self.curves[mode]:
                periods, scored, mrr = map(np.array, zip(*self.curves[mode], strict=True))
                bins = np.arange(0, len(periods), stride)
                means = np.add.reduceat(scored * mrr, bins) / np.add.reduceat(scored, bins)
                axes.plot(moments(periods[bins].tolist()), means, label=mode)
        for moment in moments([self.valid_from, self.test_from]):
            axes.axvline(moment, color="grey", linestyle=":")
        axes.set(
            title="Dotted lines: the validation and test periods begin", ylabel="MRR of targets"
        )
        axes.legend()
        figure.savefig(path)
