"""The network that ranks a shortlist, from the history, the names, ETH and the embeddings."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, silu

from horocast.forecaster.default.batch import PADDING, Bags, Batch
from horocast.forecaster.default.features import FEATURES, PRIOR, QUERY_FEATURES, TILE
from horocast.forecaster.default.profiles import PROFILE_SCALES
from horocast.forecaster.default.words import OVERLAP
from horocast.forecaster.eth.architecture import Architecture
from horocast.forecaster.eth.encoder import Encoder
from horocast.forecaster.eth.score import HybridScore, Queries, RelationRows, score_listed

ETH = Architecture(dim=16, layers=1, history=1, relu=False, encoder_norm=4.0, score_norm=2.0)
HIDDEN, SECOND = 64, 32
PORTRAIT, TRAIT, TRANSITION, ROLE, MIXING = 24, 16, 16, 16, 4
# The learned rows' columns, each with its width and initial deviation.
NODE_COLUMNS = ((TRAIT, 0.0), (MIXING, 0.1), (1, 0.0))  # its own traits, s_q, b
RELATION_COLUMNS = (
    *((ETH.dim, 0.3), (ETH.dim, 1e-3), (1, 0.0), (MIXING, 0.1)),  # vᵉ, vᵇ, c_r, s_r
    *((TRANSITION, 0.3), (TRANSITION, 0.3), (ROLE, 0.1)),  # as the cause, as the effect, as asked
    (TRAIT, 0.3),  # in a profile
)
UNIT_CURVATURE = math.log(math.e - 1)
SCALE = 0.3  # brings the features' logarithms near unit size


def deviations(columns: tuple[tuple[int, float], ...]) -> np.ndarray:
    return np.concatenate([np.full(width, value, np.float32) for width, value in columns])


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.traits = nn.Linear((len(PROFILE_SCALES) + 2) * TRAIT, PORTRAIT + ETH.dim)
        self.encoder, self.hybrid = Encoder(ETH), HybridScore(ETH)
        self.encoded = nn.Linear(ETH.dim, PORTRAIT, bias=False)
        self.asking = nn.Linear(PORTRAIT + ROLE, HIDDEN)
        self.sought = nn.Linear(HIDDEN, PORTRAIT)
        self.ages = nn.Linear(3, TRANSITION)
        self.context = nn.Linear(QUERY_FEATURES + PORTRAIT + ROLE, HIDDEN)
        self.first = nn.Linear(FEATURES, HIDDEN, bias=False)
        self.learned = nn.Linear(TRANSITION + 2 * PORTRAIT + OVERLAP + 3, HIDDEN, bias=False)
        self.attention = nn.Linear(HIDDEN, 1)
        self.rivals = nn.Linear(2 * HIDDEN, SECOND)
        self.second = nn.Linear(HIDDEN, SECOND, bias=False)
        self.last = nn.Linear(SECOND, 1, bias=False)
        self.rest = nn.Linear(SECOND, 1)
        # So the untrained network ranks by the shortlist's own mixture.
        for layer in (self.attention, self.last):
            nn.init.zeros_(layer.weight)

    def matrices(self) -> list[Tensor]:
        portraying = (self.traits, self.encoded, self.asking, self.sought)
        ranking = (self.context, self.first, self.learned, self.rivals, self.second)
        return [layer.weight for layer in (*portraying, *ranking)]

    def forward(
        self, batch: Batch, nodes: Tensor, relations: Tensor, words: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits of the candidates [tiles, TILE], and of all other nodes together [queries]."""
        tiles, queries, query = len(batch.query), len(batch.node), batch.query
        *geometry, cause, effect, role, deed = relations.split([w for w, _ in RELATION_COLUMNS], 1)
        own, mixing, bias = nodes.split([width for width, _ in NODE_COLUMNS], 1)

        portraits, h = self._portray(batch, own, words, deed, geometry[0])
        eth = self.eth_score(batch, h, mixing, bias[:, 0], geometry)
        asking = torch.cat([portraits[batch.node], role[batch.relation]], 1)
        sought = self.sought(silu(self.asking(asking))) / SCALE
        offered = embedding(batch.candidates, portraits)

        # What the pair's past relations foretell of the one asked about.
        causes = cause.index_select(0, batch.link_relation) * self.ages(batch.link_counts * SCALE)
        pair = causes.new_zeros(tiles * TILE, TRANSITION).index_add_(0, batch.link_line, causes)
        pair = pair.view(tiles, TILE, -1) * effect[batch.relation[query], None]
        fit, overlap = offered * sought[query, None], batch.overlap.view(tiles, TILE, -1)
        learned = torch.cat([pair, offered, fit, overlap, eth[..., None], _proximity(batch)], 2)

        context = self.context(torch.cat([batch.context * SCALE - 1, asking], 1))
        hidden = torch.addmm(
            self.learned(learned).view(-1, HIDDEN), batch.features, self.first.weight.T, alpha=SCALE
        )
        hidden = silu(hidden.view(tiles, TILE, -1) + context[query, None])

        # Each candidate is then judged against the likely ones among its rivals.
        prior = batch.features[:, PRIOR].view(tiles, TILE) + batch.padding
        draft = prior + self.attention(hidden)[..., 0]
        shares = (draft - log_total(draft, query, queries)[query, None]).exp()
        rivals = hidden.new_zeros(queries, HIDDEN).index_add_(
            0, query, (shares[:, None] @ hidden)[:, 0]
        )
        summary = self.rivals(torch.cat([rivals, context.relu()], 1))
        second = silu(self.second(hidden) + summary[query, None])
        logits = draft + self.last(second)[..., 0]
        rest = log_total(logits, query, queries) + self.rest(summary.relu())[:, 0] - 2
        return logits, rest

    def _portray(
        self, batch: Batch, own: Tensor, words: Tensor, deeds: Tensor, relations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each node's portrait and ETH's h, from what it does, its name and its own row."""
        profile = _summed(batch.profiles, deeds).view(len(own), -1)
        traits = self.traits(torch.cat([profile, _summed(batch.wording, words), own], 1))
        h = self.encoder(traits[:, PORTRAIT:], relations, [batch.graph])
        return silu(traits[:, :PORTRAIT] + self.encoded(h)), h

    def eth_score(
        self, batch: Batch, h: Tensor, mixing: Tensor, bias: Tensor, geometry: list[Tensor]
    ) -> Tensor:
        vector, shift, curvature, mix = (rows[batch.relation] for rows in geometry)
        relation = RelationRows(vector, shift, curvature + UNIT_CURVATURE, mix)
        asked = self.hybrid.queries(h[batch.node], bias[batch.node], mixing[batch.node], relation)
        by_tile = Queries(*(part[batch.query] for part in asked))
        return score_listed(by_tile, self.hybrid.candidates(h, bias), batch.candidates)


def log_total(logits: Tensor, query: Tensor, queries: int) -> Tensor:
    """Each query's logsumexp over its tiles."""
    peak = logits.new_full((queries,), PADDING)
    peak = peak.scatter_reduce_(0, query, logits.detach().amax(1), "amax")
    # Clamped, since exp is slow where it underflows.
    sums = (logits - peak[query, None]).clamp_min(-40).exp().sum(1)
    return logits.new_zeros(queries).index_add_(0, query, sums).log() + peak


def _summed(bags: Bags, table: Tensor) -> Tensor:
    return embedding_bag(bags.rows, table, bags.starts, mode="sum", per_sample_weights=bags.weights)


def _proximity(batch: Batch) -> Tensor:
    """The cosine and the Poincaré distance between the H²TNE vectors: [tiles, TILE, 2]."""
    vectors, asking = batch.embeddings, batch.node[batch.query]
    squares = vectors.square().sum(1)
    dots = (embedding(batch.candidates, vectors) * vectors[asking, None]).sum(2)
    a, b = squares[asking, None], squares[batch.candidates]
    excess = 2 * (a + b - 2 * dots).clamp_min(0) / ((1 - a) * (1 - b)).clamp_min(1e-10)
    return torch.stack([dots / (a * b + 1e-20).sqrt(), (1 + excess).acosh() * SCALE], 2)
