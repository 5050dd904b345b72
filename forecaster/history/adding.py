"""Putting one event into the history."""

import math

import numpy as np

from horocast.forecaster.compiled import Single, f32, inline, inner, load
from horocast.forecaster.compiled import store as store_lanes
from horocast.forecaster.history.allocation import claim, claim_link
from horocast.forecaster.history.catalogue import LINKED, MET, STRANGER, Offer, admit
from horocast.forecaster.history.lists import ONGOING, age_list, locate, make_room, place, put
from horocast.forecaster.history.periods import note_period
from horocast.forecaster.history.rows import (
    END,
    FAST,
    INDEXED,
    ITEMS,
    LATEST,
    LINKS,
    LONGEST_LIST,
    NODE,
    PAIR,
    RELATION,
    REPEATS,
    REPERTOIRE,
    ROLE,
    ROWS,
    SEQUELS,
    SIGN,
    SIZE,
    SLOW,
    SQUARE,
    WEIGHED,
    Row,
    Store,
    View,
    as_low_sees,
    decay,
    is_link,
    warm,
)
from horocast.kernels.simd import lane

# How long each kind of list may get. A role's grows on while all its links are ongoing.
NEIGHBOURS, TARGETS, RELATIONS, PAIR_LINKS = 128, 256, 32, 8
LATEST_OF_NODE, LATEST_OF_RELATION, SEQUEL_LIMIT = 8, 32, 128
SEQUEL_STEPS = 3  # how many of a source's earlier targets an event follows
# The most that one event takes: these rows, each with a settled copy and two new lists.
MOST_ROWS = 2 * (18 + SEQUEL_STEPS)
MOST_ITEMS = MOST_ROWS * LONGEST_LIST
MOST_EVENTS = 2**31 - 1
# Weights past this count as absent, since one would outweigh all the others for good.
LARGEST_WEIGHT, SMALLEST_WEIGHT = 1e15, 1e-9


@inline
def has_room(store: Store) -> bool:
    totals = store.totals
    return (
        totals[ROWS] + MOST_ROWS <= len(store.rows)
        and totals[ITEMS] + MOST_ITEMS <= len(store.items)
        and 4 * (totals[INDEXED] + MOST_ROWS) <= 3 * len(store.slots)
    )


@inline
def size_of(weight: float) -> float:
    """Zero counts as size 1, so that a few do not swamp the others' mean."""
    return math.log(max(abs(weight), SMALLEST_WEIGHT)) if weight else 0.0


@inner
def weigh(store: Store, row: int, weight: float, events: int) -> None:
    if abs(weight) <= LARGEST_WEIGHT:
        sums, size = store.weights[row], size_of(weight)
        sums[WEIGHED] += events
        sums[SIGN] += events * np.sign(weight)
        sums[SIZE] += events * size
        sums[SQUARE] += events * size * size


@inner
def tally(store: Store, row: Row, time: float, events: Single) -> None:
    if not row.periods:
        row.last = time
    ahead = math.floor(time) - math.floor(row.last)
    if ahead > 0:
        row.periods = row.periods << ahead if ahead < 64 else 0
        if not is_link(row):
            age_list(store.items, row, ahead)
    row.periods |= 1 << max(-ahead, 0) if ahead > -64 else 0
    row.span = min(max(row.span + max(ahead, 0), -ahead), MOST_EVENTS)
    if time >= row.last:
        store_lanes(row.counts, 0, load(row.counts, 0) * decay(time - row.last) + events)
        row.last = time
    else:
        store_lanes(row.counts, 0, load(row.counts, 0) + decay(row.last - time) * events)


@inner
def _note(store: Store, row: Row, member: int, time: float, limit: int, count: Single) -> None:
    """Add to a member's own count, or with no `count` make it the latest. The last makes way."""
    items, unit = store.items, decay(np.floor(row.last) - time)
    at = locate(items, row, member)
    listed, share = at < row.start + row.size, count or f32(1)
    fast, slow, ever = share * lane(unit, FAST), share * lane(unit, SLOW), share
    if listed and count:
        fast, slow, ever = fast + items[at].fast, slow + items[at].slow, ever + items[at].ever
    place(items, row, at if listed else make_room(store, row, limit), member, fast, slow, ever)


@inner
def _note_sequels(store: Store, end: Row, target: int, time: float) -> None:
    for step in range(min(end.size, SEQUEL_STEPS)):
        earlier = store.items[end.start + step].id
        # Targets that come together go together, so the order reversed counts for half.
        for first, second, count in (
            (earlier, np.int32(target), 1.0),
            (np.int32(target), earlier, 0.5),
        ):
            sequels, share = (
                store.rows[claim(store, first, SEQUELS, 0)],
                f32(count * (1 - 0.2 * step)),
            )
            sequels.members = 1
            tally(store, sequels, time, share)
            _note(store, sequels, second, time, SEQUEL_LIMIT, share)


@inner
def warm_event(view: View, source: int, relation: int, target: int, depth: int) -> None:
    """`warm` the rows that an event will be scored by and added to."""
    warm(view, min(source, target), max(source, target), PAIR, min(depth, 1))
    warm(view, target, SEQUELS, 0, depth)
    for side in range(2):
        node = target if side else source
        for b, c in ((ROLE, 2 * relation + side), (NODE, 0), (REPERTOIRE, 0), (END, side)):
            warm(view, node, b, c, depth)


@inner
def add_event(
    store: Store,
    offer: Offer,
    source: int,
    relation: int,
    target: int,
    time: float,
    weight: float,
    events: int,
) -> None:
    rows, count = store.rows, f32(events)
    c = as_low_sees(source, 2 * relation, target)
    link, pair = claim_link(store, min(source, target), max(source, target), c)
    new_link, new_pair = rows[link].members == 0, rows[pair].members == 0
    store.totals[LINKS if new_link else REPEATS] += 1
    note_period(store, rows[link], time, events)
    rows[link].members = min(rows[link].members + events, MOST_EVENTS)
    tally(store, rows[link], time, count)
    weigh(store, link, weight, events)
    if pair != link:
        rows[pair].members += new_link
        tally(store, rows[pair], time, count)
        put(store, rows[pair], c, rows[link], PAIR_LINKS)

    for side in range(2):
        node, other = (target, source) if side else (source, target)
        directed = 2 * relation + side
        admit(offer, other, directed ^ 1, node)

        role = claim(store, node, ROLE, directed)
        own, new_role = rows[role], rows[role].members == 0
        own.members += new_link
        tally(store, own, time, count)
        weigh(store, role, weight, events)
        # Within a source's first period, even a stream that repeats itself has had no time to.
        if own.span:
            offer.standings[directed, STRANGER if new_pair else MET if new_link else LINKED] += 1
        ongoing = own.size and store.items[own.start + own.size - 1].fast >= ONGOING
        put(store, own, other, rows[link], LONGEST_LIST if ongoing else NEIGHBOURS)

        whole = rows[claim(store, node, NODE, 0)]
        whole.members += new_pair and not (side and source == target)
        tally(store, whole, time, count)
        put(store, whole, other, rows[pair], NEIGHBOURS)

        repertoire = rows[claim(store, node, REPERTOIRE, 0)]
        repertoire.members += new_role
        tally(store, repertoire, time, f32(new_link and not side))
        put(store, repertoire, directed, own, RELATIONS)

        end = rows[claim(store, node, END, side)]
        end.members += new_link
        tally(store, end, time, count)
        if not side:
            _note_sequels(store, end, target, time)
        _note(store, end, other, time, LATEST_OF_NODE, f32(0))

        reaching = claim(store, -1, RELATION, directed ^ 1)
        rows[reaching].members += new_role
        tally(store, rows[reaching], time, count)
        weigh(store, reaching, weight, events)
        put(store, rows[reaching], node, own, TARGETS)

        latest = rows[claim(store, -1, LATEST, directed ^ 1)]
        latest.members += new_role
        tally(store, latest, time, count)
        _note(store, latest, node, time, LATEST_OF_RELATION, f32(0))
