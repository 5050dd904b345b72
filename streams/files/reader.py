"""Any number of files as one stream of events in time order."""

import lzma
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import from_texts, no_texts, to_arrow
from horocast.streams.events.mapping import NAME_FIELDS, Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.mapped import PLAIN_STEPS, Mapped, MappedSource
from horocast.streams.files.source import Source, files_of
from horocast.streams.files.spool import Originals, Scratch, Spool

_TEXTS = (*NAME_FIELDS, "op")
_SPOOLED = pa.schema(
    [(name, pa.string()) for name in (*_TEXTS, "error")]
    + [("time", pa.float64()), ("weight", pa.float64()), ("line", pa.int64())]
    # The file's number; the time that the row is sorted by; and its place among all rows.
    + [("file", pa.int32()), ("place", pa.float64()), ("number", pa.int64())]
)
_DAMAGED = (EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class EventFile:
    """The sources are read to the end at once, so a mistake shows before anything is learned.

    `rows` counts the events and the rejected records, and `skipped` what the mapping leaves out.
    """

    def __init__(self, sources: Iterable[Source], mapping: Mapping, calendar: Calendar | None):
        self.rows, self.skipped, self.has_ops = 0, 0, False
        self._calendar, self._ordered = calendar, True
        self._latest = self._last = -np.inf  # the latest time so far, and the last row's place
        self._origins: list[str] = []
        self._scratch = Scratch()
        self._events, self._originals = Spool(self._scratch), Originals(self._scratch)
        try:
            for source in sources:
                self._origins.append(source.origin)
                for batch in self._read(source, mapping):
                    self._events.add(batch, len(batch))
            if not self._ordered:
                self._events = self._events.sorted("place", "number")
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
        self._scratch.close()

    def batches(self, size: int = 50_000) -> Iterator[pa.RecordBatch]:
        origins = from_texts(self._origins)
        for batch in self._events.resized(size):
            origin = pa.DictionaryArray.from_arrays(batch["file"], origins, safe=False)
            yield batch.select(range(len(_SPOOLED) - 3)).append_column("origin", origin)

    def raw(self, origin: str, lines: Iterable[int]) -> list[str]:
        """These rows as the file has them; for Parquet, the columns that were read, as JSON."""
        return list(self._originals.find(self._origins.index(origin), lines))

    def _read(self, source: Source, mapping: Mapping) -> Iterator[pa.RecordBatch]:
        name = "standard input" if source.origin == "-" else source.origin
        mapped = MappedSource(source, mapping, self._calendar, self._scratch)
        self._before, self._above = self._latest, np.nan
        try:
            yield from filter(len, map(self._batch, mapped))
        except HorocastError as error:
            raise HorocastError(f"{name}: {error}") from None
        except (OSError, pa.ArrowException, *_DAMAGED) as error:
            reason = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
            raise HorocastError(f"{name}: {reason}") from None
        self._calendar = mapped.calendar

    def _batch(self, mapped: Mapped) -> pa.RecordBatch:
        events, size, file = mapped.events, len(mapped.kept), len(self._origins) - 1
        self._originals.add(file, mapped.records)
        errors = no_texts(size)
        if faults := events.faults:
            errors = from_texts([": ".join(faults.get(row, ())) or None for row in range(size)])
        numbers = (mapped.times, events.weight, mapped.lines, np.full(size, file, np.int32))
        numbers += (self._places(mapped.times, mapped.steps), np.cumsum(mapped.kept) + self.rows)
        columns = [*map(events.column, _TEXTS), errors, *map(to_arrow, numbers)]
        batch = pa.RecordBatch.from_arrays(columns, schema=_SPOOLED)
        if np.count_nonzero(mapped.kept) < size:
            batch = batch.filter(to_arrow(mapped.kept))
            self.skipped += int(np.count_nonzero(events.skipped & ~mapped.kept))
        self.rows += len(batch)
        self.has_ops |= bool(np.count_nonzero(events.op[mapped.kept]))
        return batch

    def _places(self, times: np.ndarray, steps: bool) -> np.ndarray:
        """A row with no time follows the latest one above it, or else the files before."""
        # A date that has not come yet is a mistake, which must not hold back a retraction.
        past = times if steps else np.where(times > time.time(), np.nan, times)
        above = np.fmax(np.fmax.accumulate(past), self._above)
        self._above, places = above[-1], times
        if np.count_nonzero(untimed := np.isnan(times)):
            places = np.where(untimed, np.where(np.isnan(above), self._before, above), times)
        backward = places[0] < self._last or np.count_nonzero(places[1:] < places[:-1])
        self._ordered, self._last = self._ordered and not backward, places[-1]
        self._latest = np.fmax(self._latest, self._above)
        return places


def read_events(paths: Sequence[str], mapping: Mapping, calendar: Calendar | None) -> EventFile:
    """`-` is standard input. With no calendar, dates get UTC and numbers pass through."""
    return EventFile((file for path in paths for file in files_of(str(path))), mapping, calendar)
