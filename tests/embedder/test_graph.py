"""The temporal graph under any mix of operations, against a plain list of edges."""

from itertools import pairwise

import numpy as np
import pytest

from horocast.embedder.adjacency import DEAD, KIND, OUTGOING, RELATION_SHIFT
from horocast.embedder.graph import TemporalGraph
from tests.embedder.streams import assert_same_state, columns, kept_walks, new_walker

NODES = 24


def stored_edges(walker):
    """The edges as their sources hold them, and as their targets do."""
    state = walker.export()
    owners = np.repeat(np.arange(len(state["degrees"])), state["degrees"])
    assert (np.diff(state["times"])[np.diff(owners) == 0] >= 0).all()
    out, back = [], []
    halves = zip(owners, state["neighbours"], state["times"], state["labels"], strict=True)
    for owner, other, time, label in halves:
        if label & KIND != DEAD:
            ends, side = ((owner, other), out) if label & OUTGOING else ((other, owner), back)
            side.append((*ends, time, label >> RELATION_SHIFT))
    return sorted(out), sorted(back)


def operations(seed):
    """Random calls with ties, late edges, self-loops and a hub, and the edges after each."""
    random, edges = np.random.default_rng(seed), []
    for now in range(150):
        action = random.choice(["add", "delete", "release", "expire"], p=[0.55, 0.3, 0.05, 0.1])
        if action == "add" or not edges:
            size = random.integers(60)
            ends = random.integers(NODES, size=(2, size)) * (random.random((2, size)) < 0.7)
            times = now - random.geometric(0.3, size)
            rows = list(zip(*ends, times, random.integers(2, size=size), strict=True))
            edges = edges + rows
            yield "add", columns(rows), edges
        elif action == "delete":
            rows = [edges[at] for at in random.integers(len(edges), size=6)]
            rows = [(s, t, np.nan if random.random() < 0.2 else at, r) for s, t, at, r in rows]
            for s, t, at, r in rows:
                matches = [e for e in edges if (e[0], e[1], e[3]) == (s, t, r)]
                for edge in matches if np.isnan(at) else [e for e in matches if e[2] == at][:1]:
                    edges.remove(edge)
            yield "delete", columns(rows), edges
        elif action == "release":
            nodes = random.integers(NODES, size=2)
            edges = [edge for edge in edges if edge[0] not in nodes and edge[1] not in nodes]
            yield "release", (nodes,), edges
        else:
            edges = [edge for edge in edges if edge[2] >= now - 40]
            yield "expire", (now - 40,), edges


@pytest.mark.parametrize("seed", range(3))
def test_the_graph_and_the_walks_hold_exactly_the_surviving_edges(seed):
    walker = new_walker(np.arange(NODES) % 3, walks_per_node=2, walk_length=8)
    for name, arguments, edges in operations(seed):
        segments = getattr(walker, name)(*arguments)
        assert stored_edges(walker) == (sorted(edges), sorted(edges))
        assert walker.counts()["edges"] == len(edges)
        assert walker.counts()["walks"] == len(kept_walks(walker))
        links = {(frozenset(edge[:2]), edge[2]) for edge in edges}
        if name == "add":
            inside = np.setdiff1d(np.arange(1, len(segments.nodes)), np.cumsum(segments.lengths))
            taken = zip(segments.nodes[inside - 1], segments.nodes[inside], strict=True)
            assert set(map(frozenset, taken)) <= {ends for ends, _ in links}
        if name == "expire":
            for nodes, times in kept_walks(walker):
                assert set(zip(map(frozenset, pairwise(nodes)), times, strict=True)) <= links


def test_a_restored_walker_goes_on_exactly():
    steady, resumed = (new_walker(np.arange(NODES) % 3, walks_per_node=2) for _ in range(2))
    for name, arguments, _ in operations(7):
        state, resumed = resumed.export(), new_walker([], walks_per_node=2)
        for array in state.values():
            array.flags.writeable = False
        resumed.restore(state)
        np.testing.assert_equal(
            getattr(resumed, name)(*arguments), getattr(steady, name)(*arguments)
        )
        assert_same_state(resumed.export(), steady.export())


def test_deleting_minds_direction_relation_and_time():
    walker = new_walker([0, 0])
    walker.add(*columns([(0, 1, 5, 0), (0, 1, 5, 0), (0, 1, 6, 0)]))
    walker.delete(*columns([(1, 0, 5, 0), (0, 1, 5, 1), (0, 1, 4, 0), (7, 9, np.nan, 0)]))
    assert walker.counts()["edges"] == 3
    walker.delete(*columns([(0, 1, 5, 0)]))
    assert walker.counts()["edges"] == 2


@pytest.mark.parametrize("edge", [(0, 1, np.nan), (0, 1, np.inf), (-1, 1, 0)])
def test_a_bad_edge_is_refused_and_changes_nothing(edge):
    walker = new_walker([0, 0])
    before = walker.export()
    with pytest.raises(ValueError, match="must"):
        walker.add(*columns([(0, 1, 0), edge]))
    assert_same_state(walker.export(), before)


def test_a_tenth_of_a_hub_s_edges_of_one_day_go_in_one_scan():
    """A scan for each deletion would take 10^10 steps here."""
    leaves, zeros = np.arange(1, 400_001), np.zeros(400_000, np.int32)
    graph = TemporalGraph()
    graph.add(zeros, zeros, leaves, zeros)
    graph.delete(zeros[::10], zeros[::10], leaves[::10], zeros[::10])
    assert np.array_equal(np.sort(graph.edge_list()[2]), leaves[leaves % 10 != 1])
