"""The flights, a day at a time, through the stages in this process."""

from collections.abc import Iterable, Iterator
from time import monotonic, sleep
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from horocast.api.graph import Graph
from horocast.streams.metrics import Reading
from horocast.streams.stages.forecasting.reading import GraphReader
from horocast.streams.stages.forecasting.shared import RECENT_SURPRISES

SHOWN = 2


class Day(NamedTuple):
    summary: dict[str, Any]
    forecasts: list[dict[str, Any]]  # the first few of the next day's


class Local:
    """A `Graph` as the HTTP server watches it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.reader = graph.pipeline.reader
        self._note()

    def learn(self, flights: pa.Table) -> Day:
        self._graph.feed(flights)
        self._graph.close()
        self._note()
        return Day(self._graph.summaries[-1], self._graph.published(SHOWN))

    def _note(self) -> None:
        """Between steps, since another thread cannot read a stage's counts during one."""
        pipeline = self._graph.pipeline
        stages = {stage.role: stage.gauges() for stage in pipeline.stages}
        self._gauges = {"intake": pipeline.intake.gauges()} | stages

    def readings(self) -> list[Reading]:
        return [Reading(role, 0, {**values, "lag": 0}) for role, values in self._gauges.items()]

    def faults(self) -> list[str]:
        return []

    def ready(self) -> bool:
        return True


def paced(days: Iterable[pa.Table], seconds: float) -> Iterator[pa.Table]:
    due = monotonic()
    for day in days:
        sleep(max(due - monotonic(), 0))
        due = monotonic() + seconds
        yield day


def odd_flights(reader: GraphReader | None, summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The surprises of the day that has just closed."""
    found = msgspec.to_builtins(reader.surprises(RECENT_SURPRISES) if reader else [])
    return [each for each in found if each["time"] >= summary["period"]["start"]]


def verdict(summaries: list[dict[str, Any]]) -> str:
    """Accuracy over the last week, each day weighed by its scored flights."""
    week = [summary for summary in summaries[-7:] if summary["scored"]]
    scored = sum(summary["scored"] for summary in week)
    mrr, baseline, hits = (
        sum(summary[name] * summary["scored"] for summary in week) / scored
        for name in ("mrr", "baseline_mrr", "hits_at_10")
    )
    return (
        f"{sum(summary['events'] for summary in summaries):,} flights. Over the last "
        f"{len(week)} of {len(summaries)} days: MRR {mrr:.3f} against {baseline:.3f} for "
        f"{week[-1]['baseline']}; the destination was in the top ten for {hits:.0%} of flights."
    )
