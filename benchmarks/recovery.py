"""On a graph of a million nodes: what checkpoints cost, and how long a restart takes.

Run it from the root: python -m benchmarks.recovery
"""

import argparse
import time

from benchmarks.bench import drain, fill, new_graphs, warm_up
from horocast.streams.kafka.settings import ROLES

PERIODS = 4


def restart(graph, *flags):
    started = time.perf_counter()
    service = graph.serve("--interval=1h", *flags).until_ready()
    return service, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--nodes", type=int, default=1_100_000)
    given = parser.parse_args()
    with new_graphs() as new_graph:

        def backlog():
            return fill(new_graph(), given.events, given.nodes, PERIODS, exponent=0.4)

        warm_up(new_graph)
        seconds = {}
        for every in ("1e12", "0"):
            flags = "--model=none", f"--checkpoint-every={every}"
            service, seconds[every] = drain(backlog(), PERIODS, *flags)
            service.kill()
        cost = 1 - seconds["1e12"] / seconds["0"]
        print(
            f"drained in {seconds['1e12']:.1f} s with no checkpoints, and in {seconds['0']:.1f} s"
        )
        print(f"with as many as the service allows: {cost:.1%} of the throughput")

        service, _ = drain(graph := backlog(), PERIODS)
        service.kill()
        service, took = restart(graph)
        print(f"default model: ready {took:.1f} s after a kill -9")
        service.stop()
        size = sum(
            max(folder.glob("*.npz")).stat().st_size for folder in graph.folder.glob("state/*")
        )
        service, took = restart(graph)
        print(f"ready {took:.1f} s after a clean stop, from {size / 1e6:.0f} MB of checkpoints")
        time.sleep(10)
        for role in ROLES:
            stall = service.metric("checkpoint_stall_seconds", role=role)
            print(f"a checkpoint holds the {role} up for {stall:.2f} s")


if __name__ == "__main__":
    main()
