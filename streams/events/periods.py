"""The calendar: which period holds a time, and when each period starts."""

import math
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from horocast.streams.errors import HorocastError

EPOCH = datetime(1970, 1, 1)
NO_PERIOD = np.iinfo(np.int64).min
HOUR, DAY, YEAR = 3600, 86_400, 31_556_952
SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": YEAR // 12, "y": YEAR}
_FIRST_MONDAY = 4 * DAY
_FEW = 64  # times for which a loop is quicker than numpy
_LONGEST = 100 * YEAR
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d{1,9})?) ?(ms|mo|[smhdwy])?", re.ASCII)


class Calendar:
    """Periods of one interval, numbered from the one that holds time 0."""

    def __init__(self, interval: str, timezone: str = "UTC") -> None:
        self.interval, self.timezone = interval, timezone
        self._zone = _find_zone(timezone)
        count, unit = _split_interval(interval)
        self.steps = unit is None
        # A fraction, so that the third period of 0.1 starts at 0.3 exactly.
        length = count * SECONDS[unit] if unit else count
        self.length, self._ratio = (
            float(length),
            (float(length.numerator), float(length.denominator)),
        )
        self._latest = 0, math.inf, math.inf  # the period last asked about, with its start and end
        self._months = int(count) * {"mo": 1, "y": 12}.get(unit or "", 0)
        self._origin = _FIRST_MONDAY if unit == "w" else 0
        # Periods of up to an hour all have one length: the hour that a clock change
        # repeats is two periods. Longer ones follow the local clock.
        self._even = self.steps or (not self._months and (timezone == "UTC" or self.length <= HOUR))
        if self._even and not self.steps:
            self._origin -= self._offset(datetime(2020, 1, 1)) % int(self.length)

    def index(self, time: float) -> int:
        index, start, end = self._latest
        if start <= time < end:
            return index
        if self._even:
            index = math.floor((time - self._origin) / self.length)
        else:
            local = _moment(time).astimezone(self._zone).replace(tzinfo=None)
            if self._months:
                index = (local.year * 12 + local.month - 1) // self._months
                index -= EPOCH.year * 12 // self._months
            else:
                index = math.floor(((local - EPOCH).total_seconds() - self._origin) / self.length)
        # Rounding, or a clock change, may leave the guess one period out.
        index += int(self.start(index + 1) <= time) - int(self.start(index) > time)
        self._latest = index, self.start(index), self.start(index + 1)
        return index

    def indices(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        """`index` for each time, and NO_PERIOD for NaN."""
        if len(times) <= _FEW:
            found = [self.index(time) if time == time else NO_PERIOD for time in times.tolist()]
            return np.array(found, np.int64)
        absent = np.isnan(times)
        if absent.any():
            periods = np.full(len(times), NO_PERIOD)
            periods[~absent] = self.indices(times[~absent])
            return periods
        if self._even:
            guess = np.floor((times - self._origin) / self.length)
            above, below = self._ratio
            guess += (guess + 1) * above / below + self._origin <= times
            guess -= guess * above / below + self._origin > times
            return guess.astype(np.int64)
        held = self.holding(np.sort(times))
        ends = [self.start(period + 1) for period in held]
        return np.array(held, np.int64)[np.searchsorted(ends, times, side="right")]

    def holding(self, ordered: NDArray[np.float64]) -> list[int]:
        """The periods that hold these ascending times."""
        held, row, ordered = [], 0, np.ascontiguousarray(ordered)
        while row < len(ordered):
            held.append(self.index(float(ordered[row])))
            row = max(row + 1, int(ordered.searchsorted(self.start(held[-1] + 1))))
        return held

    def start(self, index: int) -> float:
        index = int(index)
        if self._even:
            return float(index) * self._ratio[0] / self._ratio[1] + self._origin
        if self._months:
            year, month = divmod((index + EPOCH.year * 12 // self._months) * self._months, 12)
            local = datetime(year, month + 1, 1)
        else:
            local = EPOCH + timedelta(seconds=index * self.length + self._origin)
        return (local - EPOCH).total_seconds() - self._offset(local)

    def offsets(self, local: NDArray[np.int64]) -> NDArray[np.int64]:
        """Seconds ahead of UTC at each local clock reading, itself in seconds from 1970."""
        if self.timezone == "UTC":
            return np.zeros_like(local)
        # Clocks change on the quarter hour.
        quarters, rows = np.unique(local // 900, return_inverse=True)
        offsets = [self._offset(EPOCH + timedelta(seconds=900 * q)) for q in quarters.tolist()]
        return np.array(offsets, np.int64)[rows]

    def label(self, time: float) -> str | int | float:
        """A time as outputs show it."""
        if self.steps:
            return int(time) if float(time).is_integer() else float(time)
        return _moment(time).isoformat().replace("+00:00", "Z")

    def duration(self, text: str) -> float:
        match = _AMOUNT.fullmatch(text.strip())
        if not match:
            like = "a number of steps" if self.steps else "5s, 15m, 1h, 30d, 2w, 6mo or 1y"
            raise HorocastError(f"{text!r} is not a duration; give one like {like}")
        amount, unit = float(match[1]), match[2]
        if unit and amount and self.steps:
            raise HorocastError(
                f"--interval {self.interval} means plain steps, so give a number, not {text!r}"
            )
        return amount / 1000 if unit == "ms" else amount * SECONDS[unit or "s"]

    def _offset(self, local: datetime) -> int:
        # A reading that occurs twice means the first; one that is skipped keeps the old offset.
        return int((self._zone.utcoffset(local) or timedelta()).total_seconds())


def _moment(time: float) -> datetime:
    return EPOCH.replace(tzinfo=UTC) + timedelta(seconds=float(time))


def _find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise HorocastError(
            f"--timezone {name!r} is unknown; give a name like UTC or Europe/Berlin"
        ) from None


def _split_interval(text: str) -> tuple[Fraction, str | None]:
    if match := _AMOUNT.fullmatch(text.strip()):
        count, unit = Fraction(match[1]), match[2]
        if count > 0 and unit is None:
            return count, None
        if unit in SECONDS and count.denominator == 1 and 0 < count * SECONDS[unit] <= _LONGEST:
            return count, unit
    raise HorocastError(
        f"--interval {text!r} is not a period; give one like 30s, 15m, 1h, 1d, 1w, 1mo or 1y"
        " (up to 100y), or a positive number for times that are plain steps"
    )
