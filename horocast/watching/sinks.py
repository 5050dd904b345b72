"""Where followed records go. Each is delivered before the bookmark that passes it is saved."""

import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic

import pyarrow as pa
import pyarrow.parquet as pq

from horocast.api.tables import table
from horocast.offline.output_files import BATCH_BYTES
from horocast.streams.errors import HorocastError
from horocast.watching.bookmark import Bookmark, write_whole

FILE_SECONDS = 60.0


class Printer:
    """After a crash, what was printed since the last poll is printed again."""

    def __init__(self, show: Callable[[bytes], None], path: Path | None) -> None:
        self.write, self._path = show, path
        self.saved = Bookmark.load(path) if path else None
        self._noted: dict[int, int] = {}

    def deliver(self, bookmark: Bookmark, now: bool) -> None:
        sys.stdout.flush()
        if self._path and bookmark.offsets != self._noted:
            bookmark.save(self._path)
            self._noted = dict(bookmark.offsets)


class ParquetFolder:
    """Numbered files. One that a crash left past the bookmark is replaced, so no row repeats."""

    def __init__(self, folder: Path, output: str, path: Path | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._output = folder, output
        self._path = path or folder / f"_{output}.bookmark"
        self.saved = Bookmark.load(self._path)
        if not self.saved and any(folder.glob(f"{output}-*.parquet")):
            raise HorocastError(f"{folder} has {output}, but no {self._path}: give another folder")
        self._values: list[bytes] = []
        self._bytes, self._since = 0, monotonic()

    def write(self, value: bytes) -> None:
        self._values.append(value)
        self._bytes += len(value)

    def deliver(self, bookmark: Bookmark, now: bool) -> None:
        if not (now or self._bytes >= BATCH_BYTES or monotonic() - self._since >= FILE_SECONDS):
            return
        if self._values:
            data = pa.BufferOutputStream()
            pq.write_table(table(self._output, self._values), data)
            bookmark.files += 1
            name = f"{self._output}-{bookmark.files:08}.parquet"
            write_whole(self._folder / name, data.getvalue())
        bookmark.save(self._path)
        self._values, self._bytes, self._since = [], 0, monotonic()
