"""The service's stages in a notebook: `horocast.Graph`."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from horocast.api.frames import json_lines, opened
from horocast.api.published import Json, Published, redact, surprises_without
from horocast.api.settings import settings_of
from horocast.api.tables import table
from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import (
    ANSWERS,
    EMBEDDINGS,
    FORECASTS,
    PERIODS,
    REJECTED,
    SURPRISES,
    Query,
    Records,
)
from horocast.streams.events.names import as_name
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.intake import IntakeResult
from horocast.streams.intake.rows import Rejection
from horocast.streams.intake.tables import rejected_lines
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.exploring import Embeddings
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.state import checkpoints

if TYPE_CHECKING:
    import networkx
    import pandas

_HELD = (
    "a few rows come after a gap in time, so their dates may be wrong. They are learned once more "
    "rows bear them out, or at close()"
)


class RefusedRows(UserWarning):
    """Some rows were not learned. `Graph.refused` has each of them, with its cause."""


class Graph:
    """A graph that learns from the events it is fed, and forecasts each next period's.

    The settings are the flags of `horocast replay`, with underscores. Results are dicts in the
    shapes of the topics' records.
    """

    def __init__(self, interval: str | float, **settings: Any) -> None:
        self.settings = settings_of({"interval": interval, **settings})
        self.summaries: list[Json] = []
        self.surprises: list[Json] = []
        self.refused: list[Json] = []
        self.pipeline = Pipeline(self.settings)
        self._reader = self.pipeline.reader
        self._published = Published(())
        self._interrupted = False

    def __repr__(self) -> str:
        nodes, periods = self._reader.node_count, len(self.summaries)
        interval = self.settings.stream.interval
        return f"<horocast.Graph of {nodes:,} nodes, after {periods:,} periods of {interval}>"

    def feed(
        self,
        data: Any,
        *,
        fields: dict[str, str | int] | None = None,
        constants: dict[str, str] | None = None,
        where: Iterable[str] = (),
        time_unit: str | None = None,
        date_format: str | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        """Learn from dicts, a data frame or files. A period closes when a later one's event comes.

        `fields`, `constants` and `where` are `--field`, `--set` and `--where`. `progress` is
        called with the number of rows in each batch done.
        """
        self._check_whole()
        filters = (where,) if isinstance(where, str) else tuple(where)
        mapping = Mapping(
            _texts(fields), _texts(constants), "json", time_unit, date_format, where=filters
        )
        with opened(data, mapping, self.settings.calendar) as (events, from_files):
            self._learn(events, from_files, progress, only_input=False)
        if self.pipeline.intake.held:
            warnings.warn(_HELD, stacklevel=2)

    def learn_files(self, events: EventFile, progress: Callable[[int], object]) -> None:
        """For commands: learn the graph's only input, every gap in it believed, and close."""
        self._learn(events, True, progress, only_input=True)
        self.close()

    def close(self) -> Json | None:
        """Close the open period and give its summary, or None if it has been fed nothing."""
        self._check_whole()
        closed, self._interrupted = len(self.summaries), True
        self._follow(self.pipeline.intake.close_open(), [])
        self._interrupted = False
        return self.summaries[-1] if len(self.summaries) > closed else None

    def forecast(self, source: Any = None, relation: Any = None, **query: Any) -> Json:
        """The answer to one query: a source's targets, a `target`'s sources, or one link."""
        if strange := query.keys() - set(Query.__struct_fields__):
            raise HorocastError(f"a query has no field {min(strange)!r}")
        (answer,) = self.ask([{"source": source, "relation": relation, **query}])
        if "error" in answer:
            raise HorocastError(answer["error"]["message"])
        return answer

    def ask(self, queries: Iterable[Json]) -> list[Json]:
        """An answer for each query, in order. That of a bad one has an `error`."""
        values: list[bytes | None] = [*json_lines(queries).splitlines()]
        answers = self._reader.answer_records(values).pairs if values else ()
        return [msgspec.json.decode(value or b"") for _, value in answers]

    def published(self, limit: int | None = None) -> list[Json]:
        """The open period's forecasts, likeliest to act first."""
        return [msgspec.json.decode(value) for value in self._published.values(limit)]

    def frame(self, output: str, queries: Iterable[Json] = ()) -> "pandas.DataFrame":
        """An output as a data frame, with a row for each candidate. Answers are to `queries`."""
        outputs: dict[str, Callable[[], list[Json]]] = {
            FORECASTS: self.published,
            ANSWERS: lambda: self.ask(queries),
            SURPRISES: lambda: self.surprises,
            PERIODS: lambda: self.summaries,
            EMBEDDINGS: self._embedding_rows,
            REJECTED: lambda: self.refused,
        }
        if output not in outputs:
            raise HorocastError(f"there is no output {output!r}; there are {', '.join(outputs)}")
        values = json_lines(outputs[output]()).splitlines()
        return table(output, values, self.settings.calendar.steps).to_pandas()

    def embeddings(self) -> Embeddings:
        """`nodes` and `types`, and a row of `vectors` for each."""
        return self._reader.nodes.embeddings()

    def neighbours(
        self, node: str | int, type: str | None = None, top: int = 10, of_type: str | None = None
    ) -> list[Json]:
        """The nearest nodes and their distances, nearest first. `of_type` limits them to a type."""
        if top < 1:
            raise HorocastError("top must be at least 1")
        nodes = self._reader.nodes
        return nodes.neighbours(nodes.find(as_name(node), type), top, of_type)

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """Every event within the horizon, between nodes keyed by (type, name)."""
        from horocast.api.exporting import to_networkx

        return to_networkx(self.pipeline)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one file, atomically."""
        self._check_whole()
        groups = (getattr(self.settings, group.name) for group in dataclass_fields(Settings))
        state = {
            "settings": {name: value for group in groups for name, value in vars(group).items()},
            "pipeline": self.pipeline.export(),
            "summaries": self.summaries,
            "surprises": self.surprises,
            "refused": self.refused,
            "published": np.frombuffer(b"\n".join(self._published.values(None)), np.uint8),
        }
        checkpoints.save(Path(path), state)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Carry on from `save`. Settings given here replace the saved ones, where they can."""
        state = checkpoints.load(Path(path))
        if "pipeline" not in state:
            raise HorocastError(f"{path} was not written by Graph.save")
        graph = cls(**state["settings"] | settings)
        pipeline = graph.pipeline
        pins = [name for stage in pipeline.stages for name in stage.pins]
        for name, value in (graph.settings.pinned(*pins) | pipeline.intake.pinned).items():
            if (saved := state["settings"][name]) != value:
                raise HorocastError(f"{path} was saved with {name}={saved!r}, which cannot change")
        pipeline.restore(state["pipeline"])
        graph.summaries, graph.refused = state["summaries"], state["refused"]
        graph.surprises = state["surprises"]
        graph._published = Published(state["published"].tobytes().splitlines())
        graph._follow(pipeline.intake.respell(), [])
        return graph

    def _learn(
        self,
        events: EventFile,
        from_files: bool,
        progress: Callable[[int], object] | None,
        only_input: bool,
    ) -> None:
        rejections: list[Rejection] = []
        self._interrupted = True
        for batch in events.batches():
            self._follow(self.pipeline.intake.take_table(batch, only_input), rejections)
            if progress:
                progress(len(batch))
        self._follow(self.pipeline.intake.end_feed(), rejections)
        self._interrupted = False
        if not rejections:
            return
        refused = [
            {"file": line.origin if from_files else None, "line": line.number}
            | {**fault._asdict(), "record": text}
            for line, fault, text in rejected_lines(events, rejections)
        ]
        self.refused += refused
        first = f"line {refused[0]['line']}: {refused[0]['message']}"
        message = f"{len(refused):,} of {events.rows:,} rows were refused ({first})"
        warnings.warn(f"{message}; see Graph.refused", RefusedRows, stacklevel=3)

    def _follow(self, taken: IntakeResult, rejections: list[Rejection]) -> None:
        for result in self.pipeline.follow(taken):
            if isinstance(result, Rejection):
                rejections.append(result)
            elif isinstance(result, Graded):
                if result.forgotten:
                    self._forget(result.forgotten)
            else:
                self._keep(result)

    def _embedding_rows(self) -> list[Json]:
        period = self.summaries[-1]["period"] if self.summaries else None
        return [
            {"node": name, "type": kind, "period": period, "vector": vector}
            for name, kind, vector in zip(*self.embeddings(), strict=True)
        ]

    def _keep(self, records: Records) -> None:
        values = (value or b"" for _, value in records.pairs)
        if records.topic == FORECASTS:
            self._published = Published(values)
        elif records.topic in (PERIODS, SURPRISES):
            kept = self.summaries if records.topic == PERIODS else self.surprises
            kept += map(msgspec.json.decode, values)

    def _forget(self, gone: frozenset[tuple[str, str]]) -> None:
        self._published.gone |= gone
        self.surprises[:] = surprises_without(self.surprises, gone)
        redact(self.refused, gone)

    def _check_whole(self) -> None:
        if self._interrupted:
            raise HorocastError("this graph was interrupted as it learned: load or build it again")


def _texts(values: dict[str, Any] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (values or {}).items()}
