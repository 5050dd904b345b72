"""Whether 03/04/2026 is in March or in April, as the rest of its file shows."""

import re
from collections.abc import Iterable

import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import keep, matches
from horocast.streams.events.dates import split_spelled

_UP_TO_12, _OVER_12, _MARK = "(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", "[/.-] ?"
# 14/03/26 settles nothing, as it could also be a day in 2014.
_DAY_FIRST = rf"^{_OVER_12}{_MARK}{_UP_TO_12}{_MARK}\d{{4}}"
_MONTH_FIRST = rf"^{_UP_TO_12}{_MARK}{_OVER_12}{_MARK}\d\d"
_EITHER = rf"^\d\d?{_MARK}\d\d?{_MARK}\d\d"
_SAME = f"^({'|'.join(f'0?{n}{_MARK}0?{n}' for n in range(1, 13))}){_MARK}[0-9]{{4}}"


def is_day_first(times: Iterable[pa.Array]) -> bool:
    example, day_first, month_first = None, False, False
    for texts in (texts for texts in times if pa.types.is_string(texts.type)):
        day_first |= bool(matches(texts, _DAY_FIRST).any())
        month_first |= bool(matches(texts, _MONTH_FIRST).any())
        if not example:
            doubtful = keep(texts, matches(texts, _EITHER) & ~matches(texts, _SAME))
            example = doubtful[:1] if len(doubtful) else None
    if example and day_first == month_first:
        raise _unsettled(example, both=day_first)
    return day_first


def _unsettled(example: pa.Array, both: bool) -> HorocastError:
    text, parts = example[0].as_py(), split_spelled(example)[2][0].as_py()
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
