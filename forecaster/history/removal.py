"""Taking events, links and nodes out of the history."""

import math

from horocast.forecaster.arrays import Doubles, Flags, Ids
from horocast.forecaster.compiled import inner, kernel, load
from horocast.forecaster.compiled import store as store_lanes
from horocast.forecaster.history.adding import has_room, tally, weigh
from horocast.forecaster.history.allocation import claim, claim_link, free_row
from horocast.forecaster.history.lists import drop, free_list, put
from horocast.forecaster.history.periods import events_in, locate_period, period_of
from horocast.forecaster.history.rows import (
    COPY,
    END,
    LATEST,
    LINKS,
    NEW,
    NODE,
    RELATION,
    REPERTOIRE,
    ROLE,
    ROWS,
    SEQUELS,
    WEIGHT_SUMS,
    Row,
    Store,
    View,
    as_low_sees,
    counts_at,
    decay,
    find_pair,
    is_link,
    link_of,
)
from horocast.kernels.simd import maximum


@inner
def _empty(store: Store, number: int) -> None:
    row = store.rows[number]
    free_list(store, row)
    store_lanes(row.counts, 0, 0)
    row.members = row.periods = row.span = row.last = 0
    for k in range(WEIGHT_SUMS if len(store.weights) > 1 else 0):
        store.weights[number, k] = 0


@inner
def _subtract(store: Store, number: int, link: int, time: float, weight: float, gone: int) -> Row:
    """Take from a row one event of a link, or with no time all of them, and `gone` members."""
    row, sums = store.rows[number], store.weights
    whole = math.isnan(time)
    amount = counts_at(store.rows[link], row.last) if whole else decay(max(row.last - time, 0))
    store_lanes(row.counts, 0, maximum(load(row.counts, 0) - amount, 0))
    if len(sums) > 1 and sums[number, 0] > 0:
        weigh(store, number, weight, -1)
        for k in range(WEIGHT_SUMS if whole else 0):
            sums[number, k] -= sums[link, k]
    row.members -= gone
    if row.members <= 0:
        _empty(store, number)
    return row


@inner
def _relist(store: Store, row: Row, member: int, counted: Row) -> None:
    drop(store.items, row, member)
    if counted.members and row.members:
        put(store, row, member, counted, max(row.room, 1))


@inner
def _recount(store: Store, link: Row, period: int) -> None:
    """Take an event out of a link's list. If that empties its last period, count it afresh."""
    items = store.items
    at, last = locate_period(items, link, period), math.floor(link.last)
    if at == link.start + link.size:
        return
    items[at].ever -= 1
    if items[at].ever > 0:
        return
    drop(items, link, items[at].id)
    link.periods &= ~(1 << last - period) if last - period < 64 else -1
    if period < last or not link.size:
        return
    first, unlisted = last - link.span, link.members
    store_lanes(link.counts, 0, 0)
    link.periods = link.span = 0
    for at in range(link.start, link.start + link.size):
        item = items[at]
        tally(store, link, period_of(link, item) + item.fast, item.ever)
        unlisted -= int(item.ever)
    if unlisted > 0:
        tally(store, link, first, unlisted)
    if not link.span:
        free_list(store, link)


@inner
def _withdraw(
    store: Store, source: int, relation: int, target: int, time: float, weight: float
) -> None:
    rows, c = store.rows, as_low_sees(source, 2 * relation, target)
    link, pair = claim_link(store, min(source, target), max(source, target), c)
    gone = math.isnan(time) or rows[link].members == 1
    if gone:
        time = weight = math.nan
    else:
        _subtract(store, link, link, time, weight, 1)
        _recount(store, rows[link], math.floor(time))
    left = rows[0] if gone else rows[link]
    shared = left
    if pair != link:
        shared = _subtract(store, pair, link, time, weight, gone)
        _relist(store, shared, c, left)
    for side in range(2):
        node, other = (target, source) if side else (source, target)
        directed = 2 * relation + side
        role = _subtract(store, claim(store, node, ROLE, directed), link, time, weight, gone)
        _relist(store, role, other, left)
        parted = not shared.members and (side or source != target)
        whole = _subtract(store, claim(store, node, NODE, 0), link, time, weight, parted)
        _relist(store, whole, other, shared)
        end = _subtract(store, claim(store, node, END, side), link, time, weight, gone)
        if gone:
            drop(store.items, end, other)
        if side and not end.members:
            _empty(store, claim(store, node, SEQUELS, 0))
        idle = role.members == 0
        # Its tally of new links stays, so it loses the events of the empty row.
        repertoire = claim(store, node, REPERTOIRE, 0)
        _relist(store, _subtract(store, repertoire, 0, math.nan, math.nan, idle), directed, role)
        reaching = claim(store, -1, RELATION, directed ^ 1)
        _relist(store, _subtract(store, reaching, link, time, weight, idle), node, role)
        latest = _subtract(store, claim(store, -1, LATEST, directed ^ 1), link, time, weight, idle)
        if idle:
            drop(store.items, latest, node)
    if gone:
        _empty(store, link)
        store.totals[LINKS] -= 1


@kernel
def retract(
    store: Store,
    view: View,
    source: Ids,
    relation: Ids,
    target: Ids,
    time: Doubles,
    weight: Doubles,
    start: int,
) -> int:
    """Take back one event of each link, or for a time of NaN all. Returns where room ran out."""
    for i in range(start, len(source)):
        if not has_room(store):
            return i
        pair = find_pair(view, source[i], target[i])
        link = link_of(view, pair, source[i], 2 * relation[i], target[i])
        # The link may have been evicted since the event, and have come back without it.
        if link and (
            math.isnan(time[i]) or events_in(store.items, store.rows[link], math.floor(time[i]))
        ):
            _withdraw(store, source[i], relation[i], target[i], time[i], weight[i])
    return len(source)


@kernel
def links_of(store: Store, marked: Flags, out: Ids) -> int:
    size = 0
    for number in range(1, store.totals[ROWS]):
        row = store.rows[number]
        if is_link(row) and row.members and row.before != COPY and (marked[row.a] or marked[row.b]):
            out[size] = number
            size += 1
    return size


@kernel
def purge(store: Store, marked: Flags) -> None:
    """Erase nodes that have lost their links from the sequels and from the settled copies."""
    rows, items = store.rows, store.items
    for number in range(1, store.totals[ROWS]):
        row = rows[number]
        if row.before > 0 and row.a >= 0 and (marked[row.a] or (row.b >= 0 and marked[row.b])):
            free_row(store, row.before)
            row.before = NEW
        elif row.b == SEQUELS or (row.before == COPY and row.b < 0 and row.b != REPERTOIRE):
            kept = row.start
            for at in range(row.start, row.start + row.size):
                items[kept] = items[at]
                kept += not marked[items[at].id]
            row.size = kept - row.start
