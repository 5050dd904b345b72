"""A service whose only state is in a bucket."""

from types import SimpleNamespace

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.harness.graphs import Graph
from horocast.streams.state.s3 import Objects

NAME = "to-be-forgotten"


def period(graph, time, *more):
    edges = [{"source": f"n{n}", "target": f"n{n * time % 7}", "time": time} for n in range(30)]
    graph.produce([*edges, *more, {"op": "tick", "time": time + 1}])
    return graph.until("periods", time + 1)


def log_offset(graph, spec):
    with graph.admin() as admin:
        key = TopicPartition(graph.topic("_log"), 0)
        return admin.list_partition_offsets({key: spec})[key].offset


def holds_name(objects):
    try:
        return any(NAME.encode() in bytes(objects.get(name)) for name in objects.names())
    except FileNotFoundError:
        return True


@pytest.fixture(scope="module")
def run(broker, s3_server, tmp_path_factory):
    url = f"{s3_server.url}/service"
    flags = "--interval=1", "--model=none", "--checkpoint-every=0.1", f"--state={url}"
    seen = SimpleNamespace()
    with Graph(broker.address, "test-s3", tmp_path_factory.mktemp("s3-service")) as graph:
        graph.create("events")
        service = graph.serve(*flags)
        period(graph, 0, {"source": NAME, "target": "n0", "time": 0})
        service.until(lambda: log_offset(graph, OffsetSpec.EARLIEST) and holds_name(Objects(url)))

        s3_server.kill()
        try:
            seen.stored_to = log_offset(graph, OffsetSpec.LATEST)
            for time in (1, 2):
                period(graph, time)
            service.until(lambda: service.log.read_text().count("cannot save a checkpoint") >= 4)
            seen.trimmed_to = log_offset(graph, OffsetSpec.EARLIEST)
            service.kill()
        finally:
            s3_server.start()

        service = graph.serve(*flags)
        seen.periods = period(graph, 3, {"op": "forget", "source": NAME})
        service.until(lambda: not holds_name(Objects(url)))
        service.until(lambda: log_offset(graph, OffsetSpec.EARLIEST) > seen.stored_to)
        seen.edges, seen.rows = service.metric("edges"), graph.values("embeddings")
        service.stop()
        seen.on_disk = [path.name for path in graph.folder.iterdir() if path.suffix != ".log"]
    return seen


def test_nothing_is_trimmed_that_the_store_does_not_have(run):
    assert 0 < run.trimmed_to <= run.stored_to


def test_a_kill_during_an_outage_loses_and_repeats_nothing(run):
    assert [summary["events"] for summary in run.periods] == [31, 30, 30, 30]
    assert run.edges == 120
    rows = [row and (row["node"], row["period"]["start"]) for row in run.rows]
    assert len(set(rows)) == len(rows)


def test_it_needs_no_disk(run):
    assert not run.on_disk
