"""Scoring with fixed weights: every node is encoded once for a window, then queries are cheap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from forecaster.eth import fused
from forecaster.eth.loss import blocks, distinct_queries
from forecaster.eth.network import Network
from forecaster.eth.score import Candidates, Queries
from forecaster.eth.window import Ids

# Rows encoded at once when none has a neighbour.
IDLE_BLOCK = 1024


class View(NamedTuple):
    """All nodes as they stand after one window."""

    network: Network
    h: Tensor  # [nodes, d]
    candidates: Candidates

    def queries(self, nodes: Ids, directed: Ids) -> Queries:
        index = self.network.index(nodes)
        return self.network.queries(self.h[index], index, self.network.index(directed))

    def logits(self, nodes: Ids, directed: Ids) -> Iterator[tuple[slice, Tensor]]:
        """Each block of the queries, and its scores [queries, nodes]."""
        for block in blocks(len(nodes), len(self.h)):
            queries = self.queries(nodes[block], directed[block])
            yield block, fused.score_all(queries, self.candidates)

    def ranks(self, snapshot: Ids) -> np.ndarray:
        """The time-filtered rank of each edge's target. Ties get their mean rank."""
        starts = distinct_queries(snapshot)
        asked_by = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        ranks = np.empty(len(snapshot))
        for block, scores in self.logits(*snapshot[starts[:-1], :2].T):
            logits = scores.cpu().numpy()
            if not np.isfinite(logits).all():
                raise ValueError("the model gave a score that is not finite")
            edges = slice(starts[block.start], starts[block.stop])
            rows, targets = asked_by[edges] - block.start, snapshot[edges, 2]
            true = logits[rows, targets, None]
            logits[rows, targets] = -np.inf
            for part in blocks(len(rows), len(self.h)):
                rivals = logits[rows[part]]
                ahead = (rivals > true[part]).sum(1) + (rivals >= true[part]).sum(1)
                ranks[edges][part] = 1 + ahead / 2
        return ranks


class Viewer:
    """Makes views for one set of weights.

    A node with no edge in the window evolves by itself, in the same way for every window of that
    length. So those rows are computed once, and each view encodes only the window's own nodes.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._idle: list[Tensor] = []
        self._length = -1

    def view(self, window: Sequence[Ids]) -> View:
        if len(window) != self._length:
            self._length = len(window)
            quiet = [edges[:0] for edges in window]
            nodes = np.arange(self.network.nodes)
            parts = np.array_split(nodes, len(nodes) // IDLE_BLOCK + 1)
            rows = [self._rows(quiet, part) for part in parts]
            self._idle = [torch.cat(column) for column in zip(*rows, strict=True)]
        active = np.unique(np.concatenate([np.zeros(0, np.int64), *(e[:, 0] for e in window)]))
        index = self.network.index(active)
        columns = zip(self._idle, self._rows(window, active), strict=True)
        h, *candidates = (idle.index_copy(0, index, rows) for idle, rows in columns)
        return View(self.network, h, Candidates(*candidates))

    def _rows(self, window: Sequence[Ids], nodes: Ids) -> list[Tensor]:
        h = self.network.encode(window, nodes)
        return [h, *self.network.candidates(h, self.network.index(nodes))]
