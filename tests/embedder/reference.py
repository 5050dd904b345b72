"""Eq. 2, 7, 10 and 11 in float64 with autograd: what both kernels must compute."""

import numpy as np
import torch

from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.tiles import Tiles

PAPER = {"sharpness": 1, "newcomer_boost": 0}
CASES = {
    "default": (TrainSettings(), 0.6),
    "as published": (TrainSettings(embedding_rate=0.01, **PAPER), 0.6),
    "near the origin": (TrainSettings(), 0.01),
    "near the boundary": (TrainSettings(embedding_rate=0.01, **PAPER), 0.999),
    "projected": (TrainSettings(embedding_rate=1, **PAPER), 0.9),
    "odd sizes": (TrainSettings(dim=21, negatives=2, walk_window=8), 0.3),
    "euclidean": (TrainSettings(geometry="euclidean"), 2.0),
}


def distance(u, v, settings):
    if settings.geometry == "euclidean":
        return (u - v).norm()
    return torch.acosh(1 + 2 * (u - v).square().sum() / ((1 - u @ u) * (1 - v @ v)))


def step(vectors, rows, reach, degrees, settings):
    """The vectors after one tile's step, and the tile's mean loss."""
    # One copy of the table for each role that has its own rate.
    roles = torch.tensor(np.stack([vectors] * 3), dtype=torch.float64, requires_grad=True)
    walked, centre, negative = roles
    pairs = [(rows[i], rows[i - back]) for i in range(TILE) for back in range(1, reach[i] + 1)]
    pairs = [pair for u, v in pairs if u != v for pair in ((u, v), (v, u))]
    margins = [
        distance(centre[u], negative[n], settings) - distance(walked[u], walked[v], settings)
        for u, v in pairs
        for n in rows[TILE - settings.negatives :]
        if n not in (u, -1)
    ]
    loss = -torch.nn.functional.logsigmoid(settings.sharpness * torch.stack(margins)).sum()
    loss.backward()
    pace = 1 + settings.newcomer_boost / (1 + degrees[:, None] / 7)
    walked, centre, negative = roles.grad.numpy() / settings.sharpness
    start, gradient = vectors.astype(np.float64), pace * walked + (2 * pace - 1) * centre + negative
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
    degrees = (np.arange(20) ** 3 // 4).astype(np.int16)
    table.train(Tiles(rows[None], reach[None], degrees[rows][None]), pairs=1)
    wanted, wanted_loss = step(vectors, rows.tolist(), reach.tolist(), degrees, settings)
    found = table.read(np.arange(20, dtype=np.int32))
    largest = np.abs(wanted - vectors).max()
    np.testing.assert_allclose(found - vectors, wanted - vectors, atol=5e-4 * largest + 1e-7)
    np.testing.assert_allclose(table.loss(), wanted_loss, rtol=1e-3)
    if case == "projected":
        assert np.linalg.norm(wanted, axis=1).max() > 0.9999
