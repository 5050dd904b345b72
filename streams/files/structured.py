"""JSON, Parquet and Arrow tables, whose values have types and may be nested."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import keep, matches
from horocast.streams.events.faults import Fault, blame
from horocast.streams.events.jsontext import parser_for
from horocast.streams.events.logical import PLAIN, Shape
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.values import Values, json_values
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.spool import database
from horocast.streams.files.text import NOT_UTF8, Lines

BATCH = 16_384


def json_records(texts: list[bytes], lines: Array, mapping: Mapping) -> Records:
    parser = parser_for(mapping.plan.paths)
    objects, index, faults = parser.parse(texts)
    faults = {record: Fault("malformed", fault.message) for record, fault in faults.items()}
    return Records(lines, json_values(parser, objects), faults, texts, index)


def read_json_lines(blocks: Iterable[Lines], mapping: Mapping) -> Iterator[Records]:
    for block in blocks:
        filled = matches(block.texts, r"\S")
        raw, faults = keep(block.texts, filled), dict[int, Fault]()
        blame(faults, block.broken[filled], *NOT_UTF8)
        lines = np.flatnonzero(filled) + block.first
        records = json_records(raw.cast(pa.binary()).to_pylist(), lines, mapping)
        yield records._replace(raw=raw, faults=records.faults | faults)


def read_json_document(path: Path, array: bool, mapping: Mapping) -> Iterator[Records]:
    """An array's elements, or objects of many lines each. They are numbered from 1."""
    query, first = "SELECT json::VARCHAR FROM read_json_objects(?, format = ?)", 1
    with database(path, HorocastError) as connection:
        arguments = [re.sub(r"[*?[]", r"[\g<0>]", str(path)), "array" if array else "unstructured"]
        for batch in connection.sql(query, params=arguments).to_arrow_reader(BATCH):
            texts = batch[0].cast(pa.binary()).to_pylist()
            yield json_records(texts, np.arange(len(texts)) + first, mapping)
            first += len(texts)


def read_parquet(file: BinaryIO | io.BufferedReader, wanted: Wanted) -> Iterator[Records]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us")
    shape = Shape()
    for column in (column for column in table.schema if column.physical_type == "INT96"):
        # Spark and Hive write instants so, with nothing to say that they are in UTC.
        place = shape
        for key in re.sub(r"\.(list|bag)\.\w+", ".[]", column.path).split("."):
            place.items = place.items or (Shape() if key == "[]" else None)
            place = place.element() if key == "[]" else place.members.setdefault(key, Shape())
        place.logical = pa.timestamp("us", "UTC")
    names = _needed(table.schema_arrow, wanted)
    yield from _numbered(table.iter_batches(4 * BATCH, columns=names, use_threads=False), shape)


def read_table(table: pa.Table, wanted: Wanted) -> Iterator[Records]:
    return _numbered(table.select(_needed(table.schema, wanted)).to_batches(4 * BATCH), PLAIN)


def _needed(schema: pa.Schema, wanted: Wanted) -> Any:
    if missing := wanted.missing(schema.names):
        raise wanted.error(missing, list(_leaves(schema)), "column")
    found = wanted.locate(schema.names)
    # A column that is given by number must keep its place.
    numbered = any(map(str.isdecimal, found))
    return schema.names if numbered else [schema.names[at] for at in sorted({*found.values()})]


def _numbered(batches: Iterable[pa.RecordBatch], shape: Shape) -> Iterator[Records]:
    first = 1
    for batch in batches:
        rows = batch.to_struct_array()
        yield Records(np.arange(len(rows)) + first, Values(rows, len(rows), shape), {}, rows)
        first += len(rows)


def _leaves(fields: Iterable[pa.Field]) -> Iterator[str]:
    for field in fields:
        kind, name = field.type, field.name
        if pa.types.is_list(kind) and pa.types.is_struct(kind.value_type):
            kind, name = kind.value_type, name + "[]"
        yield from (f"{name}.{p}" for p in _leaves(kind)) if pa.types.is_struct(kind) else [name]
