"""Krackhardt's hierarchy score of a snapshot (the paper's Figure 3)."""

import networkx as nx
import numpy as np
from numpy.typing import NDArray

# About 3 ms of networkx.
MAX_EDGES = 500


def krackhardt(
    source: NDArray[np.integer], target: NDArray[np.integer], max_edges: int = MAX_EDGES
) -> float | None:
    """Of the pairs of nodes that a directed path joins, the share joined in one direction only.

    A forest scores 1 and a cycle 0; with no edge between two nodes there is no score. A larger
    snapshot is scored on the `max_edges` edges among its busiest nodes, which is where cycles
    are: a uniform sample would break them all.
    """
    pairs = np.sort((source.astype(np.int64) << 32 | target)[source != target])
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    if not len(pairs):
        return None
    edges = np.stack([pairs >> 32, pairs & 0xFFFFFFFF], 1)
    if len(edges) > max_edges:
        _, ends, degree = np.unique(edges, return_inverse=True, return_counts=True)
        # Ties go by node, so that an edge and its reverse are kept or dropped together.
        standing = (degree[ends] * len(degree) + ends).min(1)
        edges = edges[np.argpartition(-standing, max_edges)[:max_edges]]
    components = nx.condensation(nx.DiGraph(edges.tolist()))

    # Sets of nodes are the bits of an int: each component takes the next free ones.
    reached: dict[int, int] = {}
    used = mutual = one_way = 0
    for component in reversed(list(nx.topological_sort(components))):
        size = len(components.nodes[component]["members"])
        below = 0
        for successor in components.successors(component):
            below |= reached[successor]
        reached[component] = below | ((1 << size) - 1) << used
        used += size
        mutual += size * (size - 1) // 2
        one_way += size * below.bit_count()
    return one_way / (one_way + mutual)
