"""How a process is doing: its counts, and its throughput over the last minutes."""

import asyncio
import math
import time
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from horocast.streams.intake.health import explain
from horocast.streams.metrics import Reading
from horocast.streams.settings import Settings

if TYPE_CHECKING:
    from horocast.streams.stages.forecasting.reading import GraphReader

SAMPLES = 120
_SMOOTHING = 5  # samples


class Watched(Protocol):
    @property
    def reader(self) -> "GraphReader | None": ...

    def readings(self) -> list[Reading]: ...

    def faults(self) -> list[str]: ...

    def ready(self) -> bool: ...


class _Sample(NamedTuple):
    time: float
    events: float


class Status:
    def __init__(self, watched: Watched, settings: Settings) -> None:
        self._watched, self._settings = watched, settings
        self._samples: deque[_Sample] = deque(maxlen=_SMOOTHING + 1)
        self._rates: deque[float] = deque(maxlen=SAMPLES)

    async def keep_sampling(self) -> None:
        while True:
            self.sample(time.monotonic())
            await asyncio.sleep(1)

    def sample(self, now: float) -> None:
        # Before that, a restored count would pass for a burst of events.
        if self._watched.ready() and (events := _events(self._watched.readings())) is not None:
            self._samples.append(_Sample(now, events))
            first = self._samples[0]
            if now > first.time:
                self._rates.append(round((events - first.events) / (now - first.time), 1))

    def report(self) -> dict[str, Any]:
        watched, settings = self._watched, self._settings
        readings, reader = watched.readings(), watched.reader
        latest = reader.summaries(1) if reader else []
        intake = next((values for role, _, values in readings if role == "intake"), None)
        watermark = (intake or {}).get("watermark", math.nan)
        nodes = reader.node_count if reader else (intake or {}).get("nodes")
        return {
            "ready": watched.ready(),
            "faults": watched.faults(),
            "warning": explain(intake or {}),
            "surprise_rate": settings.forecast.surprise_rate,
            "model": settings.forecast.model,
            "interval": settings.stream.interval,
            "timezone": settings.stream.timezone,
            "dim": settings.train.dim,
            "geometry": settings.train.geometry,
            "roles": [
                {"role": role, "shard": shard, "lag": values.get("lag")}
                for role, shard, values in readings
            ],
            "events": _events(readings),
            "events_per_second": list(self._rates),
            "rejected": None
            if intake is None
            else sum(count for key, count in intake.items() if key.startswith("rejected:")),
            **{name: (intake or {}).get(name) for name in ("held", "future")},
            "nodes": nodes,
            "watermark": settings.calendar.label(watermark) if math.isfinite(watermark) else None,
            "open_period": latest[0].next_period if latest else None,
        }


def _events(readings: list[Reading]) -> float | None:
    """Those trained on, or in a process with no embedder those accepted."""
    counts = {role: values for role, _, values in readings}
    for role, key in (("embedder", "trained"), ("intake", "events")):
        if role in counts:
            return counts[role].get(key, 0)
    return None
