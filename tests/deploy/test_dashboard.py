"""A real Prometheus, with the shipped configuration, scrapes a running pipeline."""

import json
import math
import random
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import yaml

from benchmarks.harness.graphs import Graph, wait_for
from benchmarks.harness.programs import DEPLOY, find, output
from horocast.streams.kafka.broker import free_port
from horocast.streams.metrics import ANY_ROLE, BY_ROLE

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}


@contextmanager
def prometheus(target, folder):
    """Yields a function that asks its API."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(path, **fields):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(fields)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def listening():
        assert server.poll() is None
        try:
            return ask("rules")["groups"]
        except urllib.error.URLError:
            return None

    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"
    command = [find("prometheus"), *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            wait_for(listening)
            yield ask
        finally:
            server.kill()


def flights():
    chance = random.Random(0)
    for day in range(1, 6):
        for plane in chance.choices(range(30), k=100):
            target = f"port-{(plane + chance.randrange(3)) % 12}"
            yield {"source": f"plane-{plane}", "target": target, "time": f"2024-01-0{day}T12:00Z"}


@pytest.fixture(scope="module")
def watched(broker, tmp_path_factory):
    find("prometheus")
    folder = tmp_path_factory.mktemp("watched")
    with Graph(broker.address, "test-dashboard", folder) as graph:
        service = graph.serve("--backlog-forecasts", "--interval=1d", "--threads=1")
        with prometheus(service.url.removeprefix("http://"), folder) as ask:

            def values(query):
                return [float(row["value"][1]) for row in ask("query", query=query)["result"]]

            # A rate needs a sample from before the events.
            service.until_ready().until(lambda: values("horocast_pairs_total"), pause=0.2)
            graph.produce([b"{oops", *flights(), {"op": "tick", "time": "2024-01-06"}])
            service.until(lambda: values("horocast_periods_total") == [5], pause=0.2)
            yield SimpleNamespace(service=service, ask=ask, values=values)


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_the_panel_returns_data(watched, title):
    for target in PANELS[title]["targets"]:
        query = target["expr"].replace("$job", "horocast").replace("$__rate_interval", "10m")
        values = watched.values(query)
        assert values and all(map(math.isfinite, values)), query


def test_the_menu_of_graphs_finds_this_one(watched):
    menu = DASHBOARD["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", menu).groups()
    assert watched.ask(f"label/{label}/values", **{"match[]": metric}) == ["horocast"]


def test_the_figures_are_the_streams_own(watched):
    assert watched.values("horocast_events_total") == [500]
    assert watched.values('horocast_rejected_total{cause="malformed"}') == [1]
    assert watched.values("horocast_nodes") == [42]
    links = {(flight["source"], flight["target"]) for flight in flights()}
    assert watched.values("horocast_history_links") == [len(links)]


def test_the_stages_report_every_metric_and_promtool_accepts_them(watched):
    for spec in (*ANY_ROLE, *(spec for specs in BY_ROLE.values() for spec in specs)):
        assert len(watched.values(f"horocast_{spec.name}")) >= len(spec.keys), spec.name
    output("promtool", "check", "metrics", input=watched.service.get("/metrics")[1])


def test_the_rules_use_metrics_that_exist_and_a_finished_backfill_stalls_nothing(watched):
    (group,) = watched.ask("rules")["groups"]
    for rule in group["rules"]:
        assert rule["health"] == "ok"
        assert all(map(watched.values, re.findall(r"horocast_\w+", rule["query"])))
    assert not watched.values('ALERTS{alertname="HorocastWatermarkStalled"}')
