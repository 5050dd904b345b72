"""The embeddings and the nodes' activity as of the last boundary, for people to look at."""

from typing import Any

import numpy as np

from horocast.streams.arrays import Array, grown
from horocast.streams.log.entries import Edges


class NodeVectors:
    def __init__(self, dim: int) -> None:
        self.vectors: Array = np.zeros((0, dim), np.float32)
        self.degrees: Array = np.zeros(0, np.int64)
        self.placed: Array = np.zeros(0, bool)  # whether a node has its first vector yet

    def grow(self, size: int) -> None:
        self.vectors, self.degrees = grown(self.vectors, size), grown(self.degrees, size)
        self.placed = grown(self.placed, size)

    def count(self, edges: Edges) -> None:
        np.add.at(self.degrees, edges.source, 1)
        np.add.at(self.degrees, edges.target, 1)

    def move(self, nodes: Array, vectors: Array) -> None:
        self.vectors[nodes], self.placed[nodes] = vectors, True

    def release(self, nodes: Array) -> None:
        self.vectors[nodes], self.degrees[nodes], self.placed[nodes] = 0, 0, False

    def export(self, size: int) -> dict[str, Any]:
        return {name: table[:size].copy() for name, table in vars(self).items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.vectors, self.degrees, self.placed = (
            state["vectors"],
            state["degrees"],
            state["placed"],
        )
