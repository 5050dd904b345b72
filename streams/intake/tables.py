"""The file reader's batches into rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from horocast.streams.events.columns import to_numpy
from horocast.streams.events.faults import Fault
from horocast.streams.events.ops import read_ops
from horocast.streams.intake.rows import Line, Rejection, Rows
from horocast.streams.intake.validation import validate

if TYPE_CHECKING:
    from horocast.streams.files.reader import EventFile


class _Lines:
    def __init__(self, batch: pa.RecordBatch) -> None:
        self._origins, self._numbers = batch["origin"], batch["line"]

    def __getitem__(self, row: int) -> Line:
        return Line(self._origins[row].as_py(), self._numbers[row].as_py())


def table_rows(batch: pa.RecordBatch, last_tick: float, rejections: list[Rejection]) -> Rows:
    faults = {}
    if batch["error"].null_count < len(batch):
        errors = enumerate(batch["error"].to_pylist())
        faults = {row: Fault(*error.split(": ", 1)) for row, error in errors if error}
    op = read_ops(batch["op"], faults)
    rows = validate(batch.column, op, to_numpy(batch["time"]), faults, last_tick)
    rows.facts["weight"] = to_numpy(batch["weight"])
    rows.batches.fill(_Lines(batch))
    return rows.reject(faults, rejections)


def rejected_lines(
    files: "EventFile", rejections: list[Rejection]
) -> Iterator[tuple[Line, Fault, str]]:
    """Each refused row with its text, in the order of the files."""
    for origin, group in groupby(sorted(rejections), lambda rejection: rejection.record.origin):
        refused = list(group)
        texts = files.raw(origin, [rejection.record.number for rejection in refused])
        for (line, fault), text in zip(refused, texts, strict=True):
            yield line, fault, text
