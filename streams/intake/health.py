"""Saying why event time has stalled, or why most events are late."""

import logging
import math
from collections import Counter
from collections.abc import Mapping

STALLED_AFTER = 30.0
_LATE_SPAN, _LATE_EVENTS = 60.0, 20  # the least that a share of late events is taken over
_LOG_EVERY = 600.0

REASONS = {
    "transaction": "a transaction is open on a partition, and hides the records after it",
    "partition": "a partition's records are dated earlier than the others', or are too few to tell",
    "unsorted": "the records are out of time order, so they are being read to their end and sorted",
    "gap": "the latest events lie beyond a gap in time, and are too few to be believed: "
    "more events, a tick or a higher --max-jump takes them in",
    "future": "the latest events are dated ahead of the clock: "
    "check the producers' clocks, --timezone and --time-unit",
}
_LATE = (
    "most events are late ({:.0%}): they are dated in periods that have closed. Check the "
    "producers' clocks and --timezone, or raise --lateness"
)

log = logging.getLogger(__name__)


def explain(gauges: Mapping[str, float]) -> str | None:
    """What intake's gauges say is wrong with event time, if anything."""
    for reason, text in REASONS.items():
        if gauges.get(f"stalled:{reason}"):
            return f"event time has stalled: {text}"
    return _LATE.format(gauges["late_ratio"]) if gauges.get("late_ratio", 0) > 0.5 else None


class Health:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._stall: tuple[str | None, int | None] = None, None  # the reason, and the open period
        self._stalled_since = self._now = 0.0
        self._spans: list[tuple[float, int, int]] = []  # when each of two began, events, late
        self._said: dict[str, float] = {}

    def note(self, now: float, period: int | None, reason: str | None, detail: str) -> None:
        """`reason` is why the open period cannot close just now, and `detail` is for the log."""
        self._now = now
        if (reason, period) != self._stall:
            self._stall, self._stalled_since = (reason, period), now
        events, late = self._counts["events"], self._counts["late"]
        since, before, _ = self._spans[-1]
        if now - since >= _LATE_SPAN and events - before >= _LATE_EVENTS:
            self._spans = [self._spans[-1], (now, events, late)]
        gauges = self.gauges()
        if problem := explain(gauges):
            kind = reason if reason and gauges[f"stalled:{reason}"] else "late"
            if now - self._said.get(kind, -math.inf) >= _LOG_EVERY:
                self._said[kind] = now
                log.warning("%s (%s)", problem, detail)

    def start(self, now: float) -> None:
        """Count late events from here on, unless that has begun."""
        self._spans = self._spans or [(now, self._counts["events"], self._counts["late"])]

    def gauges(self) -> dict[str, float]:
        stalled = self._stall[0] if self._now - self._stalled_since >= STALLED_AFTER else None
        gauges = {f"stalled:{reason}": float(reason == stalled) for reason in REASONS}
        _, events, late = self._spans[0] if self._spans else (0, math.inf, 0)
        enough = (events := self._counts["events"] - events) >= _LATE_EVENTS
        return gauges | {"late_ratio": (self._counts["late"] - late) / events if enough else 0.0}
