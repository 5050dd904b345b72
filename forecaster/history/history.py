"""The history's arrays, and what Python does with them."""

import math
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Ids, State, grown, pack
from horocast.forecaster.history import allocation, removal, scans
from horocast.forecaster.history.adding import MOST_ITEMS, MOST_ROWS
from horocast.forecaster.history.catalogue import Catalogue, Offer
from horocast.forecaster.history.rows import (
    CHANGED,
    COPY,
    INDEXED,
    ITEM,
    ITEMS,
    LINKS,
    PAIR,
    REPEATS,
    ROLE,
    ROW,
    ROWS,
    TOTALS,
    UNUSED,
    WEIGHT_SUMS,
    Store,
    View,
)
from horocast.forecaster.queries import Events, Snapshot
from horocast.forecaster.weights import prefixed, section

# Eviction compares this many rows for each link that must go.
SAMPLE = 16
REPEATING = 0.02  # repeats for each link


class Moment(NamedTuple):
    """The history and the catalogue, now or as of the last boundary."""

    view: View
    offer: Offer
    at_start: bool  # it has no event of the open period
    as_of: float  # the latest event's time, in the stream's own units; -inf before the first


class History:
    """One thread writes it. Others read it under a lock that the writer also takes."""

    def __init__(self, size: int, day: float) -> None:
        self.size, self._day = size, float(day)
        self.catalogue = Catalogue()
        totals = np.zeros(TOTALS, np.int64)
        totals[ROWS] = totals[ITEMS] = 1
        tables = np.zeros(1, ROW), np.zeros(1024, np.int64), np.zeros(1, ITEM)
        self.store = Store(*tables, np.zeros((1, WEIGHT_SUMS)), np.zeros(1, np.int32), totals)
        self.period = 0  # the open one
        self.events = 0  # in the open period
        # The time of the latest event: in periods, and in the stream's own units.
        self.latest = self._settled_latest = (-math.inf, -math.inf)
        self.make_room()

    @property
    def links(self) -> int:
        return int(self.store.totals[LINKS])

    def now(self, period: int | None = None) -> Moment:
        """`period` is when it is asked for, which may be in a gap before the open one."""
        period = self.period if period is None or self.events else min(period, self.period)
        view = self._view(False, self.latest[0], period)
        return Moment(view, self.catalogue.live, not self.events, self.latest[1])

    def settled(self) -> Moment:
        view = self._view(True, self._settled_latest[0], self.period)
        return Moment(view, self.catalogue.settled, True, self._settled_latest[1])

    def _view(self, settled: bool, latest: float, period: int) -> View:
        rows, slots, items, weights = self.store[:4]
        return View(
            rows, slots, items, weights, settled, float(max(latest, period - 1)), period, self._day
        )

    def repeats(self) -> bool:
        """Whether the stream's links happen more than once, beyond a rare case."""
        return bool(self.store.totals[REPEATS] > REPEATING * self.links)

    def open(self, period: int, weighted: bool = False) -> None:
        """Say which period is open. It goes back when intake finds the dates so far were wrong."""
        if period + 1 <= self.latest[0]:
            allocation.settle(self.store, True)
            scans.rewind(self.store, period)
            self.latest = self._settled_latest = (float(period), -math.inf)
        self.period = period
        if weighted and len(self.store.weights) == 1:
            self.make_room(weighted)

    def make_room(self, weighted: bool = False) -> None:
        """For at least one more event or retraction."""
        rows, slots, items, weights, changed, totals = self.store
        rows = grown(rows, totals[ROWS] + MOST_ROWS)
        if 4 * (totals[INDEXED] + MOST_ROWS) > 3 * len(slots):
            allocation.rehash(slots, slots := np.zeros(2 * len(slots), np.int64))
        if weighted or len(weights) > 1:
            weights = grown(weights, len(rows))
        items = grown(items, totals[ITEMS] + MOST_ITEMS)
        self.store = Store(rows, slots, items, weights, grown(changed, len(rows)), totals)

    def retract(self, events: Events) -> None:
        done = 0
        while done < len(events.source):
            self.make_room()
            done = removal.retract(self.store, self.now().view, *events[:5], done)

    def events_of(self, links: Ids) -> tuple[Events, Ids]:
        """What the history knows of these links' events, with how many each row stands for."""
        rows, found = self.store.rows, []
        for link, row in zip(links.tolist(), rows[links], strict=True):
            listed = link_periods(self.store.items, row)
            older = int(row["members"]) - sum(events for _, events in listed)
            first = [(math.floor(row["last"]) - int(row["span"]), older)] * (older > 0)
            found += [(link, period, events) for period, events in (*listed, *first)]
        numbers, periods, counts = (
            np.array(sorted(found, key=lambda x: x[1]), np.int64).reshape(-1, 3).T
        )
        unknown = np.full(len(periods), np.nan)
        events = Events(
            *triples(rows, numbers), periods.astype(float), unknown, np.full_like(unknown, -np.inf)
        )
        return events, counts.astype(np.int32)

    def erase(self, links: np.ndarray) -> None:
        self.retract(Events(*triples(self.store.rows, links), *np.full((3, len(links)), np.nan)))

    def links_of(self, nodes: Ids) -> Ids:
        links = np.empty(self.links, np.int32)
        return links[: removal.links_of(self.store, self._marked(nodes), links)]

    def _marked(self, nodes: Ids) -> np.ndarray:
        marked = np.zeros(self.catalogue.size, bool)
        marked[nodes] = True
        return marked

    def release(self, nodes: Ids) -> None:
        self.erase(self.links_of(nodes))
        removal.purge(self.store, self._marked(nodes))
        self.catalogue.release(nodes)

    def evict(self, random: np.random.Generator) -> None:
        """Past the size, drop the weakest of a sample, so that the cost follows the traffic."""
        while self.links > self.size:
            used, excess = self.store.totals[ROWS], self.links - self.size
            draws = SAMPLE * excess + 4096
            rows = (
                np.arange(used) if draws >= used else np.unique(random.integers(used, size=draws))
            )
            strengths = np.empty(len(rows), np.float32)
            scans.link_strengths(self.store, self.latest[0], rows.astype(np.int32), strengths)
            most = np.isfinite(strengths).sum() // (1 if draws >= used else 3)
            self.erase(rows[np.argsort(strengths, kind="stable")[: min(excess, most)]])
        allocation.settle(self.store, False)

    def snapshots(self) -> tuple[Snapshot, Snapshot]:
        """The open period's edges: those on time, and all."""
        found = np.empty((3, self.store.totals[CHANGED] + 1), np.int32)
        links, on_time, events = found[:, : scans.period_links(self.store, self.period, found)]
        learned = Snapshot(*triples(self.store.rows, links), events.copy())
        return Snapshot._make(part[on_time > 0] for part in (*learned[:3], on_time)), learned

    def settle(self, period: int) -> None:
        allocation.settle(self.store, True)
        self.catalogue.settle()
        self.period, self.events, self._settled_latest = period, 0, self.latest

    def likeliest_to_act(self, within: int, limit: int) -> tuple[Ids, Ids, int]:
        """At a boundary: the first `limit` pairs seen within so many periods, of how many."""
        used, now = self.store.totals[ROWS], self.now().view.now
        roles, rates = np.empty(used, np.int32), np.empty(used, np.float32)
        active = scans.active_roles(self.store, now, self.period - within, roles, rates)
        roles, rates = roles[:active], rates[:active]
        if active > limit:
            best = np.argpartition(-rates, limit)[:limit]
            roles, rates = roles[best], rates[best]
        nodes, relations = self.store.rows["a"][roles], self.store.rows["c"][roles] >> 1
        order = np.lexsort((pack(nodes, relations), -rates))
        return nodes[order], relations[order], active

    def count_active(self, sources: Ids, relations: Ids, within: int) -> int:
        roles = np.empty(len(sources), np.int32)
        scans.find_rows(self.now().view, sources, ROLE, 2 * relations, roles)
        return int((self.store.rows["last"][roles[roles > 0]] >= self.period - within).sum())

    def export(self) -> State:
        rows, _, items, weights, changed, totals = self.store
        clock = np.array([self.period, self.events, *self.latest, *self._settled_latest])
        used = {"rows": rows[: totals[ROWS]], "weights": weights[: totals[ROWS]]}
        used |= {"items": items[: totals[ITEMS]], "changed": changed[: totals[CHANGED]]}
        state = {name: _copied(table) for name, table in (used | {"totals": totals}).items()}
        return state | {"clock": clock} | prefixed("catalogue", self.catalogue.export())

    def restore(self, state: State) -> None:
        rows, items = (
            _copied(np.asarray(state["rows"], ROW)),
            _copied(np.asarray(state["items"], ITEM)),
        )
        totals = state["totals"].copy()
        slots = np.zeros(1 << int(totals[INDEXED] * 4 // 3 + 1024).bit_length(), np.int64)
        self.store = Store(
            rows, slots, items, state["weights"].copy(), state["changed"].copy(), totals
        )
        indexed, totals[INDEXED] = ~np.isin(rows["before"], (COPY, UNUSED)), 0
        indexed[0], pairs = False, rows["c"] == PAIR
        for chosen in (indexed & pairs, indexed & ~pairs):
            allocation.index_rows(self.store, np.flatnonzero(chosen).astype(np.int32))
        period, events, *times = state["clock"].tolist()
        self.latest, self._settled_latest = (times[0], times[1]), (times[2], times[3])
        self.period, self.events = int(period), int(events)
        self.catalogue.restore(section("catalogue", state))
        self.make_room()


def triples(rows: np.ndarray, links: np.ndarray) -> tuple[Ids, Ids, Ids]:
    """The sources, relations and targets of these rows."""
    low, high, c = (rows[name][links] for name in "abc")
    return np.where(c & 1, high, low), c >> 1, np.where(c & 1, low, high)


def link_periods(items: np.ndarray, link: np.void) -> list[tuple[int, int]]:
    """A link's latest periods, and its events in each."""
    last, listed = math.floor(link["last"]), items[link["start"] : link["start"] + link["size"]]
    pairs = zip(listed["id"].tolist(), listed["ever"].tolist(), strict=True)
    periods = [(last - (last - low) % 2**32, int(events)) for low, events in pairs]
    return periods or [(last, 1 if link["span"] else int(link["members"]))]


def find_links(view: View, nodes: Ids, directed: Ids, others: Ids) -> Ids:
    """Row numbers, and 0 for those absent."""
    links = np.empty(len(nodes), np.int32)
    scans.find_links(view, nodes, directed, others, links)
    return links


def _copied(table: np.ndarray) -> np.ndarray:
    """As bytes, since numpy copies records one field at a time."""
    return table.reshape(-1).view(np.uint8).copy().view(table.dtype).reshape(table.shape)
