"""The gradient of `network.py`, from the scratch space that its forward pass left."""

from horocast.forecaster.compiled import LANES, inner, load, store
from horocast.forecaster.dense import add_scaled, affine_back, copy, dot, fill, multiply, silu_back
from horocast.forecaster.history.describing import SCALE
from horocast.forecaster.history.rows import View
from horocast.forecaster.ranker import layout as at
from horocast.forecaster.ranker.layout import (
    HIDDEN,
    LEARNED,
    PORTRAIT,
    SECOND,
    TRAIT,
    Parameters,
    Portrayer,
    RowGradients,
    Scratch,
    Weights,
)
from horocast.forecaster.ranker.network import age_factors, whole_tiles
from horocast.forecaster.ranker.paths import Pool
from horocast.forecaster.ranker.portraits import portray_back

# A candidate's portrait is not worth revisiting for a smaller gradient.
NEGLIGIBLE = 0.004


@inner
def transpose(weights: Weights, scratch: Scratch) -> None:
    for j in range(HIDDEN):
        for k in range(LEARNED):
            scratch.first_back[j, k] = weights.first[at.TRANSITION + k, j]
        for k in range(SECOND):
            scratch.second_back[k, j] = weights.second[j, k]


@inner
def backward(weights: Weights, d: Weights, scratch: Scratch, size: int, d_rest: float) -> None:
    """From `d_logits` and `d_rest`, add to the gradient `d` and fill `d_learned` and `d_query`.

    `d_rest` stops short of the candidates, so a query with no listed answer may pass a `size` of 0.
    """
    s, lines = scratch, whole_tiles(size)
    add_scaled(d.rest, s.active, d_rest)
    d.rest[SECOND] += d_rest
    for k in range(SECOND):
        s.d_summary[k] = d_rest * weights.rest[k] * (s.summary[k] > 0)
    fill(s.d_pooled, 0.0)
    affine_back(s.d_summary, s.pooled, weights.rivals, d.rivals, s.d_pooled)
    fill(s.d_pooled[:HIDDEN], 0.0)
    fill(s.d_summary, 0.0)
    for line in range(lines):
        fill(s.d_second[line], 0.0)
        fill(s.d_hidden[line], 0.0)
        fill(s.d_learned[line], 0.0)
    for line in range(size):
        add_scaled(d.last, s.second[line], s.d_logits[line])
        add_scaled(s.d_second[line], weights.last, s.d_logits[line])
        silu_back(s.d_second[line], s.before_second[line])
        add_scaled(s.d_summary, s.d_second[line], 1.0)
    multiply(d.second, s.hidden[:size].T, s.d_second)
    multiply(s.d_hidden, s.d_second[:lines], s.second_back)

    affine_back(s.d_summary, s.pooled, weights.rivals, d.rivals, s.d_pooled)
    d_rivals, d_context = s.d_pooled[:HIDDEN], s.d_pooled[HIDDEN:]
    for k in range(HIDDEN):
        d_context[k] *= s.context[k] > 0
    mean = dot(d_rivals, s.pooled)
    for line in range(size):
        d_draft = s.d_logits[line] + s.shares[line] * (dot(d_rivals, s.hidden[line]) - mean)
        add_scaled(d.direct, s.x[line][at.DIRECT : at.COMPRESSED], d_draft)
        add_scaled(d.attention, s.hidden[line], d_draft)
        add_scaled(s.d_hidden[line], weights.attention, d_draft)
        add_scaled(s.d_hidden[line], d_rivals, s.shares[line])
        silu_back(s.d_hidden[line], s.before[line])
        add_scaled(d_context, s.d_hidden[line], 1.0)
    multiply(d.first, s.x[:size].T, s.d_hidden)
    multiply(s.d_learned, s.d_hidden[:lines], s.first_back)
    fill(s.d_query, 0.0)
    affine_back(d_context, s.query, weights.context, d.context, s.d_query)


@inner
def _transitions_back(
    network: Parameters, gradient: Parameters, scratch: Scratch, line: int, directed: int
) -> None:
    weights, d, counts = network.shared[0], gradient.shared[0], scratch.link_counts[line]
    relations, d_relations = network.relations, gradient.relations
    for link in range(scratch.links[line]):
        for k in range(0, TRAIT, LANES):
            cause, effect = (
                (scratch.link_relations[line, link], at.CAUSE + k),
                (directed, at.EFFECT + k),
            )
            slope, ages = load(scratch.d_learned, (line, k)), age_factors(weights, counts, link, k)
            store(
                d_relations,
                cause,
                load(d_relations, cause) + slope * ages * load(relations, effect),
            )
            store(
                d_relations,
                effect,
                load(d_relations, effect) + slope * ages * load(relations, cause),
            )
            slope = slope * load(relations, cause) * load(relations, effect)
            for n in range(4):
                count = counts[link * LANES + n] if n < 3 else 1
                store(d.ages, (n, k), load(d.ages, (n, k)) + slope * count)


@inner
def inputs_back(
    settled: View,
    pool: Pool,
    scratch: Scratch,
    network: Parameters,
    portrayer: Portrayer,
    gradient: Parameters,
    d_rows: RowGradients,
    node: int,
    directed: int,
    size: int,
) -> None:
    """The gradient of `complete_inputs`."""
    s, weights, d = scratch, network.shared[0], gradient.shared[0]
    fill(s.d_sought, 0.0)
    fill(s.d_portrait, 0.0)
    for line in range(size):
        _transitions_back(network, gradient, scratch, line, directed)
        for k in range(0, PORTRAIT, LANES):
            d_fit = load(s.d_learned, (line, at.FIT - at.TRANSITION + k)) * (1 / SCALE)
            store(s.d_sought, k, load(s.d_sought, k) + d_fit * load(s.x, (line, at.OFFERED + k)))
            d_offered = load(s.d_learned, (line, at.OFFERED - at.TRANSITION + k))
            store(s.d_portrait, k, d_offered + d_fit * load(s.sought, k))
        if len(d_rows.nodes) and abs(s.d_logits[line]) > NEGLIGIBLE:
            other = pool.entries[pool.order[line]].node
            portray_back(settled, portrayer, scratch, other, gradient, d_rows)
    asker, d_asker = s.query[at.ASKER :], s.d_query[at.ASKER :]
    fill(s.d_asked, 0.0)
    affine_back(s.d_sought, s.asked, weights.sought, d.sought, s.d_asked)
    silu_back(s.d_asked, s.before_asked)
    affine_back(s.d_asked, asker, weights.asking, d.asking, d_asker)
    add_scaled(gradient.relations[directed][at.ASKED :], d_asker[PORTRAIT:], 1.0)
    if len(d_rows.nodes):
        copy(s.d_portrait, d_asker[:PORTRAIT])
        portray_back(settled, portrayer, scratch, node, gradient, d_rows)
