"""Plain rules that rank from the history, to judge a model by. Their scores are not chances."""

import math

import numpy as np

from horocast.forecaster.arrays import Floats, Ids
from horocast.forecaster.compiled import inner, kernel
from horocast.forecaster.history.adding import NEIGHBOURS, TARGETS
from horocast.forecaster.history.catalogue import Offer, may_offer
from horocast.forecaster.history.history import Moment
from horocast.forecaster.history.lists import strength
from horocast.forecaster.history.rows import (
    EVER,
    FAST,
    LATEST,
    LONGEST_LIST,
    RELATION,
    ROLE,
    SLOW,
    View,
    counts_at,
    find,
    find_pair,
    link_of,
)
from horocast.forecaster.listing import LEAST_SCORE, Listing
from horocast.kernels.simd import lane

BASELINES = ("recurrence", "recency", "trending", "item_knn")
RECURRENCE, RECENCY, TRENDING, ITEM_KNN = range(4)
TIE_BREAK = 1e-3  # what the relation's usual targets count for, behind a node's own
# Item-kNN starts from so many of a node's targets, and goes through so many of each one's sources.
KNN_TARGETS, KNN_SOURCES = 32, 64
MOST_LISTED = LONGEST_LIST + 16 * TARGETS


@inner
def _worth(view: View, number: int, rule: int) -> float:
    row = view.rows[number]
    if rule == RECENCY:
        return 1 / (1 + math.log1p(1e7 * (view.now - row.last)))
    counts = counts_at(row, view.now)
    if rule == TRENDING:
        return lane(counts, FAST) + TIE_BREAK * lane(counts, SLOW)
    return strength(lane(counts, FAST), lane(counts, SLOW), lane(counts, EVER))


@inner
def _add(out: Listing, i: int, marks: Ids, node: int, score: float) -> None:
    if not marks[node] and out.starts[i + 1] - out.starts[i] < MOST_LISTED:
        out.nodes[out.starts[i + 1]], out.scores[out.starts[i + 1]] = node, 0
        out.starts[i + 1] += 1
        marks[node] = out.starts[i + 1]
    if marks[node]:
        out.scores[marks[node] - 1] += score


@inner
def _add_similar(view: View, node: int, directed: int, out: Listing, i: int, marks: Ids) -> None:
    """Each of a node's targets votes for others by the cosine of their sets of sources."""
    rows, items = view.rows, view.items
    own = rows[find(view, node, ROLE, directed)]
    for first in range(own.start, own.start + min(own.size, KNN_TARGETS)):
        target = rows[find(view, items[first].id, ROLE, directed ^ 1)]
        read = min(target.size, KNN_SOURCES)
        for second in range(target.start, target.start + read):
            peer = rows[find(view, items[second].id, ROLE, directed)]
            for third in range(peer.start, peer.start + min(peer.size, NEIGHBOURS)):
                if third != first:
                    _add(out, i, marks, items[third].id, math.sqrt(target.members) / read)
    for at in range(out.starts[i], out.starts[i + 1]):
        out.scores[at] /= math.sqrt(
            max(rows[find(view, out.nodes[at], ROLE, directed ^ 1)].members, 1)
        )


@kernel
def _list(
    view: View,
    offer: Offer,
    rule: int,
    repeats: bool,
    nodes: Ids,
    directed: Ids,
    marks: Ids,
    out: Listing,
) -> None:
    for i in range(len(nodes)):
        node, asked = nodes[i], directed[i]
        out.starts[i + 1], out.tie[i] = out.starts[i], LEAST_SCORE
        own, relation = view.rows[find(view, node, ROLE, asked)], find(view, -1, RELATION, asked)
        if rule == ITEM_KNN:
            _add_similar(view, node, asked, out, i, marks)
        for at in range(own.start, own.start + (own.size if rule <= RECENCY else 0)):
            other = view.items[at].id
            link = link_of(view, find_pair(view, node, other), node, asked, other)
            _add(out, i, marks, other, _worth(view, link, rule))
        for owner in (relation, find(view, -1, LATEST, asked)):
            for at in range(view.rows[owner].start, view.rows[owner].start + view.rows[owner].size):
                _add(out, i, marks, view.items[at].id, 0.0)
        share, kept = TIE_BREAK / (_worth(view, relation, rule) + 1), out.starts[i]
        for at in range(out.starts[i], out.starts[i + 1]):
            other = out.nodes[at]
            marks[other] = 0
            score = out.scores[at] + share * _worth(view, find(view, other, ROLE, asked ^ 1), rule)
            if rule >= TRENDING and not repeats:
                score *= not link_of(view, find_pair(view, node, other), node, asked, other)
            out.nodes[kept], out.scores[kept] = other, max(score, LEAST_SCORE)
            kept += may_offer(offer, node, asked, other)
        out.starts[i + 1] = kept


def list_baseline(
    name: str, moment: Moment, repeats: bool, nodes: Ids, directed: Ids, marks: Ids
) -> Listing:
    """Unless the stream `repeats` its links, trending and item-kNN leave out a node's own."""
    listing = Listing.empty(len(nodes), MOST_LISTED * len(nodes))
    _list(
        moment.view, moment.offer, BASELINES.index(name), repeats, nodes, directed, marks, listing
    )
    return listing


def as_chances(listing: Listing) -> Listing:
    """Scale each query's scores to add up to 1."""
    size = listing.starts[-1]
    query = np.repeat(np.arange(len(listing.tie)), np.diff(listing.starts))
    scores: Floats = listing.scores[:size]
    scores /= np.bincount(query, scores, len(listing.tie))[query] + 1e-9
    return listing
