"""What the history says about a query and about each of its shortlisted candidates."""

import math

import numpy as np

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import LANES, FloatMatrix, f32, inner, load, stack_array, store
from horocast.forecaster.dense import fill
from horocast.forecaster.history import rows
from horocast.forecaster.history.catalogue import STRANGER
from horocast.forecaster.history.describing import (
    COUNT,
    DESCRIPTION,
    compress,
    count,
    describe,
    describe_pair,
    describe_weights,
    freshness,
    lags,
)
from horocast.forecaster.history.periods import period_of
from horocast.forecaster.history.rows import (
    EVER,
    FAST,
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
from horocast.forecaster.ranker import layout as at
from horocast.forecaster.ranker.layout import Scratch
from horocast.forecaster.ranker.paths import (
    BY_NEIGHBOUR,
    BY_OWN,
    BY_TWO_HOPS,
    STEPS,
    Pool,
    place_of,
    share_factors,
)
from horocast.kernels.simd import exp2, lane, total

SHARE = 1000
BACK_STEPS = 8
# How the paths are mixed before anything is learned, and in the feature EVEN.
MIXTURE = np.array([1, 0.6, 0.03, 0.1, 0.1, 0.02, 0.05, 0.05, 0.05, 0, 0, 0, 0, 0, 0], np.float32)
_times = stack_array(np.float32, 3 * LANES)


@inner
def describe_query(view: View, scratch: Scratch, node: int, directed: int) -> None:
    out, role, relation = (
        scratch.query,
        find(view, node, rows.ROLE, directed),
        find(view, -1, rows.RELATION, directed),
    )
    reverse = find(view, node, rows.ROLE, directed ^ 1)
    described = (
        role,
        reverse,
        find(view, node, rows.NODE, 0),
        relation,
        find(view, node, rows.REPERTOIRE, 0),
    )
    for k in range(len(described)):
        describe(view.rows[described[k]], view.now, view.period, out, k * DESCRIPTION)
    compress(out, at.ASKER_WEIGHTS)
    for k in range(at.ASKER_WEIGHTS):
        out[k] -= 1
    store(out, at.ASKER_WEIGHTS, 0)
    if len(view.weights) > 1:
        describe_weights(view, role, relation, out, at.ASKER_WEIGHTS)
        describe_weights(view, reverse, relation, out, at.ASKER_WEIGHTS + 2)


@inner
def _walk_back(view: View, pool: Pool, node: int, candidate: Row, out: Floats) -> None:
    """Walks from s lose a hub's minor neighbours. One step back from the candidate finds them."""
    a, b, c, d = share_factors(candidate, view.now)
    fast = slow = own = far = common = f32(0)
    for k in range(candidate.start, candidate.start + min(candidate.size, BACK_STEPS)):
        item = view.items[k]
        if item.id != node:
            reached = pool.entries[np.uint16(pool.places[place_of(pool, item.id)])].reached
            share = f32(c * item.slow + d * item.ever)
            fast += f32(a * item.fast + b * item.slow) * reached[BY_NEIGHBOUR]
            slow += share * reached[BY_NEIGHBOUR + 1]
            own += share * reached[BY_OWN + 1]
            far += share * reached[BY_TWO_HOPS + 1]
            common += share * f32(reached[BY_NEIGHBOUR + 1] > 0)
    out[0], out[1], out[2], out[3] = SHARE * fast, SHARE * slow, SHARE * own, SHARE * far
    out[4] = COUNT * common


@inner
def _list_links(
    view: View, scratch: Scratch, line: int, pair: Row, flip: int, directed: int
) -> None:
    """The pair's strongest links, with their relations as the query's node sees them."""
    counts, relations, out = (
        scratch.link_counts[line],
        scratch.link_relations[line],
        scratch.x[line],
    )
    alone = pair.c != rows.PAIR
    kept = (counts_at(pair, view.now) if alone else decay(view.now - math.floor(pair.last))) * COUNT
    scratch.links[line] = size = 1 if alone else pair.size
    for k in range(size):
        relation, fast, slow, ever = np.int32(pair.c), f32(1), f32(1), f32(1)
        if not alone:
            item = view.items[pair.start + k]
            relation, fast, slow, ever = item.id, item.fast, item.slow, item.ever
        relations[k], first = relation ^ flip, k * LANES
        store(counts, first, 0)
        counts[first], counts[first + 1] = fast * lane(kept, FAST), slow * lane(kept, SLOW)
        counts[first + 2] = ever * lane(kept, EVER)
        for n in range(0 if (relations[k] ^ directed) & 1 else 3):
            out[at.OUTGOING + n] += counts[first + n]
    compress(counts, size * LANES)


@inner
def _sum_paths(pool: Pool, x: FloatMatrix) -> None:
    for k in range(pool.sizes[STEPS]):
        step = pool.steps[k]
        line = pool.entries[np.uint16(step.entry)].line
        if line >= 0:
            out, first = x[line], at.WALKED + 3 * step.path
            out[first] += SHARE * step.fast
            out[first + 1] += SHARE * step.slow
            out[first + 2] += 2
            out[at.EVEN] += 4 * SHARE * MIXTURE[step.path] * (step.fast + step.slow)


@inner
def _warm_candidates(view: View, pool: Pool, node: int, directed: int, size: int) -> None:
    for depth in range(rows.DEPTHS):
        for line in range(size):
            entry = pool.entries[pool.order[line]]
            warm(view, entry.node, rows.NODE, 0, depth)
            for side in range(2 if depth < 2 else 0):
                warm(view, entry.node, rows.ROLE, directed ^ side, depth)
            if entry.standing != STRANGER:
                warm(view, min(node, entry.node), max(node, entry.node), rows.PAIR, depth)


@inner
def _describe_timing(view: View, link: Row, out: Floats) -> None:
    """How near now is to the link's earlier events, in the day and in the week."""
    times, previous = _times(), link.last
    for k in range(LANES):
        item = view.items[link.start + min(k, max(link.size - 1, 0))]
        time = period_of(link, item) + item.fast if k and k < link.size else link.last
        previous = time if k == 1 else previous
        days = (view.now - time) / view.day
        times[k], times[LANES + k] = days - np.rint(days), days / 7 - np.rint(days / 7)
        times[2 * LANES + k] = k < max(link.size, 1) and days > 0.5
    hours, days, earlier = 24 * load(times, 0), 7 * load(times, LANES), load(times, 2 * LANES)
    near, nearby = exp2(hours * hours * -1.5) * earlier, exp2(hours * hours * -0.15) * earlier
    weekly, count = exp2(days * days * -4) * earlier, total(earlier)
    sums = total(near), total(nearby), total(weekly), total(weekly * nearby)
    for k in range(len(sums)):
        out[at.CYCLE + 2 * k], out[at.CYCLE + 2 * k + 1] = (
            8 * sums[k],
            32 * (sums[k] + 0.2) / (count + 1),
        )
    out[at.GAP] = 8 * (view.now - link.last) / (link.last - previous) if previous < link.last else 0


@inner
def describe_candidates(
    view: View, pool: Pool, scratch: Scratch, node: int, directed: int, size: int
) -> None:
    """Fill the columns that nothing learned goes into, before `compress`."""
    table, now, period = view.rows, view.now, view.period
    relation = find(view, -1, rows.RELATION, directed)
    _warm_candidates(view, pool, node, directed, size)
    for line in range(size):
        entry, out = pool.entries[pool.order[line]], scratch.x[line]
        other, whole = entry.node, find(view, entry.node, rows.NODE, 0)
        role, mirror = (
            find(view, other, rows.ROLE, directed ^ 1),
            find(view, other, rows.ROLE, directed),
        )
        fill(out, 0.0)
        scratch.links[line] = link = reverse = 0
        # One that no walk reached has not had its standing checked.
        pair = find_pair(view, node, other) if entry.standing != STRANGER or not entry.score else 0
        if pair:
            link = link_of(view, pair, node, directed, other)
            reverse = link_of(view, pair, node, directed ^ 1, other)
            describe(table[link], now, period, out, at.LINK)
            describe_pair(table[pair], now, period, out, at.PAIR)
            count(table[reverse], now, out, at.REVERSE)
            _list_links(view, scratch, line, table[pair], node > other, directed)
            if link:
                _describe_timing(view, table[link], out)
            before = lags(table[link], period)
            out[at.LAGS], out[at.LAGS + 1] = 8 * (before >> 1 & 1), 8 * (before >> 2 & 1)
            out[at.REVERSE_AGE] = freshness(table[reverse], now)
        describe(table[role], now, period, out, at.ROLE)
        describe(table[whole], now, period, out, at.NODE)
        count(table[mirror], now, out, at.MIRROR)
        out[at.MIRROR_AGE], out[at.SELF] = freshness(table[mirror], now), 32 * (node == other)
        _walk_back(view, pool, node, table[whole], out[at.BACK :])
        out[at.EARNED], out[at.PLACE] = 100 * SHARE * entry.score, scratch.places[line]
        if len(view.weights) > 1:
            weighed = link, reverse, role, mirror
            for k in range(len(weighed)):
                describe_weights(view, weighed[k], relation, out, at.WEIGHTS + 2 * k)
    _sum_paths(pool, scratch.x)
