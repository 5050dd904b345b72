"""Any number of files as one stream of events in time order."""

import logging
import lzma
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Self

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import from_texts, no_texts, to_arrow, to_numpy
from horocast.streams.events.mapping import NAME_FIELDS, Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.shared_numbers import SharedNumbers
from horocast.streams.events.weights import A_WEIGHT
from horocast.streams.files.mapped import PLAIN_STEPS, Mapped, MappedSource
from horocast.streams.files.source import Source, files_of
from horocast.streams.files.spool import Originals, Scratch, Spool

_TEXTS = (*NAME_FIELDS, "op")
_SPOOLED = pa.schema(
    [(name, pa.string()) for name in (*_TEXTS, "error")]
    + [("time", pa.float64()), ("weight", pa.float64()), ("line", pa.int64())]
    + [("origin", pa.int32())]
)
_ORIGIN = pa.field("origin", pa.dictionary(pa.int32(), pa.string()))
_DAMAGED = (EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)

log = logging.getLogger(__name__)


class EventFile:
    """The sources are read to the end at once, so a mistake shows before anything is learned.

    `rows` counts the events and the rejected records, and `skipped` what the mapping leaves out.
    """

    def __init__(self, sources: Iterable[Source], mapping: Mapping, calendar: Calendar | None):
        self.rows, self.skipped, self.has_ops = 0, 0, False
        self._calendar, self._ordered, self._latest = calendar, True, -np.inf
        self.ignored_weight: str | None = None  # where the first is
        self._origins: list[str] = []
        self._scratch = Scratch()
        self._events, self._originals = Spool(self._scratch), Originals(self._scratch)
        try:
            for source in sources:
                self._origins.append(source.origin)
                for batch in self._read(source, mapping):
                    self._events.add(batch, len(batch))
            if not self._ordered:
                self._events = self._events.sorted(self._placed(), "place", "number")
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
        origins = _as_column(*self._origins)
        for batch in self._events.resized(size):
            origin = pa.DictionaryArray.from_arrays(batch.column(-1), origins, safe=False)
            yield batch.set_column(len(_SPOOLED) - 1, _ORIGIN, origin)

    def raw(self, origin: str, lines: Iterable[int]) -> list[str]:
        """These rows as the file has them; for Parquet, the columns that were read, as JSON."""
        return list(self._originals.find(self._origins.index(origin), lines))

    def _read(self, source: Source, mapping: Mapping) -> Iterator[pa.RecordBatch]:
        name = "standard input" if source.origin == "-" else source.origin
        mapped = MappedSource(source, mapping, self._calendar, self._scratch)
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
        if not self.ignored_weight and np.count_nonzero(events.bad_weight):
            line = mapped.lines[events.bad_weight.argmax()]
            self.ignored_weight = f"{self._origins[file]}, line {line}"
        errors = no_texts(size)
        if faults := events.faults:
            errors = from_texts([": ".join(faults.get(row, ())) or None for row in range(size)])
        numbers = (mapped.times, events.weight, mapped.lines, np.zeros(size, np.int32) + file)
        columns = [*map(events.column, _TEXTS), errors, *map(to_arrow, numbers)]
        batch, times, op = (
            pa.RecordBatch.from_arrays(columns, schema=_SPOOLED),
            numbers[0],
            events.op,
        )
        if np.count_nonzero(kept := mapped.kept) < size:
            batch, times, op = batch.filter(to_arrow(kept)), times[kept], op[kept]
            self.skipped += int(np.count_nonzero(events.skipped & ~kept))
        self.rows += len(batch)
        self.has_ops |= bool(np.count_nonzero(op))
        if self._ordered and len(times := times[times == times]):
            self._ordered = times[0] >= self._latest and not np.count_nonzero(
                times[1:] < times[:-1]
            )
            self._latest = times[-1]
        return batch

    def _placed(self) -> Iterator[pa.RecordBatch]:
        """A row with no time follows the latest one above it, or else the files before."""
        # A date that has not come yet is a mistake, which must not hold back a retraction.
        now = np.inf if self._calendar is None or self._calendar.steps else time.time()
        file, rows, before, above = 0, 0, -np.inf, np.nan
        for batch in self._events:
            if file != (file := batch["origin"][0].as_py()):
                before, above = np.fmax(before, above), np.nan
            times = to_numpy(batch["time"])
            latest = np.fmax(np.fmax.accumulate(np.where(times > now, np.nan, times)), above)
            places = np.where(np.isnan(times), np.where(np.isnan(latest), before, latest), times)
            above, numbers = latest[-1], np.arange(rows, rows := rows + len(batch))
            batch = batch.append_column("place", to_arrow(places))
            yield batch.append_column("number", to_arrow(numbers))


@lru_cache(1)
def _as_column(*origins: str) -> pa.Array:
    return from_texts(origins)


def read_events(paths: Sequence[str], mapping: Mapping, calendar: Calendar | None) -> EventFile:
    """`-` is standard input. With no calendar, dates get UTC and numbers pass through."""
    events = EventFile((file for path in paths for file in files_of(str(path))), mapping, calendar)
    if events.ignored_weight and "weight" not in mapping.fields:
        log.warning("%s: a weight is ignored unless it is %s", events.ignored_weight, A_WEIGHT)
    warn_of_shared_numbers(events, ", ".join(map(str, paths[:3])))
    return events


def warn_of_shared_numbers(events: EventFile, origin: str) -> None:
    numbers = SharedNumbers(origin)
    for batch in takewhile(lambda _: not numbers.done, events.batches()):
        numbers.look(batch.column)
