"""The service from outside, on the real broker."""

import asyncio
import json
import time

from aiokafka import AIOKafkaProducer
from kafka import TopicPartition

from benchmarks.harness.graphs import Graph, encoded, wait_for
from benchmarks.zipf_events import write_events
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.feed import Feed
from tests.streams.intake.driver import edge, tick
from tests.streams.kafka.running import Running

COUNTS = ("--interval=1h", "--model=none")


def headers(record):
    return {
        name.removeprefix("__connect.errors."): value.decode() for name, value in record.headers
    }


async def send_compressed(graph, codec, events):
    async with AIOKafkaProducer(**graph.client, compression_type=codec) as producer:
        for event in events:
            await producer.send(graph.topic("events"), encoded(event), partition=0)


def test_a_file_sent_to_four_partitions_is_forecast_as_replay_forecasts_it(graph, tmp_path, cli):
    write_events(file := tmp_path / "events.csv", events=6000, nodes=60, periods=6)
    assert (
        json.loads(graph.run("send", file, "--close", "--interval=1h", "--partitions=4"))["sent"]
        == 6000
    )
    service = graph.serve("--interval=1h", "--threads=1", "--backlog-forecasts")
    cli("replay", file, "--interval=1h", "--threads=1", "--out", tmp_path)
    replayed = [json.loads(line) for line in (tmp_path / "periods.jsonl").read_text().splitlines()]

    summaries = graph.until("periods", 6)
    for name in ("period", "events", "late", "next_period", "next_forecasts", "baseline_mrr"):
        assert [s[name] for s in summaries] == [s[name] for s in replayed]
    assert (
        abs(sum(s["mrr"] - r["mrr"] for s, r in zip(summaries[1:], replayed[1:], strict=True)))
        < 0.05
    )
    assert len(graph.records("forecasts")) == sum(s["next_forecasts"] for s in summaries)
    record, forecast = graph.records("forecasts")[-1], graph.values("forecasts")[-1]
    assert json.loads(record.key) == ["user", forecast["source"], forecast["relation"]]
    assert {candidate["type"] for candidate in forecast["candidates"]} == {"product"}
    assert (
        json.loads(graph.run("watch", "--from-start", "--limit=1")) == graph.values("forecasts")[0]
    )

    graph.produce(
        [{"id": "q", "source": forecast["source"], "relation": forecast["relation"]}, b"?"],
        "queries",
    )
    answer, error = graph.until("answers", 2)
    assert (answer["period"], answer["candidates"]) == (forecast["period"], forecast["candidates"])
    assert (graph.records("answers")[0].key, error["error"]["code"]) == (b'"q"', "malformed")
    assert (service.metric("events_total"), service.get("/healthz")[0]) == (6000, 200)
    service.stop()


def test_bad_compressed_and_aborted_records_beside_good_ones(graph):
    graph.create("events", 3)
    huge = b"{" + b"x" * 1_048_400
    graph.produce([b"{oops", edge("10:00"), None, b"\xff", huge], max_request_size=2**21)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        asyncio.run(send_compressed(graph, codec, [edge("10:01", codec, "b" * 500)] * 3))
    with graph.producer(transactional_id=graph.prefix) as producer:
        producer.init_transactions()
        for source, end in (
            ("aborted", producer.abort_transaction),
            ("kept", producer.commit_transaction),
        ):
            producer.begin_transaction()
            producer.send(graph.topic("events"), encoded(edge("10:02", source)), partition=1).get(
                30
            )
            end()
    # Partition 1 ends in a transaction marker, and partition 2 is never written.
    graph.produce([tick("11:00")])
    service = graph.serve(*COUNTS)

    assert [(s["events"], s["late"]) for s in graph.until("periods", 1)] == [(14, 0)]
    nodes = {vector["node"] for vector in graph.values("embeddings")}
    assert nodes == {"a", "b", "b" * 500, "gzip", "snappy", "lz4", "zstd", "kept"}
    *whole, cut = rejected = graph.records("rejected")
    assert [(r.key, r.value) for r in whole] == [(b"k", b"{oops"), (b"k", None), (b"k", b"\xff")]
    assert [headers(record)["offset"] for record in rejected] == ["0", "2", "3", "4"]
    assert huge.startswith(cut.value) and "truncated" in headers(cut)
    assert headers(cut)["exception.class.name"] == "malformed"
    assert service.metric("rejected_total", cause="malformed") == 4
    # Stamped by the clock, or retention would sweep away a backfill's results.
    assert time.time() - graph.records("periods")[0].timestamp / 1000 < 3600


def test_a_stop_resumes_and_a_forgotten_name_leaves_the_disk_and_the_log(graph):
    graph.produce([edge("10:00", "secret-name"), edge("10:01"), tick("11:00"), edge("12:30")])
    service = graph.serve(*COUNTS, "--checkpoint-every=0")
    graph.until("periods", 2)
    service.stop()
    assert "--interval 1h" in Running(graph, "--interval=1d", "--model=none").failure()
    assert "--dim 16" in Running(graph, *COUNTS, "--dim=8").failure()

    graph.produce([{"op": "forget", "source": "secret-name"}, edge("12:40"), tick("13:00")])
    service = graph.serve(*COUNTS, "--checkpoint-every=0")
    assert [summary["events"] for summary in graph.until("periods", 3)] == [2, 0, 2]
    assert service.metric("events_total") == 4
    gone = [r.value for r in graph.records("embeddings") if r.key == b'["node","secret-name"]']
    assert gone[0] and gone[-1] is None

    def kept():
        return b"".join(map(_read, (graph.folder / "state").glob("*/*.npz")))

    def logged():
        with Graph(graph.address, graph.prefix, graph.folder) as afresh:
            return b"".join(record.value for record in afresh.records("_log"))

    service.until(lambda: b"secret-name" not in kept() + logged(), pause=0.5)
    service.stop()
    assert "--state" in Running(graph, *COUNTS, state="empty").failure()


def _read(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b"secret-name"  # replaced under our eyes, so look again


def test_a_live_stream_closes_by_the_wall_clock_and_takes_on_a_new_partition(graph):
    service = graph.serve("--interval=2s", "--lateness=1s", "--model=none").until_ready()
    with graph.admin() as admin:
        admin.create_partitions({graph.topic("events"): 2})
    graph.produce([{"source": "a", "target": "b"}], partition=1)
    assert [summary["events"] for summary in graph.until("periods", 2)][:2] == [1, 0]
    assert service.get("/healthz")[0] == 200


def test_a_restarted_feed_names_every_partition_from_its_first_batch(graph):
    graph.create("events", 4)
    graph.produce([edge("10:00")])
    start = {(graph.topic("events"), number): 0 for number in range(4)}

    async def first_batch():
        async with Feed(Connection(graph.address), [graph.topic("events")], start) as feed:
            while not (fetched := await feed.take()):
                pass
            return fetched

    assert asyncio.run(first_batch()).keys() == start.keys()


def test_a_slow_or_paused_reader_s_backlog_waits_in_kafka(graph):
    graph.create("events")
    graph.produce([b"x" * 100_000] * 200)
    partition = graph.topic("events"), 0

    async def read():
        async with Feed(Connection(graph.address), [partition[0]], {}) as feed:
            batches = []
            await asyncio.sleep(1)
            feed.pause({partition})
            for number in range(10_000):
                if number == 5:
                    feed.pause(set())
                records, _ = (await feed.take()).get(partition, ([], None))
                batches.append([record.offset for record in records])
                if 199 in batches[-1]:
                    return batches

    batches = asyncio.run(read())
    assert sum(map(len, batches[:5])) < 70
    assert [offset for batch in batches for offset in batch] == list(range(200))


def test_a_second_instance_fences_the_first(graph):
    graph.produce([edge("10:00"), tick("11:00")])
    first = graph.serve(*COUNTS)
    graph.until("periods", 1)
    graph.serve(*COUNTS, state="other").until_ready()
    graph.produce([edge("11:10"), tick("12:00")])
    assert "taken over" in first.failure()
    assert [summary["events"] for summary in graph.until("periods", 2)] == [1, 1]


def test_lost_events_stop_the_service_until_the_gap_is_accepted(graph):
    def intake(*flags):
        return Running(graph, *COUNTS, "--role=intake", *flags)

    def accepts(events, *flags):
        with intake(*flags) as service:
            service.until(lambda: service.gauge("intake", "events") == events)

    graph.produce([edge("10:00"), tick("10:01")])
    accepts(1)
    graph.produce([edge("10:10"), edge("10:20"), edge("10:30")])
    with graph.admin() as admin:
        admin.delete_records({TopicPartition(graph.topic("events"), 0): 4})
    said = intake().failure()
    assert "offsets 2 to 3" in said and "--accept-gap" in said
    accepts(2, "--accept-gap")

    with graph.admin() as admin:
        admin.delete_topics([graph.topic("events")])
        wait_for(lambda: graph.topic("events") not in admin.list_topics())
    graph.create("events")
    graph.produce([edge("10:40")] * 9)
    assert "recreated" in intake().failure()
    accepts(11, "--accept-gap")


def test_history_then_existing_topics_count_nothing_twice(graph, tmp_path):
    old = tmp_path / "old.csv"
    rows = [f"ann,pen,2026-03-02T{t}:00Z" for t in ("08:10", "09:10", "10:10", "10:40")]
    old.write_text("\n".join(["source,target,time", *rows, "ann,,2026-03-02T09:20:00Z\n"]))
    orders, clicks = graph.topic("orders"), graph.topic("clicks")
    (config := tmp_path / "graph.toml").write_text(f"""
        interval = "1h"
        model = "none"
        [topics."{orders}"]
        format = "debezium"
        field = {{ source = "user", target = "sku", time = "at" }}
        [topics."{clicks}"]
        field = {{ source = "data.who", target = "data.page" }}
        set = {{ relation = "viewed" }}
    """)
    bought = [
        {"user": "ann", "sku": "pen", "at": f"2026-03-02T{t}:00Z"} for t in ("10:10", "10:40")
    ]
    graph.produce([{"op": "c", "after": row} for row in bought], "orders")
    viewed = {"source": "/web", "data": {"who": "bob", "page": 7}}
    graph.produce([viewed | {"time": f"2026-03-02T{t}:00Z"} for t in ("10:50", "11:30")], "clicks")
    graph.serve("--config", config, "--history", old, "--cutover", "2026-03-02T10:30:00Z")
    assert [(s["events"], s["late"]) for s in graph.until("periods", 3)] == [(1, 0), (1, 0), (3, 0)]
    (refused,) = graph.records("rejected")
    assert (refused.value, headers(refused)["offset"]) == (b"ann,,2026-03-02T09:20:00Z", "6")


def test_every_client_speaks_tls_and_scram(secure_broker, prefix, tmp_path):
    client = secure_broker.connection.kafka_python()
    with Graph(secure_broker.address, prefix, tmp_path, client) as graph:
        graph.flags += secure_broker.flags
        write_events(tmp_path / "events.csv", events=50, nodes=10, periods=2)
        graph.run("send", tmp_path / "events.csv", "--close", "--interval=1h")
        service = graph.serve(*COUNTS)
        assert [summary["events"] for summary in graph.until("periods", 2)] == [25, 25]
        service.stop()
        assert "secret" not in service.log.read_text()
