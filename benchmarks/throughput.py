"""`serve` against a per-message Faust agent that does nothing, on one backlog.

Each clock starts at the first event read. Ours stops when the last period's summary is committed;
Faust's stops after its first 500,000 messages, since its rate is steady.
Run it from the root: python -m benchmarks.throughput
"""

import argparse
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from kafka import TopicPartition
from kafka.admin import OffsetSpec

from benchmarks.bench import drain, fill, new_graphs, warm_up

FAUST_EVENTS = 500_000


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

    faust.Worker(
        app, loglevel="warn", quiet=True, redirect_stdouts=False
    ).execute_from_commandline()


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
    service, seconds = drain(graph, periods, *flags)
    assert sum(summary["events"] for summary in graph.values("periods")) == events
    assert service.metric("events_total") == events
    with graph.admin() as admin:
        vectors = TopicPartition(graph.topic("embeddings"), 0)
        published = admin.list_partition_offsets({vectors: OffsetSpec.LATEST})[vectors].offset
    forecasts = sum(summary["next_forecasts"] for summary in graph.values("periods"))
    pairs, cpu = service.metric("pairs_total"), service.metric("process_cpu_seconds_total")
    memory = service.metric("process_resident_memory_bytes")
    service.kill()
    print(
        f"serve {' '.join(flags)}: {events / seconds:,.0f} events/s; {forecasts:,} forecasts;"
        f" {pairs / events:.1f} pairs and {published / events:.2f} vectors"
        f" an event; {cpu:.1f} CPU seconds; {memory / 1e6:.0f} MB",
        flush=True,
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--nodes", type=int, default=200_000)
    parser.add_argument("--periods", type=int, default=20)
    parser.add_argument("--models", nargs="+", default=["default", "none"])
    parser.add_argument("--alone", action="store_true", help="leave Faust out")
    given, flags = parser.parse_known_args()
    with new_graphs() as new_graph:
        warm_up(new_graph, *flags)
        ours = {}
        for model in given.models:
            graph = fill(new_graph(), given.events, given.nodes, given.periods)
            ours[model] = time_horocast(
                graph, given.events, given.periods, [f"--model={model}", *flags]
            )
        if not given.alone:
            read = min(given.events, FAUST_EVENTS)
            theirs = time_faust(graph, read) * given.events / read
            print(f"Faust, doing nothing: {given.events / theirs:,.0f} events/s")
            for model, seconds in ours.items():
                print(f"ratio with --model {model}: {theirs / seconds:.1f}")


if __name__ == "__main__":
    main()
