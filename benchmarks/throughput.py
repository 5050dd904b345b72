"""`serve --model none` against a per-message Faust agent that does nothing, on one backlog.

Each clock starts at the first event read. Ours stops when the last period's embeddings are
committed; Faust's stops at its last message. Run it from the root: python -m benchmarks.throughput
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.zipf_events import write_events
from embedder.settings import TrainSettings
from streams.broker import LocalBroker
from tests.graphs import Graph


def idle_agent(address, topic, count):
    """An ordinary Faust agent. Raw bytes, as that is quicker than a Record."""
    import faust

    app = faust.App(f"idle-{uuid.uuid4().hex}", broker=f"kafka://{address}", web_enabled=False)
    events = app.topic(topic, key_serializer="raw", value_serializer="raw")

    @app.agent(events)
    async def nothing(stream):
        seen = 0
        async for _ in stream:
            seen += 1
            if seen == 1:
                started = time.perf_counter()
            if seen == count:
                os.write(1, f"\n{time.perf_counter() - started}\n".encode())
                os._exit(0)

    faust.Worker(app, loglevel="warn", quiet=True, redirect_stdouts=False).execute_from_commandline()


def time_faust(graph, events):
    call = f"idle_agent({graph.address!r}, {graph.topic('events')!r}, {events})"
    command = [sys.executable, "-c", f"from benchmarks.throughput import idle_agent; {call}"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=graph.folder, env=environment
    )
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def time_horocast(graph, events, periods, flags):
    service = graph.serve("--interval", "1h", "--model", "none", "--log-format", "json", *flags)
    # A summary is made only once its period's embeddings are committed.
    service.until(lambda: len(graph.records("periods")) == periods, seconds=3600, pause=1)
    lines = map(json.loads, service.log.read_text().splitlines())
    started = next(line["time"] for line in lines if line["message"].startswith("intake"))
    seconds = graph.records("periods")[-1].timestamp / 1000 - started
    assert sum(summary["events"] for summary in graph.values("periods")) == events
    assert service.metric("events_total") == events
    with graph.admin() as admin:
        vectors = TopicPartition(graph.topic("embeddings"), 0)
        published = admin.list_partition_offsets({vectors: OffsetSpec.LATEST})[vectors].offset
    pairs, cpu = service.metric("pairs_total"), service.metric("process_cpu_seconds_total")
    memory = service.metric("process_resident_memory_bytes")
    service.kill()
    print(
        f"  {pairs / events:.1f} pairs and {published / events:.2f} vectors an event;"
        f" {cpu:.1f} CPU seconds; {memory / 1e6:.0f} MB"
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--nodes", type=int, default=200_000)
    parser.add_argument("--periods", type=int, default=20)
    parser.add_argument("--broker", help="use this broker instead of starting one")
    parser.add_argument("--alone", action="store_true", help="leave Faust out")
    given, flags = parser.parse_known_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = given.broker or stack.enter_context(LocalBroker(0, folder / "kafka")).address

        def backlog(events, nodes, periods):
            name = f"drain-{uuid.uuid4().hex[:8]}"
            (folder / name).mkdir()
            graph = stack.enter_context(Graph(address, name, folder / name))
            seen = write_events(folder / "events.csv", events, nodes, periods)
            graph.run("send", folder / "events.csv", "--close", "--interval=1h", "--partitions=4")
            print(f"{events:,} events, {seen:,} nodes, {periods} periods, 4 partitions")
            return graph

        # A small run first, so that neither side pays for compiling, in numba or in the JVM.
        time_horocast(backlog(50_000, 5_000, 2), 50_000, 2, flags)
        graph = backlog(given.events, given.nodes, given.periods)
        ours = given.events / time_horocast(graph, given.events, given.periods, flags)
        print(f"serve --model none (default dimension {TrainSettings.dim}): {ours:,.0f} events/s")
        if not given.alone:
            theirs = given.events / time_faust(graph, given.events)
            print(f"Faust, doing nothing: {theirs:,.0f} events/s\nratio: {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
