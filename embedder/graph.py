"""The temporal graph within the horizon."""

from typing import NamedTuple

import numpy as np

from horocast.embedder import insertion, removal
from horocast.embedder.adjacency import DEAD, HALF, KIND, NODE, OUTGOING, RELATION_SHIFT
from horocast.kernels.compiled import Array, grown, ids

_PACKED = "times", "neighbours", "labels"


class Arrival(NamedTuple):
    """A batch as the graph took it, sorted by time."""

    ends: Array  # Each edge's source, then its target.
    times: Array
    involved: Array  # The distinct ends.
    following: Array  # For each end, how many later ends of the batch are the same node.
    twins: Array  # For each end, a hint of where the other end holds the edge.


class TemporalGraph:
    def __init__(self) -> None:
        self.nodes: Array = np.zeros(0, NODE)
        self.halves: Array = np.zeros(0, HALF)
        self.pruned: Array = np.zeros(0, np.bool_)
        """Nodes that lost an edge to a deletion or a release since the walks were last checked."""
        self.size = 0
        self._oldest: Array = np.zeros(0)
        self._active: Array = np.zeros(0, np.bool_)  # so that idle nodes cost a boundary nothing
        self._marked: Array = np.zeros(0, np.bool_)
        self._free = np.full(32, -1, np.int64)
        self._free[0] = 0
        self._living = 0

    @property
    def edges(self) -> int:
        return self._living // 2

    def set_types(self, nodes: Array, types: Array) -> None:
        self.nodes["type"][nodes] = types

    def admit(self, nodes: Array) -> Array:
        """Make room for these ids, and return them as the kernels take them."""
        nodes = ids(nodes)
        self.size = max(self.size, int(nodes.max(initial=-1)) + 1)
        if self.size > len(self.nodes):
            self.nodes = grown(self.nodes, self.size)
            self.pruned = grown(self.pruned, self.size)
            self._oldest = grown(self._oldest, self.size)
            self._active = grown(self._active, self.size)
            self._marked = grown(self._marked, self.size)
        return nodes

    def add(self, source: Array, relation: Array, target: Array, time: Array) -> Arrival:
        ends, relations, times = self._columns(source, relation, target, time)
        if not np.isfinite(times).all():
            raise ValueError("an edge's time must be a finite number")
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            ends = ends.view(np.int64)[order].view(np.int32)
            relations, times = relations[order], times[order]
        involved, following, twins = np.empty((3, len(ends)), np.int32)
        count, room = insertion.tally(self.nodes, ends, involved)
        involved = involved[:count]
        self._active[involved] = True
        self._reserve(involved, room + len(ends))
        if insertion.append(
            self.nodes, self.halves, self._oldest, ends, relations, times, following, twins
        ):
            insertion.merge(self.nodes, self.halves, involved, self._free[0])
        self._living += len(ends)
        return Arrival(ends, times, involved, following, twins)

    def delete(self, source: Array, relation: Array, target: Array, time: Array) -> None:
        ends, relations, times = self._columns(source, relation, target, time)
        triples = np.stack([ends[0::2], relations, ends[1::2]], axis=1)
        if (every := np.isnan(times)).any():
            swept = np.unique(triples[every], axis=0)
            rows, swept_times = self._times_of(swept)
            triples = np.concatenate([triples[~every], swept[rows]])
            times = np.append(times[~every], swept_times)
        source, relation, target = triples.T.astype(np.int64)
        label = relation << RELATION_SHIFT
        owners, times = np.append(source, target), np.append(times, times)
        keys = np.append(target << 32 | label | OUTGOING, source << 32 | label)
        order = np.lexsort((keys, times, owners))
        owners, times, keys = owners[order], times[order], keys[order]
        distinct = np.ones(len(order), bool)
        distinct[1:] = (
            (owners[1:] != owners[:-1]) | (times[1:] != times[:-1]) | (keys[1:] != keys[:-1])
        )
        wanted = np.diff(np.flatnonzero(distinct), append=len(order))
        columns = owners[distinct], times[distinct], keys[distinct], wanted
        self._living -= removal.delete(self.nodes, self.halves, self.pruned, self._marked, *columns)
        self._tidy(ends, -np.inf)

    def release(self, nodes: Array) -> None:
        times, neighbours, labels = self._pack(self.nodes[nodes])
        living = labels & KIND != DEAD
        # A hub's group is scanned once, however many of its neighbours leave.
        groups = np.unique(neighbours[living] + 1j * times[living])
        owners = ids(groups.real)
        self._tidy(nodes, np.inf)
        self._marked[nodes] = True
        self._living -= removal.detach(
            self.nodes, self.halves, self._marked, owners, groups.imag.copy()
        )
        self._marked[nodes] = False
        self._tidy(owners, -np.inf)
        self.pruned[nodes] = self.pruned[owners] = True

    def expire(self, before: float) -> Array:
        """Drop the edges from before a time. Returns the nodes that had any since the last call."""
        active = np.flatnonzero(self._active[: self.size])
        self._tidy(active[self._oldest[active] < before].astype(np.int32), before)
        self._active[active] = self._oldest[active] < np.inf
        return active

    def edge_list(self) -> tuple[Array, Array, Array, Array]:
        """The source, relation, target and time of every edge."""
        halves = self.export()
        labels = halves["labels"]
        # An edge is stored as a half at each end.
        once = (labels & OUTGOING > 0) & (labels & KIND != DEAD)
        sources = np.repeat(np.arange(self.size, dtype=np.int32), halves["degrees"])
        relations = (labels[once] >> RELATION_SHIFT).astype(np.int32)
        return sources[once], relations, halves["neighbours"][once], halves["times"][once]

    def export(self) -> dict[str, Array]:
        nodes = self.nodes[: self.size]
        return {
            "types": nodes["type"].copy(),
            "degrees": nodes["tail"] - nodes["head"],
            "pruned": self.pruned[: self.size].astype(np.uint8),
            **dict(zip(_PACKED, self._pack(nodes), strict=True)),
        }

    def restore(self, state: dict[str, Array]) -> None:
        degrees = state["degrees"]
        everyone = self.admit(np.arange(len(degrees)))
        self.set_types(everyone, state["types"])
        self.pruned[everyone] = state["pruned"]
        self.nodes["arriving"][everyone] = degrees
        linked = everyone[degrees > 0]
        self._reserve(linked, 3 * len(state["times"]) + 4 * len(linked))
        insertion.unpack(self.nodes, self.halves, *(np.array(state[name]) for name in _PACKED))
        self._active[everyone], self._oldest[everyone] = True, np.inf
        self._oldest[linked] = self.halves["time"][self.nodes["block"][linked]]
        self._living = len(state["times"]) - int(self.nodes["dead"].sum())

    def _columns(
        self, source: Array, relation: Array, target: Array, time: Array
    ) -> tuple[Array, Array, Array]:
        if not len(source) == len(relation) == len(target) == len(time):
            raise ValueError("source, relation, target and time must have the same length")
        ends = np.empty(2 * len(source), np.int32)
        ends[0::2], ends[1::2] = source, target
        return self.admit(ends), ids(relation), np.array(time, np.float64)

    def _times_of(self, triples: Array) -> tuple[Array, Array]:
        """For every edge of these triples, the row of its triple and its time."""
        count = removal.times_of(self.nodes, self.halves, triples, np.empty(0, int), np.empty(0))
        rows, times = np.empty(count, int), np.empty(count)
        removal.times_of(self.nodes, self.halves, triples, rows, times)
        return rows, times

    def _reserve(self, nodes: Array, room: int) -> None:
        self.halves = grown(self.halves, int(self._free[0]) + room)
        insertion.reserve(self.nodes, self.halves, self._free, nodes)

    def _tidy(self, nodes: Array, before: float) -> None:
        self._living -= removal.tidy(
            self.nodes, self.halves, self._free, self._oldest, nodes, before
        )

    def _pack(self, nodes: Array) -> tuple[Array, Array, Array]:
        count = int((nodes["tail"] - nodes["head"]).sum())
        columns = np.empty(count), np.empty(count, np.int32), np.empty(count, np.int32)
        insertion.pack(nodes, self.halves, *columns)
        return columns
