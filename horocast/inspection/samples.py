"""The first records of a topic or a file, and what a mapping makes of them."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition

from horocast.streams.errors import HorocastError
from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.jsontext import parse_within
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.files.layout import SAMPLE, first_row
from horocast.streams.files.reader import EventFile, warn_of_shared_numbers
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.source import files_of
from horocast.streams.files.spool import Scratch, as_text
from horocast.streams.files.text import read_lines
from horocast.streams.intake.decoder import decoder_for
from horocast.streams.intake.metadata import read_keys
from horocast.streams.intake.rows import NO_ROWS, Rejection, Rows
from horocast.streams.intake.schemas.framing import RecordReader, is_framed
from horocast.streams.intake.tables import table_rows
from horocast.streams.kafka.connection import Connection

_RECORDS, _SECONDS = 1000, 20
# Any file can be read by this, and keeps all its columns.
_ANY_FILE = Mapping({"source": "1"}, {"target": "-", "time": "0"})


class Outcome(NamedTuple):
    texts: dict[str, str]  # each record by where it stands
    rows: Rows
    places: list[str]  # of each row's record
    faults: dict[str, Fault]
    calendar: Calendar


class TopicSample:
    def __init__(self, name: str, connection: Connection, registry: RegistrySettings) -> None:
        self.name = name
        self._records, self.is_a_graph_s = _first_records(name, connection)
        reader, values = RecordReader(registry), [record.value for record in self._records]
        self.objects: list[Any] = []
        self._texts = dict(zip(map(_place, self._records), map(_shown, values), strict=True))
        for index, group in reader.read(values, None, Faults()) if values else ():
            for at, value in zip(index.tolist(), map(_plain, group.objects()), strict=True):
                self.objects += _objects_in(value)
                if is_framed(values[at]) and isinstance(value, dict):
                    text = json.dumps(value, ensure_ascii=False, default=str)
                    self._texts[_place(self._records[at])] = text
        keys = read_keys(self._records, [""], reader, Faults())[0].objects()
        self.keys = list(map(_plain, keys))
        for record, key in zip(self._records, self.keys, strict=True):
            beside = {"key": key} | {f"header.{k}": _plain(v) for k, v in record.headers}
            shown = (f"  @{name}: {value}" for name, value in beside.items() if value is not None)
            self._texts[_place(record)] = "".join([self._texts[_place(record)][:2000], *shown])

    def read(self, mapping: Mapping, calendar: Calendar | None) -> Outcome:
        decoder, rejected = decoder_for(mapping, calendar or Calendar("1d")), list[Rejection]()
        rows = decoder.decode(self._records, math.inf, rejected) if self._records else NO_ROWS
        places = [_place(rows.record(row)) for row in range(len(rows))]
        faults = {_place(record): fault for record, fault in rejected}
        return Outcome(self._texts, rows, places, faults, decoder.calendar)


class FileSample:
    """The first block of a file, or of a folder's first file."""

    def __init__(self, path: str, scratch: Scratch) -> None:
        self._file = next(files_of(path))
        self.name = self.origin = self._file.origin
        self.objects: list[Any] = []
        self.keys: list[Any] = []
        self._texts: dict[str, str] = {}
        # What is wrong with the file shows, in its own words, when it is read by the mapping.
        with suppress(Exception):
            for raw in next(self._file.read(_ANY_FILE, scratch)).raw[:SAMPLE]:
                self.objects += _objects_in(parse_within(as_text(raw)))
        with suppress(Exception):
            lines = (block.texts[:SAMPLE].to_pylist() for block in read_lines(self._file.path))
            self.objects = self.objects or _table_sample(next(lines))

    def records(self, mapping: Mapping, scratch: Scratch) -> Iterator[Records]:
        for records in islice(self._file.read(mapping, scratch), 1):
            first = zip(records.lines[:_RECORDS], records.raw[:_RECORDS], strict=True)
            self._texts = {f"line {line}": as_text(raw) for line, raw in first}
            yield records

    def read(self, mapping: Mapping, calendar: Calendar | None) -> Outcome:
        rejected: list[Rejection] = []
        with EventFile([_Head(self)], mapping, calendar) as events:
            warn_of_shared_numbers(events, self.name)
            parts = [table_rows(batch, math.inf, rejected) for batch in events.batches(1 << 30)]
        rows = Rows.join(parts or [NO_ROWS])
        places = [f"line {rows.record(row).number}" for row in range(len(rows))]
        faults = {f"line {line.number}": fault for line, fault in sorted(rejected)}
        return Outcome(self._texts, rows, places, faults, events.calendar)


class _Head:
    def __init__(self, sample: FileSample) -> None:
        self.origin, self.read = sample.origin, sample.records


def _first_records(topic: str, connection: Connection) -> tuple[list[Any], bool]:
    """Also whether the topic is a graph's own. No group is joined, and no offset committed."""
    connection.check()
    settings = {"isolation_level": "read_committed", "allow_auto_create_topics": False}
    settings |= {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 100}
    with closing(KafkaConsumer(**connection.kafka_python(), **settings)) as consumer:
        if topic not in (topics := consumer.topics()):
            raise HorocastError(f"{connection.broker} has no topic {topic} that this user may see")
        partitions = [
            TopicPartition(topic, n) for n in sorted(consumer.partitions_for_topic(topic))
        ]
        consumer.assign(partitions)
        ends, records, deadline = (
            consumer.end_offsets(partitions),
            list[Any](),
            time.monotonic() + _SECONDS,
        )
        while len(records) < _RECORDS and time.monotonic() < deadline:
            if all(consumer.position(partition) >= end for partition, end in ends.items()):
                break
            records += (r for some in consumer.poll(200, _RECORDS).values() for r in some)
    own = topic.endswith(".events") and topic.removesuffix("events") + "_log" in topics
    return records[:_RECORDS], own


def _table_sample(lines: list[str]) -> list[dict[str, str]]:
    """Rows by their columns' names, or numbers where a name would not do."""
    first, rows, times = first_row(lines, Wanted(Mapping()))
    names = [
        c if c and not times and first.count(c) == 1 else str(n) for n, c in enumerate(first, 1)
    ]
    return [dict(zip(names, cells, strict=False)) for cells in rows[not times :]]


def _place(record: Any) -> str:
    return f"partition {record.partition}, offset {record.offset}"


def _shown(value: bytes | None) -> str:
    return "(a tombstone)" if value is None else value.decode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    """With text for bytes, and a dict for Arrow's list of a map's pairs."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return _shown(value) if isinstance(value, bytes) else value


def _objects_in(value: Any) -> list[Any]:
    several = value if isinstance(value, list) else [value]
    if isinstance(value, str):
        several = list(map(parse_within, value.splitlines()))
    return [one for one in several if isinstance(one, dict)]
