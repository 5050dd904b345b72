"""The doubly constrained random walk: Eq. 3 picks a hop's timestamp, and Eq. 4 its node type.

A hop is a chain of cache misses. So many walks advance together, a stage at a time, and each
stage prefetches what the next one reads.
"""

from typing import Any

import numpy as np

from horocast.embedder.adjacency import DEAD, KIND, OTHER, SAME, first_beyond, group_start
from horocast.kernels.compiled import Array, below, fraction, inner, kernel, mix, prefetch

STEP = np.dtype([("time", "f8"), ("node", "i4")])
"""A node of a walk, with the time of the hop that led to it."""

LANE = np.dtype(
    [
        ("walk", "i8"),
        ("node", "i8"),
        ("time", "f8"),
        ("low", "i8"),  # The halves low..low + size, which each stage narrows.
        ("size", "i8"),
        ("bits", "i8"),
    ]
)
LANES = 128
FORWARDS, BACKWARDS, ANY_TIME = 1, -1, 0
REDRAWS = 16


@inner
def _locate(nodes: Array, halves: Array, lanes: Array, count: int, searching: Array) -> None:
    """Turn each lane's `low` from a hint into a half of the latest group not after its time.

    If there is none, it is the first half. A hint that proves wrong costs a binary search.
    """
    for index in range(count):
        lane = lanes[index]
        node = nodes[lane.node]
        lane.low = node.block + np.int32(lane.low - node.passed)
        prefetch(halves, lane.low)
    pending = 0
    for index in range(count):
        lane = lanes[index]
        node = nodes[lane.node]
        head, lane.size = node.block + node.head, 1
        if not (head <= lane.low < node.block + node.tail and halves[lane.low].time == lane.time):
            lane.low, lane.size = head, node.tail - node.head
            prefetch(halves, lane.low + (lane.size >> 1))
            searching[pending] = index
            pending += lane.size > 1
    while pending:
        remaining = 0
        for turn in range(pending):
            index = searching[turn]
            lane = lanes[index]
            half = lane.size >> 1
            lane.low += half * (halves[lane.low + half].time <= lane.time)
            lane.size -= half
            prefetch(halves, lane.low + (lane.size >> 1))
            searching[remaining] = index
            remaining += lane.size > 1
        pending = remaining


@inner
def _is_alive(halves: Array, node: Any, group: int) -> bool:
    return not node.dead or halves[group_start(halves, node, group)].label & KIND != DEAD


@inner
def _pick_timestamp(halves: Array, node: Any, lane: Any, stay: float, direction: int) -> int:
    """Eq. 3: the group of the next hop, or -1 to stop. `stay` is βⁿ."""
    first, last = int(node.head_group), int(node.tail_group)
    if direction != ANY_TIME:
        found = halves[lane.low]
        group = int(found.group)
        staying = (found.time == lane.time) & (fraction(lane.bits) < stay)
        if staying and _is_alive(halves, node, group):
            return group
        if direction == FORWARDS:
            first = group + (found.time <= lane.time)
        else:
            last = group + (found.time < lane.time)
    if first < last:
        for attempt in range(REDRAWS):
            group = first + below(lane.bits, last - first)
            if _is_alive(halves, node, group):
                return group
            lane.bits = mix(lane.bits, attempt)
    return -1


@inner
def _pick_half(nodes: Array, halves: Array, lane: Any, walk: Array, alpha: float) -> int:
    """Eq. 4: the half to take from the lane's group. A negative α ignores types."""
    start, end = lane.low, lane.low + lane.size
    if halves[end - 1].label & KIND == DEAD:
        end = first_beyond(halves, start, end, OTHER)
    bits = mix(lane.bits, end - start)
    if alpha >= 0 and halves[start].label & KIND != halves[end - 1].label & KIND:
        stay, at = alpha, len(walk) - 2
        while at >= 0 and nodes[walk[at].node].type == nodes[lane.node].type:
            stay *= alpha
            at -= 1
        split = first_beyond(halves, start, end, SAME)
        start, end = (start, split) if fraction(bits) < stay else (split, end)
    chosen: int = start + below(bits, end - start)
    return chosen


@kernel
def extend(
    nodes: Array,
    halves: Array,
    walks: Array,
    lengths: Array,
    keys: Array,
    hints: Array,
    limit: int,
    direction: int,
    alpha: float,
    beta: float,
    lanes: Array,
    searching: Array,
) -> int:
    """Walk on from each walk's last hop until it stops or has `limit` nodes. Returns the hops."""
    hops = count = started = 0
    while count or started < len(lengths):
        while count < len(lanes) and started < len(lengths):
            step, lane = walks[started, lengths[started] - 1], lanes[count]
            lane.walk, lane.node, lane.time = started, step.node, step.time
            lane.low = hints[started]
            prefetch(nodes, step.node)
            count += lengths[started] < limit
            started += 1
        _locate(nodes, halves, lanes, count, searching)
        for index in range(count):
            lane = lanes[index]
            node, length = nodes[lane.node], lengths[lane.walk]
            lane.bits = mix(keys[lane.walk], length)
            stay, at = beta, length - 2
            while at > 0 and walks[lane.walk, at].time == lane.time:
                stay *= beta
                at -= 1
            lane.low = _pick_timestamp(halves, node, lane, stay, direction) if lane.size else -1
            prefetch(halves, node.block + lane.low)
        for index in range(count):
            lane = lanes[index]
            node, group = nodes[lane.node], lane.low
            lane.size = 0
            if group >= 0:
                lane.low = group_start(halves, node, group)
                lane.size = group_start(halves, node, group + 1) - lane.low
                prefetch(halves, lane.low)
                prefetch(halves, lane.low + lane.size - 1)
        for index in range(count):
            lane = lanes[index]
            if lane.size:
                walk = walks[lane.walk, : lengths[lane.walk]]
                lane.low = _pick_half(nodes, halves, lane, walk, alpha)
                prefetch(halves, lane.low)
        going = 0
        for index in range(count):
            if lanes[index].size:
                row, half = lanes[index].walk, halves[lanes[index].low]
                step, lane = walks[row, lengths[row]], lanes[going]
                step.node, step.time = half.neighbour, half.time
                lane.walk, lane.node, lane.time = row, half.neighbour, half.time
                lane.low = half.twin
                prefetch(nodes, half.neighbour)
                lengths[row] += 1
                going += lengths[row] < limit
                hops += 1
        count = going
    return hops
