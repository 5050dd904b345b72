"""Each query's candidates, by short weighted walks over the history. The work is bounded."""

from typing import Annotated, Any

import numba
import numpy as np

from horocast.forecaster.model import Floats, Ids, Longs
from horocast.forecaster.tallies import (
    DECAY,
    NODE,
    RELATION,
    ROLE,
    TYPE,
    FlagMatrix,
    Rows,
    age,
    far_node,
    find,
    following,
    inner,
    keep_best,
    kernel,
    scramble,
    strength,
)

SCAN = 160  # items read from the front of a list
BRANCH = 24  # of which a walk follows the strongest
VIA = 8  # nodes that a path goes through
MAX_ONGOING = 2048  # links of the last period that are sure of a place
POOL = 8192
MEMO_LINES = 1 << 14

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
    PATHS,
) = range(10)
# Along each path: a walk's probability by recent counts, by all counts, and the number of walks.
FAST, SLOW, WALKS, MEASURES = range(4)
# How the paths are mixed to choose the shortlist.
MIXTURE = np.array([1.0, 0.6, 0.03, 0.1, 0.1, 0.02, 0.05, 0.05, 0.05], np.float32)

CANDIDATE = np.dtype(
    [
        ("node", np.int32),
        ("place", np.int32),
        ("prior", np.float32),
        ("paths", np.float32, PATHS * MEASURES),
    ]
)
STEPS = np.dtype(
    [
        ("owner", np.int64),
        ("size", np.int64),
        ("nodes", np.int32, BRANCH),
        ("strengths", np.float32, BRANCH),
        ("shares", np.float32, 2 * BRANCH),  # FAST and SLOW
    ]
)
Pool = Annotated[Any, numba.from_dtype(CANDIDATE)[::1]]
Memo = Annotated[Any, numba.from_dtype(STEPS)[::1]]


class Workspace:
    """One thread's scratch. The pool's entry 0 stays empty, and `places[-1]` is its size."""

    def __init__(self) -> None:
        self.pool = np.zeros(POOL, CANDIDATE)
        self.places = np.zeros(2 * POOL + 1, np.int32)
        self.memo = np.zeros(MEMO_LINES, STEPS)
        self.values, self.order = np.zeros(POOL, np.float32), np.zeros(POOL, np.int32)


@kernel
def _measure(rows: Rows, row: int, now: int, measure: int) -> float:
    elapsed, counts = age(rows, row, now), rows[row].counts
    scale = 1 if measure == FAST else 4
    recent = counts[scale] * DECAY[elapsed, scale]
    return recent + np.float32(0.15) * counts[scale + 1] * DECAY[elapsed, scale + 1]  # type: ignore[no-any-return]


@inner
def strongest(rows: Rows, memo: Memo, version: int, now: int, owner: int) -> int:
    """The memo's line for a row's strongest items, each with its share of the row's counts."""
    line = scramble(owner) & MEMO_LINES - 1
    steps = memo[line]
    if steps.owner != version << 30 | owner:
        size, item = 0, np.int64(rows[owner].head)
        for _ in range(min(SCAN, rows[owner].members)):
            value = strength(rows, item >> 2, now)
            size = keep_best(steps.strengths[:], steps.nodes[:], size, BRANCH, value, item)
            item = following(rows, item)
        for measure in range(2):
            total = _measure(rows, owner, now, measure) + np.float32(0.2)
            for k in range(size):
                steps.shares[2 * k + measure] = (
                    _measure(rows, steps.nodes[k] >> 2, now, measure) / total
                )
        for k in range(size):
            steps.nodes[k] = far_node(rows, steps.nodes[k])
        steps.owner, steps.size = version << 30 | owner, size
    result: int = line
    return result


@inner
def locate(pool: Pool, places: Ids, node: int) -> int:
    """Where in `places` a node's pool entry is, or would go."""
    at = (node * 40503 ^ node >> 14) & 2 * POOL - 1
    while places[at] and pool[places[at]].node != node:
        at = (at + 1) & 2 * POOL - 1
    return at


@kernel
def _reach(pool: Pool, places: Ids, node: int, path: int, fast: float, slow: float) -> None:
    at = locate(pool, places, node)
    if not places[at]:
        if places[-1] == POOL - 1:
            return
        places[-1] += 1
        places[at] = places[-1]
        pool[places[at]] = pool[0]
        pool[places[at]].node, pool[places[at]].place = node, at
    candidate = pool[places[at]]
    candidate.paths[MEASURES * path + FAST] += fast
    candidate.paths[MEASURES * path + SLOW] += slow
    candidate.paths[MEASURES * path + WALKS] += 1
    candidate.prior += MIXTURE[path] * (fast + slow)


@kernel
def _read(rows: Rows, pool: Pool, places: Ids, now: int, owner: int, path: int, limit: int) -> None:
    """Reach the nodes at the front of a row's list."""
    fast = 1 / (_measure(rows, owner, now, FAST) + np.float32(0.2))
    slow = 1 / (_measure(rows, owner, now, SLOW) + np.float32(0.2))
    item = np.int64(rows[owner].head)
    for _ in range(min(limit, rows[owner].members)):
        recent, ever = _measure(rows, item >> 2, now, FAST), _measure(rows, item >> 2, now, SLOW)
        _reach(pool, places, far_node(rows, item), path, fast * recent, slow * ever)
        item = following(rows, item)


@kernel
def _spread(
    rows: Rows,
    pool: Pool,
    places: Ids,
    memo: Memo,
    version: int,
    now: int,
    owner: int,
    path: int,
    fast: float,
    slow: float,
) -> None:
    if owner:
        steps = memo[strongest(rows, memo, version, now, owner)]
        for k in range(steps.size):
            recent, ever = steps.shares[2 * k + FAST], steps.shares[2 * k + SLOW]
            _reach(pool, places, steps.nodes[k], path, fast * recent, slow * ever)


@kernel
def count_ongoing(rows: Rows, roles: Ids, latest: int, out: Ids) -> None:
    """How many of each role's links happened in the last period. Lasting facts make many."""
    for i in range(len(roles)):
        out[i], item = 0, np.int64(rows[roles[i]].head)
        while item and rows[item >> 2].last >= latest and out[i] < MAX_ONGOING:
            out[i] += 1
            item = following(rows, item)


@inner
def gather(
    rows: Rows,
    index: Longs,
    types: Ids,
    allowed: FlagMatrix,
    pool: Pool,
    places: Ids,
    memo: Memo,
    values: Floats,
    order: Ids,
    version: int,
    now: int,
    node: int,
    directed: int,
    ongoing: int,
    depth: int,
) -> int:
    """Fill the pool, put its best `depth` entries in `order`, and return how many there are.

    A greater depth only adds to the end.
    """
    for entry in range(1, places[-1] + 1):
        places[pool[entry].place] = 0
    places[-1] = 0
    relation = find(rows, index, RELATION, directed, 0)
    _read(rows, pool, places, now, find(rows, index, ROLE, node, directed), OWN, ongoing + SCAN)
    _read(rows, pool, places, now, find(rows, index, NODE, node, 0), NEIGHBOUR, SCAN)
    _spread(rows, pool, places, memo, version, now, relation, POPULAR, 1, 1)
    for first, paths in (
        (NEIGHBOUR, (TWO_HOPS, TARGETS_NEIGHBOUR)),
        (OWN, (TARGETS_NEIGHBOUR, PEERS_NEIGHBOUR)),
        (TWO_HOPS, (PEERS_NEIGHBOUR, PATHS)),
    ):
        size, at = 0, MEASURES * first
        for entry in range(1, places[-1] + 1):
            value = pool[entry].paths[at + FAST] + pool[entry].paths[at + SLOW]
            if value > 0 and pool[entry].node != node:
                size = keep_best(values, order, size, VIA, value, entry)
        for k in range(size):
            via = pool[order[k]]
            fast, slow = via.paths[at + FAST], via.paths[at + SLOW]
            # A group's paths end in any relation, in r, and in r's inverse.
            for path in range(paths[0], paths[1]):
                kind, key = (
                    (NODE, 0) if path == paths[0] else (ROLE, directed ^ path - paths[0] - 1)
                )
                owner = find(rows, index, kind, via.node, key)
                _spread(rows, pool, places, memo, version, now, owner, path, fast, slow)

    size = seen = 0
    # Where the walks found too few, add the relation's latest targets, and then any of their types.
    for filler in range(-2, allowed.shape[1]):
        if filler == -1 or (filler >= 0 and allowed[directed, filler]):
            owner = relation if filler < 0 else find(rows, index, TYPE, filler, 0)
            item = np.int64(rows[owner].head)
            while item and size + places[-1] - seen < depth and places[-1] < POOL - 1:
                other = far_node(rows, item)
                if not places[locate(pool, places, other)]:
                    _reach(pool, places, other, POPULAR, 0, 0)
                item = following(rows, item)
        for entry in range(seen + 1, places[-1] + 1):
            if allowed[directed, types[pool[entry].node]]:
                value = pool[entry].prior + (4 if entry <= ongoing else 0)
                size = keep_best(values, order, size, depth, value, entry)
        seen = places[-1]
    return size
