"""What has happened so far: decayed counts of links, pairs, roles, nodes and relations."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

import numpy as np

from horocast.forecaster import links, lookups
from horocast.forecaster.model import Floats, Ids, Longs, Scores, State
from horocast.forecaster.tables import distinct
from horocast.forecaster.tallies import (
    ENTRIES,
    FIELD,
    LINK,
    LIVE_LINKS,
    NODE,
    ROLE,
    ROW,
    USED,
    Records,
    reindex,
)

# A link, its pair, two roles, two nodes and their repertoires, two relations and two types.
ROWS_PER_EDGE = 12
# How far recurrence reads into a role's and a relation's lists.
REPEATS, POPULAR = 2048, 256
# Eviction compares this many rows for each link that must go. About a third of them are links.
SAMPLE = 16
# Readers wait while up to this many changes are made. More go into a copy, swapped in later.
IN_PLACE = 10_000


class Edges(NamedTuple):
    source: Ids
    relation: Ids
    target: Ids
    period: Longs
    events: Ids


class History:
    """One thread writes it. Others read it under a lock, which `release` needs too."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.totals = np.array([1, 0, 0, 0], np.int64)
        self.ledger = np.zeros(2 * size + 1024, links.ENTRY)  # pages cost nothing until written
        self.store = _indexed(np.zeros(1, ROW), 1)
        self.now = 0  # the open period
        self.latest = 0  # the last period that had events
        self.version = 0  # changes with the contents, for caches

    @property
    def rows(self) -> Records:
        return self.store[0]

    @contextmanager
    def advancing(
        self,
        retracted: Edges,
        added: Edges,
        types: Ids,
        now: int,
        random: np.random.Generator,
        lock: Lock,
    ) -> Iterator[None]:
        """Take in a period, and hold the readers' lock from the moment that it shows."""
        used = self.totals[USED]
        room = used + ROWS_PER_EDGE * len(added.source)
        if room > len(self.rows):  # readers keep the old arrays meanwhile
            self.store = _indexed(self.rows[:used], room)
        if len(added.source) + retracted.events.sum() <= IN_PLACE:
            with lock:
                self._advance(retracted, added, types, now, random)
                yield
            return
        successor = copy.copy(self)
        successor.store = _copied(self.rows, used), self.store[1].copy()
        successor.ledger = _copied(self.ledger, self.totals[ENTRIES] + 1)
        successor.totals = self.totals.copy()
        successor._advance(retracted, added, types, now, random)
        outdated = dict(vars(self))  # unmapped only after the lock is let go
        with lock:
            vars(self).update(vars(successor))
            yield
        outdated.clear()

    def _advance(
        self, retracted: Edges, added: Edges, types: Ids, now: int, random: np.random.Generator
    ) -> None:
        state = (*self.store, self.totals, self.ledger)
        links.retract(*state, *(np.repeat(column, retracted.events) for column in retracted[:4]))
        links.add(*state, types, *added)
        self.now = now
        if len(added.period):
            self.latest = int(added.period.max())
        while (excess := self.totals[LIVE_LINKS] - self.size) > 0:
            links.erase(*self.store, self.totals, self._weakest(excess, random))
        self.version += 1

    def _weakest(self, count: int, random: np.random.Generator) -> Ids:
        """The weakest links of a sample, so that the cost follows the traffic."""
        used, draws = self.totals[USED], SAMPLE * count + 4096
        rows = np.arange(used) if draws >= used else distinct(random.integers(used, size=draws))
        sample = rows[self.rows["key"][rows] >> 60 == LINK].astype(np.int32)
        if draws < used:
            count = min(count, len(sample) // 3)
        result: Ids = sample[np.argsort(self.strengths(sample), kind="stable")[:count]]
        return result

    def release(self, nodes: Ids) -> None:
        links.erase(*self.store, self.totals, self.find(NODE, nodes))
        self.version += 1

    def find(self, kind: int, a: Ids, b: Ids | None = None, others: Ids | None = None) -> Ids:
        """Row numbers, and 0 for those absent. A link takes node, directed relation, other node."""
        out = np.zeros(len(a), np.int32)
        b = out if b is None else b
        lookups.find_all(*self.store, kind, a, b, b if others is None else others, out)
        return out

    def strengths(self, rows: Ids) -> Floats:
        out = np.empty(len(rows), np.float32)
        lookups.strengths(self.rows, rows, self.now, out)
        return out

    def describe(self, rows: Ids) -> Floats:
        out = np.empty((len(rows), lookups.DESCRIPTION), np.float32)
        lookups.describe_all(self.rows, rows, self.now, out)
        return np.log1p(out, out=out)

    def latest_items(self, owners: Ids, limit: int) -> tuple[Ids, Ids]:
        """The front of these rows' lists, padded with item 0, and the nodes that they lead to."""
        items, nodes = np.empty((2, len(owners), limit), np.int32)
        lookups.latest_items(self.rows, owners, items, nodes)
        return items, nodes

    def likeliest_to_act(self, within: int, limit: int) -> tuple[Ids, Ids, int]:
        """The first `limit` (source, relation) pairs seen within so many periods, of how many."""
        used = self.totals[USED]
        roles, activity = np.empty(used, np.int32), np.empty(used, np.float32)
        active = lookups.active_roles(self.rows, used, self.now, within, roles, activity)
        best = np.arange(active)
        if active > limit:
            best = np.argpartition(-activity[:active], limit)[:limit]
        keys = self.rows["key"][roles[best]]
        keys = keys[np.lexsort((keys, -activity[best]))]
        return (
            (keys >> 30 & FIELD).astype(np.int32),
            (keys >> 1 & FIELD >> 1).astype(np.int32),
            active,
        )

    def count_active(self, sources: Ids, relations: Ids, within: int) -> int:
        roles = self.find(ROLE, sources, 2 * relations)
        return int((self.now - self.rows["last"][roles[roles > 0]] <= within).sum())

    def recurrence(self, nodes: Ids, directed: Ids, depth: int) -> Scores:
        """The baseline. For a node with no history, it is the relation's prior."""
        roles, popular = self.find(ROLE, nodes, directed), max(depth, POPULAR)
        room = np.minimum(self.rows["members"][roles], REPEATS).sum() + popular * len(nodes)
        starts = np.zeros(len(nodes) + 1, np.int64)
        listed, weights = np.empty(room, np.int32), np.empty(room, np.float32)
        lookups.recurrence(
            *self.store, self.now, nodes, directed, roles, REPEATS, popular, starts, listed, weights
        )
        logits = np.log(weights[: starts[-1]] + np.float32(1e-20))
        rest = np.full(len(nodes), np.log(lookups.TIE_BREAK / 100), np.float32)
        return Scores(starts, listed[: starts[-1]], logits, rest)

    def counts(self) -> dict[str, int]:
        return {"history": int(self.totals[LIVE_LINKS]), "history_rows": int(self.totals[USED])}

    def export(self) -> State:
        return {
            "rows": self.rows[: self.totals[USED]].view(np.int64).copy(),
            "ledger": self.ledger[: self.totals[ENTRIES] + 1].view(np.int64).copy(),
            "totals": self.totals.copy(),
            "clock": np.array([self.now, self.latest]),
        }

    def restore(self, state: State) -> None:
        self.totals = state["totals"].copy()
        self.store = _indexed(state["rows"].view(ROW), self.totals[USED])
        saved, written = state["ledger"].view(links.ENTRY), self.totals[ENTRIES]
        # By number, since a new --history-size changes the ring's length.
        numbers = np.arange(written + 1 - min(len(saved), len(self.ledger)), written + 1)
        self.ledger[numbers % len(self.ledger)] = saved[numbers % len(saved)]
        self.now, self.latest = state["clock"].tolist()
        self.version += 1


def _indexed(rows: Records, room: int) -> tuple[Records, Longs]:
    """A copy of the rows with room to grow, and an index that stays at most half full."""
    capacity = 1 << int(room + 1024).bit_length()
    grown, index = _copied(rows, len(rows), capacity), np.zeros(2 * capacity, np.int64)
    reindex(grown, index, len(rows))
    return grown, index


def _copied(records: Records, used: int, length: int = 0) -> Records:
    """Copies only the used part, so that the other pages stay untouched."""
    result = np.zeros(length or len(records), records.dtype)
    result[:used].view(np.int64)[:] = records[:used].view(np.int64)
    return result
