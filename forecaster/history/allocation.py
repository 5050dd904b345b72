"""Taking rows, keeping their settled copies, and giving both back."""

from horocast.forecaster.arrays import Ids, Longs
from horocast.forecaster.compiled import inner, kernel
from horocast.forecaster.history.lists import copy_list, free_list, put
from horocast.forecaster.history.rows import (
    CHANGED,
    COPY,
    FREE_ROW,
    INDEXED,
    NEW,
    PAIR,
    ROWS,
    UNUSED,
    WEIGHT_SUMS,
    Store,
    is_link,
    probe,
    row_in,
    scramble,
)


@inner
def _copy_of(store: Store, original: int) -> int:
    rows, totals = store.rows, store.totals
    row: int = totals[FREE_ROW]
    if row:
        totals[FREE_ROW] = rows[row].start
    else:
        row = totals[ROWS]
        totals[ROWS] += 1
    rows[row] = rows[original]
    for k in range(WEIGHT_SUMS if len(store.weights) > 1 else 0):
        store.weights[row, k] = store.weights[original, k]
    return row


@inner
def _note_change(store: Store, row: int, before: int) -> None:
    store.rows[row].before = before
    store.changed[store.totals[CHANGED]] = row
    store.totals[CHANGED] += 1


@inner
def _enter(store: Store, at: int, row: int, a: int, b: int, c: int) -> None:
    store.totals[INDEXED] += store.slots[at] == 0
    store.slots[at] = scramble(a, b, c) << 32 | row


@inner
def claim(store: Store, a: int, b: int, c: int) -> int:
    """The row of this key, made if need be, and ready to be changed."""
    rows = store.rows
    at = probe(rows, store.slots, a, b, c)
    row: int = row_in(store.slots[at])
    if not row:
        row = _copy_of(store, 0)
        rows[row].a, rows[row].b, rows[row].c = a, b, c
        _enter(store, at, row, a, b, c)
        _note_change(store, row, NEW)
    elif not rows[row].before:
        copy = _copy_of(store, row)
        rows[copy].before = COPY
        _note_change(store, row, copy)
        if rows[row].room:
            copy_list(store, rows[row], rows[row].room, False)
    return row


@inner
def _twin(store: Store, link: int) -> int:
    twin: int = _copy_of(store, link)
    store.rows[twin].size = store.rows[twin].room = 0
    return twin


@inner
def claim_link(store: Store, low: int, high: int, c: int) -> tuple[int, int]:
    """A link's row and its pair's, which is the same row until the pair has a second link."""
    rows, slots = store.rows, store.slots
    indexed = store.totals[INDEXED]
    pair = claim(store, low, high, PAIR)
    if store.totals[INDEXED] > indexed:
        rows[pair].c = c
    if rows[pair].c == c:
        return pair, pair
    if rows[pair].c != PAIR:
        first, before = pair, rows[pair].before
        pair = _twin(store, first)
        rows[pair].c, rows[pair].members = PAIR, min(rows[first].members, 1)
        _note_change(store, pair, _twin(store, before) if before > 0 else NEW)
        _enter(store, probe(rows, slots, low, high, PAIR), pair, low, high, PAIR)
        at = probe(rows, slots, low, high, rows[first].c)
        _enter(store, at, first, low, high, rows[first].c)
        if rows[first].members:
            put(store, rows[pair], rows[first].c, rows[first], 2)
    return claim(store, low, high, c), pair


@inner
def free_row(store: Store, row: int) -> None:
    free_list(store, store.rows[row])
    store.rows[row] = store.rows[0]
    store.rows[row].before, store.rows[row].start = UNUSED, store.totals[FREE_ROW]
    store.totals[FREE_ROW] = row


@inner
def _unindex(store: Store, row: int) -> None:
    rows, slots, mask = store.rows, store.slots, len(store.slots) - 1
    hole = probe(rows, slots, rows[row].a, rows[row].b, rows[row].c)
    if not slots[hole]:
        hole = probe(rows, slots, rows[row].a, rows[row].b, PAIR)
    at = (hole + 1) & mask
    while slots[at]:  # shift back the entries that probed past the hole
        if (at - (slots[at] >> 32)) & mask >= (at - hole) & mask:
            slots[hole] = slots[at]
            hole = at
        at = (at + 1) & mask
    slots[hole] = 0
    store.totals[INDEXED] -= 1


@kernel
def settle(store: Store, boundary: bool) -> None:
    """Free the rows that the period has left empty, and at a `boundary` the settled copies."""
    kept = 0
    for k in range(store.totals[CHANGED]):
        number = store.changed[k]
        row = store.rows[number]
        if not boundary and (row.members or row.before > 0):
            store.changed[kept] = number
            kept += 1
            continue
        if row.before > 0:
            free_row(store, row.before)
        row.before = 0
        if not row.members:
            _unindex(store, number)
            free_row(store, number)
    store.totals[CHANGED] = kept


@kernel
def rehash(old: Longs, new: Longs) -> None:
    for slot in old:
        if slot:
            at = slot >> 32 & len(new) - 1
            while new[at]:
                at = (at + 1) & len(new) - 1
            new[at] = slot


@kernel
def index_rows(store: Store, chosen: Ids) -> None:
    """Index restored rows. Pairs come first, so a link that finds none stands for its own."""
    for number in chosen:
        row = store.rows[number]
        c = row.c
        if is_link(row) and not store.slots[probe(store.rows, store.slots, row.a, row.b, PAIR)]:
            c = PAIR
        _enter(store, probe(store.rows, store.slots, row.a, row.b, c), number, row.a, row.b, c)
