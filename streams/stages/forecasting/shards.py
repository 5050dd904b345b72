"""One of several forecasters. Each learns everything, and scores and forecasts its own sources.

A boundary takes every shard three steps, so that a count of steps means the same to them all:

1. Shard 0 decides whether the next period is worth forecasts, and posts that.
2. Each closes the period and publishes its forecasts. The others post their part of the summary.
3. Shard 0 publishes the summary, which thus follows every forecast that it announces.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from horocast.forecaster.settings import Mode
from horocast.streams.events.messages import PERIODS
from horocast.streams.log.entries import LOG, SUMMARY_PARTS, VECTORS, Entry, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import ForecastStage, summary_records
from horocast.streams.stages.stage import Inbox, Output, ShareOutput

_ADDED_UP = ("next_forecasts", "coverage", "published_hit_rate")
_OWN_GAUGES = ("forecasts", "scored", "surprises", "history")
_FORECAST_COLUMNS = ("sources", "relations", "targets")


class ForecastShard(ForecastStage):
    def __init__(self, settings: Settings, shard: int, shards: int) -> None:
        super().__init__(settings, shard, shards)
        self.reads = (LOG, VECTORS, SUMMARY_PARTS) if shards > 1 else (LOG, VECTORS)
        self._taken = 0  # steps of the boundary at hand

    @property
    def midway(self) -> bool:
        return self._taken > 0

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None:
        if not entry.boundary or self._shards == 1:
            return super().follow(entry, inbox, publish)
        if (moved := inbox.shares(VECTORS, entry.seq)) is None:
            return None
        if self._taken == 1:
            outputs = self._forecast(entry, inbox, moved)
        elif self._shard:
            outputs = []
        else:
            outputs = self._summarise(entry, inbox) if self._taken else self._decide(entry, inbox)
        if outputs is not None:
            self._taken = (self._taken + 1) % 3
        return outputs

    def _decide(self, entry: Entry, inbox: Inbox) -> list[Output] | None:
        wanted = self._wants_forecasts(entry, inbox)
        return None if wanted is None else [self._post(entry, {"wanted": wanted})]

    def _forecast(self, entry: Entry, inbox: Inbox, moved: list[Share]) -> list[Output] | None:
        # Shard 0 too goes by what it posted, which a restart might not decide again.
        if not (decision := inbox.share(SUMMARY_PARTS, 0, entry.seq)):
            return None
        records, graded = self.apply(
            entry, moved, Mode(forecasts=bool(decision.arrays["wanted"][0]))
        )
        self.seq = entry.seq - 1  # until the third step
        outputs: list[Output] = [each for each in records if each.topic != PERIODS]
        part = {name: getattr(graded.summary, name) for name in _ADDED_UP}
        return [*outputs, self._post(entry, part)] if self._shard else outputs

    def _summarise(self, entry: Entry, inbox: Inbox) -> list[Output] | None:
        if (shares := inbox.shares(SUMMARY_PARTS, entry.seq)) is None:
            return None
        summaries, totals = self._shared.summaries, dict[str, Any]()
        for name in _ADDED_UP:
            parts = np.array(
                [getattr(summaries[-1], name), *(s.arrays[name][0] for s in shares[1:])], float
            )
            totals[name] = None if np.isnan(parts).all() else round(float(np.nansum(parts)), 6)
        totals["next_forecasts"] = int(totals["next_forecasts"] or 0)
        with self._shared.lock:
            summaries[-1] = replace(summaries[-1], **totals)
        return [summary_records(summaries[-1])]

    def _post(self, entry: Entry, values: dict[str, Any]) -> ShareOutput:
        arrays = {name: np.array([value], float) for name, value in values.items()}  # None is NaN
        return ShareOutput(SUMMARY_PARTS, self._shard, Share(entry.seq, self._shards, arrays))

    def gauges(self) -> dict[str, float]:
        gauges = super().gauges()
        return {n: v for n, v in gauges.items() if n in _OWN_GAUGES} if self._shard else gauges

    def export(self) -> dict[str, Any]:
        return super().export() | {"taken": self._taken}

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        """The shards' states differ in their open forecasts, of which each keeps its own."""
        models = [
            each["forecaster"] for each in (state, *others) if "sources" in each["forecaster"]
        ]
        if models:
            columns = {n: np.concatenate([model[n] for model in models]) for n in _FORECAST_COLUMNS}
            own = columns["sources"] % self._shards == self._shard
            kept = {name: column[own] for name, column in columns.items()}
            state = state | {"forecaster": state["forecaster"] | kept}
        super().restore(state)
        self._taken = state.get("taken", 0)
