"""Link prediction AUC of one streaming pass, against DeepWalk retrained at each snapshot.

Each cell is the mean over snapshots, against uniform / shuffled negatives.
"""

import argparse
import hashlib
import json
from pathlib import Path

import numpy as np
from embedder_inputs import FILES_HELP, Stopwatch, name_of, read_stream, static_walks
from gensim.models import Word2Vec

from horocast.embedder.evaluation import learn, node_classification, score_links, snapshot_spans
from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker

PAPER_WALKS = {"walks_per_node": 10, "walk_length": 80, "reverse_length": 80}
PAPER_LOSS = {"sharpness": 1, "newcomer_boost": 0}
VARIANTS = {
    "no types": ({"ignore_types": True}, {}),
    "no time": ({"ignore_time": True}, {}),
    "Euclidean": ({}, {"geometry": "euclidean"}),
    "paper's loss": ({}, PAPER_LOSS),
    "paper's settings": (PAPER_WALKS, PAPER_LOSS),
}


def streaming(stream, spans, dim, walk_settings, train_settings):
    walker = Walker(WalkSettings(**walk_settings), 0)
    trainer = Trainer(TrainSettings(dim=dim, **train_settings), 0, device="cpu")
    for span in spans[:-1]:
        learn(stream, span, walker, trainer)
        yield trainer.vectors(trainer.live())


def deepwalk(stream, spans, dim):
    """10 walks of 80 a node, and one epoch of gensim's skip-gram with a window of 5."""
    random = np.random.default_rng(0)
    for span in spans[:-1]:
        source, target = stream.source[: span.stop], stream.target[: span.stop]
        starts = random.permutation(np.tile(np.union1d(source, target), 10))
        walks = static_walks(source, target, starts, 80, random).tolist()
        model = Word2Vec(walks, vector_size=dim, sg=1, min_count=0, epochs=1, workers=1)
        vectors = np.zeros((len(stream.types), dim), np.float32)
        vectors[model.wv.index_to_key] = model.wv.vectors
        yield vectors


def measure(stream, spans, snapshots):
    watch, scores = Stopwatch(), []
    for span in spans[1:]:
        with watch.running():
            vectors = next(snapshots)
        scores.append(score_links(vectors, stream, span)[2:])
    known = np.union1d(stream.source[: span.start], stream.target[: span.start])
    typed = stream.types.max() > 0
    f1 = node_classification(vectors[known], stream.types[known]) if typed else None
    return {"scores": scores, "seconds": watch.seconds, "f1": f1}


def cached_deepwalk(path, stream, spans, dim, cache):
    if cache is None:
        return measure(stream, spans, deepwalk(stream, spans, dim))
    file = cache / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}-{dim}.json"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(cached_deepwalk(path, stream, spans, dim, None)))
    return json.loads(file.read_text())


def show(path, dim, method, result, peer):
    scores = np.array(result["scores"])
    whole, late = (" / ".join(f"{auc:.3f}" for auc in s.mean(axis=0)) for s in (scores, scores[5:]))
    wins = " / ".join(f"{n:2}" for n in (scores >= peer["scores"]).sum(axis=0))
    f1 = " / ".join(f"{score:.2f}" for score in result["f1"] or ())
    wins = "" if result is peer else wins
    print(
        f"{name_of(path):15} {dim:4} {method:17} {whole}  {late}  {wins:8}"
        f"{result['seconds']:8.2f}  {f1}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=FILES_HELP)
    parser.add_argument("--dims", nargs="+", type=int, default=[16])
    parser.add_argument("--variants", action="store_true", help="also run the ablations")
    parser.add_argument("--cache", type=Path, help="a folder that keeps DeepWalk's results")
    arguments = parser.parse_args()
    methods = {"H²TNE": ({}, {}), **(VARIANTS if arguments.variants else {})}
    print(f"{'stream':15}  dim {'method':17} all ten        last five      wins       CPU s  F1")
    for path in arguments.files:
        stream = read_stream(path)
        spans = snapshot_spans(stream.time, 10)
        for dim in arguments.dims:
            peer = cached_deepwalk(path, stream, spans, dim, arguments.cache)
            show(path, dim, "DeepWalk", peer, peer)
            for name, settings in methods.items():
                next(streaming(stream, spans, dim, *settings))  # Compiles.
                ours = measure(stream, spans, streaming(stream, spans, dim, *settings))
                show(path, dim, name, ours, peer)


if __name__ == "__main__":
    main()
