"""Eq. 2, 7, 10 and 11 in float64 with autograd: what both kernels must compute."""

import numpy as np
import torch

from embedder.settings import TILE, TrainSettings
from embedder.tiles import Tiles

CASES = {
    "default": (TrainSettings(embedding_rate=0.01), 0.6),
    "near the origin": (TrainSettings(embedding_rate=0.01), 0.01),
    "near the boundary": (TrainSettings(embedding_rate=0.01), 0.999),
    "projected": (TrainSettings(embedding_rate=1), 0.9),
    "odd sizes": (TrainSettings(dim=21, negatives=2, walk_window=8, embedding_rate=0.01), 0.6),
    "euclidean": (TrainSettings(geometry="euclidean", embedding_rate=0.01), 2.0),
}


def distance(u, v, settings):
    if settings.geometry == "euclidean":
        return (u - v).norm()
    return torch.acosh(1 + 2 * (u - v).square().sum() / ((1 - u @ u) * (1 - v @ v)))


def step(vectors, rows, reach, settings):
    """The vectors after one tile's step, and the tile's mean loss."""
    table = torch.tensor(vectors, dtype=torch.float64, requires_grad=True)
    pairs = [(rows[i], rows[i - back]) for i in range(TILE) for back in range(1, reach[i] + 1)]
    pairs = [pair for u, v in pairs if u != v for pair in ((u, v), (v, u))]
    loss = sum(
        -torch.nn.functional.logsigmoid(
            distance(table[u], table[n], settings) - distance(table[u], table[v], settings)
        )
        for u, v in pairs
        for n in rows[TILE - settings.negatives :]
        if n not in (u, -1)
    )
    loss.backward()
    start, gradient = table.detach().numpy(), table.grad.numpy()
    if settings.geometry == "euclidean":
        return start - settings.embedding_rate * gradient, loss.item() / len(pairs)
    room = 1 - (start**2).sum(axis=1, keepdims=True)
    moved = start - settings.embedding_rate * room**2 / 4 * gradient
    norms = np.linalg.norm(moved, axis=1, keepdims=True)
    return moved * np.minimum(1, (1 - 1e-5) / norms), loss.item() / len(pairs)


def check(table_for, case):
    """Train one tile of two walks, the second partly known, and compare."""
    settings, norm = CASES[case]
    vectors = np.random.default_rng(0).normal(size=(20, settings.dim))
    vectors *= norm / np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = vectors.astype(np.float32)
    rows, reach = np.full(TILE, -1, np.int32), np.zeros(TILE, np.uint8)
    rows[:10], reach[:10] = np.arange(10), [0, 1, 2, 3, 4, 5, 0, 0, 2, 3]
    rows[-settings.negatives :] = np.arange(10, 10 + settings.negatives)
    if case != "projected":
        # A walk that returns, a node in both walks, and negatives that are in a walk or missing.
        rows[2], rows[7], rows[-1], rows[-3] = 0, 4, 3, -1
    table = table_for(settings)
    table.grow(20)
    table.write(np.arange(20, dtype=np.int32), vectors)
    loss = table.train(Tiles(rows[None], reach[None]))
    wanted, wanted_loss = step(vectors, rows.tolist(), reach.tolist(), settings)
    found = table.read(np.arange(20, dtype=np.int32))
    largest = np.abs(wanted - vectors).max()
    np.testing.assert_allclose(found - vectors, wanted - vectors, atol=5e-4 * largest + 1e-7)
    np.testing.assert_allclose(loss, wanted_loss, rtol=1e-3)
    if case == "projected":
        assert np.linalg.norm(wanted, axis=1).max() > 0.9999
