"""A run over files that writes what the topics would have held."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec

from horocast.offline.batches import taken_until
from horocast.offline.output_files import JsonLinesFile, ParquetFile
from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import (
    ANSWERS,
    EMBEDDINGS,
    FORECASTS,
    PERIODS,
    REJECTED,
    SURPRISES,
    Records,
    Time,
)
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_time
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import Rejection
from horocast.streams.intake.tables import rejected_lines
from horocast.streams.log.entries import Entry
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.stages.rendering import embedding_records, encode


class Asked(NamedTuple):
    time: float
    query: bytes


class _Timed(msgspec.Struct):
    time: Time


def read_queries(path: Path, calendar: Calendar, mapping: Mapping) -> list[Asked]:
    asked = []
    for number, line in enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            if line.strip():
                text = str(msgspec.json.decode(line, type=_Timed).time)
                time = parse_time(text, calendar, mapping.time_unit, mapping.date_format)
                asked.append(Asked(time, line))
        except (ValueError, RecursionError, HorocastError) as error:
            raise HorocastError(f"{path}, line {number}: {error}") from None
    return sorted(asked, key=lambda each: each.time)


class Replay:
    def __init__(self, settings: Settings, out: Path, asked: list[Asked], parquet: bool) -> None:
        self.pipeline = Pipeline(settings)
        self.rejections: list[Rejection] = []
        self.counts = dict.fromkeys(
            ("events", PERIODS, FORECASTS, ANSWERS, SURPRISES, REJECTED, EMBEDDINGS), 0
        )
        self._out, self._asked, self._answered = out, asked, 0
        self._parquet = parquet
        self._files: dict[str, JsonLinesFile | ParquetFile] = {}

    def run(self, events: EventFile, advance: Callable[[int], None]) -> None:
        pipeline = self.pipeline
        self._out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for name in self.counts.keys() - {"events"}:
                self._files[name] = stack.enter_context(closing(self._open(name)))
            times = [each.time for each in self._asked]
            for due, taken in taken_until(pipeline.intake, events, times):
                self.rejections += taken.rejections
                for entry in taken.entries:
                    # A query in a later period waits for the boundary, but not for its events.
                    self._answer(due, entry.period if entry.boundary and not entry.edges else None)
                    self._follow(entry, advance)
            self._answer(len(times), None)
            self._write_embeddings()
            for line, fault, text in rejected_lines(events, self.rejections):
                refused = {
                    "file": line.origin,
                    "line": line.number,
                    **fault._asdict(),
                    "record": text,
                }
                self._write(Records(REJECTED, [(b"", encode(refused))]))

    def _open(self, output: str) -> JsonLinesFile | ParquetFile:
        if self._parquet:
            return ParquetFile(self._out, output, self.pipeline.settings.calendar.steps)
        return JsonLinesFile(self._out, output)

    def _follow(self, entry: Entry, advance: Callable[[int], None]) -> None:
        for result in self.pipeline.follow_entry(entry):
            if isinstance(result, Graded):
                events = len(entry.edges.source) if entry.edges else 0
                self.counts["events"] += events
                advance(events)
            elif result.topic != EMBEDDINGS:
                self._write(result)

    def _answer(self, due: int, closing: int | None) -> None:
        """Answer the first `due` queries, but none after the period that is `closing`."""
        calendar = self.pipeline.settings.calendar
        for period, group in groupby(
            self._asked[self._answered : due], lambda each: calendar.index(each.time)
        ):
            if closing is not None and period > closing:
                return
            values: list[bytes | None] = [each.query for each in group]
            self._write(self.pipeline.reader.answer_records(values, period))
            self._answered += len(values)

    def _write_embeddings(self) -> None:
        stage, period = self.pipeline.embedding, self.pipeline.intake.open
        if period is not None:
            nodes, calendar = stage.trainer.live(), stage.settings.calendar
            vectors = stage.trainer.vectors(nodes)
            self._write(embedding_records(stage.directory, calendar, period - 1, nodes, vectors))

    def _write(self, records: Records) -> None:
        write = self._files[records.topic].write
        for _, value in records.pairs:
            write(value or b"")
            self.counts[records.topic] += 1
