"""A small network from a link's features to one number, which starts at 0."""

from typing import Annotated, Any

import numpy as np

from horocast.forecaster.arrays import Floats, State
from horocast.forecaster.compiled import inner, record, stack_array
from horocast.forecaster.dense import add_scaled, affine, affine_back, dot, fill, silu, silu_back
from horocast.forecaster.links.features import FEATURES
from horocast.forecaster.optimiser import Schedule, Soap, flat, initialise

HIDDEN = 32
WEIGHTS = np.dtype(
    [
        ("first", "f4", (FEATURES + 1, HIDDEN)),
        ("second", "f4", (HIDDEN + 1, HIDDEN)),
        ("last", "f4", HIDDEN + 8),  # and its bias
    ]
)
Weights = Annotated[Any, record(WEIGHTS)[::1]]
# Each layer before and after its activation, then the gradients of the two.
BEFORE, FIRST, BEFORE_SECOND, SECOND, D_FIRST, D_SECOND, END = range(0, 7 * HIDDEN, HIDDEN)
activations, features = stack_array(np.float32, END), stack_array(np.float32, FEATURES)


@inner
def evaluate(network: Weights, x: Floats, a: Floats) -> float:
    weights = network[0]
    affine(a[BEFORE:], x, weights.first)
    silu(a[FIRST:], a[BEFORE:FIRST])
    affine(a[BEFORE_SECOND:], a[FIRST:], weights.second)
    silu(a[SECOND:], a[BEFORE_SECOND:SECOND])
    return dot(a[SECOND:D_FIRST], weights.last) + weights.last[HIDDEN]


@inner
def add_gradient(network: Weights, gradient: Weights, x: Floats, a: Floats, slope: float) -> None:
    """After `evaluate`, from the loss's slope in its result."""
    weights, d = network[0], gradient[0]
    add_scaled(d.last, a[SECOND:D_FIRST], slope)
    d.last[HIDDEN] += slope
    fill(a[D_FIRST:], 0.0)
    add_scaled(a[D_SECOND:], weights.last[:HIDDEN], slope)
    silu_back(a[D_SECOND:], a[BEFORE_SECOND:SECOND])
    affine_back(a[D_SECOND:], a[FIRST:], weights.second, d.second, a[D_FIRST:D_SECOND])
    silu_back(a[D_FIRST:], a[BEFORE:FIRST])
    affine_back(a[D_FIRST:], x, weights.first, d.first, a[:0])


class Trained:
    """The weights in training, their gradient so far, and the average that answers."""

    def __init__(self, schedule: Schedule, random: np.random.Generator) -> None:
        self.optimiser = Soap(initialise(np.zeros(1, WEIGHTS), random), schedule)
        self.gradient = np.zeros(1, WEIGHTS)

    def step(self, examples: int) -> None:
        gradient = flat(self.gradient)
        length = float(np.sqrt(np.square(gradient).sum()))
        if 0 < length < np.inf:
            gradient /= max(examples, length)
            self.optimiser.age += examples
            self.optimiser.step(self.gradient)
        gradient[:] = 0

    def export(self) -> State:
        return self.optimiser.export() | {"gradient": self.gradient.copy()}

    def restore(self, state: State) -> None:
        self.optimiser.restore(state)
        self.gradient[:] = state.get("gradient", self.gradient)
