import pytest

from benchmarks.harness.graphs import Graph


@pytest.fixture
def graph(broker, prefix, tmp_path):
    with Graph(broker.address, prefix, tmp_path) as made:
        yield made
