"""A run over files that writes what the topics would have held."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import (
    ANSWERS,
    EMBEDDINGS,
    FORECASTS,
    PERIODS,
    REJECTED,
    Records,
    Time,
)
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_time
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import Refusal
from horocast.streams.intake.tables import refused_lines
from horocast.streams.settings import Settings
from horocast.streams.stages.answering import answer_records
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.stages.rendering import embedding_records, encode


class Asked(NamedTuple):
    period: int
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
                asked.append(Asked(calendar.index(time), line))
        except (ValueError, RecursionError, HorocastError) as error:
            raise HorocastError(f"{path}, line {number}: {error}") from None
    return sorted(asked, key=lambda each: each.period)


class Replay:
    def __init__(self, settings: Settings, out: Path, asked: list[Asked]) -> None:
        self.pipeline = Pipeline(settings)
        self.refusals: list[Refusal] = []
        self.counts = dict.fromkeys(
            ("events", PERIODS, FORECASTS, ANSWERS, REJECTED, EMBEDDINGS), 0
        )
        self._out, self._asked = out, deque(asked)
        self._files: dict[str, BinaryIO] = {}

    def run(self, events: EventFile, advance: Callable[[int], None]) -> None:
        pipeline = self.pipeline
        self._out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for name in self.counts.keys() - {"events"}:
                self._files[name] = stack.enter_context(
                    (self._out / f"{name}.jsonl").open("wb", 1 << 20)
                )
            for batch in events.batches():
                taken = pipeline.intake.take_table(batch)
                if taken.entries and not pipeline.forecasting.seq:
                    self._answer(taken.entries[0].period or 0)  # no event precedes these
                self._follow(pipeline.follow(taken), advance)
            self._follow(pipeline.close(), advance)
            self._answer(math.inf)
            self._write_embeddings()
            for line, fault, text in refused_lines(events, self.refusals):
                refused = {
                    "file": line.origin,
                    "line": line.number,
                    **fault._asdict(),
                    "record": text,
                }
                self._write(Records(REJECTED, [(b"", encode(refused))]))

    def _follow(self, results: Iterable[Records | Refusal], advance: Callable[[int], None]) -> None:
        stage = self.pipeline.forecasting
        for result in results:
            if isinstance(result, Refusal):
                self.refusals.append(result)
            elif result.topic != EMBEDDINGS:
                self._write(result)
                if result.topic == PERIODS:
                    assert stage.open is not None
                    self.counts["events"] += stage.summaries[-1].events
                    advance(stage.summaries[-1].events)
                    self._answer(stage.open)

    def _answer(self, period: float) -> None:
        """Answer the queries of this period and those before it."""
        due: list[bytes | None] = []
        while self._asked and self._asked[0].period <= period:
            due.append(self._asked.popleft().query)
        if due:
            self._write(answer_records(self.pipeline.forecasting, due))

    def _write_embeddings(self) -> None:
        stage, period = self.pipeline.embedding, self.pipeline.intake.watermark.open
        if period is not None:
            nodes, calendar = stage.trainer.live(), stage.settings.calendar
            vectors = stage.trainer.vectors(nodes)
            self._write(embedding_records(stage.directory, calendar, period - 1, nodes, vectors))

    def _write(self, records: Records) -> None:
        write = self._files[records.topic].write
        for _, value in records.pairs:
            write(value + b"\n")  # type: ignore[operator]
            self.counts[records.topic] += 1
