"""Each query's candidates, by short weighted walks over the history. The work is bounded.

A walk's chance is the product of each step's share of its list's counts. Each relation learns
what each path earns, and the sum over the paths orders the pool.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from horocast.forecaster.arrays import Ids, Longs
from horocast.forecaster.compiled import (
    FloatMatrix,
    Single,
    f32,
    inline,
    inner,
    record,
    stack_array,
)
from horocast.forecaster.history.adding import LATEST_OF_NODE, LATEST_OF_RELATION, NEIGHBOURS
from horocast.forecaster.history.catalogue import LINKED, MET, STRANGER
from horocast.forecaster.history.rows import (
    DEPTHS,
    END,
    EVER,
    FAST,
    LATEST,
    NODE,
    RELATION,
    ROLE,
    SEQUELS,
    SLOW,
    Row,
    View,
    counts_at,
    decay,
    find,
    find_pair,
    link_of,
    warm,
)
from horocast.kernels.simd import lane

BRANCH = 24  # items of a list that a walk follows
SEQUEL_BRANCH = 48
VIA = 8  # nodes that a path goes through
LEAST_CHANCE = 1e-4  # of a walk that goes on to a later item of a list
POOL, PLACES = 4608, 8192

# Paths from the query's node s, for its relation r. A plain arrow is any relation.
(
    OWN,  # s -r-> o
    NEIGHBOUR,  # s -> o
    POPULAR,  # anyone -r-> o
    TWO_HOPS,  # s -> m -> o
    NEIGHBOURS_TARGET,  # s -> m -r-> o
    NEIGHBOURS_SOURCE,  # s -> m <-r- o
    TARGETS_NEIGHBOUR,  # s -r-> m -> o
    PEERS_NEIGHBOUR,  # s -> m -> p -> o
    PEERS_TARGET,  # s -> m -> p -r-> o
    LATEST_OWN,  # s -> o, of s's latest events in r's direction
    LATEST_BACK,  # s <- o, likewise
    LATEST_TARGET,  # anyone -r-> o, of r's latest events
    LATEST_SOURCE,  # anyone <-r- o, likewise
    SEQUEL,  # sources went to o just after s's last target, or just before
    EARLIER_SEQUEL,  # the same for its other latest targets
    PATHS,
) = range(16)
# Each path is measured twice: by recent counts, and by all of them.
MEASURES = 2 * PATHS

ENTRY = np.dtype(
    [
        *[("node", np.int32), ("place", np.int16), ("line", np.int16)],
        *[("standing", np.int32), ("score", "f4")],
        ("reached", "f4", 6),  # both measures of the paths that others continue
    ]
)
BY_OWN, BY_NEIGHBOUR, BY_TWO_HOPS = 0, 2, 4  # positions in `reached`
STEP = np.dtype([("entry", np.int16), ("path", np.int16), ("fast", "f4"), ("slow", "f4")])
ENTRIES, STEPS = range(2)  # positions in `sizes`
_chosen, _values = stack_array(np.int32, VIA), stack_array(np.float32, VIA)


class Pool(NamedTuple):
    """The nodes that one query's walks reached. Entry 0 stays empty, and stands for the others."""

    entries: Annotated[Any, record(ENTRY)[::1]]
    places: Annotated[Any, record(np.dtype(np.int16))[::1]]  # a hash table of the entries
    steps: Annotated[Any, record(STEP)[::1]]  # the last of each walk
    sizes: Longs
    order: Ids  # the entries that may be offered, best first

    @classmethod
    def empty(cls) -> "Pool":
        tables = np.zeros(POOL, ENTRY), np.zeros(PLACES, np.int16), np.zeros(POOL, STEP)
        return cls(*tables, np.zeros(2, np.int64), np.zeros(POOL, np.int32))


@inline
def place_of(pool: Pool, node: int) -> int:
    at = (node * 40503 ^ node >> 13) & PLACES - 1
    while pool.places[at] and pool.entries[np.uint16(pool.places[at])].node != node:
        at = (at + 1) & PLACES - 1
    return at


@inline
def enter(pool: Pool, node: int, standing: int) -> int:
    at = place_of(pool, node)
    if not pool.places[at]:
        pool.sizes[ENTRIES] += 1
        pool.places[at] = number = np.uint16(pool.sizes[ENTRIES])
        entry = pool.entries[number]
        entry.node, entry.place, entry.line, entry.standing, entry.score = node, at, -1, standing, 0
        for k in range(6):
            entry.reached[k] = 0
    return pool.places[at]


@inline
def _reach(pool: Pool, node: int, path: int, fast: Single, slow: Single) -> None:
    number = enter(pool, node, min(path, STRANGER))
    step = pool.steps[np.uint64(pool.sizes[STEPS])]
    step.entry, step.path, step.fast, step.slow = number, path, fast, slow
    pool.sizes[STEPS] += 1
    if path <= NEIGHBOUR or path == TWO_HOPS:
        reached, at = pool.entries[np.uint64(number)].reached, np.uint64(min(2 * path, BY_TWO_HOPS))
        reached[at] += fast
        reached[at + np.uint64(1)] += slow


@inner
def share_factors(row: Row, now: float) -> tuple[Single, Single, Single, Single]:
    """What turns an item's counts into its two shares of the row's: of fast, slow; slow, ever."""
    counts, kept = counts_at(row, now), decay(now - np.floor(row.last))
    recent = 1 / (lane(counts, FAST) + f32(0.04) * lane(counts, SLOW) + f32(0.2))
    whole = 1 / (f32(0.7) * lane(counts, SLOW) + f32(0.45) * lane(counts, EVER) + f32(0.2))
    slow = lane(kept, SLOW)
    return lane(kept, FAST) * recent, 0.04 * slow * recent, 0.7 * slow * whole, 0.45 * whole


@inner
def _spread(
    view: View, pool: Pool, owner: int, limit: int, path: int, fast: Single, slow: Single
) -> None:
    """Step to the strongest of a row's list."""
    row = view.rows[owner]
    if row.size:
        a, b, c, d = share_factors(row, view.now)
        a, b, c, d = f32(a * fast), f32(b * fast), f32(c * slow), f32(d * slow)
        for at in range(np.uint64(row.start), np.uint64(row.start + min(row.size, limit))):
            item = view.items[at]
            recent, ever = a * item.fast + b * item.slow, c * item.slow + d * item.ever
            if recent + ever < LEAST_CHANCE and path > POPULAR:
                break
            _reach(pool, item.id, path, recent, ever)


@inner
def _list_latest(view: View, pool: Pool, owner: int, limit: int, path: int) -> None:
    row = view.rows[owner]
    for k in range(min(row.size, limit)):
        _reach(
            pool, view.items[row.start + k].id, path, f32(0.5 / (k + 1) ** 2), f32(0.5 / (k + 4))
        )


@inner
def _continue(
    view: View, pool: Pool, node: int, directed: int, by: int, path: int, ends: int
) -> None:
    """From the likeliest nodes of one path, step by any relation, by r, and by r's inverse."""
    chosen, values, size = _chosen(), _values(), 0
    for number in range(1, pool.sizes[ENTRIES] + 1):
        entry = pool.entries[number]
        value = entry.reached[by] + entry.reached[by + 1]
        if value > (values[VIA - 1] if size == VIA else 0) and entry.node != node:
            at, size = min(size, VIA - 1), min(size + 1, VIA)
            while at and values[at - 1] < value:
                values[at], chosen[at] = values[at - 1], chosen[at - 1]
                at -= 1
            values[at], chosen[at] = value, number
    for depth in range(DEPTHS + 1):
        for k in range(size):
            via = pool.entries[chosen[k]]
            for end in range(ends):
                b, c = (ROLE, directed ^ end - 1) if end else (NODE, 0)
                if depth < DEPTHS:
                    warm(view, via.node, b, c, depth)
                else:
                    fast, slow = via.reached[by], via.reached[by + 1]
                    _spread(view, pool, find(view, via.node, b, c), BRANCH, path + end, fast, slow)


@inner
def _follow_sequels(view: View, pool: Pool, latest: Row) -> None:
    for depth in range(DEPTHS + 1):
        for k in range(latest.size):
            target, share = view.items[latest.start + k].id, f32(1 / (k + 2) if k else 1)
            if depth < DEPTHS:
                warm(view, target, SEQUELS, 0, depth)
            else:
                path = EARLIER_SEQUEL if k else SEQUEL
                _spread(
                    view, pool, find(view, target, SEQUELS, 0), SEQUEL_BRANCH, path, share, share
                )


@inner
def _check_standings(view: View, pool: Pool, node: int, directed: int) -> None:
    """Lists hold only a busy node's strongest links, so look the others up."""
    for number in range(1, pool.sizes[ENTRIES] + 1):
        entry = pool.entries[number]
        pair = 0 if entry.standing == LINKED else find_pair(view, node, entry.node)
        if pair:
            entry.standing = LINKED if link_of(view, pair, node, directed, entry.node) else MET


@inner
def walk(
    view: View,
    pool: Pool,
    node: int,
    directed: int,
    own_links: int,
    popular: int,
    earnings: FloatMatrix,
) -> None:
    """Fill the pool, from so many of the node's own links and of the relation's targets.

    `earnings` is [standing, measure].
    """
    entries, one, side = pool.entries, f32(1), directed & 1
    for number in range(1, pool.sizes[ENTRIES] + 1):
        pool.places[entries[number].place] = 0
    pool.sizes[ENTRIES] = pool.sizes[STEPS] = 0
    role, whole = find(view, node, ROLE, directed), find(view, node, NODE, 0)
    latest = find(view, node, END, side)
    _spread(view, pool, role, own_links, OWN, one, one)
    _spread(view, pool, whole, NEIGHBOURS, NEIGHBOUR, one, one)
    _spread(view, pool, find(view, -1, RELATION, directed), popular, POPULAR, one, one)
    _continue(view, pool, node, directed, BY_NEIGHBOUR, TWO_HOPS, 3)
    _continue(view, pool, node, directed, BY_OWN, TARGETS_NEIGHBOUR, 1)
    _continue(view, pool, node, directed, BY_TWO_HOPS, PEERS_NEIGHBOUR, 2)
    _list_latest(view, pool, latest, LATEST_OF_NODE, LATEST_OWN)
    _list_latest(view, pool, find(view, node, END, side ^ 1), LATEST_OF_NODE, LATEST_BACK)
    for back in range(2):
        owner = find(view, -1, LATEST, directed ^ back)
        _list_latest(view, pool, owner, LATEST_OF_RELATION, LATEST_TARGET + back)
    _follow_sequels(view, pool, view.rows[0 if side else latest])
    if view.rows[whole].members > view.rows[whole].size:
        _check_standings(view, pool, node, directed)
    for k in range(pool.sizes[STEPS]):
        step = pool.steps[k]
        entry, at = entries[np.uint16(step.entry)], np.uint64(2 * step.path)
        earns = earnings[np.uint32(entry.standing)]
        entry.score += earns[at] * step.fast + earns[at + np.uint64(1)] * step.slow
