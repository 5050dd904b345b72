"""Answers. Nothing here changes any state; other threads hold the forecaster's lock to read."""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from horocast.forecaster import listing as listings
from horocast.forecaster.arrays import Doubles, Flags, Floats, Ids, Longs, grown
from horocast.forecaster.baselines import list_baseline
from horocast.forecaster.explain import Evidence, explain, recent_events
from horocast.forecaster.history.history import History, Moment
from horocast.forecaster.links import rating
from horocast.forecaster.links.chance import Chance
from horocast.forecaster.links.features import FEATURES
from horocast.forecaster.links.rating import Links, Ratings
from horocast.forecaster.links.recorder import Recorder
from horocast.forecaster.listing import NO_FILTER, Filter, Listing
from horocast.forecaster.model import Model
from horocast.forecaster.queries import Answers

# Queries listed at once, unless that would be more candidates than the second limit.
CHUNK, MOST_LISTED = 256, 1 << 21
EVERYTHING = 1 << 20  # as a depth
_NO_FEATURES = np.zeros((0, FEATURES), np.float32)


class Ranked(NamedTuple):
    """Each is [queries, top], best first."""

    nodes: Ids  # -1 pads
    score: Floats  # the chance that this is the other end of the next such event
    probability: Floats  # the chance that this link happens in what is left of the period
    new: Flags  # the link is not in the history
    weight: Doubles  # the expected one; NaN where the relation has none

    def part(self, queries: slice | Longs) -> "Ranked":
        return Ranked._make(column[queries] for column in self)


class Judged(NamedTuple):
    """Each is [links]. Surprises are NaN where events are not scored."""

    rank: Doubles  # inf if the target could not have been offered
    surprise: Floats
    rarity: Floats


class Reader:
    def __init__(self, history: History, model: Model, recorder: Recorder, chance: Chance) -> None:
        self._history, self._model, self._recorder, self._chance = history, model, recorder, chance
        self._local = threading.local()

    def moment(self, period: int | None = None) -> Moment:
        """What answers are made from."""
        return self._history.now(period) if self._model.is_live else self._history.settled()

    def knows(self, moment: Moment, node: int) -> bool:
        return bool(0 < moment.offer.nodes[node]["arrival"] <= moment.offer.arrivals[0])

    def types_reached(self, moment: Moment, directed: int) -> list[int]:
        """The types that a directed relation's targets have had."""
        return [] if directed < 0 else np.flatnonzero(moment.offer.allowed[directed]).tolist()

    def filter(
        self,
        only_new: bool,
        exclude_linked: bool,
        exclude: Sequence[int],
        among: Sequence[int] | None,
    ) -> Filter:
        left, kept = (np.array(sorted(set(nodes or ())), np.int32) for nodes in (exclude, among))
        return Filter(only_new, exclude_linked, left, among is not None, kept)

    def best(
        self, moment: Moment, nodes: Ids, directed: Ids, top: int, wanted: Filter = NO_FILTER
    ) -> tuple[Ids, Floats]:
        best, scores = (
            np.full((len(nodes), top), -1, np.int32),
            np.zeros((len(nodes), top), np.float32),
        )
        depth = top if wanted.passes_all else EVERYTHING
        for part in self._parts(directed):
            asked, found = (nodes[part], directed[part]), (best[part], scores[part])
            listing = self._model.list(moment, *asked, depth)
            listings.select(
                moment.view, moment.offer, listing, *asked, wanted, self._marks(), *found
            )
            best[part], scores[part] = found
        return best, scores

    def rank(
        self, moment: Moment, nodes: Ids, directed: Ids, top: int, wanted: Filter = NO_FILTER
    ) -> Ranked:
        """A relation of -1 has no candidates."""
        best, scores = self.best(moment, nodes, directed, top, wanted)
        return self._ranked(moment, links_of(nodes, directed, best), best >= 0, best, scores)

    def link(
        self, moment: Moment, source: Ids, directed: Ids, target: Ids
    ) -> tuple[Ranked, Judged]:
        """One link each, asked from its source. Either end may be -1, for a node never seen."""
        rank, scores = self.place(moment, Answers.each(source, directed, target))
        links, known = Links(source, directed >> 1, target), directed >= 0
        judged = Judged(rank, *np.full((2, len(rank)), np.nan, np.float32))
        links, scorer = Links._make(column[known] for column in links), self._recorder.scorer()
        if scorer.rate:
            found = np.empty((2, len(links.source)), np.float32)
            rating.judge(moment.view, scorer, links, *found)
            judged.surprise[known], judged.rarity[known] = found
        return self._ranked(moment, links, known[:, None], target[:, None], scores[:, None]), judged

    def place(
        self, moment: Moment, answers: Answers, baseline: str | None = None
    ) -> tuple[Doubles, Floats]:
        """Each answer's filtered rank and score, by the model or by a baseline."""
        ranks, scores = (
            np.full(len(answers.answer), np.inf),
            np.zeros(len(answers.answer), np.float32),
        )
        for part in self._parts(answers.directed):
            asked, lines = (
                (answers, slice(None)) if len(part) == len(answers.nodes) else answers.take(part)
            )
            found = ranks[lines], scores[lines]
            listings.place(
                moment.offer, self._list(moment, asked, baseline), asked, self._marks(), *found
            )
            ranks[lines], scores[lines] = found
        return ranks, scores

    def _list(self, moment: Moment, asked: Answers, baseline: str | None) -> Listing:
        if baseline is None:
            return self._model.list(moment, asked.nodes, asked.directed, EVERYTHING)
        repeats = self._history.repeats()
        return list_baseline(baseline, moment, repeats, asked.nodes, asked.directed, self._marks())

    def explain(
        self, moment: Moment, node: int, directed: int, other: int, limit: int = 3
    ) -> list[Evidence]:
        return (
            explain(moment.view, node, directed, other, limit) if min(directed, other) >= 0 else []
        )

    def recent_events(self, node: int, limit: int) -> list[Evidence]:
        return recent_events(self._history.now().view, node, limit)

    def rate(self, moment: Moment, links: Links, kept: Floats = _NO_FEATURES) -> Ratings:
        ratings = Ratings.empty(len(links.source))
        networks = self._chance.network.optimiser.average, self._recorder.amount.optimiser.average
        state = self._chance.period_state(moment, self._history.events)
        rating.rate(moment.view, *networks, state, links, kept, ratings)
        return ratings

    def _ranked(
        self, moment: Moment, links: Links, rated: Flags, best: Ids, scores: Floats
    ) -> Ranked:
        probability, new, weight = (
            np.zeros_like(scores),
            np.ones(best.shape, bool),
            np.full(best.shape, np.nan),
        )
        ratings = self.rate(moment, links)
        probability[rated], new[rated], weight[rated] = (
            ratings.probability,
            ratings.events == 0,
            ratings.weight,
        )
        return Ranked(best, scores, probability, new, weight)

    def _parts(self, directed: Ids) -> Iterator[Longs]:
        """The queries about known relations, a chunk at a time."""
        queries, size = (
            np.flatnonzero(directed >= 0),
            min(MOST_LISTED // (self._model.width + 1) + 1, CHUNK),
        )
        return (queries[start : start + size] for start in range(0, len(queries), size))

    def _marks(self) -> Ids:
        """This thread's zero for each node."""
        marks: Ids = getattr(self._local, "marks", np.zeros(0, np.int32))
        self._local.marks = marks = grown(marks, self._history.catalogue.size)
        return marks


def links_of(nodes: Ids, directed: Ids, best: Ids) -> Links:
    """Each query's candidates as links in their true direction."""
    query, other = np.nonzero(best >= 0)[0], best[best >= 0]
    node, asked = nodes[query], directed[query]
    return Links(np.where(asked & 1, other, node), asked >> 1, np.where(asked & 1, node, other))
