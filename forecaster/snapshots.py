"""The snapshot aggregator: the open period's edges and retractions, netted when it closes."""

import numpy as np

from horocast.forecaster.history import Edges
from horocast.forecaster.links import EVERY
from horocast.forecaster.model import Ids, Longs, State
from horocast.forecaster.tables import grown

SOURCE, RELATION, TARGET, PERIOD, CHANGE = range(5)


class OpenPeriod:
    """A log of changes in arrival order. Appending to it costs the same however long it is."""

    def __init__(self) -> None:
        self._log = np.zeros((0, 5), np.int64)
        self._size = 0
        # An id's earlier lines belong to the node that held it before.
        self._released: list[tuple[Ids, int]] = []

    def append(self, source: Ids, relation: Ids, target: Ids, period: Longs, change: int) -> None:
        end = self._size + len(source)
        self._log = grown(self._log, end)
        for column, values in enumerate((source, relation, target, period, change)):
            self._log[self._size : end, column] = np.asarray(values)
        self._size = end

    def release(self, nodes: Ids) -> None:
        self._released.append((nodes, self._size))

    def close(self) -> tuple[Edges, Edges]:
        """What to retract from the history, and then what to add. Both are distinct and sorted."""
        log = self._lines()
        self._log, self._size, self._released = np.zeros((0, 5), np.int64), 0, []
        if (log[:, PERIOD] == EVERY).any():
            log = log[np.lexsort(log.T[TARGET::-1])]
            starts, line = group_starts(log[:, :PERIOD]), np.arange(len(log))
            cleared = np.maximum.reduceat(np.where(log[:, PERIOD] == EVERY, line, -1), starts)
            log = log[line >= np.repeat(cleared, np.diff(starts, append=len(log)))]
        log = log[np.lexsort(log.T[PERIOD::-1])]
        starts = group_starts(log[:, :CHANGE])
        running = np.cumsum(log[:, CHANGE])
        before = (running - log[:, CHANGE])[starts]
        # A retraction that finds nothing in the log before it is meant for the history.
        owed = np.maximum(before - np.minimum.reduceat(running, starts), 0)
        kept = np.add.reduceat(log[:, CHANGE], starts) + owed
        return _edges(log[starts], owed), _edges(log[starts], kept)

    def _lines(self) -> Longs:
        log = self._log[: self._size]
        if not self._released:
            return log
        nodes = np.concatenate([nodes for nodes, _ in self._released])
        lines = np.concatenate([np.full(len(nodes), line) for nodes, line in self._released])
        order = np.argsort(nodes, kind="stable")
        nodes, lines = np.append(-1, nodes[order]), np.append(0, lines[order])
        ends = log[:, [SOURCE, TARGET]]
        at = np.searchsorted(nodes, ends, side="right") - 1
        stale = (nodes[at] == ends) & (np.arange(len(log))[:, None] < lines[at])
        result: Longs = log[~stale.any(1)]
        return result

    def export(self) -> State:
        return {"log": self._lines().copy()}

    def restore(self, state: State) -> None:
        self._log, self._size = state["log"].copy(), len(state["log"])


def group_starts(lines: np.ndarray) -> Longs:
    """Where each run of equal lines starts."""
    differs = np.ones(len(lines), bool)
    differs[1:] = (lines[1:] != lines[:-1]).any(1)
    return np.flatnonzero(differs)


def _edges(lines: Longs, events: Longs) -> Edges:
    lines = lines[events > 0]
    source, relation, target = (lines[:, column].astype(np.int32) for column in range(PERIOD))
    return Edges(
        source, relation, target, lines[:, PERIOD].copy(), events[events > 0].astype(np.int32)
    )
