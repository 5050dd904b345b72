"""Each event is scored, then learned from, and then put into the history.

The surprise is -log₂ of the chance that an event is real rather than made up, by a network that
learns to tell them apart. A made-up event has a target borrowed from a recent event, or joins two
nodes drawn at random. Bursts and odd weights add bits of their own.
"""

import math
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Flags, Floats, Ids, Longs
from horocast.forecaster.compiled import DoubleMatrix, inner, kernel
from horocast.forecaster.dense import sigmoid
from horocast.forecaster.history.adding import LARGEST_WEIGHT, add_event, has_room, warm_event
from horocast.forecaster.history.catalogue import Offer, may_offer
from horocast.forecaster.history.describing import compress
from horocast.forecaster.history.rows import DEPTHS, NODE, SLOW, Store, View, counts_at, find
from horocast.forecaster.links import amounts
from horocast.forecaster.links.features import (
    COMPRESSED,
    LINK_ROW,
    NOVELTY_ROW,
    RELATION_ROW,
    SOURCE_ROW,
    TARGET_ROW,
    Found,
    describe_amounts,
    describe_link,
    describe_nearness,
)
from horocast.forecaster.links.network import Weights, activations, add_gradient, evaluate, features
from horocast.forecaster.links.rarity import burst_bits, note_surprise, rarity_of
from horocast.forecaster.queries import Events
from horocast.kernels.compiled import below, mix
from horocast.kernels.simd import lane

# The most telling first.
REASONS = (
    "burst",
    "unusual_weight",
    "new_link",
    "new_source",
    "new_target",
    "quiet_source",
    "rare_target",
)
BURST, UNUSUAL_WEIGHT, NEW_LINK, NEW_SOURCE, NEW_TARGET, QUIET_SOURCE, RARE_TARGET = (
    1 << k for k in range(7)
)
MOST_REASONS = 3
NOTABLE_BITS = 2.0  # a burst or a weight that adds so many is a reason, and is not learned from
QUIET_PERIODS = 30
RARE_SHARE = 0.25  # of the events that the relation's targets have on average
RECENT = 2048  # targets kept for borrowing
BORROWED, RANDOM, TRIES = 2, 1, 8  # made-up events for each real one, and draws for each


class Scorer(NamedTuple):
    """The networks that answer, and by relation what recent events were like."""

    rate: float  # of surprises; 0 if events are not scored
    shard: int  # it scores the sources whose ids leave this remainder
    shards: int
    contrast: Weights
    amount: Weights
    histograms: DoubleMatrix  # the whole stream's is first
    bursts: DoubleMatrix
    spreads: DoubleMatrix


class Training(NamedTuple):
    seed: int
    contrast: Weights
    d_contrast: Weights
    amount: Weights
    d_amount: Weights
    recent: Ids
    events: Longs  # [1]: how many there have been


class Scores(NamedTuple):
    surprise: Floats
    rarity: Floats  # inf for an event that was not scored
    reasons: Ids  # bits, in the order of REASONS

    @classmethod
    def empty(cls, size: int) -> "Scores":
        return cls(
            np.zeros(size, np.float32), np.full(size, np.inf, np.float32), np.zeros(size, np.int32)
        )

    def reasons_of(self, row: int) -> list[str]:
        return [name for bit, name in enumerate(REASONS) if self.reasons[row] >> bit & 1][
            :MOST_REASONS
        ]


@inner
def describe_event(view: View, source: int, relation: int, target: int, x: Floats) -> Found:
    found: Found = describe_link(view, source, relation, target, x)
    if not found[LINK_ROW]:
        describe_nearness(view, source, target, x)
    compress(x, COMPRESSED)
    return found


@inner
def link_bits(
    view: View, scorer: Scorer, found: Found, relation: int, x: Floats, learn: bool
) -> tuple[float, float]:
    """The surprise of a link that `describe_event` described, and that of its burst."""
    odds = evaluate(scorer.contrast, x, activations())
    burst = 0.0
    if not found[LINK_ROW]:
        burst = burst_bits(view.rows[found[NOVELTY_ROW]], view.now, scorer.bursts[relation], learn)
    return -math.log2(sigmoid(odds)), burst


@inner
def _reasons(view: View, found: Found, source: int, target: int) -> int:
    acting, reached = view.rows[found[SOURCE_ROW]], view.rows[found[TARGET_ROW]]
    relation, whole = view.rows[found[RELATION_ROW]], find(view, source, NODE, 0)
    reasons = NEW_LINK * (not found[LINK_ROW]) + NEW_SOURCE * (not whole)
    if whole and acting.members and view.now - acting.last >= QUIET_PERIODS:
        reasons += QUIET_SOURCE
    average = lane(counts_at(relation, view.now), SLOW) / max(relation.members, 1)
    if not find(view, target, NODE, 0):
        reasons += NEW_TARGET
    elif lane(counts_at(reached, view.now), SLOW) < RARE_SHARE * average:
        reasons += RARE_TARGET
    return reasons


@inner
def _contrast(training: Training, x: Floats, real: bool) -> None:
    a = activations()
    slope = sigmoid(evaluate(training.contrast, x, a)) - real
    add_gradient(
        training.contrast,
        training.d_contrast,
        x,
        a,
        slope * (1 if real else 1 / (BORROWED + RANDOM)),
    )


@inner
def _make_up(
    view: View, offer: Offer, training: Training, source: int, relation: int, target: int
) -> None:
    x, events = features(), training.events[0]
    nodes = min(offer.arrivals[0], len(offer.nodes))
    for k in range(BORROWED + RANDOM):
        for draw in range(2 * TRIES * k, 2 * TRIES * (k + 1), 2):
            first, second = mix(training.seed + events, draw), mix(training.seed + events, draw + 1)
            node, other = source, int(training.recent[below(first, min(events + 1, RECENT))])
            if k >= BORROWED:
                node, other = below(first, nodes), below(second, nodes)
            known = k < BORROWED or may_offer(offer, other, 2 * relation + 1, node)
            if known and other != target and may_offer(offer, node, 2 * relation, other):
                describe_event(view, node, relation, other, x)
                _contrast(training, x, False)
                break


@inner
def _learn_amount(view: View, training: Training, found: Found, x: Floats, weight: float) -> None:
    a = activations()
    expected, unit = amounts.expect(view, found, training.amount, x, a)
    add_gradient(
        training.amount, training.d_amount, x, a, min(max((expected - weight) / unit, -8), 8)
    )


@inner
def _score(
    view: View,
    offer: Offer,
    scorer: Scorer,
    training: Training,
    events: Events,
    i: int,
    learn: bool,
    out: Scores,
) -> None:
    source, relation, target, weight = (
        events.source[i],
        events.relation[i],
        events.target[i],
        events.weight[i],
    )
    x = features()
    found = describe_event(view, source, relation, target, x)
    weighted = not math.isnan(weight) and amounts.is_weighted(view, found)
    if scorer.rate:
        bits, burst = link_bits(view, scorer, found, relation, x, True)
        odd = (
            amounts.weight_bits(view, found, scorer.spreads[relation], weight) if weighted else 0.0
        )
        own, whole = scorer.histograms[relation + 1], scorer.histograms[0]
        out.surprise[i] = bits + burst + odd
        out.rarity[i] = rarity_of(own, whole, bits + burst + odd, scorer.rate)
        out.reasons[i] = _reasons(view, found, source, target)
        out.reasons[i] += BURST * (burst >= NOTABLE_BITS) + UNUSUAL_WEIGHT * (odd >= NOTABLE_BITS)
        # A long burst counts only for its events that show, or it would hide all that follows.
        bits += odd + (burst if out.rarity[i] <= scorer.rate else min(burst, NOTABLE_BITS))
        note_surprise(own, whole, bits, scorer.rate, training.events[0])
        if learn and burst < 2 * NOTABLE_BITS:
            _contrast(training, x, True)
            _make_up(view, offer, training, source, relation, target)
    if learn and weighted and abs(weight) <= LARGEST_WEIGHT:
        describe_amounts(view, found, source, target, 2 * relation, x)
        _learn_amount(view, training, found, x, weight)


@kernel
def record_events(
    store: Store,
    view: View,
    offer: Offer,
    scorer: Scorer,
    training: Training,
    events: Events,
    counts: Ids,
    learned: Flags,
    first: int,
    end: int,
    out: Scores,
) -> int:
    """Returns where room ran out. With `counts`, each row stands for so many unscored events."""
    now = view.now
    for i in range(first, end):
        if not has_room(store):
            return i
        for depth in range(DEPTHS):
            ahead = min(i + 2 * (DEPTHS - depth), len(events.time) - 1)
            warm_event(
                view, events.source[ahead], events.relation[ahead], events.target[ahead], depth
            )
        now = max(now, events.time[i])
        own = scorer.rate > 0 and events.source[i] % scorer.shards == scorer.shard
        if not len(counts) and (own or learned[i]):
            current = View(
                view.rows, view.slots, view.items, view.weights, False, now, view.period, view.day
            )
            _score(current, offer, scorer, training, events, i, learned[i], out)
            if not own:
                out.rarity[i] = np.inf
        repeats = counts[i] if len(counts) else 1
        add_event(
            store,
            offer,
            events.source[i],
            events.relation[i],
            events.target[i],
            events.time[i],
            events.weight[i],
            repeats,
        )
        training.recent[training.events[0] % RECENT] = events.target[i]
        training.events[0] += not len(counts)
    return end
