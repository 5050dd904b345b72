"""A saved graph and weights files of format 1 open whole, and score as they did."""

import json

import numpy as np
import pytest

import horocast
from tests.streams.state.released import KILLED, SETTINGS, check_mrr


@pytest.fixture(scope="module")
def then(fixtures):
    """What the release showed once it had loaded the graph, and after the rest of the events."""
    return json.loads((fixtures / "graph.json").read_text())


@pytest.fixture(scope="module")
def loaded(fixtures):
    return horocast.Graph.load(fixtures / "graph.npz")


@pytest.fixture(scope="module")
def continued(fixtures, then, tmp_path_factory):
    """By way of today's format. The events repeat some ids, and delete by others, from before."""
    path = tmp_path_factory.mktemp("saved") / "again.npz"
    horocast.Graph.load(fixtures / "graph.npz").save(path)
    graph = horocast.Graph.load(path)
    events = json.loads((fixtures / "events.json").read_text())
    graph.feed([e for e in events if e.get("id") == f"{KILLED}-99"] + then["rest"])
    graph.close()
    return graph


def edges(graph):
    found = graph.to_networkx().edges(data=True)
    return sorted(
        [*source, edge["relation"], *target, edge["time"]] for source, target, edge in found
    )


def vectors(graph, expected):
    """Ours and the release's, in one order."""
    nodes, types, found = graph.embeddings()
    rows = {(kind, node): vector for kind, node, vector in expected}
    assert set(zip(types, nodes, strict=True)) == rows.keys()
    return found, np.array([rows[key] for key in zip(types, nodes, strict=True)])


def links(graph, user):
    candidates = graph.forecast(user, "buys", top=1000)["candidates"]
    return sorted([each["type"], each["node"]] for each in candidates if not each["new"])


def test_its_names_edges_vectors_and_results_are_there(loaded, then):
    saved = then["saved"]
    assert edges(loaded) == saved["edges"]
    np.testing.assert_array_equal(*vectors(loaded, saved["vectors"]))
    assert loaded.pipeline.walking.gauges()["walks"] == saved["walks"] > 0
    for ours, theirs in zip(loaded.summaries, saved["summaries"], strict=True):
        assert theirs.items() <= ours.items()
    assert loaded.published() == saved["published"]


def test_its_history_is_there(loaded, then):
    for user, known in then["saved"]["links"].items():
        bought = [edge[3:5] for edge in then["saved"]["edges"] if edge[1:3] == [user, "buys"]]
        # The release knew nothing yet of the open period's.
        assert known and all(link in links(loaded, user) for link in known)
        assert all(link in bought for link in links(loaded, user))


def test_it_goes_on_to_the_graph_that_the_release_made(continued, then):
    final = then["final"]
    assert edges(continued) == final["edges"]
    assert [(each["period"], each["events"], each["late"]) for each in continued.summaries] == [
        (each["period"], each["events"], each["late"]) for each in final["summaries"]
    ]
    assert {user: links(continued, user) for user in final["links"]} == final["links"]
    ours, theirs = vectors(continued, final["vectors"])
    assert np.linalg.norm(ours - theirs) < 0.25 * np.linalg.norm(theirs)


def test_it_goes_on_to_forecast_as_well(continued):
    check_mrr(continued.summaries, "graph")


@pytest.mark.parametrize("model", ["default", "eth"])
def test_frozen_weights_forecast_as_well(fixtures, model):
    weights = fixtures / f"{model}.safetensors"
    graph = horocast.Graph(**SETTINGS, model=model, weights=weights, frozen=True)
    graph.feed(json.loads((fixtures / "events.json").read_text()))
    graph.close()
    check_mrr(graph.summaries, f"frozen {model}")
