"""Rows and data frames, handed to the file reader so that they meet the same rules as files."""

import os
import tempfile
from collections import abc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.reader import EventFile, read_events

_CHUNK = 10_000


class Opened(NamedTuple):
    events: EventFile
    from_files: bool


@contextmanager
def opened(data: Any, mapping: Mapping, calendar: Calendar) -> Iterator[Opened]:
    """A path or several, a dict or several, or anything that Arrow takes as a table."""
    if isinstance(data, EventFile):
        yield Opened(data, True)
        return
    with tempfile.TemporaryDirectory(prefix="horocast-") as folder:
        copy = Path(folder, "rows")
        paths = _paths(data, copy)
        try:
            events = read_events(paths, mapping, calendar)
        except HorocastError as error:
            raise HorocastError(str(error).replace(str(copy), "the data")) from None
        with events:
            yield Opened(events, not copy.exists())


def _paths(data: Any, copy: Path) -> list[str]:
    if hasattr(data, "__arrow_c_stream__"):
        try:
            pyarrow.parquet.write_table(pa.table(data), copy, compression="none")
            return [str(copy)]
        except (pa.ArrowException, OverflowError) as error:
            if not hasattr(data, "to_dict"):
                raise HorocastError(f"the data is not a table: {error}") from None
            # A pandas column may mix numbers and text.
            data = data.reset_index(drop=data.index.names == [None]).to_dict("records")
    if not isinstance(data, Iterable | os.PathLike):
        raise HorocastError(f"give dicts, a data frame or paths, not {type(data).__name__}")
    items = iter([data] if isinstance(data, str | os.PathLike | abc.Mapping) else data)
    if not (first := list(islice(items, 1))):
        return []
    if isinstance(first[0], str | os.PathLike):
        return [os.fsdecode(path) for path in chain(first, items)]
    if not isinstance(first[0], abc.Mapping):
        raise HorocastError(f"a row must be a dict, not a {type(first[0]).__name__}")
    _write_lines(chain(first, items), copy)
    return [str(copy)]


def _write_lines(rows: Iterator[Any], path: Path) -> None:
    with path.open("wb") as file:
        while chunk := list(islice(rows, _CHUNK)):
            file.write(json_lines(chunk))


def json_lines(rows: Iterable[Any]) -> bytes:
    try:
        return msgspec.json.Encoder(enc_hook=_plain).encode_lines(rows)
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
    if isinstance(value, np.generic):
        return value.item()
    # Harmless in a field that is not read, and refused with its row in one that is.
    return dict(value) if isinstance(value, abc.Mapping) else [type(value).__name__]
