"""What users may set. Nothing heavy is imported here, so that `--help` is quick."""

import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.forecaster.settings import ForecastSettings
from horocast.streams.errors import HorocastError, settings_errors

if TYPE_CHECKING:
    from horocast.streams.events.periods import Calendar

T = TypeVar("T")


def setting(default: object, text: str, **metadata: object) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def pick(group: type[T], values: dict[str, Any]) -> T:
    """One group of settings, from values that may hold other groups' too."""
    names = {spec.name for spec in fields(group)}  # type: ignore[arg-type]
    with settings_errors():
        return group(**{name: values[name] for name in names & values.keys()})


def _require(settings: object, name: str, low: int, high: int) -> None:
    if not low <= getattr(settings, name) <= high:
        raise HorocastError(f"{flag(name)} must be from {low} to {high:,}")


@dataclass(frozen=True)
class StreamSettings:
    interval: str = field(
        metadata={"help": "A period: 30s, 15m, 1h, 1d, 1w, 1mo, 1y, or a number of plain steps."}
    )
    timezone: str = setting("UTC", "The calendar's time zone, and that of times with no offset.")
    lateness: str | None = setting(
        None, "How long a period waits for stragglers: 5s by default, or 0 for plain steps."
    )
    max_jump: int = setting(1, "How many periods one event alone may move time, once all is idle.")
    horizon: str = setting("90", "How long edges and walks last: periods, or a span such as 30d.")
    id_window: int = setting(5_000_000, "Recent event ids remembered, for repeats and deletes.")
    max_nodes: int = setting(10_000_000, "Past this many nodes, the least recently seen go.")
    watch_list: str | None = setting(
        None, "JSON Lines of {source, source_type, relation} to forecast in every period."
    )

    def __post_init__(self) -> None:
        _require(self, "max_jump", 1, 10**9)
        _require(self, "id_window", 1, 10**9)
        _require(self, "max_nodes", 2, 10**9)


@dataclass(frozen=True)
class ComputeSettings:
    seed: int = setting(0, "Seeds all randomness. With one thread, a run is repeatable.")
    threads: int = setting(
        0, "Threads for training. 0 takes every core, or half for an embedder beside intake."
    )
    device: str = setting("auto", "Where to train.", choices=("auto", "cpu", "cuda"))

    def __post_init__(self) -> None:
        _require(self, "seed", 0, 2**31 - 1)
        _require(self, "threads", 0, 1024)


GROUPS = (StreamSettings, ComputeSettings, ForecastSettings, TrainSettings, WalkSettings)


@dataclass(frozen=True)
class Settings:
    stream: StreamSettings
    compute: ComputeSettings
    forecast: ForecastSettings
    train: TrainSettings
    walk: WalkSettings

    @classmethod
    def of(cls, **values: Any) -> "Settings":
        """From flat values named as the flags are. Values of other names are ignored."""
        groups: list[Any] = [pick(group, values) for group in GROUPS]
        return cls(*groups)

    @cached_property
    def calendar(self) -> "Calendar":
        from horocast.streams.events.periods import Calendar

        return Calendar(self.stream.interval, self.stream.timezone)

    @property
    def calendar_flags(self) -> str:
        return f"--interval {self.stream.interval} --timezone {self.stream.timezone}"

    @property
    def lateness(self) -> float:
        return self.calendar.duration(self.stream.lateness or ("0" if self.calendar.steps else "5"))

    @property
    def horizon(self) -> float:
        span = self.stream.horizon
        return (
            int(span) * self.calendar.length if span.isdecimal() else self.calendar.duration(span)
        )

    @property
    def threads(self) -> int:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return self.compute.threads or usable or 1

    def pinned(self, *names: str) -> dict[str, Any]:
        """The values of the calendar and of these settings, which saved state depends on."""
        groups = (self.stream, self.compute, self.forecast, self.train, self.walk)
        values = {name: value for group in groups for name, value in vars(group).items()}
        return {name: values[name] for name in ("interval", "timezone", *names)}
