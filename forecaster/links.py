"""Kernels that add links to the history and take them out again."""

from typing import Annotated, Any

import numba
import numpy as np

from horocast.forecaster.model import Ids, Longs
from horocast.forecaster.tallies import (
    DECAY,
    ENTRIES,
    FIELD,
    LINK,
    LIVE_LINKS,
    MAX_AGE,
    NODE,
    PAIR,
    PAIR_LANE,
    RELATION,
    REPERTOIRE,
    REPERTOIRE_LANE,
    ROLE,
    SCALES,
    TYPE,
    Rows,
    detach,
    find,
    find_link,
    free,
    intern,
    kernel,
    promote,
)

EVERY = int(np.iinfo(np.int64).min)
MAX_EVENTS = 2**31 - 1
# A ring of each link's events by period, for retractions and explanations. Entries are numbered
# from 1 and chained backwards; the oldest are overwritten, and live on in the tallies alone.
ENTRY = np.dtype([("period", np.int64), ("events", np.int64), ("previous", np.int64)])
Ledger = Annotated[Any, numba.from_dtype(ENTRY)[::1]]


@kernel
def _tally(rows: Rows, row: int, period: int, events: int) -> None:
    tally = rows[row]
    if not tally.periods:
        tally.first = tally.last = period
    ahead, behind = max(period - tally.last, 0), max(tally.last - period, 0)
    counts = tally.counts
    for scale in range(SCALES):
        kept = counts[scale] * DECAY[min(ahead, MAX_AGE), scale]
        counts[scale] = kept + events * DECAY[min(behind, MAX_AGE), scale]
    earlier = tally.periods << ahead if ahead < 64 else 0
    tally.periods = earlier | (1 << behind if behind < 64 else 0)
    tally.last += ahead
    tally.first = min(tally.first, period)


@kernel
def add(
    rows: Rows,
    index: Longs,
    totals: Longs,
    ledger: Ledger,
    types: Ids,
    source: Ids,
    relation: Ids,
    target: Ids,
    period: Longs,
    events: Ids,
) -> None:
    for i in range(len(source)):
        low, high = min(source[i], target[i]), max(source[i], target[i])
        directed = 2 * relation[i] + (source[i] > target[i])
        pair = intern(rows, index, totals, PAIR, low, high)
        link = intern(rows, index, totals, LINK, pair, directed)
        totals[LIVE_LINKS] += rows[link].members == 0
        rows[link].members = min(rows[link].members + np.int64(events[i]), MAX_EVENTS)
        totals[ENTRIES] += 1
        entry = ledger[totals[ENTRIES] % len(ledger)]
        entry.period, entry.events = period[i], events[i]
        entry.previous, rows[link].entry = rows[link].entry, totals[ENTRIES]
        promote(rows, pair, 4 * link + PAIR_LANE)
        for row in (link, pair):
            _tally(rows, row, period[i], events[i])
        for side in range(2):
            end = high if side else low
            node = intern(rows, index, totals, NODE, end, 0)
            role = intern(rows, index, totals, ROLE, end, directed ^ side)
            reaching = intern(rows, index, totals, RELATION, directed ^ side ^ 1, 0)
            rows[node].entry = types[end]
            promote(rows, node, 4 * pair + side)
            promote(rows, role, 4 * link + side)
            promote(rows, reaching, 4 * role)
            repertoire = intern(rows, index, totals, REPERTOIRE, end, 0)
            promote(rows, repertoire, 4 * role + REPERTOIRE_LANE)
            promote(rows, intern(rows, index, totals, TYPE, types[end], 0), 4 * node)
            for row in (node, role, reaching):
                _tally(rows, row, period[i], events[i])


@kernel
def _subtract(rows: Rows, row: int, link: int, period: int) -> None:
    """Take from a row one of a link's events, or all of them."""
    since = rows[link].last if period == EVERY else period
    elapsed, counts = min(max(rows[row].last - since, 0), MAX_AGE), rows[row].counts
    for scale in range(SCALES):
        amount = rows[link].counts[scale] if period == EVERY else 1
        counts[scale] = max(counts[scale] - amount * DECAY[elapsed, scale], 0)


@kernel
def _withdraw(rows: Rows, index: Longs, totals: Longs, link: int, period: int) -> None:
    """Subtract from every tally that counted the link. If it is gone, free what is left empty."""
    pair, directed = rows[link].key >> 30 & FIELD, rows[link].key & FIELD
    _subtract(rows, pair, link, period)
    if period == EVERY:
        detach(rows, pair, 4 * link + PAIR_LANE)
    for side in range(2):
        end = rows[pair].key >> (0 if side else 30) & FIELD
        node = find(rows, index, NODE, end, 0)
        role = find(rows, index, ROLE, end, directed ^ side)
        reaching = find(rows, index, RELATION, directed ^ side ^ 1, 0)
        for row in (node, role, reaching):
            _subtract(rows, row, link, period)
        if period == EVERY:
            detach(rows, role, 4 * link + side)
        if not rows[role].members:
            repertoire = find(rows, index, REPERTOIRE, end, 0)
            detach(rows, reaching, 4 * role)
            detach(rows, repertoire, 4 * role + REPERTOIRE_LANE)
            free(rows, index, totals, role)
            if not rows[repertoire].members:
                free(rows, index, totals, repertoire)
        if not rows[pair].members:
            detach(rows, node, 4 * pair + side)
        if not rows[node].members:
            detach(rows, find(rows, index, TYPE, rows[node].entry, 0), 4 * node)
            free(rows, index, totals, node)
    if not rows[pair].members:
        free(rows, index, totals, pair)
    if period == EVERY:
        free(rows, index, totals, link)
        totals[LIVE_LINKS] -= 1


@kernel
def erase(rows: Rows, index: Longs, totals: Longs, chosen: Ids) -> None:
    """Erase these link rows, and every link of these node rows."""
    for row in chosen:
        while rows[row].key:
            link = np.int64(row)
            while rows[link].key >> 60 != LINK:
                link = rows[link].head >> 2
            _withdraw(rows, index, totals, link, EVERY)


@kernel
def _recount(rows: Rows, totals: Longs, ledger: Ledger, link: int, period: int) -> bool:
    """Take one event of this period out of a link's own tally, and say whether there was one."""
    tally, oldest = rows[link], max(totals[ENTRIES] - len(ledger), 0)
    number, listed, found = tally.entry, 0, False
    while number > oldest:
        entry = ledger[number % len(ledger)]
        listed += entry.events
        if not found and entry.period == period and entry.events:
            entry.events -= 1
            found = True
        number = entry.previous
    overwritten = listed < tally.members
    if not (found or (overwritten and tally.first <= period <= tally.last)):
        return False
    tally.members -= 1
    if overwritten:
        _subtract(rows, link, link, period)
        return True
    tally.periods = 0
    for scale in range(SCALES):
        tally.counts[scale] = 0
    number = tally.entry
    while number > oldest:
        entry = ledger[number % len(ledger)]
        if entry.events:
            _tally(rows, link, entry.period, entry.events)
        number = entry.previous
    return True


@kernel
def retract(
    rows: Rows,
    index: Longs,
    totals: Longs,
    ledger: Ledger,
    source: Ids,
    relation: Ids,
    target: Ids,
    period: Longs,
) -> None:
    for i in range(len(source)):
        link = find_link(rows, index, source[i], 2 * relation[i], target[i])
        if link and period[i] != EVERY and _recount(rows, totals, ledger, link, period[i]):
            _withdraw(rows, index, totals, link, period[i])
        if link and (period[i] == EVERY or not rows[link].members):
            _withdraw(rows, index, totals, link, EVERY)
