"""One training step's inputs, laid end to end so that they reach a GPU in one copy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from horocast.forecaster.eth.window import Graph, Ids, distinct_queries, graph_columns


class Questions(NamedTuple):
    nodes: Tensor  # [rows]: the candidates, which are also the encoder's rows
    asking: Tensor  # [queries]: a row
    directed: Tensor  # [queries]
    answers: Tensor  # [queries]: how many it has
    true_query: Tensor  # [edges]
    true_row: Tensor  # [edges]


class StepInputs(NamedTuple):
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
    """A step's integers. The sorted `nodes` include all of the snapshots' own."""
    starts = distinct_queries(snapshot)
    sources, directed = snapshot[starts[:-1], :2].T
    answers = np.diff(starts)
    truth = np.repeat(np.arange(len(answers)), answers), nodes.searchsorted(snapshot[:, 2])
    graphs = (column for edges in window for column in graph_columns(edges, nodes))
    return [nodes, nodes.searchsorted(sources), directed, answers, *truth, *graphs]
