"""Kernels that read many rows of the history."""

import math

import numpy as np

from horocast.forecaster.arrays import Floats, Ids
from horocast.forecaster.compiled import IdMatrix, kernel, load
from horocast.forecaster.history.lists import free_list, strength
from horocast.forecaster.history.periods import events_in
from horocast.forecaster.history.rows import (
    CHANGED,
    COPY,
    EVER,
    FAST,
    ROLE,
    ROWS,
    SLOW,
    Store,
    View,
    counts_at,
    find,
    find_pair,
    is_link,
    link_of,
)
from horocast.kernels.simd import lane, total

# What one decayed event adds to a role's chance of acting next period.
_ACTIVITY = np.array([0, 0, 0.04, 0.03, 0.015, 0.006, 0.002, 0.0002], np.float32)


@kernel
def find_rows(view: View, a: Ids, b: int, c: Ids, out: Ids) -> None:
    for i in range(len(out)):
        out[i] = find(view, a[i], b, c[i])


@kernel
def find_links(view: View, nodes: Ids, directed: Ids, others: Ids, out: Ids) -> None:
    for i in range(len(out)):
        out[i] = link_of(
            view, find_pair(view, nodes[i], others[i]), nodes[i], directed[i], others[i]
        )


@kernel
def period_links(store: Store, period: int, out: IdMatrix) -> int:
    """The links that the open period added to: their rows, on-time events, and all events."""
    rows, size = store.rows, 0
    for number in store.changed[: store.totals[CHANGED]]:
        row = rows[number]
        if is_link(row) and row.members:
            on_time = max(events_in(store.items, row, period), 0)
            events = max(row.members - rows[max(row.before, 0)].members, on_time)
            out[0, size], out[1, size], out[2, size] = number, on_time, events
            size += events > 0
    return size


@kernel
def rewind(store: Store, period: int) -> None:
    """Move the events that are dated after a period to its start, so that later ones can follow."""
    for number in range(1, store.totals[ROWS]):
        row = store.rows[number]
        if row.members and row.last >= period + 1:
            row.last, row.periods, row.span = period, 1, 0
            if is_link(row):
                free_list(store, row)


@kernel
def active_roles(store: Store, now: float, since: int, out: Ids, rates: Floats) -> int:
    """The forward roles with an event since that period, and how often they act."""
    size = 0
    for number in range(1, store.totals[ROWS]):
        row = store.rows[number]
        if row.b == ROLE and not row.c & 1 and row.members and math.floor(row.last) >= since:
            out[size], rates[size] = number, total(counts_at(row, now) * load(_ACTIVITY, 0))
            size += 1
    return size


@kernel
def link_strengths(store: Store, now: float, chosen: Ids, out: Floats) -> None:
    """Infinite for a row that is not a link."""
    for i in range(len(chosen)):
        row = store.rows[chosen[i]]
        counts = counts_at(row, now)
        value = strength(lane(counts, FAST), lane(counts, SLOW), lane(counts, EVER))
        out[i] = value if is_link(row) and row.members and row.before != COPY else np.inf
