"""Changing the number of shards and restarting, where no shard can see another's disk."""

from collections import Counter
from types import SimpleNamespace

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.harness.graphs import Graph

FLAGS = "--interval=1", "--model=none", "--threads=1", "--checkpoint-every=0.1"
EDGES, PERIODS = 200, 8
GONE = [f"gone-{number}" for number in range(6)]


def edges(time):
    pairs = [(f"n{number % 50}", f"n{number * (time + 1) % 47}") for number in range(EDGES)]
    pairs[: len(GONE)] = [(name if time == 0 else "n1", "n0") for name in GONE]
    return [{"source": source, "target": target, "time": time} for source, target in pairs]


def tick(time):
    return {"op": "tick", "time": time + 1}


def forgets(names):
    return [{"op": "forget", "source": name} for name in names]


def shard(graph, number, shards):
    place = "--role=walker", "--role=embedder", f"--shard={number}/{shards}"
    return graph.serve(*FLAGS, *place, state=f"shard-{number}")


def run_period(graph, time, *more):
    graph.produce([*edges(time), *more, tick(time)])
    graph.until("periods", time + 1)


def holds_records(graph, kind):
    keys = [TopicPartition(graph.topic(kind), number) for number in range(3)]
    with graph.admin() as admin:
        first, end = (
            admin.list_partition_offsets(dict.fromkeys(keys, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    return any(end[key].offset - first[key].offset > 1 for key in keys)  # 1 is a marker


def stored(folder):
    return {path.parent.name: path for path in sorted(folder.glob("shard-[01]/*/*.npz"))}


@pytest.fixture(scope="module")
def run(broker, tmp_path_factory):
    with Graph(broker.address, "test-resharding", tmp_path_factory.mktemp("shards")) as graph:
        graph.create("events")
        graph.serve(*FLAGS, "--role=intake", "--role=forecaster")
        second, first = shard(graph, 1, 2), shard(graph, 0, 2)
        for time in (0, 1):
            run_period(graph, time)

        # Down to 1. Shard 1 never comes back, and shard 0 has run on without it: the walker by two
        # periods and several checkpoints, and the embedder to the middle of an exchange.
        graph.produce(edges(2))
        first.until(lambda: first.metric("events_total") == 3 * EDGES // 2)
        second.kill()
        graph.produce([*forgets(GONE[:5]), tick(2)])
        for time in (3, 4):
            graph.produce([*edges(time), tick(time)])
            first.until(lambda t=time: first.metric("edges") == (t + 1) * EDGES - 5)
        first.stop()
        first = shard(graph, 0, 1)
        graph.until("periods", 5)

        # Up to 3, shard 0 last, as Kubernetes does it. The stream goes on meanwhile.
        third, second = shard(graph, 2, 3).until_ready(), shard(graph, 1, 3).until_ready()
        run_period(graph, 5)
        waited = second.log.read_text()
        first.kill()
        first = shard(graph, 0, 3)
        run_period(graph, 6)

        # Down to 2, shard 0 first, while the old ones still run.
        first.kill()
        first = shard(graph, 0, 2).until_ready()
        second.kill()
        second = shard(graph, 1, 2)
        run_period(graph, 7, *forgets(GONE[5:]))
        fenced = third.failure()

        def erased():
            traces = (path.read_bytes() for path in graph.folder.glob("shard-[01]/*/*.npz"))
            try:
                return not any(b"gone-" in trace for trace in traces)
            except FileNotFoundError:
                return False

        first.until(lambda: erased() and not holds_records(graph, "_handover"))
        return SimpleNamespace(
            periods=graph.values("periods"),
            embeddings=[(record.key, record.value) for record in graph.records("embeddings")],
            rows=graph.values("embeddings"),
            edges=[each.metric("edges") for each in (first, second)],
            trained=sum(each.metric("events_total") for each in (first, second)),
            folders=set(stored(graph.folder)),
            waited=waited,
            fenced=fenced,
        )


def test_every_event_is_learned_once(run):
    assert [period["events"] for period in run.periods] == [EDGES] * PERIODS
    assert run.edges == [EDGES * PERIODS - len(GONE)] * 2
    assert run.trained == EDGES * PERIODS


def test_every_vector_and_tombstone_is_published_once(run):
    rows = Counter((row["node"], row["period"]["start"]) for row in run.rows if row)
    assert set(rows.values()) == {1}
    assert rows.keys() >= {(f"n{n}", time) for n in range(50) for time in range(PERIODS)}
    tombstones = [key.decode() for key, value in run.embeddings if value is None]
    assert sorted(tombstones) == [f'["node","{name}"]' for name in GONE]
    assert not any(value for key, value in dict(run.embeddings).items() if b"gone" in key)


def test_a_shard_of_another_number_waits_or_is_fenced(run):
    assert "walker 1/3 waits for shard 0/3" in run.waited
    assert "another process has taken over" in run.fenced


def test_only_the_present_shards_checkpoints_are_left(run):
    assert run.folders == {f"{role}-{n}-of-2" for role in ("walker", "embedder") for n in (0, 1)}
