"""Scoring with fixed weights: every node is encoded once for a window, then queries are cheap."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from horocast.forecaster.eth import fused
from horocast.forecaster.eth.loss import blocks
from horocast.forecaster.eth.network import Network
from horocast.forecaster.eth.score import Candidates, Queries
from horocast.forecaster.eth.window import NO_EDGES, Ids, distinct_queries

# Rows encoded at once when none has a neighbour.
IDLE_BLOCK = {"cpu": 2**10, "cuda": 2**16}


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
        for block in blocks(len(nodes), self.h):
            queries = self.queries(nodes[block], directed[block])
            yield block, fused.score_all(queries, self.candidates)

    def ranks(self, snapshot: Ids) -> NDArray[np.float64]:
        """The time-filtered rank of each edge's target. Ties get their mean rank."""
        starts = distinct_queries(snapshot)
        asked_by = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        query, target = self.network.index(asked_by), self.network.index(snapshot[:, 2])
        # Rivals ahead less rivals behind, and a sum that any score not finite makes NaN.
        balance, check = self.h.new_empty(len(snapshot)), self.h.new_zeros(())
        for block, logits in self.logits(*snapshot[starts[:-1], :2].T):
            check += 0 * logits.sum()
            edges = slice(starts[block.start], starts[block.stop])
            rows = query[edges] - block.start
            cells = rows * len(self.h) + target[edges]
            true = logits.view(-1)[cells, None]
            logits.view(-1).index_fill_(0, cells, -math.inf)
            for part in blocks(len(rows), self.h):
                rivals = logits.index_select(0, rows[part])
                balance[edges][part] = rivals.sub_(true[part]).sign_().sum(1)
        if check.isnan():
            raise ValueError("the model gave a score that is not finite")
        return 1 + (len(self.h) + balance.cpu().numpy().astype(np.float64)) / 2


class Viewer:
    """Makes views for one set of weights, and windows of `length` snapshots.

    A node with no edge in the window evolves by itself, in the same way for every window.
    So those rows are computed once, and each view encodes only the window's own nodes.
    """

    def __init__(self, network: Network, length: int, idle: Sequence[Tensor] = ()) -> None:
        self.network = network
        self.length = length
        self._idle = idle or self._idle_rows(np.arange(network.nodes))

    def updated(self, network: Network, nodes: Ids) -> "Viewer":
        """For a network that differs from this one only in these nodes' rows, or in relations."""
        index = network.index(nodes)
        idle = [
            torch.cat([old, old.new_zeros(network.nodes - len(old), *old.shape[1:])])
            for old in self._idle
        ]
        viewer = Viewer(network, self.length, idle)
        for column, rows in zip(idle, viewer._idle_rows(nodes), strict=True):
            column[index] = rows
        return viewer

    def view(self, window: Sequence[Ids]) -> View:
        active = np.unique(np.concatenate([NO_EDGES, *window])[:, 0])
        index = self.network.index(active)
        columns = zip(self._idle, self._rows(window, active), strict=True)
        h, *candidates = (idle.index_copy(0, index, rows) for idle, rows in columns)
        return View(self.network, h, Candidates(*candidates))

    def _idle_rows(self, nodes: Ids) -> list[Tensor]:
        parts = np.array_split(nodes, len(nodes) // IDLE_BLOCK[self.network.device.type] + 1)
        rows = [self._rows([NO_EDGES] * self.length, part) for part in parts]
        return [torch.cat(column) for column in zip(*rows, strict=True)]

    def _rows(self, window: Sequence[Ids], nodes: Ids) -> list[Tensor]:
        h = self.network.encode(window, nodes)
        return [h, *self.network.candidates(h, self.network.index(nodes))]
