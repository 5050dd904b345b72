"""Trains the embeddings on changed walk segments, and tracks which rows changed."""

from typing import Any

import numpy as np

from horocast.embedder import activity, tiles
from horocast.embedder.activity import GONE
from horocast.embedder.device import table_on
from horocast.embedder.reconciling import combine, merged
from horocast.embedder.segments import Segments
from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.touched import Touched
from horocast.kernels.compiled import Array, fraction, grown, ids, kernel, key_for, mix

MIN_POOL, MAX_POOL = 1 << 14, 1 << 17
"""Bounds on how many of the latest ends of edges the negatives are drawn from."""
INITIAL_NORM = 0.02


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
        self._table = table_on(device, settings, threads)
        self._initial_key, self._negative_key = key_for(seed, 2), key_for(seed, 3 + shard)
        self._recent = np.zeros(MAX_POOL, np.int32)
        self._size = self._seen = self._pool = self._batches = self._pairs = 0
        self._restored_loss = 0.0
        self._activity: Array = np.zeros(0, activity.ACTIVITY)
        self._changed: Array = np.zeros(0, np.bool_)
        self._trained_rows, self._changed_rows = Touched(), Touched()
        self._agreed: Array = np.zeros((0, settings.dim), np.float32)

    def add_nodes(self, nodes: Array, types: Array) -> None:
        """Give new or reused ids their first vectors. Types matter only to the walks."""
        nodes = ids(nodes)
        vectors = np.empty((len(nodes), self.settings.dim), np.float32)
        _scatter(self._initial_key, nodes, vectors)
        self._grow(int(nodes.max(initial=-1)) + 1)
        self._settle(nodes, vectors)
        self._activity[nodes] = (self._seen, 0, 0)
        self._mark_changed(nodes)

    def count_edges(self, source: Array, target: Array) -> None:
        """Note a batch of edges, before training on its segments."""
        ends = self._known(np.column_stack((source, target)).ravel())
        activity.count(self._activity, self._recent, self._seen, ends)
        self._seen += len(ends)
        # A pool smaller than the batch would put all of its pushes on a few nodes.
        self._pool = min(max(MIN_POOL, len(ends)), MAX_POOL, self._seen)

    def train(self, segments: Segments) -> None:
        settings, nodes = self.settings, self._known(segments.nodes)
        lengths, known = np.array(segments.lengths, np.uint8), np.array(segments.known, np.uint8)
        if len(lengths) != len(known) or lengths.sum() != len(nodes):
            raise ValueError("the segments' lengths do not match their nodes")
        self._batches += 1
        width = TILE - settings.negatives
        turn = (self._shard + self._batches) % self._shards  # Or one would get every tiny batch.
        plan = nodes, lengths, known, settings.walk_window, width, turn, self._shards
        count, _ = tiles.pack(*plan, np.empty((0, TILE), np.int32), np.empty((0, TILE), np.uint8))
        if not count:
            return
        rows, reach = np.full((count, TILE), -1, np.int32), np.zeros((count, TILE), np.uint8)
        _, pairs = tiles.pack(*plan, rows, reach)
        degrees = np.zeros((count, TILE), np.int16)
        draws = self._recent, self._seen, self._pool, self._negative_key ^ self._batches
        boost = float(settings.newcomer_boost)
        activity.complete(self._activity, *draws, boost, width, rows, degrees)
        self._table.train(tiles.Tiles(rows, reach, degrees), pairs)
        self._trained_rows.add(rows, self._size)
        self._pairs += pairs

    def release(self, nodes: Array) -> None:
        nodes = ids(nodes)
        nodes = nodes[nodes < self._size]
        self._settle(nodes, np.zeros((len(nodes), self.settings.dim), np.float32))
        self._activity[nodes], self._changed[nodes] = (GONE, 0, 0), False

    def take_deltas(self) -> dict[str, Array]:
        """How this worker has moved rows since the last reconcile."""
        nodes = self._trained()
        steps = self._table.read(nodes) - self._agreed.take(nodes, axis=0)
        return {"nodes": nodes, "steps": steps, "effort": self._activity["effort"][nodes]}

    def reconcile(self, deltas: list[dict[str, Array]]) -> None:
        """Replace this worker's own training by the combination of every worker's deltas."""
        own = self._take_trained()
        nodes = combine(self._agreed, deltas, self.settings)
        self._mark_changed(nodes)
        for rows in (np.setdiff1d(own, nodes, assume_unique=True), nodes):
            self._table.write(rows, self._agreed.take(rows, axis=0))

    def take_changed(self) -> tuple[Array, Array]:
        """The live rows that were added or changed since the last call."""
        if self._shards == 1:
            self._mark_changed(self._take_trained())
        nodes = self._changed_rows.where(self._changed)
        self._changed_rows.clear()
        self._changed[nodes] = False
        nodes = nodes[self._activity["born"][nodes] != GONE]
        return nodes, self._table.read(nodes)

    def vectors(self, nodes: Array) -> Array:
        return self._table.read(self._known(nodes))

    def live(self) -> Array:
        return ids(np.flatnonzero(self._activity["born"][: self._size] != GONE))

    def counts(self) -> dict[str, float]:
        loss = self._restored_loss + self._table.loss()
        return {"pairs": self._pairs, "loss": loss, "gpu_bytes": self._table.gpu_bytes}

    def export(self) -> dict[str, Any]:
        nodes = self.live()
        unsettled = self._trained() if self._shards > 1 else nodes[:0]
        return {
            "nodes": nodes,
            "vectors": self._table.read(nodes),
            **{name: self._activity[name][nodes] for name in ("born", "degree", "effort")},
            "changed": ids(np.flatnonzero(self._changed)),
            "unsettled": unsettled,
            "agreed": self._agreed[unsettled],
            "recent": self._recent[: self._seen].copy(),
            "size": self._size,
            "seen": self._seen,
            "pool": self._pool,
            "batches": self._batches,
            "pairs": int(self._pairs),
            "loss": float(self.counts()["loss"]),
        }

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        """Resume from one worker's state, or from those of all the workers that there were."""
        if others:
            state = merged([state, *others], self.settings)
        if state["vectors"].shape[1] != self.settings.dim:
            raise ValueError(f"the saved embeddings have --dim {state['vectors'].shape[1]}")
        self._seen, self._pool, self._batches = state["seen"], state["pool"], state["batches"]
        self._pairs, self._restored_loss = state["pairs"], state["loss"]
        self._grow(state["size"])
        self._settle(state["nodes"], state["vectors"])
        for name in ("born", "degree", "effort"):
            self._activity[name][state["nodes"]] = state[name]
        self._trained_rows.add(state["nodes"], self._size)
        self._mark_changed(state["changed"])
        self._recent[: len(state["recent"])] = state["recent"]
        if self._shards > 1:
            self._agreed[state["unsettled"]] = state["agreed"]

    def _grow(self, size: int) -> None:
        if size > self._size:
            self._activity, self._changed = grown(self._activity, size), grown(self._changed, size)
            self._activity["born"][self._size : size] = GONE
            self._size = size
            self._table.grow(size)
            if self._shards > 1:
                self._agreed = grown(self._agreed, size)

    def _settle(self, nodes: Array, vectors: Array) -> None:
        """Set rows to values that every worker has."""
        self._table.write(nodes, vectors)
        if self._shards > 1:
            self._agreed[nodes] = vectors

    def _trained(self) -> Array:
        return self._trained_rows.where(self._activity["effort"][: self._size])

    def _take_trained(self) -> Array:
        nodes = self._trained()
        self._activity["effort"][nodes] = 0
        self._trained_rows.clear()
        return nodes

    def _mark_changed(self, nodes: Array) -> None:
        self._changed[nodes] = True
        self._changed_rows.add(nodes, self._size)

    def _known(self, nodes: Array) -> Array:
        nodes = ids(nodes)
        if nodes.max(initial=-1) >= self._size:
            raise ValueError(f"node {nodes.max()} has not been added")
        return nodes
