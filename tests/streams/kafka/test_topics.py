"""Topics that others have made, changed or fenced off."""

from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.admin import ACLResourcePatternType as Match
from kafka.errors import PolicyViolationError

from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.admin import Admin, Topic
from tests.streams.intake.driver import edge, tick
from tests.streams.kafka.running import COUNTS, Running

# As docs/operations.md lists them, without the optional ones.
RIGHTS = {"TOPIC": "CREATE READ WRITE DELETE ALTER", "GROUP": "READ", "TRANSACTIONAL_ID": "WRITE"}


def allow(graph, rights):
    acls = [
        ACL(
            "User:ANONYMOUS",
            "*",
            ACLOperation[operation],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType[kind], f"{graph.prefix}.", Match.PREFIXED),
        )
        for kind, operations in rights.items()
        for operation in operations.split()
    ]
    with graph.admin() as admin:
        assert not admin.create_acls(acls)["failed"]


def test_settings_that_would_expire_data_are_mended(graph):
    graph.create("embeddings")
    graph.create("_log", retention_ms=60_000)
    with Running(graph, *COUNTS, "--role=walker").until_ready(), graph.cluster() as cluster:
        settings = cluster.admin.configs
        wait_for(lambda: settings(graph.topic("embeddings"))["cleanup.policy"] == "compact")
        wait_for(lambda: settings(graph.topic("_log"))["retention.ms"] == "-1")


def test_a_setting_that_cannot_be_mended_is_named(strict_graph):
    strict_graph.create("_walks", retention_ms=-1, retention_bytes=1000)
    allow(strict_graph, {"TOPIC": RIGHTS["TOPIC"] + " DESCRIBE_CONFIGS"})
    said = Running(strict_graph, *COUNTS).failure()
    assert "._walks has retention.bytes=1000" in said and "set retention.bytes=-1" in said


def test_the_documented_rights_are_enough_and_a_missing_one_is_named(strict_graph, caplog):
    graph = strict_graph
    allow(graph, RIGHTS | {"TRANSACTIONAL_ID": "DESCRIBE"})
    assert "may not use transactions" in Running(graph, *COUNTS, "--role=walker").failure()
    allow(graph, RIGHTS)
    graph.produce([edge("10:00"), tick("11:00")])
    with Running(graph, *COUNTS, "--checkpoint-every=0") as service, graph.cluster() as cluster:
        assert [summary["events"] for summary in service.values("periods", 1)] == [1]
        service.until(lambda: cluster.extent((graph.topic("_log"), 0))[0] > 0)
    assert "without DescribeConfigs" in caplog.text


def test_it_runs_without_topic_ids_or_a_say_in_segments(graph, monkeypatch):
    create, describe = Admin.create, Admin.describe

    def managed(admin, name, partitions, configs):
        if any(key.startswith("segment.") for key in configs):
            raise PolicyViolationError("segment.ms may not be set")
        create(admin, name, partitions, configs)

    monkeypatch.setattr(Admin, "create", managed)
    monkeypatch.setattr(Admin, "describe", lambda *given: Topic("None", describe(*given)[1]))
    graph.produce([edge("10:00"), tick("11:00")])
    with Running(graph, *COUNTS) as service, graph.cluster() as cluster:
        assert [summary["events"] for summary in service.values("periods", 1)] == [1]
        assert cluster.admin.configs(graph.topic("_log"))["retention.ms"] == "-1"


def test_a_mistyped_events_topic_is_named_and_not_created(graph):
    said = Running(graph, *COUNTS, "--events-topic", graph.topic("odrers")).failure()
    assert f"{graph.topic('odrers')} does not exist" in said
    with graph.admin() as admin:
        assert not [name for name in admin.list_topics() if graph.prefix in name]


def test_batches_keep_within_each_topic_s_record_limit(graph):
    for kind in ("rejected", "embeddings", "_log"):
        graph.create(kind, max_message_bytes=256_000)
    edges = [edge("10:00", f"{number:0300}") for number in range(2000)]
    graph.produce([b"x" * 300] * 2000 + edges + [tick("11:00")])
    with Running(graph, *COUNTS) as service:
        assert [summary["events"] for summary in service.values("periods", 1)] == [2000]
    assert (len(graph.records("rejected")), len(graph.records("embeddings"))) == (2000, 2001)


def test_a_topic_recreated_during_a_pause_is_a_gap(graph):
    graph.produce([edge("10:00"), tick("10:01")])
    service = Running(graph, *COUNTS, "--role=intake")
    service.until(lambda: service.gauge("intake", "events") == 1)
    with service.suspended(), graph.admin() as admin:
        admin.delete_topics([graph.topic("events")])
        wait_for(lambda: graph.topic("events") not in admin.list_topics())
        graph.create("events")
        graph.produce([edge("10:10")] * 9)
    assert f"{graph.topic('events')} was recreated" in service.failure()


def test_forgets_count_in_another_graph_s_own_events(graph):
    graph.create("old._log")
    graph.produce([edge("10:00"), {"op": "forget", "source": "a"}, tick("11:00")], "old.events")
    with Running(graph, *COUNTS, "--events-topic", graph.topic("old.events")) as service:
        assert [summary["events"] for summary in service.values("periods", 1)] == [1]
    assert [vector["node"] for vector in graph.values("embeddings") if vector] == ["b"]
