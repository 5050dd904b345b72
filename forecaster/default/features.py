"""What the history says about each shortlisted candidate, as log1p of counts and shares."""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.catalogue import Catalogue
from horocast.forecaster.default.shortlist import (
    FAST,
    MEASURES,
    NEIGHBOUR,
    OWN,
    PATHS,
    SLOW,
    TWO_HOPS,
    WALKS,
    Memo,
    Pool,
    Workspace,
    count_ongoing,
    gather,
    locate,
    strongest,
)
from horocast.forecaster.history import History
from horocast.forecaster.lookups import DESCRIPTION, describe
from horocast.forecaster.model import Floats, Ids, Longs
from horocast.forecaster.tallies import (
    DECAY,
    FIELD,
    LINK,
    NODE,
    PAIR,
    RELATION,
    ROLE,
    FlagMatrix,
    FloatMatrix,
    IdMatrix,
    Rows,
    age,
    find,
    following,
    kernel,
)

# Shortlists are padded to whole tiles, so that long and short ones share a dense tensor.
TILE = 32
PAIR_LINKS = 8  # the latest links between the two nodes that the network reads
BACK_STEPS = 8

# Columns, for a query (s, r) and a candidate o. First come the descriptions of (s r o), (s o),
# (r o) and o.
REVERSE = 4 * DESCRIPTION  # (o r s), at three scales
MIRROR = REVERSE + 3  # (o r), likewise
OUTGOING = MIRROR + 3  # the pair's events in the query's direction, likewise
WALKED = OUTGOING + 3  # the shortlist's paths
BACK = WALKED + PATHS * MEASURES  # walks from o that meet those from s
LAGS = BACK + 5  # whether the link happened 2 and 3 periods ago
PRIOR, PLACE, SELF, FEATURES = range(LAGS + 2, LAGS + 6)
# The descriptions of (s r), (r s), s and r.
QUERY_FEATURES = 4 * DESCRIPTION
SHARE = np.float32(1000)


class Shortlists(NamedTuple):
    nodes: Ids  # [queries]
    directed: Ids  # [queries]
    context: Floats  # [queries, QUERY_FEATURES]
    tile_starts: Longs  # [queries + 1]
    candidates: Ids  # [tiles * TILE]; -1 pads
    features: Floats  # [tiles * TILE, FEATURES]
    pair_links: Ids  # [links, 2]: the candidate's line, and the link's directed relation
    pair_counts: Floats  # [links, 3]
    tail: Ids  # [queries, depth]: the runners-up; -1 pads


def shortlists(
    history: History,
    catalogue: Catalogue,
    space: Workspace,
    nodes: Ids,
    directed: Ids,
    width: int,
    depth: int,
) -> Shortlists:
    """`width` candidates a query, or more where it has ongoing links, and runners-up to `depth`."""
    ongoing = np.empty(len(nodes), np.int32)
    count_ongoing(history.rows, history.find(ROLE, nodes, directed), history.latest, ongoing)
    widths = np.minimum(np.maximum(ongoing + width // 2, width), catalogue.choices(directed))
    starts = np.append(0, np.cumsum(np.maximum(-(-widths // TILE), 1)))
    lines, tail = starts[-1] * TILE, (len(nodes), depth if depth > widths.min() else 0)
    out = Shortlists(
        nodes,
        directed,
        np.empty((len(nodes), QUERY_FEATURES), np.float32),
        starts,
        np.full(lines, -1, np.int32),
        np.empty((lines, FEATURES), np.float32),
        np.empty((lines * PAIR_LINKS, 2), np.int32),
        np.empty((lines * PAIR_LINKS, 3), np.float32),
        np.full(tail, -1, np.int32),
    )
    links = fill(
        *history.store,
        catalogue.types,
        catalogue.allowed,
        space.pool,
        space.places,
        space.memo,
        space.values,
        space.order,
        history.version,
        history.now,
        ongoing,
        *out,
    )
    out = out._replace(pair_links=out.pair_links[:links], pair_counts=out.pair_counts[:links])
    for values in (out.context, out.features, out.pair_counts):
        values += 1  # numpy's log is vectorised on more CPUs than its log1p
        np.log(values, out=values)
    return out


@kernel
def _brief(rows: Rows, row: int, now: int, out: FloatMatrix, line: int, at: int) -> None:
    """A row's counts at three scales."""
    elapsed = age(rows, row, now)
    for k in range(3):
        scale = 2 * k
        out[line, at + k] = np.float32(16) * rows[row].counts[scale] * DECAY[elapsed, scale]


@kernel
def _walk_back(
    rows: Rows,
    pool: Pool,
    places: Ids,
    memo: Memo,
    version: int,
    now: int,
    node: int,
    owner: int,
    out: FloatMatrix,
    line: int,
) -> None:
    """Walks from s lose a hub's minor neighbours. One step back from the candidate finds them."""
    steps = memo[strongest(rows, memo, version, now, owner)]
    fast = slow = own = far = common = np.float32(0)
    for k in range(min(steps.size, BACK_STEPS)):
        if steps.nodes[k] != node:
            paths = pool[places[locate(pool, places, steps.nodes[k])]].paths
            share = steps.shares[2 * k + SLOW]
            fast += steps.shares[2 * k + FAST] * paths[MEASURES * NEIGHBOUR + FAST]
            slow += share * paths[MEASURES * NEIGHBOUR + SLOW]
            own += share * paths[MEASURES * OWN + SLOW]
            far += share * paths[MEASURES * TWO_HOPS + SLOW]
            common += share * paths[MEASURES * NEIGHBOUR + WALKS]
    for k, value in enumerate((fast, slow, own, far)):
        out[line, BACK + k] = SHARE * value
    out[line, BACK + 4] = 16 * common


@kernel
def fill(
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
    ongoing: Ids,
    nodes: Ids,
    relations: Ids,
    context: FloatMatrix,
    tile_starts: Longs,
    candidates: Ids,
    out: FloatMatrix,
    pair_links: IdMatrix,
    pair_counts: FloatMatrix,
    tail: IdMatrix,
) -> int:
    links = 0
    for i in range(len(nodes)):
        node, directed = np.int64(nodes[i]), np.int64(relations[i])
        keys = (
            (ROLE, node, directed),
            (ROLE, node, directed ^ 1),
            (NODE, node, 0),
            (RELATION, directed, 0),
        )
        for k in range(4):
            kind, a, b = keys[k]
            describe(rows, find(rows, index, kind, a, b), now, context, i, k * DESCRIPTION)
        start, width = tile_starts[i] * TILE, (tile_starts[i + 1] - tile_starts[i]) * TILE
        size = gather(
            rows,
            index,
            types,
            allowed,
            pool,
            places,
            memo,
            values,
            order,
            version,
            now,
            node,
            directed,
            ongoing[i],
            max(width, tail.shape[1]),
        )
        for k in range(width, size):
            tail[i, k - width] = pool[order[k]].node
        for line in range(start + size, start + width):
            for column in range(FEATURES):
                out[line, column] = 0
        for k in range(min(size, width)):
            line, candidate = start + k, pool[order[k]]
            other = candidates[line] = candidate.node
            side = np.int64(node > other)
            pair = find(rows, index, PAIR, min(node, other), max(node, other))
            link = find(rows, index, LINK, pair, directed ^ side) if pair else 0
            reverse = find(rows, index, LINK, pair, directed ^ side ^ 1) if pair else 0
            if node == other:
                link = reverse = max(link, reverse)
            owner = find(rows, index, NODE, other, 0)
            role = find(rows, index, ROLE, other, directed ^ 1)
            for n, row in enumerate((link, pair, role, owner)):
                describe(rows, row, now, out, line, n * DESCRIPTION)
            _brief(rows, reverse, now, out, line, REVERSE)
            _brief(rows, find(rows, index, ROLE, other, directed), now, out, line, MIRROR)
            for n in range(3):
                out[line, OUTGOING + n] = 0
            item = np.int64(rows[pair].head)
            for _ in range(min(PAIR_LINKS, rows[pair].members)):
                earlier = rows[item >> 2].key & FIELD ^ side
                pair_links[links, 0], pair_links[links, 1] = line, earlier
                _brief(rows, item >> 2, now, pair_counts, links, 0)
                if not (earlier ^ directed) & 1:
                    for n in range(3):
                        out[line, OUTGOING + n] += pair_counts[links, n]
                links += 1
                item = following(rows, item)
            for n in range(PATHS * MEASURES):
                out[line, WALKED + n] = candidate.paths[n] * (2 if n % MEASURES == WALKS else SHARE)
            _walk_back(rows, pool, places, memo, version, now, node, owner, out, line)
            elapsed = age(rows, link, now)
            for lag in range(1, 3):
                out[line, LAGS + lag - 1] = (
                    8 * (rows[link].periods >> lag - elapsed & 1) if elapsed <= lag else 0
                )
            out[line, PRIOR] = 4 * SHARE * candidate.prior
            out[line, PLACE] = k
            out[line, SELF] = 32 * (node == other)
    return links
