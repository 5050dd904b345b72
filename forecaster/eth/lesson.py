"""One training step's inputs, laid end to end so that they reach a GPU in one copy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from forecaster.eth.window import Graph, Ids, distinct_queries, graph_columns


class Questions(NamedTuple):
    nodes: Tensor  # [rows]: the candidates, which are also the encoder's rows
    asking: Tensor  # [queries]: a row
    directed: Tensor  # [queries]
    answers: Tensor  # [queries]: how many it has
    true_query: Tensor  # [edges]; -1 pads
    true_row: Tensor  # [edges]


class Lesson(NamedTuple):
    sizes: tuple[int, ...]
    integers: Tensor  # the fields of `Questions`, then those of each `Graph`
    weight: Tensor  # [rows]: how many nodes each candidate stands for
    masks: Tensor  # the encoder's dropout

    def parts(self) -> tuple[Questions, list[Graph]]:
        columns, first, step = (
            self.integers.split(list(self.sizes)),
            len(Questions._fields),
            len(Graph._fields),
        )
        graphs = [Graph(*columns[at : at + step]) for at in range(first, len(columns), step)]
        return Questions(*columns[:first]), graphs


def sample_candidates(
    degree: Ids, active: Ids, size: int, draws: NDArray[np.float32]
) -> tuple[Ids, NDArray[np.float32]]:
    """The active nodes and about `size` others, with how many nodes each stands for.

    Busy nodes hold most of the softmax, so chances follow `degree`. It is 0 for an unused id.
    """
    idle = degree.astype(np.float32)
    idle[active] = 0
    chance = (idle > 0).astype(np.float32)
    if chance.sum() > size:
        chance = np.minimum(idle * (size / idle.sum()), 1)
    chance[active] = 1
    nodes = np.flatnonzero(draws < chance)
    return nodes, np.reciprocal(chance[nodes])


def columns_of(window: Sequence[Ids], snapshot: Ids, nodes: Ids) -> list[Ids]:
    """A lesson's integers. The sorted `nodes` include all of the snapshots' own."""
    starts = distinct_queries(snapshot)
    sources, directed = snapshot[starts[:-1], :2].T
    answers = np.diff(starts)
    truth = np.repeat(np.arange(len(answers)), answers), nodes.searchsorted(snapshot[:, 2])
    graphs = (column for edges in window for column in graph_columns(edges, nodes))
    return [nodes, nodes.searchsorted(sources), directed, answers, *truth, *graphs]


def padded(
    columns: list[Ids], weight: NDArray[np.float32]
) -> tuple[list[Ids], NDArray[np.float32]]:
    """The same lesson in one of a few shapes. Extra edges end at a spare row, which weighs 0."""
    spare, first = len(weight), len(Questions._fields)
    rows, edges = _rounded(spare + 1), _rounded(max(map(len, columns[1:])) + 1)
    block = np.empty((len(columns) - 1, edges), np.int64)
    graph = (spare, 0, edges - 1, spare, 1)
    fills = (spare, 0, 0, -1, 0, *graph * ((len(columns) - first) // len(graph)))
    for line, column, fill in zip(block, columns[1:], fills, strict=True):
        line[: len(column)], line[len(column) :] = column, fill
    extra = (0, rows - spare)
    return [np.pad(columns[0], extra, "edge"), *block], np.pad(weight, extra)


def _rounded(size: int) -> int:
    """Up, to three significant bits."""
    unit = 1 << max(size.bit_length() - 3, 6)
    return -(-size // unit) * unit
