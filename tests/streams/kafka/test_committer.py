"""The commit order, failed at each of its steps on the real broker."""

import pytest
from aiokafka import AIOKafkaProducer

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.saver import Saver
from tests.streams.intake.driver import HOUR, at, edge, tick
from tests.streams.kafka.running import COUNTS, Running

STEPS = [
    (AIOKafkaProducer, "commit_transaction", "before"),
    (AIOKafkaProducer, "commit_transaction", "after"),
    (Saver, "copy", "after"),
    (Saver, "write", "after"),
    (Cluster, "keep", "after"),
    (Cluster, "trim", "after"),
]


class Trap:
    """Fails the forecaster at one step of the first commit that has a summary."""

    def __init__(self, patch, owner, name, moment):
        self.armed = False
        commit = AIOKafkaProducer.commit_transaction

        async def committing(producer):
            topics = {key.topic for key in producer._txn_manager._txn_partitions}
            summary = any(topic.endswith(".periods") for topic in topics)
            if summary and (name, moment) == ("commit_transaction", "before"):
                raise HorocastError("trapped")
            await commit(producer)
            if summary and name == "commit_transaction":
                raise HorocastError("trapped")
            self.armed |= summary

        def failing(*arguments, **options):
            result = original(*arguments, **options)
            if self.armed and is_forecaster(*arguments):
                raise HorocastError("trapped")
            return result

        original = getattr(owner, name)
        patch.setattr(owner, name, failing)
        patch.setattr(AIOKafkaProducer, "commit_transaction", committing)


def is_forecaster(owner, first, *_):
    if isinstance(owner, Saver):
        return "forecaster-0-of-1" in str(owner._store)
    topics = () if isinstance(first, str) else {topic.rpartition(".")[2] for topic, _ in first}
    return first == "forecaster" or "_vectors" in topics


def test_a_failure_at_each_step_loses_and_repeats_nothing(graph):
    flags = (*COUNTS, "--checkpoint-every=0")
    for number, step in enumerate(STEPS):
        start = at("10:00") + number * HOUR
        graph.produce([edge(start, f"n{number}")] * (number + 1) + [tick(start + HOUR)])
        with pytest.MonkeyPatch.context() as patch:
            Trap(patch, *step)
            assert Running(graph, *flags).failure() == "trapped"
    with Running(graph, *flags) as service:
        summaries = service.values("periods", len(STEPS))
    assert [summary["events"] for summary in summaries] == [1, 2, 3, 4, 5, 6]
    vectors = [(v["node"], v["period"]["start"]) for v in graph.values("embeddings")]
    assert len(vectors) == len(set(vectors)) > len(STEPS)


def test_an_outage_that_outlasts_the_groups_offsets_repeats_nothing(graph):
    graph.produce([edge("10:00"), b"bad", tick("11:00")])
    graph.produce([{"id": 1, "source": "a"}], "queries")
    with Running(graph, *COUNTS, "--checkpoint-every=1000", state="first") as service:
        service.values("periods", 1)
        service.values("answers", 1)
    with graph.admin() as admin:
        groups = [g["group_id"] for g in admin.list_groups() if graph.prefix in g["group_id"]]
        assert set(admin.delete_groups(groups).values()) == {"OK"}
    graph.produce([edge("11:10"), tick("12:00")])
    graph.produce([{"id": 2, "source": "a"}], "queries")
    # With no checkpoint, every step is taken again.
    with Running(graph, *COUNTS, state="second") as service:
        assert [s["period"]["start"][11:16] for s in service.values("periods", 2)] == [
            "10:00",
            "11:00",
        ]
        assert [answer["id"] for answer in service.values("answers", 2)] == [1, 2]
    assert len(graph.records("rejected")) == 1


def test_a_query_is_answered_after_kafka_has_forgotten_the_transactional_id(strict_graph):
    graph = strict_graph
    with Running(graph, *COUNTS).until_ready() as service, graph.admin() as admin:

        def forgotten():
            listed = admin.list_transactions().values()
            return not any(graph.prefix in t.transactional_id for each in listed for t in each)

        service.until(forgotten)
        graph.produce([{"id": 1, "source": "a"}], "queries")
        graph.produce([edge("10:00"), tick("11:00")])
        assert [answer["id"] for answer in service.values("answers", 1)] == [1]
        assert [summary["events"] for summary in service.values("periods", 1)] == [1]
