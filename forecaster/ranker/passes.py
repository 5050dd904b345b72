"""A query from end to end: to list its candidates, or to learn from its answers."""

import math
from typing import NamedTuple

from horocast.forecaster.arrays import Ids
from horocast.forecaster.compiled import FloatMatrix, inner, kernel
from horocast.forecaster.dense import sigmoid, softmax
from horocast.forecaster.history.adding import TARGETS
from horocast.forecaster.history.catalogue import (
    LINKED,
    MET,
    STANDINGS,
    STRANGER,
    Offer,
    count_choices,
    never_happens,
)
from horocast.forecaster.history.describing import COUNT, SCALE
from horocast.forecaster.history.lists import ONGOING
from horocast.forecaster.history.rows import FAST, NODE, View, find
from horocast.forecaster.listing import LEAST_SCORE, Listing
from horocast.forecaster.queries import Answers
from horocast.forecaster.ranker.backward import backward, inputs_back, transpose
from horocast.forecaster.ranker.features import describe_candidates, describe_query
from horocast.forecaster.ranker.layout import LINK, Parameters, Portrayer, RowGradients, Workspace
from horocast.forecaster.ranker.network import complete_inputs, forward
from horocast.forecaster.ranker.paths import BRANCH, STEPS, place_of, walk
from horocast.forecaster.ranker.shortlist import (
    choose,
    count_ongoing,
    extend,
    order_pool,
    own_links,
)

# Where so many of a relation's ongoing links happen again, the shortlist takes them all.
LASTING = 0.4
_ONGOING_FEATURE = SCALE * math.log1p(COUNT * ONGOING)
# Behind the shortlist, place n gets a share of 1 / (n + TAIL). Nodes not yet seen get as much
# as so many more places would.
TAIL, UNSEEN = 64, 512
# Among candidates of next to no chance, a network does not learn which have none at all.
BARRED = 1e-7


class Ranking(NamedTuple):
    """All that scoring a query reads."""

    history: View
    settled: View
    offer: Offer
    network: Parameters
    portrayer: Portrayer
    width: int


@inner
def _score(
    ranking: Ranking, space: Workspace, node: int, directed: int
) -> tuple[int, int, int, float]:
    """Returns the node as the network saw it, the shortlist's size and the pool's, and the rest."""
    view, settled, offer, network, portrayer, width = ranking
    pool, scratch = space.pool, space.scratch[0]
    node = node if find(view, node, NODE, 0) else -1
    lasting = network.lasting[directed, 0] + 1 > LASTING * (network.lasting[directed, 1] + 1)
    links = own_links(view, node, directed, lasting)
    # Where no link repeats, a busy node has used up the most popular targets.
    popular = TARGETS if never_happens(offer, directed, LINKED) else BRANCH
    walk(view, pool, node, directed, links, popular, network.earnings[directed])
    fewest_new = width // 4
    if lasting:
        width = max(width, count_ongoing(view, node, directed) + width // 2)
    offered = extend(
        view, offer, pool, node, directed, order_pool(offer, pool, node, directed), width
    )
    size = min(offered, width)
    choose(pool, offered, width, fewest_new, scratch.places)
    describe_query(view, scratch, node, directed)
    describe_candidates(view, pool, scratch, node, directed, size)
    complete_inputs(settled, pool, scratch, space.cache, network, portrayer, node, directed, size)
    rest = forward(network.shared[0], scratch, size)
    softmax(scratch.d_logits, scratch.logits, size)
    return node, size, offered, sigmoid(rest)


@inner
def _list(
    ranking: Ranking, space: Workspace, node: int, directed: int, depth: int, out: Listing, i: int
) -> None:
    pool, chances, at = space.pool, space.scratch[0].d_logits, out.starts[i]
    _, size, offered, rest = _score(ranking, space, node, directed)
    barred = (
        never_happens(ranking.offer, directed, LINKED),
        never_happens(ranking.offer, directed, MET),
    )
    if barred[LINKED] or barred[MET]:
        depth += ranking.history.rows[find(ranking.history, node, NODE, 0)].members
    offered = extend(ranking.history, ranking.offer, pool, node, directed, offered, size + depth)
    behind = count_choices(ranking.offer, node, directed) - size
    listed = min(offered - size, depth)
    unit = max(rest, 1e-9) / math.log((behind + TAIL + UNSEEN) / (TAIL - 1))
    for k in range(size + listed):
        entry = pool.entries[pool.order[k]]
        score = chances[k] * (1 - rest) if k < size else unit / (k - size + TAIL)
        score *= BARRED if entry.standing != STRANGER and barred[entry.standing] else 1
        out.nodes[at + k], out.scores[at + k] = entry.node, max(score, LEAST_SCORE)
    out.starts[i + 1] = at + size + listed
    tied = max(behind - listed, 1)
    out.tie[i] = max(unit * math.log1p(tied / (listed + TAIL)) / tied, LEAST_SCORE)


@kernel
def list_candidates(
    ranking: Ranking, space: Workspace, nodes: Ids, directed: Ids, depth: int, out: Listing
) -> None:
    """Each query's shortlist, and up to `depth` more of its pool."""
    for i in range(len(nodes)):
        _list(ranking, space, nodes[i], directed[i], depth, out, i)


@inner
def _count_earnings(
    space: Workspace, earnings: FloatMatrix, out: FloatMatrix, total: float
) -> None:
    """One step of EM: each answer is shared among the paths by what they gave it."""
    pool, hits = space.pool, space.scratch[0].hits
    for k in range(pool.sizes[STEPS]):
        step = pool.steps[k]
        entry, at = pool.entries[step.entry], 2 * step.path
        if entry.score >= 0:
            out[STANDINGS + entry.standing, at] += total * step.fast
            out[STANDINGS + entry.standing, at + 1] += total * step.slow
        if hits[step.entry] and entry.score > 0:
            share = hits[step.entry] / entry.score
            out[entry.standing, at] += share * step.fast * earnings[entry.standing, at]
            out[entry.standing, at + 1] += share * step.slow * earnings[entry.standing, at + 1]


@kernel
def add_gradients(
    ranking: Ranking,
    space: Workspace,
    answers: Answers,
    first: int,
    end: int,
    gradient: Parameters,
    d_rows: RowGradients,
) -> float:
    """Of the softmax cross-entropy of these queries, and return the weight of their answers."""
    pool, scratch, network = space.pool, space.scratch[0], ranking.network
    weights, hits, weight = network.shared[0], scratch.hits, 0.0
    transpose(weights, scratch)
    for i in range(first, end):
        directed = answers.directed[i]
        node, size, _, rest = _score(ranking, space, answers.nodes[i], directed)
        total = listed = 0.0
        for k in range(answers.bounds[i], answers.bounds[i + 1]):
            hit = math.sqrt(answers.events[k])
            hits[pool.places[place_of(pool, answers.answer[k])]] = hit
            total += hit
        for line in range(size):
            listed += hits[pool.order[line]]
        for line in range(size):
            hit = hits[pool.order[line]]
            scratch.d_logits[line] = listed * scratch.d_logits[line] - hit
            if scratch.x[line, LINK + FAST] >= _ONGOING_FEATURE:
                gradient.lasting[directed, 0] += hit > 0
                gradient.lasting[directed, 1] += 1
        _count_earnings(space, network.earnings[directed], gradient.earnings[directed], total)
        for k in range(answers.bounds[i], answers.bounds[i + 1]):
            hits[pool.places[place_of(pool, answers.answer[k])]] = 0
        # An answer that was not listed says nothing of the order of those that were.
        size *= listed > 0
        backward(weights, gradient.shared[0], scratch, size, total * rest - (total - listed))
        inputs_back(
            ranking.settled,
            pool,
            scratch,
            network,
            ranking.portrayer,
            gradient,
            d_rows,
            node,
            directed,
            size,
        )
        weight += total
    return weight
