"""The tangent-space transform and the hybrid score (Eq. 6 to 14). The caller owns the tables."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from horocast.forecaster.eth import geometry
from horocast.forecaster.eth.architecture import Architecture
from horocast.forecaster.eth.encoder import normalise

# Eq. 2 divides by √c.
MIN_CURVATURE = 1e-4


class RelationRows(NamedTuple):
    """The parameters of each query's directed relation."""

    vector: Tensor  # vᵉ [queries, d], as in the table
    shift: Tensor  # vᵇ in tangent space [queries, d]; starts near 1e-3
    curvature: Tensor  # c_r before its softplus [queries, 1]; log(e - 1) gives 1
    mixing: Tensor  # s_r [queries, w]


class Queries(NamedTuple):
    euclidean: Tensor  # h_qᵉ [queries, d]
    tangent: Tensor  # h_qᵍ [queries, d]
    cosh: Tensor  # [queries, 1] and
    spatial: Tensor  # [queries, d]: h_qᵇ ⊕ v_rᵇ, lifted
    curvature: Tensor  # c_r [queries, 1]
    beta: Tensor  # [queries, 1]
    bias: Tensor  # b_q [queries, 1]


class Candidates(NamedTuple):
    euclidean: Tensor  # h_aᵉ [candidates, d]
    direction: Tensor  # h_aᵍ / ‖h_aᵍ‖ [candidates, d]
    length: Tensor  # ‖h_aᵍ‖ [candidates]
    bias: Tensor  # b_a [candidates]


def curvature(parameter: Tensor) -> Tensor:
    return functional.softplus(parameter).clamp_min(MIN_CURVATURE)


class HybridScore(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        dim = architecture.dim
        self.candidate = nn.Linear(dim, dim)  # W₁ᵉ, b₁ᵉ
        self.query = nn.Linear(2 * dim, dim)  # W₂ᵉ, b₂ᵉ
        self.tangent = nn.Linear(dim, dim, bias=False)  # Wᵍ
        self.candidate_tangent = nn.Linear(dim, dim, bias=False)  # W₁ᵍ
        self.query_tangent = nn.Linear(dim, dim, bias=False)  # W₂ᵍ

    def candidates(self, h: Tensor, bias: Tensor) -> Candidates:
        """From the encoder's rows [candidates, d] and their biases [candidates]."""
        euclidean = self.candidate(h)  # Eq. 6
        tangent = self._to_tangent(euclidean, h, self.candidate_tangent)  # Eq. 7
        length = geometry.norm(tangent)
        return Candidates(euclidean, tangent / length, length[:, 0], bias)

    def queries(self, h: Tensor, bias: Tensor, mixing: Tensor, relation: RelationRows) -> Queries:
        """From each query's encoded row [queries, d], b_q [queries] and s_q [queries, w]."""
        vector = normalise(relation.vector, self.architecture.score_norm)
        if self.architecture.ablation == "q":
            euclidean = tangent = h + vector
        else:
            euclidean = self.query(torch.cat([h, vector], 1))  # Eq. 8
            tangent = self._to_tangent(euclidean, h, self.query_tangent)  # Eq. 9
        c = curvature(relation.curvature)
        point = geometry.exp0(tangent, c)  # Eq. 11
        moved = geometry.mobius_add(point, geometry.exp0(relation.shift, c), c)
        cosh, spatial = geometry.lift(moved, c)
        beta = self._beta(mixing, relation.mixing)
        return Queries(euclidean, tangent, cosh, spatial, c, beta, bias[:, None])

    def _to_tangent(self, euclidean: Tensor, h: Tensor, last: nn.Linear) -> Tensor:
        if self.architecture.ablation == "tst":
            return h
        shared = self.tangent(euclidean.tanh() * h)
        tangent: Tensor = last(shared.relu() if self.architecture.relu else shared)
        return tangent

    def _beta(self, node: Tensor, relation: Tensor) -> Tensor:
        match self.architecture.ablation:
            case "beta0":
                return node.new_zeros(len(node), 1)
            case "beta1":
                return node.new_ones(len(node), 1)
            case "beta-learned":
                return (node[:, :1] + relation[:, :1]).sigmoid()
        return (geometry.dot(node, relation) / node.shape[1]).sigmoid()  # Eq. 14


def score_all(q: Queries, a: Candidates) -> Tensor:
    """Eq. 13 before its sigmoid, for each query and every candidate: [queries, candidates]."""
    return _hybrid(q, q.euclidean @ a.euclidean.T, q.spatial @ a.direction.T, a.length, a.bias)


def score_listed(q: Queries, a: Candidates, listed: Tensor) -> Tensor:
    """The same for each query's own candidates: `listed` [queries, k] holds rows of `a`."""
    euclidean = torch.einsum("qd,qkd->qk", q.euclidean, functional.embedding(listed, a.euclidean))
    along = torch.einsum("qd,qkd->qk", q.spatial, functional.embedding(listed, a.direction))
    return _hybrid(q, euclidean, along, a.length[listed], a.bias[listed])


def _hybrid(q: Queries, euclidean: Tensor, along: Tensor, length: Tensor, bias: Tensor) -> Tensor:
    # `euclidean` is Eq. 10, and `hyperbolic` Eq. 12.
    hyperbolic = q.bias + bias - geometry.squared_distance(q.cosh, along, length, q.curvature)
    return torch.lerp(euclidean, hyperbolic, q.beta)
