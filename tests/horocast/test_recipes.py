"""docs/recipes.md, on made-up streams of the shapes that it shows."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pytest

from benchmarks.harness.graphs import Graph, encoded
from tests.horocast.pages import examples, run

PAGE = "recipes.md"
START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def graph(broker, prefix, tmp_path):
    with Graph(broker.address, prefix, tmp_path) as graph:
        yield graph


def commands(number):
    return [shlex.split(line)[1:] for line in examples(PAGE, "sh")[number].splitlines()]


def test_the_next_item_follows_from_the_last(capsys):
    random, rows = np.random.default_rng(0), examples(PAGE, "csv")[0].splitlines()
    visits = [("kettle", "teapot"), ("tent", "stove"), ("tent", "stove"), ("desk", "lamp")]
    for visit in range(1, 2000):
        for step, item in enumerate(visits[random.integers(4)]):
            rows.append(f"v{visit},{item},{START + timedelta(minutes=14 * visit + step):%F %T}")
    Path("views.csv").write_text("\n".join(rows))
    exec(examples(PAGE, "python")[0], names := {})
    offered = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert offered[0] == "teapot" and len(offered) == 3 and "kettle" not in offered
    assert [near["type"] for near in names["similar"]] == ["product"] * 3


def test_an_odd_payment_is_alerted_once(graph):
    random, shape = np.random.default_rng(0), json.loads(examples(PAGE, "json")[0])
    payments = [
        shape
        | {"payment": f"p-{n}", "payer": f"u{payer}", "payee": f"shop{payer % 7}"}
        | {"amount": round(random.normal(40, 5), 2), "at": str(START + timedelta(minutes=2 * n))}
        for n, payer in enumerate(random.integers(50, size=6000).tolist())
    ]
    payments[5900]["amount"] = 9400
    Path("payments.toml").write_text(examples(PAGE, "toml")[0])
    Path("payments.jsonl").write_text("\n".join(map(json.dumps, payments)))
    replay, serve, watch = commands(0)

    def odd(lines):
        found = {each["id"]: each for each in map(json.loads, lines.splitlines())}
        assert len(found) < 20 and "unusual_weight" in found["p-5900"]["reasons"]
        return found["p-5900"]

    run(*replay)
    assert odd(Path("trial/surprises.jsonl").read_text())["weight"] == 9400
    graph.create("payments")
    graph.produce(payments, "payments")
    service = graph.serve(*(graph.topic(w) if w == "payments" else w for w in serve[1:]))
    service.until(lambda: any(each["id"] == "p-5900" for each in graph.values("surprises")))
    service.kill()
    assert odd(run(*watch, *graph.flags, "--until-end").stdout)["origin"]["offset"] == 5900
    assert run(*watch, *graph.flags, "--until-end").stdout == ""


def test_a_change_log_gives_demand_in_duckdb(graph):
    change, topic = json.loads(examples(PAGE, "json")[1]), graph.topic("orders")
    Path("orders.toml").write_text(examples(PAGE, "toml")[1].replace("shop.public.orders", topic))
    graph.create("orders")
    with graph.producer() as producer:
        for n in range(200):
            row = {"order_id": n, "customer": f"c{n % 20}", "sku": "mocha" if n % 4 else "scone"}
            row["placed_at"] = change["after"]["placed_at"] + n // 20 * 86_400_000_000 + n
            producer.send(topic, encoded(change | {"after": row}), key=encoded({"order_id": n}))
        producer.flush()
    serve, watch = commands(1)
    graph.serve(*serve[1:])
    graph.until("periods", 9)
    run(*watch, *graph.flags)
    (mocha, most), (scone, fewer) = duckdb.sql(*examples(PAGE, "sql")).fetchall()
    assert (mocha, scone) == ("mocha", "scone") and 20 >= most > fewer > 0
