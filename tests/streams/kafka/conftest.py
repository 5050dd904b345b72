import pytest

from benchmarks.harness.graphs import Graph
from horocast.streams.kafka.broker import LocalBroker


@pytest.fixture
def graph(broker, prefix, tmp_path):
    with Graph(broker.address, prefix, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def strict_broker(kafka_installed, tmp_path_factory):
    """It enforces ACLs where there are any, and soon forgets a quiet transactional id."""
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "transactional.id.expiration.ms": "1000",
        "transaction.remove.expired.transaction.cleanup.interval.ms": "200",
    }
    with LocalBroker(0, tmp_path_factory.mktemp("strict-kafka"), None, properties) as running:
        yield running


@pytest.fixture
def strict_graph(strict_broker, prefix, tmp_path):
    with Graph(strict_broker.address, prefix, tmp_path) as made:
        yield made
