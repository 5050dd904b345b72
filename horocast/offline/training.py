"""Several epochs over a file, keeping the weights that do best on validation."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
from horocast.forecaster.report import MODEL
from horocast.forecaster.settings import Mode
from horocast.offline.batches import whole_log
from horocast.streams.arrays import Array, grown
from horocast.streams.errors import HorocastError
from horocast.streams.files.reader import EventFile
from horocast.streams.log.entries import Entry
from horocast.streams.settings import Settings, flag
from horocast.streams.stages.forecasting.model_loading import weight_keys
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.state import checkpoints
from horocast.streams.state.encoding import pack

Advance = Callable[[int], None]
_LEARNING = Mode(forecasts=False, grades=False, rates=False)
_TESTING = replace(_LEARNING, learns=False, ranks="periods")


class Log:
    """A file as intake makes it, split at the first validation period and the first test one."""

    def __init__(self, settings: Settings, events: EventFile, valid: int, test: int) -> None:
        self.entries, self.rejections = whole_log(settings, events)
        self.valid, self.test = valid, test
        self.fingerprint = 0
        for entry in self.entries:
            parts = {
                name: getattr(entry, name) for name in ("names", "edges", "weights", "retracted")
            }
            unstamped = Entry(0, "", entry.period, **parts)
            self.fingerprint = zlib.crc32(pack(unstamped), self.fingerprint)

    def split(self, periods: Array) -> tuple[int, int]:
        """Where validation and the test start among these sorted periods."""
        valid, test = np.searchsorted(periods, [self.valid, self.test]).tolist()
        if valid < 2:
            raise HorocastError("training needs two periods with events before --valid-from")
        if test <= valid:
            raise HorocastError("no period with events lies between --valid-from and --test-from")
        return valid, test


class Trainer(Protocol):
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


class EthTrainer:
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


class StreamTrainer:
    """The default model: each epoch runs the stages from the start, with the last one's weights.

    The history starts empty each time, so no step sees what comes after it.
    """

    def __init__(self, settings: Settings, log: Log, scratch: Path) -> None:
        self._settings, self._log = settings, log
        self._latest = scratch / "weights"
        _, self.steps = log.split(
            np.unique([entry.period or 0 for entry in log.entries if entry.edges])
        )

    def _pipeline(self, path: str | Path | None) -> Pipeline:
        forecast = replace(
            self._settings.forecast, weights=str(path) if path else None, surprise_rate=0.0
        )
        return Pipeline(replace(self._settings, forecast=forecast))

    def _ranks(
        self, pipeline: Pipeline, first: float, end: float, mode: Mode, advance: Advance
    ) -> Array:
        """Follow the log through these periods, and return the ranks that the mode asks for."""
        ranks = [np.zeros(0)]
        for entry in (entry for entry in self._log.entries if first <= (entry.period or 0) < end):
            for result in pipeline.follow_entry(entry, mode):
                if isinstance(result, Graded):
                    ranks += (each.by[MODEL].repeat(each.events) for each in result.ranks)
                    advance(bool(result.summary and result.summary.events))
        return np.concatenate(ranks)

    def epoch(self, number: int, advance: Advance) -> Array:
        pipeline = self._pipeline(self._latest if number > 1 else self._settings.forecast.weights)
        self._ranks(pipeline, -np.inf, self._log.valid, _LEARNING, advance)
        pipeline.forecasting.save_weights(self._latest)
        return self._ranks(pipeline, self._log.valid, self._log.test, _TESTING, advance)

    def save(self, path: Path) -> None:
        weights.write_tensors(path, self.export(), weights.FORMAT)

    def test(self, path: Path) -> Array:
        pipeline = self._pipeline(path)
        self._ranks(
            pipeline, -np.inf, self._log.test, replace(_TESTING, ranks=None), lambda _: None
        )
        return self._ranks(pipeline, self._log.test, np.inf, _TESTING, lambda _: None)

    def export(self) -> dict[str, Array]:
        return weights.read_tensors(self._latest, weights.FORMAT)

    def restore(self, state: dict[str, Array]) -> None:
        weights.write_tensors(self._latest, state, weights.FORMAT)


@dataclass
class Training:
    """Early stopping. After each epoch, the state goes to a file beside the weights."""

    trainer: Trainer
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
            if state["pinned"].get(name, value) != value:
                what = "other events" if name == "events" else f"another {flag(name)}"
                raise HorocastError(
                    f"{self.out} was trained with {what}: give another --out, or delete it"
                )
        self.trainer.restore(state["trainer"])
        self.mrrs = state["mrrs"]

    def done(self, epochs: int, patience: int) -> bool:
        return len(self.mrrs) >= min(epochs, self.best_epoch + patience)

    def epoch(self, advance: Advance) -> None:
        self.mrrs.append(float(np.mean(1 / self.trainer.epoch(len(self.mrrs) + 1, advance))))
        if self.best_epoch == len(self.mrrs):
            self.trainer.save(self.out)
        state = {"pinned": self.pinned, "mrrs": self.mrrs, "trainer": self.trainer.export()}
        checkpoints.save(self.checkpoint, state)
