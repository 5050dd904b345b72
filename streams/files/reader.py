"""Any number of files as one stream of events in time order."""

import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import from_texts, matches, to_arrow, to_numpy
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files import spool
from horocast.streams.files.source import NAMES, PLAIN_STEPS, Source

_SPOOLED = pa.schema(
    [(name, pa.string()) for name in NAMES]
    + [("time", pa.float64()), ("weight", pa.float64())]
    + [("error", pa.string()), ("line", pa.int64())]
    # The file's number, and the time that the row is sorted by.
    + [("file", pa.int32()), ("place", pa.float64())]
)
_DAMAGED = (
    EOFError,
    UnicodeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


class EventFile:
    """The files are read to the end at once, so a mistake shows before anything is learned."""

    def __init__(self, paths: Sequence[str], mapping: Mapping, calendar: Calendar | None) -> None:
        self.rows, self.has_ops = 0, False
        self._origins = [os.fsencode(path).decode(errors="replace") for path in paths]
        self._calendar, self._ordered = calendar, True
        self._latest = -np.inf
        self._originals: dict[str, spool.Originals] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="horocast-")
        self._events = Path(self._folder.name, "events")
        try:
            spool.write(self._events, _SPOOLED, self._read_all(paths, mapping))
            if not self._ordered:
                spool.sort(self._events, "place, file, line")
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise HorocastError(
                    f"cannot keep the rows in {tempfile.gettempdir()} (set TMPDIR): {error}"
                ) from None
            raise
        self.calendar = self._calendar or Calendar(PLAIN_STEPS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._folder.cleanup()

    def batches(self, size: int = 50_000) -> Iterator[pa.RecordBatch]:
        origins = from_texts(self._origins)
        with spool.read(self._events) as spooled:
            for batch in spool.resize(spooled, size):
                origin = pa.DictionaryArray.from_arrays(batch["file"], origins)
                yield batch.drop_columns(["file", "place"]).append_column("origin", origin)

    def raw(self, origin: str, lines: Iterable[int]) -> list[str]:
        """These rows as the file has them; for Parquet, the columns that were read, as JSON."""
        return self._originals[origin].find(lines)

    def _read_all(self, paths: Sequence[str], mapping: Mapping) -> Iterator[pa.RecordBatch]:
        for number, path in enumerate(paths):
            name = "standard input" if path == "-" else self._origins[number]
            try:
                yield from self._read(number, str(path), mapping)
            except HorocastError as error:
                raise HorocastError(f"{name}: {error}") from None
            except (OSError, *_DAMAGED) as error:
                reason = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
                raise HorocastError(f"{name}: {reason}") from None

    def _read(self, number: int, path: str, mapping: Mapping) -> Iterator[pa.RecordBatch]:
        source = Source(path, mapping, self._calendar, self._events.with_name(f"copy-{number}"))
        originals = spool.Originals(self._events.with_name(f"rows-{number}"))
        self._originals[self._origins[number]] = originals
        earlier_files, above = self._latest, np.nan
        for columns, rows in source.events():
            originals.add(rows)
            # A row with no time follows the latest one above it, or else the files before.
            times = to_numpy(columns["time"])
            latest = np.fmax(np.fmax.accumulate(times), above)
            above = latest[-1]
            place = np.where(
                np.isnan(times), np.where(np.isnan(latest), earlier_files, latest), times
            )
            self._ordered &= bool(place[0] >= self._latest and (place[1:] >= place[:-1]).all())
            self._latest = max(self._latest, place.max())
            self.rows += len(times)
            ops = columns["op"].drop_null()
            self.has_ops |= not matches(ops, "^add$").all()
            columns["line"], columns["place"] = to_arrow(rows.lines), to_arrow(place)
            columns["file"] = to_arrow(np.full(len(times), number, np.int32))
            yield pa.RecordBatch.from_arrays([columns[n] for n in _SPOOLED.names], schema=_SPOOLED)
        self._calendar = source.calendar


def read_events(paths: Sequence[str], mapping: Mapping, calendar: Calendar | None) -> EventFile:
    """`-` is standard input. With no calendar, dates get UTC and numbers pass through."""
    return EventFile(paths, mapping, calendar)
