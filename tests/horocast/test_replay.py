import json

import numpy as np
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.stages.rendering import _json_arrays

LIKES = {"ann": "tea", "bob": "jam", 'c"\\\x1b</b>é': "tea"}


def day(number):
    return f"2026-03-{number:02}T00:00:00Z"


def habits(days):
    return [
        {"source": who, "relation": "buys", "target": what, "time": day(number)}
        | {"source_type": "user", "target_type": "food"}
        for number in days
        for who, what in LIKES.items()
    ]


@pytest.fixture
def replay(cli, tmp_path):
    def run(events, *flags, **files):
        for name, rows in {"events": events, **files}.items():
            lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
            (tmp_path / f"{name}.in").write_text("\n".join(lines))
        flags += tuple(f"--{name.replace('_', '-')}={tmp_path / name}.in" for name in files)
        cli(
            "replay",
            tmp_path / "events.in",
            "--interval=1d",
            "--threads=1",
            "--out",
            tmp_path,
            *flags,
        )
        texts = {path.stem: path.read_text() for path in tmp_path.glob("*.jsonl")}
        return {name: list(map(json.loads, text.splitlines())) for name, text in texts.items()}

    return run


@pytest.mark.parametrize("model", ["default", "eth"])
def test_each_summary_announces_the_forecasts_of_the_period_that_opens(replay, model):
    out = replay(habits([1, 2, 3, 9]), f"--model={model}")
    assert [(s["period"]["start"], s["next_period"]["start"]) for s in out["periods"]] == [
        (day(a), day(b)) for a, b in ((1, 2), (2, 3), (3, 9), (9, 10))
    ]
    first, second = out["periods"][:2]
    assert (first["events"], second["scored"], second["coverage"]) == (3, 3, 1)
    for summary in out["periods"]:
        announced = [f for f in out["forecasts"] if f["period"] == summary["next_period"]]
        assert summary["next_forecasts"] == len(announced) == 3
        assert {forecast["source"] for forecast in announced} == LIKES.keys()
    assert len({forecast["id"] for forecast in out["forecasts"]}) == 12
    for candidates in (forecast["candidates"] for forecast in out["forecasts"]):
        scores = [candidate["score"] for candidate in candidates]
        assert scores == sorted(scores, reverse=True) and sum(scores) <= 1.001
    assert {v["node"] for v in out["embeddings"]} == {*LIKES, *LIKES.values()}
    assert all(np.linalg.norm(vector["vector"]) < 1 for vector in out["embeddings"])


def test_the_same_seed_gives_the_same_files(replay):
    assert replay(habits(range(1, 6))) == replay(habits(range(1, 6)))


def test_queries_are_answered_from_the_events_before_their_time(replay):
    ann = {"source": "ann", "relation": "buys", "time": day(4)}
    queries = {
        "too early": ann | {"time": day(1)},
        "targets": ann | {"explain": True, "top": 1},
        "sources": {"target": "jam", "relation": "buys", "time": day(4)},
        "link": ann | {"target": "jam"},
        "unheard of": ann | {"target": "oil"},
        "new": ann | {"only_new": True},
        "stranger": ann | {"source": "zed"},
        "after all": ann | {"time": day(28)},
        "ambiguous": ann | {"source": "tea", "time": day(28)},
        "no relation": ann | {"relation": "sells"},
        "no node": {"relation": "buys", "time": day(4)},
        "too many": ann | {"top": 10**6},
    }
    oil = habits([5])[0] | {"source": "tea", "target": "oil"}
    events = [*habits(range(1, 6)), oil, oil | {"source_type": "food"}]
    out = replay(events, queries=[query | {"id": name} for name, query in queries.items()])
    answers = {answer["id"]: answer for answer in out["answers"]}

    def offered(name):
        return [candidate["node"] for candidate in answers[name]["candidates"]]

    assert (offered("too early"), answers["too early"]["cold_start"]) == ([], True)
    assert (offered("targets"), answers["targets"]["period"]["start"]) == (["tea"], day(4))
    reason = answers["targets"]["candidates"][0]["because"][0]
    assert (reason["source"], reason["relation"], reason["target"]) == ("ann", "buys", "tea")
    assert reason["period"]["end"] <= day(4)
    assert (offered("sources")[0], answers["sources"]["target_type"]) == ("bob", "food")
    assert [(c["node"], c["rank"], c["new"]) for c in answers["link"]["candidates"]] == [
        ("jam", 2, True)
    ]
    assert [(c["score"], c["rank"]) for c in answers["unheard of"]["candidates"]] == [(0, None)]
    assert offered("new") == ["jam"]
    assert (offered("stranger"), answers["stranger"]["cold_start"]) == (["tea", "jam"], True)
    assert answers["after all"]["period"]["start"] == day(6)
    errors = [answers[name]["error"]["code"] for name in list(queries)[-4:]]
    assert errors == ["ambiguous", "unknown_relation", "missing_field", "bad_field"]


def test_a_forgotten_node_is_named_in_nothing_later(replay):
    events = [
        *habits([1, 2, 3]),
        {"op": "forget", "source": "bob"},
        {"op": "forget", "source": "jam"},
    ]
    events += [event for event in habits([4]) if event["source"] != "bob"]
    query = {"source": "ann", "relation": "buys", "explain": True, "time": day(4)}
    out = replay(events, queries=[query], watch_list=[{"source": "bob", "relation": "buys"}])
    later = [f for f in out["forecasts"] if f["period"]["start"] >= day(4)]
    said = json.dumps([later, out["answers"], out["embeddings"]])
    assert "ann" in said and "bob" not in said and "jam" not in said


def test_the_watch_list_is_forecast_past_the_cap_and_before_it_is_seen(replay):
    watched = [{"source": name, "relation": "buys"} for name in ("bob", "zed")]
    out = replay(habits([1]), "--max-forecasts=0", watch_list=watched)
    assert [(f["source"], "cold_start" in f) for f in out["forecasts"]] == [
        ("bob", False),
        ("zed", True),
    ]
    assert (out["periods"][0]["next_forecasts"], out["periods"][0]["omitted"]) == (2, 2)


def test_bad_rows_are_kept_with_their_lines_and_the_rest_go_on(replay):
    good = habits([1])
    out = replay([good[0], "{oops", good[1] | {"op": "x"}, good[2]], "--model=none")
    assert [(r["line"], r["cause"]) for r in out["rejected"]] == [
        (2, "malformed"),
        (3, "unknown_op"),
    ]
    assert (out["rejected"][0]["record"], out["periods"][0]["events"]) == ("{oops", 2)


def test_a_query_s_time_is_spelled_as_the_events_are(replay):
    events = [event | {"time": f"0{n}/03/2026"} for n in (1, 2) for event in habits([n])]
    query = {"source": "ann", "relation": "buys", "time": "02/03/2026"}
    out = replay(events, "--date-format=%d/%m/%Y", queries=[query])
    assert out["answers"][0]["period"]["start"] == day(2)


def test_a_query_with_no_time_is_refused_by_its_line(replay):
    with pytest.raises(HorocastError, match=r"line 1.*time"):
        replay(habits([1]), queries=[{"source": "ann"}])


def test_vectors_are_spelled_as_json_and_never_rounded_outwards():
    vectors = np.array([[0, -0.9999999, 1e-7], [12.5, -345.25, 0.25]], np.float32)
    spelled = [json.loads(row.tobytes().rstrip(b"\0")) for row in _json_arrays(vectors)]
    assert spelled == [[0, -0.999999, 0], [12.5, -345.25, 0.25]]
