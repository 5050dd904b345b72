"""CPU time to add, walk and train on 1,000 edges, as the graph grows a hundredfold."""

import argparse

import numpy as np
from embedder_inputs import Stopwatch, batches, zipf_stream

from horocast.embedder.evaluation import Stream
from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker

BATCH, REPEATS = 1000, 40


def milliseconds(edges, hub):
    """The median for a batch, in the walker and in the trainer, with a node for every ten edges."""
    stream = zipf_stream(edges // 10, edges + BATCH * REPEATS)
    if hub:
        stream.source[::2] = 0
    walker, trainer = Walker(WalkSettings(), 0), Trainer(TrainSettings(), 0, device="cpu")
    walker.set_types(np.arange(len(stream.types)), stream.types)
    trainer.add_nodes(np.arange(len(stream.types)), stream.types)
    old = Stream(*(column[:edges] for column in stream[:4]), stream.types)
    new = Stream(*(column[edges:] for column in stream[:4]), stream.types)
    for batch in batches(old, 50_000):
        walker.add(*batch)
        trainer.count_edges(batch[0], batch[2])
    times = []
    for batch in batches(new, BATCH):
        walking, training = Stopwatch(), Stopwatch()
        with walking.running():
            segments = walker.add(*batch)
        with training.running():
            trainer.count_edges(batch[0], batch[2])
            trainer.train(segments)
        times.append((walking.seconds, training.seconds))
    return 1000 * np.median(times, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=100_000)
    parser.add_argument("--large", type=int, default=10_000_000)
    arguments = parser.parse_args()
    print("graph       part     small ms  large ms  ratio")
    for name, hub in (("Zipf", False), ("with a hub", True)):
        small, large = (milliseconds(edges, hub) for edges in (arguments.small, arguments.large))
        for part, one, other in zip(("walker", "trainer"), small, large, strict=True):
            print(f"{name:11} {part:8} {one:8.2f} {other:9.2f} {other / one:6.2f}", flush=True)


if __name__ == "__main__":
    main()
