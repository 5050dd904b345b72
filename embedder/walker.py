"""Keeps the walks of a changing graph up to date, and reports what changed."""

import numpy as np

from horocast.embedder import hops, walks
from horocast.embedder.graph import Arrival, TemporalGraph
from horocast.embedder.segments import Segments
from horocast.embedder.settings import WalkSettings
from horocast.kernels.compiled import Array, grown, key_for

_COUNTS = ("preserved", "trimmed", "continued", "reversed", "hops")


class Walker:
    """One of `shards` walkers. Each holds the whole graph, and makes its share of the walks."""

    def __init__(self, settings: WalkSettings, seed: int, shard: int = 0, shards: int = 1) -> None:
        if not 0 <= shard < shards:
            raise ValueError(f"shard {shard} is not one of {shards}, which count from 0")
        self.settings = settings
        self.graph = TemporalGraph()
        self._shard, self._shards = shard, shards
        self._reverse_key, self._continue_key = key_for(seed, 0), key_for(seed, 1)
        self._batches = 0
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._slots: Array = np.zeros(0, walks.SLOT)
        self._kept: Array = np.zeros((0, settings.walk_length), hops.STEP)
        self._filled = 0
        self._cuts_due = False
        self._walks: Array = np.zeros((0, settings.walk_length), hops.STEP)
        self._lanes = np.zeros(hops.LANES, hops.LANE), np.zeros(hops.LANES, np.int64)

    def set_types(self, nodes: Array, types: Array) -> None:
        self.graph.set_types(self.graph.admit(nodes), types)

    def add(self, source: Array, relation: Array, target: Array, time: Array) -> Segments:
        """Take a batch of edges in, and return the walks that it began or lengthened."""
        arrival = self.graph.add(source, relation, target, time)
        involved = self._slots_of(arrival.involved)
        if self._cuts_due:
            self._trim(involved, -np.inf)
        self._batches += 1
        most = len(involved) + len(arrival.ends)
        self._walks = grown(self._walks, most)
        lengths, keys = np.empty(most, np.int64), np.empty(most, np.int64)
        known = np.zeros(most, np.uint8)

        old = self._continue(involved, lengths, known, keys)
        count = old + self._reverse(arrival, self._walks[old:], lengths[old:], keys[old:])

        lengths, known = lengths[:count], known[:count]
        changed = lengths > known
        nodes = np.empty(count * self.settings.walk_length, np.int32)
        size = walks.flatten(self._walks, lengths, known, nodes)
        return Segments(nodes[:size], lengths[changed].astype(np.uint8), known[changed])

    def delete(self, source: Array, relation: Array, target: Array, time: Array) -> None:
        """For each row, remove one edge at that time, or all of the triple's if it is NaN."""
        self.graph.delete(source, relation, target, time)
        self._cuts_due = True

    def release(self, nodes: Array) -> None:
        """Erase these nodes' edges and walks, so that their ids can be given out again."""
        nodes = np.unique(self.graph.admit(nodes))
        self.graph.release(nodes)
        self._trim(self._slots_of(nodes), np.inf)
        self._cuts_due = True

    def expire(self, before: float) -> None:
        """Drop the edges and hops from before a time, and make the cuts that deletions left due.

        Nothing indexes a walk by its inner nodes, so a deletion cannot find the walks over it.
        They are cut here, or when next continued, whichever is first.
        """
        # A kept walk ends on an edge of its node, so one that has had none has no walk.
        slots = self._slots_of(self.graph.expire(float(before)))
        if not self._cuts_due:
            slots = slots[self._slots["earliest"][slots] < before]
        self._trim(slots, float(before))
        self.graph.pruned[:] = self._cuts_due = False

    def counts(self) -> dict[str, int]:
        return {**self._counts, "edges": self.graph.edges, "walks": self._filled}

    def export(self) -> dict[str, Array]:
        slots = np.flatnonzero(self._slots["length"])
        lengths = self._slots["length"][slots]
        kept = self._kept.take(slots, axis=0)
        used = np.arange(kept.shape[1]) < lengths[:, None]
        used_hops = used[:, 1:]
        numbers = {"batches": self._batches, "shard": self._shard, "shards": self._shards}
        numbers |= self._counts
        return {
            **self.graph.export(),
            "walk_slots": slots,
            "walk_lengths": lengths.astype(np.uint8),
            "walk_nodes": kept["node"][used],
            "walk_times": kept["time"][:, 1:][used_hops],
            **{name: np.array([number]) for name, number in numbers.items()},
        }

    def restore(self, state: dict[str, Array], *others: dict[str, Array]) -> None:
        """Resume from this shard's state, or from those of all the shards that there were."""
        self.graph.restore(state)
        self._batches = state["batches"].item()
        self._cuts_due = bool(state["pruned"].any())
        self._slots_of(np.zeros(0, np.int32))
        states = (state, *others)
        same_shard = not others and (state["shard"].item(), state["shards"].item()) == (
            self._shard,
            self._shards,
        )
        for each in states:
            lengths, slots = each["walk_lengths"].astype(np.int64), each["walk_slots"]
            rows = np.zeros((len(lengths), self.settings.walk_length), hops.STEP)
            used = np.arange(rows.shape[1]) < lengths[:, None]
            rows["node"][used] = each["walk_nodes"]
            rows["time"][:, 1:][used[:, 1:]] = each["walk_times"]
            if same_shard:
                self._kept[slots], self._slots["length"][slots] = rows, lengths
                earliest = rows["time"][:, 1:].min(axis=1, initial=np.inf, where=used[:, 1:])
                self._slots["earliest"][slots], self._filled = earliest, len(slots)
            else:
                owners = slots // self.settings.walks_per_node % self._shards
                self._keep(rows, lengths, np.flatnonzero(owners == self._shard), backwards=False)
        if same_shard or self._shard == 0:
            self._counts = {name: sum(each[name].item() for each in states) for name in _COUNTS}

    def _continue(self, involved: Array, lengths: Array, known: Array, keys: Array) -> int:
        key, before = self._key(self._continue_key), self._filled
        count = walks.take(self._slots, self._kept, involved, key, self._walks, lengths, keys)
        lengths = lengths[:count]
        known[:count] = lengths
        self._extend(self._walks, lengths, keys, np.zeros(count, np.int32), hops.FORWARDS)
        self._filled -= count
        self._keep(self._walks, lengths, np.arange(count), backwards=False)
        continued = int(np.count_nonzero(lengths > known[:count]))
        self._counts["continued"] += continued
        self._counts["preserved"] += before - continued
        return count

    def _reverse(self, arrival: Arrival, rows: Array, lengths: Array, keys: Array) -> int:
        keepers, hints = np.empty(len(arrival.ends), np.int64), np.empty_like(arrival.twins)
        count, keeping = walks.start(
            arrival.ends,
            arrival.times,
            arrival.following,
            arrival.twins,
            self.settings.walks_per_node,
            self._shard,
            self._shards,
            self._key(self._reverse_key),
            rows,
            lengths,
            keys,
            hints,
            keepers,
        )
        self._extend(rows, lengths[:count], keys, hints, hops.BACKWARDS)
        self._keep(rows, lengths, keepers[:keeping], backwards=True)
        self._counts["reversed"] += count
        self._counts["hops"] += count
        return count

    def _extend(
        self, rows: Array, lengths: Array, keys: Array, hints: Array, direction: int
    ) -> None:
        settings = self.settings
        self._counts["hops"] += hops.extend(
            self.graph.nodes,
            self.graph.halves,
            rows,
            lengths,
            keys,
            hints,
            settings.walk_length if direction == hops.FORWARDS else settings.reverse_length,
            hops.ANY_TIME if settings.ignore_time else direction,
            -1.0 if settings.ignore_types else float(settings.alpha),
            float(settings.beta),
            *self._lanes,
        )

    def _keep(self, rows: Array, lengths: Array, which: Array, backwards: bool) -> None:
        per_node = self.settings.walks_per_node
        self._filled += walks.keep(
            self._slots, self._kept, per_node, rows, lengths, which, backwards
        )

    def _trim(self, slots: Array, before: float) -> None:
        graph = self.graph
        trimmed, emptied = walks.trim(
            graph.nodes, graph.halves, graph.pruned, self._slots, self._kept, slots, before
        )
        self._counts["trimmed"] += trimmed
        self._filled -= emptied

    def _slots_of(self, nodes: Array) -> Array:
        per_node = self.settings.walks_per_node
        self._slots = grown(self._slots, self.graph.size * per_node)
        self._kept = grown(self._kept, self.graph.size * per_node)
        return (nodes[:, None] * np.int64(per_node) + np.arange(per_node)).ravel()

    def _key(self, base: int) -> int:
        return base ^ self._batches
