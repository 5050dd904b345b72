"""Dates as spreadsheets and logs spell them, rewritten in ISO 8601."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import Mask, join, keep, matches, put, rewrite, to_numpy
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import NUMBER, Parsed, parse_times

_STANDARD = rf"^({NUMBER}|\d{{4}}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)$"
_PARTS = r"^(?P<date>.*?)(?:(?P<gap>,? at |[,T :]+)(?P<clock>\d{1,2}:\d\d.*?))?(?P<year> \d{4})?$"
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?", re.ASCII)
_UP_TO_12, _OVER_12, _MARK = "(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", "[/.-] ?"
# 14/03/26 settles nothing, as it could also be a day in 2014.
_DAY_FIRST = rf"^{_OVER_12}{_MARK}{_UP_TO_12}{_MARK}\d{{4}}"
_MONTH_FIRST = rf"^{_UP_TO_12}{_MARK}{_OVER_12}{_MARK}\d\d"
_EITHER = rf"^\d\d?{_MARK}\d\d?{_MARK}\d\d"
_SAME = f"^({'|'.join(f'0?{n}{_MARK}0?{n}' for n in range(1, 13))}){_MARK}[0-9]{{4}}"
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


class Dates:
    """One file's dates. `scan` reads its times again, should one be like 03/04/2026."""

    def __init__(self, scan: Callable[[], Iterable[pa.Array]]) -> None:
        self._scan = scan

    def parse(self, texts: pa.Array, calendar: Calendar, unit: str | None) -> Parsed:
        # Most files have only standard times, which the first of a batch gives away.
        if re.match(_STANDARD, texts[0].as_py() or "0"):
            parsed = parse_times(texts, calendar, unit)
            if not parsed[1]:
                return parsed
        return parse_times(self._respell(texts), calendar, unit)

    def _respell(self, texts: pa.Array) -> pa.Array:
        """What is not understood stays as it is."""
        spelled, dates, parts = _split(texts)
        if not spelled.any():
            return texts
        clocks = rewrite(parts.field("clock"), _iso_clock)
        iso = join(rewrite(dates, self._iso_date), clocks)
        return put(texts, spelled, pc.coalesce(iso, keep(texts, spelled)))

    def _iso_date(self, text: str) -> str | None:
        if match := _YEAR_LAST.fullmatch(text):
            first, _, second, year = match.groups()
            return _iso(year, *((second, first) if self._day_first else (first, second)))
        words = re.findall(r"[a-z]+|[0-9]+", _NOISE.sub("", text.lower()))
        numbers = [word for word in words if word.isdigit() and len(word) <= 4]
        months = [_MONTH[word] for word in words if word in _MONTH]
        if len(words) == 3 and len(numbers) == 3 and len(numbers[0]) == 4:
            return _iso(*numbers)
        if len(words) == 3 and len(numbers) == 2 and months:
            day, year = numbers if len(numbers[0]) < 4 else numbers[::-1]
            return _iso(year, str(months[0]), day)
        return None

    @cached_property
    def _day_first(self) -> bool:
        example, day_first, month_first = None, False, False
        for texts in (texts for texts in self._scan() if pa.types.is_string(texts.type)):
            day_first |= bool(matches(texts, _DAY_FIRST).any())
            month_first |= bool(matches(texts, _MONTH_FIRST).any())
            if not example:
                doubtful = keep(texts, matches(texts, _EITHER) & ~matches(texts, _SAME))
                example = doubtful[:1] if len(doubtful) else None
        if example and day_first == month_first:
            raise _unsettled(example, both=day_first)
        return day_first


def _split(texts: pa.Array) -> tuple[Mask, pa.Array, pa.Array]:
    """Which times are neither ISO 8601 nor numbers, and for those the date and all parts."""
    spelled = ~matches(texts, _STANDARD) & to_numpy(texts.is_valid())
    parts = pc.extract_regex(keep(texts, spelled), "(?s)" + _PARTS)
    return spelled, join(parts.field("date"), parts.field("year")), parts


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


def _unsettled(example: pa.Array, both: bool) -> HorocastError:
    text, parts = example[0].as_py(), _split(example)[2][0].as_py()
    _, mark, _, _, year = re.split(r"(\D+)", text)[:5]
    clock = parts["clock"]
    for pattern, code in [
        (r"[+-]\d\d:?\d\d$|Z$", "%z"),
        (r"(?i)^\d+(.*)[AP]M", r"%I\1%p"),
        (r"^\d+", "%H"),
        (r"(%[HI]):\d\d", r"\1:%M"),
        (r":\d\d", ":%S"),
        (r"(?<=[.,])\d+", "%f"),
    ]:
        clock = re.sub(pattern, code, clock)
    rest = mark + ("%Y" if len(year) == 4 else "%y") + parts["gap"] + clock
    problem = "some dates put the day first and some the month" if both else "nothing settles"
    return HorocastError(
        f"{problem}{', as in' if both else ' the order of day and month in'} {text!r};"
        f" give --date-format '%d{mark}%m{rest}' or --date-format '%m{mark}%d{rest}'"
    )
