"""Trains the embeddings on changed walk segments, and tracks which rows changed."""

import numpy as np

from embedder import tiles
from embedder.compiled import Array, fraction, grown, ids, kernel, key_for, mix
from embedder.cpu import CpuTable
from embedder.reconciling import combine
from embedder.segments import Segments
from embedder.settings import TILE, TrainSettings

RECENT = 1 << 17
"""Negatives are drawn from this many of the latest ends of edges. A power of two."""
INITIAL_NORM = 0.01
GONE = np.iinfo(np.int64).max


@kernel
def _scatter(key: int, nodes: Array, vectors: Array) -> None:
    """Initial vectors near the origin, which depend on the key and the id alone."""
    scale = INITIAL_NORM * np.sqrt(12 / vectors.shape[1])
    for row in range(len(nodes)):
        node_key = mix(key, nodes[row])
        for column in range(vectors.shape[1]):
            vectors[row, column] = (fraction(mix(node_key, column)) - 0.5) * scale


class Trainer:
    """One of `shards` workers. Each holds every vector, and trains its share of the segments."""

    def __init__(
        self,
        settings: TrainSettings,
        seed: int,
        threads: int = 1,
        device: str = "auto",
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        if not 0 <= shard < shards:
            raise ValueError(f"shard {shard} is not one of {shards}, which count from 0")
        if threads < 1:
            raise ValueError(f"--threads must be at least 1, not {threads}")
        self.settings = settings
        self._shard, self._shards = shard, shards
        self._table = CpuTable(settings, threads)
        self._initial_key, self._negative_key = key_for(seed, 2), key_for(seed, 3 + shard)
        self._recent = np.zeros(RECENT, np.int32)
        self._seen = self._batches = self._pairs = 0
        self._loss = 0.0
        # How many ends of edges had been seen when each id was given out, or GONE.
        self._born: Array = np.zeros(0, np.int64)
        self._changed: Array = np.zeros(0, np.bool_)
        # Tiles that each row was in since the last reconcile, or look at what changed.
        self._visits: Array = np.zeros(0, np.int32)
        self._agreed: Array = np.zeros((0, settings.dim), np.float32)

    def add_nodes(self, nodes: Array, types: Array) -> None:
        nodes = ids(nodes)
        vectors = np.empty((len(nodes), self.settings.dim), np.float32)
        _scatter(self._initial_key, nodes, vectors)
        self._grow(int(nodes.max(initial=-1)) + 1)
        self._settle(nodes, vectors)
        self._born[nodes], self._changed[nodes], self._visits[nodes] = self._seen, True, 0

    def count_edges(self, source: Array, target: Array) -> None:
        ends = self._known(np.column_stack((source, target)).ravel())
        self._seen += len(ends)
        ends = ends[-RECENT:]
        start = (self._seen - len(ends)) % RECENT
        fitting = min(len(ends), RECENT - start)
        self._recent[start : start + fitting] = ends[:fitting]
        self._recent[: len(ends) - fitting] = ends[fitting:]

    def train(self, segments: Segments) -> None:
        nodes = self._known(segments.nodes)
        lengths, known = np.array(segments.lengths, np.uint8), np.array(segments.known, np.uint8)
        if len(lengths) != len(known) or lengths.sum() != len(nodes):
            raise ValueError("the segments' lengths do not match their nodes")
        self._batches += 1
        width = TILE - self.settings.negatives
        plan = nodes, lengths, known, self.settings.walk_window, width, self._shard, self._shards
        count, _ = tiles.pack(*plan, np.empty((0, TILE), np.int32), np.empty((0, TILE), np.uint8))
        if not count:
            return
        batch = tiles.Tiles(np.full((count, TILE), -1, np.int32), np.zeros((count, TILE), np.uint8))
        _, pairs = tiles.pack(*plan, *batch)
        key = self._negative_key ^ self._batches
        tiles.add_negatives(
            batch.rows, width, self._recent, self._seen, self._born, key, self._visits
        )
        self._loss += pairs * self._table.train(batch)
        self._pairs += pairs

    def release(self, nodes: Array) -> None:
        nodes = ids(nodes)
        nodes = nodes[nodes < len(self._born)]
        self._settle(nodes, np.zeros((len(nodes), self.settings.dim), np.float32))
        self._born[nodes], self._changed[nodes], self._visits[nodes] = GONE, False, 0

    def take_deltas(self) -> dict[str, Array]:
        """How this worker has moved rows since the last reconcile."""
        nodes = ids(np.flatnonzero(self._visits))
        steps = self._table.read(nodes) - self._agreed[nodes]
        return {"nodes": nodes, "steps": steps, "visits": self._visits[nodes]}

    def reconcile(self, deltas: list[dict[str, Array]]) -> None:
        """Replace this worker's own training by the combination of every worker's deltas."""
        own = np.flatnonzero(self._visits)
        self._table.write(own, self._agreed[own])
        self._visits[own] = 0
        nodes, vectors = combine(self._agreed, deltas, self.settings)
        alive = self._born[nodes] != GONE
        self._settle(nodes[alive], vectors[alive])
        self._changed[nodes[alive]] = True

    def take_changed(self) -> tuple[Array, Array]:
        """The live rows that were added or changed since the last call."""
        if self._shards == 1:
            self._changed |= self._visits != 0
            self._visits[:] = 0
        nodes = ids(np.flatnonzero(self._changed))
        self._changed[nodes] = False
        nodes = nodes[self._born[nodes] != GONE]
        return nodes, self._table.read(nodes)

    def vectors(self, nodes: Array) -> Array:
        return self._table.read(self._known(nodes))

    def live(self) -> Array:
        return ids(np.flatnonzero(self._born != GONE))

    def counts(self) -> dict[str, float]:
        return {"pairs": self._pairs, "loss": self._loss, "gpu_bytes": self._table.gpu_bytes}

    def export(self) -> dict[str, Array]:
        nodes = self.live()
        visited = ids(np.flatnonzero(self._visits))
        unsettled = visited if self._shards > 1 else visited[:0]
        return {
            "nodes": nodes,
            "vectors": self._table.read(nodes),
            "born": self._born[nodes],
            "changed": ids(np.flatnonzero(self._changed)),
            "visited": visited,
            "visits": self._visits[visited],
            "unsettled": unsettled,
            "agreed": self._agreed[unsettled],
            "recent": self._recent[: self._seen].copy(),
            "counts": np.array([len(self._born), self._seen, self._batches, self._pairs]),
            "loss": np.array([self._loss]),
        }

    def restore(self, state: dict[str, Array]) -> None:
        if state["vectors"].shape[1] != self.settings.dim:
            raise ValueError(f"the saved embeddings have --dim {state['vectors'].shape[1]}")
        size, self._seen, self._batches, self._pairs = state["counts"].tolist()
        self._loss = float(state["loss"][0])
        self._grow(size)
        self._settle(state["nodes"], state["vectors"])
        self._born[state["nodes"]] = state["born"]
        self._changed[state["changed"]] = True
        self._visits[state["visited"]] = state["visits"]
        self._recent[: len(state["recent"])] = state["recent"]
        if self._shards > 1:
            self._agreed[state["unsettled"]] = state["agreed"]

    def _grow(self, size: int) -> None:
        before = len(self._born)
        if size > before:
            self._born = grown(self._born, size)
            self._born[before:] = GONE
            size = len(self._born)
            self._changed, self._visits = grown(self._changed, size), grown(self._visits, size)
            self._table.grow(size)
            if self._shards > 1:
                self._agreed = grown(self._agreed, size)

    def _settle(self, nodes: Array, vectors: Array) -> None:
        """Set rows to values that every worker has."""
        self._table.write(nodes, vectors)
        if self._shards > 1:
            self._agreed[nodes] = vectors

    def _known(self, nodes: Array) -> Array:
        nodes = ids(nodes)
        if nodes.max(initial=-1) >= len(self._born):
            raise ValueError(f"node {nodes.max()} has not been added")
        return nodes
