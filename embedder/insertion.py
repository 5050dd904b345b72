"""Kernels that add a batch of edges to the graph, and that pack it into checkpoints."""

from typing import Any

from horocast.embedder.adjacency import (
    DEAD,
    KIND,
    OTHER,
    OUTGOING,
    RELATION_SHIFT,
    SAME,
    first_after,
    free_block,
    move,
    push,
    rewind,
    rewrite,
    size_class,
    take_block,
)
from horocast.kernels.compiled import AHEAD, Array, inner, kernel, prefetch


@inner
def _new_size_class(node: Any) -> int:
    """The block that a node must move to before its arriving halves are stored, or 0."""
    needed = node.tail - node.head + node.arriving
    if node.tail + node.arriving <= node.capacity <= 8 * needed:
        return 0
    return size_class(needed + needed // 4)


@kernel
def tally(nodes: Array, ends: Array, involved: Array) -> tuple[int, int]:
    """List the distinct ends. Returns their number, and the most arena that they can take."""
    count = 0
    for half in range(len(ends)):
        prefetch(nodes, ends[min(half + AHEAD, len(ends) - 1)])
        node = nodes[ends[half]]
        involved[count] = ends[half]
        count += node.arriving == 0
        node.arriving += 1
    room = 0
    for index in range(count):
        room += 1 << _new_size_class(nodes[involved[index]])
    return count, room


@kernel
def reserve(nodes: Array, halves: Array, free: Array, involved: Array) -> None:
    """Make room at each node's tail for its arriving halves."""
    for index in range(len(involved)):
        prefetch(nodes, involved[min(index + AHEAD, len(involved) - 1)])
        node = nodes[involved[index]]
        exponent = _new_size_class(node)
        if exponent:
            block, capacity = node.block, node.capacity
            start, end = block + node.head, block + node.tail
            if capacity != 1 << exponent:
                node.block = take_block(halves, free, exponent)
                node.capacity = 1 << exponent
            rewind(node)
            rewrite(halves, node, start, end, start < end)
            if capacity != node.capacity:
                free_block(halves, free, block, capacity)


@kernel
def append(
    nodes: Array,
    halves: Array,
    oldest: Array,
    ends: Array,
    relations: Array,
    times: Array,
    following: Array,
    twins: Array,
) -> int:
    """Store edges that are sorted by time, and return how many halves wait for `merge`.

    `following` gets, for each half, how many more of the batch arrive at the same node, and
    `twins` its hint.
    """
    waiting, last = 0, len(ends) - 1
    for half in range(len(ends)):
        prefetch(nodes, ends[min(half + 2 * AHEAD, last)])
        coming = nodes[ends[min(half + AHEAD, last)]]
        prefetch(halves, coming.block + coming.tail + 1)
        prefetch(halves, coming.block + coming.tail_group - 1)
        node, neighbour, time = nodes[ends[half]], ends[half ^ 1], times[half >> 1]
        label = relations[half >> 1] << RELATION_SHIFT | (0 if half & 1 else OUTGOING)
        other = nodes[neighbour]
        label |= SAME if node.type == other.type else OTHER
        twins[half] = other.passed + other.tail - (half & 1)
        node.arriving -= 1
        following[half] = node.arriving
        if node.tail == node.head:
            oldest[ends[half]] = time
        elif node.unsorted or time < node.latest:
            parked = halves[node.block + node.tail + node.unsorted]
            parked.time, parked.neighbour, parked.label = time, neighbour, label
            parked.twin = twins[half]
            oldest[ends[half]] = min(oldest[ends[half]], time)
            node.unsorted += 1
            waiting += 1
            continue
        push(halves, node, time, neighbour, label, twins[half])
    return waiting


@kernel
def merge(nodes: Array, halves: Array, involved: Array, spare: int) -> None:
    """Merge late halves in, through unused arena from `spare`. Only later halves are moved."""
    for index in involved:
        node = nodes[index]
        if not node.unsorted:
            continue
        tail = node.block + node.tail
        for offset in range(node.unsorted):
            move(halves, tail + offset, spare + offset)
        start, end = first_after(halves, node, halves[spare].time), tail + node.unsorted
        node.tail_group = halves[start].group
        node.tail = start - node.block
        if node.tail > node.head:
            node.latest = halves[start - 1].time
        while node.unsorted:
            late = spare + node.unsorted - 1
            if tail > start and halves[tail - 1].time > halves[late].time:
                tail -= 1
                move(halves, tail, tail + node.unsorted)
            else:
                node.unsorted -= 1
                move(halves, late, tail + node.unsorted)
        rewrite(halves, node, start, end, start < end)


@kernel
def pack(nodes: Array, halves: Array, times: Array, neighbours: Array, labels: Array) -> None:
    """Copy every node's halves out, end to end."""
    out = 0
    for index in range(len(nodes)):
        coming = nodes[min(index + AHEAD, len(nodes) - 1)]
        prefetch(halves, coming.block + coming.head)
        node = nodes[index]
        for at in range(node.block + node.head, node.block + node.tail):
            half = halves[at]
            times[out], neighbours[out], labels[out] = half.time, half.neighbour, half.label
            out += 1


@kernel
def unpack(nodes: Array, halves: Array, times: Array, neighbours: Array, labels: Array) -> None:
    """Undo `pack`, into blocks that were reserved."""
    at = 0
    for index in range(len(nodes)):
        node = nodes[index]
        while node.arriving:
            push(halves, node, times[at], neighbours[at], labels[at], 0)
            node.dead += labels[at] & KIND == DEAD
            node.arriving -= 1
            at += 1
