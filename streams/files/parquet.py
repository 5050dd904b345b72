"""Parquet, whose columns have types and may be nested."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from horocast.streams.events.columns import blank, from_texts, rewrite, to_numpy
from horocast.streams.files.fields import Rows, Wanted, bad_name, name_of

_BATCH = 65_536


def read_parquet(file: BinaryIO, wanted: Wanted) -> Iterator[Rows]:
    table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    paths = list(_leaves(table.schema_arrow))
    header = [".".join(path) for path in paths]
    positions = wanted.locate(header)
    wanted.insist(positions, header)
    first = 1
    needed = sorted({paths[position][0] for position in positions.values()})
    for batch in table.iter_batches(_BATCH, columns=needed, use_threads=False):
        rows = Rows(np.arange(len(batch)) + first, {}, {}, batch.to_struct_array())
        first += len(batch)
        for name, position in positions.items():
            column = pc.struct_field(rows.raw, paths[position])
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            if name == "weight":
                rows.columns[name] = column
                continue
            column = blank(column, to_numpy(column.is_null(nan_is_null=True)) & _floats(column))
            rows.columns[name] = _times(column) if name == "time" else _names(column)
            lost = to_numpy(rows.columns[name].is_null()) & to_numpy(column.is_valid())
            rows.refuse(
                lost, f"bad_time: time is {column.type}" if name == "time" else bad_name(name)
            )
        yield rows


def _leaves(fields: pa.Schema | pa.StructType) -> Iterator[list[str]]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from ([field.name, *path] for path in _leaves(field.type))
        else:
            yield [field.name]


def _floats(column: pa.Array) -> bool:
    """Data frames write NaN for a missing number."""
    return bool(pa.types.is_floating(column.type))


def _times(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_temporal(kind) or pa.types.is_integer(kind) or _floats(column):
        return column
    return column.cast(pa.string()) if pa.types.is_decimal(kind) else _names(column)


def _names(column: pa.Array) -> pa.Array:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return from_texts([name_of(value) for value in column.to_pylist()])
    if _floats(column) or pa.types.is_decimal(kind):
        return rewrite(column, name_of)
    if pa.types.is_boolean(kind) or pa.types.is_nested(kind):
        return pa.nulls(len(column), pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return rewrite(column, _decode)


def _decode(value: bytes) -> str | None:
    with suppress(UnicodeError):
        return value.decode()
    return None
