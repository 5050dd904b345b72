"""Ids that a data frame or a spreadsheet turned into floats, as it does when one is missing."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import keep, matches, put, rewrite, text_bytes, valid
from horocast.streams.files.records import Records

_FLOAT = r"-?(0|[1-9]\d*)\.0+|-?\d(\.\d+)?[eE]\+\d\d"
_WHOLE = rf"^(-?\d+|{_FLOAT}|NA|NaN|nan|NULL|null)$"
# Spreadsheets round from twelve digits on, and floats themselves from sixteen.
_ROUNDED = r"^-?(\d{17}|9\d{15})\d*\.0+$|[eE]\+(1[1-9]|[2-9]\d)$"


class WholeNumbers:
    """`scan` reads the table again, to see whether a column has anything but whole numbers."""

    def __init__(self, scan: Callable[[], Iterable[Records]]) -> None:
        def all_whole(key: str) -> bool:
            columns = (records.values.member(key).data for records in scan())
            return all((matches(column, _WHOLE) == valid(column)).all() for column in columns)

        self._all_whole = cache(all_whole)

    def mend(self, key: str, records: Records) -> None:
        values = records.values.member(key)
        column: pa.Array = values.data
        data = text_bytes(column).tobytes() if len(column) else b""
        if b"." not in data and b"+" not in data:
            return
        if not (floats := matches(column, f"^({_FLOAT})$")).any() or not self._all_whole(key):
            return
        if len(rounded := np.flatnonzero(floats & matches(column, _ROUNDED))):
            raise HorocastError(
                f"line {records.lines[rounded[0]]}: {key} is {column[rounded[0]]}, so the ids have"
                " lost their digits and different ones would merge; export that column as text"
            )
        whole = rewrite(keep(column, floats), lambda text: str(round(float(text))))
        values.data = put(column, floats, whole)
