"""Changing the number of shards and restarting, where no shard can see another's disk."""

from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.harness.graphs import Graph
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.handover import Handover
from tests.streams.kafka.running import Running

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


def holds_records(graph, kind):
    keys = [TopicPartition(graph.topic(kind), number) for number in range(3)]
    with graph.admin() as admin:
        first, end = (
            admin.list_partition_offsets(dict.fromkeys(keys, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    return any(end[key].offset - first[key].offset > 1 for key in keys)  # 1 is a marker


def checkpoints(graph):
    return list(graph.folder.glob("shard-[01]/*/*.npz"))


def erased(graph):
    with suppress(FileNotFoundError):
        return not any(b"gone-" in path.read_bytes() for path in checkpoints(graph))


def scenario(graph, start):
    def shard(number, shards):
        place = "--role=walker", "--role=embedder", f"--shard={number}/{shards}"
        return start(*place, state=f"shard-{number}")

    def close(time, *more):
        graph.produce([*edges(time), *more, tick(time)])
        return rest.values("periods", time + 1)

    rest = start("--role=intake", "--role=forecaster")
    second, first = shard(1, 2), shard(0, 2)
    for time in (0, 1):
        close(time)

    # Down to 1. Shard 1 never comes back, and shard 0 has run on without it: the walker by two
    # periods, and the embedder to the middle of an exchange.
    graph.produce(edges(2))
    first.until(lambda: first.gauge("embedder", "trained") == 3 * EDGES // 2)
    second.__exit__(None)
    graph.produce([*forgets(GONE[:5]), tick(2)])
    for time in (3, 4):
        graph.produce([*edges(time), tick(time)])
        first.until(lambda t=time: first.gauge("walker", "edges") == (t + 1) * EDGES - 5)
    first.__exit__(None)
    first = shard(0, 1)
    first.values("periods", 5)

    # Up to 3, shard 0 last, as Kubernetes does it. The stream goes on meanwhile.
    third, second = shard(2, 3).until_ready(), shard(1, 3).until_ready()
    close(5)
    waited = [role.standing_by for role in second.service.roles]
    first.__exit__(None)
    first = shard(0, 3)
    close(6)

    # Down to 2, shard 0 first, while the old ones still run.
    first.__exit__(None)
    first = shard(0, 2).until_ready()
    fenced = [old.stop().failure() for old in (second, third)]
    second = shard(1, 2)
    periods = close(7, *forgets(GONE[5:]))
    first.until(lambda: erased(graph) and not holds_records(graph, "_handover"))
    return SimpleNamespace(
        periods=periods,
        embeddings=[(record.key, record.value) for record in graph.records("embeddings")],
        rows=graph.values("embeddings"),
        edges=[each.gauge("walker", "edges") for each in (first, second)],
        trained=sum(each.gauge("embedder", "trained") for each in (first, second)),
        folders={path.parent.name for path in checkpoints(graph)},
        waited=waited,
        fenced=fenced,
    )


@pytest.fixture(scope="module")
def run(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    with Graph(broker.address, "test-resharding", folder) as graph, ExitStack() as stack:
        graph.create("events")

        def start(*flags, **options):
            running = Running(graph, *FLAGS, *flags, **options)
            stack.callback(lambda: running.stop()._ended.exception(120))
            return running

        return scenario(graph, start)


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
    assert run.waited == [True, True]
    assert all("another process has taken over" in said for said in run.fenced)


def test_only_the_present_shards_checkpoints_are_left(run):
    assert run.folders == {f"{role}-{n}-of-2" for role in ("walker", "embedder") for n in (0, 1)}


def test_a_change_that_cannot_work_stops_nobody_and_one_that_crashed_can_be_taken_back(
    graph, monkeypatch
):
    def walker(place, state="state"):
        return Running(graph, *FLAGS, "--role=walker", f"--shard={place}", state=state)

    def close(time):
        graph.produce([*edges(time), tick(time)])
        return [period["events"] for period in rest.values("periods", time + 1)]

    def crash(*_):
        raise HorocastError("crashed")

    graph.create("events")
    others = "--role=intake", "--role=embedder", "--role=forecaster"
    with Running(graph, *FLAGS, *others) as rest, graph.cluster() as cluster:
        with walker("0/2"), walker("1/2"):
            close(0)
            rest.until(lambda: cluster.extent((graph.topic("_log"), 0))[0])
            assert "has no checkpoint from which" in walker("0/3", "empty").failure()
            close(1)
        with monkeypatch.context() as patch:
            patch.setattr(Handover, "records", crash)
            assert walker("0/3").failure() == "crashed"
        with walker("1/2") as second:
            second.until_ready()
            assert second.service.roles[0].standing_by
            with walker("0/2"):
                assert close(2) == [EDGES] * 3
