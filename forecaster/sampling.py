"""What is learned from. A young stream teaches by every event, and a long one by ever fewer."""

import math
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Doubles, Flags
from horocast.forecaster.links.recorder import BATCH
from horocast.forecaster.queries import Answers, Events

LEAST_SHARE = 1 / 256
# Each learner takes all of its first so many events, and then a share that falls as 1 / events.
RANKER_EVENTS, SCORER_EVENTS = 64_000, 200_000
# So it is within each period too, since a busy one's events are much alike.
PERIOD_EVENTS = 1024
# At a boundary, a young stream teaches up to so many queries. Once it is older, a period of fewer
# events than the last number teaches only a few.
PERIOD_QUERIES, PERIOD_RANKER_EVENTS, SMALL_PERIOD = 4096, 250_000, 64
BACKWARD_SHARE = 0.1  # of the live ranker's queries
# The chance learns from so many made-up queries for every so many events, and from up to so many
# at a period's start.
PROBES, PROBE_EVERY, BOUNDARY_PROBES = 16, 64, 256
AT_ONCE = 512  # events for each hold of the lock


class Learning(NamedTuple):
    ranker: bool
    chance: bool
    room_in_batch: int  # the scorer's


class Run(NamedTuple):
    """Events that share a time, and the queries that are made of them."""

    end: int
    first_query: int
    end_query: int


class Plan(NamedTuple):
    """A batch of events goes into the history from each stop to the next."""

    stops: list[int]
    probes: set[int]  # the stops at which the chance is probed
    runs: dict[int, Run]  # by their stops
    queries: Answers
    scorer_learns: Flags


def share(events: float | np.ndarray, young: int, of: float | Doubles = 1.0) -> Doubles:
    return np.maximum(np.minimum(young / (events + 1.0), 1.0) * of, LEAST_SHARE)


def period_queries(events: int, so_far: int) -> int:
    """The most queries that a period of so many events teaches."""
    small = max(float(share(so_far, RANKER_EVENTS)), min(events / SMALL_PERIOD, 1) ** 2)
    most = PERIOD_QUERIES * max(float(share(so_far, PERIOD_RANKER_EVENTS)), 1 / 8)
    return math.ceil(min(2 * events * small, most + events * LEAST_SHARE))


def boundary_probes(events: int, so_far: int) -> float:
    return min(min(events, 16 + events / 8) * float(share(so_far, RANKER_EVENTS)), BOUNDARY_PROBES)


def plan(
    events: Events, so_far: int, in_period: int, seed: int, learning: Learning, every_run: bool
) -> Plan:
    """Each choice follows from an event's place in the stream, and not from its batch."""
    size = len(events.time)
    places = np.arange(size)
    draws = np.random.Generator(np.random.PCG64(seed).advance(so_far)).random(size)
    in_busy_period = share(places + in_period, PERIOD_EVENTS)
    shares = share(places + so_far, RANKER_EVENTS, in_busy_period)
    scorer_learns = draws < share(places + so_far, SCORER_EVENTS, in_busy_period)
    steps = np.flatnonzero(scorer_learns)[learning.room_in_batch - 1 :: BATCH] + 1
    drawn = np.flatnonzero(draws < shares)
    probes = set(drawn[(drawn + so_far) % PROBE_EVERY == 0].tolist() if learning.chance else ())

    chosen = drawn if learning.ranker else drawn[:0]
    back = draws[chosen] < BACKWARD_SHARE * shares[chosen]
    source, relation, target = (column[chosen] for column in events[:3])
    queries = Answers.each(
        np.where(back, target, source), 2 * relation + back, np.where(back, source, target)
    )
    changes = np.ones(size + 1, bool)
    changes[1:-1] = events.time[1:] != events.time[:-1]
    starts = np.flatnonzero(changes)
    asked = np.searchsorted(chosen, starts)
    busy = np.flatnonzero((asked[1:] > asked[:-1]) | every_run)
    columns = (column.tolist() for column in (starts[busy + 1], asked[busy], asked[busy + 1]))
    runs = dict(zip(starts[busy].tolist(), map(Run, *columns), strict=True))
    stops = sorted({*runs, *probes, *steps.tolist(), *range(0, size, AT_ONCE), size})
    return Plan(stops, probes, runs, queries, scorer_learns)
