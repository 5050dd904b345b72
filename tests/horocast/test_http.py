"""The JSON API and who may read it, over a real socket."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pytest

from horocast import HorocastError
from horocast.commands.http_flags import token_of
from horocast.demo.local import Local
from horocast.streams.metrics import Reading
from horocast.web.server import serving
from horocast.web.status import Status
from tests.horocast.shop import ITEMS, MARKUP, USERS, learned, orders

GUARDED = ("/", "/static/page.js", "/api/status", "/api/periods")
OPEN = ("/metrics", "/healthz", "/readyz")


@pytest.fixture(scope="module")
def graph():
    return learned()


@pytest.fixture(scope="module")
def url(graph):
    with served(graph) as url:
        yield url


def served(graph, host="127.0.0.1", token=None):
    return serving(Local(graph), graph.settings, f"{host}:0", token)


def fetch(url, path, headers=None, method="GET"):
    with closing(HTTPConnection("127.0.0.1", int(url.rpartition(":")[2]), timeout=60)) as client:
        client.request(method, path, headers=headers or {})
        response = client.getresponse()
        response.text = response.read().decode()
        return response


def api(url, view, status=200, **asked):
    response = fetch(url, f"/api/{view}?{urlencode(asked, doseq=True)}")
    assert response.status == status, response.text
    return json.loads(response.text)


def names(reply):
    return [node["node"] for node in reply["nodes"]]


def test_status_and_periods_describe_the_graph(url, graph):
    status = api(url, "status")
    assert (status["events"], status["nodes"]) == (6 * len(USERS), len(USERS) + len(ITEMS))
    assert status["open_period"]["start"] == "2026-03-07T00:00:00Z"
    assert api(url, "periods", limit=2)["periods"] == graph.summaries[-2:]


def test_throughput_leaves_out_what_was_restored(graph):
    counts, ready = {"trained": 0}, []
    watched = SimpleNamespace(
        readings=lambda: [Reading("embedder", 0, counts)],
        ready=lambda: bool(ready),
        faults=list,
        reader=None,
    )
    status = Status(watched, graph.settings)
    for second, counts["trained"] in enumerate([0, 9000, 9100, 9400]):
        status.sample(second)
        ready.append(True)
    assert status.report()["events_per_second"] == [100, 200]


@pytest.mark.parametrize("chunk", [1, 2048])
def test_search_gives_exact_names_then_the_busiest(url, chunk, monkeypatch):
    monkeypatch.setattr("horocast.streams.stages.forecasting.exploring._CHUNK_NAMES", chunk)
    assert names(api(url, "search", q="ALI")) == ["alice", "Alicia"]
    assert names(api(url, "search", q="SÃO")) == ["São Paulo"]
    assert names(api(url, "search", q="u1", limit=2)) == ["u1", "u10"]
    assert names(api(url, "search", q=".*")) == names(api(url, "search", q="é" * 4096)) == []
    found = api(url, "search", q="o", limit=4)["nodes"]
    assert [node["type"] for node in found] == ["item", "item", "item", "user"]
    assert found == sorted(found, key=lambda node: -node["events"])


def test_a_node_has_the_topics_forecasts_with_reasons_and_its_neighbours(url, graph):
    node = api(url, "node", name=MARKUP)
    assert node["forecasts"] == [graph.forecast(MARKUP, "bought", top=5, explain=True)]
    assert node["forecasts"][0]["candidates"][0]["because"][0]["source"] == MARKUP
    assert node["neighbours"] == graph.neighbours(MARKUP)
    (sources,) = api(url, "node", name="both", type="item")["forecasts"]
    assert sources["target"] == "both" and "source" not in sources


def test_neighbours_can_be_of_one_type(url, graph):
    near = api(url, "node", name="tea", of_type="item")["neighbours"]
    assert near == graph.neighbours("tea", of_type="item")
    assert sorted(each["node"] for each in near) == sorted(set(ITEMS) - {"tea"})
    assert "film" in api(url, "node", 404, name="tea", of_type="film")["error"]["message"]


def test_the_overview_starts_from_a_source(url):
    overview = api(url, "overview")
    assert (overview["relations"], sorted(overview["types"])) == (["bought"], ["item", "user"])
    assert overview["start"]["type"] == "user"
    assert overview["example"]["source"] == overview["start"]["node"]


def test_a_node_of_the_open_period_is_found_with_its_events_and_every_relation():
    graph = learned(surprise_rate=1)
    first = orders([7])[0] | {"source": "zoe"}
    times = (f"2026-03-07T10:0{n}:00Z" for n in range(8))
    graph.feed(first | {"relation": f"r{n}", "time": time} for n, time in enumerate(times))
    with served(graph) as url:
        assert names(api(url, "search", q=" zoe ")) == ["zoe"]
        node = api(url, "node", name="zoe")
        assert api(url, "surprises", limit=3)["surprises"] == graph.surprises[-3:]
        assert "zoe" not in names(api(url, "disk", name="zoe"))
    assert (node["events"], node["vector"], node["neighbours"]) == (8, None, [])
    relations = [each["relation"] for each in node["forecasts"] + node["more_queries"]]
    assert relations == [f"r{n}" for n in reversed(range(8))] and len(node["forecasts"]) == 6
    assert {(each["source"], each["target"]) for each in node["recent_events"]} == {("zoe", "tea")}


def test_a_query_is_answered_as_on_the_topic(url, graph):
    reply = api(url, "query", source="007", relation="bought", top=2, only_new="true")
    assert reply == graph.forecast("007", "bought", top=2, only_new=True)


def test_the_disk_keeps_each_radius_and_adds_the_chosen_node(url, graph):
    nodes = api(url, "disk", limit=len(ITEMS), name="007")["nodes"]
    assert [node["type"] for node in nodes] == ["item"] * len(ITEMS) + ["user"]
    everyone, types, vectors = graph.embeddings()
    norms = dict(
        zip(zip(everyone, types, strict=True), np.linalg.norm(vectors, axis=1), strict=True)
    )
    for node in nodes:
        radius = np.hypot(node["x"], node["y"])
        assert radius == pytest.approx(norms[node["node"], node["type"]], abs=1e-4)


@pytest.mark.parametrize(
    ("view", "asked", "status", "said"),
    [
        ("node", {"name": "nobody"}, 404, "nobody"),
        ("node", {"name": "both"}, 400, "give its type"),
        ("node", {}, 400, "name"),
        ("search", {"q": "a", "limit": "9" * 5000}, 400, "limit"),
        ("disk", {"limit": "0"}, 400, "limit"),
        ("query", {"source": "alice", "relation": "sold"}, 400, "sold"),
        ("query", {"source": "alice", "explain": "maybe"}, 400, "explain"),
        ("query", {"source": "alice", "topK": "3"}, 400, "did you mean 'top'"),
        ("other", {}, 404, "search"),
    ],
)
def test_a_bad_request_gets_a_reason(url, view, asked, status, said):
    assert said in api(url, view, status, **asked)["error"]["message"]


def test_it_is_read_only_and_allows_nothing_from_elsewhere(url):
    assert fetch(url, "/api/query", method="POST").status == 405
    assert fetch(url, "/static/../page.py").status == 404
    for path in GUARDED:
        policy = fetch(url, path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_without_a_model_there_are_neighbours_and_a_forgotten_node_goes_at_once():
    graph = learned(model="none")
    with served(graph) as url:
        node = api(url, "node", name="alice")
        assert node["forecasts"] == [] and len(node["neighbours"]) == 10
        graph.feed({"op": "forget", "source": "alice"})
        api(url, "node", 404, name="alice")
        assert "alice" not in names(api(url, "disk")) + names(api(url, "search", q="a"))


def test_before_the_first_boundary_everything_is_empty():
    with served(learned([], model="none")) as url:
        assert names(api(url, "disk")) == names(api(url, "search", q="a")) == []
        assert api(url, "status")["open_period"] is None


def test_a_process_with_no_forecaster_says_where_to_ask(graph):
    readings = [Reading("walker", 1, {"lag": 7})]
    walker = SimpleNamespace(reader=None, readings=lambda: readings, faults=list, ready=bool)
    with serving(walker, graph.settings, "127.0.0.1:0") as url:
        assert api(url, "status")["roles"] == [{"role": "walker", "shard": 1, "lag": 7}]
        assert "--role forecaster" in api(url, "disk", 503)["error"]["message"]


def test_a_long_scan_holds_up_neither_probes_nor_queries(url, graph, monkeypatch):
    scanning, done = threading.Event(), threading.Event()

    def slow(vectors, point, top):
        scanning.set()
        done.wait(60)
        return np.arange(0), np.zeros(0)

    monkeypatch.setattr("horocast.streams.stages.forecasting.exploring.nearest", slow)
    monkeypatch.setattr("horocast.web.page.MOST_WAITING", 1)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(api, url, "node", name="alice")
        assert scanning.wait(60)
        assert [fetch(url, path).status for path in (*OPEN, "/api/status")] == [200] * 4
        assert graph.forecast("alice", "bought")["candidates"] and not reply.done()
        api(url, "periods", 503)
        done.set()
        assert reply.result()["node"] == "alice"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8750"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example:8750"}, 403),
        ({"Host": "["}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_on_loopback_other_sites_are_kept_out(url, headers, status):
    assert fetch(url, "/api/periods", headers).status == status


def test_off_loopback_with_no_token_only_metrics_and_probes_answer(graph):
    with served(graph, "0.0.0.0") as url:
        assert [fetch(url, path).status for path in OPEN] == [200] * 3
        for response in (fetch(url, path) for path in GUARDED):
            assert response.status == 403 and "--http-token" in response.text


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_a_token_opens_it_under_any_name(graph, host):
    def statuses(authorization):
        headers = {"Authorization": authorization.encode(), "Host": "horocast.example"}
        return {fetch(url, path, headers).status for path in GUARDED}

    basic = "Basic " + base64.b64encode("anyone:sés:ame".encode()).decode()
    with served(graph, host, "sés:ame") as url:
        assert statuses("Bearer sés:ame") == statuses(basic) == {200}
        for wrong in ("", "Bearer ", "Bearer sés", "Bearer sés:ame2", "Basic é", "sés:ame"):
            assert statuses(wrong) == {401}
        assert fetch(url, "/").headers["WWW-Authenticate"].startswith("Basic")
        assert [fetch(url, path).status for path in OPEN] == [200] * 3


def test_the_token_comes_from_one_place_and_is_never_empty(tmp_path):
    def token(text, path):
        return token_of({"http_token": text, "http_token_file": path and str(tmp_path / path)})

    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "empty").write_text("\n")
    assert (token(None, "token"), token("secret", None), token(None, None)) == (
        "secret",
        "secret",
        None,
    )
    for given in ((None, "empty"), (None, "absent"), ("", None), ("secret", "token")):
        with pytest.raises(HorocastError, match="--http-token"):
            token(*given)
