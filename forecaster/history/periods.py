"""A link's list: its events in each of its latest periods, newest first.

An item's `id` is the period's low 32 bits, `ever` its events, and `fast` how far into the period
the last of them came. Most links have one period and no list, since their row says as much.
"""

import math

import numpy as np

from horocast.forecaster.compiled import inline, inner
from horocast.forecaster.history.lists import Item, locate, make_room
from horocast.forecaster.history.rows import Items, Row, Store

KEPT_PERIODS = 8


@inline
def period_of(link: Row, item: Item) -> int:
    last = math.floor(link.last)
    return last - np.int32(last - item.id)


@inline
def locate_period(items: Items, link: Row, period: int) -> int:
    return locate(items, link, np.int32(period))


@inner
def events_in(items: Items, link: Row, period: int) -> int:
    """A link's events in a period, or -1 if its list cannot tell."""
    last = math.floor(link.last)
    if not last - link.span <= period <= last:
        return -(period > last)  # later only in a link that `rewind` has moved
    if not link.span:
        return link.members
    at, end = locate_period(items, link, period), link.start + link.size
    if at < end:
        return int(items[at].ever)
    return 0 if link.size and period > period_of(link, items[end - 1]) else -1


@inner
def _list_period(store: Store, link: Row, time: float, events: int) -> None:
    items, period = store.items, math.floor(time)
    at, end = locate_period(items, link, period), link.start + link.size
    if at == end:
        if link.size == KEPT_PERIODS and period < period_of(link, items[end - 1]):
            return
        at = make_room(store, link, KEPT_PERIODS)
        while at > link.start and period_of(link, items[at - 1]) < period:
            items[at] = items[at - 1]
            at -= 1
        items[at].id, items[at].fast, items[at].slow, items[at].ever = period, 0, 0, 0
    items[at].fast = max(items[at].fast, min(time - period, 0.999999))
    items[at].ever += events


@inner
def note_period(store: Store, link: Row, time: float, events: int) -> None:
    """Call it before the events are tallied."""
    if link.members and not link.span and math.floor(time) != math.floor(link.last):
        _list_period(store, link, link.last, link.members)
    if link.size or link.span:
        _list_period(store, link, time, events)
