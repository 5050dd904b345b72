"""How much of a stream is learned from. A young one teaches by every event, a long one by fewer."""

import math

import numpy as np

from horocast.forecaster.arrays import Doubles, Ids, ids
from horocast.forecaster.history.catalogue import Offer, knows
from horocast.forecaster.history.rows import CHANGED, COPY, ROLE, ROWS, Store

LEAST_SHARE = 1 / 256
# Each learner takes all of its first so many events, and then a share that falls as 1 / events.
RANKER_EVENTS, SCORER_EVENTS = 64_000, 200_000
# So it is within each period too, since a busy one's events are much alike.
PERIOD_EVENTS = 2048
# At a boundary, a young stream teaches up to so many queries. Once it is older, a period of fewer
# events than the last number teaches only a few.
PERIOD_QUERIES, PERIOD_RANKER_EVENTS, SMALL_PERIOD = 4096, 400_000, 64
BACKWARD_SHARE = 0.1  # of the live ranker's queries


def share(events: float | np.ndarray, young: int, of: float | Doubles = 1.0) -> Doubles:
    return np.maximum(np.minimum(young / (events + 1.0), 1.0) * of, LEAST_SHARE)


def period_queries(events: int, so_far: int) -> int:
    """The most queries that a period of so many events teaches."""
    small = max(float(share(so_far, RANKER_EVENTS)), min(events / SMALL_PERIOD, 1) ** 2)
    most = PERIOD_QUERIES * max(float(share(so_far, PERIOD_RANKER_EVENTS)), 1 / 8)
    return math.ceil(min(2 * events * small, most + events * LEAST_SHARE))


def draws(first: int, size: int, seed: int) -> Doubles:
    """A number from 0 to 1 for each event, by its place in the stream and not by its batch."""
    return np.random.Generator(np.random.PCG64(seed).advance(first)).random(size)


def make_up_queries(store: Store, size: int, random: np.random.Generator) -> tuple[Ids, Ids]:
    """Queries like those that users ask: of any node, of a busy one, and of one that just acted."""
    changed = store.changed[: store.totals[CHANGED]]
    rows = random.integers(store.totals[ROWS], size=4 * size)
    if len(changed):
        rows[::2] = changed[random.integers(len(changed), size=2 * size)]
    drawn = store.rows[rows]
    a, b, c = drawn["a"], drawn["b"], drawn["c"]
    link = (b >= 0) & (c >= 0)
    far = link & (random.random(len(rows)) < 0.5)
    usable = (link | (b == ROLE)) & (drawn["members"] > 0) & (drawn["before"] != COPY)
    return np.where(far, b, a)[usable][:size], (c ^ far)[usable][:size]


def anyone(offer: Offer, directed: Ids, random: np.random.Generator) -> Ids:
    """Two nodes at random for each query, or -1 where the one drawn may not be offered."""
    drawn = ids(random.integers(min(offer.arrivals[0], len(offer.nodes)) or 1, size=(len(directed), 2)))
    allowed = offer.allowed[directed[:, None], offer.nodes["type"][drawn]]
    return np.where(knows(offer, drawn) & allowed, drawn, -1)
