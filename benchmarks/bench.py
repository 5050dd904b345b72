"""A broker and scratch graphs for the benchmarks that go through Kafka."""

import json
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness.graphs import Graph
from benchmarks.zipf_events import write_events
from horocast.streams.kafka.broker import LocalBroker


@contextmanager
def new_graphs():
    """Starts a broker, and yields a function that makes a graph on it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(LocalBroker(0, folder / "kafka"))

        def new_graph():
            (folder / (name := f"bench-{uuid.uuid4().hex[:8]}")).mkdir()
            return stack.enter_context(Graph(broker.address, name, folder / name))

        yield new_graph


def fill(graph, events, nodes, periods, **shape):
    """Put a closed backlog on four partitions."""
    seen = write_events(graph.folder / "events.csv", events, nodes, periods, **shape)
    graph.run("send", graph.folder / "events.csv", "--close", "--interval=1h", "--partitions=4")
    print(f"{events:,} events over {seen:,} nodes and {periods} periods", flush=True)
    return graph


def drain(graph, periods, *flags):
    """The service, and the seconds from just before its first read to its last summary."""
    service = graph.serve("--interval=1h", "--log-format=json", *flags)
    service.until(lambda: len(graph.records("periods")) == periods, seconds=3600, pause=1)
    lines = [json.loads(x) for x in service.log.read_text().splitlines() if x.startswith("{")]
    started = next(line["time"] for line in lines if line["message"].startswith("intake"))
    # A summary is made only once its period's embeddings are committed.
    return service, graph.records("periods")[-1].timestamp / 1000 - started


def warm_up(new_graph, *flags):
    """A small run, so that nothing timed pays for compiling, in numba or in the JVM."""
    drain(fill(new_graph(), 50_000, 5_000, 3), 3, *flags)[0].stop()
