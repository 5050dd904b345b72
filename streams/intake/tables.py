"""The file reader's batches into rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from streams.arrays import objects
from streams.intake.rows import TEXT_FIELDS, Fault, Line, Refusal, Rows
from streams.intake.validation import validate

if TYPE_CHECKING:
    from streams.files.reader import EventFile


def table_rows(batch: pa.RecordBatch, last_tick: float, refusals: list[Refusal]) -> Rows:
    faults = {}
    if batch["error"].null_count < len(batch):
        errors = enumerate(batch["error"].to_pylist())
        faults = {row: Fault(*error.split(": ", 1)) for row, error in errors if error}
    columns = {
        name: batch[name].to_numpy(zero_copy_only=False).tolist()
        for name in (*TEXT_FIELDS, "op")
        if batch[name].null_count < len(batch)
    }
    rows = validate(columns, batch["time"].to_numpy(zero_copy_only=False), faults, last_tick)
    origins = batch["origin"].to_numpy(zero_copy_only=False).tolist()
    rows.records = objects(list(map(Line, origins, batch["line"].to_numpy().tolist())))
    rows.facts["offset"] = np.arange(len(rows))
    return rows.refuse(faults, refusals)


def refused_lines(files: "EventFile", refusals: list[Refusal]) -> Iterator[tuple[Line, Fault, str]]:
    """Each refused row with its text, in the order of the files."""
    for origin, group in groupby(sorted(refusals), lambda refusal: refusal.record.origin):
        refused = list(group)
        texts = files.raw(origin, [refusal.record.number for refusal in refused])
        for (line, fault), text in zip(refused, texts, strict=True):
            yield line, fault, text
