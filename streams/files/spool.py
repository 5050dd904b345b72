"""Rows kept between reading and use: in memory while few, so that a file may be larger than it."""

import json
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import to_arrow
from horocast.streams.files.records import Records

SORT_MEMORY = "512MB"
IN_MEMORY = 20_000  # rows
_LZ4 = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Scratch:
    """A private folder in TMPDIR, which is made when first needed."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files = 0

    def new_path(self) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="horocast-")
        self._files += 1
        return Path(self._folder.name, str(self._files))

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


class Spool:
    """Batches in the order that they were added."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._rows = scratch, 0
        self._batches: list[Any] = []  # each a batch, or where one starts in the file
        self._path: Path | None = None

    def add(self, batch: pa.RecordBatch | dict[str, Any], rows: int) -> None:
        self._rows += rows
        if self._rows <= IN_MEMORY:
            self._batches.append(batch)
            return
        if isinstance(batch, dict):
            batch = pa.record_batch(batch | {"line": to_arrow(batch["line"])})
        self._path = self._path or self._scratch.new_path()
        with self._path.open("ab") as file:
            self._batches.append(file.tell())
            with pa.ipc.new_stream(file, batch.schema, options=_LZ4) as out:
                out.write_batch(batch)

    def __getitem__(self, number: int) -> Any:
        if not isinstance(start := self._batches[number], int):
            return start
        with pa.OSFile(str(self._path)) as file:
            file.seek(start)
            options = pa.ipc.IpcReadOptions(use_threads=False)
            return pa.ipc.open_stream(file, options=options).read_next_batch()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self.__getitem__, range(len(self._batches)))

    def resized(self, size: int) -> Iterator[pa.RecordBatch]:
        """Batches of exactly `size` but the last, so that they do not depend on the format."""
        held: list[pa.RecordBatch] = []
        room = size
        for batch in self:
            while len(batch) >= room:
                yield pa.concat_batches([*held, batch[:room]])
                held, batch, room = [], batch[room:], size
            held.append(batch)
            room -= len(batch)
        if room < size:
            yield pa.concat_batches(held) if len(held) > 1 else held[0]

    def sorted(self, keyed: Iterator[pa.RecordBatch], *keys: str) -> "Spool":
        """A spool to take this one's place. `keyed` is these rows, with columns to sort by."""
        result, first = Spool(self._scratch), next(keyed)
        rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], keyed))
        if not self._path:
            batch = pa.concat_batches(list(rows)).sort_by([(key, "ascending") for key in keys])
            result.add(batch.drop_columns(keys), len(batch))
            return result
        with database(self._scratch.new_path(), OSError) as connection:
            ordered = connection.from_arrow(rows.__arrow_c_stream__()).order(", ".join(keys))
            for batch in ordered.to_arrow_reader(65_536):
                result.add(batch.drop_columns(keys), len(batch))
        self._path.unlink()
        return result


@contextmanager
def database(beside: Path, failure: type[Exception]) -> Iterator[Any]:
    """A DuckDB that keeps within its memory, and fetches nothing."""
    import duckdb

    config: dict[str, Any] = {"memory_limit": SORT_MEMORY, "threads": 1}
    config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=config | {"temp_directory": f"{beside}.spill"}) as connection:
            yield connection.execute("SET enable_progress_bar = false")
    except duckdb.Error as error:
        raise failure(str(error).replace(f' in file "{beside}"', "")) from None


class Originals:
    """The records as they were, by file and line, without reading the files again."""

    def __init__(self, scratch: Scratch) -> None:
        self._spool = Spool(scratch)
        self._starts: list[tuple[int, int]] = []

    def add(self, file: int, records: Records) -> None:
        self._starts.append((file, int(records.lines[0])))
        self._spool.add({"line": records.lines, "raw": records.raw}, len(records.lines))

    def find(self, file: int, lines: Iterable[int]) -> Iterator[str]:
        opened = -1
        for line in lines:
            if opened != (number := bisect_right(self._starts, (file, line)) - 1):
                opened, batch = number, self._spool[number]
            yield as_text(batch["raw"][int(np.searchsorted(np.from_dlpack(batch["line"]), line))])


def as_text(row: Any) -> str:
    try:
        row = row.as_py() if isinstance(row, pa.Scalar) else row
    except (OverflowError, ValueError):  # Python's datetime cannot hold every timestamp
        return str(pa.repeat(row, 1))
    row = row.decode() if isinstance(row, bytes) else row
    if isinstance(row, str):
        return row.removesuffix("\n")
    return json.dumps(row, ensure_ascii=False, default=str)
