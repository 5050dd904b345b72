"""A graph whose names were stored as they were typed is brought into NFC."""

import json
from collections import Counter

import pytest

from horocast import Graph
from horocast.streams.events import extraction
from horocast.streams.events.messages import EMBEDDINGS, Records
from horocast.streams.stages.pipeline import Pipeline
from tests.streams.intake.driver import Stream, edge, tick

ZOE, ZOE_APART = "Zo\u00eb", "Zoe\u0308"
CAFE, CAFE_APART = "caf\u00e9", "cafe\u0301"
EVENTS = [
    edge("10:00", ZOE, "tea", relation=CAFE),
    edge("10:01", ZOE_APART, "jam", relation=CAFE_APART, id="apart"),
    edge("10:02", ZOE_APART, "pie"),
    edge("10:03", "bo", CAFE_APART, source_type=CAFE_APART),
    edge("10:04", "bo", "tea", source_type=CAFE),
    edge("10:05", "cy", "tea", source_type=CAFE_APART),
]
EDGES = [(ZOE, CAFE, "jam"), (ZOE, CAFE, "tea"), (ZOE, "link", "pie")]
EDGES += [("bo", "link", CAFE), ("bo", "link", "tea"), ("cy", "link", "tea")]
NODES = {("node", name) for name in (ZOE, CAFE, "tea", "jam", "pie")} | {(CAFE, "bo"), (CAFE, "cy")}


@pytest.fixture
def as_released(monkeypatch):
    """Names stay as they are typed, until `undo`."""
    monkeypatch.setattr(extraction, "compose", lambda names: names)
    return monkeypatch


def followed(stream):
    """The walker's edges, and the keys that stand on the compacted topic of embeddings."""
    pipeline, keys = Pipeline(stream.settings), {}
    for records in pipeline.follow(stream.intake.respell()._replace(entries=stream.entries)):
        if isinstance(records, Records) and records.topic == EMBEDDINGS:
            keys |= dict(records.pairs)
    directory = stream.intake.writer.registrar.directory
    source, relation, target, _ = pipeline.walking.walker.graph.edge_list()
    relations = [directory.relation_names[number] for number in relation]
    edges = sorted(zip(directory.names[source], relations, directory.names[target], strict=True))
    return edges, {tuple(json.loads(key)) for key, value in keys.items() if value}


@pytest.mark.parametrize("crash", [False, True])
def test_every_stage_follows_the_merge_and_retractions_find_the_moved_edges(as_released, crash):
    stream = Stream(model="none").put(*EVENTS, tick("11:00")).wait()
    as_released.undo()
    stream.commit(stream.restart().intake.respell())
    stream = stream.restart() if crash else stream
    assert not stream.intake.respell().entries
    assert followed(stream.put(edge("11:00", ZOE_APART, "pie"), tick("12:00")).wait()) == (
        sorted([*EDGES, (ZOE, "link", "pie")]),
        NODES,
    )
    stream.put({"op": "delete", "id": "apart"}, {"op": "delete", "source": ZOE, "target": "pie"})
    gone = Counter(EDGES) - Counter(followed(stream.wait())[0])
    assert sorted(gone) == [(ZOE, CAFE, "jam"), (ZOE, "link", "pie")]


def test_a_saved_graph_opens_with_the_history_of_both_spellings(as_released, tmp_path):
    graph = Graph("1h", threads=1)
    graph.feed(EVENTS)
    graph.close()
    graph.save(tmp_path / "graph")
    as_released.undo()
    graph = Graph.load(tmp_path / "graph")
    assert set(graph.to_networkx()) == NODES
    answer = graph.forecast(ZOE_APART, CAFE_APART, top=10)
    met = {candidate["node"] for candidate in answer["candidates"] if not candidate["new"]}
    assert (answer["source"], answer["relation"], met) == (ZOE, CAFE, {"tea", "jam"})
