"""What is said of links that have been asked about."""

import math
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Doubles, Flags, Floats, Ids
from horocast.forecaster.compiled import LANES, FloatMatrix, inner, kernel
from horocast.forecaster.dense import copy
from horocast.forecaster.history.describing import SCALE, compress
from horocast.forecaster.history.rows import HALF_LIVES, MEDIUM, View, counts_at
from horocast.forecaster.links import amounts
from horocast.forecaster.links.features import (
    COMPRESSED,
    EXTRA,
    LINK_ROW,
    RELATION_ROW,
    SOURCE_ROW,
    TARGET_ROW,
    Found,
    describe_amounts,
    describe_link,
)
from horocast.forecaster.links.network import Weights, activations, add_gradient, evaluate, features
from horocast.forecaster.links.rarity import rarity_of
from horocast.forecaster.links.scoring import Scorer, describe_event, link_bits
from horocast.kernels.simd import lane

# The chance's extra columns: the state of the period, of which the first is the logarithm of the
# share that is left, and then that of the events to expect, which the network corrects.
PRIOR = EXTRA + LANES
MOST_EVENTS = 2.0  # as a logarithm: no link is surer than 0.9994
_LIFETIME = HALF_LIVES[MEDIUM] / math.log(2)


class Links(NamedTuple):
    source: Ids
    relation: Ids
    target: Ids


class Ratings(NamedTuple):
    probability: Floats
    events: Ids  # that the history has of the link
    weight: Doubles  # the expected one; NaN where the relation has none

    @classmethod
    def empty(cls, size: int) -> "Ratings":
        return cls(np.zeros(size, np.float32), np.zeros(size, np.int32), np.full(size, np.nan))


@inner
def _recent(view: View, row: int) -> float:
    return lane(counts_at(view.rows[row], view.now), MEDIUM)


@inner
def _prior_rate(view: View, found: Found) -> float:
    """The logarithm of a link's rate: mostly its own, and partly that of independent ends."""
    relation = view.rows[found[RELATION_ROW]]
    ends = _recent(view, found[SOURCE_ROW]) * _recent(view, found[TARGET_ROW])
    events = 0.7 * _recent(view, found[LINK_ROW]) + 0.3 * ends / (
        _recent(view, found[RELATION_ROW]) + 1
    )
    age = max(view.now - math.floor(relation.last) + relation.span, 1)
    # Events come in bursts, so many of them make a link less sure than their rate would.
    return math.log(math.log1p(events / (_LIFETIME * -math.expm1(-age / _LIFETIME))) + 1e-4)


@inner
def _expected_events(chance: Weights, x: Floats, a: Floats) -> float:
    return math.exp(min(max(x[PRIOR] / SCALE + evaluate(chance, x, a), -30), MOST_EVENTS))


@kernel
def rate(
    view: View,
    chance: Weights,
    amount: Weights,
    period: Floats,
    links: Links,
    kept: FloatMatrix,
    out: Ratings,
) -> None:
    """`kept` gets the chance's features, if it has rows."""
    x, a = features(), activations()
    for i in range(len(links.source)):
        source, relation, target = links.source[i], links.relation[i], links.target[i]
        found = describe_link(view, source, relation, target, x)
        compress(x, COMPRESSED)
        copy(x[EXTRA:], period)
        x[PRIOR] = SCALE * _prior_rate(view, found) + x[EXTRA]
        out.probability[i] = -math.expm1(-_expected_events(chance, x, a))
        out.events[i] = view.rows[found[LINK_ROW]].members
        if len(kept):
            copy(kept[i], x)
        elif amounts.is_weighted(view, found):
            # As in training, where new links had their nearness described.
            describe_event(view, source, relation, target, x)
            describe_amounts(view, found, source, target, 2 * relation, x)
            out.weight[i] = amounts.expect(view, found, amount, x, a)[0]


@kernel
def judge(view: View, scorer: Scorer, links: Links, surprise: Floats, rarity: Floats) -> None:
    """What an event with no weight would score on each of these links."""
    x = features()
    for i in range(len(links.source)):
        relation = links.relation[i]
        found = describe_event(view, links.source[i], relation, links.target[i], x)
        bits, burst = link_bits(view, scorer, found, relation, x, False)
        surprise[i] = bits + burst
        rarity[i] = rarity_of(
            scorer.histograms[relation + 1], scorer.histograms[0], bits + burst, scorer.rate
        )


@kernel
def add_outcomes(chance: Weights, gradient: Weights, x: FloatMatrix, happened: Flags) -> None:
    a = activations()
    for i in range(len(x)):
        events = _expected_events(chance, x[i], a)
        slope = -events / math.expm1(events) if happened[i] else events
        add_gradient(chance, gradient, x[i], a, slope)
