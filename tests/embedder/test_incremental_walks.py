"""The four cases of section 4.1, and what deletions and releases do to walks."""

from itertools import pairwise

import numpy as np
import pytest

from tests.embedder.streams import (
    assert_same_state,
    columns,
    communities,
    continued_walks,
    kept_walks,
    new_walker,
    new_walks,
)


def chain(**settings):
    """0 -1- 1 -2- 2 -3- 3, where β = 0 leaves every walk only one way to go."""
    walker = new_walker([0] * 8, **{"beta": 0, "walk_length": 6, "reverse_length": 4, **settings})
    segments = walker.add(*columns([(0, 1, 1), (1, 2, 2), (2, 3, 3)]))
    return walker, segments


def test_case_1_preserves_walks_that_end_elsewhere():
    walker, _ = chain()
    before = kept_walks(walker)
    segments = walker.add(*columns([(6, 7, 4)]))
    assert set(before) < set(kept_walks(walker))
    assert set(segments.nodes) == {6, 7}
    assert walker.counts()["preserved"] == len(before)


def test_case_2_trims_hops_before_the_horizon():
    walker, _ = chain()
    assert ((0, 1, 2, 3), (1, 2, 3)) in kept_walks(walker)
    walker.expire(2)
    assert kept_walks(walker) == [((1, 2, 3), (2, 3)), ((2, 1), (2,)), ((3, 2), (3,))]
    assert walker.counts().items() >= {"trimmed": 2, "walks": 3, "edges": 2}.items()


def test_case_3_continues_walks_that_end_at_a_new_edge():
    walker, _ = chain()
    segments = walker.add(*columns([(3, 4, 4), (4, 5, 5)]))
    assert continued_walks(segments) == [((0, 1, 2, 3, 4, 5), 4)]
    assert walker.counts()["continued"] == 1


def test_a_full_walk_stops_until_it_is_trimmed():
    full, trimmed = chain(walk_length=4)[0], chain(walk_length=4)[0]
    trimmed.expire(2)
    assert continued_walks(full.add(*columns([(3, 4, 4)]))) == []
    assert continued_walks(trimmed.add(*columns([(3, 4, 4)]))) == [((1, 2, 3, 4), 3)]


def test_case_4_reverses_from_both_ends_of_every_new_edge():
    walker, segments = chain()
    assert new_walks(segments) == [(0, 1), (1, 0), (1, 2), (2, 1, 0), (2, 3), (3, 2, 1, 0)]
    assert walker.counts().items() >= {"reversed": 6, "hops": 9}.items()


def test_a_late_edge_sees_only_what_came_before_it():
    walker, _ = chain()
    assert (5, 2, 1, 0) in new_walks(walker.add(*columns([(5, 2, 2.5)])))


def test_a_deleted_hop_is_cut_before_the_walk_goes_on():
    walker, _ = chain()
    walker.delete(*columns([(1, 2, 2)]))
    assert continued_walks(walker.add(*columns([(3, 4, 4)]))) == [((2, 3, 4), 2)]


def test_a_released_id_starts_afresh():
    walker, _ = chain()
    walker.release(np.array([1]))
    walker.set_types(np.array([1]), np.array([3]))
    segments = walker.add(*columns([(1, 7, 4), (3, 4, 4)]))
    assert continued_walks(segments) == [((2, 3, 4), 2)]
    assert new_walks(segments) == [(1, 7), (7, 1), (3, 4), (4, 3, 2)]


def test_the_papers_settings_give_long_walks_in_time_order_and_ten_a_node():
    walker = new_walker([0, 1] * 100, walks_per_node=10, walk_length=80, reverse_length=80)
    edges = set()
    for batch in communities(edges=4000):
        walker.add(*batch)
        edges |= {(frozenset((s, t)), time) for s, _, t, time in zip(*batch, strict=True)}
    walks = kept_walks(walker)
    assert np.bincount([nodes[-1] for nodes, _ in walks]).max() == 10
    assert max(len(nodes) for nodes, _ in walks) > 10
    for nodes, times in walks:
        assert list(times) == sorted(times)
        assert {(frozenset(hop), t) for hop, t in zip(pairwise(nodes), times, strict=True)} <= edges


@pytest.mark.parametrize("shards", [2, 3])
def test_shards_split_the_new_walks_of_one_walker(shards):
    whole = new_walker([0] * 200)
    parts = [new_walker([0] * 200, shard=shard, shards=shards) for shard in range(shards)]
    for batch in communities(edges=2000):
        shares = [new_walks(part.add(*batch)) for part in parts]
        assert sorted(w for share in shares for w in share) == sorted(new_walks(whole.add(*batch)))
        assert max(map(len, shares)) < 1.2 * 1000 / shards


def test_changing_the_number_of_shards_keeps_the_walks():
    whole = new_walker([0] * 200)
    for batch in communities(edges=2000):
        whole.add(*batch)
    parts = [new_walker([], shard=shard, shards=3) for shard in range(3)]
    for part in parts:
        part.restore(whole.export())
    assert all(part.counts()["walks"] < whole.counts()["walks"] / 2 for part in parts)
    joined = new_walker([])
    joined.restore(*(part.export() for part in parts))
    assert_same_state(joined.export(), whole.export())
