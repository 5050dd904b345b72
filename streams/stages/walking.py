"""The walker: edges in, changed walk segments out."""

from typing import Any

import numpy as np

from horocast.embedder.walker import Walker
from horocast.streams.log.entries import LOG, WALKS, Entry, Merged, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.stage import Inbox, Output, ShareOutput, Stage


class WalkStage(Stage):
    role = "walker"
    pins = ("walks_per_node", "walk_length")
    reads = (LOG,)

    def __init__(self, settings: Settings, shard: int = 0, shards: int = 1) -> None:
        super().__init__(settings)
        self.walker = Walker(settings.walk, settings.compute.seed, shard, shards)
        self._shard, self._shards, self._horizon = shard, shards, settings.horizon

    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output]:
        outputs: list[Output] = []
        if entry.renamed and entry.merged:
            self.walker.set_types(entry.renamed.nodes, entry.renamed.node_types)
            self._merge(entry.merged)
        if entry.names:
            self.walker.set_types(entry.names.nodes, entry.names.node_types)
        if edges := entry.edges:
            segments = self.walker.add(edges.source, edges.relation, edges.target, edges.time)
            share = Share(entry.seq, self._shards, segments._asdict())
            outputs.append(ShareOutput(WALKS, self._shard, share))
        if edges := entry.retracted:
            self.walker.delete(edges.source, edges.relation, edges.target, edges.time)
        if entry.released is not None:
            self.walker.release(entry.released)
        if entry.boundary:
            start = self.settings.calendar.start(entry.boundary.next_period)
            self.walker.expire(start - self._horizon)
        return outputs

    def _merge(self, merged: Merged) -> None:
        edges = self.walker.graph.edge_list()
        source, relation, target, time = edges
        moved = np.isin(source, merged.nodes) | np.isin(target, merged.nodes)
        moved |= np.isin(relation, merged.relations)
        if moved.any():
            rows = np.flatnonzero(moved)[np.argsort(time[moved], kind="stable")]
            source, relation, target, time = (column[rows] for column in edges)
            self.walker.delete(source, relation, target, time)
            self.walker.add(*merged.apply(source, relation, target), time)

    def gauges(self) -> dict[str, float]:
        return dict(self.walker.counts())

    def export(self) -> dict[str, Any]:
        return {"seq": self.seq, "walker": self.walker.export()}

    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        self.seq = state["seq"]
        self.walker.restore(state["walker"], *(other["walker"] for other in others))
