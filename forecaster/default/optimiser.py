"""The shared weights' optimiser. Each event is seen once, so each step has to count."""

import torch
from torch import Tensor, nn

from horocast.forecaster.model import State

# The rate falls as 1 / √age, to a floor that lets an endless stream keep changing.
RATE, RATE_AGE, LEAST_RATE = 4e-3, 25_000, 5e-4
WEIGHT_DECAY = 0.1
MOMENTUM, SQUARES, COVARIANCE = 0.9, 0.99, 0.99
REBASE_EVERY = 20
AVERAGING = 0.99


def flatten(module: nn.Module) -> Tensor:
    """Make a module's parameters views of one vector, so that one operation updates them all."""
    flat = nn.utils.parameters_to_vector(module.parameters()).detach()
    nn.utils.vector_to_parameters(flat, module.parameters())
    return flat


class Optimiser:
    """Adam, run for the `rotated` matrices in the eigenbases of their gradients (SOAP).

    The features are strongly correlated, which plain Adam is slow to undo.
    """

    def __init__(self, module: nn.Module, rotated: list[Tensor]) -> None:
        self.weights = flatten(module)
        self.steps = 0
        self.age = 0  # in queries learned from
        self.tensors = {name: torch.zeros_like(self.weights) for name in ("momentum", "squares")}
        self.tensors |= {"weights": self.weights, "average": self.weights.clone()}
        self.blocks = []
        for block, matrix in enumerate(rotated):
            start = int(matrix.storage_offset())
            self.blocks.append((slice(start, start + matrix.numel()), matrix.shape))
            for side, size in enumerate(matrix.shape):
                self.tensors[f"covariance{block}.{side}"] = matrix.new_zeros(size, size)
                self.tensors[f"basis{block}.{side}"] = torch.eye(size, device=matrix.device)

    def step(self, gradient: Tensor) -> None:
        t = self.tensors
        self.steps += 1
        direction = t["momentum"].lerp_(gradient, 1 - MOMENTUM).clone()
        bases = []
        for block, (span, shape) in enumerate(self.blocks):
            g = gradient[span].view(shape)
            left, right = self._bases(block, g)
            bases.append((left, right))
            for vector in (gradient, direction):
                vector[span] = (left.T @ vector[span].view(shape) @ right).view(-1)
        t["squares"].lerp_(gradient.square_(), 1 - SQUARES)
        direction /= (t["squares"] / (1 - SQUARES**self.steps)).sqrt_().add_(1e-7)
        for (span, shape), (left, right) in zip(self.blocks, bases, strict=True):
            direction[span] = (left @ direction[span].view(shape) @ right.T).view(-1)
        rate = max(RATE * (1 + self.age / RATE_AGE) ** -0.5, LEAST_RATE)
        self.weights.mul_(1 - rate * WEIGHT_DECAY).sub_(direction, alpha=rate)
        t["average"].lerp_(self.weights, max(1 - AVERAGING, 8 / (self.steps + 7)))

    def _bases(self, block: int, gradient: Tensor) -> list[Tensor]:
        bases = []
        for side, g in enumerate((gradient, gradient.T)):
            covariance = self.tensors[f"covariance{block}.{side}"].addmm_(g, g.T, beta=COVARIANCE)
            basis = self.tensors[f"basis{block}.{side}"]
            if self.steps % REBASE_EVERY == 1:
                basis.copy_(torch.linalg.eigh(covariance.double()).eigenvectors)
            bases.append(basis)
        return bases

    def export(self) -> State:
        state = {name: tensor.cpu().numpy().copy() for name, tensor in self.tensors.items()}
        return state | {"steps": torch.tensor([self.steps, self.age]).numpy()}

    def restore(self, state: State) -> None:
        self.steps, self.age = state["steps"].tolist()
        for name, tensor in self.tensors.items():
            tensor.copy_(torch.tensor(state[name]))
