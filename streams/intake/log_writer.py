"""Writing the log: rows in their final order become entries of integer ids."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.intake.id_chains import REPEAT, SUPERSEDED, UNKNOWN
from horocast.streams.intake.id_window import Checked, IdWindow, if_any
from horocast.streams.intake.registrar import Registrar
from horocast.streams.intake.retractions import (
    SCOPE,
    Fingerprints,
    greatest_before,
    is_sweep,
    kinds_in,
)
from horocast.streams.intake.rows import FORGET, NO_ROWS, TICK, Fault, Rejection, Rows
from horocast.streams.log.entries import Edges, Entry, Merged, Names, Origins
from horocast.streams.settings import Settings
from horocast.streams.state.migrations.spellings import respelling

BATCH = 50_000
RECONCILE_EVERY = 200_000  # edges between the embedder workers' exchanges, besides boundaries

_UNKNOWN_ID = Fault("unknown_id", "no event with this id is among the latest --id-window ids")


class LogWriter:
    def __init__(self, settings: Settings, counts: Counter[str]) -> None:
        self.seq = 0
        self.period: int | None = None  # of the latest entry, or the one that it opened
        self.counts = counts
        self.registrar = Registrar(settings.stream.max_nodes)
        self.window = IdWindow(settings.stream.id_window, BATCH)
        # If set, it gains each forget applied: its entry's seq, the type if any, and the name.
        self.forgets: list[tuple[int, str | None, str]] | None = None
        # If set, it marks the rows of a period that an earlier run's forgets have erased.
        self.erased: Callable[[int, Rows], Array] | None = None
        self._calendar, self._calendar_flags = settings.calendar, settings.calendar_flags
        self._batch = min(BATCH, settings.stream.max_nodes // 2)
        self._origins: dict[tuple[str, int], int] = {}

    def entry(self, period: int | None, **parts: Any) -> Entry:
        entry = Entry(self.seq + 1, self._calendar_flags, period, **parts)
        self._pass(entry)
        return entry

    def write(self, period: int, rows: Rows, rejections: list[Rejection]) -> Iterator[Entry]:
        if not rows.only_adds():
            rows = rows.where(rows.facts["op"] != TICK)
        if self.erased and len(rows):
            self.counts["skipped"] += int((erased := self.erased(period, rows)).sum())
            rows = rows.where(~erased)
        for start in range(0, len(rows), self._batch):
            for run in _runs(rows[start : start + self._batch]):
                yield from self._write(period, run, rejections)

    def forget_nodes(self, period: int | None, nodes: Array) -> Entry:
        self._release(nodes := np.unique(nodes).astype(np.int32))
        return self.entry(period, released=nodes)

    def respell(self) -> list[Entry]:
        """The entry that brings stored names into NFC, if any needs it."""
        if (found := respelling(self.registrar.directory)) is None:
            return []
        renamed, merged = found
        self._rename(renamed, merged)
        if (released := merged.nodes if len(merged.nodes) else None) is not None:
            self._release(released)
        return [self.entry(self.period, renamed=renamed, merged=merged, released=released)]

    def _rename(self, renamed: Names, merged: Merged) -> None:
        self.registrar.directory.rename(renamed)
        self.window.merge(merged)

    def replay(self, entry: Entry) -> None:
        """Take an entry's effect on this state again, as after a restart."""
        self._pass(entry)
        checked = (
            None if entry.marks is None else self.window.check(entry.marks, entry.mark_weights)
        )
        if entry.renamed and entry.merged:
            self._rename(entry.renamed, entry.merged)
        if entry.names:
            self.registrar.add(entry.names)
        if entry.edges:
            self._note(entry.edges, checked)
        if entry.released is not None:
            self._release(entry.released)

    def origin(self, name: str, partition: int) -> int:
        """The number that rows from this partition, or with -1 this file, carry."""
        return self._origins.setdefault((name, partition), len(self._origins))

    def origins_of(self, rows: Rows) -> Origins:
        origin = rows.facts["origin"]
        first, last = (origin[origin.argmin()], origin[origin.argmax()]) if len(origin) else (0, -1)
        known, origin = list(islice(self._origins, first, last + 1)), origin - np.int32(first)
        partition = np.array([number for _, number in known], np.int32).take(origin)
        offset = np.where(partition < 0, rows.facts["line"], rows.facts["offset"])
        return Origins([name for name, _ in known], origin, partition, offset)

    def _pass(self, entry: Entry) -> None:
        self.seq = entry.seq
        self.period = entry.boundary.next_period if entry.boundary else entry.period

    def _write(self, period: int, rows: Rows, rejections: list[Rejection]) -> Iterator[Entry]:
        parts: dict[str, Any] = {}
        rows, position, checked = self._within_limits(rows, rejections), self.window.count, None
        if marks := self.window.marks_of(rows):
            parts["marks"], parts["mark_weights"] = marks
            checked = self.window.check(*marks)
            rows = self._drop_repeats(rows, checked, rejections)

        added, retractions = rows, NO_ROWS
        if not rows.only_adds():
            added, retractions = rows.where(rows.adds()), rows.where(~rows.adds())
        if len(added):
            evicted, parts["names"], source, relation, target = self.registrar.register(added.text)
            if len(evicted):
                self.window.release(evicted, position)
                yield self.entry(period, released=evicted, evicted=True)
            parts["edges"] = edges = self._edges(source, relation, target, added.facts["time"])
            parts["weights"], parts["origins"] = (
                if_any(added.facts["weight"]),
                self.origins_of(added),
            )
            if marks and np.count_nonzero(added.facts["has_id"]):
                parts["ids"] = added.text["id"].to_pylist()
            self._note(edges, checked)
            before = self.counts["events"]
            self.counts["events"] = after = before + len(added)
            self.counts["late"] += int(np.count_nonzero(edges.period < period))
            parts["reconcile"] = after // RECONCILE_EVERY > before // RECONCILE_EVERY
        if len(retractions) or (checked and len(checked.retracted)):
            self.counts["retractions"] += len(retractions)
            parts["retracted"], parts["retracted_weights"] = self._retract(retractions, checked)
            parts["released"] = self._forget(retractions)
        yield self.entry(period, **parts)

    def _within_limits(self, rows: Rows, rejections: list[Rejection]) -> Rows:
        """The rows, less each record that brings one relation or type too many."""
        if self.registrar.has_room(len(rows)):
            return rows
        adds, facts = rows.adds(), rows.facts
        faults = self.registrar.past_limits(rows.where(adds).text)
        if not faults:
            return rows
        where = self.origins_of(rows)
        record = facts["origin"].astype(np.int64) << 48 | where.offset
        at = np.flatnonzero(adds).tolist()
        rejected = {int(record[at[row]]): (at[row], faults[row]) for row in sorted(faults)}
        rejections += [Rejection(rows.record(row), fault) for row, fault in rejected.values()]
        return rows.where(~np.isin(record, list(rejected)))

    def _drop_repeats(self, rows: Rows, checked: Checked, rejections: list[Rejection]) -> Rows:
        marks, verdict = checked.marks, checked.verdict
        if rows.only_adds() and not np.count_nonzero(verdict):
            return rows
        at = marks["row"].copy()
        # A table sends deletes for rows that made no edge. Elsewhere, an id that is not in a
        # complete window was never learned.
        unknown = (verdict == UNKNOWN) & ~rows.facts["found"][at]
        skipped = (verdict == SUPERSEDED) | (unknown & (marks["scope"] != 0))
        lost = unknown & ~skipped & (not self.window.complete)
        rejections += [Rejection(rows.record(row), _UNKNOWN_ID) for row in at[lost]]
        self.counts.update(repeats=int((verdict == REPEAT).sum()), skipped=int(skipped.sum()))
        kept = np.ones(len(rows), bool)
        kept[at] = ~(skipped | lost | (verdict == REPEAT))
        marks["row"] = np.cumsum(kept & rows.adds())[at] - 1
        return rows.where(kept)

    def _note(self, edges: Edges, checked: Checked | None) -> None:
        self.registrar.touch(edges)
        if checked:
            self.window.fill(checked, edges)

    def _retract(self, rows: Rows, checked: Checked | None) -> tuple[Edges | None, Array | None]:
        triples = self.registrar.triples(rows.where(is_sweep(rows)).text)
        columns = [*triples, *np.full((2, triples.shape[1]), np.nan)]
        if checked:
            by_id = self.window.edges(checked.retracted)
            columns = [np.concatenate(pair) for pair in zip(by_id, columns, strict=True)]
        return self._edges(*columns[:4]) if len(columns[0]) else None, if_any(columns[4])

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
        period = self._calendar.indices(time)
        return Edges(*map(np.ascontiguousarray, (source, relation, target, time, period)))

    def export(self) -> dict[str, Any]:
        state = {"registrar": self.registrar.export(), "ids": self.window.export()}
        return state | {"seq": self.seq, "period": self.period}

    def restore(self, state: dict[str, Any]) -> None:
        self.seq, self.period = state["seq"], state["period"]
        self.registrar.restore(state["registrar"])
        self.window.restore(state["ids"])


def _runs(rows: Rows) -> Iterator[Rows]:
    """An entry adds before it retracts, so split where an edge follows what would erase it."""
    start = 0
    if not rows.only_adds() and (is_sweep(rows) | (rows.facts["op"] == FORGET)).any():
        hashes = Fingerprints(rows)
        named = hashes.named()
        named[named & SCOPE > 0] = 0  # the id window names such edges one by one
        keys, event_keys = hashes.retraction_keys(named), hashes.event_keys(kinds_in(named))
        erased_by = greatest_before(keys, np.arange(len(rows)), event_keys)
        for row in np.flatnonzero(erased_by >= 0).tolist():
            if erased_by[row] >= start:
                yield rows[start:row]
                start = row
    yield rows[start:]
