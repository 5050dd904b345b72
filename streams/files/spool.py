"""Rows kept on disk between reading and use, so that a file may be larger than memory."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import to_arrow, to_numpy
from horocast.streams.files.fields import Rows

SORT_MEMORY = "512MB"
_SORTED_BATCH = 65_536


def write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with (
        pa.OSFile(str(path), "wb") as file,
        pa.ipc.new_stream(file, schema, options=options) as out,
    ):
        for batch in batches:
            out.write_batch(batch)


def read(path: Path) -> pa.RecordBatchReader:
    return pa.ipc.open_stream(
        pa.OSFile(str(path)), options=pa.ipc.IpcReadOptions(use_threads=False)
    )


def sort(path: Path, order: str) -> None:
    """Sort in place by `order`, which is SQL, and so never a user's text."""
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": str(path.with_suffix(".spill")),
        "memory_limit": SORT_MEMORY,
        "threads": 1,
    }
    try:
        with duckdb.connect(config=config) as database, read(path) as batches:
            database.execute("SET enable_progress_bar = false")
            ordered = database.from_arrow(batches.__arrow_c_stream__()).order(order)
            write(
                path.with_suffix(".sorted"), batches.schema, ordered.to_arrow_reader(_SORTED_BATCH)
            )
    except duckdb.Error as error:
        raise OSError(str(error)) from None
    path.with_suffix(".sorted").replace(path)


def resize(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Batches of exactly `size` but the last, so that they do not depend on the file's format."""
    held: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        while len(batch) >= room:
            yield pa.concat_batches([*held, batch[:room]])
            held, batch, room = [], batch[room:], size
        held.append(batch)
        room -= len(batch)
    if room < size:
        yield pa.concat_batches(held)


class Originals:
    """One file's rows as they were, by line, without reading the file again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._first_lines: list[int] = []
        self._offsets: list[int] = []

    def add(self, rows: Rows) -> None:
        batch = pa.RecordBatch.from_arrays([to_arrow(rows.lines), rows.raw], ["line", "raw"])
        with self._path.open("ab") as file:
            self._first_lines.append(int(rows.lines[0]))
            self._offsets.append(file.tell())
            with pa.ipc.new_stream(file, batch.schema) as out:
                out.write_batch(batch)

    def find(self, lines: Iterable[int]) -> list[str]:
        texts = []
        opened: dict[int, tuple[np.ndarray, pa.Array]] = {}
        for line in lines:
            part = bisect_right(self._first_lines, line) - 1
            if part not in opened:
                with pa.memory_map(str(self._path)) as file:
                    batch = pa.ipc.open_stream(
                        file.read_buffer()[self._offsets[part] :]
                    ).read_next_batch()
                opened[part] = to_numpy(batch["line"]), batch["raw"]
            numbers, raw = opened[part]
            texts.append(_as_text(raw[int(np.searchsorted(numbers, line))]))
        return texts


def _as_text(row: pa.Scalar) -> str:
    if pa.types.is_string(row.type):
        return str(row.as_py()).removesuffix("\n")
    try:
        return json.dumps(row.as_py(), ensure_ascii=False, default=str)
    except (OverflowError, ValueError):
        # Python's datetime cannot hold every timestamp.
        return str(pa.repeat(row, 1))
