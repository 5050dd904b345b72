"""One node's edges: a block of an arena, in time order, indexed by distinct timestamp.

An edge is stored as a half at each end. The halves of one timestamp form a group, in which those
to the node's own type come first, then those to other types, then deleted ones. So Eq. 3 picks a
group, and Eq. 4 a part of it, each in one draw.
"""

from typing import Any

import numpy as np

from horocast.kernels.compiled import Array, inner

HALF = np.dtype(
    [
        ("time", "f8"),
        ("neighbour", "i4"),
        ("label", "i4"),  # relation << 3 | OUTGOING | kind
        ("twin", "i4"),  # Where the other half was put, as a hint that saves a search.
        ("group", "i4"),
        ("start", "i4"),  # Not about this half: slot g of a block says where group g starts.
    ]
)
NODE = np.dtype(
    [
        ("block", "i8"),
        ("latest", "f8"),
        ("capacity", "i4"),
        ("head", "i4"),  # Halves head..tail of the block are within the horizon,
        ("tail", "i4"),
        ("head_group", "i4"),  # and form groups head_group..tail_group.
        ("tail_group", "i4"),
        ("dead", "i4"),
        ("type", "i4"),
        ("arriving", "i4"),  # Halves of the current batch that are still to be stored.
        ("unsorted", "i8"),  # Halves past the tail that wait to be merged in.
        ("passed", "i8"),  # Halves dropped from the block's front, which hints still count.
    ]
)
SAME, OTHER, DEAD = 0, 1, 2
KIND, OUTGOING, RELATION_SHIFT = 3, 4, 3


@inner
def first_after(halves: Array, node: Any, time: float) -> int:
    """The arena position of the node's first half later than `time`."""
    low: int = node.block + node.head
    high = node.block + node.tail
    while low < high:
        middle = (low + high) >> 1
        if halves[middle].time <= time:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def first_beyond(halves: Array, low: int, high: int, kind: int) -> int:
    """Where the halves of `kind` end in a group that spans low..high."""
    while low < high:
        middle = (low + high) >> 1
        if halves[middle].label & KIND <= kind:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def group_start(halves: Array, node: Any, group: int) -> int:
    """The arena position of a group's first half; the tail for one past the last group."""
    if group == node.tail_group:
        return int(node.block + node.tail)
    if node.tail_group - node.head_group == node.tail - node.head:
        # No ties, so no look-up and no cache miss.
        return int(node.block + node.head + group - node.head_group)
    return int(node.block + halves[node.block + group].start)


@inner
def span_at(halves: Array, node: Any, time: float) -> tuple[int, int]:
    """The arena positions of the node's halves at exactly `time`."""
    end = first_after(halves, node, time)
    if end == node.block + node.head or halves[end - 1].time != time:
        return end, end
    return group_start(halves, node, int(halves[end - 1].group)), end


@inner
def move(halves: Array, source: int, target: int) -> None:
    halves[target].time = halves[source].time
    halves[target].neighbour = halves[source].neighbour
    halves[target].label = halves[source].label
    halves[target].twin = halves[source].twin


@inner
def push(halves: Array, node: Any, time: float, neighbour: int, label: int, twin: int) -> None:
    """Append a half that is no earlier than the node's latest."""
    at = node.block + node.tail
    if node.tail == node.head or time != node.latest:
        halves[node.block + node.tail_group].start = node.tail
        node.tail_group += 1
        node.latest = time
    halves[at].time = time
    halves[at].group = node.tail_group - 1
    start = node.block + halves[node.block + node.tail_group - 1].start
    while at > start and halves[at - 1].label & KIND > label & KIND:
        first = first_beyond(halves, start, at, (halves[at - 1].label & KIND) - 1)
        move(halves, first, at)
        at = first
    halves[at].neighbour, halves[at].label, halves[at].twin = neighbour, label, twin
    node.tail += 1


@inner
def rewrite(halves: Array, node: Any, start: int, end: int, keep_dead: bool) -> None:
    """Push arena positions start..end, which may lie in the node's block at or past its tail."""
    for at in range(start, end):
        half = halves[at]
        if keep_dead or half.label & KIND != DEAD:
            push(halves, node, half.time, half.neighbour, half.label, half.twin)


@inner
def rewind(node: Any) -> None:
    node.passed += node.head
    node.head = node.tail = node.head_group = node.tail_group = 0


@inner
def size_class(capacity: int) -> int:
    """The exponent of the smallest block that holds `capacity` halves."""
    exponent = 2
    while 1 << exponent < capacity:
        exponent += 1
    return exponent


@inner
def free_block(halves: Array, free: Array, block: int, capacity: int) -> None:
    """Link a block into the free list of its size, through its first half's time."""
    if capacity:
        exponent = size_class(capacity)
        halves[block].time = free[exponent]
        free[exponent] = block


@inner
def take_block(halves: Array, free: Array, exponent: int) -> int:
    """A free block, or else a new one from the arena's top, which `free[0]` holds."""
    block: int = free[exponent]
    if block >= 0:
        free[exponent] = halves[block].time
    else:
        block = free[0]
        free[0] += 1 << exponent
    return block
