"""Pairs trained a second, against gensim's skip-gram with 5 negatives on the same walks.

The walks are the walker's own, at default settings, on a graph with Zipf degrees. Both sides get
exactly the same pairs: gensim's subsampling and window shrinking are off.
"""

import argparse
import tempfile
import time

import numpy as np
from embedder_inputs import Stopwatch, batches, zipf_stream
from gensim.models import Word2Vec

from horocast.embedder.segments import Segments
from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker


def whole_walks(stream):
    walker = Walker(WalkSettings(), 0)
    walker.set_types(np.arange(len(stream.types)), stream.types)
    for batch in batches(stream, 25_000):
        nodes, lengths, known = walker.add(*batch)
        yield batch, Segments(nodes, lengths, np.zeros_like(known))


def ours(stream, work, dim, threads, clock):
    trainer, watch = Trainer(TrainSettings(dim=dim), 0, threads, "cpu"), Stopwatch(clock)
    trainer.add_nodes(np.arange(len(stream.types)), stream.types)
    for batch, segments in work:
        with watch.running():
            trainer.count_edges(batch[0], batch[2])
            trainer.train(segments)
    return trainer.counts()["pairs"], watch.seconds


def gensim_model(stream, dim, threads):
    options = {"sg": 1, "min_count": 0, "sample": 0, "shrink_windows": False, "epochs": 1}
    model = Word2Vec(vector_size=dim, workers=threads, **options)
    counts = np.bincount(np.append(stream.source, stream.target), minlength=len(stream.types)) + 1
    model.build_vocab_from_freq({str(node): count for node, count in enumerate(counts.tolist())})
    return model


def gensim_seconds(model, work, clock):
    """From a file, which is gensim's path with no Python for each walk."""
    watch, words = Stopwatch(clock), 0
    with tempfile.NamedTemporaryFile("w") as corpus:
        for _, segments in work:
            gaps = np.full(len(segments.nodes), " ")
            gaps[np.cumsum(segments.lengths, dtype=np.int64) - 1] = "\n"
            corpus.write("".join(map("{}{}".format, segments.nodes.tolist(), gaps.tolist())))
            words += len(gaps)
        corpus.flush()
        with watch.running():
            model.train(corpus_file=corpus.name, total_words=words, epochs=1)
    return watch.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", nargs="+", type=int, default=[10_000, 1_000_000])
    parser.add_argument("--dims", nargs="+", type=int, default=[16, 128])
    parser.add_argument("--edges", type=int, default=300_000)
    parser.add_argument("--threads", type=int, default=1, help="above 1, times are wall seconds")
    arguments = parser.parse_args()
    threads = arguments.threads
    clock = time.process_time if threads == 1 else time.perf_counter
    print("    nodes  dim  ours M pairs/s  gensim M pairs/s  ratio")
    for nodes in arguments.nodes:
        stream = zipf_stream(nodes, arguments.edges)
        work = list(whole_walks(stream))
        for dim in arguments.dims:
            ours(stream, work[:1], dim, threads, clock)  # Compiles.
            pairs, seconds = ours(stream, work, dim, threads, clock)
            peer = gensim_seconds(gensim_model(stream, dim, threads), work, clock)
            rates = f"{pairs / seconds / 1e6:15.1f} {pairs / peer / 1e6:17.2f}"
            print(f"{nodes:9,} {dim:4} {rates} {peer / seconds:6.1f}", flush=True)


if __name__ == "__main__":
    main()
