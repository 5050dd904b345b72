"""All of ETH's parameters: the encoder, the score, and tables that grow with the graph."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from horocast.forecaster.eth.architecture import Architecture
from horocast.forecaster.eth.encoder import Encoder
from horocast.forecaster.eth.score import Candidates, HybridScore, Queries, RelationRows
from horocast.forecaster.eth.window import Graph, Ids, graph_columns

SHIFT_DEVIATION = 1e-3
UNIT_CURVATURE = math.log(math.e - 1)  # softplus makes it 1


class Network(nn.Module):
    """Node tables are [nodes, ...], and relation tables [relations, 2 directions, ...]."""

    def __init__(self, architecture: Architecture, seed: int, device: torch.device) -> None:
        super().__init__()
        self.architecture = architecture
        self.device = device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.encoder = Encoder(architecture)
            self.score = HybridScore(architecture)
        self.node = nn.ParameterDict(self.fresh_nodes(0, torch.Generator()))
        self.relation = nn.ParameterDict(self.fresh_relations(0, torch.Generator()))
        self.to(device)

    @property
    def nodes(self) -> int:
        return len(self.node["bias"])

    @property
    def relations(self) -> int:
        return len(self.relation["shift"])

    def fresh_nodes(self, count: int, noise: torch.Generator) -> dict[str, Tensor]:
        shape = (count, self.architecture.dim)
        return {
            "vector": _normal(shape, self.architecture.deviation, noise),
            "mixing": self._fresh_mixing(shape, noise),
            "bias": torch.zeros(count, device=noise.device),
        }

    def fresh_relations(self, count: int, noise: torch.Generator) -> dict[str, Tensor]:
        shape = (count, 2, self.architecture.dim)
        return {
            "vector": _normal(shape, self.architecture.deviation, noise),
            "shift": _normal(shape, SHIFT_DEVIATION, noise),
            "curvature": torch.full((count, 2, 1), UNIT_CURVATURE, device=noise.device),
            "mixing": self._fresh_mixing(shape, noise),
        }

    def _fresh_mixing(self, shape: tuple[int, ...], noise: torch.Generator) -> Tensor:
        """Either way, β starts near one half."""
        return _normal(shape, 0.0 if self.architecture.ablation == "beta-learned" else 1.0, noise)

    def assign(self, tensors: Mapping[str, Tensor]) -> None:
        """Point the named parameters at these tensors, which may be of another size."""
        for name, tensor in tensors.items():
            owner, _, key = name.rpartition(".")
            parameter = nn.Parameter(tensor, self.get_parameter(name).requires_grad)
            self.get_submodule(owner).register_parameter(key, parameter)

    def index(self, ids: Ids) -> Tensor:
        return torch.from_numpy(np.array(ids, np.int64)).to(self.device, non_blocking=True)

    def encode(self, snapshots: Sequence[Ids], nodes: Ids, masks: Iterable[Tensor] = ()) -> Tensor:
        """h_t after these snapshots, of sorted nodes that include theirs: [nodes, d]."""
        graphs = [Graph(*map(self.index, graph_columns(edges, nodes))) for edges in snapshots]
        return self.encode_graphs(graphs, self.index(nodes), masks)

    def encode_graphs(
        self, graphs: Sequence[Graph], nodes: Tensor, masks: Iterable[Tensor]
    ) -> Tensor:
        table = self.node["vector"].index_select(0, nodes)
        h: Tensor = self.encoder(table, self.relation["vector"].flatten(0, 1), graphs, masks)
        return h

    def candidates(self, h: Tensor, nodes: Tensor) -> Candidates:
        return self.score.candidates(h, self.node["bias"].index_select(0, nodes))

    def queries(self, h: Tensor, nodes: Tensor, directed: Tensor) -> Queries:
        bias, mixing = (self.node[key].index_select(0, nodes) for key in ("bias", "mixing"))
        tables = (self.relation[key].flatten(0, 1) for key in RelationRows._fields)
        relation = RelationRows(*(table.index_select(0, directed) for table in tables))
        return self.score.queries(h, bias, mixing, relation)


def _normal(shape: tuple[int, ...], deviation: float, noise: torch.Generator) -> Tensor:
    return deviation * torch.randn(shape, generator=noise, device=noise.device)
