"""Combines what several workers did to the same rows."""

import numpy as np

from embedder.compiled import Array, ids
from embedder.equations import MAX_NORM
from embedder.settings import TrainSettings

SETTLING = 10.0
"""A row is about 1/e of the way from where training takes it after 1 / (this × rate) visits."""


def combine(
    agreed: Array, deltas: list[dict[str, Array]], settings: TrainSettings
) -> tuple[Array, Array]:
    """The rows that any worker moved, and their new values.

    Summing is right for a row that was seldom visited, but overshoots for a hub, which every
    worker has taken all the way: there the mean is right. The weight runs from one to the other.
    """
    nodes = ids(np.unique(np.concatenate([delta["nodes"] for delta in deltas])))
    steps = np.zeros((len(nodes), settings.dim), np.float32)
    ahead, covered = np.ones(len(nodes)), np.zeros(len(nodes))
    for delta in deltas:
        rows = np.searchsorted(nodes, delta["nodes"])
        left = 1 / (1 + SETTLING * settings.embedding_rate * delta["visits"].astype(np.float64))
        steps[rows] += delta["steps"]
        ahead[rows] *= left
        covered[rows] += 1 - left
    vectors = agreed[nodes] + steps * ((1 - ahead) / covered).astype(np.float32)[:, None]
    if settings.geometry == "poincare":
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors *= MAX_NORM / np.maximum(norms, MAX_NORM)
    return nodes, vectors
