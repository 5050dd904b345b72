"""A model's scores as one order over all nodes: the best few in it, and any node's rank.

A model lists some candidates with their chances. All other nodes that may be offered tie.
"""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import NO_IDS, Doubles, Floats, Ids, Longs
from horocast.forecaster.compiled import FloatMatrix, IdMatrix, Single, inner, kernel
from horocast.forecaster.history.catalogue import Offer, count_choices, may_offer
from horocast.forecaster.history.rows import View, find_pair, link_of
from horocast.forecaster.queries import Answers

LEAST_SCORE = 1e-15


class Listing(NamedTuple):
    """Query i owns the entries from starts[i] to starts[i + 1], in no order."""

    starts: Longs
    nodes: Ids
    scores: Floats
    tie: Floats  # [queries]: the score of each node that is not listed

    @classmethod
    def empty(cls, queries: int, room: int) -> "Listing":
        columns = np.empty(room, np.int32), np.empty(room, np.float32)
        return cls(np.zeros(queries + 1, np.int64), *columns, np.empty(queries, np.float32))


class Filter(NamedTuple):
    """Which candidates a query wants. The ids are sorted."""

    only_new: bool
    exclude_linked: bool
    exclude: Ids
    restricted: bool  # to those `among`
    among: Ids

    @property
    def passes_all(self) -> bool:
        return not (self.only_new or self.exclude_linked or self.restricted or len(self.exclude))


NO_FILTER = Filter(False, False, NO_IDS, False, NO_IDS)
ONLY_NEW = NO_FILTER._replace(only_new=True)


@inner
def _holds(ordered: Ids, node: int) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < node else (low, middle)
    return low < len(ordered) and ordered[low] == node


@inner
def _passes(view: View, wanted: Filter, node: int, directed: int, other: int) -> bool:
    if _holds(wanted.exclude, other) or (wanted.restricted and not _holds(wanted.among, other)):
        return False
    pair = find_pair(view, node, other) if wanted.only_new or wanted.exclude_linked else 0
    return not (pair and (wanted.exclude_linked or link_of(view, pair, node, directed, other)))


@inner
def _insert(best: Ids, scores: Floats, size: int, node: int, score: Single) -> int:
    """Into a best-first list that may be full, and return its size. Earlier wins a tie."""
    at = min(size, len(best) - 1)
    while at and scores[at - 1] < score:
        best[at], scores[at] = best[at - 1], scores[at - 1]
        at -= 1
    best[at], scores[at] = node, score
    return min(size + 1, len(best))


@kernel
def select(
    view: View,
    offer: Offer,
    listing: Listing,
    nodes: Ids,
    directed: Ids,
    wanted: Filter,
    marks: Ids,
    best: IdMatrix,
    scores: FloatMatrix,
) -> None:
    """Each query's best candidates. `marks` has a zero for each node, and is left so."""
    top = best.shape[1]
    for i in range(len(nodes)):
        node, tie, size = nodes[i], listing.tie[i], 0
        listed = range(listing.starts[i], listing.starts[i + 1])
        for at in listed:
            other, score = listing.nodes[at], listing.scores[at]
            if (size < top or score > scores[i, top - 1]) and _passes(
                view, wanted, node, directed[i], other
            ):
                size = _insert(best[i], scores[i], size, other, score)
        if size == top and scores[i, top - 1] >= tie:
            continue
        for at in listed:
            marks[listing.nodes[at]] = 1
        # The nodes that tie: those asked about, or each type's from the newest back.
        for k in range(len(wanted.among) if wanted.restricted else len(offer.newest)):
            other = wanted.among[k] if wanted.restricted else offer.newest[k]
            if not (wanted.restricted or offer.allowed[directed[i], k]):
                continue
            while other >= 0 and (size < top or tie > scores[i, top - 1]):
                if (
                    may_offer(offer, node, directed[i], other)
                    and not marks[other]
                    and _passes(view, wanted, node, directed[i], other)
                ):
                    size = _insert(best[i], scores[i], size, other, tie)
                other = -1 if wanted.restricted else offer.nodes[other].previous
        for at in listed:
            marks[listing.nodes[at]] = 0


@kernel
def place(
    offer: Offer, listing: Listing, answers: Answers, marks: Ids, ranks: Doubles, scores: Floats
) -> None:
    """Each answer's rank and score, or inf and 0 if it may not be offered.

    A query's other answers are filtered out, and ties get their mean rank.
    """
    for i in range(len(answers.nodes)):
        node, directed, tie = answers.nodes[i], answers.directed[i], listing.tie[i]
        listed = range(listing.starts[i], listing.starts[i + 1])
        true = range(answers.bounds[i], answers.bounds[i + 1])
        tied = count_choices(offer, node, directed) - len(listed)
        for k in true:
            ranks[k], scores[k] = np.inf, 0
            if may_offer(offer, node, directed, answers.answer[k]):
                marks[answers.answer[k]], scores[k] = k + 1, tie
                tied -= 1
        for at in listed:
            if marks[listing.nodes[at]]:
                scores[marks[listing.nodes[at]] - 1] = listing.scores[at]
                tied += 1
        for k in true:
            own = scores[k]
            if own:
                doubled = tied * ((tie > own) + (tie >= own))
                for at in listed:
                    if listing.scores[at] >= own and not marks[listing.nodes[at]]:
                        doubled += 1 + (listing.scores[at] > own)
                ranks[k] = 1 + doubled / 2
        for k in true:
            if scores[k]:
                marks[answers.answer[k]] = 0
