"""Waiting rows on disk, with the records that they came from, in case one is rejected later."""

import os
import tempfile
from functools import cached_property
from operator import attrgetter
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.intake.rows import FACTS, NO_ROWS, Rows


class SpooledRecord(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Extent(NamedTuple):
    start: int
    length: int
    unpacked: int


class _Records:
    """Few are ever asked for, so they are decoded only then."""

    def __init__(self, data: msgspec.Raw) -> None:
        self._data = data

    @cached_property
    def _records(self) -> list[SpooledRecord]:
        return msgspec.msgpack.decode(self._data, type=list[SpooledRecord])

    def __getitem__(self, row: int) -> SpooledRecord:
        return self._records[row]


class Spool:
    """An unnamed temporary file. It is no part of the state: a restart reads Kafka again."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._end = self._extents = 0

    def write(self, rows: Rows) -> Extent:
        records = list(map(attrgetter(*SpooledRecord._fields), rows.records()))
        parts = rows.facts.tobytes(), memoryview(rows.text.serialize()), records
        data = msgspec.msgpack.encode(parts)
        packed = pa.compress(data, "lz4", asbytes=True)
        try:
            self._file = self._file or tempfile.TemporaryFile(prefix="horocast-")  # noqa: SIM115
            self._file.seek(self._end)
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise HorocastError(
                f"cannot keep waiting events in {tempfile.gettempdir()} (set TMPDIR): {error}"
            ) from None
        extent = Extent(self._end, len(packed), len(data))
        self._end, self._extents = self._end + len(packed), self._extents + 1
        return extent

    def read(self, extent: Extent) -> Rows:
        assert self._file
        packed = os.pread(self._file.fileno(), extent.length, extent.start)
        data = pa.decompress(packed, extent.unpacked, "lz4", asbytes=True)
        shape: Any = tuple[bytearray, bytes, msgspec.Raw]
        facts, text, records = msgspec.msgpack.decode(data, type=shape)
        text = pa.ipc.read_record_batch(pa.py_buffer(text), NO_ROWS.text.schema)
        rows = Rows(np.frombuffer(facts, FACTS), text, np.empty(len(text), object))
        rows.facts["index"] = np.arange(len(rows))
        rows.batches.fill(_Records(records))
        return rows

    def free(self) -> None:
        """One extent is no longer needed. The file goes with the last."""
        self._extents -= 1
        if self._file and not self._extents:
            self._file.close()
            self._file, self._end = None, 0
