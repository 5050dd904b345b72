"""Embeddings of any dimension as points of the Poincaré disk."""

import numpy as np

from horocast.streams.arrays import Array


def project(vectors: Array, hyperbolic: bool) -> Array:
    """Each point keeps its distance from the origin, which is its place in the hierarchy.

    Its angle is that of its direction in the plane where directions differ most.
    """
    points = vectors.astype(np.float64)
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    if points.shape[1] > 2:
        points = _unit(points)
        points -= points.mean(axis=0)
        plane = np.linalg.eigh(points.T @ points)[1][:, :-3:-1]
        points = points @ plane
        points /= np.maximum(points.std(axis=0), 1e-9)  # or the first axis draws every angle to it
        # An axis has no sign of its own. Skew gives it one that lasts from period to period.
        points *= np.where((points**3).sum(axis=0) < 0, -1, 1)
    if not hyperbolic:
        radii *= 0.95 / max(radii.max(), 1e-30)
    flat: Array = _unit(points) * radii
    return flat


def _unit(points: Array) -> Array:
    units: Array = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return units
