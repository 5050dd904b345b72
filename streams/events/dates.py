"""Dates as spreadsheets and logs spell them, rewritten in ISO 8601."""

import re
from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.events.columns import Mask, join, keep, matches, put, rewrite, valid
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import NUMBER, Parsed, parse_times

_STANDARD = rf"^({NUMBER}|\d{{4}}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)$"
_PARTS = r"^(?P<date>.*?)(?:(?P<gap>,? at |[,T :]+)(?P<clock>\d{1,2}:\d\d.*?))?(?P<year> \d{4})?$"
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?", re.ASCII)
_CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([AP])\.?M\.?)?"
    r"\s*(Z|UTC|GMT)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?: UTC)?"
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_NOISE = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


# Asked when a date has its year last. Only a whole file can say, so on a topic there is none.
DayFirst = Callable[[], bool] | None


def read_times(
    values: pa.Array, calendar: Calendar, mapping: Mapping, day_first: DayFirst = None
) -> Parsed:
    """Times in any spelling that leaves no doubt."""
    unit = mapping.time_unit
    if mapping.date_format or calendar.steps or not pa.types.is_string(values.type):
        return parse_times(values, calendar, unit, mapping.date_format)
    # Most streams have only standard times, which the first of a batch gives away.
    if (
        re.match(_STANDARD, values[0].as_py() or "0")
        and not (parsed := parse_times(values, calendar, unit))[1]
    ):
        return parsed
    spelled, dates, parts = split_spelled(values)
    days = rewrite(dates, lambda text: _iso_date(text, day_first))
    iso = join(days, rewrite(parts.field("clock"), _iso_clock))
    return parse_times(
        put(values, spelled, pc.coalesce(iso, keep(values, spelled))), calendar, unit
    )


def split_spelled(texts: pa.Array) -> tuple[Mask, pa.Array, pa.Array]:
    """Which times are neither ISO 8601 nor numbers, and for those the date and all parts."""
    spelled = ~matches(texts, _STANDARD) & valid(texts)
    parts = pc.extract_regex(keep(texts, spelled), "(?s)" + _PARTS)
    return spelled, join(parts.field("date"), parts.field("year")), parts


def _iso_date(text: str, day_first: DayFirst) -> str | None:
    if match := _YEAR_LAST.fullmatch(text):
        first, _, second, year = match.groups()
        if day_first is None:
            return None
        return _iso(year, *((second, first) if day_first() else (first, second)))
    words = re.findall(r"[a-z]+|[0-9]+", _NOISE.sub("", text.lower()))
    numbers = [word for word in words if word.isdigit() and len(word) <= 4]
    months = [_MONTH[word] for word in words if word in _MONTH]
    if len(words) == 3 and len(numbers) == 3 and len(numbers[0]) == 4:
        return _iso(*numbers)
    if len(words) == 3 and len(numbers) == 2 and months:
        day, year = numbers if len(numbers[0]) < 4 else numbers[::-1]
        return _iso(year, str(months[0]), day)
    return None


def _iso(year: str, month: str, day: str) -> str:
    # Two digits mean 1969 to 2068, as they do to strptime.
    century = 0 if len(year) != 2 else 1900 if int(year) >= 69 else 2000
    return f"{century + int(year):04}-{int(month):02}-{int(day):02}"


@lru_cache(2**17)
def _iso_clock(text: str) -> str | None:
    match = _CLOCK.fullmatch(text.upper())
    if not match:
        return None if text else ""
    hour, minute, second, fraction, half, utc, sign, hours, minutes = match.groups()
    if half and int(hour) > 12:
        return None
    hour = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
    zone = f"{sign}{hours:0>2}:{minutes or '00'}" if sign else "Z" if utc else ""
    return f"T{hour:02}:{minute}:{second or '00'}{f'.{fraction[:6]}' if fraction else ''}{zone}"
