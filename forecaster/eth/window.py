"""The last m snapshots, cut down to what the encoding of some nodes depends on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ids = NDArray[np.int64]

NO_EDGES: Ids = np.zeros((0, 3), np.int64)


class Graph(NamedTuple):
    """One snapshot over the rows of a window."""

    source: Tensor  # [edges]
    relation: Tensor  # [edges], directed
    slot: Tensor  # [edges], where the edge's target is in `targets`
    targets: Tensor  # [rows with a neighbour]
    degree: Tensor  # [rows with a neighbour, 1]


class Window(NamedTuple):
    nodes: Ids  # sorted: row i of the encoder's input and output is node nodes[i]
    graphs: list[Graph]  # oldest first

    def rows(self, nodes: Ids) -> Ids:
        return np.searchsorted(self.nodes, nodes)


def both_directions(source: Ids, relation: Ids, target: Ids, *, repeats: bool = False) -> Ids:
    """A snapshot: distinct (source, directed relation, target) rows, inverses included, sorted."""
    forward = np.stack([source, 2 * relation, target], 1)
    inverse = np.stack([target, 2 * relation + 1, source], 1)
    edges = np.concatenate([forward, inverse]).astype(np.int64)
    edges = edges[np.lexsort(edges.T[::-1])]
    if repeats:
        return edges
    distinct: Ids = edges[np.diff(edges, axis=0, prepend=-1).any(1)]
    return distinct


def select(snapshots: Sequence[Ids], wanted: Ids, layers: int, device: torch.device) -> Window:
    """The rows and edges that the `wanted` nodes depend on. Only their encodings are complete."""
    nodes = np.unique(wanted).astype(np.int64)
    kept = []
    for edges in reversed(snapshots):
        for _ in range(layers):
            incoming = edges[np.isin(edges[:, 2], nodes)]
            nodes = np.union1d(nodes, incoming[:, 0])
        kept.append(incoming)
    return Window(nodes, [_graph(edges, nodes, device) for edges in reversed(kept)])


def _graph(edges: Ids, nodes: Ids, device: torch.device) -> Graph:
    targets, slot, degree = np.unique(edges[:, 2], return_inverse=True, return_counts=True)
    source, targets = np.searchsorted(nodes, edges[:, 0]), np.searchsorted(nodes, targets)
    columns = (source, edges[:, 1], slot, targets, degree[:, None].astype(np.float32))
    return Graph(*(torch.tensor(column, device=device) for column in columns))
