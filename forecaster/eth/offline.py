"""The paper's training: epochs over the snapshots in shuffled order, with the whole vocabulary."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from horocast.forecaster.eth.learner import Learner
from horocast.forecaster.eth.network import Network
from horocast.forecaster.eth.view import Viewer
from horocast.forecaster.eth.window import Ids


def window_before(snapshots: Sequence[Ids], period: int, length: int) -> Sequence[Ids]:
    return snapshots[max(0, period - length) : period]


def mirrored_window(
    snapshots: Sequence[Ids], period: int, mirrored: NDArray[np.bool_]
) -> Sequence[Ids]:
    """The window before a period, with each `mirrored` snapshot taken from as far after it.

    A fixed window identifies its period, and the network would learn that period's edges by heart.
    """
    distance = np.arange(len(mirrored), 0, -1)
    later = mirrored & (period + distance < len(snapshots))
    places = np.where(later, period + distance, period - distance)
    return [snapshots[place] for place in places[distance <= period]]


def train_epoch(learner: Learner, snapshots: Sequence[Ids], seed: Sequence[int]) -> Iterator[float]:
    """One step for each snapshot but the first, which has no past. Yields each step's loss."""
    architecture, random = learner.network.architecture, np.random.default_rng(seed)
    for period in 1 + random.permutation(len(snapshots) - 1):
        mirrored = random.random(architecture.history) < architecture.mirroring
        yield learner.step(mirrored_window(snapshots, period, mirrored), snapshots[period])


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
