import json

import horocast


def watching(tmp_path, **settings):
    (path := tmp_path / "watched").write_text(json.dumps({"source": "ann"}))
    graph = horocast.Graph(1, watch_list=path, max_forecasts=0, **settings)
    graph.feed({"source": "ann", "target": "tea", "time": 0})
    return graph


def test_a_watched_node_that_was_evicted_gets_the_prior(tmp_path):
    graph = watching(tmp_path, max_nodes=6)
    graph.feed([{"source": f"u{n}", "target": "jam", "time": 0.5} for n in range(20)])
    graph.close()
    (forecast,) = graph.published()
    assert (forecast["source"], forecast["cold_start"]) == ("ann", True)
    assert forecast["candidates"][0]["node"] == "jam"


def test_one_that_was_forgotten_gets_nothing_until_it_returns(tmp_path):
    graph, sources = watching(tmp_path), []
    for event in ({"op": "forget", "time": 0.5}, {"target": "tea", "time": 1}):
        graph.feed({"source": "ann", **event})
        graph.close()
        sources.append([forecast["source"] for forecast in graph.published()])
    assert sources == [[], ["ann"]]
