"""Prometheus metrics, read from the stages' own counts when they are scraped."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from horocast.streams.intake.health import REASONS

CAUSES = (
    *("malformed", "schema_registry", "bad_field", "bad_name", "bad_time", "bad_weight"),
    *(
        "missing_field",
        "unknown_op",
        "unknown_id",
        "future_tick",
        "future_time",
    ),
    *("too_large", "too_many"),
)
CASES = ("preserved", "trimmed", "continued", "reversed")


class Reading(NamedTuple):
    role: str
    shard: int
    values: dict[str, float]


class Spec(NamedTuple):
    name: str
    key: str | dict[str, str]  # or a key for each value of `label`
    help: str
    label: str = ""

    @property
    def keys(self) -> dict[str, str]:
        return self.key if isinstance(self.key, dict) else {"": self.key}


BY_ROLE = {
    "intake": (
        Spec("accepted_total", "events", "Edges written to the log."),
        Spec("late_total", "late", "Edges accepted after their period had closed."),
        Spec("retractions_total", "retractions", "Deletes and forgets applied."),
        Spec("repeats_total", "repeats", "Records dropped for a repeated id."),
        Spec("skipped_total", "skipped", "Records that change no edge, or precede the cutover."),
        Spec("rejected_total", {c: f"rejected:{c}" for c in CAUSES}, "Records rejected.", "cause"),
        Spec("held_records", "held", "Events read that wait for their period."),
        Spec("future_records", "future", "Those of them that are dated ahead of the clock."),
        Spec("late_ratio", "late_ratio", "The share of the latest events that were late."),
        Spec("stalled", {r: f"stalled:{r}" for r in REASONS}, "1 if time has stalled.", "reason"),
        Spec("watermark", "watermark", "The watermark, in Unix seconds or plain steps."),
        Spec("watermark_age_seconds", "watermark_age", "How far the watermark trails the clock."),
        Spec("boundary_overdue_seconds", "overdue", "How late a live period is in closing."),
        Spec("nodes", "nodes", "Nodes in the graph."),
        Spec("relations", "relations", "Relations seen."),
        Spec("remembered_ids", "ids", "Event ids in the window for repeats."),
        Spec("log_start_offset", "log_start", "The first offset that the log still has."),
    ),
    "walker": (
        Spec("walk_updates_total", {c: c for c in CASES}, "Walks by the case they met.", "case"),
        Spec("hops_total", "hops", "Hops sampled."),
        Spec("edges", "edges", "Edges within the horizon. Every shard holds them all."),
        Spec("walks", "walks", "Walks that this shard keeps."),
    ),
    "embedder": (
        Spec("events_total", "trained", "Edges whose walks have been trained on."),
        Spec("pairs_total", "pairs", "Pairs trained, each against its negatives."),
        Spec("loss_total", "loss", "The ranking loss, summed over the pairs trained."),
    ),
    "forecaster": (
        Spec("periods_total", "periods", "Periods closed."),
        Spec("forecasts_total", "forecasts", "Forecasts published."),
        Spec("scored_events_total", "scored", "Events scored for surprise."),
        Spec("surprises_total", "surprises", "Surprises published."),
        Spec("undone_steps_total", "undone", "Training steps undone as not finite."),
        Spec("omitted_forecasts", "omitted", "Forecasts cut at the last boundary."),
        Spec("forecast_delay_seconds", "delay", "From the last boundary to its forecasts."),
        Spec("mrr", {"model": "mrr", "baseline": "baseline_mrr"}, "The last period's MRR.", "of"),
        Spec("hits_ratio", {"1": "hits_at_1", "10": "hits_at_10"}, "The last period's Hits.", "at"),
        Spec("coverage_ratio", "coverage", "Events that had a published forecast."),
        Spec("published_hit_ratio", "published_hit_rate", "Events whose target was forecast."),
        Spec("history_links", "history", "Links in the forecaster's history."),
    ),
    "queries": (Spec("answers_total", "answers", "Queries answered since this process began."),),
}
ANY_ROLE = (
    Spec("shards", "shards", "How many shards this process takes its role to have."),
    Spec("lag_records", "lag", "Records that this role has still to process."),
    Spec("checkpoint_age_seconds", "checkpoint_age", "The age of a checkpoint that lacks work."),
    Spec("checkpoint_stall_seconds", "checkpoint_stall", "How long the last one held the role up."),
    Spec("gpu_memory_bytes", "gpu_bytes", "GPU memory in use."),
)


class Metrics(Collector):
    def __init__(
        self,
        read: Callable[[], list[Reading]],
        calendar: bool,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._read, self._calendar, self._clock = read, calendar, clock
        # Counters resume from a checkpoint. In one series, `rate` would take that small step
        # back for a reset to zero, and count the whole total again.
        self._started = str(int(clock()))

    def collect(self) -> Iterator[Metric]:
        readings = [each._replace(values=self._completed(each)) for each in self._read()]
        for role, specs in BY_ROLE.items():
            for spec in specs:
                yield from self._family(spec, [each for each in readings if each.role == role])
        for spec in ANY_ROLE:
            yield from self._family(spec, readings)

    def _completed(self, reading: Reading) -> dict[str, float]:
        values = {key: value for key, value in reading.values.items() if math.isfinite(value)}
        # A role that is still restoring has no counts yet, which is not a count of zero.
        if reading.role != "intake" or "nodes" not in values:
            return values
        if self._calendar:
            now = self._clock()
            values["overdue"] = max(now - values.get("closes_at", now), 0)
            if "watermark" in values:
                values["watermark_age"] = now - values["watermark"]
        # Intake names only what it has counted, but a first rise shows as a rate only from zero.
        counters = (spec for spec in BY_ROLE["intake"] if spec.name.endswith("_total"))
        return {key: 0 for spec in counters for key in spec.keys.values()} | values

    def _family(self, spec: Spec, readings: list[Reading]) -> Iterator[Metric]:
        counter = spec.name.endswith("_total")
        name = f"horocast_{spec.name}"
        metric = (CounterMetricFamily if counter else GaugeMetricFamily)(name, spec.help)
        for role, shard, values in readings:
            labels = {"role": role, "shard": str(shard)}
            labels |= {"started": self._started} if counter else {}
            for value, key in spec.keys.items():
                if key in values:
                    extra = {spec.label: value} if spec.label else {}
                    metric.add_sample(name, labels | extra, values[key])
        if metric.samples:
            yield metric
