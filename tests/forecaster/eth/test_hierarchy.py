import itertools

import networkx as nx
import numpy as np
import pytest

from horocast.forecaster.eth import hierarchy
from horocast.forecaster.eth.hierarchy import krackhardt


@pytest.mark.parametrize("nodes", [5, 5000])
def test_a_tree_scores_one_and_mutual_links_zero(nodes):
    child = np.arange(1, nodes)
    parent = (child - 1) // 2
    assert krackhardt(parent, child) == 1
    assert krackhardt(np.r_[parent, child], np.r_[child, parent]) == 0


def test_there_is_no_score_without_a_link_between_two_nodes():
    assert krackhardt(np.array([4]), np.array([4])) is None


def test_the_score_follows_its_definition():
    edges = np.random.default_rng(0).integers(0, 30, (45, 2))
    graph = nx.DiGraph(edges.tolist())
    ways = [
        nx.has_path(graph, u, v) + nx.has_path(graph, v, u)
        for u, v in itertools.combinations(graph, 2)
    ]
    assert krackhardt(*edges.T) == pytest.approx(ways.count(1) / (ways.count(1) + ways.count(2)))


def test_the_estimate_for_a_large_snapshot_is_close(monkeypatch):
    edges = np.random.default_rng(0).integers(0, 2000, (2, 5000))
    estimate = krackhardt(*edges)
    monkeypatch.setattr(hierarchy, "EXACT_EDGES", 5000)
    assert estimate == pytest.approx(krackhardt(*edges), abs=0.1)
