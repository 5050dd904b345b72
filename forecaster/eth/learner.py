"""Adam steps on a network whose tables grow, and the moving average of weights that answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from forecaster.eth import loss
from forecaster.eth.architecture import Architecture
from forecaster.eth.network import Network
from forecaster.eth.window import Ids
from forecaster.weights import Tensors, Weights, prefixed, section

LEARNING_RATE = 1e-3
MAX_GRADIENT_NORM = 1.0
# Candidates drawn for each step from the nodes with no edge in its window.
IDLE_SAMPLE = 768
# Moments that decay into float32's subnormal range would slow the CPU many times over.
FLUSH_EVERY, FLUSH_BELOW = 100, 1e-30


class Learner:
    def __init__(self, architecture: Architecture, seed: int, device: torch.device) -> None:
        self.network = Network(architecture, seed, device)
        self.noise = torch.Generator(device).manual_seed(seed)
        weights = self.network.state_dict()
        self.average = {name: weight.clone() for name, weight in weights.items()}
        self.first = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.second = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.degree = np.zeros(0, np.int64)  # one more than the edges seen; 0 for an unused id
        self.steps = 0
        self.pretrained = False

    def grow(self, nodes: Ids, relations: int) -> None:
        """Give these new or reused ids fresh rows, and add relations up to this number."""
        known = self.network.relations
        added = np.arange(known, max(known, relations))
        size = max(self.network.nodes, int(nodes.max(initial=-1)) + 1)
        self._extend("node", size)
        self._extend("relation", known + len(added))
        self.write("node", nodes, self.network.fresh_nodes(len(nodes), self.noise))
        self.write("relation", added, self.network.fresh_relations(len(added), self.noise))
        self.degree = np.pad(self.degree, (0, size - len(self.degree)))
        self.degree[nodes] = 1

    def _extend(self, table: str, size: int) -> None:
        weights = self.network.state_dict()
        for name in [name for name in weights if name.startswith(f"{table}.")]:
            if missing := size - len(weights[name]):
                for tensors in (weights, self.average, self.first, self.second):
                    old = tensors[name]
                    tensors[name] = torch.cat([old, old.new_zeros(missing, *old.shape[1:])])
                self.network.assign({name: weights[name]})

    def write(self, table: str, ids: Ids, rows: Mapping[str, Tensor]) -> None:
        """Overwrite rows of the "node" or "relation" tables, and forget their past."""
        weights, index = self.network.state_dict(), self.network.index(ids)
        for key, values in rows.items():
            name = f"{table}.{key}"
            weights[name][index] = self.average[name][index] = values.to(self.network.device)
            self.first[name][index] = self.second[name][index] = 0

    def release(self, nodes: Ids) -> None:
        self.write("node", nodes, dict.fromkeys(self.network.node, torch.zeros(())))
        self.degree[nodes] = 0

    def start_from(self, shared: Tensors) -> None:
        """Take trained weights for everything but the tables."""
        weights = self.network.state_dict()
        for name, values in shared.items():
            self.average[name].copy_(weights[name].copy_(torch.tensor(values)))
        self.pretrained = True

    def count(self, snapshot: Ids) -> None:
        np.add.at(self.degree, snapshot[:, 0], 1)

    def step(self, window: Sequence[Ids], snapshot: Ids, sample: int = IDLE_SAMPLE) -> float:
        """Learn a snapshot from those before it. A loss of NaN means that nothing was changed."""
        active = np.concatenate([edges[:, 0] for edges in (*window, snapshot)])
        draws = torch.rand(len(self.degree), generator=self.noise, device=self.noise.device)
        nodes, weight = loss.sample_candidates(self.degree, active, sample, draws.cpu().numpy())
        value = loss.backward(self.network, window, snapshot, nodes, weight, self.noise)
        length = torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        finite = math.isfinite(value + float(length))
        if finite:
            self._update()
        self.network.zero_grad()
        return value if finite else math.nan

    @torch.no_grad()
    def _update(self) -> None:
        moved = {
            name: (weight, weight.grad)
            for name, weight in self.network.named_parameters()
            if weight.grad is not None
        }
        adam(
            [weight for weight, _ in moved.values()],
            [gradient for _, gradient in moved.values()],
            [self.first[name] for name in moved],
            [self.second[name] for name in moved],
            [],
            [torch.tensor(float(self.steps), device=self.network.device) for _ in moved],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=LEARNING_RATE,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        self.follow()
        if self.steps % FLUSH_EVERY == 0:
            for moment in (*self.first.values(), *self.second.values()):
                moment.masked_fill_(moment.abs() < FLUSH_BELOW, 0)

    @torch.no_grad()
    def follow(self) -> None:
        """Move the average towards the weights, after a step."""
        self.steps += 1
        decay = self.network.architecture.averaging
        if not self.pretrained:  # the random start must fade quickly
            decay = min(decay, self.steps / (self.steps + 9))
        for name, weight in self.network.named_parameters():
            self.average[name].lerp_(weight, 1 - decay)

    def averaged(self) -> Network:
        """A copy of the network that answers, which later steps leave alone."""
        network = Network(self.network.architecture, 0, self.network.device).requires_grad_(False)
        network.assign({name: weight.clone() for name, weight in self.average.items()})
        return network

    def export_weights(self) -> Weights:
        """The averaged weights."""
        arrays, live = to_arrays(self.average), np.flatnonzero(self.degree)
        nodes = {key: arrays.pop(f"node.{key}")[live] for key in self.network.node}
        relations = {key: arrays.pop(f"relation.{key}") for key in self.network.relation}
        return Weights("eth", asdict(self.network.architecture), arrays, live, nodes, relations)

    def export(self) -> Tensors:
        return {
            **prefixed("weight", to_arrays(self.network.state_dict())),
            **prefixed("average", to_arrays(self.average)),
            **prefixed("first", to_arrays(self.first)),
            **prefixed("second", to_arrays(self.second)),
            "noise": self.noise.get_state().numpy(),
            "degree": self.degree.copy(),
            "steps": np.array([self.steps]),
        }

    def restore(self, state: Tensors) -> None:
        device = self.network.device
        self.network.assign(to_tensors(section("weight", state), device))
        self.average = to_tensors(section("average", state), device)
        self.first = to_tensors(section("first", state), device)
        self.second = to_tensors(section("second", state), device)
        self.degree = state["degree"].copy()
        self.steps = int(state["steps"][0])
        # Another kind of device has another generator: it goes on from the seed.
        if len(state["noise"]) == len(self.noise.get_state()):
            self.noise.set_state(torch.tensor(state["noise"]))


def to_arrays(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: Tensors, device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}
