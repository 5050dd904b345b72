"""`horocast.Graph`, as a notebook uses it."""

import json
import re
import subprocess
import sys
from collections import Counter
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from horocast import Graph, HorocastError, RefusedRows
from tests.horocast.pages import examples, run
from tests.horocast.shop import ITEMS, USERS, learned, orders


@pytest.fixture(scope="module")
def graph():
    return learned()


def edge(source, target, time, **more):
    return {"source": source, "target": target, "time": time, **more}


def same_vectors(one, other):
    one, other = one.embeddings(), other.embeddings()
    return one[:2] == other[:2] and np.array_equal(one.vectors, other.vectors)


def test_the_import_and_the_commands_help_load_nothing_heavy():
    script = (
        "import sys, horocast, horocast.commands.demo, horocast.commands.embed,"
        " horocast.commands.serve; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "pyarrow", "aiohttp"} & set(loaded)


def test_the_manuals_example_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = examples("python.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*# (.*)", example)


def test_results_equal_replays(graph, tmp_path):
    queries = [
        {"id": 1, "source": "alice", "relation": "bought", "explain": True},
        {"id": 2, "target": "tea", "relation": "bought", "top": 3},
        {"id": 3, "source": "both", "relation": "bought"},
    ]
    for name, rows in (("events", orders()), ("queries", queries)):
        lines = (json.dumps({"time": "2026-04-01", **row}) + "\n" for row in rows)
        (tmp_path / name).write_text("".join(lines))
    flags = ["--interval=1d", "--seed=3", "--threads=1", "--queries", tmp_path / "queries"]
    run("replay", tmp_path / "events", "--out", tmp_path, *flags)

    def written(name):
        return list(map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines()))

    assert graph.summaries == written("periods")
    assert graph.ask(queries) == written("answers")
    assert graph.published(2) == written("forecasts")[-len(USERS) :][:2]
    assert graph.published() == written("forecasts")[-len(USERS) :]
    vectors = [row["vector"] for row in written("embeddings")]
    np.testing.assert_allclose(graph.embeddings().vectors, vectors, atol=1e-6)


@pytest.mark.parametrize("kind", ["generator", "pandas", "dated", "mixed", "arrow", "csv", "paths"])
def test_every_kind_of_input_gives_the_same_graph(kind, tmp_path):
    rows = [*orders(), orders()[-1] | {"source": "7", "time": "2026-03-06T11:00:00Z"}]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame[:50].to_parquet(tmp_path / "first")
    frame[50:].to_csv(tmp_path / "rest.csv.gz", index=False)
    data = {
        "generator": (row | {"note": object()} for row in reversed(rows)),
        "pandas": frame.sample(frac=1, random_state=0).astype({"target": "category"}),
        "dated": frame.assign(time=pd.to_datetime(frame.time)).set_index("time"),
        "mixed": frame.assign(source=[*frame.source[:-1], 7], time=pd.to_datetime(frame.time)),
        "arrow": pa.Table.from_pylist(rows),
        "csv": tmp_path / "all.csv",
        "paths": [tmp_path / "rest.csv.gz", str(tmp_path / "first")],
    }[kind]
    assert same_vectors(learned(data, model="none"), learned(rows, model="none"))


def test_a_frames_dated_index_survives_a_column_of_mixed_names():
    frame = pd.DataFrame(
        {"source": ["a", 7], "target": "b"}, pd.date_range("2026-03-01", periods=2)
    )
    assert learned(frame.rename_axis("time"), model="none").embeddings().nodes == ["a", "b", "7"]


def test_columns_are_mapped_and_numpy_values_are_read():
    graph = Graph("1d", model="none", timezone="Europe/Berlin")
    rows = [
        {"who": {"id": np.int64(7)}, "what": np.str_("x"), "at": np.datetime64("2026-03-01T23:30")},
        {"who": {"id": 7.0}, "what": "007", "at": datetime(2026, 3, 1, 0, 30)},
    ]
    fields = {"source": "who.id", "target": "what", "time": "at"}
    graph.feed(rows, fields=fields, constants={"source_type": "user"})
    assert graph.close()["period"]["start"] == "2026-02-28T23:00:00Z"
    assert graph.embeddings()[:2] == (["7", "007", "x"], ["user", "node", "node"])


def test_bad_rows_are_reported_and_the_rest_learned():
    graph = Graph(1, model="none")
    rows = [edge("a", "b", 1), edge("a", pd.NA, 1), edge("a", "b", "soon"), edge(1.5, "b", 1), 5]
    with pytest.warns(RefusedRows, match="4 of 5 rows.*line 2: target is missing"):
        graph.feed(rows)
    causes = [(row["line"], row["cause"]) for row in graph.refused]
    assert causes == [(2, "missing_field"), (3, "bad_time"), (4, "bad_name"), (5, "malformed")]
    assert graph.refused[1]["file"] is None and json.loads(graph.refused[1]["record"]) == rows[2]
    assert graph.close()["events"] == 1


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (
            pd.DataFrame({"from": ["a"], "target": ["b"], "time": [1]}),
            "^the data.*'source'.*'from'",
        ),
        ([("a", "b", 1)], "must be a dict"),
        (5, "dicts, a data frame or paths"),
        ([edge("a", "b", 1), edge("\ud800", "b", 1)], "cannot be read"),
        ("no-such-file.csv", "no-such-file.csv"),
    ],
)
def test_unusable_input_is_an_error_and_teaches_nothing(data, said):
    graph = Graph(1, model="none")
    with pytest.raises(HorocastError, match=said):
        graph.feed(data)
    graph.feed([])
    assert graph.close() is None


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"dimm": 8}, "no setting 'dimm'"), ({"dim": "8"}, "dim must be int"), ({"dim": 1}, "dim")],
)
def test_a_bad_setting_is_an_error(settings, said):
    with pytest.raises(HorocastError, match=said):
        Graph("1d", **settings)


def test_closing_twice_closes_once_and_late_rows_count_in_the_open_period():
    graph = Graph(1, model="none")
    graph.feed(edge("a", "b", 4))
    assert graph.close()["period"] == {"start": 4, "end": 5}
    assert graph.close() is None
    graph.feed(edge("a", "c", 2))
    summary = graph.close()
    assert (summary["period"]["start"], summary["events"], summary["late"]) == (5, 1, 1)


@pytest.mark.parametrize("closed", [True, False])
def test_a_loaded_graph_learns_on_as_if_it_had_never_stopped(closed, tmp_path):
    kept = Graph("1d", seed=3, threads=1)
    kept.feed(orders(range(1, 4)))
    if closed:
        kept.close()
    kept.save(tmp_path / "graph")
    loaded = Graph.load(tmp_path / "graph")
    assert loaded.published() == kept.published() != []
    assert loaded.close() == kept.close()
    for graph in (kept, loaded):
        graph.feed(orders([4]))
        assert graph.close()["events"] == len(USERS)
    assert loaded.summaries == kept.summaries and same_vectors(loaded, kept)
    assert loaded.forecast("alice", "bought") == kept.forecast("alice", "bought")


def test_a_forget_with_no_time_applies_straight_after_a_load(graph, tmp_path):
    graph.save(tmp_path / "graph")
    loaded = Graph.load(tmp_path / "graph")
    loaded.feed({"op": "forget", "source": "alice"})
    assert set(graph.embeddings().nodes) - set(loaded.embeddings().nodes) == {"alice"}


def test_load_changes_only_the_settings_that_can_change(graph, tmp_path):
    graph.save(tmp_path / "graph")
    assert len(Graph.load(tmp_path / "graph", top=2).forecast("007", "bought")["candidates"]) == 2
    with pytest.raises(HorocastError, match="dim=16"):
        Graph.load(tmp_path / "graph", dim=8)


def test_an_interrupted_graph_is_never_saved(tmp_path, monkeypatch):
    graph = Graph("1d", model="none")
    monkeypatch.setattr(graph.pipeline.embedding, "step", lambda _: sys.exit())
    with pytest.raises(SystemExit):
        graph.feed(orders())
    with pytest.raises(HorocastError, match="interrupted"):
        graph.save(tmp_path / "graph")


def test_forecast_raises_where_ask_gives_an_error(graph):
    assert graph.forecast("alice", "bought")["candidates"][0]["node"] == "tea"
    assert (
        graph.ask([{"source": "alice", "relation": "x"}])[0]["error"]["code"] == "unknown_relation"
    )
    with pytest.raises(HorocastError, match="no event has had the relation 'x'"):
        graph.forecast("alice", "x")
    with pytest.raises(HorocastError, match="no field 'topp'"):
        graph.forecast("alice", "bought", topp=1)


@pytest.mark.parametrize("geometry", ["poincare", "euclidean"])
def test_neighbours_match_a_plain_search(geometry, monkeypatch):
    monkeypatch.setattr("horocast.streams.stages.forecasting.exploring._CHUNK_VALUES", 16 * 7)
    graph = learned(model="none", geometry=geometry)
    names, _, vectors = graph.embeddings()
    vectors = vectors.astype(float)
    distances = np.linalg.norm(vectors - vectors[row := names.index("007")], axis=1)
    if geometry == "poincare":
        room = 1 - (vectors**2).sum(axis=1)
        distances = np.arccosh(1 + 2 * distances**2 / (room * room[row]))
    best = np.argsort(distances)[1:5]
    found = graph.neighbours("007", top=4)
    assert [near["node"] for near in found] == [names[index] for index in best]
    assert [near["distance"] for near in found] == pytest.approx(distances[best], rel=1e-4)


def test_networkx_gets_each_standing_event_once():
    graph = learned(model="none")
    assert len(graph.to_networkx()) == len(USERS) + len(ITEMS)
    loop = edge("x", "x", "2026-03-07T00:00:00Z")
    graph.feed([loop, orders()[0] | {"op": "delete", "time": None}])
    graph.feed({"op": "forget", "source": "007"})
    exported = graph.to_networkx()
    standing = [row for row in orders() if row["source"] not in ("alice", "007")]
    assert Counter((u[1], v[1], e["relation"], e["time"]) for u, v, e in exported.edges.data()) == (
        Counter(
            (row["source"], row["target"], row.get("relation", "link"), row["time"])
            for row in (*standing, loop)
        )
    )
    assert ("user", "007") not in exported
    assert exported.nodes["item", "both"]["vector"].shape == (16,)
