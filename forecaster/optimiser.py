"""The optimisers. Each event is seen once, so each step has to count."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from horocast.forecaster.arrays import Floats, Records, State

WEIGHT_DECAY = 0.3
MOMENTUM, SQUARES, COVARIANCE = 0.9, 0.99, 0.99
FLOOR = 1e-7  # keeps a weight that has only had tiny gradients from taking full steps


class Schedule(NamedTuple):
    """The rate falls as 1 / √age, to a floor that lets an endless stream keep changing."""

    rate: float
    age: float
    least: float
    averaging: float


def flat(record: Records) -> Floats:
    return record.view(np.float32)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> Any:
    """The matrices are small, and the threads of numpy's BLAS would spin on the other cores."""
    return _libraries().limit(limits=1)


class Soap:
    """Adam, run for the matrices in the eigenbases of their gradients.

    The features are strongly correlated, which plain Adam is slow to undo.
    """

    def __init__(self, weights: Records, schedule: Schedule) -> None:
        self.weights, self.average, self._schedule = weights, weights.copy(), schedule
        self.steps = 0
        self.age = 0.0  # in examples learned from
        self._matrices = [name for name in weights.dtype.names or () if weights[name].ndim == 3]
        self._arrays = {name: np.zeros_like(flat(weights)) for name in ("momentum", "squares")}
        for name in self._matrices:
            for side, size in enumerate(weights[name].shape[1:]):
                self._arrays[f"{name}_covariance{side}"] = np.zeros((size, size), np.float32)
                self._arrays[f"{name}_basis{side}"] = np.eye(size, dtype=np.float32)

    def step(self, gradient: Records) -> None:
        """It uses the gradient up, and makes a new `average`, so readers may keep the old."""
        momentum, squares = self._arrays["momentum"], self._arrays["squares"]
        self.steps += 1
        momentum += (1 - MOMENTUM) * (flat(gradient) - momentum)
        direction = momentum.copy().view(gradient.dtype)
        with one_thread():
            bases = {name: self._bases(name, gradient[name][0]) for name in self._matrices}
            for name, (left, right) in bases.items():
                for record in (gradient, direction):
                    record[name][0] = left.T @ record[name][0] @ right
            # The floor also keeps the averages of unused weights from becoming subnormal.
            squares += (1 - SQUARES) * (np.square(flat(gradient)) + FLOOR**2 - squares)
            flat(direction)[:] /= np.sqrt(squares / (1 - SQUARES**self.steps))
            for name, (left, right) in bases.items():
                direction[name][0] = left @ direction[name][0] @ right.T
        schedule, weights = self._schedule, flat(self.weights)
        rate = max(schedule.rate * (1 + self.age / schedule.age) ** -0.5, schedule.least)
        weights -= rate * (WEIGHT_DECAY * weights + flat(direction))
        share, average = max(1 - schedule.averaging, 8 / (self.steps + 7)), flat(self.average)
        average = average + share * (weights - average)
        self.average = np.where(weights == 0, weights, average).view(gradient.dtype)
        flat(gradient)[:] = 0

    def _bases(self, name: str, gradient: Floats) -> list[Floats]:
        # The bases drift ever more slowly.
        rebase = self.steps % (20 if self.steps < 400 else 100) == 1
        for side, g in enumerate((gradient, gradient.T)):
            covariance = self._arrays[f"{name}_covariance{side}"]
            covariance *= COVARIANCE
            covariance += g @ g.T
            if rebase:
                # What only decays would become subnormal, which is slow.
                for values in (covariance, self._arrays["momentum"], flat(self.weights)):
                    values[np.abs(values) < 1e-20] = 0
                basis = np.linalg.eigh(covariance.astype(np.float64)).eigenvectors
                self._arrays[f"{name}_basis{side}"][:] = np.where(np.abs(basis) < 1e-9, 0, basis)
        return [self._arrays[f"{name}_basis{side}"] for side in range(2)]

    def export(self) -> State:
        state = {name: array.copy() for name, array in self._arrays.items()}
        records = {"weights": self.weights.copy(), "average": self.average}
        return state | records | {"progress": np.array([self.steps, self.age])}

    def restore(self, state: State) -> None:
        """The moments may be missing, as in a weights file."""
        self.weights[:], self.average = (
            state["weights"],
            state["average"].astype(self.weights.dtype),
        )
        self.steps, self.age = int(state["progress"][0]), float(state["progress"][1])
        for name, array in self._arrays.items():
            array[:] = state.get(name, array)


def adagrad(
    values: Floats, squares: Floats, rows: np.ndarray, gradient: Floats, rate: float
) -> None:
    """One step for these distinct rows, each with one slowly forgetting sum of squares."""
    squares[rows] = sums = 0.999 * squares[rows] + np.square(gradient).mean(1)
    values[rows] -= gradient * (rate / np.sqrt(sums + FLOOR))[:, None]


def initialise(weights: Records, random: np.random.Generator) -> Records:
    """Matrices are uniform within 1 / √inputs, and the other weights 0."""
    for name in weights.dtype.names or ():
        if (matrix := weights[name][0]).ndim == 2:
            matrix[:] = random.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix))
    return weights
