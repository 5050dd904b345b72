"""Adam steps on a network whose tables grow, and the moving average of weights that answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.optim.adam import adam

from horocast.forecaster.arrays import grown
from horocast.forecaster.eth import loss
from horocast.forecaster.eth.architecture import PRESETS, Architecture
from horocast.forecaster.eth.device import choose_device, has_bfloat16
from horocast.forecaster.eth.network import Network
from horocast.forecaster.eth.step_inputs import StepInputs, columns_of, sample_candidates
from horocast.forecaster.eth.window import Ids
from horocast.forecaster.settings import ForecastSettings
from horocast.forecaster.weights import StoredWeights, Tensors, Weights, load, prefixed, section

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
        self.bfloat16 = has_bfloat16(device)
        self._seed = seed
        self._stored: StoredWeights | None = None

    @classmethod
    def of(
        cls, settings: ForecastSettings, seed: int, device: str, history: int | None = None
    ) -> "Learner":
        """From a preset, or from a weights file, which brings its own architecture."""
        stored = load(settings.weights, "eth") if settings.weights else None
        chosen = replace(PRESETS[settings.preset], ablation=settings.ablation)
        if stored:
            chosen = Architecture(**stored.settings)
            if settings.ablation not in (None, chosen.ablation):
                raise ValueError(
                    f"{settings.weights} was not trained with --ablation {settings.ablation}"
                )
        chosen = replace(chosen, history=history or chosen.history)
        learner = cls(chosen, seed, choose_device(device))
        if stored:
            learner._stored, weights = stored, learner.network.state_dict()
            for name, values in stored.shared.items():
                learner.average[name].copy_(weights[name].copy_(torch.tensor(values)))
        return learner

    def grow(self, nodes: Ids, relations: int) -> None:
        """Give these new or reused ids fresh rows, and add relations up to this number."""
        known = self.network.relations
        added = np.arange(known, max(known, relations))
        size = max(self.network.nodes, int(nodes.max(initial=-1)) + 1)
        self._extend("node", size)
        self._extend("relation", known + len(added))
        self._write("node", nodes, self.network.fresh_nodes(len(nodes), self.noise))
        self._write("relation", added, self.network.fresh_relations(len(added), self.noise))
        self.degree = grown(self.degree, size)
        self.degree[nodes] = 1

    def _extend(self, table: str, size: int) -> None:
        weights = self.network.state_dict()
        for name in [name for name in weights if name.startswith(f"{table}.")]:
            if size > len(weights[name]):
                for tensors in (weights, self.average, self.first, self.second):
                    tensors[name] = _lengthened(tensors[name], size)
                self.network.assign({name: weights[name]})

    def _write(self, table: str, ids: Ids, rows: Mapping[str, Tensor]) -> None:
        """Overwrite rows of the "node" or "relation" tables, and forget their past."""
        weights, index = self.network.state_dict(), self.network.index(ids)
        for key, values in rows.items():
            name = f"{table}.{key}"
            weights[name][index] = self.average[name][index] = values.to(self.network.device)
            self.first[name][index] = self.second[name][index] = 0

    def release(self, nodes: Ids) -> None:
        self._write("node", nodes, dict.fromkeys(self.network.node, torch.zeros(())))
        self.degree[nodes] = 0

    def bind(self, table: str, ids: ArrayLike, names: Sequence[str]) -> None:
        """Take these grown ids' rows from the weights file, where it has their names."""
        if self._stored:
            rows = self._stored.nodes if table == "node" else self._stored.relations
            found, values = rows.bind(ids, names)
            self._write(table, found, _tensors(values, self.network.device))

    def count(self, snapshot: Ids) -> None:
        np.add.at(self.degree, snapshot[:, 0], 1)

    def step_inputs(self, window: Sequence[Ids], snapshot: Ids) -> StepInputs:
        network = self.network
        active = np.concatenate([edges[:, 0] for edges in (*window, snapshot)])
        degree = self.degree[: network.nodes]
        draws = np.random.default_rng([self._seed, self.steps]).random(len(degree), np.float32)
        nodes, weight = sample_candidates(degree, active, IDLE_SAMPLE, draws)
        columns = columns_of(window, snapshot, nodes)
        return StepInputs(
            tuple(map(len, columns)),
            network.index(np.concatenate(columns)),
            torch.from_numpy(weight).to(network.device, non_blocking=True),
            network.encoder.masks(len(weight), len(window), self.noise),
        )

    def step(self, window: Sequence[Ids], snapshot: Ids) -> float:
        """Learn a snapshot from those before it. A loss of NaN means that nothing was changed."""
        mean = loss.backward(
            self.network, self.step_inputs(window, snapshot), bfloat16=self.bfloat16
        )
        length = torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        value = float(mean + 0 * length)  # NaN if the gradient is not finite
        if math.isfinite(value):
            self._update()
        self.network.zero_grad()
        return value if math.isfinite(value) else math.nan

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
            list(torch.full((len(moved),), float(self.steps), device=self.network.device)),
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
        if not self._stored:  # the random start must fade quickly
            decay = min(decay, self.steps / (self.steps + 9))
        names, weights = zip(*self.network.named_parameters(), strict=True)
        torch._foreach_lerp_([self.average[name] for name in names], weights, 1 - decay)

    def averaged(self) -> Network:
        """A copy of the network that answers, which later steps leave alone."""
        network = Network(self.network.architecture, 0, self.network.device).requires_grad_(False)
        network.assign({name: weight.clone() for name, weight in self.average.items()})
        return network

    def export_weights(self) -> Weights:
        """The averaged weights."""
        arrays, live = _arrays(self.average), np.flatnonzero(self.degree)
        nodes = {key: arrays.pop(f"node.{key}")[live] for key in self.network.node}
        relations = {key: arrays.pop(f"relation.{key}") for key in self.network.relation}
        return Weights("eth", asdict(self.network.architecture), arrays, live, nodes, relations)

    def export(self) -> Tensors:
        return {
            **prefixed("weight", _arrays(self.network.state_dict())),
            **prefixed("average", _arrays(self.average)),
            **prefixed("first", _arrays(self.first)),
            **prefixed("second", _arrays(self.second)),
            "noise": self.noise.get_state().numpy(),
            "degree": self.degree[: self.network.nodes].copy(),
            "steps": np.array([self.steps]),
        }

    def restore(self, state: Tensors) -> None:
        device = self.network.device
        self.network.assign(_tensors(section("weight", state), device))
        self.average = _tensors(section("average", state), device)
        self.first = _tensors(section("first", state), device)
        self.second = _tensors(section("second", state), device)
        self.degree = state["degree"].copy()
        self.steps = int(state["steps"][0])
        # Another kind of device has another generator: it goes on from the seed.
        if len(state["noise"]) == len(self.noise.get_state()):
            self.noise.set_state(torch.tensor(state["noise"]))


def _lengthened(table: Tensor, rows: int) -> Tensor:
    """With zero rows added. Spare storage behind them keeps growth from copying each time."""
    shape = (rows, *table.shape[1:])
    if table.untyped_storage().nbytes() >= math.prod(shape) * table.element_size():
        return table.as_strided(shape, table.stride())
    roomy = table.new_zeros(rows + rows // 4, *shape[1:])
    roomy[: len(table)] = table
    return roomy[:rows]


def _arrays(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def _tensors(arrays: Tensors, device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}
