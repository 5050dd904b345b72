from benchmarks.harness.clusters import ThreeBrokers
from benchmarks.harness.graphs import Graph
from horocast.streams.kafka import agents
from tests.streams.intake.driver import HOUR, at, edge, tick
from tests.streams.kafka.running import COUNTS, Running


def test_one_process_outlives_a_rolling_restart_and_names_a_dead_cluster(
    kafka_installed, tmp_path, monkeypatch
):
    with (
        ThreeBrokers(tmp_path / "kafka") as kafka,
        Graph(kafka.address, "g", tmp_path) as graph,
        graph.cluster() as cluster,
    ):
        service = Running(graph, *COUNTS, "--checkpoint-every=0.2").until_ready()
        assert {len(p["replica_nodes"]) for p in kafka.partitions()} == {3}
        for number, broker in enumerate(kafka.brokers):
            # Each partition, those of the coordinators too, loses its leader at least once.
            broker.stop()
            start = at("10:00") + number * HOUR
            graph.produce([edge(start)] * (number + 1) + [tick(start + HOUR)])
            graph.produce([{"id": number, "source": "a"}], "queries")
            service.values("periods", number + 1)
            log = graph.topic("_log"), 0
            end = cluster.extent(log)[1]
            service.until(lambda log=log, end=end: cluster.extent(log)[0] >= end - 1)
            if broker is not kafka.brokers[-1]:
                broker.start()
                kafka.until_in_sync()
        assert [summary["events"] for summary in graph.values("periods")] == [1, 2, 3]
        assert [answer["id"] for answer in service.values("answers", 3)] == [0, 1, 2]

        monkeypatch.setattr(agents, "STOP_SILENCE", 1)
        for broker in kafka.brokers:
            broker.kill()
        assert "Kafka does not answer" in service.stop().failure()
