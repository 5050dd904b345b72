"""What the forecaster asks of a model. The default model and ETH both provide it."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from horocast.forecaster.weights import Weights

Ids = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
State = dict[str, np.ndarray]


class Snapshot(NamedTuple):
    """The distinct edges learned in one period, in their true direction. It may be empty."""

    source: Ids
    relation: Ids
    target: Ids
    events: Ids  # how often each edge happened


class Scores(NamedTuple):
    """Logits of each query's candidates. Query i owns the entries from starts[i] to starts[i + 1].

    The forecaster drops the candidates that it may not offer, and then takes the softmax.
    """

    starts: Longs
    nodes: Ids
    logits: Floats
    rest: Floats  # for each query, the logit of all other nodes together, unseen ones included

    @classmethod
    def dense(cls, logits: Floats) -> "Scores":
        """From a matrix of queries by node ids."""
        queries, nodes = logits.shape
        return cls(
            np.arange(queries + 1) * nodes,
            np.tile(np.arange(nodes, dtype=np.int32), queries),
            logits.ravel(),
            np.full(queries, -np.inf, np.float32),
        )


class Model(Protocol):
    """`grow` is called as ids appear, and a boundary calls `learn` and then `commit`.

    `score` reads the view of the last `commit`, and may run on another thread during any call
    but `commit` and `release`.
    """

    @property
    def width(self) -> int:
        """About how many candidates `score` lists for a query. It sizes the batches."""

    @property
    def hierarchy(self) -> float | None:
        """Krackhardt's hierarchy score of the last period learned."""

    def grow(self, nodes: Ids, relations: int) -> None:
        """Give these new or reused ids fresh rows, and make room for this many relations."""

    def release(self, nodes: Ids) -> None:
        """Erase these nodes, from the view too."""

    def learn(self, snapshot: Snapshot, train: bool) -> int:
        """Take in a closed period, and prepare the next view. Weights move only if `train`.

        Returns how many steps were undone for going non-finite.
        """

    def commit(self) -> None:
        """Switch to the view that `learn` prepared. Queries wait for this, so it is quick."""

    def score(self, nodes: Ids, directed: Ids, depth: int) -> Scores:
        """List at least `depth` candidates a query, if there are so many.

        Every node and relation asked about was grown before the last `commit`.
        """

    def bind_nodes(self, nodes: Ids, keys: list[str]) -> None:
        """Load these grown nodes' rows from the weights file, where it has their keys."""

    def bind_relations(self, relations: Ids, names: list[str]) -> None:
        """The same for grown relations."""

    def export_weights(self) -> "Weights": ...

    def export(self) -> State: ...

    def restore(self, state: State) -> None:
        """Resume from `export`, the view included."""
