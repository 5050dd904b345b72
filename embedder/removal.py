"""Kernels that take edges out of the graph. Each returns how many halves it removed.

A removed half is marked dead where it lies, so that a deletion does not cost a hub its whole
list. The list is compacted once the dead are a fixed share of it.
"""

from typing import Any

import numpy as np

from horocast.embedder.adjacency import (
    DEAD,
    KIND,
    OUTGOING,
    RELATION_SHIFT,
    first_after,
    first_beyond,
    free_block,
    move,
    rewind,
    rewrite,
    span_at,
)
from horocast.kernels.compiled import Array, inner, kernel


@inner
def _kill(halves: Array, node: Any, at: int, end: int) -> None:
    """Move the half `at` among the dead of its group, which stops at `end`."""
    for kind in range(halves[at].label & KIND, DEAD):
        last = first_beyond(halves, at + 1, end, kind) - 1
        move(halves, last, at)
        at = last
    halves[at].neighbour, halves[at].label = 0, DEAD
    node.dead += 1


@inner
def _is(half: Any, neighbour: int, label: int) -> bool:
    alive: bool = half.label & KIND != DEAD
    return alive and half.neighbour == neighbour and half.label & ~KIND == label


@inner
def _kill_one(halves: Array, node: Any, neighbour: int, label: int, time: float) -> int:
    start, end = span_at(halves, node, time)
    for at in range(start, end):
        if _is(halves[at], neighbour, label):
            _kill(halves, node, at, end)
            return 1
    return 0


@kernel
def delete(
    nodes: Array, halves: Array, pruned: Array, ends: Array, relations: Array, times: Array
) -> int:
    """For each row, remove one edge at that time, or all of them where the time is NaN."""
    removed = 0
    for row in range(len(times)):
        near, far = ends[2 * row], ends[2 * row + 1]
        label = relations[row] << RELATION_SHIFT | OUTGOING
        if nodes[far].tail - nodes[far].head < nodes[near].tail - nodes[near].head:
            near, far, label = far, near, label ^ OUTGOING
        node, every = nodes[near], np.isnan(times[row])
        start, end = node.block + node.head, node.block + node.tail
        if not every:
            start, end = span_at(halves, node, times[row])
        # Backwards, since killing moves living halves only towards the front.
        for at in range(end - 1, start - 1, -1):
            if _is(halves[at], far, label):
                time = halves[at].time
                _kill(halves, node, at, first_after(halves, node, time))
                removed += 1 + _kill_one(halves, nodes[far], near, label ^ OUTGOING, time)
                pruned[near] = pruned[far] = True
                if not every:
                    break
    return removed


@kernel
def detach(nodes: Array, halves: Array, leaving: Array, owners: Array, times: Array) -> int:
    """Remove the halves that point at leaving nodes, from each owner's group at that time."""
    removed = 0
    for row in range(len(owners)):
        node = nodes[owners[row]]
        start, end = span_at(halves, node, times[row])
        for at in range(end - 1, start - 1, -1):
            if halves[at].label & KIND != DEAD and leaving[halves[at].neighbour]:
                _kill(halves, node, at, end)
                removed += 1
    return removed


@kernel
def tidy(
    nodes: Array, halves: Array, free: Array, oldest: Array, which: Array, before: float
) -> int:
    """Drop these nodes' halves from before a time, compact their lists and free empty blocks."""
    removed = 0
    for index in which:
        node = nodes[index]
        start, end = node.block + node.head, node.block + node.tail
        while start < end and halves[start].time < before:
            dead = halves[start].label & KIND == DEAD
            node.dead -= dead
            removed += not dead
            start += 1
        node.head = start - node.block
        if start < end:
            node.head_group = halves[start].group
        if node.dead and 8 * node.dead + 32 > end - start:
            rewind(node)
            rewrite(halves, node, start, end, start > end)
            node.dead = 0
        if node.head == node.tail:
            free_block(halves, free, node.block, node.capacity)
            rewind(node)
            node.capacity = 0
        else:
            oldest[index] = halves[node.block + node.head].time
    return removed


@inner
def linked(nodes: Array, halves: Array, one: int, other: int, time: float) -> bool:
    """Whether any edge still joins two nodes at exactly this time."""
    if nodes[other].tail - nodes[other].head < nodes[one].tail - nodes[one].head:
        one, other = other, one
    start, end = span_at(halves, nodes[one], time)
    while start < end and halves[start].label & KIND != DEAD:
        if halves[start].neighbour == other:
            return True
        start += 1
    return False
