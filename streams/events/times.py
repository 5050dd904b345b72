"""Times as users write them, to Unix seconds or plain steps, a batch at once."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import (
    blank,
    from_texts,
    keep,
    matches,
    to_arrow,
    to_numpy,
    valid,
)
from horocast.streams.events.periods import EPOCH, Calendar

Times = NDArray[np.float64]
Parsed = tuple[Times, dict[int, str]]

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "µs": 10**6, "ns": 10**9}
# Outside these years a date is a placeholder, and float64 seconds lose their microseconds.
_EARLIEST, LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1000, 2500))
# A unit is told by size from 1977 to 2286, which leaves out 202401311200 and its like.
_SIZED = (220_924_800, 10**10)
_SIZES, _SCALES = np.array([1e11, 1e14, 1e17]), np.array([1, 10**3, 10**6, 10**9])

_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(\d\d\d\d-{_DAY}|{_LEAP_YEAR}-02-29)"
_MINUTE = r"[T ]([01]\d|2[0-3]):[0-5]\d"
_MICROS = rf"{_MINUTE}(:[0-5]\d(\.\d{{1,6}})?)?"
_NANOS = rf"(19|2[01])\d\d-{_DAY}{_MINUTE}:[0-5]\d\.\d{{7,9}}"
_OFFSET = r"(Z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"


class _Spelling(NamedTuple):
    """Arrow casts a column or fails as a whole, so `pattern` admits only what will cast."""

    pattern: str
    type: Any
    width: int | None = None


_SPELLINGS = (
    _Spelling(_DATE + _MICROS + _OFFSET, pa.timestamp("us", "UTC")),
    _Spelling(f"{_DATE}({_MICROS})?", pa.timestamp("us")),
    _Spelling(r"-?[1-8]?\d{1,18}", pa.int64()),
    # Digits past the microsecond are cut, or float64 could round them up to a period's end.
    _Spelling(r"\d{9,16}\.\d+", pa.float64(), width=17),
    _Spelling(NUMBER, pa.float64()),
    _Spelling(_NANOS + _OFFSET, pa.timestamp("ns", "UTC")),
    _Spelling(_NANOS, pa.timestamp("ns")),
)
_FITS = [(spelling, re.compile(spelling.pattern, re.ASCII).fullmatch) for spelling in _SPELLINGS]


def parse_times(
    values: pa.Array, calendar: Calendar, unit: str | None = None, date_format: str | None = None
) -> Parsed:
    """Each value's time, and a message for each row that is bad. Null and bad give NaN."""
    if unit is not None and unit not in (*UNITS, "d"):
        raise HorocastError(f"--time-unit is one of d, s, ms, us, ns, not {unit!r}")
    if date_format and calendar.steps:
        raise HorocastError("--date-format needs a calendar --interval, such as 1d")
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    times = np.full(len(values), np.nan)
    if values.null_count == len(values):
        return times, {}
    present = valid(values) if values.null_count else slice(None)
    given = values.drop_null() if values.null_count else values
    if date_format and not pa.types.is_temporal(given.type):
        times[present] = _from_format(given.cast(pa.string()), calendar, date_format)
    elif pa.types.is_string(given.type) or pa.types.is_large_string(given.type):
        times[present] = _from_text(given, calendar, unit)
    else:
        times[present] = _from_typed(given, calendar, unit)
    if np.count_nonzero(bad := np.isnan(times)) == values.null_count:
        return times, {}
    bad &= valid(values)
    texts = keep(values, bad).cast(pa.string()).to_pylist()
    reasons = {text: _explain(text, calendar, unit, date_format) for text in set(texts)}
    rows = np.flatnonzero(bad).tolist()
    return times, {row: reasons[text] for row, text in zip(rows, texts, strict=True)}


def parse_time(
    text: str, calendar: Calendar, unit: str | None = None, date_format: str | None = None
) -> float:
    """One time, as a query has it."""
    times, errors = parse_times(from_texts([text]), calendar, unit, date_format)
    if errors:
        raise HorocastError(errors[0])
    return float(times[0])


def parse_time_flag(flag: str, text: str, calendar: Calendar, unit: str | None) -> float:
    """--date-format describes the events, so it neither applies here nor is suggested."""
    times, errors = parse_times(from_texts([text]), calendar, unit)
    if errors:
        wanted = "a step's number" if calendar.steps else "a time like 2026-01-31, or a Unix time"
        raise HorocastError(f"{flag} takes {wanted}, not {text!r}")
    return float(times[0])


def midnights(days: pa.Array) -> pa.Array:
    """Days since 1970 as clock readings, which a calendar takes to be in its own zone."""
    seconds = np.floor(np.clip(to_numpy(days).astype(np.float64), -1e7, 1e7) * 86400)
    readings = to_arrow(np.nan_to_num(seconds, nan=-1e12).astype(np.int64))
    return blank(readings, ~valid(days)).cast(pa.timestamp("s"))


def _from_text(texts: pa.Array, calendar: Calendar, unit: str | None) -> Times:
    first = texts[0].as_py()[:40]
    likely = next(([s] for s, fits in _FITS if fits(first)), [])
    # Most batches are all one spelling. A cast to float would take too much: nanoseconds, say.
    if likely and likely[0].type != pa.float64():
        with suppress(pa.ArrowInvalid):
            return _from_typed(texts.cast(likely[0].type), calendar, unit)
    times = np.full(len(texts), np.nan)
    rows = np.arange(len(texts))
    texts = pc.utf8_trim_whitespace(texts)
    for spelling in [s for s in likely if s.pattern != NUMBER] + list(_SPELLINGS):
        fits = matches(texts, f"^({spelling.pattern})$")
        if fits.any():
            group = keep(texts, fits)
            if spelling.width:
                group = pc.utf8_slice_codeunits(group, 0, spelling.width)
            times[rows[fits]] = _from_typed(group.cast(spelling.type), calendar, unit)
            texts, rows = keep(texts, ~fits), rows[~fits]
        if not len(rows):
            return times
    times[rows] = _one_by_one(texts, calendar, None)
    return times


def _from_format(texts: pa.Array, calendar: Calendar, date_format: str) -> Times:
    times = np.full(len(texts), np.nan)
    texts = pc.utf8_trim_whitespace(texts)
    sure = np.zeros(len(texts), bool)
    if not re.search("%[^YymdHMS]", date_format):
        stamps = pc.strptime(texts, date_format, "s", error_is_null=True)
        # Arrow reads 30 February as 2 March, so any day that may have spilled over
        # from the month before is read again, strictly.
        day, month = to_numpy(pc.day(stamps)), to_numpy(pc.month(stamps))
        sure = (day > 3) | (day >= 1) & (month != 3) & ((day > 1) | (month == 1))
        times[sure] = _from_typed(keep(stamps, sure), calendar, None)
    times[~sure] = _one_by_one(keep(texts, ~sure), calendar, date_format)
    return times


def _one_by_one(texts: pa.Array, calendar: Calendar, date_format: str | None) -> Times:
    """Python's own readers, once for each distinct value."""
    if calendar.steps or not len(texts):
        return np.full(len(texts), np.nan)
    coded = texts.dictionary_encode()
    moments = [_read_moment(text, date_format) for text in coded.dictionary.to_pylist()]
    known = np.array([moment is not None for moment in moments])
    local = np.array([moment is not None and moment.tzinfo is None for moment in moments])
    seconds = [(m - EPOCH.replace(tzinfo=m.tzinfo and UTC)).total_seconds() for m in moments if m]
    times = np.full(len(moments), np.nan)
    times[known] = seconds
    return _settle(times, local, calendar).take(to_numpy(coded.indices))


def _read_moment(text: str, date_format: str | None) -> datetime | None:
    if date_format:
        try:
            return datetime.strptime(text, date_format)
        except re.error:
            raise HorocastError(f"--date-format {date_format!r} repeats a code") from None
        except ValueError:
            # A time in UTC cannot be misread, and Horocast's own ticks are written so.
            if not text.endswith("Z"):
                return None
    try:
        # Java adds the zone's name to an offset, which already says all that is needed.
        return datetime.fromisoformat(re.sub(r"(Z|[+-]\d\d:\d\d)\[.+]$", r"\1", text.upper()))
    except ValueError:
        return None


def _from_typed(values: pa.Array, calendar: Calendar, unit: str | None) -> Times:
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        if unit == "d" and not calendar.steps:
            return _from_typed(midnights(values), calendar, None)
        return _from_numbers(to_numpy(values), calendar, unit)
    if calendar.steps or not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return np.full(len(values), np.nan)
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("ms"))
    counts, scale = to_numpy(values.view(pa.int64())), UNITS[values.type.unit]
    times = counts // 1000 / 1e6 if scale > 10**6 else counts / scale
    return _settle(times, values.type.tz is None, calendar)


def _settle(times: Times, local: NDArray[np.bool_] | bool, calendar: Calendar) -> Times:
    """Refuse absurd years, and move local clock readings to UTC."""
    sane = (times >= _EARLIEST) & (times < LATEST)
    times[~sane] = np.nan
    if calendar.timezone != "UTC" and local is not False:
        moved = local & sane
        times[moved] -= calendar.offsets(np.floor(times[moved]).astype(np.int64))
    return times


def _from_numbers(numbers: NDArray[Any], calendar: Calendar, unit: str | None) -> Times:
    floats = numbers.astype(np.float64)
    if calendar.steps:
        if numbers.dtype == np.int64:
            # Nanoseconds do not fit float64: round down, never up to a period's end.
            rounded_up = np.minimum(floats, 2.0**63 - 1024).astype(np.int64) > numbers
            floats[rounded_up] = np.nextafter(floats[rounded_up], -np.inf)
        # Beyond this, float64 cannot tell a period's start from its end.
        return np.where(np.abs(floats) < 2**51 * calendar.length, floats, np.nan)
    scale = UNITS[unit] if unit else _SCALES[_SIZES.searchsorted(floats, "right")]
    low, high = (_EARLIEST, LATEST) if unit else _SIZED
    sane = (
        (floats >= low * 1.0 * scale) & (floats < high * 1.0 * scale) & (np.abs(floats) < 2.0**63)
    )
    if numbers.dtype.kind == "i" and np.count_nonzero(sane & (scale < 10**9)) == len(sane):
        return floats / scale
    numbers = np.where(sane, numbers, 0)
    whole = np.floor(numbers) if numbers.dtype.kind == "f" else numbers
    seconds, rest = np.divmod(whole.astype(np.int64), scale)
    micros = rest * 10**6 // scale
    if numbers.dtype.kind == "f":
        # 0.123 may be stored as 0.12299…, so round, though never up to the next second.
        micros = np.minimum(micros + np.rint((numbers - whole) * 1e6 / scale), 10**6 - 1)
    return np.where(sane, (seconds * 1e6 + micros) / 1e6, np.nan)


def _explain(text: str, calendar: Calendar, unit: str | None, date_format: str | None) -> str:
    text = text.strip()
    shown = repr(text if len(text) <= 60 else text[:60] + "…")
    number = len(text) < 400 and re.fullmatch(NUMBER, text, re.ASCII)
    if calendar.steps:
        if number:
            return f"{shown} is too large for plain steps; for Unix times use --interval 1d or such"
        return f"{shown} is not a number, as plain steps are; for dates use --interval 1d or such"
    if (_read_moment(text, date_format) and (date_format or not number)) or (number and unit):
        return f"{shown} is not in the years 1000 to 2499" + (f" as {unit}" if unit else "")
    if date_format:
        return f"{shown} does not fit --date-format {date_format!r}"
    if re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:.Z+-]+)?", text):
        return f"{shown} is not a day or a time that exists"
    if not number:
        return f"{shown} is neither ISO 8601 nor a number; for another spelling give --date-format"
    dates = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
    like = dates.get(len(text)) if text.isdigit() and text.startswith(("1", "20")) else None
    return (
        f"{shown} does not look like a Unix time; use "
        + (f"--date-format {like} if it is a date, " if like else "")
        + "--interval 1 if times are plain steps, or --time-unit if it does count from 1970"
        + (" (--time-unit d for days)" if 1e3 < float(text) < 3e4 else "")
        + (" (a spreadsheet's day number? export it as a date)" if 3e4 < float(text) < 6e4 else "")
    )
