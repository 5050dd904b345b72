"""How much of a stream is learned from. A young one teaches by every event, a long one by fewer."""

import numpy as np

from horocast.forecaster.arrays import Doubles, Ids
from horocast.forecaster.history.rows import CHANGED, COPY, ROLE, ROWS, Store

LEAST_SHARE = 1 / 256
# Each learner takes all of its first so many events, and then a share that falls as 1 / events.
RANKER_EVENTS, SCORER_EVENTS = 64_000, 200_000
# So it is within each period too, since a busy one's events are much alike.
PERIOD_EVENTS = 2048
BACKWARD_SHARE = 0.1  # of the live ranker's queries


def share(events: float | np.ndarray, young: int, of: float | Doubles = 1.0) -> Doubles:
    return np.maximum(np.minimum(young / (events + 1.0), 1.0) * of, LEAST_SHARE)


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
