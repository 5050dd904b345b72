"""Small graphs and streams for the embedder's tests."""

import numpy as np

from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker


def columns(edges):
    """(source, target, time) or (source, target, time, relation) rows, as `add` takes them."""
    rows = np.array([(*edge, 0)[:4] for edge in edges], np.float64).reshape(-1, 4)
    source, target, relation = (rows[:, column].astype(np.int32) for column in (0, 1, 3))
    return source, relation, target, rows[:, 2]


def new_walker(types, seed=0, shard=0, shards=1, **settings):
    walker = Walker(WalkSettings(**settings), seed, shard, shards)
    walker.set_types(np.arange(len(types)), np.array(types))
    return walker


def new_trainer(nodes, seed=0, threads=1, device="cpu", shard=0, shards=1, **settings):
    trainer = Trainer(TrainSettings(**settings), seed, threads, device, shard, shards)
    trainer.add_nodes(np.arange(nodes), np.zeros(nodes, np.int32))
    return trainer


def learn(walker, trainer, batch):
    trainer.count_edges(batch[0], batch[2])
    trainer.train(walker.add(*batch))


def split(nodes, lengths):
    ends = np.cumsum(lengths, dtype=np.int64)
    return [tuple(nodes[end - n : end].tolist()) for end, n in zip(ends, lengths, strict=True)]


def new_walks(segments):
    walks = split(segments.nodes, segments.lengths)
    return [walk for walk, known in zip(walks, segments.known, strict=True) if not known]


def continued_walks(segments):
    walks = split(segments.nodes, segments.lengths)
    return [(walk, known) for walk, known in zip(walks, segments.known, strict=True) if known]


def kept_walks(walker):
    """Each kept walk as (nodes, the times of its hops)."""
    state = walker.export()
    lengths = state["walk_lengths"]
    nodes, times = split(state["walk_nodes"], lengths), split(state["walk_times"], lengths - 1)
    return sorted(zip(nodes, times, strict=True))


def communities(nodes=200, groups=4, edges=20_000, batch=500, seed=0):
    """Batches in which nine edges in ten join nodes that are equal modulo `groups`."""
    random = np.random.default_rng(seed)
    for start in range(0, edges, batch):
        source, target = random.integers(nodes, size=(2, batch), dtype=np.int32)
        inside = random.random(batch) < 0.9
        target[inside] += (source % groups - target % groups)[inside]
        yield source, np.zeros(batch, np.int32), target, np.arange(start, start + batch) / 10


def assert_same_state(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)
