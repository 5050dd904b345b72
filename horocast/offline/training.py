"""Several epochs over a file, keeping the weights that do best on validation."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import duckdb
import numpy as np
import pyarrow as pa
import torch

from horocast.forecaster import weights
from horocast.forecaster.eth import offline
from horocast.forecaster.eth.learner import Learner
from horocast.forecaster.eth.window import both_directions
from horocast.streams.arrays import Array, grown
from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import PERIODS, Records
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.intake import Intake, IntakeResult
from horocast.streams.intake.rows import Refusal
from horocast.streams.log.encoding import pack
from horocast.streams.log.entries import Entry
from horocast.streams.settings import Settings, flag
from horocast.streams.stages.forecasting import weight_keys
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.state import checkpoints

Advance = Callable[[int], None]


class Log:
    """A file as intake makes it, split at the first validation period and the first test one."""

    def __init__(self, settings: Settings, events: EventFile, valid: int, test: int) -> None:
        intake = Intake(settings)
        parts = [*map(intake.take_table, events.batches()), intake.close_files()]
        self.entries: list[Entry] = [entry for part in parts for entry in part.entries]
        self.refusals: list[Refusal] = [refusal for part in parts for refusal in part.refusals]
        self.valid, self.test = valid, test
        self.fingerprint = 0
        for entry in self.entries:
            unstamped = Entry(
                0, "", entry.period, entry.names, entry.edges, retracted=entry.retracted
            )
            self.fingerprint = zlib.crc32(pack(unstamped), self.fingerprint)

    def split(self, periods: Array) -> tuple[int, int]:
        """Where validation and the test start among these sorted periods."""
        valid, test = np.searchsorted(periods, [self.valid, self.test]).tolist()
        if valid < 2:
            raise HorocastError("training needs two periods with events before --valid-from")
        if test <= valid:
            raise HorocastError("no period with events lies between --valid-from and --test-from")
        return valid, test


class Course(Protocol):
    """How one kind of model is trained."""

    steps: int  # in an epoch

    def epoch(self, number: int, advance: Advance) -> Array:
        """Train, and return the validation ranks."""

    def save(self, path: Path) -> None:
        """Write the weights that the last epoch validated."""

    def test(self, path: Path) -> Array:
        """The test ranks of a weights file, frozen."""

    def export(self) -> dict[str, Array]: ...

    def restore(self, state: dict[str, Array]) -> None: ...


class PaperCourse:
    """`--model eth`: shuffled snapshots, and the file's whole vocabulary from the start."""

    def __init__(self, settings: Settings, log: Log, window: int | None) -> None:
        torch.set_num_threads(settings.threads)
        self._settings = settings
        self._keys, self._relations, edges = _standing_edges(log.entries)
        periods, starts = np.unique(edges[:, 0], return_index=True)
        self._valid, self._test = log.split(periods)
        self._events = [part[:, 1:].T for part in np.split(edges, starts[1:])]
        self._snapshots = [both_directions(*events) for events in self._events]
        self._learner = self._start(settings.forecast.weights, window)
        self._learner.count(np.concatenate(self._snapshots[: self._valid]))
        self.steps = self._valid - 1

    def _start(self, path: str | Path | None, window: int | None = None) -> Learner:
        forecast = replace(self._settings.forecast, weights=str(path) if path else None)
        compute = self._settings.compute
        learner = Learner.of(forecast, compute.seed, compute.device, window)
        nodes = np.unique(np.concatenate(self._snapshots)[:, 0])
        learner.grow(nodes, len(self._relations))
        learner.bind("node", nodes, [self._keys[node] for node in nodes])
        learner.bind("relation", np.arange(len(self._relations)), self._relations)
        return learner

    def epoch(self, number: int, advance: Advance) -> Array:
        seed = (self._settings.compute.seed, number)
        for _ in offline.train_epoch(self._learner, self._snapshots[: self._valid], seed):
            advance(1)
        return self._ranks(self._learner, range(self._valid, self._test))

    def _ranks(self, learner: Learner, periods: range) -> Array:
        asked = {p: both_directions(*self._events[p], repeats=True) for p in periods}
        return offline.ranks(learner.averaged(), self._snapshots, asked)

    def save(self, path: Path) -> None:
        weights.save(path, self._learner.export_weights(), self._keys, self._relations)

    def test(self, path: Path) -> Array:
        return self._ranks(self._start(path), range(self._test, len(self._snapshots)))

    def plot(self, path: Path, picture: Path) -> None:
        from horocast.forecaster.eth.plots import plot_diagnostics  # matplotlib is slow to import

        plot_diagnostics(picture, self._start(path).averaged(), self._snapshots, self._valid)

    def export(self) -> dict[str, Array]:
        return self._learner.export()

    def restore(self, state: dict[str, Array]) -> None:
        self._learner.restore(state)


_STANDING = """
    WITH kept AS (
        SELECT period, source, relation, target, sum(sign)::BIGINT AS events
        FROM changes AS edge ANTI JOIN (FROM changes WHERE wipes) AS wipe
        ON (edge.source, edge.relation, edge.target) = (wipe.source, wipe.relation, wipe.target)
            AND edge.seq <= wipe.seq
        GROUP BY ALL
    )
    SELECT period, source, relation, target FROM (SELECT *, unnest(range(events)) FROM kept)
    ORDER BY ALL
"""


def _standing_edges(entries: list[Entry]) -> tuple[list[str], list[str], Array]:
    """Node keys, relations, and (period, source, relation, target) of the edges never taken back.

    Intake reuses ids, so nodes are numbered afresh.
    """
    keys, types, relations = list[str](), list[str](), list[str]()
    number, gone, changes = np.zeros(0, np.int64), list[int](), []
    for entry in entries:
        if names := entry.names:
            types += names.types
            relations += names.relations
            number = grown(number, int(names.nodes.max(initial=-1)) + 1)
            number[names.nodes] = len(keys) + np.arange(len(names.nodes))
            kinds = [types[kind] for kind in names.node_types.tolist()]
            keys += weight_keys(names.node_names, kinds)
        for sign, edges in ((1, entry.edges), (-1, entry.retracted)):
            if edges:
                columns = edges._asdict() | {
                    "source": number[edges.source],
                    "target": number[edges.target],
                    "wipes": np.isnan(edges.time),
                    "sign": np.full(len(edges.time), sign),
                    "seq": np.full(len(edges.time), entry.seq),
                }
                changes.append(pa.table(columns))
        if entry.released is not None:
            gone += number[entry.released].tolist()
    if not changes:
        return keys, relations, np.zeros((0, 4), np.int64)
    with duckdb.connect() as database:
        database.register("changes", pa.concat_tables(changes))
        rows = np.stack(list(database.sql(_STANDING).fetchnumpy().values()), 1)
    return keys, relations, rows[~np.isin(rows[:, 1::2], gone).any(1)]


class StreamCourse:
    """The default model: each epoch runs the stages from the start, with the last one's weights.

    The history starts empty each time, so no step sees what comes after it.
    """

    def __init__(self, settings: Settings, log: Log, scratch: Path) -> None:
        self._settings, self._log = settings, log
        self._latest = scratch / "weights"
        self._periods = np.unique([entry.period or 0 for entry in log.entries if entry.edges])
        _, self.steps = log.split(self._periods)

    def _closes(self, path: str | Path | None, frozen: bool) -> Iterator[tuple[int, Pipeline]]:
        """Each period with events, and the stages as they stand once it has closed."""
        forecast = replace(
            self._settings.forecast, weights=str(path) if path else None, frozen=frozen
        )
        pipeline = Pipeline(replace(self._settings, forecast=forecast))
        pipeline.forecasting.forecasts = False
        for entry in self._log.entries:
            pipeline.forecasting.exam = (entry.period or 0) >= self._log.valid
            for result in pipeline.follow(IntakeResult([entry], [])):
                closed = isinstance(result, Records) and result.topic == PERIODS
                if closed and entry.period is not None and entry.period in self._periods:
                    yield entry.period, pipeline

    def epoch(self, number: int, advance: Advance) -> Array:
        start = self._latest if number > 1 else self._settings.forecast.weights
        valid, test = self._log.split(self._periods)
        ranks = []
        for count, (_, pipeline) in enumerate(self._closes(start, frozen=False), 1):
            advance(1)
            if count == valid:
                self._freeze(pipeline)
            if count > valid:
                ranks.append(_exam(pipeline))
            if count == test:
                break
        return np.concatenate(ranks)

    def _freeze(self, pipeline: Pipeline) -> None:
        stage = pipeline.forecasting
        assert stage.forecaster
        stage.forecaster.settings = replace(stage.forecaster.settings, frozen=True)
        keys = stage.node_keys(np.arange(stage.directory.size))
        learned = stage.forecaster.export_weights()
        weights.save(self._latest, learned, keys, stage.directory.relation_names)

    def save(self, path: Path) -> None:
        weights.write_tensors(path, self.export(), weights.FORMAT)

    def test(self, path: Path) -> Array:
        closes = self._closes(path, frozen=True)
        ranks = (_exam(pipeline) for period, pipeline in closes if period >= self._log.test)
        return np.concatenate(list(chain([np.zeros(0)], ranks)))

    def export(self) -> dict[str, Array]:
        return weights.read_tensors(self._latest, weights.FORMAT)

    def restore(self, state: dict[str, Array]) -> None:
        weights.write_tensors(self._latest, state, weights.FORMAT)


def _exam(pipeline: Pipeline) -> Array:
    report = pipeline.forecasting.report
    assert report and report.exam
    return report.exam.rank


def accuracy(ranks: Array) -> dict[str, float] | None:
    if not len(ranks):
        return None
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), **hits}


@dataclass
class Training:
    """Early stopping. After each epoch, the state goes to a file beside the weights."""

    course: Course
    out: Path
    pinned: dict[str, Any]  # what a resumed run must share with the first
    mrrs: list[float] = field(default_factory=list)  # on validation, after each epoch

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(f"{self.out.name}.resume")

    @property
    def best_epoch(self) -> int:
        return 1 + int(np.argmax(self.mrrs)) if self.mrrs else 0

    def resume(self) -> None:
        if not (self.out.exists() and self.checkpoint.exists()):
            return
        state = checkpoints.load(self.checkpoint)
        for name, value in self.pinned.items():
            if state["pinned"].get(name) != value:
                what = "other events" if name == "events" else f"another {flag(name)}"
                raise HorocastError(
                    f"{self.out} was trained with {what}: give another --out, or delete it"
                )
        self.course.restore(state["course"])
        self.mrrs = state["mrrs"]

    def done(self, epochs: int, patience: int) -> bool:
        return len(self.mrrs) >= min(epochs, self.best_epoch + patience)

    def epoch(self, advance: Advance) -> None:
        self.mrrs.append(float(np.mean(1 / self.course.epoch(len(self.mrrs) + 1, advance))))
        if self.best_epoch == len(self.mrrs):
            self.course.save(self.out)
        state = {"pinned": self.pinned, "mrrs": self.mrrs, "course": self.course.export()}
        checkpoints.save(self.checkpoint, state)
