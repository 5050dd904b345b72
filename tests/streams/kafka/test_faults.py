import asyncio
import signal
import sys
import time
from pathlib import Path

import pytest

from benchmarks.faults import torture
from benchmarks.harness.graphs import Graph
from benchmarks.zipf_events import write_events
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import LocalBroker
from horocast.streams.kafka.publisher import Outgoing, Publisher
from horocast.streams.kafka.settings import ROLES
from tests.streams.intake.driver import HOUR, at, edge, tick

FLAGS = ("--interval=1h", "--model=none")


def test_kills_and_a_broker_restart_lose_and_repeat_nothing(kafka_installed, tmp_path):
    write_events(tmp_path / "events.csv", events=3000, nodes=200, periods=15)
    values = {"interval": "1h", "horizon": "4", "max_forecasts": 20, "threads": 1}
    audit = torture(tmp_path, tmp_path / "events.csv", values, kills=3, restarts=1, apart=False)
    for name in ("lost", "counted twice", "late", "outputs repeated", "outputs missing"):
        assert audit[name] == 0, audit
    assert audit["same walks"] and audit["same history"] and audit["outputs"] > 300


def test_a_crash_of_each_role_at_each_point_of_its_commit_repeats_nothing(graph, tmp_path):
    graph.produce([edge("10:00"), b"bad", edge("11:00", "c"), edge("11:10", "c"), tick("12:00")])
    graph.produce([{"id": 1, "source": "a"}], "queries")
    (points := tmp_path / "points").mkdir()
    names = [f"{role}-{moment}" for role in (*ROLES, "queries") for moment in ("before", "after")]
    for name in (*names, "checkpoint"):
        (points / name).touch()
    crashing = [sys.executable, Path(__file__).with_name("crashing.py"), points]
    while any(points.iterdir()):
        process = graph.serve(*FLAGS, "--checkpoint-every=0", launcher=crashing)
        assert process.popen.wait(180) == -signal.SIGKILL, process.log.read_text()
        # A role whose last commit went through as another crashed needs more to do.
        rounds = len(graph.processes)
        graph.produce([edge(at("12:00") + rounds * HOUR), tick(at("13:00") + rounds * HOUR)])
        graph.produce([{"id": 1 + rounds, "source": "a"}], "queries")

    service = graph.serve(*FLAGS)
    assert [s["events"] for s in graph.until("periods", 3 + rounds)] == [1, 2, 0] + [1] * rounds
    assert [answer["id"] for answer in graph.until("answers", 1 + rounds)] == [
        *range(1, 2 + rounds)
    ]
    assert [record.value for record in graph.records("rejected")] == [b"bad"]
    vectors = [(v["node"], v["period"]["start"]) for v in graph.values("embeddings")]
    assert len(vectors) == len(set(vectors)) >= 4
    assert service.metric("events_total") == 3 + rounds


def test_training_goes_on_during_a_slow_commit_and_a_kill_then_loses_nothing(graph, tmp_path):
    (tmp_path / "embedder-held").touch()
    graph.produce([edge("10:00"), tick("11:30")])
    holding = [sys.executable, Path(__file__).with_name("crashing.py"), tmp_path]
    service = graph.serve(*FLAGS, launcher=holding)
    service.until(lambda: service.metric("events_total") == 1)
    graph.produce([edge("11:40", "c")])
    service.until(lambda: service.metric("events_total") == 2)
    assert graph.values("embeddings") == []
    service.kill()

    graph.produce([tick("12:30")])
    graph.serve(*FLAGS)
    assert [summary["events"] for summary in graph.until("periods", 2)] == [1, 1]
    vectors = [(v["node"], v["period"]["start"]) for v in graph.values("embeddings")]
    assert len(vectors) == len(set(vectors)) >= 4


def test_one_failed_send_hides_its_whole_transaction(graph):
    graph.create("forecasts")
    graph.create("periods", max_message_bytes=1000)

    async def publish(size):
        outgoing = [
            Outgoing(graph.topic(kind), [(b"k", b"1" * size)]) for kind in ("forecasts", "periods")
        ]
        with graph.cluster() as cluster:
            async with Publisher(cluster, graph.prefix) as publisher:
                await publisher.commit(outgoing)

    with pytest.raises(HorocastError, match=r"could not publish.*max.message.bytes"):
        asyncio.run(publish(2000))
    asyncio.run(publish(1))
    assert graph.values("forecasts") == graph.values("periods") == [1]


def test_health_fails_while_the_broker_is_down_but_not_while_idle(kafka_installed, tmp_path):
    with (
        LocalBroker(0, tmp_path / "kafka") as broker,
        Graph(broker.address, "g", tmp_path) as graph,
    ):
        service = graph.serve(*FLAGS, "--role=intake", "--stuck-after=3").until_ready()
        time.sleep(4)
        service.until(lambda: service.get("/healthz")[0] == 200, seconds=10)
        broker.kill()
        service.until(lambda: "not heard from the broker" in service.get("/healthz")[1])
        broker.start()
        graph.produce([edge("10:00"), tick("10:01")])
        service.until(lambda: service.metric("accepted_total") == 1)
        service.until(lambda: service.get("/healthz")[0] == 200)
