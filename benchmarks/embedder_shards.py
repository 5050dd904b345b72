"""The busiest shard's CPU seconds with 1, 2 and 4 walkers and workers, and the AUC of each.

Every walker repeats the upkeep of the graph, and every worker the count of edges and the
reconciling, so these are shown apart from the work that is split.
"""

import argparse
from collections import defaultdict

import numpy as np
from embedder_inputs import FILES_HELP, Stopwatch, batches, name_of, read_stream, zipf_stream

from horocast.embedder.evaluation import Stream, score_links, snapshot_spans
from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker

SHARDS = 1, 2, 4
PARTS = "walker", "training", "graph", "counting", "reconciling"


class Cluster:
    def __init__(self, types, shards):
        self.watches = defaultdict(lambda: [Stopwatch() for _ in range(shards)])
        self.walkers = [Walker(WalkSettings(), 0, shard, shards) for shard in range(shards)]
        self.workers = [Trainer(TrainSettings(), 0, 1, "cpu", at, shards) for at in range(shards)]
        for shard, (walker, worker) in enumerate(zip(self.walkers, self.workers, strict=True)):
            walker.set_types(np.arange(len(types)), types)
            worker.add_nodes(np.arange(len(types)), types)
            walker.graph.add = self.watches["graph"][shard].running()(walker.graph.add)

    def timed(self, part, shard, method, *arguments):
        with self.watches[part][shard].running():
            return method(*arguments)

    def learn_period(self, stream, span, batch_size):
        """Each shard runs through the whole period in turn, with the caches to itself."""
        work = list(batches(Stream(*(column[span] for column in stream[:4]), None), batch_size))
        walks = [
            [self.timed("walker", shard, walker.add, *batch) for batch in work]
            for shard, walker in enumerate(self.walkers)
        ]
        deltas = []
        for shard, worker in enumerate(self.workers):
            for batch, *parts in zip(work, *walks, strict=True):
                self.timed("counting", shard, worker.count_edges, batch[0], batch[2])
                for segments in parts:
                    self.timed("training", shard, worker.train, segments)
            if len(self.workers) > 1:
                deltas.append(self.timed("reconciling", shard, worker.take_deltas))
        for shard, worker in enumerate(self.workers if deltas else ()):
            self.timed("reconciling", shard, worker.reconcile, deltas)

    def busiest(self):
        spent = {name: np.array([w.seconds for w in self.watches[name]]) for name in PARTS}
        spent["walker"] -= spent["graph"]
        pairs = sum(worker.counts()["pairs"] for worker in self.workers)
        return [*(spent[name].max() for name in PARTS), pairs / 1e6]


def cpu_seconds(stream, shards, periods):
    cluster = Cluster(stream.types, shards)
    for span in snapshot_spans(stream.time, periods - 1):
        cluster.learn_period(stream, span, 25_000)
    return cluster.busiest()


def auc(stream, shards, period):
    cluster, scores = Cluster(stream.types, shards), []
    for span in snapshot_spans(stream.time, 10):
        if span.start:
            vectors = cluster.workers[0].vectors(np.arange(len(stream.types)))
            scores.append(score_links(vectors, stream, span)[2:])
        for start in range(span.start, span.stop, period):
            cluster.learn_period(stream, slice(start, min(start + period, span.stop)), 1000)
    return "{:.3f} / {:.3f}".format(*np.mean(scores, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=f"for the AUC: {FILES_HELP}")
    parser.add_argument(
        "--edges", type=int, default=2_000_000, help="for the times, on Zipf degrees"
    )
    parser.add_argument("--period", type=int, default=2000, help="for the AUC: edges a reconcile")
    arguments = parser.parse_args()
    stream = zipf_stream(arguments.edges // 10, arguments.edges)
    cpu_seconds(zipf_stream(100, 1000), 2, periods=2)  # Compiles.
    print("shards  walking (falls by)  training (falls by)   graph  counting  reconciling  M pairs")
    times = {shards: cpu_seconds(stream, shards, periods=20) for shards in SHARDS}
    for shards, (walking, training, *repeated) in times.items():
        print(
            f"{shards:6} {walking:8.2f} ({times[1][0] / walking:8.2f})",
            f"{training:9.2f} ({times[1][1] / training:8.2f})",
            "{:7.2f} {:9.2f} {:12.2f} {:8.1f}".format(*repeated),
        )
    for path in arguments.files:
        stream = read_stream(path)
        cells = (f"{shards}: {auc(stream, shards, arguments.period)}" for shards in SHARDS)
        print(f"{name_of(path):15}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
