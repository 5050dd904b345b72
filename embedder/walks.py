"""Kernels over the kept walks, for the incremental cases of section 4.1.

Each node has a few slots for the walks that end at it. Case 1, to preserve, needs no code: only
the slots of a batch's own nodes are ever read.
"""

import numpy as np

from horocast.embedder.removal import linked
from horocast.kernels.compiled import AHEAD, Array, below, inner, kernel, mix, prefetch

SLOT = np.dtype([("earliest", "f8"), ("length", "i8")])


@inner
def _copy(source: Array, start: int, length: int, target: Array) -> None:
    for at in range(length):
        target[at].node, target[at].time = source[start + at].node, source[start + at].time


@inner
def _valid_from(
    nodes: Array, halves: Array, pruned: Array, walk: Array, length: int, before: float
) -> int:
    """Where a walk starts once it is cut after its last hop that is too early, or deleted."""
    for at in range(length - 1, 0, -1):
        one, other, time = walk[at - 1].node, walk[at].node, walk[at].time
        if time < before:
            return at
        if pruned[one] and pruned[other] and not linked(nodes, halves, one, other, time):
            return at
    return 0


@inner
def _earliest(walk: Array, length: int) -> float:
    earliest = np.inf
    for at in range(1, length):
        earliest = min(earliest, walk[at].time)
    return earliest


@kernel
def trim(
    nodes: Array,
    halves: Array,
    pruned: Array,
    slots: Array,
    kept: Array,
    which: Array,
    before: float,
) -> tuple[int, int]:
    """Case 2: cut these slots' walks. Returns how many were cut, and how many left no hop."""
    trimmed = emptied = 0
    for index in which:
        slot, walk = slots[index], kept[index]
        start = _valid_from(nodes, halves, pruned, walk, slot.length, before)
        if start:
            trimmed += 1
            slot.length -= start
            _copy(walk, start, slot.length, walk)
            slot.earliest = _earliest(walk, slot.length)
            if slot.length < 2:
                slot.length = 0
                emptied += 1
    return trimmed, emptied


@kernel
def take(
    slots: Array, kept: Array, which: Array, key: int, walks: Array, lengths: Array, keys: Array
) -> int:
    """Case 3: move out those of these slots' walks that have room to go on. Returns how many."""
    count = 0
    for turn in range(len(which)):
        coming, index = which[min(turn + AHEAD, len(which) - 1)], which[turn]
        prefetch(slots, coming)
        prefetch(kept, coming)
        prefetch(kept, coming + 1)
        length = slots[index].length
        if 0 < length < kept.shape[1]:
            _copy(kept[index], 0, length, walks[count])
            lengths[count], keys[count] = length, mix(key, index)
            slots[index].length = 0
            count += 1
    return count


@kernel
def start(
    ends: Array,
    times: Array,
    following: Array,
    twins: Array,
    per_node: int,
    shard: int,
    shards: int,
    key: int,
    walks: Array,
    lengths: Array,
    keys: Array,
    hints: Array,
    keepers: Array,
) -> tuple[int, int]:
    """Case 4: start this shard's walks on the new edges, one from each end.

    Edges are dealt to shards at random, which spreads a hub. Only a node's last `per_node` walks
    are worth keeping. Returns the counts of walks and of those keepers.
    """
    count = keeping = 0
    for half in range(len(ends)):
        if shards > 1 and below(mix(key, half & ~1), shards) != shard:
            continue
        first, second = walks[count, 0], walks[count, 1]
        first.node, second.node, second.time = ends[half], ends[half ^ 1], times[half >> 1]
        lengths[count], keys[count], hints[count] = 2, mix(key, half), twins[half]
        keepers[keeping] = count
        keeping += following[half] < per_node
        count += 1
    return count, keeping


@kernel
def keep(
    slots: Array,
    kept: Array,
    per_node: int,
    walks: Array,
    lengths: Array,
    which: Array,
    backwards: bool,
) -> int:
    """Keep these walks, in time order, each in place of the stalest at its last node.

    Returns how many empty slots were filled.
    """
    filled = 0
    for turn in range(len(which)):
        row = which[min(turn + AHEAD, len(which) - 1)]
        coming = walks[row, 0 if backwards else lengths[row] - 1].node * per_node
        prefetch(slots, coming)
        prefetch(kept, coming)
        prefetch(kept, coming + 1)
        walk, length = walks[which[turn]], lengths[which[turn]]
        first = walk[0 if backwards else length - 1].node * per_node
        chosen, stalest = first, np.inf
        for index in range(first, first + per_node):
            taken = slots[index].length
            last_hop = kept[index, taken - 1].time if taken else -np.inf
            if last_hop < stalest:
                chosen, stalest = index, last_hop
        if stalest > walk[1 if backwards else length - 1].time:
            continue
        filled += slots[chosen].length == 0
        target = kept[chosen]
        for at in range(length):
            target[at].node = walk[length - 1 - at if backwards else at].node
            target[at].time = walk[length - at if backwards else at].time if at else 0.0
        slots[chosen].length, slots[chosen].earliest = length, _earliest(target, length)
    return filled


@kernel
def flatten(walks: Array, lengths: Array, known: Array, out: Array) -> int:
    """Lay the nodes of the walks that grew end to end. Returns how many nodes that is."""
    size = 0
    for row in range(len(lengths)):
        if lengths[row] > known[row]:
            for at in range(lengths[row]):
                out[size] = walks[row, at].node
                size += 1
    return size
