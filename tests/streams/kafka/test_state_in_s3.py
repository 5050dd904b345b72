"""A service whose only state is in a bucket."""

from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.harness.graphs import Graph
from horocast.streams.state.s3 import Objects
from tests.streams.kafka.running import Running

NAME = "to-be-forgotten"


def period(service, time, *more):
    edges = [{"source": f"n{n}", "target": f"n{n * time % 7}", "time": time} for n in range(30)]
    service.graph.produce([*edges, *more, {"op": "tick", "time": time + 1}])
    return service.values("periods", time + 1)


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
    flags = "--interval=1", "--model=none", "--checkpoint-every=0", f"--state={url}"
    seen = SimpleNamespace()
    with (
        Graph(broker.address, "test-s3", tmp_path_factory.mktemp("s3-service")) as graph,
        mock.patch("horocast.streams.state.s3.PATIENCE", timedelta(seconds=0.1)),
    ):
        graph.create("events")
        service = Running(graph, *flags)
        period(service, 0, {"source": NAME, "target": "n0", "time": 0})
        service.until(lambda: log_offset(graph, OffsetSpec.EARLIEST) and holds_name(Objects(url)))

        s3_server.kill()
        try:
            seen.stored_to = log_offset(graph, OffsetSpec.LATEST)
            for time in (1, 2, 3):
                period(service, time)
            seen.said = service.stop().failure()
            seen.trimmed_to = log_offset(graph, OffsetSpec.EARLIEST)
        finally:
            s3_server.start()

        with Running(graph, *flags) as service:
            seen.periods = period(service, 4, {"op": "forget", "source": NAME})
            service.until(lambda: not holds_name(Objects(url)))
            service.until(lambda: log_offset(graph, OffsetSpec.EARLIEST) > seen.stored_to)
            seen.edges, seen.rows = service.gauge("walker", "edges"), graph.values("embeddings")
        seen.on_disk = list(graph.folder.iterdir())
    return seen


def test_nothing_is_trimmed_that_the_store_does_not_have(run):
    assert 0 < run.trimmed_to <= run.stored_to


def test_a_stop_during_an_outage_loses_and_repeats_nothing(run):
    assert run.said.startswith("cannot save a checkpoint: cannot use s3://")
    assert [summary["events"] for summary in run.periods] == [31, 30, 30, 30, 30]
    assert run.edges == 150
    rows = [row and (row["node"], row["period"]["start"]) for row in run.rows]
    assert len(set(rows)) == len(rows)


def test_it_needs_no_disk(run):
    assert not run.on_disk
