"""docs/getting-started.md, followed from top to bottom on the real broker."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness.graphs import Graph
from tests.horocast.pages import examples, run

PAGE = "getting-started.md"
LINES = "".join(examples(PAGE, "sh")).splitlines()
COMMANDS = {words[1]: words[2:] for words in map(shlex.split, LINES)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The page's settings, and its rows on each of the last ten days of the month."""
    monkeypatch.chdir(tmp_path)
    Path("shop.toml").write_text(*examples(PAGE, "toml"))
    header, rows = examples(PAGE, "csv")[0].split("\n", 1)
    days = (rows.replace("03-01", f"03-{day}") for day in range(22, 32))
    Path("orders.csv").write_text(f"{header}\n{''.join(days)}")


def test_a_file_goes_to_a_backtest():
    assert "baseline" in json.loads(run("evaluate", *COMMANDS["evaluate"]).stdout)["test"]
    assert json.loads(run("replay", *COMMANDS["replay"]).stdout)["events"] == 20


def test_the_producer_and_the_subscriber_get_a_live_forecast(broker, prefix, tmp_path):
    script = "\n".join(examples(PAGE, "python"))
    script = script.replace("localhost:9092", broker.address).replace('"horocast.', f'"{prefix}.')
    with Graph(broker.address, prefix, tmp_path) as graph:
        service = graph.serve(*COMMANDS["serve"], "--http-token=secret")
        run("send", *COMMANDS["send"], *graph.flags)
        graph.until("periods", 10)
        said = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=180)
        assert said.startswith("For the day from 2026-04-02T00:00:00Z\n  dave buys tea: ")
        assert service.get("/api/status")[0] == 401
