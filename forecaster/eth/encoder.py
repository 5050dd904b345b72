"""Euclidean modelling (Eq. 4 and 5) over the rows of a window. The caller owns the tables."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from horocast.forecaster.eth.architecture import Architecture
from horocast.forecaster.eth.window import Graph

RRELU_SLOPE = (1 / 8 + 1 / 3) / 2


def normalise(x: Tensor, length: float) -> Tensor:
    """Layer norm, scaled so that each row has this L2 norm."""
    dim = x.shape[-1]
    return functional.layer_norm(x, (dim,), x.new_full((dim,), length / math.sqrt(dim)))


class GraphLayer(nn.Module):
    """Eq. 4. W₁ is linear, so it is applied to each node's mean message, not to each edge."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.neighbours = nn.Linear(dim, dim, bias=False)  # W₁
        self.loop = nn.Linear(dim, dim, bias=False)  # W₂
        for linear in (self.neighbours, self.loop):
            nn.init.xavier_uniform_(linear.weight, gain=math.sqrt(2))

    def forward(self, h: Tensor, relations: Tensor, graph: Graph) -> Tensor:
        messages = h.index_select(0, graph.source) + relations.index_select(0, graph.relation)
        total = messages.new_zeros(len(graph.targets), h.shape[1])
        means = total.index_add_(0, graph.slot, messages) / graph.degree[:, None]
        out = self.loop(h).index_add_(0, graph.targets, self.neighbours(means))
        return functional.leaky_relu_(out, RRELU_SLOPE)


class Encoder(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers = nn.ModuleList(
            GraphLayer(architecture.dim) for _ in range(architecture.layers)
        )
        self.gru = nn.GRUCell(architecture.dim, architecture.dim)

    def masks(self, rows: int, snapshots: int, noise: torch.Generator) -> Tensor:
        """The factors of each dropout in one pass, in their order: [dropouts, rows, d]."""
        a = self.architecture
        between = [] if a.ablation == "se" else [a.graph_dropout] * snapshots
        rates = np.array([a.table_dropout, *between, a.output_dropout], np.float32)
        rate = torch.from_numpy(rates[rates > 0, None, None]).to(noise.device, non_blocking=True)
        draws = torch.rand((len(rate), rows, a.dim), generator=noise, device=noise.device)
        return draws.ge_(rate).div_(1 - rate)

    def forward(
        self,
        table: Tensor,
        relations: Tensor,
        graphs: Sequence[Graph],
        masks: Iterable[Tensor] = (),
    ) -> Tensor:
        """h_t [rows, d], from the entity table's rows [rows, d] and vᵉ [directed relations, d].

        With no `masks` there is no dropout.
        """
        a, noise = self.architecture, iter(masks)
        relations = normalise(relations, a.encoder_norm)
        h = _dropout(normalise(table, a.encoder_norm), a.table_dropout, noise)
        for graph in () if a.ablation == "se" else graphs:
            x = h
            for layer in self.layers:
                x = layer(x, relations, graph)
            x = normalise(_dropout(x, a.graph_dropout, noise), a.encoder_norm)
            h = self.gru(h, x) if a.graph_is_state else self.gru(x, h)  # Eq. 5
            h = normalise(h, a.encoder_norm)
        return _dropout(h * (a.score_norm / a.encoder_norm), a.output_dropout, noise)


def _dropout(x: Tensor, rate: float, noise: Iterator[Tensor]) -> Tensor:
    mask = next(noise, None) if rate else None
    return x if mask is None else x * mask
