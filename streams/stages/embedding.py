"""The embedder worker: walk segments in, changed vectors out at each boundary."""

from typing import Any

import numpy as np

from horocast.embedder.segments import Segments
from horocast.embedder.trainer import Trainer
from horocast.streams.arrays import Array
from horocast.streams.errors import settings_errors
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import DELTAS, LOG, VECTORS, WALKS, Entry, Names, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.rendering import embedding_records, tombstones
from horocast.streams.stages.stage import Inbox, Output, ShareOutput, Stage


class EmbedStage(Stage):
    role = "embedder"
    pins = ("dim", "geometry")
    runs_ahead = True  # Publishing a period's vectors can take seconds.

    def __init__(self, settings: Settings, shard: int = 0, shards: int = 1) -> None:
        super().__init__(settings)
        compute = settings.compute
        with settings_errors():
            self.trainer = Trainer(
                settings.train, compute.seed, settings.threads, compute.device, shard, shards
            )
        self.reads = (LOG, WALKS, DELTAS) if shards > 1 else (LOG, WALKS)
        self.directory = Directory(searchable=False)
        self._shard, self._shards = shard, shards
        self._events = 0
        self._exchanging = False
        self._resend = False

    @property
    def midway(self) -> bool:
        return self._exchanging

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None:
        outputs: list[Output] = []
        if not self._exchanging:
            walks = inbox.shares(WALKS, entry.seq) if entry.edges else []
            if walks is None:
                return None
            outputs += self._train(entry, walks)
            if entry.reconcile and self._shards > 1:
                self._exchanging = True
                return [*outputs, self._post(DELTAS, entry, self.trainer.take_deltas())]
        elif deltas := inbox.shares(DELTAS, entry.seq):
            self.trainer.reconcile([share.arrays for share in deltas])
            self._exchanging = False
        else:
            return None
        if entry.boundary:
            outputs += self._changed(entry, publish)
        return outputs

    def _train(self, entry: Entry, walks: list[Share]) -> list[Output]:
        outputs = [self._rename(entry.renamed, entry.released)] if entry.renamed else []
        if entry.names:
            self.directory.add(entry.names)
            self.trainer.add_nodes(entry.names.nodes, entry.names.node_types)
        if entry.edges:
            self.trainer.count_edges(entry.edges.source, entry.edges.target)
            for share in walks:
                self.trainer.train(Segments(**share.arrays))
            self._events += len(entry.edges.source)
        if entry.released is not None:
            if not entry.renamed:
                outputs.append(self._tombstones(entry.released))
            self.trainer.release(entry.released)
            self.directory.release(entry.released)
        return outputs

    def _rename(self, renamed: Names, merged: Array | None) -> Output:
        """Retire the keys that change. Their vectors go out under the new ones at the boundary."""
        directory = self.directory
        labels = zip(directory.type_names, renamed.types, strict=True)
        respelled, live = np.flatnonzero([old != new for old, new in labels]), directory.live()
        moved = np.union1d(renamed.nodes, live[np.isin(directory.node_types[live], respelled)])
        gone = self._tombstones(moved if merged is None else np.union1d(moved, merged))
        directory.rename(renamed)
        self._resend |= bool(len(moved))
        return gone

    def _tombstones(self, nodes: Array) -> Output:
        return tombstones(self.directory, nodes[self._owns(nodes)])

    def _changed(self, entry: Entry, publish: bool) -> list[Output]:
        assert entry.period is not None
        nodes, vectors = self.trainer.take_changed()
        if self._resend and publish:
            nodes = self.trainer.live()
            vectors = self.trainer.vectors(nodes)
        # Threads and GPUs do not train the same twice, so a replayed boundary leaves
        # readers with rows that this table never had.
        self._resend = not publish
        if self._shards > 1:
            own = self._owns(nodes)
            nodes, vectors = nodes[own], vectors[own]
        calendar = self.settings.calendar
        return [
            embedding_records(self.directory, calendar, entry.period, nodes, vectors),
            self._post(VECTORS, entry, {"nodes": nodes, "vectors": vectors}),
        ]

    def _owns(self, nodes: Array) -> Array:
        """By name, not id: one worker must write all of a key's records, to keep their order."""
        if self._shards == 1:
            return np.ones(len(nodes), bool)
        owned: Array = self.directory.fingerprints(nodes) % self._shards == self._shard
        return owned

    def _post(self, topic: str, entry: Entry, arrays: dict[str, Array]) -> ShareOutput:
        return ShareOutput(topic, self._shard, Share(entry.seq, self._shards, arrays))

    def gauges(self) -> dict[str, float]:
        # Every worker sees every edge, so each reports its part and the sum is right.
        events = (self._events + self._shard) // self._shards
        return {**self.trainer.counts(), "trained": events}

    def export(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "trainer": self.trainer.export(),
            "directory": self.directory.export(),
            "events": self._events,
            "exchanging": self._exchanging,
            "resend": self._resend,
        }

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        self.seq, self._events = state["seq"], state["events"]
        self._exchanging = state["exchanging"]
        self._resend = any(each["resend"] for each in (state, *others))
        self.trainer.restore(*(each["trainer"] for each in (state, *others)))
        self.directory.restore(state["directory"])
