"""Sampled hops against Eq. 3 and 4."""

from collections import Counter

import numpy as np
import pytest

from horocast.embedder import hops
from tests.embedder.streams import columns, new_walker, new_walks

SAMPLES = 40_000
ALPHA, BETA = 0.7, 0.4


def expected(edges, types, walk, times, direction):
    """The next node's distribution, written straight from the equations. None is to stop."""
    here, now = walk[-1], times[-1]
    around = [(b, t) for u, v, t in edges for a, b in ((u, v), (v, u)) if a == here]
    n = next((k for k, t in enumerate(reversed(times)) if t != now), len(times))
    m = next((k for k, v in enumerate(reversed(walk)) if types[v] != types[here]), len(walk))
    stay = BETA**n if any(t == now for _, t in around) else 0
    later = {t for _, t in around if (t - now) * direction > 0}
    chances = Counter() if later else Counter({None: 1 - stay})
    for time, chance in {now: stay, **{t: (1 - stay) / len(later) for t in later}}.items():
        same = [v for v, t in around if t == time and types[v] == types[here]]
        other = [v for v, t in around if t == time and types[v] != types[here]]
        keep = 0 if not same else 1 if not other else ALPHA**m
        for part, share in ((same, keep), (other, 1 - keep)):
            for node in part:
                chances[node] += chance * share / len(part)
    return chances


def sampled(walker, walk, times, direction):
    rows = np.zeros((SAMPLES, len(walk) + 1), hops.STEP)
    rows["node"][:, :-1], rows["time"][:, 1:-1] = walk, times
    lengths, keys = (
        np.full(SAMPLES, len(walk)),
        np.random.default_rng(0).integers(2**62, size=SAMPLES),
    )
    graph, lanes = walker.graph, (np.zeros(hops.LANES, hops.LANE), np.zeros(hops.LANES, np.int64))
    limit, hints = len(walk) + 1, np.arange(SAMPLES, dtype=np.int32) % 16
    hops.extend(
        graph.nodes, graph.halves, rows, lengths, keys, hints, limit, direction, ALPHA, BETA, *lanes
    )
    return shares(
        v if n == limit else None for v, n in zip(rows["node"][:, -1], lengths, strict=True)
    )


def shares(values):
    counts = Counter(values)
    return {value: count / counts.total() for value, count in counts.items()}


def assert_close(found, wanted):
    for node in found.keys() | wanted.keys():
        chance = wanted.get(node, 0)
        margin = 4.5 * np.sqrt(chance * (1 - chance) / SAMPLES) + 1e-9
        assert found.get(node, 0) == pytest.approx(chance, abs=margin), node


TYPES = [0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0]
EDGES = [
    *[(0, 1, 0), (2, 0, 0), (0, 3, 0)],
    *[(0, 4, 1), (5, 0, 1), (0, 6, 1), (7, 0, 1)],
    *[(0, 8, 2.5)],
    *[(0, 9, -3), (10, 0, -3), (0, 11, -1)],
]


@pytest.mark.parametrize("direction", [hops.FORWARDS, hops.BACKWARDS])
@pytest.mark.parametrize(
    ("walk", "times"),
    [
        ((3, 0), (0,)),
        ((1, 0), (0,)),
        ((2, 0, 1, 0), (0, 0, 0)),
        ((0, 3, 0, 1, 0), (-1, -1, 0, 0)),
        ((8, 0), (2.5,)),
        ((9, 0), (-3,)),
        ((1, 0), (0.5,)),
        ((1, 0), (7,)),
        ((1, 0), (-7,)),
    ],
)
def test_a_hop_follows_both_equations(walk, times, direction):
    walker = new_walker(TYPES)
    for edge in np.random.default_rng(1).permutation(EDGES):
        walker.add(*columns([edge]))
    wanted = expected(EDGES, TYPES, walk, times, direction)
    assert_close(sampled(walker, walk, times, direction), wanted)


def test_deleted_edges_of_a_hub_do_not_skew_it():
    edges = [(0, 1 + index % 11, index // 4) for index in range(400)]
    gone = [edges[index] for index in (8, 9, 10, 11, 13, 40, 41, 42, 43, 200, 397)]
    walker = new_walker(TYPES)
    walker.add(*columns(edges))
    walker.delete(*columns(gone))
    assert walker.graph.nodes["dead"][0] == len(gone)
    left = [edge for edge in edges if edge not in gone]
    for now in (3, 10):
        wanted = expected(left, TYPES, (1, 0), (now,), hops.BACKWARDS)
        assert_close(sampled(walker, (1, 0), (now,), hops.BACKWARDS), wanted)


def third_nodes(edges, types, **settings):
    """Where reversed walks go from node 0, having come from many different nodes at time 5."""
    walker = new_walker([*types, *[9] * SAMPLES], alpha=ALPHA, beta=0, **settings)
    walker.add(*columns(edges))
    segments = walker.add(*columns([(len(types) + k, 0, 5) for k in range(SAMPLES)]))
    return shares(min(walk[2], len(types)) for walk in new_walks(segments) if walk[1] == 0)


def test_the_walker_applies_alpha_unless_types_are_ignored():
    edges, types = [(0, 1, 1), (0, 2, 1), (0, 3, 1)], [0, 0, 1, 1]
    assert_close(third_nodes(edges, types), {1: ALPHA, 2: 0.15, 3: 0.15})
    assert_close(third_nodes(edges, types, ignore_types=True), dict.fromkeys([1, 2, 3], 1 / 3))


def test_ignoring_time_opens_every_timestamp():
    edges, types = [(0, 1, 1), (0, 2, 9)], [0, 0, 0]
    assert_close(third_nodes(edges, types), {1: 1})
    assert_close(third_nodes(edges, types, ignore_time=True), dict.fromkeys([1, 2, 3], 1 / 3))
