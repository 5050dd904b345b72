"""Roles and shards in separate processes, on S3, killed and resharded, against a single process."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.harness.fleet import Fleet
from benchmarks.harness.graphs import Graph

FLAGS = "--interval=1", "--model=none", "--threads=1", "--checkpoint-every=0.5"
STEPS, RESHARDED_AT = 13, 11


def step(time):
    """Edges within ten groups of nodes, a repeat, a late edge, a bad record and a closing tick."""
    random = np.random.default_rng(time)
    ends = random.integers(10, size=(400, 1)) * 10 + random.integers(10, size=(400, 2))
    edges = [
        {"source": f"n{source}", "target": f"n{target}", "time": time, "id": f"{time}-{number}"}
        for number, (source, target) in enumerate(ends.tolist())
    ]
    late = {"source": f"new{time}", "target": "n0", "time": max(time - 1, 0)}
    return [*edges, edges[0], late, f"bad {time}".encode(), {"op": "tick", "time": time + 1}]


def send(graph, *times):
    graph.produce([record for time in times for record in step(time)])


def outputs(graph):
    return SimpleNamespace(
        periods=graph.values("periods"),
        embeddings=graph.values("embeddings"),
        rejected=[record.value for record in graph.records("rejected")],
    )


def counts(fleet):
    return {
        "trained": sum(fleet.metrics("embedder", "events_total")),
        "walks": sum(fleet.metrics("walker", "walks")),
        "edges": set(fleet.metrics("walker", "edges")),
        "nodes": fleet.metrics("intake", "nodes"),
        "repeats": fleet.metrics("intake", "repeats_total"),
    }


@pytest.fixture(scope="module")
def single(broker, tmp_path_factory):
    """It works while the other graph does, which saves a wait."""
    with Graph(broker.address, "test-alone", tmp_path_factory.mktemp("alone")) as graph:
        graph.create("events")
        graph.serve(*FLAGS)
        send(graph, *range(STEPS))
        yield graph


@pytest.fixture(scope="module")
def alone(single, apart):
    single.until("periods", STEPS)
    return outputs(single)


@pytest.fixture(scope="module")
def apart(broker, s3_server, tmp_path_factory):
    with Graph(broker.address, "test-apart", tmp_path_factory.mktemp("apart")) as graph:
        graph.create("events")
        fleet = Fleet(graph, *FLAGS, f"--state={s3_server.url}/apart")
        fleet.start(walker=2, embedder=2)
        send(graph, 0, 1, 2)
        fleet.until_periods(3)
        for time, victims in ((3, ("intake", "embedder")), (7, ("walker", "forecaster"))):
            send(graph, *range(time, time + 4))
            for role in victims:
                fleet.kill(role, fleet.shards[role] - 1)
            fleet.until_periods(time + 4)
        fleet.until_drained()
        before = counts(fleet)
        fleet.reshard("walker", 1, order=(1, 0))
        fleet.reshard("embedder", 3, order=(2, 1, 0))
        fleet.until_drained()
        after = counts(fleet)
        send(graph, *range(RESHARDED_AT, STEPS))
        fleet.until_periods(STEPS)
        fleet.until_drained()
        end = counts(fleet)
        return SimpleNamespace(**vars(outputs(graph)), before=before, after=after, end=end)


def test_the_periods_are_those_of_one_process(alone, apart):
    assert [(period["events"], period["late"]) for period in alone.periods] == [
        (401, int(time > 0)) for time in range(STEPS)
    ]
    assert apart.periods == alone.periods


def test_each_output_is_published_once(alone, apart):
    assert apart.rejected == alone.rejected == [f"bad {time}".encode() for time in range(STEPS)]
    rows = Counter((row["node"], row["period"]["start"]) for row in apart.embeddings)
    assert set(rows.values()) == {1}
    assert {node for node, _ in rows} == {row["node"] for row in alone.embeddings}


def test_every_edge_is_counted_once(apart):
    assert apart.end["trained"] == 401 * STEPS
    assert apart.end["edges"] == {401 * STEPS}
    assert (apart.end["nodes"], apart.end["repeats"]) == ([100 + STEPS], [STEPS])


def test_a_new_number_of_shards_keeps_the_edges_and_the_walks(apart):
    # Each old shard may have had a walk at a node, and the new one keeps --walks-per-node of them.
    assert apart.after == apart.before | {"walks": 100 + RESHARDED_AT}


def test_a_new_number_of_shards_carries_on_from_the_same_vectors(apart):
    def table(time):
        rows = [row for row in apart.embeddings if row["period"]["start"] <= time]
        vectors = {row["node"]: row["vector"] for row in rows}
        return np.array([vectors[f"n{number}"] for number in range(100)])

    first, before, after = table(0), table(RESHARDED_AT - 1), table(RESHARDED_AT)
    assert 0 < np.linalg.norm(after - before) < 0.5 * np.linalg.norm(after - first)
