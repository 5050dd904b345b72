"""The paper's two evaluations (section 5.2): temporal link prediction and node classification."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker
from horocast.kernels.compiled import Array

BATCH = 1000


class Stream(NamedTuple):
    """Edges in time order, and the type of each node id."""

    source: Array
    relation: Array
    target: Array
    time: Array
    types: Array


class LinkScores(NamedTuple):
    """Cosine AUC on a snapshot's edges between known nodes. Both are NaN if there are none."""

    time: float  # When the snapshot starts.
    edges: int
    uniform: float  # Against random pairs of known nodes, as in the paper. Popularity scores well.
    shuffled: float  # Against the true edges with their targets shuffled, where it scores 0.5.


class ClassScores(NamedTuple):
    macro_f1: float
    micro_f1: float


def snapshot_spans(time: Array, snapshots: int) -> list[slice]:
    """Split edges evenly by distinct timestamp: one span to start from, then those to predict."""
    if (time[1:] < time[:-1]).any():
        raise ValueError("edges must be in time order")
    starts = np.unique(time, return_index=True)[1]
    if not 0 < snapshots < len(starts):
        raise ValueError(f"{len(starts)} distinct times cannot make {snapshots} test snapshots")
    cuts = starts[np.arange(snapshots + 1) * len(starts) // (snapshots + 1)].tolist()
    return [slice(*span) for span in pairwise([*cuts, len(time)])]


def learn(stream: Stream, span: slice, walker: Walker, trainer: Trainer) -> None:
    """Stream a span of edges through a walker and a trainer that have seen all before it."""
    if not span.start:
        nodes = np.arange(len(stream.types))
        walker.set_types(nodes, stream.types)
        trainer.add_nodes(nodes, stream.types)
    for start in range(span.start, span.stop, BATCH):
        batch = slice(start, min(start + BATCH, span.stop))
        source, relation, target, time = (column[batch] for column in stream[:4])
        trainer.count_edges(source, target)
        trainer.train(walker.add(source, relation, target, time))


def score_links(vectors: Array, stream: Stream, span: slice, seed: int = 0) -> LinkScores:
    """How well vectors learned before a span tell its edges from false ones."""
    known = np.zeros(len(stream.types), np.bool_)
    known[stream.source[: span.start]] = known[stream.target[: span.start]] = True
    source, target = stream.source[span], stream.target[span]
    scored = known[source] & known[target] & (source != target)
    source, target, start = source[scored], target[scored], float(stream.time[span.start])
    if not len(source):
        return LinkScores(start, 0, np.nan, np.nan)
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    true = np.einsum("ij,ij->i", units[source], units[target])

    def auc(one: Array, other: Array) -> float:
        # A node paired with itself would score 1 under any model.
        false = np.einsum("ij,ij->i", units[one], units[other])[one != other]
        labels = np.arange(len(true) + len(false)) < len(true)
        return float(roc_auc_score(labels, np.concatenate([true, false]))) if len(false) else 0.5

    random = np.random.default_rng(seed)
    uniform = auc(*random.choice(np.flatnonzero(known), (2, len(source))))
    return LinkScores(start, len(source), uniform, auc(source, random.permutation(target)))


def link_prediction(
    stream: Stream, walker: Walker, trainer: Trainer, snapshots: int = 10, seed: int = 0
) -> Iterator[LinkScores]:
    """One pass with a fresh walker and trainer, scoring each snapshot before learning from it."""
    first, *spans = snapshot_spans(stream.time, snapshots)
    learn(stream, first, walker, trainer)
    for span in spans:
        yield score_links(trainer.vectors(trainer.live()), stream, span, seed)
        learn(stream, span, walker, trainer)


def node_classification(vectors: Array, labels: Array, seed: int = 0) -> ClassScores:
    """Logistic regression from vectors to labels, fitted on 75% of nodes and scored on the rest."""
    if len(np.unique(labels)) < 2:
        raise ValueError("node classification needs nodes of at least two types")
    train, test, train_labels, test_labels = train_test_split(
        vectors, labels, test_size=0.25, random_state=seed
    )
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    guesses = model.fit(train, train_labels).predict(test)
    macro, micro = (float(f1_score(test_labels, guesses, average=a)) for a in ("macro", "micro"))
    return ClassScores(macro, micro)
