"""`horocast backup` of a service that runs, restored after the log has been trimmed past it."""

import json

import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.state.locations import locate
from tests.streams.intake.driver import edge, tick
from tests.streams.kafka.running import COUNTS, Running

FLAGS = (*COUNTS, "--checkpoint-every=0")


def saved(service):
    readings = [reading.values for reading in service.service.readings()]
    return not any(each.get("checkpoint_age") or each.get("lag") for each in readings)


def test_a_backup_of_roles_at_different_entries_restores_with_other_shards(graph, cli, s3_server):
    state, out = graph.folder / "state", f"{s3_server.url}/{graph.prefix}"
    front, back = ("--role=intake", "--role=walker"), ("--role=embedder", "--role=forecaster")
    graph.produce([edge("10:00", "secret"), edge("10:01", "kept"), tick("11:00")])
    with Running(graph, *FLAGS, *front) as ahead:
        with Running(graph, *FLAGS, *back) as behind:
            behind.values("periods", 1)
        graph.produce([edge("11:05", "secret"), edge("11:06", "later"), tick("12:00")])
        ahead.until(lambda: ahead.gauge("walker", "edges") == 4 and saved(ahead))
        said = json.loads(cli("backup", *graph.flags, "--state", state, "--out", out).stdout)
        assert len(said["checkpoints"]) == 4
        with pytest.raises(HorocastError, match="already holds"):
            cli("backup", *graph.flags, "--state", state, "--out", out)

        graph.produce([edge("12:05"), {"op": "forget", "source": "secret"}, tick("13:00")])
        with Running(graph, *FLAGS, *back) as behind, graph.cluster() as cluster:
            behind.values("periods", 3)
            end = cluster.extent(log := (graph.topic("_log"), 0))[1]
            behind.until(lambda: cluster.extent(log)[0] >= end - 1)
            # With its first events gone, only the backup can supply them.
            cluster.admin.delete_before({(graph.topic("events"), 0): 6})

    graph.produce([edge("13:10", "new"), tick("14:00")])
    restored = (*FLAGS, "--rebuild", f"--state={out}")
    with (
        Running(graph, *restored, "--role=intake", *back) as service,
        Running(graph, *restored, "--role=walker", "--shard=0/2") as walker,
        Running(graph, *restored, "--role=walker", "--shard=1/2"),
    ):
        assert [summary["events"] for summary in service.values("periods", 4)] == [2, 2, 1, 1]
        walker.until(lambda: walker.gauge("walker", "edges") == 4)
    latest = {json.loads(record.key)[1]: record.value for record in graph.records("embeddings")}
    assert {name for name, value in latest.items() if value} == {"kept", "later", "a", "b", "new"}


def test_a_backup_that_would_lack_a_role_is_not_taken(graph, cli):
    graph.create("events")
    out = graph.folder / "backup"
    with Running(graph, *FLAGS, "--role=intake") as service:
        service.until_ready().until(lambda: locate(graph.folder / "state").shards("intake"))
        with pytest.raises(HorocastError, match="no checkpoint of walker 0/1"):
            cli("backup", *graph.flags, "--state", graph.folder / "state", "--out", out)
    assert not out.exists()
