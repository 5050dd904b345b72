"""The network that scores a shortlist. `backward.py` has its gradient."""

import math

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import LANES, f32, inner, load, store
from horocast.forecaster.dense import (
    TILE,
    add_scaled,
    affine,
    copy,
    dot,
    fill,
    multiply,
    multiply_sparse,
    silu,
    softmax,
)
from horocast.forecaster.history.describing import SCALE, compress
from horocast.forecaster.history.rows import View
from horocast.forecaster.ranker import layout as at
from horocast.forecaster.ranker.layout import (
    HIDDEN,
    PORTRAIT,
    SECOND,
    TRAIT,
    Cache,
    Parameters,
    Portrayer,
    Scratch,
    Weights,
)
from horocast.forecaster.ranker.paths import Pool
from horocast.forecaster.ranker.portraits import lift, portray
from horocast.forecaster.ranker.words import compare
from horocast.kernels.compiled import prefetch

REST_BIAS = -2.0  # so an untrained network leaves about a tenth to the nodes not listed


@inner
def _distance(excess: float) -> float:
    """arcosh(1 + excess), as `compress` will make it."""
    excess = max(excess, 0.0)
    return excess + math.sqrt(excess * (excess + 2))


@inner
def _compare_embeddings(x: Floats, y: Floats, out: Floats) -> None:
    a = b = along = f32(0)
    for k in range(len(x)):
        a, b, along = a + x[k] * x[k], b + y[k] * y[k], along + x[k] * y[k]
    out[at.COSINE] = along / math.sqrt(a * b + 1e-20)
    out[at.DISTANCE] = _distance(2 * (a + b - 2 * along) / max((1 - a) * (1 - b), 1e-10))


@inner
def age_factors(weights: Weights, counts: Floats, link: int, lanes: int) -> object:
    """How much one of a pair's links counts, for some lanes of its relation's row."""
    factors = load(weights.ages, (3, lanes))
    for k in range(3):
        factors = factors + load(weights.ages, (k, lanes)) * counts[link * LANES + k]
    return factors


@inner
def complete_inputs(
    settled: View,
    pool: Pool,
    scratch: Scratch,
    cache: Cache,
    network: Parameters,
    portrayer: Portrayer,
    node: int,
    directed: int,
    size: int,
) -> None:
    """Add the learned columns to the query's and the candidates' features."""
    weights, relations, query = network.shared[0], network.relations, scratch.query
    copy(query[at.ASKER :], cache[portray(settled, portrayer, scratch, cache, node)].portrait)
    copy(query[at.ASKER + PORTRAIT :], relations[directed][at.ASKED : at.ASKED + TRAIT])
    affine(scratch.before_asked, query[at.ASKER :], weights.asking)
    silu(scratch.asked, scratch.before_asked)
    affine(scratch.sought, scratch.asked, weights.sought)
    sought = scratch.sought[:PORTRAIT]
    cosh, sinh = lift(sought)
    for line in range(size):
        other = pool.entries[pool.order[line]].node
        prefetch(cache, other & at.CACHE_LINES - 1)
        prefetch(portrayer.embeddings, other)
    for line in range(size):
        other, out = pool.entries[pool.order[line]].node, scratch.x[line]
        offered = cache[portray(settled, portrayer, scratch, cache, other)]
        for k in range(0, PORTRAIT, LANES):
            store(out, at.OFFERED + k, load(offered.portrait, k))
            store(out, at.FIT + k, load(offered.portrait, k) * load(sought, k) * (1 / SCALE))
        # ETH's Eq. 2 by the hyperbolic law of cosines. Its Eq. 10 is the sum of the FIT columns.
        along = dot(offered.portrait, sought) * sinh * offered.sinh
        out[at.ETH_DISTANCE] = _distance(cosh * offered.cosh - along - 1)
        if node >= 0:
            _compare_embeddings(portrayer.embeddings[node], portrayer.embeddings[other], out)
            if portrayer.names[node, 0]:
                compare(
                    portrayer.names[node],
                    portrayer.names[other],
                    portrayer.users,
                    out[at.OVERLAP :],
                )
        compress(out, at.COMPRESSED)
        for link in range(scratch.links[line]):
            for k in range(0, TRAIT, LANES):
                cause = load(relations, (scratch.link_relations[line, link], at.CAUSE + k))
                effect = load(relations, (directed, at.EFFECT + k))
                foretold = cause * effect * age_factors(weights, scratch.link_counts[line], link, k)
                store(out, at.TRANSITION + k, load(out, at.TRANSITION + k) + foretold)


@inner
def whole_tiles(size: int) -> int:
    return -(-size // TILE) * TILE


@inner
def forward(weights: Weights, scratch: Scratch, size: int) -> float:
    """Fill in the logits, and return the log odds that the answer is not on the shortlist."""
    s, lines = scratch, whole_tiles(size)
    affine(s.context, s.query, weights.context)
    for line in range(size, lines):
        fill(s.x[line], 0.0)
    for line in range(lines):
        copy(s.before[line], s.context)
    multiply_sparse(s.before, s.x[:lines], weights.first)
    for line in range(lines):
        silu(s.hidden[line], s.before[line])
        s.draft[line] = dot(weights.direct, s.x[line][at.DIRECT :]) + dot(
            weights.attention, s.hidden[line]
        )

    # Each candidate is then judged against the likely ones among its rivals.
    fill(s.pooled, 0.0)
    softmax(s.shares, s.draft, size)
    for line in range(size):
        add_scaled(s.pooled, s.hidden[line], s.shares[line])
    for k in range(HIDDEN):
        s.pooled[HIDDEN + k] = max(s.context[k], 0)
    affine(s.summary, s.pooled, weights.rivals)
    for line in range(lines):
        copy(s.before_second[line], s.summary)
    multiply(s.before_second, s.hidden[:lines], weights.second)
    for line in range(size):
        silu(s.second[line], s.before_second[line])
        s.logits[line] = s.draft[line] + dot(weights.last, s.second[line])
    for k in range(SECOND):
        s.active[k] = max(s.summary[k], 0)
    return dot(s.active, weights.rest) + weights.rest[SECOND] + REST_BIAS
