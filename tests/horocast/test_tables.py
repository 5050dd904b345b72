"""Results as Parquet and as data frames."""

import json

import duckdb
import pandas as pd
import pytest

from horocast import Graph, HorocastError
from horocast.api.tables import table
from horocast.streams.events import messages
from tests.horocast.pages import run
from tests.horocast.shop import learned, orders

QUERIES = [
    {"id": 1, "source": "alice", "relation": "bought", "top": 2, "explain": True},
    {"id": "bad", "source": "alice", "relation": "sold"},
    {"source": "alice", "relation": "bought", "among": []},
    {"id": "link", "source": "alice", "relation": "bought", "target": "milk"},
]


@pytest.fixture(scope="module")
def graph():
    return learned(surprise_rate=1)


@pytest.mark.parametrize(
    ("output", "shapes"),
    [
        ("forecasts", [messages.Forecast]),
        ("answers", [messages.Answer, messages.Candidate]),
        ("surprises", [messages.Surprise]),
        ("periods", [messages.Summary]),
        ("embeddings", [messages.Embedding]),
    ],
)
def test_every_field_of_a_record_has_a_column(output, shapes):
    columns = table(output, []).column_names
    for name in {name for shape in shapes for name in shape.__struct_fields__} - {"candidates"}:
        assert name in columns or any(column.startswith(f"{name}_") for column in columns)


def test_an_answer_has_a_row_for_each_candidate_and_one_if_it_has_none(graph):
    frame, answers = graph.frame("answers", QUERIES), graph.ask(QUERIES)
    assert list(frame.id.fillna("")) == ["1", "1", "bad", "", "link"]
    assert list(frame.position.fillna(0)) == [1, 2, 0, 0, 1]
    offered = [each for answer in answers for each in answer.get("candidates", ())]
    assert list(frame.score.dropna()) == [each["score"] for each in offered]
    assert frame.error_code[2] == "unknown_relation" and frame.because[0][0]["target"] == "tea"
    assert frame.as_of[0] == pd.Timestamp(orders()[-1]["time"])
    assert len(graph.frame("answers", QUERIES[1:2])) == 1
    with pytest.raises(HorocastError, match="there are forecasts"):
        graph.frame("forecast")


def test_replays_parquet_equals_the_frames(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("horocast.offline.output_files.BATCH_BYTES", 20_000)
    pd.DataFrame([*orders(), {"source": "x"}]).to_csv("events.csv", index=False)
    lines = (json.dumps(query | {"time": "2026-04-01"}) for query in QUERIES)
    (tmp_path / "queries").write_text("\n".join(lines))
    flags = "--interval=1d --seed=3 --threads=1 --surprise-rate=1 --queries=queries --parquet"
    run("replay", "events.csv", "--out=.", *flags.split())
    for output in ("periods", "answers"):
        pd.testing.assert_frame_equal(
            pd.read_parquet(f"{output}.parquet"), graph.frame(output, QUERIES)
        )
    latest = "select node, score from 'forecasts.parquet' where period_start >= '2026-03-07 00:00Z'"
    forecasts = graph.frame("forecasts")
    assert duckdb.sql(latest).fetchall() == list(zip(forecasts.node, forecasts.score, strict=True))
    assert list(pd.read_parquet("surprises.parquet").rarity) == list(
        graph.frame("surprises").rarity
    )
    assert list(pd.read_parquet("embeddings.parquet").node) == list(graph.frame("embeddings").node)
    assert duckdb.sql("select line from 'rejected.parquet'").fetchall() == [(122,)]


def test_steps_stay_numbers_and_names_stay_text():
    graph = Graph(10, threads=1)
    assert graph.frame("forecasts").empty and graph.frame("embeddings").empty
    graph.feed([{"source": "007", "target": "2026-03-01", "time": time} for time in (1, 12)])
    row = graph.frame("forecasts").iloc[0]
    assert (row.period_start, row.source, row.node) == (10, "007", "2026-03-01")
    values = [json.dumps(summary).encode() for summary in graph.summaries]
    assert table("periods", values)["period_end"].to_pylist() == [10]
