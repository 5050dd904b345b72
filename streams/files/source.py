"""One file: tells its format, and turns its rows into events."""

import io
import re
import shutil
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import from_texts, matches, put, to_arrow, to_numpy
from horocast.streams.events.mapping import FIELDS, Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_times
from horocast.streams.events.weights import parse_weights
from horocast.streams.files.dates import Dates
from horocast.streams.files.delimited import read_delimited
from horocast.streams.files.fields import Rows, Wanted
from horocast.streams.files.jsonlines import read_json_lines
from horocast.streams.files.layout import SAMPLE
from horocast.streams.files.text import read_lines, unpacked

NAMES = tuple(name for name in FIELDS if name not in ("time", "weight"))
# Steps long enough for any number, even Unix nanoseconds, to pass through.
PLAIN_STEPS = "10000"
_DATE = r"\d[-/. ]\d+[-/. ]\d|[A-Za-z]{3}.*\d\d|\d:\d\d"
_HOPELESS = 1000


class Source:
    """`copy` is where to keep a file that can be read only once, or only front to back."""

    def __init__(
        self, origin: str, mapping: Mapping, calendar: Calendar | None, copy: Path
    ) -> None:
        self.calendar = calendar
        self._origin, self._mapping, self._path = origin, mapping, Path(origin)
        self._dates = Dates(lambda: (rows.columns["time"] for rows in self._rows()))
        if origin == "-" or not self._path.is_file():
            with sys.stdin.buffer if origin == "-" else self._path.open("rb") as stream:
                self._keep(stream, copy)
        with unpacked(self._path) as file:
            self._parquet = file.peek(5).startswith(b"PAR1\x15")
            if self._parquet and not isinstance(file.raw, io.FileIO):
                self._keep(file, copy.with_suffix(".parquet"))

    def events(self) -> Iterator[tuple[dict[str, pa.Array], Rows]]:
        """Columns for each event field and `error`, with the rows that they came from."""
        refused, timed, reason = 0, False, ""
        for rows in self._rows():
            count = len(rows.lines)
            columns = {
                name: rows.columns.get(name, pa.nulls(count, pa.string())) for name in FIELDS
            }
            whole = ~rows.partial()
            for name, column in self._mapping.fields.items():
                absent = to_numpy(columns[name].is_null()) & (whole | (name == "id"))
                absent &= name != "weight"
                rows.refuse(absent, f"missing_field: {column}, mapped to {name}, has no value")
            weights, bad = parse_weights(columns["weight"])
            columns["weight"] = to_arrow(weights)
            if "weight" in self._mapping.fields:
                rows.refuse(bad & whole, "bad_weight: weight is not a finite number")
            timeless = to_numpy(columns["time"].is_null())
            rows.refuse(timeless & whole, "missing_field: an event in a file needs a time")
            times, errors = self._times(columns["time"])
            for row, error in errors.items():
                rows.errors.setdefault(row, f"bad_time: {error}")
                reason = reason or f"line {rows.lines[row]}: {error}"
            refused, timed = refused + len(errors), timed or not np.isnan(times).all()
            if refused >= _HOPELESS and not timed:
                break
            yield columns | {"time": to_arrow(times), "error": _error_column(rows)}, rows
        # One message about a flag serves better than a refusal for every row.
        if refused and not timed:
            raise HorocastError(f"none of its times can be read; {reason}")

    def _keep(self, stream: BinaryIO, copy: Path) -> None:
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        self._path = copy

    def _rows(self) -> Iterator[Rows]:
        for rows in self._read(Wanted(self._mapping)):
            if len(rows.lines):
                for name, value in self._mapping.constants.items():
                    rows.columns[name] = pa.repeat(from_texts([value])[0], len(rows.lines))
                yield rows

    def _read(self, wanted: Wanted) -> Iterator[Rows]:
        if self._parquet:
            from horocast.streams.files.parquet import read_parquet

            with self._path.open("rb") as file:
                yield from read_parquet(file, wanted)
            return
        blocks = read_lines(self._path)
        first = next(blocks, None)
        sample = [line.strip() for line in first.texts[:SAMPLE].to_pylist()] if first else []
        sample = [line for line in sample if line]
        if not first or not sample:
            raise HorocastError("it is empty")
        if "\0" in sample[0]:
            raise HorocastError("it is not Parquet, nor text in UTF-8")
        if re.match(r"\[\s*(\{|$)|\{$", sample[0]):
            raise HorocastError(
                "it is JSON, but not one object a line; `jq -c '.[]'` makes that of an array"
            )
        if 2 * sum(line.startswith("{") and '"' in line for line in sample) >= len(sample):
            yield from read_json_lines(chain([first], blocks), wanted)
        else:
            yield from read_delimited(chain([first], blocks), wanted, self._origin)

    def _times(self, values: pa.Array) -> tuple[np.ndarray, dict[int, str]]:
        if values.null_count == len(values):
            return np.full(len(values), np.nan), {}
        unit, date_format = self._mapping.time_unit, self._mapping.date_format
        text = pa.types.is_string(values.type)
        if self.calendar is None:
            dated = matches(values, _DATE).any() if text else pa.types.is_temporal(values.type)
            self.calendar = Calendar("1d" if dated or unit or date_format else PLAIN_STEPS)
        if text and not date_format and not self.calendar.steps:
            values = self._dates.respell(values)
        return parse_times(values, self.calendar, unit, date_format)


def _error_column(rows: Rows) -> pa.Array:
    order = sorted(rows.errors)
    bad = np.zeros(len(rows.lines), bool)
    bad[order] = True
    return put(
        pa.nulls(len(bad), pa.string()), bad, from_texts([rows.errors[row] for row in order])
    )
