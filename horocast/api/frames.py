"""Rows and data frames, handed to the file reader so that they meet the same rules as files."""

import os
from collections import abc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.reader import EventFile, read_events
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.source import Source
from horocast.streams.files.spool import Scratch, Spool
from horocast.streams.files.structured import BATCH, json_records, read_table

_ORIGIN = "the data"


class Opened(NamedTuple):
    events: EventFile
    from_files: bool


@contextmanager
def opened(data: Any, mapping: Mapping, calendar: Calendar) -> Iterator[Opened]:
    """A path or several, a dict or several, a dict of columns, or what Arrow takes as a table."""
    if isinstance(data, EventFile):
        yield Opened(data, True)
        return
    source = _source(data, mapping)
    if isinstance(source, list):
        events = read_events(source, mapping, calendar)
    else:
        events = EventFile([source], mapping, calendar)
    with events:
        yield Opened(events, isinstance(source, list))


class _Table:
    origin = _ORIGIN

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def read(self, mapping: Mapping, scratch: Scratch) -> Iterator[Records]:
        return read_table(self._table, Wanted(mapping))


class _Dicts:
    """Rows as JSON. They are all taken first, since a generator cannot be read twice."""

    origin = _ORIGIN

    def __init__(self, rows: Iterator[Any]) -> None:
        self._rows = rows
        self._spool: Spool | None = None

    def read(self, mapping: Mapping, scratch: Scratch) -> Iterator[Records]:
        if self._spool is None:
            self._spool, first = Spool(scratch), 1
            while texts := json_lines(islice(self._rows, BATCH)).splitlines():
                lines = np.arange(first, first := first + len(texts))
                self._spool.add({"line": lines, "raw": texts}, len(texts))
        for batch in self._spool:
            texts = batch["raw"] if isinstance(batch, dict) else batch["raw"].to_pylist()
            yield json_records(texts, np.asarray(batch["line"]), mapping)


def _source(data: Any, mapping: Mapping) -> Source | list[str]:
    if isinstance(data, abc.Mapping):
        return _Dicts(_rows_of(data, mapping))
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return _Table(pa.table(data))
        except (pa.ArrowException, OverflowError) as error:
            if not hasattr(data, "to_dict"):
                raise HorocastError(f"the data is not a table: {error}") from None
            # A pandas column may mix numbers and text.
            data = data.reset_index(drop=data.index.names == [None]).to_dict("records")
    if not isinstance(data, Iterable | os.PathLike):
        raise HorocastError(f"give dicts, a data frame or paths, not {type(data).__name__}")
    items = iter([data] if isinstance(data, str | os.PathLike) else data)
    first = list(islice(items, 1))
    if first and isinstance(first[0], str | os.PathLike):
        return [os.fsdecode(path) for path in chain(first, items)]
    if first and not isinstance(first[0], abc.Mapping):
        raise HorocastError(f"a row must be a dict, not a {type(first[0]).__name__}")
    return _Dicts(chain(first, items))


def _rows_of(data: abc.Mapping[Any, Any], mapping: Mapping) -> Iterator[Any]:
    """One row, unless a name is a list: then lists are columns, and the rest is in every row."""
    if not any(_is_column(data.get(mapping.path(name))) for name in ("source", "target")):
        return iter([data])
    columns = {key: value for key, value in data.items() if _is_column(value)}
    if len(set(map(len, columns.values()))) > 1:
        said = ", ".join(f"{key} has {len(column)}" for key, column in columns.items())
        raise HorocastError(f"the columns differ in length: {said}")
    lists = (c.to_pylist() if hasattr(c, "to_pylist") else c for c in columns.values())
    return ({**data, **dict(zip(columns, row, strict=True))} for row in zip(*lists, strict=True))


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | abc.Mapping)


def json_lines(rows: Iterable[Any]) -> bytes:
    rows = list(rows)  # so that an error in the caller's generator stays the caller's
    try:
        return _ENCODER.encode_lines(rows)
    except (TypeError, ValueError, RecursionError) as error:
        raise HorocastError(f"a row cannot be read: {error}") from None


def _plain(value: Any) -> Any:
    """The values that notebooks hold and JSON does not."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    # Harmless in a field that is not read, and rejected with its row in one that is.
    return dict(value) if isinstance(value, abc.Mapping) else [type(value).__name__]


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
