"""Arrays indexed by node or relation id, which grow as ids appear."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from horocast.forecaster.model import Floats, Ids, State

Array = TypeVar("Array", bound=NDArray[Any])
# Keeps a row that has only had tiny gradients from taking full steps.
FLOOR = 1e-7


def grown(array: Array, length: int, fill: float = 0) -> Array:
    """The array, or a longer copy. Growth is geometric, so its cost is constant for each row."""
    if length <= len(array):
        return array
    longer: Any = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    result: Array = longer
    return result


def distinct(ids: Array) -> Array:
    """Sorted. np.unique hashes instead, which is slower and holds the GIL against queries."""
    ordered: Any = np.sort(ids)
    result: Array = ordered[np.diff(ordered, prepend=-1) > 0]
    return result


class LearnedRows:
    """Parameters by id. A step touches only its own rows, and answers see it from `commit` on."""

    def __init__(self, deviations: Floats, rate: float) -> None:
        self.deviations, self.rate = deviations, rate
        self.size = 0
        self.training = np.zeros((0, len(deviations)), np.float32)
        self.answering = self.training.copy()
        self.squares = np.zeros(0, np.float32)  # each row's recent squared gradients
        self._touched: list[Ids] = []

    def draw(self, ids: Ids, random: np.random.Generator) -> None:
        shape = (len(ids), len(self.deviations))
        self.assign(ids, random.standard_normal(shape, np.float32) * self.deviations)

    def assign(self, ids: Ids, values: Floats | float) -> None:
        self.size = max(self.size, int(ids.max(initial=-1)) + 1)
        self.training, self.answering = (
            grown(self.training, self.size),
            grown(self.answering, self.size),
        )
        self.squares = grown(self.squares, self.size)
        self.training[ids] = self.answering[ids] = values
        self.squares[ids] = 0

    def step(self, ids: Ids, gradient: Floats) -> None:
        """Adagrad with one slowly forgetting sum a row. The ids are distinct."""
        squares = (
            0.999 * self.squares[ids]
            + np.einsum("ij,ij->i", gradient, gradient) / gradient.shape[1]
        )
        self.squares[ids] = squares
        self.training[ids] -= gradient * (self.rate / np.sqrt(squares + FLOOR))[:, None]
        self._touched.append(ids)

    def commit(self) -> None:
        while self._touched:
            ids = self._touched.pop()
            self.answering[ids] = self.training[ids]

    def export(self) -> State:
        return {
            "values": self.training[: self.size].copy(),
            "squares": self.squares[: self.size].copy(),
        }

    def restore(self, state: State) -> None:
        self.training, self.answering = state["values"].copy(), state["values"].copy()
        self.squares, self.size = state["squares"].copy(), len(state["squares"])
