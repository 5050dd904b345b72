"""Writing the log: rows in their final order become entries of integer ids."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.intake.registrar import Registrar
from horocast.streams.intake.repeats import FRESH, REPEAT, UNKNOWN, IdWindow, Sifted, marks_of
from horocast.streams.intake.rows import DELETE, FORGET, TICK, Fault, Refusal, Rows
from horocast.streams.log.entries import Edges, Entry, Origins
from horocast.streams.settings import Settings

BATCH = 50_000
RECONCILE_EVERY = 200_000  # edges between the embedder workers' exchanges, besides boundaries

_UNKNOWN_ID = Fault("unknown_id", "no event with this id is among the latest --id-window ids")


class LogWriter:
    def __init__(self, settings: Settings, counts: Counter[str]) -> None:
        self.seq = 0
        self.counts = counts
        self.registrar = Registrar(settings.stream.max_nodes)
        self.window = IdWindow(settings.stream.id_window, BATCH)
        self._settings = settings
        self._batch = min(BATCH, settings.stream.max_nodes // 2)
        # If set, it gains each forget applied: its entry's seq, the type if any, and the name.
        self.forgets: list[tuple[int, str | None, str]] | None = None
        # If set, it marks the rows of a period that an earlier run's forgets have erased.
        self.erased: Callable[[int, Rows], Array] | None = None
        self._origins: dict[tuple[str, int], int] = {}

    def origin(self, name: str, partition: int) -> int:
        """The number that rows from this partition, or with -1 this file, carry."""
        return self._origins.setdefault((name, partition), len(self._origins))

    def entry(self, period: int | None, **parts: Any) -> Entry:
        self.seq += 1
        return Entry(self.seq, self._settings.calendar_flags, period, **parts)

    def write(self, period: int, rows: Rows, refusals: list[Refusal]) -> Iterator[Entry]:
        rows = rows.where(rows.facts["op"] != TICK)
        if self.erased and len(rows):
            self.counts["skipped"] += int((erased := self.erased(period, rows)).sum())
            rows = rows.where(~erased)
        for start in range(0, len(rows), self._batch):
            for run in _runs(rows[start : start + self._batch]):
                yield from self._write(period, run, refusals)

    def forget_nodes(self, period: int | None, nodes: Array) -> Entry:
        self._release(nodes := np.unique(nodes).astype(np.int32))
        return self.entry(period, released=nodes)

    def replay(self, entry: Entry) -> None:
        """Take an entry's effect on this state again, as after a restart."""
        self.seq = entry.seq
        sifted = None if entry.marks is None else self.window.sift(entry.marks)
        if entry.names:
            self.registrar.add(entry.names)
        if entry.edges:
            self._note(entry.edges, entry.weights, sifted)
        if entry.released is not None:
            self._release(entry.released)

    def _write(self, period: int, rows: Rows, refusals: list[Refusal]) -> Iterator[Entry]:
        adds = rows.adds()
        faults, at = self.registrar.past_limits(rows.where(adds).text), np.flatnonzero(adds)
        rows = rows.refuse({int(at[row]): fault for row, fault in faults.items()}, refusals)

        position, sifted = self.window.count, None
        if (marks := marks_of(rows)) is not None:
            sifted = self.window.sift(marks)
            rows = self._drop_repeats(rows, sifted, refusals)

        parts: dict[str, Any] = {"marks": marks}
        if len(added := rows.where(rows.adds())):
            evicted, parts["names"], source, relation, target = self.registrar.register(added.text)
            if len(evicted):
                self.window.release(evicted, position)
                yield self.entry(period, released=evicted)
            parts["edges"] = edges = self._edges(source, relation, target, added.facts["time"])
            parts["weights"] = _if_any(added.facts["weight"])
            parts["ids"] = added.text["id"].to_pylist() if added.facts["has_id"].any() else None
            parts["origins"] = self.origins_of(added)
            self._note(edges, parts["weights"], sifted)
            before = self.counts["events"]
            self.counts.update(events=len(added), late=int((edges.period < period).sum()))
            parts["reconcile"] = (
                self.counts["events"] // RECONCILE_EVERY > before // RECONCILE_EVERY
            )
        if len(added) < len(rows) or (sifted and len(sifted.retracted)):
            self.counts["retractions"] += len(rows) - len(added)
            parts["retracted"], parts["retracted_weights"] = self._retract(rows, sifted)
            parts["released"] = self._forget(rows)
        yield self.entry(period, **parts)

    def _drop_repeats(self, rows: Rows, sifted: Sifted, refusals: list[Refusal]) -> Rows:
        at = sifted.marks["row"].copy()
        refusals += [Refusal(rows.record(i), _UNKNOWN_ID) for i in at[sifted.verdict == UNKNOWN]]
        self.counts["repeats"] += int((sifted.verdict == REPEAT).sum())
        fresh = np.ones(len(rows), bool)
        fresh[at] = sifted.verdict == FRESH
        sifted.marks["row"] = np.cumsum(fresh & rows.adds())[at] - 1
        return rows.where(fresh)

    def origins_of(self, rows: Rows) -> Origins:
        names, partitions = zip(*self._origins, strict=True)
        origin = np.ascontiguousarray(rows.facts["origin"])
        partition = np.array(partitions, np.int32)[origin]
        offset = np.where(partition < 0, rows.facts["line"], rows.facts["offset"])
        return Origins(list(names), origin, partition, offset)

    def _note(self, edges: Edges, weights: Array | None, sifted: Sifted | None) -> None:
        self.registrar.touch(edges)
        if sifted:
            self.window.fill(sifted, edges, weights)

    def _retract(self, rows: Rows, sifted: Sifted | None) -> tuple[Edges | None, Array | None]:
        triples = self.registrar.triples(rows.where(_is_sweep(rows)).text)
        columns = [*triples, *np.full((2, triples.shape[1]), np.nan)]
        if sifted:
            by_id = self.window.edges(sifted.retracted)
            columns = [np.concatenate(pair) for pair in zip(by_id, columns, strict=True)]
        return self._edges(*columns[:4]) if len(columns[0]) else None, _if_any(columns[4])

    def _forget(self, rows: Rows) -> Array | None:
        find = self.registrar.directory.find
        text = rows.where(rows.facts["op"] == FORGET).text.to_pylist()
        if self.forgets is not None:
            self.forgets += [(self.seq + 1, row["source_type"], row["source"]) for row in text]
        nodes = np.unique(
            [node for row in text for node in find(row["source"], row["source_type"])]
        )
        if not len(nodes):
            return None
        self._release(nodes := nodes.astype(np.int32))
        return nodes

    def _release(self, nodes: Array) -> None:
        self.registrar.release(nodes)
        self.window.release(nodes, self.window.count)

    def _edges(self, source: Array, relation: Array, target: Array, time: Array) -> Edges:
        # NaN gives NO_PERIOD, which the forecaster reads as every period.
        period = self._settings.calendar.indices(time)
        return Edges(*map(np.ascontiguousarray, (source, relation, target, time, period)))

    def export(self) -> dict[str, Any]:
        return {"seq": self.seq, "registrar": self.registrar.export(), "ids": self.window.export()}

    def restore(self, state: dict[str, Any]) -> None:
        self.seq = state["seq"]
        self.registrar.restore(state["registrar"])
        self.window.restore(state["ids"])


def _if_any(weights: Array) -> Array | None:
    return None if np.isnan(weights).all() else np.ascontiguousarray(weights)


def _is_sweep(rows: Rows) -> Array:
    """Deletes with no id, which take every edge of their triple."""
    sweeps: Array = (rows.facts["op"] == DELETE) & ~rows.facts["has_id"]
    return sweeps


def _runs(rows: Rows) -> Iterator[Rows]:
    """An entry adds before it retracts, so split where an edge follows what would erase it."""
    forgets = rows.facts["op"] == FORGET
    sweeps = _is_sweep(rows)
    start = 0
    if (forgets | sweeps).any():
        erased: set[Any] = set()
        sources, targets = rows.text["source"].to_pylist(), rows.text["target"].to_pylist()
        kinds = zip(forgets.tolist(), sweeps.tolist(), rows.adds().tolist(), strict=True)
        for row, (source, target, (forget, sweep, add)) in enumerate(
            zip(sources, targets, kinds, strict=True)
        ):
            if forget or sweep:
                erased.add(source if forget else (source, target))
            elif add and not erased.isdisjoint((source, target, (source, target))):
                yield rows[start:row]
                start = row
                erased.clear()
    yield rows[start:]
