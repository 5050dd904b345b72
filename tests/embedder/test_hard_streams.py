"""Degenerate and endless streams: finite vectors, and bounded work and memory."""

import gc
import tracemalloc

import numpy as np
import pytest

from tests.embedder.streams import learn, new_trainer, new_walker

BATCH = 50_000


def same_edge(random):
    return np.zeros(BATCH), np.ones(BATCH)


def self_loops(random):
    nodes = random.integers(3, size=BATCH)
    return nodes, nodes


def one_hub(random):
    source, target = random.integers(1000, size=(2, BATCH))
    return source * (np.arange(BATCH) % 2), target


@pytest.mark.parametrize(
    ("ends", "edges", "step"),
    [(same_edge, 1_000_000, 0), (self_loops, 100_000, 1), (one_hub, 300_000, 1)],
)
def test_degenerate_streams_stay_finite_and_bounded(ends, edges, step):
    walker, trainer = new_walker(np.arange(1000) % 2), new_trainer(1000)
    random = np.random.default_rng(0)
    for start in range(0, edges, BATCH):
        source, target = ends(random)
        times = step * np.arange(start, start + BATCH)
        learn(walker, trainer, (source, np.zeros(BATCH), target, times))
    assert np.linalg.norm(trainer.vectors(trainer.live()), axis=1).max() < 1
    assert np.isfinite(trainer.counts()["loss"])
    assert trainer.counts()["pairs"] < 40 * edges
    assert walker.counts()["walks"] <= 1000 * walker.settings.walks_per_node
    assert walker.graph.halves.nbytes < 400 * edges
    walker.expire(np.inf)
    assert walker.counts().items() >= {"edges": 0, "walks": 0}.items()


def test_memory_is_flat_on_an_endless_stream_with_churn():
    horizon, nodes, size = 10, 2000, 2000
    random, used = np.random.default_rng(0), []
    walker, trainer = new_walker([0] * nodes), new_trainer(nodes)
    for now in range(13 * horizon):
        if now == 1:
            tracemalloc.start()  # Only now, to leave the compiler out.
        # Popularity moves round the ids, so hubs keep rising and fading.
        source, target = (random.zipf(1.3, (2, size)) + now // 3 * 37) % nodes
        batch = source, np.zeros(size), target, now + random.normal(size=size)
        learn(walker, trainer, batch)
        walker.delete(*(column[:50] for column in batch))
        leaving = random.choice(nodes, 40, replace=False)
        walker.release(leaving)
        trainer.release(leaving)
        walker.set_types(leaving, leaving % 2)
        trainer.add_nodes(leaving, leaving % 2)
        walker.expire(now - horizon)
        if now + 1 in (3 * horizon, 13 * horizon):
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] < 1.1 * used[0]
    assert walker.counts()["edges"] < (horizon + 2) * size
