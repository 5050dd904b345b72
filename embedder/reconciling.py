"""Combines what several workers did to the same rows."""

from typing import Any

import numpy as np

from horocast.embedder.equations import MAX_NORM
from horocast.embedder.settings import TrainSettings
from horocast.kernels.compiled import Array, ids, kernel

SETTLING = 50.0
"""A row is half way to where training takes it after an effort of 1 / (this × rate)."""
IN_TURN, APART = 0, 1


@kernel
def _add(
    places: Array, moves: Array, effort: Array, speed: float, steps: Array, way: Array
) -> None:
    for row in range(len(places)):
        place, share = places[row], 1 - 1 / (1 + speed * effort[row])
        for column in range(steps.shape[1]):
            steps[place, column] += moves[row, column]
        way[place, IN_TURN] += (1 - way[place, IN_TURN]) * share
        way[place, APART] += share


@kernel
def _apply(agreed: Array, nodes: Array, steps: Array, way: Array, max_norm: float) -> None:
    for place in range(len(nodes)):
        vector, squared = agreed[nodes[place]], 0.0
        weight = way[place, IN_TURN] / way[place, APART]
        for column in range(len(vector)):
            vector[column] += weight * steps[place, column]
            squared += vector[column] * vector[column]
        if squared > max_norm * max_norm:
            for column in range(len(vector)):
                vector[column] *= max_norm / np.sqrt(squared)


def combine(agreed: Array, deltas: list[dict[str, Array]], settings: TrainSettings) -> Array:
    """Move the agreed rows by every worker's steps, and return which rows that was.

    Summing is right for a row that was seldom trained, but overshoots for a hub, which every
    worker has taken all the way: there the mean is right. So the sum is weighed by the share of the
    way that the workers would cover in turn, over the shares that they covered apart.
    """
    places = np.zeros(len(agreed), np.int32)
    for delta in deltas:
        places[delta["nodes"]] = 1
    nodes = ids(np.flatnonzero(places))
    places[nodes] = np.arange(len(nodes))
    steps, way = np.zeros((len(nodes), settings.dim), np.float32), np.zeros((len(nodes), 2))
    speed = SETTLING * settings.embedding_rate
    for delta in deltas:
        moves, effort = (np.array(delta[name], np.float32) for name in ("steps", "effort"))
        _add(places[delta["nodes"]], moves, effort, speed, steps, way)
    _apply(agreed, nodes, steps, way, MAX_NORM if settings.geometry == "poincare" else np.inf)
    return nodes


def merged(states: list[dict[str, Any]], settings: TrainSettings) -> dict[str, Any]:
    """The exported states of all workers, after the same entry, as one that is reconciled."""
    first, deltas = states[0], []
    nodes, agreed = first["nodes"], first["vectors"].copy()
    agreed[np.searchsorted(nodes, first["unsettled"])] = first["agreed"]
    for state in states:
        rows = np.searchsorted(nodes, state["unsettled"])
        steps = state["vectors"][rows] - state["agreed"]
        deltas.append({"nodes": rows, "steps": steps, "effort": state["effort"][rows]})
    moved = nodes[combine(agreed, deltas, settings)]
    return first | {
        "vectors": agreed,
        "effort": np.zeros_like(first["effort"]),
        "changed": np.union1d(first["changed"], moved),
        "unsettled": nodes[:0],
        "agreed": agreed[:0],
    }
