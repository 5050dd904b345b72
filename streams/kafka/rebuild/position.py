"""A place in the stream that means the same in a rebuilt log, whose entries are cut differently."""

import msgspec
import numpy as np

from horocast.streams.log.entries import Entry, Origins


class Position(msgspec.Struct, omit_defaults=True):
    """All the events of earlier periods, and those of `period` up to these offsets."""

    period: int | None = None
    offsets: dict[str, int] = {}  # the highest so far, by "topic/partition"
    time: float | None = None  # of the latest event so far
    forecast: bool = False  # the next period's forecasts are out, but the summary is not

    def after(self, entry: Entry) -> "Position":
        if entry.boundary:
            return Position(entry.boundary.next_period)
        same = self if entry.period in (self.period, None) else Position(entry.period)
        if not entry.edges or not entry.origins or not len(entry.edges.time):
            return same
        latest = float(np.fmax.reduce(entry.edges.time, initial=-np.finfo(float).max))
        return same.joined(Position(same.period, _highest_offsets(entry.origins), latest))

    def joined(self, other: "Position") -> "Position":
        """The later of the two."""
        if self.period != other.period:
            return other if self.is_before(other.period) else self
        offsets = {key: max(at, self.offsets.get(key, at)) for key, at in other.offsets.items()}
        times = [time for time in (self.time, other.time) if time is not None]
        time, forecast = max(times, default=None), self.forecast or other.forecast
        return Position(self.period, self.offsets | offsets, time, forecast)

    def is_before(self, period: int | None) -> bool:
        return period is not None and (self.period is None or self.period < period)

    def is_after(self, period: int | None) -> bool:
        return self.period is not None and (period is None or self.period > period)

    def covers(self, period: int, topic: str, partition: int, offset: int, time: float) -> bool:
        """Whether an event that is logged in `period` came before this place."""
        if period != self.period:
            return self.is_after(period)
        if (highest := self.offsets.get(f"{topic}/{partition}")) is not None:
            return offset <= highest
        # It may have come by another way then, such as another file.
        return self.time is not None and time <= self.time


def _highest_offsets(origins: Origins) -> dict[str, int]:
    """Of topics only, as a file's lines come in no order."""
    highest = np.full((len(origins.names), origins.partition.max() + 2), -1)
    np.maximum.at(
        highest.ravel(),
        origins.name.astype(np.int64) * highest.shape[1] + origins.partition + 1,
        origins.offset,
    )
    return {
        f"{origins.names[name]}/{number}": int(highest[name, number + 1])
        for name, number in np.argwhere(highest[:, 1:] >= 0).tolist()
    }
