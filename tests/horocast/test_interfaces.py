"""Queries and surprises mean the same through Python, `replay` and HTTP."""

import json
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from horocast import Graph
from horocast.demo.local import Local
from horocast.web.server import serving
from tests.horocast.pages import run
from tests.horocast.shop import ITEMS, SETTINGS, orders

PRICES = dict(zip(ITEMS, (4, 4, 4, 4, 400), strict=True))
VIEW = orders()[-1] | {"source": "alice", "relation": "viewed", "target": "coffee"}
EVENTS = [
    row | {"id": f"order-{n}", "weight": PRICES[row["target"]]}
    for n, row in enumerate(orders(range(1, 15)))
] + [VIEW | {"time": "2026-03-14T12:00:00Z"}]
ALICE = {"source": "alice", "relation": "bought"}
QUERIES = {
    "plain": ALICE,
    "among": ALICE | {"among": ["milk", "tea", "nothing"]},
    "exclude": ALICE | {"exclude": ["tea", "milk"], "top": 3},
    "only_new": ALICE | {"only_new": True},
    "exclude_linked": ALICE | {"exclude_linked": True},
    "near miss": ALICE | {"onlyNew": True},
    "other field": ALICE | {"trace": "x"},
    "as source": {"source": "both", "relation": "bought"},
    "as target": {"target": "both", "relation": "bought"},
    "link": ALICE | {"target": "milk"},
    "unweighted": ALICE | {"relation": "viewed"},
}
ASKED = [query | {"id": name} for name, query in QUERIES.items()]


def replay(folder, events, queries):
    for name, rows in (("events", events), ("queries", queries)):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--interval=1d", "--seed=3", "--threads=1", "--surprise-rate=1"]
    run("replay", folder / "events", "--out", folder, "--queries", folder / "queries", *flags)
    texts = ((folder / f"{name}.jsonl").read_text() for name in ("answers", "surprises"))
    return [list(map(json.loads, text.splitlines())) for text in texts]


def get(url, view, asked):
    try:
        reply = build_opener(ProxyHandler({})).open(f"{url}/api/{view}?{urlencode(asked, True)}")
    except HTTPError as error:
        reply = error
    with reply:
        return json.load(reply)


@pytest.fixture(scope="module", params=["replay", "python", "http"])
def results(request, tmp_path_factory):
    """The answers by their queries' names, and the latest surprises."""
    folder = tmp_path_factory.mktemp("interfaces")
    answers, surprises = replay(
        folder, EVENTS, [q | {"time": "2026-03-14T13:00:00Z"} for q in ASKED]
    )
    if request.param != "replay":
        graph = Graph("1d", surprise_rate=1, **SETTINGS)
        graph.feed(folder / "events")
        answers, surprises = graph.ask(ASKED), graph.surprises
    if request.param == "http":
        with serving(Local(graph), graph.settings, "127.0.0.1:0") as url:
            answers = [get(url, "query", query) for query in ASKED]
            surprises = get(url, "surprises", {})["surprises"]
    return dict(zip(QUERIES, answers, strict=True)), surprises


def test_filters_choose_the_candidates(results):
    def offered(name):
        return {candidate["node"] for candidate in results[0][name]["candidates"]}

    assert offered("plain") == offered("other field") == set(ITEMS)
    assert offered("among") == {"tea", "milk"}
    assert offered("exclude") == set(ITEMS) - {"tea", "milk"}
    assert offered("only_new") == set(ITEMS) - {"tea"}
    assert offered("exclude_linked") == set(ITEMS) - {"tea", "coffee"}
    assert "did you mean 'only_new'" in results[0]["near miss"]["error"]["message"]


def test_a_name_has_the_type_of_its_end_and_answers_are_live(results):
    answers, _ = results
    assert answers["as source"]["source_type"] == "user"
    assert answers["as target"]["target_type"] == "item"
    assert answers["plain"]["as_of"] == EVENTS[-1]["time"]
    assert answers["unweighted"]["candidates"][0]["node"] == "coffee"


def test_weights_are_expected_where_a_relation_has_them(results):
    answers, _ = results
    weights = {each["node"]: each["expected_weight"] for each in answers["plain"]["candidates"]}
    assert weights["tea"] == pytest.approx(4, rel=0.5) and weights["milk"] > weights["tea"]
    assert "expected_weight" not in answers["unweighted"]["candidates"][0]
    (link,) = answers["link"]["candidates"]
    assert link["surprise"] > 0 and 0 < link["rarity"] <= 1


def test_a_surprise_has_its_events_id_weight_and_line(results):
    order, view = results[1][-2:]
    assert {key: order[key] for key in EVENTS[-2]} == EVENTS[-2]
    assert order["origin"]["line"] == len(EVENTS) - 1 and order["origin"]["file"].endswith("events")
    assert not {"id", "weight"} & view.keys() and "new_link" in view["reasons"]


@pytest.mark.parametrize("time", ["2026-03-05T00:00:00Z", "2026-03-05T10:07:00Z"])
def test_no_answer_depends_on_an_event_at_or_after_its_time(tmp_path, time):
    past = [event for event in EVENTS if event["time"] < time]
    other = [
        VIEW | {"time": time, "relation": "bought", "target": "new", "weight": 1e6},
        VIEW | {"time": time, "source": "both", "source_type": "shop", "relation": "bought"},
        {"op": "delete", "id": "order-0", "time": time},
        {"op": "forget", "source": "milk", "source_type": "item", "time": time},
    ]
    asked = [query | {"time": time, "explain": True} for query in ASKED]
    answers = replay(tmp_path, EVENTS[:140], asked)[0]
    assert answers[0]["as_of"] == past[-1]["time"]
    assert answers == replay(tmp_path, past + other, asked)[0]
