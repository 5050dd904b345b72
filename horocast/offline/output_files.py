"""One output's records as a file of JSON Lines or of Parquet."""

from pathlib import Path

import pyarrow.parquet as pq

from horocast.api.tables import table

BATCH_BYTES = 32 << 20  # of JSON, for each row group


class JsonLinesFile:
    def __init__(self, folder: Path, output: str) -> None:
        self._file = (folder / f"{output}.jsonl").open("wb", 1 << 20)

    def write(self, value: bytes) -> None:
        self._file.write(value + b"\n")

    def close(self) -> None:
        self._file.close()


class ParquetFile:
    def __init__(self, folder: Path, output: str, steps: bool) -> None:
        self._output, self._steps = output, steps
        self._values: list[bytes] = []
        self._bytes = 0
        schema = table(output, [], steps).schema
        self._writer = pq.ParquetWriter(folder / f"{output}.parquet", schema)

    def write(self, value: bytes) -> None:
        self._values.append(value)
        self._bytes += len(value)
        if self._bytes >= BATCH_BYTES:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        if self._values:
            self._writer.write_table(table(self._output, self._values, self._steps))
        self._values, self._bytes = [], 0
