"""Nearest neighbours in the Poincaré ball."""

import numpy as np
from numpy.typing import NDArray

from horocast.embedder.equations import excess

CHUNK = 1 << 14


def nearest(
    vectors: NDArray[np.float32], query: NDArray[np.float32], top: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The `top` rows nearest to `query` by Eq. 2, nearest first, and their distances."""
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}")
    point = query.astype(np.float64)
    room, z = 1 - point @ point, np.empty(len(vectors))
    for start in range(0, len(vectors), CHUNK):
        rows = vectors[start : start + CHUNK].astype(np.float64)
        rooms = 1 - np.einsum("ij,ij->i", rows, rows)
        if not (room > 0 and (rooms > 0).all()):
            raise ValueError("Poincaré distances need vectors inside the unit ball")
        rows -= point
        z[start : start + CHUNK] = excess(np.einsum("ij,ij->i", rows, rows), room, rooms)
    best = np.argpartition(z, top - 1)[:top] if top < len(z) else np.arange(len(z))
    best = best[np.lexsort((best, z[best]))]
    return best, 2 * np.arcsinh(np.sqrt(z[best] / 2))
