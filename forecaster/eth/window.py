"""Snapshots, and their edges as the encoder reads them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Ids = NDArray[np.int64]

NO_EDGES: Ids = np.zeros((0, 3), np.int64)


class Graph(NamedTuple):
    """One snapshot over the encoder's rows."""

    source: Tensor  # [edges]
    relation: Tensor  # [edges], directed
    slot: Tensor  # [edges], where the edge's target is in `targets`
    targets: Tensor  # [rows with a neighbour]
    degree: Tensor  # [rows with a neighbour]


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


def distinct_queries(snapshot: Ids) -> Ids:
    """Where each (source, relation) starts in a sorted snapshot, and then its length."""
    changes = np.diff(snapshot[:, :2], axis=0, prepend=-1, append=-1).any(1)
    return np.flatnonzero(changes)


def graph_columns(snapshot: Ids, nodes: Ids) -> list[Ids]:
    """A `Graph`'s fields. Its rows are the sorted `nodes`, which include the snapshot's."""
    # Read as their inverses, the edges are already grouped by target.
    target, relation, source = snapshot.T
    first = np.ones(len(target), bool)
    first[1:] = target[1:] != target[:-1]
    slot = first.cumsum() - 1
    targets = nodes.searchsorted(target[first])
    return [nodes.searchsorted(source), relation ^ 1, slot, targets, np.bincount(slot)]
