"""Krackhardt's hierarchy score of a snapshot (the paper's Figure 3)."""

import networkx as nx
import numpy as np
from numpy.typing import NDArray

EXACT_EDGES = 500  # about 3 ms of networkx
SAMPLED_NODES = 64  # one bit of a word each
MAX_HOPS = 16


def krackhardt(source: NDArray[np.integer], target: NDArray[np.integer]) -> float | None:
    """Of the pairs of nodes that a directed path joins, the share joined in one direction only.

    A forest scores 1 and a cycle 0; with no edge between two nodes there is no score. Past
    EXACT_EDGES it is estimated, in a bounded number of passes over the edges.
    """
    edges = np.stack([source, target], 1)[source != target]
    if not len(edges):
        return None
    if not np.isin(edges[:, 0], edges[:, 1]).any():
        return 1.0  # no path goes on, so none comes back
    mutual, one_way = (_count if len(edges) <= EXACT_EDGES else _sample)(edges)
    # A mutual pair was counted from both of its ends.
    return one_way / (one_way + mutual / 2)


def _count(edges: NDArray[np.integer]) -> tuple[int, int]:
    """How many (u, v) have a path from u to v, with and without a path back."""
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
        mutual += size * (size - 1)
        one_way += size * below.bit_count()
    return mutual, one_way


def _sample(edges: NDArray[np.integer]) -> tuple[int, int]:
    """The same for a sample of u. Sampling edges instead would break the cycles."""
    nodes, rows = np.unique(edges, return_inverse=True)
    source, target = rows.T
    senders = np.flatnonzero(np.bincount(source))
    starts = np.random.default_rng(0).permutation(senders)[:SAMPLED_NODES]
    bits = np.zeros(len(nodes), np.uint64)
    bits[starts] = np.uint64(1) << np.arange(len(starts), dtype=np.uint64)
    below, above = _spread(bits, source, target) & ~bits, _spread(bits, target, source)
    return int(np.bitwise_count(below & above).sum()), int(np.bitwise_count(below & ~above).sum())


def _spread(
    bits: NDArray[np.uint64], source: NDArray[np.intp], target: NDArray[np.intp]
) -> NDArray[np.uint64]:
    for _ in range(MAX_HOPS):
        before, bits = bits, bits.copy()
        np.bitwise_or.at(bits, target, before[source])
        if np.array_equal(bits, before):
            break
    return bits
