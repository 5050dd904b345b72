"""Three real brokers on loopback, with every partition on all three."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from kafka.admin import KafkaAdminClient
from kafka.errors import KafkaError

from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.broker import LocalBroker, Quorum, free_port

REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    # Few partitions, but enough that every broker coordinates some groups and transactions.
    "offsets.topic.num.partitions": "3",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "broker.session.timeout.ms": "4000",
    "leader.imbalance.check.interval.seconds": "2",  # so that leaders also move back
    "log.cleaner.dedupe.buffer.size": str(4 << 20),
}


class ThreeBrokers:
    def __init__(self, folder):
        cluster_id, ports = uuid.uuid4().hex[:22], [free_port() for _ in range(3)]
        self.brokers = [
            LocalBroker(0, Path(folder, str(n)), None, REPLICATED, Quorum(cluster_id, ports, n))
            for n in (1, 2, 3)
        ]
        self.address = ",".join(broker.address for broker in self.brokers)

    def __enter__(self):
        try:
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(LocalBroker.start, self.brokers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()

    def partitions(self, topics=None):
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            return [p for topic in admin.describe_topics(topics) for p in topic["partitions"]]

    def until_in_sync(self):
        """Wait until another broker may go, as a rolling restart does."""

        def in_sync():
            try:
                return all(len(partition["isr_nodes"]) == 3 for partition in self.partitions())
            except KafkaError:
                return False

        wait_for(in_sync, pause=0.3)
