"""Prometheus metrics, read from the stages' own counts when they are scraped."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

CAUSES = (
    *("malformed", "schema_registry", "bad_field", "bad_name", "bad_time", "missing_field"),
    *("unknown_op", "unknown_id", "future_tick", "time_jump", "too_large", "too_many"),
)


class Reading(NamedTuple):
    role: str
    shard: int
    values: dict[str, float]


class _Spec(NamedTuple):
    name: str
    role: str | None  # None for every role
    key: str | dict[str, str]  # or a key for each value of `label`
    help: str
    label: str | None = None


def _same(*keys: str) -> dict[str, str]:
    return {key: key for key in keys}


METRICS = (
    _Spec("events_total", "embedder", "trained", "Edges whose walks have been trained on."),
    _Spec("accepted_total", "intake", "events", "Edges written to the log."),
    _Spec("late_total", "intake", "late", "Edges accepted after their period had closed."),
    _Spec("retractions_total", "intake", "retractions", "Deletes and forgets applied."),
    _Spec("repeats_total", "intake", "repeats", "Records dropped for a repeated id."),
    _Spec(
        "skipped_total", "intake", "skipped", "Records that change no edge, or precede the cutover."
    ),
    _Spec(
        "rejected_total",
        "intake",
        {c: f"rejected:{c}" for c in CAUSES},
        "Records refused.",
        "cause",
    ),
    _Spec("held_records", "intake", "held", "Records waiting for a jump in time to be confirmed."),
    _Spec(
        "watermark_age_seconds",
        "intake",
        "watermark_age",
        "How far the watermark trails the clock.",
    ),
    _Spec("watermark", "intake", "watermark", "The watermark, in Unix seconds or plain steps."),
    _Spec("nodes", "intake", "nodes", "Nodes in the graph."),
    _Spec("relations", "intake", "relations", "Relations seen."),
    _Spec("remembered_ids", "intake", "ids", "Event ids in the window for repeats."),
    _Spec(
        "walk_updates_total",
        "walker",
        _same("preserved", "trimmed", "continued", "reversed"),
        "Walks by the incremental case that they met.",
        "case",
    ),
    _Spec("hops_total", "walker", "hops", "Hops sampled."),
    _Spec("edges", "walker", "edges", "Edges within the horizon."),
    _Spec("walks", "walker", "walks", "Walks kept."),
    _Spec("pairs_total", "embedder", "pairs", "Pairs trained, each against its negatives."),
    _Spec("loss_total", "embedder", "loss", "The ranking loss, summed over the pairs trained."),
    _Spec("gpu_memory_bytes", "embedder", "gpu_bytes", "GPU memory in use."),
    _Spec("periods_total", "forecaster", "periods", "Periods closed."),
    _Spec("forecasts_total", "forecaster", "forecasts", "Forecasts published."),
    _Spec("omitted_forecasts", "forecaster", "omitted", "Forecasts cut at the last boundary."),
    _Spec(
        "forecast_delay_seconds", "forecaster", "delay", "From the last boundary to its forecasts."
    ),
    _Spec(
        "mrr",
        "forecaster",
        {"model": "mrr", "baseline": "baseline_mrr"},
        "MRR in the last period.",
        "of",
    ),
    _Spec(
        "hits_ratio",
        "forecaster",
        {"1": "hits_at_1", "10": "hits_at_10"},
        "Hits in the last period.",
        "at",
    ),
    _Spec("coverage_ratio", "forecaster", "coverage", "Events that had a published forecast."),
    _Spec(
        "published_hit_ratio", "forecaster", "published_hit_rate", "Events whose target was in it."
    ),
    _Spec("history_links", "forecaster", "history", "Links in the forecaster's history."),
    _Spec("undone_steps_total", "forecaster", "undone", "Training steps undone as not finite."),
    _Spec("answers_total", "queries", "answers", "Queries answered since this process began."),
    _Spec("lag_records", None, "lag", "Records that this role has still to process."),
    _Spec("checkpoint_age_seconds", None, "checkpoint_age", "The age of the oldest unsaved work."),
    _Spec(
        "checkpoint_stall_seconds",
        None,
        "checkpoint_stall",
        "How long the last one held the role up.",
    ),
)


class Metrics(Collector):
    def __init__(self, read: Callable[[], list[Reading]], calendar: bool) -> None:
        self._read, self._calendar = read, calendar

    def collect(self) -> Iterator[Metric]:
        readings = self._read()
        for reading in readings:
            if not math.isfinite(watermark := reading.values.get("watermark", math.nan)):
                reading.values.pop("watermark", None)
            elif self._calendar:
                reading.values["watermark_age"] = time.time() - watermark
        for spec in METRICS:
            counter = spec.name.endswith("_total")
            labels = ["role", "shard", *([spec.label] if spec.label else [])]
            family = CounterMetricFamily if counter else GaugeMetricFamily
            metric = family(f"horocast_{spec.name}", spec.help, labels=labels)
            keys = spec.key if isinstance(spec.key, dict) else {"": spec.key}
            for role, shard, values in readings:
                for value, key in keys.items() if spec.role in (None, role) else ():
                    # A counter is there from zero, so that its first rise shows as a rate.
                    if key in values or counter:
                        metric.add_metric([role, str(shard), value], values.get(key, 0))
            if metric.samples:
                yield metric
