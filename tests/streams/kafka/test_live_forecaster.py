"""Answers and surprises within a period, and forecasts after a backlog."""

import json

from benchmarks.zipf_events import write_events


def test_a_backlog_gets_only_its_last_forecasts_and_each_event_one_surprise(graph, tmp_path):
    write_events(file := tmp_path / "events.csv", events=1200, nodes=60, periods=4)
    graph.run("send", file, "--close", "--interval=1h")
    flags = "--interval=1h", "--threads=1", "--surprise-rate=1"
    service = graph.serve(*flags)
    summaries = graph.until("periods", 4)
    assert [(s["next_forecasts"], s["coverage"]) for s in summaries[:3]] == [(0, None)] * 3
    assert len(graph.records("forecasts")) == summaries[-1]["next_forecasts"] > 0

    # The open period's event shows with no boundary, and a kill repeats nothing.
    service.kill()
    graph.serve(*flags)
    link = {"source": "ann", "source_type": "user", "relation": "viewed", "target": "tea"}
    event = link | {
        "target_type": "product",
        "time": "2026-01-05T04:30:00Z",
        "id": "x",
        "weight": 7,
    }
    graph.produce([event])
    *earlier, last = graph.until("surprises", 1201)
    assert len({each["origin"]["offset"] for each in earlier}) == len(earlier) == 1200
    assert event.items() <= last.items()
    assert last["reasons"] == ["new_link", "new_source", "new_target"]
    assert last["origin"]["topic"] == graph.topic("events")
    assert json.loads(graph.records("surprises")[-1].key) == ["user", "ann"]
    graph.produce([link | {"id": 1}], "queries")
    (answer,) = graph.until("answers", 1)
    assert (answer["as_of"], answer["candidates"][0]["new"]) == (event["time"], False)
