"""Each row's list: its strongest members side by side with their counts, strongest first."""

from typing import Annotated, Any

import numpy as np

from horocast.forecaster.compiled import Single, f32, inline, inner, record
from horocast.forecaster.history.rows import (
    EVER,
    FAST,
    FREE_BLOCKS,
    ITEM,
    ITEMS,
    SLOW,
    Items,
    Row,
    Store,
    counts_at,
    decay,
)
from horocast.kernels.simd import lane

Item = Annotated[Any, record(ITEM)]
ONGOING = 0.7  # the `fast` count of a link that happened in the period before


@inline
def strength(fast: Single, slow: Single, ever: Single) -> Single:
    """Mixed so, the exponentials are near a power law in the events' ages."""
    return fast + f32(0.2) * slow + f32(0.02) * ever


@inline
def strength_of(item: Item) -> Single:
    return strength(item.fast, item.slow, item.ever)


@inline
def _free_list(room: int) -> int:
    at = FREE_BLOCKS
    while room > 1:
        at, room = at + 1, room >> 1
    return at


@inner
def free_list(store: Store, row: Row) -> None:
    if row.room:
        at = _free_list(row.room)
        store.items[row.start].id, store.totals[at] = store.totals[at], row.start
    row.size = row.room = row.start = 0


@inner
def copy_list(store: Store, row: Row, room: int, release: bool) -> None:
    """Move a row's list to a new block, and `release` the old one unless another row has it."""
    items, totals, at = store.items, store.totals, _free_list(room)
    start, size = totals[at], row.size
    if start:
        totals[at] = items[start].id
    else:
        start = totals[ITEMS]
        totals[ITEMS] += room
    for k in range(size):
        items[start + k] = items[row.start + k]
    if release:
        free_list(store, row)
    row.start, row.size, row.room = start, size, room


@inline
def locate(items: Items, row: Row, member: int) -> int:
    """Where a member is among the items, or the end of the row's list."""
    at, end = np.int64(row.start), row.start + row.size
    while at < end and items[at].id != member:
        at += 1
    return at


@inner
def place(
    items: Items, row: Row, at: int, member: int, fast: Single, slow: Single, ever: Single
) -> None:
    """Write an item over that at `at`, and move it up. It goes ahead of its equals."""
    value = strength(fast, slow, ever)
    while at > row.start and strength_of(items[at - 1]) <= value:
        items[at] = items[at - 1]
        at -= 1
    item = items[at]
    item.id, item.fast, item.slow, item.ever = member, fast, slow, ever


@inner
def make_room(store: Store, row: Row, limit: int) -> int:
    """The place for one more item: a new one, or past the limit that of the last."""
    if row.size == row.room and row.room < limit:
        copy_list(store, row, max(2 * row.room, 1), True)
    row.size = min(row.size + 1, row.room)
    return row.start + row.size - 1


@inner
def put(store: Store, row: Row, member: int, counted: Row, limit: int) -> None:
    """List a member with the counts of the row `counted`, unless the list is full of stronger."""
    counts = counts_at(counted, np.floor(row.last))
    fast, slow, ever = lane(counts, FAST), lane(counts, SLOW), lane(counts, EVER)
    items, end = store.items, row.start + row.size
    if row.size == row.room >= limit and strength(fast, slow, ever) < strength_of(items[end - 1]):
        return
    at = locate(items, row, member)
    place(items, row, at if at < end else make_room(store, row, limit), member, fast, slow, ever)


@inner
def drop(items: Items, row: Row, member: int) -> None:
    at, end = locate(items, row, member), row.start + row.size
    for k in range(at, end - 1):
        items[k] = items[k + 1]
    row.size -= at < end


@inner
def age_list(items: Items, row: Row, periods: int) -> None:
    """Decay a list's counts, and restore the order that this upsets."""
    kept = decay(periods)
    for at in range(row.start, row.start + row.size):
        item = items[at]
        member, ever = item.id, item.ever
        # Flushed to zero, since subnormal numbers are slow.
        fast = item.fast * lane(kept, FAST) if item.fast > 1e-15 else f32(0)
        slow = item.slow * lane(kept, SLOW) if item.slow > 1e-15 else f32(0)
        value = strength(fast, slow, ever)
        while at > row.start and strength_of(items[at - 1]) < value:
            items[at] = items[at - 1]
            at -= 1
        item = items[at]
        item.id, item.fast, item.slow, item.ever = member, fast, slow, ever
