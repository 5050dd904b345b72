"""What the forecaster asks of a model. The default model and ETH both provide it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from horocast.forecaster.arrays import Floats, Ids, State
from horocast.forecaster.history.history import Moment
from horocast.forecaster.listing import Listing
from horocast.forecaster.queries import Answers, Snapshot
from horocast.forecaster.weights import Weights


class Model(Protocol):
    """A boundary calls `learn_period` and then `commit`.

    Another thread may call `list` during the two ways of learning, but during no other change.
    """

    is_live: bool  # whether its answers see the open period

    @property
    def undone(self) -> int:
        """Training steps that were dropped for not being finite."""

    @property
    def gpu_bytes(self) -> int: ...

    @property
    def width(self) -> int:
        """About how many candidates `list` gives a query. It sizes the batches."""

    def add_nodes(self, nodes: Ids, names: Sequence[str], keys: Sequence[str]) -> None:
        """Give new or reused ids fresh rows, or those that the weights file has for their keys."""

    def add_relations(self, names: Sequence[str]) -> None:
        """The same for the next relations."""

    def release(self, nodes: Ids) -> None: ...

    def learn_events(self, answers: Answers, first: int, end: int) -> None:
        """Learn from these queries, whose answers the history does not have yet."""

    def learn_period(self, snapshot: Snapshot, queries: int, random: np.random.Generator) -> None:
        """Take in a closed period, and train on at most so many of its queries."""

    def commit(self, nodes: Ids, vectors: Floats) -> None:
        """Answer from what was learned, with these new embeddings. Queries wait, so it is quick."""

    def list(self, moment: Moment, nodes: Ids, directed: Ids, depth: int) -> Listing:
        """Score some candidates, among them the best `depth`. Node -1 is one never seen."""

    def export_weights(self, nodes: Ids) -> Weights: ...

    def export(self) -> State: ...

    def restore(self, state: State) -> None: ...
