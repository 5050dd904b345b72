"""The paper's training: epochs over the snapshots in shuffled order, with the whole vocabulary."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from forecaster.eth.learner import Learner
from forecaster.eth.network import Network
from forecaster.eth.view import Viewer
from forecaster.eth.window import Ids


def window_before(snapshots: Sequence[Ids], period: int, length: int) -> Sequence[Ids]:
    return snapshots[max(0, period - length) : period]


def train_epoch(learner: Learner, snapshots: Sequence[Ids], seed: Sequence[int]) -> Iterator[float]:
    """One step for each snapshot but the first, which has no past. Yields each step's loss."""
    length = learner.network.architecture.history
    for period in 1 + np.random.default_rng(seed).permutation(len(snapshots) - 1):
        yield learner.step(window_before(snapshots, period, length), snapshots[period])


def ranks(
    network: Network, snapshots: Sequence[Ids], asked: Mapping[int, Ids]
) -> NDArray[np.float64]:
    """The time-filtered rank of each edge asked about. `asked` maps a period to sorted edges."""
    viewer = cache(partial(Viewer, network))
    found = [np.zeros(0)]
    for period, edges in asked.items():
        window = window_before(snapshots, period, network.architecture.history)
        found.append(viewer(len(window)).view(window).ranks(edges))
    return np.concatenate(found)
